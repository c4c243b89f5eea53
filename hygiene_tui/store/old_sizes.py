"""Read the four JSON files in which earlier releases kept sizes, to migrate them once into `sizes.db`."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from hygiene_tui.core.facts.space import Sample
from hygiene_tui.core.facts.usage import DiskScan
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.core.sizes import Node
from hygiene_tui.core.snapshot import ScanResult, Task
from hygiene_tui.store import pickles
from hygiene_tui.store.json_files import JsonFile

T = TypeVar("T")

_NO_FLOOR = sys.maxsize  # nothing is known of a path that they did not name


class _OldFile(JsonFile[T]):
    """A file whose layout no type describes, so a function converts it."""

    def __init__(self, path: str, convert: Callable[[dict[str, Any]], T]) -> None:
        empty = convert({})
        super().__init__(path, type(empty), empty=empty)
        self._convert = convert

    def _decode(self, fields: dict[str, Any]) -> T:
        return self._convert(fields)


class OldSizes:
    """A file that is absent, damaged or from a later release gives nothing, and is not removed."""

    def __init__(self, state: str) -> None:
        self._state = state
        self._read_paths: list[str] = []
        self.problem = ""
        self.free, task_scans = self._read("history.json", _history)
        self.scans = [*task_scans, *self._read("usage.json", _surveys)]
        self.writers = self._read("runaways.json", _writers)
        tasks = self._read("sizes.json", _tasks)
        self.rows = pickles.pack((None, ScanResult(tasks))) if tasks else b""
        self.rows_time = os.stat(f"{state}/sizes.json").st_mtime if tasks else 0

    def remove_files(self) -> None:
        for path in self._read_paths:
            with suppress(OSError):
                os.unlink(path)

    def _read(self, name: str, convert: Callable[[dict[str, Any]], T]) -> T:
        file = _OldFile(f"{self._state}/{name}", convert)
        value = file.read_or_empty()
        if file.problem:
            self.problem = file.problem
        else:
            self._read_paths.append(file.path)
        return value


def _series(data: dict[str, Any]) -> dict[str, list[Sample]]:
    return {
        key: [(float(when), int(size)) for when, size in samples] for key, samples in data.items() if samples
    }


def _history(data: dict[str, Any]) -> tuple[dict[str, list[Sample]], list[DiskScan]]:
    """Return the free space, and a scan for each time at which the tasks of a disk were sampled."""
    free = _series(data.get("free", {}))
    mounts = PathSet(free)
    sampled = defaultdict[tuple[str, float], dict[str, Node]](dict)
    for path, samples in _series(data.get("sizes", {})).items():
        for when, size in samples:
            sampled[mounts.above(path) or "", when][path] = Node(size)
    scans = [
        DiskScan(
            mount=mount,
            time=when,
            used=0,
            free=_nearest(free[mount], when),
            nodes=nodes,
            floor=_NO_FLOOR,
            tops=tuple(nodes),
            whole=False,
            owners=dict.fromkeys(nodes, ""),
        )
        for (mount, when), nodes in sampled.items()
        if mount
    ]
    return free, scans


def _nearest(samples: list[Sample], when: float) -> int:
    return min(samples, key=lambda sample: abs(sample[0] - when))[1]


def _surveys(data: dict[str, Any]) -> list[DiskScan]:
    scans = []
    for survey in data.get("surveys", ()):
        own = Counter[str]()
        for path, size in _own_sizes(survey["branches"]):
            own[path] += size
        tops = tuple(str(path) for (path, holder, _), *_ in survey["branches"] if not holder)
        scan = DiskScan(
            mount=str(survey["mount"]),
            time=float(survey["time"]),
            used=int(survey["used"]),
            free=0,
            nodes={path: Node(size) for path, size in own.items()},
            floor=_NO_FLOOR,
            tops=tops,
            # In the roots it shared hard links out differently, which would look like growth.
            gaps=tops if survey["timed_out"] else tuple(row[0][0] for row in survey["branches"] if row[2][1]),
            whole=bool(survey["whole"]),
            owners=dict.fromkeys(own, ""),
        )
        scans.append(scan)
    return scans


def _own_sizes(branches: list[Any]) -> Iterator[tuple[str, int]]:
    """Yield each branch's size, and the same off its folder. A group of look-alikes is part of its folder."""
    for (path, holder, kind), (size, *_), *_ in branches:
        if kind in ("file", "folder"):
            yield str(path), int(size)
            if holder:
                yield parent(path), -int(size)


def _writers(data: dict[str, Any]) -> list[tuple[str, float, str]]:
    return [(str(path), float(last_grew), str(name)) for path, _, last_grew, name in data.get("files", ())]


def _tasks(data: dict[str, Any]) -> tuple[Task, ...]:
    return tuple(
        Task(
            path=str(path),
            scan_unit=ScanUnit(Root(str(root), RootKind(kind)), str(path)),
            size=int(size),
            scratch=int(scratch),
            files=0,
            newest=float(newest),
            owner=str(data.get("owners", {}).get(path, "")),
        )
        for path, root, kind, size, scratch, newest in data.get("tasks", ())
    )
