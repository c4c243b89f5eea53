"""List the files that processes have open for writing, or have deleted and still hold."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.facts.walk import Identity, identity_of
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.units import BLOCK
from hygiene_tui.system import host, places
from hygiene_tui.system.processes import lsof, process_table
from hygiene_tui.system.processes.process_table import DELETED

_LSOF_REUSE = 40  # a listing of open files serves this many times as long as it took


@dataclass(frozen=True, slots=True)
class OpenFile:
    """A regular file that is open for writing, or deleted and still open."""

    path: str
    identity: Identity
    pid: int
    size: int
    mtime: float
    writing: bool = False
    deleted: bool = False


def open_files(wanted: Callable[[str], bool], pids: list[int] | None = None) -> list[OpenFile]:
    """Return the open files of these processes, or of all. See `OpenFileReader.read`."""
    return OpenFileReader(pids).read(wanted)


class OpenFileReader:
    """Lists open files often and cheaply: lsof's listing is reused, with fresh sizes where possible."""

    def __init__(self, pids: list[int] | None = None) -> None:
        self._pids = pids
        self._entries: list[lsof.LsofEntry] = []
        self._stale_at = 0.0

    def read(self, wanted: Callable[[str], bool]) -> list[OpenFile]:
        """Return the open files whose paths are `wanted`. No other is touched, as its mount may hang."""
        if host.LINUX:
            pids = process_table.all_pids() if self._pids is None else self._pids
            return [file for pid in pids for file in _open_files_in_proc(pid, wanted)]
        if self._pids != [] and (started := time.monotonic()) >= self._stale_at:
            self._entries = []
            with suppress(OSError):
                self._entries = [
                    entry
                    for entry in lsof.read_entries(self._pids)
                    if entry.kind == "REG" and entry.names and (entry.writing or entry.deleted)
                ]
            self._stale_at = started + _LSOF_REUSE * min(time.monotonic() - started, 3)
        return list(_open_files_in_listing(entry for entry in self._entries if wanted(entry.names[0])))


def _open_files_in_proc(pid: int, wanted: Callable[[str], bool]) -> Iterator[OpenFile]:
    for handle, path in process_table.descriptors(pid):
        if not path.startswith("/") or path.startswith("/memfd:") or not wanted(path):
            continue
        with suppress(OSError):
            writing = bool(os.lstat(handle).st_mode & stat.S_IWUSR)
            if not writing and not path.endswith(DELETED):
                continue
            info = os.stat(handle)
            if stat.S_ISREG(info.st_mode) and (writing or not info.st_nlink):
                yield _open_file(path if info.st_nlink else path.removesuffix(DELETED), pid, info, writing)


def _open_files_in_listing(entries: Iterable[lsof.LsofEntry]) -> Iterator[OpenFile]:
    private = PathSet(places.private_folders())
    for entry in entries:
        if entry.deleted or private.above(entry.names[0]):
            yield OpenFile(
                path=entry.names[0],
                identity=entry.identity,
                pid=entry.pid,
                size=entry.size,
                mtime=0,
                writing=entry.writing,
                deleted=entry.deleted,
            )
        else:
            with suppress(OSError):
                yield _open_file(entry.names[0], entry.pid, os.stat(entry.names[0]), writing=True)


def _open_file(path: str, pid: int, info: os.stat_result, writing: bool) -> OpenFile:
    return OpenFile(
        path=path,
        identity=identity_of(info),
        pid=pid,
        size=info.st_blocks * BLOCK,
        mtime=info.st_mtime,
        writing=writing,
        deleted=not info.st_nlink,
    )
