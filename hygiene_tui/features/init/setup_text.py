"""What `init` says before its questions, and at its end."""

import os
from collections.abc import Iterator, Mapping

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config, RootKind
from hygiene_tui.features.init.setup import Machine
from hygiene_tui.features.schedule.upcoming import Upcoming

_WHAT_GOES = {
    RootKind.TASKS: "scratch expires after 7 idle days; reports and logs stay",
    RootKind.REPOS: "only idle, clean worktrees expire; branches stay",
}


def roots_lines(roots: Mapping[str, RootKind]) -> list[str]:
    rows = [(path, _WHAT_GOES[kind]) for path, kind in roots.items()]
    return [f"  {line}" for line in words.table(rows, "<<")] if rows else []


def unattended_lines(machine: Machine) -> Iterator[str]:
    """Yield what a yes would turn on, and what it leaves as it is."""
    config = machine.scope.config
    if "purge" not in machine.jobs:
        agents = ", and in the agent tools' own" if machine.scope.discovers and config.presets else ""
        yield f"Each Monday, a purge would delete what has expired in your folders{agents}."
    if not machine.guard_is_decided:
        idle = words.span(config.guard_min_idle)
        yield (
            "On a low disk, the guard would not wait for Monday. It deletes dependencies, build output and"
            f" caches that are proven to come back and have been idle for {idle}."
            " If that is too little, it removes merged, clean worktrees that free a tenth of what is missing."
            " A max_age that you wrote holds against it."
        )
    else:
        state = "on, so it runs with any scheduled alert" if config.guard else "off"
        yield f"Your configuration has the guard {state}. That stays as it is."


def destinations(config: Config) -> str:
    """Return where alerts go, or nothing."""
    desktop = ["the desktop"] if config.alert_desktop else []
    command = [f"`{words.command(config.alert_command)}`"] if config.alert_command else []
    return " and ".join(desktop + command)


def closing_lines(machine: Machine, upcoming: Upcoming) -> Iterator[str]:
    """Yield what will happen and how to undo it, by what is really installed."""
    config, where = machine.scope.config, destinations(machine.scope.config)
    is_watched, purges = "alert" in machine.jobs, "purge" in machine.jobs
    yield "From now on:"
    if upcoming.next_purge is not None:
        yield "  Each Monday, what has expired is deleted. `hygiene purge --dry-run` shows it."
    elif purges:
        yield f"  {upcoming.otherwise.capitalize()}."
    if is_watched and config.guard:
        yield "  On a low disk, the guard deletes idle scratch, and then big merged worktrees."
    elif not purges:
        yield "  Nothing is deleted on a schedule. `hygiene` shows what can go."
    yield f"  A low disk is announced to {where}." if is_watched and where else "  No alert is sent."
    if upcoming.hooked:
        yield f"  New sessions of {words.some(upcoming.hooked, 9)} are recorded, with scratch that expires."
    yield from archive_lines(config)
    undo = ["`hygiene schedule remove`"] if machine.jobs else []
    undo += ["`hygiene hook remove`"] if upcoming.hooked else []
    if undo:
        yield f"To undo it: {' and '.join(undo)}."
    if os.path.exists(machine.scope.config_file):
        yield f"The settings are in {machine.scope.config_file}."


def archive_lines(config: Config) -> Iterator[str]:
    if any(root.kind is RootKind.TASKS and not root.archives for root in config.roots):
        yield "  Archives over 50 MB stay, unless you set `archives = true` on their root."
