"""Who is filling a folder. A retry loop holds nothing open, and each of its children lives for a moment."""

import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from hygiene_tui.core.facts.processes import Process, ProcessTable
from hygiene_tui.core.facts.space import SIMULATED
from hygiene_tui.core.paths import name_of, parent, shallow_first, within
from hygiene_tui.core.tools import programs
from hygiene_tui.core.units import MINUTE
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.in_use import open_files
from hygiene_tui.system.volumes import read_mounts

_QUIET = 2 * MINUTE  # a folder that was last written this long ago has no writer
_SAMPLE, _MOST_FOLDERS, _NEWEST = 1.5, 500, 20


@dataclass(frozen=True, slots=True)
class Writing:
    writers: tuple[Process, ...] = ()  # the topmost, which are never agents or a person's shell
    is_certain: bool = False  # one has a file open there
    is_growing: bool = False


NOT_WRITTEN = Writing()


def writing_to(folder: str, size: int, idle: float) -> Writing:
    """Watch it for a moment, and match what it gained with what each process wrote meanwhile.

    Linux adds what a child wrote to its parent's count. So a loop shows even between two tries, as a script
    that works nearby and has written a real share of `size`.
    """
    if idle > _QUIET:
        return NOT_WRITTEN
    in_memory = read_mounts().holding(folder).fstype in ("tmpfs", "ramfs", SIMULATED)
    began, before = time.time(), {pid: _written(pid, in_memory) for pid in psutil.pids()}
    time.sleep(_SAMPLE)
    table, nearby = process_table.read_table(), git_files.checkout_around(folder) or parent(folder)
    gained, ours = _bytes_since(folder, began), table.ancestry(table.us)
    ever = {it: _written(it.pid, in_memory) for it in table if it not in ours and _may_be_blamed(table, it)}
    wrote = {it: count - before.get(it.pid, 0) for it, count in ever.items() if gained}
    holding = {file.pid for file in open_files(lambda path: within(path, folder)) if file.writing}

    def is_near(it: Process) -> bool:
        names_it = any(name_of(folder) in word for word in it.command[1:])
        return names_it or within(process_table.folder_of(it.pid), nearby)

    share = (
        min(gained, max(wrote.values(), default=0)) / 2
    )  # a file that is added to counts whole in `gained`
    found = {it for it in ever if it.pid in holding}
    found |= {it for it, count in wrote.items() if count >= share > 0 and is_near(it)}
    found = found or {it for it, count in wrote.items() if gained / 2 <= count <= 2 * gained}
    scripts = (it for it in ever if it.launches or it.name in programs.SHELLS)
    loops = {script for script in scripts if 4 * ever[script] >= max(size, 1) and is_near(script)}
    found |= {loop for loop in loops if not found or not found.isdisjoint(table.trees([loop]))}
    tops = {table.launcher_of(it) for it in found if found.isdisjoint(table.ancestry(it.pid)[1:])}
    writers = table.parents_first(top for top in tops if top not in ours)
    return Writing(tuple(writers), any(it.pid in holding for it in found), bool(gained))


def _may_be_blamed(table: ProcessTable, it: Process) -> bool:
    """A shell that waits for its next command still has the count of all that it ran."""
    if it.agent or it.helper or programs.is_workplace(it.name, it.command, it.program):
        return False
    has_script = it.launches or any(not word.startswith("-") for word in it.command[1:]) or it.forked
    return (it.name not in programs.SHELLS or has_script) and not any(
        each.agent for each in table.trees([it])
    )


def _bytes_since(top: str, since: float) -> int:
    """Return the size of the files written since then, as far as the newest folders show."""
    total = 0
    for folder, _, enter in shallow_first(top, _MOST_FOLDERS):
        found = []
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    found.append((entry.stat(follow_symlinks=False), entry.path))
        found.sort(key=lambda it: -it[0].st_ctime)
        total += sum(
            info.st_size for info, _ in found if stat.S_ISREG(info.st_mode) and info.st_ctime > since
        )
        enter += [path for info, path in found if stat.S_ISDIR(info.st_mode)][:_NEWEST]
    return total


def _written(pid: int, in_memory: bool) -> int:
    with suppress(*process_table.PROCESS_ERRORS, AttributeError):
        counts = getattr(psutil.Process(pid), "io_counters")()  # noqa: B009 (macOS has none)
        return int(counts.write_chars if in_memory else counts.write_bytes)
    return 0
