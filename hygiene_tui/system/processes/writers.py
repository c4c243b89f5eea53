"""Find who is writing: to a growing file, into a folder, or by holding back SQLite's write-ahead log."""

import fcntl
import os
import stat
import struct
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.core.facts.processes import Process, ProcessTable
from hygiene_tui.core.facts.space import HeldOpen, Writer
from hygiene_tui.core.facts.walk import Identity, identity_of
from hygiene_tui.core.paths import name_of, parent, shallow_first, within
from hygiene_tui.core.tools import programs
from hygiene_tui.core.units import BLOCK, MINUTE
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.open_files import OpenFile, OpenFileReader, open_files
from hygiene_tui.system.volumes import read_mounts

_SLOWEST = 20_000  # bytes per second; an ordinary log stays below it
_WINDOW = 6.0  # seconds over which a rate is measured
_MOST_WRITERS = 20

_QUIET = 2 * MINUTE  # a folder that was last written this long ago has no writer
_SAMPLE_SECONDS = 1.5
_MOST_FOLDERS = 500
_NEWEST_SUBFOLDERS = 20

_WRITE_LOCK = 120
_READ_MARKS = range(123, 128)  # the bytes of the `-shm` file that a reader locks
_LONGER_THAN_A_QUERY = 0.3  # seconds
_LOCK_SAMPLES = 10


class WriterMeter:
    """Finds the growing files and their writers, from successive samples of what is open."""

    def __init__(self) -> None:
        self._open = OpenFileReader()
        self._sizes: dict[Identity, list[tuple[float, int]]] = {}
        self._holders: dict[Identity, tuple[int, str]] = {}
        self.writers: tuple[Writer, ...] = ()
        self.held_open: tuple[HeldOpen, ...] = ()
        self.busy = False  # a file that is open for writing changed a moment ago

    def sample(self, wanted: Callable[[str], bool], suspects: Iterable[str] = ()) -> None:
        """Update the attributes. `suspects` are metered too, as their writer may not hold them open."""
        now = time.monotonic()
        files = {file.identity: file for file in _without_holder(filter(wanted, suspects))}
        # A shell shares its redirection with the child that really writes, and the child came later.
        for file in sorted(self._open.read(wanted), key=lambda file: (file.writing, file.pid)):
            files[file.identity] = file
        self.busy = any(file.writing and time.time() - file.mtime < 2 for file in files.values())
        self._sizes = {
            key: [*_in_window(self._sizes.get(key, []), now), (now, file.size)] for key, file in files.items()
        }
        self._holders = {key: holder for key, holder in self._holders.items() if key in files}
        growing = [writer for file in files.values() if (writer := self._writer(file))]
        self.writers = tuple(sorted(growing, key=lambda writer: -writer.rate)[:_MOST_WRITERS])
        deleted = [file for file in files.values() if file.deleted and file.size]
        deleted.sort(key=lambda file: -file.size)
        self.held_open = tuple(
            HeldOpen(file.path, file.size, file.pid, process_table.name_of(file.pid)) for file in deleted
        )

    def _writer(self, file: OpenFile) -> Writer | None:
        sizes = self._sizes[file.identity]
        (start, first), (end, last) = sizes[0], sizes[-1]
        if end == start or (last - first) / (end - start) < _SLOWEST:
            return None
        writer = Writer(file.path, file.size, (last - first) / (end - start), deleted=file.deleted)
        if file.pid:
            self._holders[file.identity] = (file.pid, process_table.name_of(file.pid))
        holder = self._holders.get(file.identity)
        return replace(writer, pid=holder[0], name=holder[1]) if holder else writer


def _in_window(sizes: list[tuple[float, int]], now: float) -> list[tuple[float, int]]:
    return [sample for sample in sizes if now - sample[0] < _WINDOW]


def _without_holder(paths: Iterable[str]) -> Iterable[OpenFile]:
    for path in paths:
        with suppress(OSError):
            info = os.lstat(path)
            yield OpenFile(path, identity_of(info), 0, info.st_blocks * BLOCK, info.st_mtime)


@dataclass(frozen=True, slots=True)
class FolderWriters:
    """Who is filling a folder."""

    writers: tuple[Process, ...] = ()  # the topmost, which are never agents or a person's shell
    is_certain: bool = False  # one has a file open there
    is_growing: bool = False


NOT_WRITTEN = FolderWriters()


def writing_to(folder: str, size: int, idle: float) -> FolderWriters:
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
    return FolderWriters(tuple(writers), any(process.pid in holding for process in blamed), bool(gained))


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


def pinning_readers(database: str) -> set[int]:
    """Return the pids that hold a read transaction open, one for each read mark. It locks nothing.

    A writer holds a read mark too, and is left out: stopping it would roll its transaction back.
    """
    try:
        descriptor = os.open(f"{database}-shm", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return set()
    try:
        reading = Counter[tuple[int, int]]()
        writing = Counter[int]()
        for _ in range(_LOCK_SAMPLES):
            reading.update((mark, _lock_holder(descriptor, mark)) for mark in _READ_MARKS)
            writing[_lock_holder(descriptor, _WRITE_LOCK)] += 1
            time.sleep(_LONGER_THAN_A_QUERY / _LOCK_SAMPLES)
        steady = (pid for (_, pid), samples in reading.items() if pid > 0 and samples == _LOCK_SAMPLES)
        return {pid for pid in steady if 2 * writing[pid] < _LOCK_SAMPLES}
    except OSError:
        return set()
    finally:
        os.close(descriptor)


def _lock_holder(descriptor: int, byte: int) -> int:
    """Return the pid that has locked the byte, or 0. The systems order `struct flock` differently."""
    if host.LINUX:
        asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0)
        kind, _, _, _, pid = struct.unpack("hhqqi4x", fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))
    else:
        asked = struct.pack("qqihh", byte, 1, 0, fcntl.F_WRLCK, os.SEEK_SET)
        _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))
    return 0 if kind == fcntl.F_UNLCK else int(pid)
