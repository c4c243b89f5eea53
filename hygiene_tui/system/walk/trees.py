"""Walk many trees at once, in slices, so that one huge tree is shared and small ones finish first."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.walk import Hazard, Tree
from hygiene_tui.core.sizes import floor_for
from hygiene_tui.core.tools.ecosystem import Rule
from hygiene_tui.system import host
from hygiene_tui.system.volumes import read_mounts, read_usage
from hygiene_tui.system.walk.request import WalkRequest
from hygiene_tui.system.walk.slices import walk_slice
from hygiene_tui.system.walk.totals import UNREAD_TOP, PendingFolder, WalkTotals
from hygiene_tui.system.walk.workers import Scheduler, Workers

_BATCH = 500  # folders sent to a worker at once
_MANY_WAITS = 30  # for the disk, in one slice: the cache is cold


def walk_trees(
    requests: Sequence[WalkRequest], workers: Workers, is_stopped: Callable[[], bool] = lambda: False
) -> Iterator[tuple[int, Tree]]:
    """Yield each tree when it is finished, with its place in `requests`.

    Once it `is_stopped`, the walks that only measure are yielded as far as they got, as partial.
    """
    return _Dispatcher(workers).run(requests, is_stopped)


def walk_tree(request: WalkRequest, workers: Workers) -> Tree:
    _, tree = next(walk_trees([request], workers))
    return tree


@dataclass(slots=True, eq=False)
class _Walk:
    request: WalkRequest
    index: int | None = None  # its place in the requests; None for a folder that other walks deferred
    needed_by: list["_Walk"] = field(default_factory=list)  # the walks that deferred it
    totals: WalkTotals = field(default_factory=WalkTotals)
    unfinished: int = 1  # its slices, and the deferred folders that it waits for


class _SliceJob(NamedTuple):
    walk: _Walk
    stack: list[PendingFolder] | None = None  # the folders to go on with; None to start at the top


_SliceResult = tuple[WalkTotals, list[PendingFolder]]


class _Dispatcher:
    """Hands out slices to the workers, and adds up what comes back."""

    def __init__(self, workers: Workers) -> None:
        self._workers, self._waiting = workers, deque[_SliceJob]()
        self._slices = Scheduler[_SliceJob, _SliceResult](self._run_slice, workers.count)
        self._deferred: dict[tuple[str, Rule, str], _Walk] = {}  # roots may nest, and then share these

    def run(
        self, requests: Sequence[WalkRequest], is_stopped: Callable[[], bool]
    ) -> Iterator[tuple[int, Tree]]:
        walks = [_Walk(request, index) for index, request in enumerate(requests)]
        self._waiting += map(_SliceJob, walks)
        try:
            for (walk, _), (found, rest) in self._slices.run(is_stopped, self._next_job, ahead=2):
                self._widen_if_cold(walk, found)
                self._workers.files_seen += sum(totals.files for totals in found.by_owner.values())
                host.charge(found.seconds)
                walk.totals.add(found)
                self._share_out(walk, rest)
                for folder, rule in found.deferred.items():
                    self._defer(walk, folder, rule)
                yield from self._part_done(walk)
        finally:
            self._slices.close()
            if self._slices.width > self._workers.count:
                self._workers.trim()
        for index, walk in enumerate(walks):
            if walk.unfinished and not walk.request.inspection:
                walk.totals.top = walk.totals.top or UNREAD_TOP
                walk.totals.is_partial = True
                yield index, walk.totals.as_tree(walk.request)

    def _next_job(self) -> _SliceJob | None:
        return self._waiting.popleft() if self._waiting else None

    def _widen_if_cold(self, walk: _Walk, found: WalkTotals) -> None:
        """More helpers fill the waits for a cold disk. Beyond twice as many they cost more than they gain."""
        inspection = walk.request.inspection
        if inspection and inspection.proving.rechecked_item:
            return  # a new helper would have to hash the recheck's archives again
        if found.disk_waits > _MANY_WAITS and self._slices.width < 2 * self._workers.count:
            self._slices.width += 1

    def _share_out(self, walk: _Walk, rest: list[PendingFolder]) -> None:
        """Queue the folders that a slice left: as one job, or as many if helpers would stand idle."""
        width = self._slices.width
        count = width if len(self._waiting) < width else 1
        count = min(max(count, len(rest) // _BATCH), len(rest))
        jobs = [_SliceJob(walk, rest[start::count]) for start in range(count)]
        if walk.request.inspection:
            self._waiting.extendleft(jobs)
        else:  # these may be stopped, so a huge one takes turns with the others
            self._waiting.extend(jobs)
        walk.unfinished += count

    def _defer(self, walk: _Walk, folder: str, rule: Rule) -> None:
        assert walk.request.inspection
        key = (folder, rule, walk.request.inspection.protection.pattern)
        if not (inner := self._deferred.get(key)):
            inner = self._deferred[key] = _Walk(walk.request.of_scratch(folder, rule))
            self._waiting.appendleft(_SliceJob(inner))
        if inner.unfinished:
            inner.needed_by.append(walk)
            walk.unfinished += 1
        else:
            walk.totals.add(inner.totals)

    def _part_done(self, walk: _Walk) -> Iterator[tuple[int, Tree]]:
        """Count a slice or a deferred folder as done, and yield the trees that this finishes."""
        walk.unfinished -= 1
        if walk.unfinished:
            return
        totals = walk.totals
        if walk.index is not None:
            walk.totals = WalkTotals()  # frees its memory while the others go on
            yield walk.index, totals.as_tree(walk.request)
            return
        for part in totals.by_owner.values():
            part.sum_links()
        for outer in walk.needed_by:
            outer.totals.add(totals)
            yield from self._part_done(outer)

    def _run_slice(self, job: _SliceJob) -> _SliceResult:
        """Called on a scheduler's thread. What fails or hangs is reported as unreadable."""
        request = job.walk.request
        try:
            if host.is_known_hung(request.top):
                raise TimeoutError("no answer; is its mount hung?")
            return self._workers.call(walk_slice, request, job.stack, floor_for(job.walk.totals.size))
        except OSError as error:
            if isinstance(error, TimeoutError):
                with suppress(OSError):  # if the mount hangs, the other trees on it need not wait
                    read_usage(read_mounts().holding(request.top))
            found = WalkTotals(top=UNREAD_TOP, is_partial=True)
            for owner in {request.top, *(folder.position.owner for folder in job.stack or ())}:
                found.of(owner).hazards[Hazard.UNREADABLE] = f"{request.top}/all of it ({cause(error)})"
            return found, []
