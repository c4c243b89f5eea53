"""Give a run's folder a second, short path, as the path of a Unix socket may have only 103 bytes.

The shortcut is a private temp folder with one link in it. Every byte stays in the run's folder, where it is
metered.
"""

import os
import stat
import tempfile
from collections.abc import Mapping
from contextlib import suppress

from hygiene_tui.core.facts.runs import SHORTCUT_LINK, Run

_LONGEST = 48  # leaves room for the socket names of Python, Chrome and the like
_PREFIX = "hyg-"


def make(folder: str, env: Mapping[str, str]) -> str:
    """Return a new shortcut folder, or nothing when the scratch's path is short or no place is safe."""
    if _fits(f"{folder}/scratch"):
        return ""
    bases = ["/tmp", "/var/tmp", env.get("XDG_RUNTIME_DIR", "")]
    if not env.get(
        "HYGIENE_SCRATCH"
    ):  # the temp folder of a run around us is metered by it, and may go first
        bases.insert(0, env.get("TMPDIR", ""))
    for base in bases:
        with suppress(OSError):
            if _fits(f"{base}/{_PREFIX}12345678/{SHORTCUT_LINK}/scratch") and _is_safe(base):
                return _make_in(base, folder)
    return ""


def remove(run: Run, still_named: bool = False) -> None:
    """Remove the run's shortcut, if it is ours and still leads to this run. Nothing else is touched.

    While it is `still_named` by a live process, the empty folder stays, or another user could take its name.
    """
    if not run.shortcut:
        return
    with suppress(OSError):
        fd = os.open(run.shortcut, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.fstat(fd).st_uid != os.geteuid():
                return
            with suppress(FileNotFoundError):
                if os.readlink(SHORTCUT_LINK, dir_fd=fd) == run.folder:
                    os.unlink(SHORTCUT_LINK, dir_fd=fd)
        finally:
            os.close(fd)
        if not still_named:
            os.rmdir(run.shortcut)


def freshen(run: Run) -> None:
    """Renew the shortcut's times, as cleaners of temp folders go by age and a job may run for days."""
    if not run.shortcut:
        return
    for path in (run.shortcut, f"{run.shortcut}/{SHORTCUT_LINK}"):
        with suppress(OSError):
            os.utime(path, follow_symlinks=False)


def _fits(path: str) -> bool:
    return len(os.fsencode(path)) <= _LONGEST


def _is_safe(base: str) -> bool:
    """Return whether nobody else can rename what we make there, and so put a link in its place."""
    if not os.path.isabs(base):
        return False
    info = os.stat(base)
    others_may_write, is_sticky = bool(info.st_mode & 0o022), bool(info.st_mode & stat.S_ISVTX)
    return info.st_uid in (0, os.geteuid()) and (is_sticky or not others_may_write)


def _make_in(base: str, folder: str) -> str:
    made = tempfile.mkdtemp(prefix=_PREFIX, dir=base)
    try:
        os.symlink(folder, f"{made}/{SHORTCUT_LINK}")
    except OSError:
        os.rmdir(made)
        raise
    return made
