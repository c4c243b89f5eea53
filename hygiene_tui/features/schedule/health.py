"""How each scheduled job is doing, by what its launcher recorded. A run by hand records nothing there."""

from dataclasses import dataclass
from enum import StrEnum

from hygiene_tui.core import words
from hygiene_tui.core.units import HOUR, MINUTE
from hygiene_tui.features.schedule.entries import JOBS, ScheduleEntry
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
    text: str  # completes "The scheduled purge ..."
    fix: str = ""
    last_run: float | None = None
    log: str = ""

    @property
    def sentence(self) -> str:
        return f"The scheduled {JOBS[self.name].noun} {self.text.rstrip('.')}."


def read_health(entry: ScheduleEntry, now: float) -> JobHealth:
    if not entry.launcher:
        text = "does not start through hygiene's launcher, so whether it runs or fails is not known"
        return JobHealth(entry.job, JobState.WAITING, text, f"{_UPDATE} updates it")
    if (installed := launcher.installed_at(entry.launcher)) is None:
        text = f"cannot start: {entry.launcher} is gone"
        return JobHealth(entry.job, JobState.FAILED, text, f"{_UPDATE} writes it again")
    firing = launcher.last_firing(entry.launcher, entry.job, installed)
    log = launcher.log_of(entry.launcher, entry.job)
    return JobHealth(entry.job, *_judge(entry, firing, installed, log, now), firing.ended, log)


def _judge(
    entry: ScheduleEntry, firing: Firing, installed: float, log: str, now: float
) -> tuple[JobState, str, str]:
    """Return the state, the text and the fix."""

    def ago(when: float) -> str:
        return f"{words.span(now - when)} ago"

    woke = macos.awake_since() if entry.backend == "launchd" else None
    just_woke = f"; this Mac woke {ago(woke)}" if woke and now - woke < _TIME_TO_CATCH_UP else ""
    if firing.started and firing.started > (firing.ended or 0) and now - firing.started > _LONGEST_RUN:
        if just_woke:
            return JobState.WAITING, f"started {ago(firing.started)}{just_woke}", ""
        return JobState.FAILED, f"started {ago(firing.started)}, and has not finished", "see `hygiene log`"
    if firing.ended and firing.status:
        again = f"; if hygiene has moved, run {_UPDATE}" if firing.status in (126, 127) else ""
        why = firing.last_line or f"status {firing.status}"
        return JobState.FAILED, f"failed {ago(firing.ended)}: {why}", f"read {log}{again}"
    last = (
        f"last ran {ago(firing.ended)}"
        if firing.ended
        else f"has not run since it was installed {ago(installed)}"
    )
    if now - (firing.ended or installed) >= JOBS[entry.job].overdue_after:
        if just_woke:
            return JobState.WAITING, last + just_woke, ""
        return JobState.OVERDUE, last, _IF_OVERDUE[entry.backend]
    if firing.ended and firing.status is None:
        return JobState.WAITING, f"{last}, and its result could not be saved", ""
    return JobState.OK if firing.ended else JobState.WAITING, last, ""
