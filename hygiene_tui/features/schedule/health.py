"""How each scheduled job is doing, by what its launcher recorded. A run by hand records nothing there."""

from dataclasses import dataclass
from enum import StrEnum

from hygiene_tui.core import words
from hygiene_tui.core.units import HOUR, MINUTE
from hygiene_tui.features.schedule.entries import JOBS, Entry
from hygiene_tui.store import launcher
from hygiene_tui.store.launcher import Firing
from hygiene_tui.system import macos

_LONGEST_RUN = 6 * HOUR
_UPDATE = "`hygiene schedule install`"
_TIME_TO_CATCH_UP = 35 * MINUTE  # after a Mac wakes
_IF_OVERDUE = {
    "systemd": "see `systemctl --user list-timers`, and `loginctl enable-linger` if you log out",
    "launchd": f"allow `sh` in System Settings, under General, Login Items; then run {_UPDATE}",
    "cron": "see that cron runs",
}


class JobState(StrEnum):
    OK = "ok"
    WAITING = "waiting"  # for its first result
    FAILED = "failed"
    OVERDUE = "overdue"


@dataclass(frozen=True, slots=True)
class JobHealth:
    name: str
    state: JobState
    text: str  # goes on from "the scheduled purge"
    fix: str = ""
    last_run: float | None = None
    log: str = ""

    @property
    def sentence(self) -> str:
        return f"The scheduled {JOBS[self.name].noun} {self.text.rstrip('.')}."


def read_health(entry: Entry, now: float) -> JobHealth:
    if not entry.launcher:
        text = "does not start through hygiene's launcher, so whether it runs or fails is not known"
        return JobHealth(entry.job, JobState.WAITING, text, f"{_UPDATE} updates it")
    if (installed := launcher.installed_at(entry.launcher)) is None:
        text = f"cannot start: {entry.launcher} is gone"
        return JobHealth(entry.job, JobState.FAILED, text, f"{_UPDATE} writes it again")
    firing = launcher.last_firing(entry.launcher, entry.job, installed)
    log = launcher.log_of(entry.launcher, entry.job)
    return JobHealth(entry.job, *_judge(entry, firing, installed, log, now), firing.ended, log)


def _judge(entry: Entry, it: Firing, installed: float, log: str, now: float) -> tuple[JobState, str, str]:
    def ago(when: float) -> str:
        return f"{words.span(now - when)} ago"

    woke = macos.awake_since() if entry.backend == "launchd" else None
    excuse = f"; this Mac woke {ago(woke)}" if woke and now - woke < _TIME_TO_CATCH_UP else ""
    if it.started and it.started > (it.ended or 0) and now - it.started > _LONGEST_RUN:
        if excuse:
            return JobState.WAITING, f"started {ago(it.started)}{excuse}", ""
        return JobState.FAILED, f"started {ago(it.started)}, and has not finished", "see `hygiene log`"
    if it.ended and it.status:
        again = f"; if hygiene has moved, run {_UPDATE}" if it.status in (126, 127) else ""
        why = it.last_line or f"status {it.status}"
        return JobState.FAILED, f"failed {ago(it.ended)}: {why}", f"read {log}{again}"
    last = f"last ran {ago(it.ended)}" if it.ended else f"has not run since it was installed {ago(installed)}"
    if now - (it.ended or installed) >= JOBS[entry.job].lately:
        if excuse:
            return JobState.WAITING, last + excuse, ""
        return JobState.OVERDUE, last, _IF_OVERDUE[entry.backend]
    if it.ended and it.status is None:
        return JobState.WAITING, f"{last}, and its result could not be saved", ""
    return JobState.OK if it.ended else JobState.WAITING, last, ""
