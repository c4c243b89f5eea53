"""Whether the process that a lock file names has ended."""

import os
import re

import psutil

from hygiene_tui.core.units import MINUTE
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table

_PID = re.compile(r"""(?<![a-z])pid[\s"':=]{1,4}(\d{1,9})\b""", re.IGNORECASE)
_HOST = re.compile(r"""(?:\bhost(?:name)?[\s"':=]{1,4}|\d@|\d\)? on )([\w-]+)""", re.IGNORECASE)


def is_stale(path: str) -> bool:
    """Whether the lock is this user's, names processes of this machine, and all of those have ended."""
    try:
        info = os.lstat(path)
    except OSError:
        return False
    text, here = host.read_text(path, 4096), os.uname().nodename.partition(".")[0].lower()
    pids = [int(pid) for pid in _PID.findall(text)]
    if not pids or info.st_uid != os.geteuid() or any(name.lower() != here for name in _HOST.findall(text)):
        return False
    # A process that began after the lock was written has only been given the same number.
    return all(not process_table.identify(pid) or _started(pid) > info.st_mtime + MINUTE for pid in pids)


def _started(pid: int) -> float:
    """Return when it began, or 0 if it will not say."""
    return process_table.answer_or(lambda: psutil.Process(pid).create_time(), 0.0)
