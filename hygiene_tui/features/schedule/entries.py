"""The jobs that hygiene schedules, the text that each scheduler needs for them, and how that is read back."""

import plistlib
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from xml.parsers.expat import ExpatError

from hygiene_tui.core import units
from hygiene_tui.core.errors import UsageError
from hygiene_tui.store.launcher import OURS, is_launcher

BACKENDS = ("systemd", "launchd", "cron")
CRON_TAG = "# hygiene-schedule"
WEEKDAY, HOUR, MINUTE = 1, 12, 10  # of the purge: Monday
_LONGEST_CRON_LINE = 990  # bytes. Vixie cron holds 1,000, and a line that is cut would lose its --config


@dataclass(frozen=True, slots=True)
class JobDefinition:
    name: str
    arguments: tuple[str, ...]
    description: str
    # When it runs, for each scheduler:
    calendar: str  # systemd's OnCalendar
    cron: str
    launchd: dict[str, object]
    overdue_after: float = 2 * units.HOUR  # seconds without a run

    @property
    def unit(self) -> str:
        return f"hygiene-{self.name}"

    @property
    def noun(self) -> str:
        return "metrics export" if self.name == "metrics" else self.name


def _every(minutes: int, name: str, arguments: tuple[str, ...], what: str) -> JobDefinition:
    times = (f"*:0/{minutes}", f"*/{minutes} * * * *")
    # launchd makes up for a calendar time that fell in sleep, and not for a StartInterval.
    calendar = [{"Minute": minute} for minute in range(0, 60, minutes)]
    description = f"{what}, every {minutes} minutes"
    return JobDefinition(name, arguments, description, *times, {"StartCalendarInterval": calendar})


_ALERT = _every(30, "alert", ("alert", "--scheduled"), "disk alert")
_GUARDED_ALERT = _every(5, "alert", _ALERT.arguments, "disk alert and guard")
_METRICS = _every(15, "metrics", ("status", "--prometheus", "--output"), "metrics for Prometheus")
_PURGE = JobDefinition(
    name="purge",
    arguments=("purge", "--yes", "--scheduled"),
    description="weekly purge of expired scratch",
    calendar=f"Mon *-*-* {HOUR}:{MINUTE}",
    cron=f"{MINUTE} {HOUR} * * {WEEKDAY}",
    launchd={"StartCalendarInterval": {"Weekday": WEEKDAY, "Hour": HOUR, "Minute": MINUTE}},
    overdue_after=8 * units.DAY,
)
JOBS = {job.name: job for job in (_ALERT, _PURGE, _METRICS)}


@dataclass(frozen=True, slots=True)
class ScheduleEntry:
    """One job, as a scheduler holds it now. A person may have edited it."""

    backend: str
    job: str
    texts: dict[str, str]  # by the file that each is in
    active: bool

    @property
    def text(self) -> str:
        return "".join(self.texts.values())

    @property
    def command(self) -> list[str]:
        """Its words; none if they cannot be read. A cron line's begin with its time."""
        try:
            if self.backend == "launchd":
                return list(map(str, plistlib.loads(self.text.encode())["ProgramArguments"]))
            if self.backend == "cron":
                return shlex.split(self.text.replace("\\%", "%"), comments=True)
            start = re.findall(r"(?m)^ExecStart=(.*)", self.text)[-1]
            return shlex.split(start.replace("%%", "%").replace("$$", "$"))
        except (ValueError, LookupError, TypeError, ExpatError):
            return []

    @property
    def launcher(self) -> str:
        """The path of the script that starts the job; empty if the entry names none."""
        return next(filter(is_launcher, self.command), "")

    def option(self, name: str) -> str | None:
        words = self.command
        return words[words.index(name) + 1] if name in words[:-1] else None

    @property
    def runs_the_guard_often(self) -> bool:
        job = _GUARDED_ALERT
        in_plist = ("<integer>5</integer>", "<integer>300</integer>")  # a minute, or a StartInterval
        signs = (f"OnCalendar={job.calendar}\n", f"{job.cron} ", *in_plist)
        return self.job == job.name and any(sign in self.text for sign in signs)

    @property
    def has_usual_time(self) -> bool:
        """Whether a purge still has the time that we wrote."""
        text, flat = self.text, "".join(self.text.split())
        keys = (("Hour", HOUR), ("Minute", MINUTE), ("Weekday", WEEKDAY))
        in_plist = all(f"<key>{key}</key><integer>{value}</integer>" in flat for key, value in keys)
        return in_plist or f"OnCalendar={_PURGE.calendar}\n" in text or text.startswith(f"{_PURGE.cron} ")


def jobs(guarded: bool, metrics_file: str | None) -> list[JobDefinition]:
    """The guard needs the alert to run more often."""
    wanted = [_GUARDED_ALERT if guarded else _ALERT, _PURGE]
    if metrics_file:
        wanted.append(replace(_METRICS, arguments=(*_METRICS.arguments, metrics_file)))
    return wanted


def check_words(command: Sequence[str], backend: str) -> None:
    """Raise UsageError for a word that the scheduler cannot hold: a line break, or a backslash in cron."""
    for word in command:
        if not word.isprintable() or (backend == "cron" and "\\" in word):
            raise UsageError(f"{word!r} cannot be written for {backend}; use a path with plainer characters")


def systemd_units(job: JobDefinition, command: Sequence[str]) -> dict[str, str]:
    head = f"# {OURS}\n[Unit]\nDescription=hygiene: {job.description}\n\n"
    start = " ".join(map(_systemd_word, command))
    return {
        f"{job.unit}.service": f"{head}[Service]\nType=oneshot\nNice=10\nExecStart={start}\n",
        f"{job.unit}.timer": (
            f"{head}[Timer]\nOnCalendar={job.calendar}\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n"
        ),
    }


def _systemd_word(word: str) -> str:
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$")):
        word = word.replace(plain, escaped)
    return word if shlex.quote(word) == word else f'"{word}"'


def launchd_agent(job: JobDefinition, command: Sequence[str]) -> dict[str, str]:
    agent = {
        "Label": job.unit,
        "Comment": OURS,
        "ProgramArguments": list(command),
        "Nice": 10,
        **job.launchd,
    }
    return {f"{job.unit}.plist": plistlib.dumps(agent).decode()}


def cron_line(job: JobDefinition, command: Sequence[str]) -> str:
    """Return the crontab line, with each % escaped, as cron would end the command there."""
    words = shlex.join(command).replace("%", "\\%")
    line = f"{job.cron} {words} {CRON_TAG} {job.name}\n"
    if len(line.encode()) > _LONGEST_CRON_LINE:
        raise UsageError(f"the {job.name} line is too long for cron; use shorter paths, or another --backend")
    return line


def crontab_with(crontab: str, names: Iterable[str], lines: Sequence[str]) -> str:
    """Return the crontab with our lines for the named jobs replaced, and every other one as it was."""
    tags = tuple(f" {CRON_TAG} {name}" for name in names)
    present = crontab.removesuffix("\n").split("\n") if crontab else []
    others = [line for line in present if not line.endswith(tags)]
    return "".join([*(f"{line}\n" for line in others), *lines])
