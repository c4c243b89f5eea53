"""End our own helpers: a walker, a git or an lsof that we started and no longer want.

Only `actions` signals anything else.
"""

import os
import signal
import subprocess
from contextlib import suppress


def kill_helper(process: "subprocess.Popen[bytes]") -> None:
    process.kill()


def kill_helper_group(pid: int) -> None:
    """Kill the helper's process group. The helper must lead it, and not yet be reaped."""
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
