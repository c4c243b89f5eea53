"""Walk the folders of one filesystem, shallow ones first, and add the slices up to a tree of sizes."""

import heapq
import itertools
import math
import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from hygiene_tui.core import hard_links
from hygiene_tui.core.facts.usage import BranchKind, DiskBranch
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.paths import name_of, parent
from hygiene_tui.system import host
from hygiene_tui.system.survey_slice import (
    CHUNK,
    BranchTotals,
    FolderToSurvey,
    SurveyRequest,
    SurveySlice,
    survey_slice,
)
from hygiene_tui.system.walk.scheduler import Scheduler
from hygiene_tui.system.walk.tally import BLOCK
from hygiene_tui.system.walk.workers import Workers

_MOST_BY_SIZE, _MOST_BY_ENTRIES, _MOST_BY_FRESH = 1500, 300, 300  # branches that are kept
_RESOLUTION = 20_000  # a branch smaller than this fraction of what was seen so far is not named
_BATCH = 20 * CHUNK  # names sent to a helper at once
_NAMES_IN_A_FOLDER = 40  # a guess, for sizing a batch


class SurveyWalk:
    """One survey of a filesystem. Call `run` once, then read `branches` and the attributes."""

    def __init__(
        self, tops: Collection[str], request: SurveyRequest, tallies: Iterable[MeasuredPath] = ()
    ) -> None:
        """`tallies` are folders that the scan has just measured. Each that is idle becomes one branch."""
        self._tallies = {it.path: it for it in tallies if it.newest <= request.fresh_after and not it.hazards}
        self._request = replace(request, tallied=frozenset(self._tallies))
        self._met: dict[str, str] = {}
        self._sums = {"": BranchTotals()}
        self._linked: dict[tuple[int, int], tuple[str, BranchTotals]] = {}
        self._waiting: list[tuple[int, int, FolderToSurvey]] = []
        self._order = itertools.count()
        self._seen = BranchTotals()
        self.unreadable = 0
        self.timed_out = False
        self.seconds = 0.0  # of the helpers' CPU
        self._queue(FolderToSurvey(parent(top), "", False, [name_of(top)]) for top in tops if top != "/")
        self._queue([FolderToSurvey("/", "", "/" in request.measured)] if "/" in tops else [])

    def run(self, workers: Workers, seconds: float = math.inf, cancel: threading.Event | None = None) -> None:
        """Walk until all is read, the time is up or `cancel` is set. Never waits for a hung mount."""
        deadline = time.monotonic() + seconds

        def read(batch: list[FolderToSurvey]) -> SurveySlice | None:
            with suppress(OSError):
                return workers.call(survey_slice, self._scaled(), list(batch))
            return None

        with closing(Scheduler(read, workers.count)) as slices:
            for batch, found in slices.run(
                lambda: time.monotonic() > deadline or bool(cancel and cancel.is_set()),
                lambda: self._take(math.ceil(len(self._waiting) / workers.count)) or None,
            ):
                if found:
                    self._add(found)
                else:
                    self._give_up(batch)
        self._give_up(itertools.chain((todo for _, _, todo in self._waiting), *slices.unfinished.values()))

    def branches(self) -> tuple[DiskBranch, ...]:
        """Return the biggest branches with their totals, each after its parent."""
        counted: set[tuple[int, int]] = set()
        tallied = {path: self._tallied(path, counted) for path in sorted(self._met)}
        every = self._sums | tallied | dict(it for inode, it in self._linked.items() if inode not in counted)
        for sums in reversed(every.values()):
            if sums.parent is not None:
                every[sums.parent].add(sums)
        kept = {""}
        for path in (
            *heapq.nlargest(_MOST_BY_SIZE, every, key=lambda path: every[path].size),
            *heapq.nlargest(_MOST_BY_ENTRIES, every, key=lambda path: every[path].entries),
            *heapq.nlargest(_MOST_BY_FRESH, every, key=lambda path: every[path].fresh),
        ):
            while path not in kept:
                kept.add(path)
                path = every[path].parent or ""
        return tuple(_branch(path, sums) for path, sums in every.items() if path and path in kept)

    def _tallied(self, path: str, counted: set[tuple[int, int]]) -> BranchTotals:
        """`counted` has the big hard-linked files that other folders took, and gains those of this one."""
        it = self._tallies[path]
        small, big = hard_links.survey_share(it.hard_links)
        own = {file: size for inode, size in big.items() if (file := (it.identity[0], inode)) not in counted}
        counted.update(own)
        size = it.size - it.linked + small + sum(own.values())
        return BranchTotals(
            parent=self._met[path],
            is_in_root=True,
            size=size,
            files=it.files,
            entries=it.files + it.folders,
            newest=it.newest_file,
            in_roots=size,
        )

    def _scaled(self) -> SurveyRequest:
        request, seen = self._request, self._seen
        return replace(
            request,
            least_size=max(request.least_size, seen.size // _RESOLUTION),
            least_entries=max(request.least_entries, seen.entries // _RESOLUTION),
        )

    def _queue(self, pending: Iterable[FolderToSurvey]) -> None:
        for todo in pending:
            heapq.heappush(self._waiting, (todo.folder.count("/"), next(self._order), todo))

    def _take(self, most: int) -> list[FolderToSurvey]:
        """Return the next folders, the shallowest last, which is where a slice begins."""
        batch: list[FolderToSurvey] = []
        names = 0
        while self._waiting and len(batch) < most and names < _BATCH:
            batch.append(heapq.heappop(self._waiting)[2])
            names += max(len(batch[-1].names or ()), _NAMES_IN_A_FOLDER)
        return batch[::-1]

    def _add(self, found: SurveySlice) -> None:
        for path, sums in found.sums.items():
            self._seen.add(sums)
            if (known := self._sums.setdefault(path, sums)) is not sums:
                known.add(sums)
        for inode, path, file in found.linked:
            # The same name must win each time, or the file would seem to grow. One in a root comes first.
            other_path, other = self._linked.get(inode, (path, file))
            if (not file.is_in_root, path) <= (not other.is_in_root, other_path):
                self._linked[inode] = (path, file)
        self._met.update(found.met)
        self.unreadable += found.unreadable
        self.seconds += found.seconds
        self._queue(found.pending)

    def _give_up(self, pending: Iterable[FolderToSurvey]) -> None:
        for todo in pending:
            self._sums[todo.owner].complete = False
            self.timed_out = True


def _branch(path: str, sums: BranchTotals) -> DiskBranch:
    of_folders = sums.kind is BranchKind.ALIKE_FILES and sums.entries > sums.files
    return DiskBranch(
        path=path,
        parent=sums.parent or "",
        kind=BranchKind.ALIKE_FOLDERS if of_folders else sums.kind,
        size=sums.size,
        files=sums.files,
        entries=sums.entries,
        fresh=sums.fresh,
        newest=sums.newest,
        in_roots=sums.in_roots,
        is_in_root=sums.is_in_root,
        members=sums.members,
        glob=sums.glob,
        complete=sums.complete,
    )


def file_branches(paths: Iterable[str], fresh_after: float) -> Iterator[DiskBranch]:
    """Yield a branch for each that exists. No folder is listed, so macOS has nothing to ask about."""
    for path in paths:
        with suppress(OSError):
            info = host.in_time(partial(os.lstat, path))
            size = info.st_blocks * BLOCK
            fresh = size if info.st_mtime > fresh_after else 0
            totals = BranchTotals("", BranchKind.FILE, False, size, 1, 1, fresh, info.st_mtime)
            yield _branch(path, totals)


def idle_helper() -> Workers:
    """Return a pool of one helper that yields the processor and the disk to everything else."""
    import psutil

    workers = Workers(inline_seconds=0)
    workers.count = 1
    with suppress(OSError, psutil.Error):
        helper = psutil.Process(workers.call(os.getpid))
        helper.nice(19)
        if host.LINUX:
            linux = host.linux_only(psutil)
            linux.Process(helper.pid).ionice(linux.IOPRIO_CLASS_IDLE)
    return workers
