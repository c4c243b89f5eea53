"""The memory of a group of processes. On Linux a page that they share counts once."""

import glob
from collections.abc import Iterable

from hygiene_tui.core.facts.processes import Process
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table


def memory_of_all(processes: Iterable[Process]) -> int:
    own = (process for process in processes if not _is_in_parents_memory(process))
    return sum(process_table.memory_of(process.pid, exact=True) for process in own)


def _is_in_parents_memory(process: Process) -> bool:
    """Whether it is between `vfork` and `exec`, when the kernel reports all of its parent's pages for it too.

    The parent then waits for it, and has the same page counts, but for what another thread changes
    meanwhile. `kcmp` would say so directly, but containers forbid it.
    """
    if not (host.LINUX and process.forked and _has_blocked_thread(process.parent)):
        return False
    before, own, after = map(_page_counts, (process.parent, process.pid, process.parent))
    if not (before and own and after):
        return False
    return all(
        min(first, last) <= count <= max(first, last)
        for first, count, last in zip(before, own, after, strict=True)
    )


def _has_blocked_thread(pid: int) -> bool:
    rows = map(host.read_text, glob.iglob(f"/proc/{pid}/task/*/stat"))
    return any(row.rpartition(") ")[2].startswith("D") for row in rows)


def _page_counts(pid: int) -> list[int]:
    return [int(count) for count in host.read_text(f"/proc/{pid}/statm").split()]
