"""Whether memory or the inotify watches are nearly used up, and by which process."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import psutil

from hygiene_tui.core import words
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table

_NEARLY = 0.9
_LIMITS = ("/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches")


def pressure_warnings() -> dict[str, str]:
    """Return a sentence for each that is, by its name. It never raises or hangs."""
    with suppress(*process_table.PROCESS_ERRORS):
        return host.call_with_timeout(lambda: dict((*_of_memory(), *_of_watches())), "pressure")
    return {}


def _of_memory() -> Iterator[tuple[str, str]]:
    memory = psutil.virtual_memory()
    if memory.available < (1 - _NEARLY) * memory.total:
        size, pid = max((process_table.memory_of(pid), pid) for pid in psutil.pids())
        left = f"{words.size(memory.available)} of {words.size(memory.total)} is left"
        yield "memory", f"memory is nearly used up: {left}, and {_named(pid)}, holds {words.size(size)}"


def _of_watches() -> Iterator[tuple[str, str]]:
    limits = [int(text) for path in _LIMITS if host.LINUX and (text := host.read_text(path).strip())]
    held = Counter({pid: _watches(pid) for pid in psutil.pids()} if limits else {})
    if limits and held.total() >= max(1, _NEARLY * min(limits)):
        ((pid, count),) = held.most_common(1)
        used = f"{held.total():,} of {min(limits):,}, and {_named(pid)}, holds {count:,}"
        yield "watches", f"the inotify watches are nearly used up: {used}"


def _watches(pid: int) -> int:
    """A fork shares its parent's, so it may count them again."""
    count = 0
    with suppress(OSError):
        if os.stat(f"/proc/{pid}").st_uid == os.geteuid():
            for fd in os.listdir(f"/proc/{pid}/fd"):
                if host.read_link(f"/proc/{pid}/fd/{fd}") == "anon_inode:inotify":
                    count += host.read_text(f"/proc/{pid}/fdinfo/{fd}", 10**9).count("inotify wd:")
    return count


def _named(pid: int) -> str:
    return f"{process_table.name_of(pid)}, pid {pid}"
