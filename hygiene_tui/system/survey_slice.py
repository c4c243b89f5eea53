"""One short slice of a survey. It follows no link, enters no mount, and keeps only what is big."""

import os
import re
import stat
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from heapq import nlargest
from typing import NamedTuple

from hygiene_tui.core.facts.usage import BIG_LINKED_FILE, BranchKind
from hygiene_tui.core.look_alikes import look_alikes
from hygiene_tui.core.paths import join
from hygiene_tui.system.descriptors import open_folder

_BLOCK = 512
_SECONDS = 0.1
CHUNK = 1000  # names; a huge flat folder is shared between slices
_MOST_FILES = 30  # that are named from one chunk


@dataclass(frozen=True, slots=True, kw_only=True)
class SurveyRequest:
    closed: frozenset[str]  # other mounts, and folders that must not be listed
    measured: frozenset[str]  # what the scan of the roots covers
    matched: Mapping[str, re.Pattern[str]]  # and, by folder, the names that a root's `match` covers
    holders: frozenset[str]  # the folders above either
    fresh_after: float
    tallied: frozenset[str] = frozenset()  # idle folders whose sums the scan has, and that are not read again
    least_size: int = 100_000  # a branch with fewer bytes and fewer entries is added to its parent
    least_entries: int = 50


class FolderToSurvey(NamedTuple):
    folder: str
    owner: str  # the branch that the names count for; with no names, the one that holds the folder
    is_in_root: bool
    names: list[str] | None = None


@dataclass(slots=True)
class BranchTotals:
    """A branch without the branches inside it."""

    parent: str | None = None  # None if an earlier slice began it
    kind: BranchKind = BranchKind.FOLDER
    is_in_root: bool = False
    size: int = 0
    files: int = 0
    entries: int = 0
    fresh: int = 0
    newest: float = 0
    in_roots: int = 0
    members: int = 0
    glob: str = ""
    complete: bool = True

    def add(self, other: "BranchTotals") -> None:
        self.size += other.size
        self.files += other.files
        self.entries += other.entries
        self.fresh += other.fresh
        self.in_roots += other.in_roots
        self.newest = max(self.newest, other.newest)
        self.complete &= other.complete


@dataclass(slots=True)
class SurveySlice:
    pending: list[FolderToSurvey]
    sums: dict[str, BranchTotals] = field(default_factory=dict)  # each after its parent
    # Big files, by inode.
    linked: list[tuple[tuple[int, int], str, BranchTotals]] = field(default_factory=list)
    met: list[tuple[str, str]] = field(default_factory=list)  # tallied folders, each with its parent branch
    unreadable: int = 0
    seconds: float = 0  # of CPU


def survey_slice(request: SurveyRequest, pending: list[FolderToSurvey]) -> SurveySlice:
    """Read from the end of `pending` for a moment. Returns what was found, and what is left."""
    deadline, started = time.monotonic() + _SECONDS, time.thread_time()
    walk = _SurveyReader(request, SurveySlice(pending))
    while pending:
        walk.visit(pending.pop())
        if time.monotonic() > deadline:
            break
    walk.fold_small_branches()
    walk.found.seconds = time.thread_time() - started
    return walk.found


class _SurveyReader:
    def __init__(self, request: SurveyRequest, found: SurveySlice) -> None:
        self.request, self.found = request, found

    def sums(self, path: str) -> BranchTotals:
        return self.found.sums.get(path) or self.found.sums.setdefault(path, BranchTotals())

    def visit(self, todo: FolderToSurvey) -> None:
        fd = -1
        try:
            fd = open_folder(todo.folder)
            self._read(fd, self._enter(fd, todo) if todo.names is None else todo)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:
            self.found.unreadable += 1
        finally:
            if fd >= 0:
                os.close(fd)

    def _enter(self, fd: int, todo: FolderToSurvey) -> FolderToSurvey:
        """Begin the folder's branch and its groups. Returns the first names to read."""
        folder, inside = todo.folder, todo.is_in_root
        names, size = os.listdir(fd), os.fstat(fd).st_blocks * _BLOCK
        self.found.sums[folder] = BranchTotals(
            parent=todo.owner, is_in_root=inside, size=size, entries=1, in_roots=size * inside
        )
        grouped: set[str] = set()
        for pattern, glob, members in look_alikes(names):
            members, in_root = self._on_one_side(todo, members)
            if members and (path := join(folder, pattern)) not in self.found.sums:
                self.found.sums[path] = BranchTotals(
                    parent=folder,
                    kind=BranchKind.ALIKE_FILES,
                    is_in_root=in_root,
                    members=len(members),
                    glob=glob,
                )
                self._queue(FolderToSurvey(folder, path, in_root), members)
                grouped.update(members)
        names = [name for name in names if name not in grouped] if grouped else names
        self._queue(FolderToSurvey(folder, folder, inside), names[CHUNK:])
        return FolderToSurvey(folder, folder, inside, names[:CHUNK])

    def _on_one_side(self, todo: FolderToSurvey, names: list[str]) -> tuple[list[str], bool]:
        """Return those of the names that lie in the roots or those outside, whichever are more, and which."""
        request = self.request
        if todo.is_in_root or todo.folder not in request.holders:
            return names, todo.is_in_root
        paths = {join(todo.folder, name): name for name in names}
        matched = request.matched.get(todo.folder)
        inside = {
            name: None
            for path, name in paths.items()
            if path in request.measured or (matched and matched.match(name))
        }
        outside = [name for path, name in paths.items() if name not in inside and path not in request.holders]
        return (list(inside), True) if len(inside) > len(outside) else (outside, False)

    def _queue(self, todo: FolderToSurvey, names: list[str]) -> None:
        self.found.pending += (
            todo._replace(names=names[at : at + CHUNK]) for at in range(0, len(names), CHUNK)
        )

    def _read(self, fd: int, todo: FolderToSurvey) -> None:
        request, sums, prefix = self.request, self.sums(todo.owner), join(todo.folder, "")
        matched = request.matched.get(todo.folder)
        big: list[tuple[str, BranchTotals]] = []
        for name in todo.names or ():
            path = prefix + name
            if path in request.closed:
                continue
            try:
                info = os.lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            inside = todo.is_in_root or path in request.measured or bool(matched and matched.match(name))
            if stat.S_ISDIR(info.st_mode):
                if path in request.tallied:
                    self.found.met.append((path, todo.owner))
                else:
                    self.found.pending.append(FolderToSurvey(path, todo.owner, inside))
                continue
            size = info.st_blocks * _BLOCK
            counted_by_inode = info.st_nlink > 1 and size >= BIG_LINKED_FILE
            if info.st_nlink > 1 and not counted_by_inode:
                size //= info.st_nlink
            fresh = size if info.st_mtime > request.fresh_after else 0
            if size >= request.least_size or counted_by_inode:
                file = BranchTotals(
                    parent=todo.owner,
                    kind=BranchKind.FILE,
                    is_in_root=inside,
                    size=size,
                    files=1,
                    entries=1,
                    fresh=fresh,
                    newest=info.st_mtime,
                    in_roots=size * inside,
                )
                if counted_by_inode:
                    self.found.linked.append(((info.st_dev, info.st_ino), path, file))
                else:
                    big.append((path, file))
                continue
            # Spelled out, as this runs for nearly every file.
            sums.size += size
            sums.files += 1
            sums.entries += 1
            sums.fresh += fresh
            sums.in_roots += size * inside
            if info.st_mtime > sums.newest:
                sums.newest = info.st_mtime
        named = dict(nlargest(_MOST_FILES, big, key=lambda each: each[1].size))
        self.found.sums.update(named)
        for path, file in big:
            if path not in named:
                sums.add(file)

    def fold_small_branches(self) -> None:
        request, found = self.request, self.found
        kept = {todo.owner for todo in found.pending} | {file.parent for _, _, file in found.linked}
        kept.update(owner for _, owner in found.met)
        for path, sums in reversed(list(found.sums.items())):
            if sums.parent is None:
                continue
            small = sums.size < request.least_size and sums.entries < request.least_entries
            if small and path not in kept:
                self.sums(sums.parent).add(found.sums.pop(path))
            else:
                kept.add(sums.parent)
