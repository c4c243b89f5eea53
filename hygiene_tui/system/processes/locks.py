"""Tell whether a lock file is stale: the process that it names has ended."""

import os
import re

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
    text = host.read_text(path, 4096)
    this_host = os.uname().nodename.partition(".")[0].lower()
    if info.st_uid != os.geteuid() or any(name.lower() != this_host for name in _HOST.findall(text)):
        return False

    def has_ended(pid: int) -> bool:
        # A process that began after the lock was written has only been given the same number.
        return not process_table.identify(pid) or process_table.started_at(pid, 0) > info.st_mtime + MINUTE

    pids = [int(pid) for pid in _PID.findall(text)]
    return bool(pids) and all(map(has_ended, pids))
