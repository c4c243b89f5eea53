"""Who is filling a folder. A retry loop holds nothing open, and each of its children lives for a moment."""

import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.facts.processes import Process, ProcessTable
from hygiene_tui.core.paths import name_of, parent, shallow_first, within
from hygiene_tui.core.tools import programs
from hygiene_tui.core.units import MINUTE
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.in_use import open_files
from hygiene_tui.system.volumes import read_mounts

_QUIET = 2 * MINUTE  # a folder that was last written this long ago has no writer
_SAMPLE_SECONDS = 1.5
_MOST_FOLDERS = 500
_NEWEST_SUBFOLDERS = 20


@dataclass(frozen=True, slots=True)
class Writing:
    """Who is filling a folder."""

    writers: tuple[Process, ...] = ()  # the topmost, which are never agents or a person's shell
    is_certain: bool = False  # one has a file open there
    is_growing: bool = False


NOT_WRITTEN = Writing()


def writing_to(folder: str, size: int, idle: float) -> Writing:
    """Watch it for a moment, and match what it gained with what each process wrote meanwhile.

    A retry loop holds nothing open, and each of its children lives for a moment. But Linux adds what a child
    wrote to its parent's count, so it shows as a script nearby that has written a real share of `size`.
    """
    if idle > _QUIET:
        return NOT_WRITTEN
    in_memory = read_mounts().holding(folder).fstype in ("tmpfs", "ramfs")
    began = time.time()
    before = {pid: process_table.bytes_written(pid, in_memory) for pid in process_table.all_pids()}
    time.sleep(_SAMPLE_SECONDS)
    table = process_table.read_table()
    gained = _bytes_since(folder, began)
    ours = table.ancestry(table.us)
    candidates = [process for process in table if process not in ours and _may_be_blamed(table, process)]
    written_ever = {process: process_table.bytes_written(process.pid, in_memory) for process in candidates}
    holding = {file.pid for file in open_files(lambda path: within(path, folder)) if file.writing}
    nearby = git_files.checkout_around(folder) or parent(folder)

    def is_near(process: Process) -> bool:
        names_folder = any(name_of(folder) in word for word in process.command[1:])
        return names_folder or within(process_table.folder_of(process.pid), nearby)

    blamed = {process for process in candidates if process.pid in holding}
    if gained:
        written = {process: count - before.get(process.pid, 0) for process, count in written_ever.items()}
        # A file that is added to counts whole in `gained`.
        share = min(gained, max(written.values(), default=0)) / 2
        blamed |= {process for process, count in written.items() if count >= share > 0 and is_near(process)}
        if not blamed:
            blamed = {process for process, count in written.items() if gained / 2 <= count <= 2 * gained}

    scripts = (process for process in candidates if process.launches or process.name in programs.SHELLS)
    loops = {script for script in scripts if 4 * written_ever[script] >= max(size, 1) and is_near(script)}
    if blamed:
        loops = {loop for loop in loops if not blamed.isdisjoint(table.trees([loop]))}
    blamed |= loops

    topmost = (process for process in blamed if blamed.isdisjoint(table.ancestry(process.pid)[1:]))
    writers = table.parents_first(set(map(table.launcher_of, topmost)).difference(ours))
    return Writing(tuple(writers), any(process.pid in holding for process in blamed), bool(gained))


def _may_be_blamed(table: ProcessTable, process: Process) -> bool:
    if process.helper or programs.is_workplace(process.name, process.command, process.program):
        return False
    # A shell that waits for its next command still has the count of all that it ran.
    if process.name in programs.SHELLS and not (process.has_script or process.forked):
        return False
    return not any(member.agent for member in table.trees([process]))


def _bytes_since(top: str, since: float) -> int:
    """Return the size of the files written since then, as far as the newest folders show."""
    total = 0
    for folder, _, enter in shallow_first(top, _MOST_FOLDERS):
        found = []
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    found.append((entry.stat(follow_symlinks=False), entry.path))
        found.sort(key=lambda pair: -pair[0].st_ctime)
        total += sum(
            info.st_size for info, _ in found if stat.S_ISREG(info.st_mode) and info.st_ctime > since
        )
        enter += [path for info, path in found if stat.S_ISDIR(info.st_mode)][:_NEWEST_SUBFOLDERS]
    return total
