"""Find who is writing: to a growing file, into a folder, or by holding back SQLite's write-ahead log."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.facts.space import HeldOpen, Writer
from hygiene_tui.core.facts.walk import Identity
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.in_use import OpenFile, OpenFileReader
from hygiene_tui.system.walk.tally import BLOCK

_SLOWEST = 20_000  # bytes per second; an ordinary log stays below it
_WINDOW = 6.0  # seconds over which a rate is measured
_MOST_WRITERS = 20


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

    look = sample  # OLD FORM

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
            yield OpenFile(path, (info.st_dev, info.st_ino), 0, info.st_blocks * BLOCK, info.st_mtime)
