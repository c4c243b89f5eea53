"""Regular files that are open for writing, or deleted and still open."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import psutil

from hygiene_tui.core.facts.walk import Identity
from hygiene_tui.core.paths import PathSet
from hygiene_tui.system import host, places
from hygiene_tui.system.processes import lsof
from hygiene_tui.system.walk.tally import BLOCK

DELETED = " (deleted)"
_LSOF_REST = 40  # a listing serves this many times as long as it took


@dataclass(frozen=True, slots=True)
class OpenFile:
    path: str
    identity: Identity
    pid: int
    size: int
    mtime: float
    writing: bool = False
    deleted: bool = False


class OpenFiles:
    """Lists open files often and cheaply: lsof's listing is reused, with fresh sizes where possible."""

    def __init__(self, pids: list[int] | None = None) -> None:
        self._pids = pids
        self._entries: list[lsof.LsofEntry] = []
        self._stale_at = 0.0

    def look(self, wanted: Callable[[str], bool]) -> list[OpenFile]:
        """Return the open files whose paths are `wanted`. No other is touched, as its mount may hang."""
        if host.LINUX:
            pids = psutil.pids() if self._pids is None else self._pids
            return [file for pid in pids for file in _from_proc(pid, wanted)]
        if self._pids != [] and (started := time.monotonic()) >= self._stale_at:
            self._entries = []
            with suppress(OSError):
                regular = (
                    each for each in lsof.read_entries(self._pids) if each.kind == "REG" and each.names
                )
                self._entries = [each for each in regular if each.writing or each.deleted]
            self._stale_at = started + _LSOF_REST * min(time.monotonic() - started, 3)
        return list(_from_lsof(entry for entry in self._entries if wanted(entry.names[0])))


def descriptors(pid: int) -> Iterator[tuple[str, str]]:
    """Linux: the path in /proc of each of its descriptors, and what that leads to."""
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            yield (handle := f"/proc/{pid}/fd/{fd}"), host.read_link(handle)


def _from_proc(pid: int, wanted: Callable[[str], bool]) -> Iterator[OpenFile]:
    for handle, path in descriptors(pid):
        if path.startswith("/") and not path.startswith("/memfd:") and wanted(path):
            with suppress(OSError):
                writing = bool(os.lstat(handle).st_mode & stat.S_IWUSR)
                if writing or path.endswith(DELETED):
                    info = os.stat(handle)
                    if stat.S_ISREG(info.st_mode) and (writing or not info.st_nlink):
                        yield _file(path if info.st_nlink else path.removesuffix(DELETED), pid, info, writing)


def _from_lsof(entries: Iterable[lsof.LsofEntry]) -> Iterator[OpenFile]:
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
                yield _file(entry.names[0], entry.pid, os.stat(entry.names[0]), writing=True)


def _file(path: str, pid: int, info: os.stat_result, writing: bool) -> OpenFile:
    return OpenFile(
        path=path,
        identity=(info.st_dev, info.st_ino),
        pid=pid,
        size=info.st_blocks * BLOCK,
        mtime=info.st_mtime,
        writing=writing,
        deleted=not info.st_nlink,
    )
