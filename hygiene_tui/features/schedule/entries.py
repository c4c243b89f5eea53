"""The alert and the weekly purge, as each scheduler wants them written."""

import plistlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from hygiene_tui.core.errors import UsageError

BACKENDS = ("systemd", "launchd", "cron")
OURS = "Written by `hygiene schedule`"
CRON_TAG = "# hygiene-schedule"
WEEKDAY, HOUR, MINUTE = 1, 12, 10  # of the purge: Monday


@dataclass(frozen=True, slots=True)
class ScheduledJob:
    name: str
    arguments: tuple[str, ...]
    description: str
    calendar: str
    cron: str
    launchd: dict[str, object]

    @property
    def unit(self) -> str:
        return f"hygiene-{self.name}"


SCHEDULED_JOBS = (
    ScheduledJob(
        name="alert",
        arguments=("alert",),
        description="disk alert, every 30 minutes",
        calendar="*:0/30",
        cron="*/30 * * * *",
        launchd={"StartInterval": 1800},
    ),
    ScheduledJob(
        name="purge",
        arguments=("purge", "--yes"),
        description="weekly purge of expired scratch",
        calendar=f"Mon *-*-* {HOUR}:{MINUTE}",
        cron=f"{MINUTE} {HOUR} * * {WEEKDAY}",
        launchd={"StartCalendarInterval": {"Weekday": WEEKDAY, "Hour": HOUR, "Minute": MINUTE}},
    ),
)


def jobs(guarded: bool) -> tuple[ScheduledJob, ...]:
    """The guard needs the alert to run more often."""
    often = ScheduledJob(
        "alert",
        ("alert",),
        "disk alert and guard, every 5 minutes",
        "*:0/5",
        "*/5 * * * *",
        {"StartInterval": 300},
    )
    return (often, SCHEDULED_JOBS[1]) if guarded else SCHEDULED_JOBS


def runs_the_guard_often(installed: str) -> bool:
    alert = jobs(guarded=True)[0]
    signs = (f"OnCalendar={alert.calendar}\n", f"{alert.cron} ", "<integer>300</integer>")
    return any(sign in installed for sign in signs)


def has_usual_time(installed: str) -> bool:
    """Return whether the purge's entry, of any scheduler, still has the time that we wrote."""
    job, flat = SCHEDULED_JOBS[1], "".join(installed.split())
    keys = (("Hour", HOUR), ("Minute", MINUTE), ("Weekday", WEEKDAY))
    in_plist = all(f"<key>{key}</key><integer>{value}</integer>" in flat for key, value in keys)
    return in_plist or f"OnCalendar={job.calendar}\n" in installed or f"\n{job.cron} " in f"\n{installed}"


def check_words(command: Sequence[str], backend: str) -> None:
    """Raise UsageError for a word that the scheduler cannot hold: a line break, or a backslash in cron."""
    for word in command:
        if not word.isprintable() or (backend == "cron" and "\\" in word):
            raise UsageError(f"{word!r} cannot be written for {backend}; use a path with plainer characters")


def systemd_units(job: ScheduledJob, command: Sequence[str]) -> dict[str, str]:
    head = f"# {OURS}\n[Unit]\nDescription=hygiene: {job.description}\n\n"
    # The alert exits 1 when the disk is low, which is no failure of the unit.
    success = "SuccessExitStatus=1\n" if job.name == "alert" else ""
    start = " ".join(map(_systemd_word, command))
    return {
        f"{job.unit}.service": f"{head}[Service]\nType=oneshot\nNice=10\n{success}ExecStart={start}\n",
        f"{job.unit}.timer": (
            f"{head}[Timer]\nOnCalendar={job.calendar}\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n"
        ),
    }


def _systemd_word(word: str) -> str:
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$")):
        word = word.replace(plain, escaped)
    return word if shlex.quote(word) == word else f'"{word}"'


def launchd_agent(job: ScheduledJob, command: Sequence[str]) -> dict[str, str]:
    agent = {
        "Label": job.unit,
        "Comment": OURS,
        "ProgramArguments": list(command),
        "Nice": 10,
        **job.launchd,
    }
    return {f"{job.unit}.plist": plistlib.dumps(agent).decode()}


def cron_line(job: ScheduledJob, command: Sequence[str]) -> str:
    """Return the crontab line, with each % escaped, as cron would end the command there."""
    line = shlex.join(command).replace("%", "\\%")
    return f"{job.cron} {line} {CRON_TAG} {job.name}\n"


def crontab_with(crontab: str, lines: Sequence[str]) -> str:
    """Return the crontab with our lines replaced, and every other one as it was."""
    tags = tuple(f" {CRON_TAG} {job.name}" for job in SCHEDULED_JOBS)
    others = (
        [line for line in crontab.removesuffix("\n").split("\n") if not line.endswith(tags)]
        if crontab
        else []
    )
    return "".join([*(f"{line}\n" for line in others), *lines])
