"""Who is filling a folder. A retry loop holds nothing open, and each of its children lives for a moment."""

from contextlib import suppress

import psutil

from hygiene_tui.core.facts.processes import Process, ProcessTable
from hygiene_tui.core.facts.space import SIMULATED
from hygiene_tui.core.paths import parent, within
from hygiene_tui.core.tools import programs
from hygiene_tui.core.units import MINUTE
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.in_use import open_files
from hygiene_tui.system.volumes import read_mounts

_QUIET = 2 * MINUTE  # a folder that was last written this long ago has no writer


def writers_of(folder: str, size: int, idle: float) -> list[Process]:
    """Return the topmost processes that fill it, which are never agents or a person's shell.

    One counts if it has a file open there, or if it works nearby and has written a real share of `size`.
    Linux adds what a child wrote to its parent's count, which is how a loop shows.
    """
    if idle > _QUIET:
        return []
    table, nearby = process_table.read_table(), git_files.checkout_around(folder) or parent(folder)
    holding = {file.pid for file in open_files(lambda path: within(path, folder)) if file.writing}
    in_memory = read_mounts().holding(folder).fstype in ("tmpfs", "ramfs", SIMULATED)
    ours = table.ancestry(table.us)

    def fills_it(it: Process) -> bool:
        if it.pid in holding:
            return True
        if not within(process_table.folder_of(it.pid), nearby):
            return False
        names_it = it.launches and any(folder.rpartition("/")[2] in word for word in it.command[2:])
        return names_it or 4 * _written(it.pid, in_memory) >= max(size, 1)

    found = {it for it in table if it not in ours and _may_be_a_loop(table, it) and fills_it(it)}
    tops = {table.launcher_of(it) for it in found if found.isdisjoint(table.ancestry(it.pid)[1:])}
    return table.parents_first(it for it in tops if it not in ours)


def _may_be_a_loop(table: ProcessTable, it: Process) -> bool:
    """A shell that waits for its next command still has the count of all that it ran."""
    if it.agent or it.helper or programs.is_workplace(it.name, it.command, it.program):
        return False
    below = table.trees([it])
    has_script = it.launches or any(not word.startswith("-") for word in it.command[1:]) or it.forked
    return not any(each.agent for each in below) and (
        it.name not in programs.SHELLS or (has_script and len(below) > 1)
    )


def _written(pid: int, in_memory: bool) -> int:
    with suppress(*process_table.PROCESS_ERRORS, AttributeError):
        counts = getattr(psutil.Process(pid), "io_counters")()  # noqa: B009 (macOS has none)
        return int(counts.write_chars if in_memory else counts.write_bytes)
    return 0
