"""Install, find and remove our entries in systemd, launchd and cron."""

import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from hygiene_tui.actions.remove import remove_own_file
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.features.schedule import entries
from hygiene_tui.features.schedule.entries import JOBS, JobDefinition, ScheduleEntry
from hygiene_tui.store.files import make_folder, write_atomically
from hygiene_tui.store.launcher import OURS
from hygiene_tui.system import host
from hygiene_tui.system.children import call
from hygiene_tui.system.host import read_text

CRONTAB = "your crontab"
_SYSTEM_ENTRIES = ("/etc/crontab", "/etc/cron.*/*", "/etc/systemd/system/*.service")


def fitting_backend() -> str | None:
    if host.MACOS:
        return "launchd"
    with suppress(HygieneError):
        call(["systemctl", "--user", "show-environment"])
        return "systemd"
    return "cron" if shutil.which("crontab") else None


def texts_for(backend: str, places: Places, job: JobDefinition, command: Sequence[str]) -> dict[str, str]:
    """Return the job's texts, by the file that each goes in. Raises UsageError if it cannot be written."""
    entries.check_words(command, backend)
    if backend == "cron":
        return {CRONTAB: entries.cron_line(job, command)}
    write = entries.systemd_units if backend == "systemd" else entries.launchd_agent
    return {f"{_folder(backend, places)}/{name}": text for name, text in write(job, command).items()}


def installed(places: Places, only: str | None = None) -> list[ScheduleEntry]:
    """Return our entries as they are now. Raises HygieneError when the crontab cannot be read."""
    found: list[ScheduleEntry] = []
    for backend in [only] if only else entries.BACKENDS:
        found += _cron_entries() if backend == "cron" else _file_entries(backend, places)
    return found


def _cron_entries() -> Iterator[ScheduleEntry]:
    for line in _crontab().splitlines(keepends=True):
        if f" {entries.CRON_TAG} " in line and (job := line.split()[-1]) in JOBS:
            yield ScheduleEntry("cron", job, {CRONTAB: line}, not line.lstrip().startswith("#"))


def _file_entries(backend: str, places: Places) -> Iterator[ScheduleEntry]:
    folder = _folder(backend, places)
    enabled_if_exists = "{}/timers.target.wants/{}.timer" if backend == "systemd" else "{}/{}.plist"
    for job in JOBS.values():
        paths = texts_for(backend, places, job, ())
        if texts := {path: text for path in paths if OURS in (text := read_text(path))}:
            yield ScheduleEntry(
                backend, job.name, texts, os.path.exists(enabled_if_exists.format(folder, job.unit))
            )


def runs_elsewhere(job: str, places: Places) -> str:
    """Return where an entry that we did not write seems to run the job, or nothing. Raises HygieneError."""
    folders = (glob.escape(_folder(backend, places)) for backend in ("systemd", "launchd"))
    patterns = (*(f"{folder}/*" for folder in folders), *_SYSTEM_ENTRIES)
    texts = {path: read_text(path) for pattern in patterns for path in sorted(glob.glob(pattern))}
    runs = re.compile(rf"(?m)^[^#\n]*\bhygiene(?:_tui)?(?:\W|</?string>)+{job}\b")
    found = (texts | {CRONTAB: _crontab()}).items()
    return next((where for where, text in found if OURS not in text and runs.search(text)), "")


def install(backend: str, names: Iterable[str], texts: Mapping[str, str]) -> None:
    """Replace the entries of the named jobs with the texts."""
    if backend == "cron":
        call(["crontab", "-"], entries.crontab_with(_crontab(), names, [texts[CRONTAB]]))
        return
    for path in texts:
        if os.path.lexists(path) and OURS not in read_text(path):
            raise HygieneError(f"{path} exists, and hygiene did not write it; move it away first")
    for path, text in texts.items():
        make_folder(os.path.dirname(path), 0o777)
        write_atomically(path, text, 0o644)
    timers = [os.path.basename(path) for path in texts if path.endswith(".timer")]
    try:
        if backend == "systemd":
            call(["systemctl", "--user", "daemon-reload"])
            call(["systemctl", "--user", "enable", "--now", *timers])
        else:
            for path in texts:
                load(path)
    except HygieneError as error:
        raise HygieneError(
            f"the files are written, but not started: {error}; try again in a login session"
        ) from None


def remove(backend: str, places: Places) -> None:
    if backend == "cron":
        call(["crontab", "-"], entries.crontab_with(_crontab(), JOBS, []))
        return
    for path in [path for entry in installed(places, backend) for path in entry.texts]:
        folder, name = os.path.split(path)
        if backend == "launchd":
            unload(path)
        elif name.endswith(".timer"):
            with suppress(HygieneError):
                call(["systemctl", "--user", "disable", "--now", name])
            remove_own_file(f"{folder}/timers.target.wants/{name}")
        remove_own_file(path)
    if backend == "systemd":
        with suppress(HygieneError):
            call(["systemctl", "--user", "daemon-reload"])


def _folder(backend: str, places: Places) -> str:
    if backend == "systemd":
        return f"{os.path.dirname(places.config)}/systemd/user"
    return f"{places.home}/Library/LaunchAgents"


def load(path: str) -> None:
    """Have launchd take the agent, in place of any with its label. Raises HygieneError."""
    unload(path)
    call(["launchctl", "bootstrap", f"gui/{os.getuid()}", path])


def unload(path: str) -> None:
    with suppress(HygieneError):
        call(["launchctl", "bootout", f"gui/{os.getuid()}", path])


def _crontab() -> str:
    """Return the crontab. Raises HygieneError if it cannot be read, so that no write can wipe it."""
    if not shutil.which("crontab"):
        return ""
    try:
        return call(["crontab", "-l"], env={"LC_ALL": "C"})
    except HygieneError as error:
        if "no crontab" in str(error):
            return ""
        raise
