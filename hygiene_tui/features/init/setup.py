"""Set a machine up: read what is set up already, apply a person's answers, and say what will now happen."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.roots import BEHAVIOURS, RootKind
from hygiene_tui.engine.scope import Scope, bare_scope, existing_folder, read_scope
from hygiene_tui.features.init import offers
from hygiene_tui.features.schedule import scheduling
from hygiene_tui.features.schedule.scheduling import ScheduleProposal
from hygiene_tui.features.schedule.upcoming import Upcoming, read_upcoming
from hygiene_tui.features.settings import as_configured
from hygiene_tui.harness.hooks.install import HookChange
from hygiene_tui.store import settings
from hygiene_tui.system.git import git_files
from hygiene_tui.system.places import find_repositories, shared_folders
from hygiene_tui.system.volumes import read_mounts

_SHELL_OPERATOR = re.compile(r"(?:\|\|?|&&?|;)$|\d?>|<$")


@dataclass(frozen=True, slots=True)
class SetupState:
    """What is set up already."""

    scope: Scope
    jobs: frozenset[str]  # the scheduled ones
    guard_is_decided: bool  # the configuration says so, one way or the other
    alerts_are_decided: bool


@dataclass(frozen=True, slots=True)
class Answers:
    """What was agreed just now. The defaults change nothing."""

    roots: Mapping[str, RootKind] = field(default_factory=dict)  # by path, as the configuration spells it
    unattended: bool = False
    hooks: tuple[HookChange, ...] = ()
    alert_settings: Mapping[str, object] = field(default_factory=dict)  # for the [alert] table
    alerts: bool = False  # they are to go somewhere, and so to be scheduled


def read_state(config_file: str | None) -> SetupState:
    """Raises UsageError for a configuration that cannot be read. A named one need not exist yet."""
    if config_file is None or os.path.lexists(offers.config_path(config_file)):
        scope = read_scope((), config_file)
    else:
        scope = replace(bare_scope(), config_file=offers.config_path(config_file))
    return SetupState(
        scope,
        jobs=frozenset(job.name for job in read_upcoming(scope, 0).jobs),
        guard_is_decided="reclaim" in settings.written_in(scope.config_file, "guard"),
        alerts_are_decided=bool(settings.written_in(scope.config_file, "alert")),
    )


def typed_roots(line: str, places: Places) -> dict[str, RootKind]:
    """Return the folders that a person typed, each with its kind. Raises UsageError."""
    roots = {}
    names = [line] if os.path.isdir(os.path.expanduser(line)) else _words(line)
    for name in names:
        path = existing_folder(name.removesuffix(","))
        if path in shared_folders(places):
            raise UsageError(f"{name} holds everyone's things; name a narrower folder")
        if not path.isprintable():
            raise UsageError(f"the name of {name} cannot be saved as text; name another folder")
        roots[as_configured(path, places.home)] = _kind_of(path)
    proposed = offers.proposed_roots(places)
    return {path: proposed.get(path, kind) for path, kind in roots.items()}


def _kind_of(path: str) -> RootKind:
    """A folder with repositories gets the kind that lets the least go."""
    holds_code = git_files.is_checkout(path) or find_repositories(path, read_mounts().paths)
    return RootKind.REPOS if holds_code else RootKind.TASKS


def typed_command(line: str, places: Places) -> list[str]:
    """Return the words of an alert command that a person typed. Raises UsageError."""
    program, *arguments = _words(line)
    if any(map(_SHELL_OPERATOR.match, arguments)):
        raise UsageError("the command runs without a shell; for a pipe or a redirection, type sh -c '...'")
    if not (found := shutil.which(os.path.expanduser(program))):
        raise UsageError(f"found no program named {program}; type a command, such as: mail -s disk ops")
    return [as_configured(os.path.abspath(found), places.home) if "/" in program else program, *arguments]


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        raise UsageError("a quote is left open; type it again") from None


def write_configuration(state: SetupState, answers: Answers) -> None:
    """Add the answers to the file, and change nothing that is in it. Raises HygieneError."""
    path, env = state.scope.config_file, state.scope.places.env
    if os.path.lexists(path):
        for root, kind in answers.roots.items():
            settings.add_root(path, root, kind, env)
    else:
        offers.accept(offers.SetupOffer(path, offers.configuration(answers.roots)))
    if answers.unattended and not state.guard_is_decided:
        settings.add_settings(path, "guard", {"reclaim": True}, env)
    if answers.alert_settings:
        settings.add_settings(path, "alert", answers.alert_settings, env)


def with_guard(state: SetupState) -> SetupState:
    """Return the set-up as it will be once unattended cleaning is agreed."""
    if state.guard_is_decided:
        return state
    return replace(state, scope=replace(state.scope, config=replace(state.scope.config, guard=True)))


def schedule_for(state: SetupState, answers: Answers) -> ScheduleProposal:
    """Propose only the jobs that are missing or must change, since a person may have edited the others."""
    wanted = {"alert", "purge"} if answers.unattended else {"alert"}
    jobs = wanted - state.jobs
    if answers.unattended and state.scope.config.guard:  # the alert must now run more often
        jobs.add("alert")
    return scheduling.propose(state.scope, None, only=jobs)


def roots_lines(roots: Mapping[str, RootKind]) -> list[str]:
    rows = [(path, BEHAVIOURS[kind].description) for path, kind in roots.items()]
    return [f"  {line}" for line in words.table(rows, "<<")] if rows else []


def unattended_lines(state: SetupState) -> Iterator[str]:
    """Yield what a yes would turn on, and what it leaves as it is."""
    config = state.scope.config
    if "purge" not in state.jobs:
        agents = ", and in the agent tools' own" if state.scope.discovers and config.presets else ""
        yield f"Each Monday, a purge would delete what has expired in your folders{agents}."
    if not state.guard_is_decided:
        idle = words.span(config.guard_min_idle)
        yield (
            "On a low disk, the guard would not wait for Monday. It deletes dependencies, build output and"
            f" caches that are proven to come back and have been idle for {idle}."
            " If that is too little, it removes merged, clean worktrees that free a tenth of what is missing."
            " A max_age that you wrote holds against it."
        )
    else:
        on_or_off = "on, so it runs with any scheduled alert" if config.guard else "off"
        yield f"Your configuration has the guard {on_or_off}. That stays as it is."


def destinations(config: Config) -> str:
    """Return where alerts go, or nothing."""
    desktop = ["the desktop"] if config.alert_desktop else []
    command = [f"`{words.command(config.alert_command)}`"] if config.alert_command else []
    return " and ".join(desktop + command)


def closing_lines(state: SetupState, upcoming: Upcoming) -> Iterator[str]:
    """Yield what will happen and how to undo it, by what is really installed."""
    config, where = state.scope.config, destinations(state.scope.config)
    is_watched, purges = "alert" in state.jobs, "purge" in state.jobs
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
    undo = ["`hygiene schedule remove`"] if state.jobs else []
    if upcoming.hooked:
        undo.append("`hygiene hook remove`")
    if undo:
        yield f"To undo it: {' and '.join(undo)}."
    if os.path.exists(state.scope.config_file):
        yield f"The settings are in {state.scope.config_file}."


def archive_lines(config: Config) -> Iterator[str]:
    if any(root.behaviour.holds_tasks and not root.archives for root in config.roots):
        yield "  Archives over 50 MB stay, unless you set `archives = true` on their root."
