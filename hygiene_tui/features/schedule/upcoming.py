"""What will happen with nobody there: when the next purge runs, what it takes, and whether hooks are on."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.item import Item
from hygiene_tui.core.ledger import ByteLedger
from hygiene_tui.core.objection import Code
from hygiene_tui.core.tools.agents import AGENTS, HOOKS
from hygiene_tui.engine.scope import Scope
from hygiene_tui.features.schedule import entries, schedulers
from hygiene_tui.features.schedule.health import JobHealth, JobState, read_health
from hygiene_tui.harness.hooks import install


@dataclass(frozen=True, slots=True)
class Upcoming:
    next_purge: float | None = None
    otherwise: str = "no purge is scheduled"  # why there is no time to give
    same_roots: bool = True  # the purge scans the same roots as this command
    hooked: tuple[str, ...] = ()  # the tools that run our hooks
    jobs: tuple[JobHealth, ...] = ()

    @property
    def failures(self) -> list[JobHealth]:
        return [job for job in self.jobs if job.state is JobState.FAILED]

    @property
    def failure_text(self) -> str:
        names = [failure.name for failure in self.failures]
        if len(names) > 1:
            return "scheduled jobs failed"
        return f"scheduled {names[0]} failed" if names else ""

    def frees(self, items: Sequence[Item]) -> int | None:
        """Return what the purge takes, if nothing is touched until then. None if that is unknown."""
        if self.next_purge is None or not self.same_roots:
            return None
        due = (
            item
            for item in items
            if all(
                objection.code in (Code.TOO_YOUNG, Code.ACTIVE) and item.expires <= self.next_purge
                for objection in item.objections
            )
        )
        return ByteLedger(items).freed_with(due)

    def purge_text(self, frees: int | None) -> str:
        if self.next_purge is None:
            return self.otherwise
        text = f"next purge {time.strftime('%a %H:%M', time.localtime(self.next_purge))}"
        if frees is None:
            return text
        return f"{text}: {words.size(frees) if frees else 'nothing due'}"

    @property
    def hooks_text(self) -> str:
        return f"hooks on for {words.some(self.hooked)}" if self.hooked else "hooks off"

    def sentences(self, items: Sequence[Item]) -> list[str]:
        """Return one on the purge, one on the hooks, and one for each job that has failed."""
        frees = self.frees(items)
        if self.next_purge is None:
            purge = f"{self.otherwise.capitalize()}; see `hygiene schedule`."
        else:
            purge = (
                f"The next purge runs on {time.strftime('%A at %H:%M', time.localtime(self.next_purge))}, "
            )
            purge += "on other roots." if frees is None else f"and by then it will free {words.size(frees)}."
        hooks = f"Hooks are on for {words.some(self.hooked, 9)}."
        return [
            purge,
            hooks if self.hooked else "Hooks are off; `hygiene hook install` adds them.",
            *(f"{failure.sentence} See `hygiene schedule`." for failure in self.failures),
        ]


def read_upcoming(scope: Scope, now: float) -> Upcoming:
    if not scope.machine.has_services:
        return Upcoming()
    hooked = tuple(AGENTS[tool].name for tool in HOOKS if _runs_our_hooks(tool))
    try:
        active = {entry.job: entry for entry in schedulers.installed(scope.places) if entry.active}
    except HygieneError:
        return Upcoming(otherwise="the schedule cannot be read", hooked=hooked)
    known = Upcoming(hooked=hooked, jobs=tuple(read_health(entry, now) for entry in active.values()))
    if not (purge := active.get("purge")):
        return known
    if not purge.has_usual_time:
        return replace(known, otherwise="the purge is scheduled at a time of your own")
    our_config = None if scope.discovers else scope.config_file
    same_roots = not scope.has_root_arguments and purge.option("--config") == our_config
    return replace(known, next_purge=_next_time(now), same_roots=same_roots)


def _next_time(now: float) -> float:
    today = datetime.fromtimestamp(now).replace(
        hour=entries.HOUR, minute=entries.MINUTE, second=0, microsecond=0
    )
    days = (today + timedelta(days) for days in range(8))
    return next(
        day.timestamp() for day in days if day.isoweekday() == entries.WEEKDAY and day.timestamp() > now
    )


def _runs_our_hooks(tool: str) -> bool:
    with suppress(HygieneError):
        return install.removal(tool).needed and not any(install.switched_off(tool))
    return False
