"""The journal: the record of deletions, restores and signals, with a line before and after each one.

Lines go to one live file, which every scan reads for unfinished removals. Between purges a grown live file
moves to the archive, so it stays small and no purge is ever split.
"""

import errno
import fcntl
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.report import ItemResult, Report
from hygiene_tui.store import journal_lines
from hygiene_tui.store.files import (
    exclusive,
    flush_to_drive,
    lock,
    make_folder,
    open_private,
    write_atomically,
)
from hygiene_tui.store.journal_archive import Archive

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
ARCHIVE_AT = 128_000  # bytes in the live file
_RESERVE = 256 * 1024


class Journal:
    """A purge calls `start`, then `begin` and `end` for each item, and last `finish`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.path = f"{folder}/journal.jsonl"
        self.damaged = 0  # lines passed over in the last read
        self._archive = Archive(f"{folder}/journal")
        self._unwritten = bytearray()  # lines that wait for room, or for the end of a batch
        self._writing = threading.Lock()
        self._file: _LiveFile | None = None
        self._in_purge = self._in_batch = False

    @property
    def is_written(self) -> bool:
        """Whether no line still waits for room."""
        return not self._unwritten

    def reserve(self) -> None:
        """Hold a little room, to give up on the day that the disk is full."""
        with suppress(OSError):
            make_folder(self.folder)
            with open(f"{self.folder}/reserve", "ab", opener=open_private) as file:
                # Random, or a compressing filesystem would hold nothing.
                file.write(os.urandom(max(0, _RESERVE - file.tell())))

    def start(self, report: Report) -> None:
        """Raises HygieneError if we may not write here. A full disk is no obstacle."""
        with self._writing:
            self._close()
            self._archive_if_grown()  # the last purge may have been killed before it could
            self._in_purge = True
        self._append(journal_lines.start(report))

    def begin(self, purge: str, result: ItemResult, removal: UnfinishedRemoval | None) -> None:
        self._append(journal_lines.begin(purge, result, removal))

    def end(self, purge: str, result: ItemResult) -> None:
        self._append(journal_lines.end(purge, result), may_wait=self._in_batch)

    @contextmanager
    def batch(self, purge: str, results: Iterable[ItemResult]) -> Iterator[bool]:
        """Begin them all in one write, and keep the `end` lines of the block for another.

        Yields False, having done neither, if the disk has no room: single lines may still fit.
        """
        lines = b"".join(journal_lines.begin(purge, result, None) for result in results)
        with self._writing:
            self._in_batch = self._flush(lines)
        try:
            yield self._in_batch
        finally:
            self._in_batch = False
            self._append(b"")

    def cleared(self, purge: str, removal: UnfinishedRemoval) -> None:
        self._append(journal_lines.cleared(purge, removal))

    def finish(self, report: Report) -> bool:
        """Return whether everything reached the disk."""
        self._append(journal_lines.finish(report))
        with self._writing:
            self._in_purge = False
            self._close()
            if not self._archive_if_grown():
                with suppress(OSError), open(self.path, "rb") as file:
                    flush_to_drive(file.fileno())
        self.reserve()
        return not self._unwritten

    def unfinished_removals(self) -> tuple[UnfinishedRemoval, ...]:
        """Return the removals that were begun and never finished. Raises HygieneError for a newer journal."""
        return journal_lines.unfinished_removals(_read(self.path), self.path)

    def reports(self) -> list[Report]:
        """Return the entries that deleted something, or tried to, oldest first. Raises HygieneError."""
        return [report for report in self.entries() if report.act.frees_space]

    def entries(self, replay: journal_lines.Replay | None = None) -> list[Report]:
        """Return every entry, signals and restores too, oldest first. Raises HygieneError."""
        # Read first: lines that are archived meanwhile are then seen twice, not missed.
        live = _read(self.path)
        replay = replay or journal_lines.Replay()
        replay.read([(self.path, self._migrate_numbered_files())])
        try:
            for files in self._archive.read():
                replay.read(files)
        except OSError as error:
            raise _unreadable(error.filename, error) from None
        replay.read([(self.path, live)])
        self.damaged = replay.damaged
        return replay.reports()

    def _migrate_numbered_files(self) -> bytes:
        """Move the first release's `journal.jsonl.7` to `.1` into the archive.

        Return their lines if they cannot be moved yet, as on a full disk.
        """
        oldest_first = [f"{self.path}.{age}" for age in range(7, 0, -1)]
        if not any(map(os.path.exists, oldest_first)):
            return b""
        with suppress(OSError), exclusive(self.folder):
            self._archive.add_oldest(b"\n".join(map(_read, oldest_first)))
            for path in filter(os.path.exists, oldest_first):
                os.unlink(path)
        return b"\n".join(map(_read, oldest_first))

    def _append(self, line: bytes, may_wait: bool = False) -> None:
        with self._writing:
            self._unwritten += line
            if not may_wait and not self._flush():
                # The lines wait in memory until this, or a deletion, has made room.
                with suppress(OSError):
                    os.unlink(f"{self.folder}/reserve")
                    self._flush()
            if not self._in_purge:
                self._close()

    def _flush(self, more: bytes = b"") -> bool:
        """Write what waits, and `more`. Return False when there is no room; else raises HygieneError."""
        try:
            self._file = self._file or _LiveFile(self.path)
            self._file.append(self._unwritten + more)
        except OSError as error:
            if error.errno in NO_ROOM:
                return False
            self._close()
            raise HygieneError(f"cannot write the journal {self.path}: {cause(error)}") from None
        self._unwritten.clear()
        return True

    def _close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _archive_if_grown(self) -> bool:
        """Return whether it was done. It is put off while another purge writes, or the disk is full."""
        with suppress(OSError, HygieneError), open(self.path, "r+b") as file:
            if os.fstat(file.fileno()).st_size <= ARCHIVE_AT:
                return False
            lock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _is_at(file.fileno(), self.path):
                data = file.read()
                unfinished = journal_lines.unfinished_removals(data, self.path)
                carried = b"".join(map(journal_lines.carried, unfinished))
                self._archive.add(data)
                write_atomically(self.path, carried, durable=True)
                return True
        return False


class _LiveFile:
    """The live file, open for appending. Its shared lock keeps others from archiving it meanwhile."""

    def __init__(self, path: str) -> None:
        make_folder(os.path.dirname(path))
        with ExitStack() as opened:
            self._folder = os.open(os.path.dirname(path), os.O_RDONLY)
            opened.callback(os.close, self._folder)
            self._fd = _open_shared(path)
            opened.callback(os.close, self._fd)
            self.close = opened.pop_all().close
        self._end = 0  # where our last line ended

    def append(self, lines: bytearray) -> None:
        """Write all of the lines or none, starting on a line of their own. Raises OSError."""
        lock(self._folder, fcntl.LOCK_EX)  # cutting a short write must not cut another writer's line
        try:
            size = os.lseek(self._fd, 0, os.SEEK_END)
            if size not in (0, self._end) and os.pread(self._fd, 1, size - 1) != b"\n":
                lines = bytearray(b"\n") + lines
            if os.write(self._fd, lines) < len(lines):
                os.ftruncate(self._fd, size)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self._end = size + len(lines)
        finally:
            lock(self._folder, fcntl.LOCK_UN)


def _open_shared(path: str) -> int:
    while True:
        fd = open_private(path, os.O_RDWR | os.O_APPEND | os.O_CREAT)
        lock(fd, fcntl.LOCK_SH)
        if _is_at(fd, path):
            return fd
        os.close(fd)  # it was archived while we waited


def _is_at(fd: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(fd), os.stat(path))
    except FileNotFoundError:
        return False


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: str, error: OSError) -> HygieneError:
    return HygieneError(f"cannot read the journal {path}: {cause(error)}")
