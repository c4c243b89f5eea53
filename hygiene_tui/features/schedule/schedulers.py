"""Install, find and remove our entries in systemd, launchd and cron."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress

from hygiene_tui.actions.remove import remove_own_file
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.features.schedule import entries
from hygiene_tui.features.schedule.entries import OURS, SCHEDULED_JOBS
from hygiene_tui.store.files import write_atomically
from hygiene_tui.system import host
from hygiene_tui.system.children import call
from hygiene_tui.system.host import read_text

CRONTAB = "your crontab"
_TIMERS = [f"{job.unit}.timer" for job in SCHEDULED_JOBS]


def fitting_backend() -> str | None:
    if host.MACOS:
        return "launchd"
    with suppress(HygieneError):
        call(["systemctl", "--user", "show-environment"])
        return "systemd"
    return "cron" if shutil.which("crontab") else None


def search_path(alert_command: Sequence[str]) -> str:
    """Return a PATH with the programs that we call, and short enough for a cron line."""
    found = filter(None, map(shutil.which, ("git", "notify-send", *alert_command[:1])))
    folders = (os.path.dirname(os.path.abspath(path)) for path in found)
    return ":".join(dict.fromkeys([*folders, "/usr/local/bin", "/usr/bin", "/bin"]))


def texts_for(
    backend: str, places: Places, commands: Mapping[str, Sequence[str]], guarded: bool = False
) -> dict[str, str]:
    """Return the texts to install, by the file that each goes in."""
    if backend == "cron":
        return {CRONTAB: "".join(entries.cron_line(job, commands[job.name]) for job in entries.jobs(guarded))}
    write = entries.systemd_units if backend == "systemd" else entries.launchd_agent
    folder = _folder(backend, places)
    return {
        f"{folder}/{name}": text
        for job in entries.jobs(guarded)
        for name, text in write(job, commands[job.name]).items()
    }


def installed(backend: str, places: Places) -> dict[str, str]:
    """Our entries as they are now. Raises HygieneError when the crontab cannot be read."""
    if backend == "cron":
        ours = [line for line in _crontab().splitlines(keepends=True) if f" {entries.CRON_TAG} " in line]
        return {CRONTAB: "".join(ours)} if ours else {}
    paths = texts_for(backend, places, {job.name: () for job in SCHEDULED_JOBS})
    return {path: text for path in paths if OURS in (text := read_text(path))}


def active_jobs(backend: str, places: Places) -> set[str]:
    found = installed(backend, places)
    if backend == "cron":
        return {
            line.split()[-1]
            for line in found.get(CRONTAB, "").splitlines()
            if not line.lstrip().startswith("#")
        }
    folder = _folder(backend, places)
    file = "{}/timers.target.wants/{}.timer" if backend == "systemd" else "{}/{}.plist"
    return {job.name for job in SCHEDULED_JOBS if found and os.path.exists(file.format(folder, job.unit))}


def install(backend: str, texts: Mapping[str, str]) -> None:
    if backend == "cron":
        call(["crontab", "-"], entries.crontab_with(_crontab(), [texts[CRONTAB]]))
        return
    for path in texts:
        if os.path.lexists(path) and OURS not in read_text(path):
            raise HygieneError(f"{path} exists, and hygiene did not write it; move it away first")
    for path, text in texts.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write_atomically(path, text, 0o644)
    try:
        if backend == "systemd":
            call(["systemctl", "--user", "daemon-reload"])
            call(["systemctl", "--user", "enable", "--now", *_TIMERS])
        for path in texts if backend == "launchd" else ():
            _unload(path)
            call(["launchctl", "bootstrap", f"gui/{os.getuid()}", path])
    except HygieneError as error:
        raise HygieneError(
            f"the files are written, but not started: {error}; try again in a login session"
        ) from None


def remove(backend: str, places: Places) -> None:
    if backend == "cron":
        call(["crontab", "-"], entries.crontab_with(_crontab(), []))
        return
    for path in installed(backend, places):
        folder, name = os.path.split(path)
        if backend == "launchd":
            _unload(path)
        elif name in _TIMERS:
            with suppress(HygieneError):
                call(["systemctl", "--user", "disable", "--now", name])
            remove_own_file(f"{folder}/timers.target.wants/{name}")
        remove_own_file(path)
    if backend == "systemd":
        with suppress(HygieneError):
            call(["systemctl", "--user", "daemon-reload"])


def _folder(backend: str, places: Places) -> str:
    return (
        f"{os.path.dirname(places.config)}/systemd/user"
        if backend == "systemd"
        else f"{places.home}/Library/LaunchAgents"
    )


def _unload(path: str) -> None:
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
