"""Walk many trees at once, in slices, so that one huge tree is shared and small ones finish first."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.walk import Hazard, Tree
from hygiene_tui.core.sizes import floor_for
from hygiene_tui.core.tools.ecosystem import Rule
from hygiene_tui.system import host
from hygiene_tui.system.volumes import read_mounts, read_usage
from hygiene_tui.system.walk.scheduler import Scheduler
from hygiene_tui.system.walk.slices import walk_slice
from hygiene_tui.system.walk.tally import PendingFolder, SliceTotals, WalkRequest
from hygiene_tui.system.walk.workers import Workers

_BATCH = 500  # folders sent to a worker at once
_MANY_WAITS = 30  # for the disk, in one slice: the cache is cold


@dataclass(slots=True, eq=False)
class _Walk:
    request: WalkRequest
    index: int = -1  # its place in the requests, unless it is a folder that other walks have set aside
    needed_by: list["_Walk"] = field(default_factory=list)
    sums: SliceTotals = field(default_factory=SliceTotals)
    unfinished: int = 1  # its slices, and the folders that it waits for


_Share = tuple[_Walk, list[PendingFolder] | None]  # and the folders to go on with
_Slice = tuple[SliceTotals, list[PendingFolder]]


def walk_trees(
    requests: Sequence[WalkRequest], workers: Workers, is_stopped: Callable[[], bool] = bool
) -> Iterator[tuple[int, Tree]]:
    """Yield each tree when it is finished, with its place in `requests`.

    Once it `is_stopped`, the walks that only measure are yielded as far as they got, as partial.
    """
    return _Walks(workers).run(requests, is_stopped)


def walk_tree(request: WalkRequest, workers: Workers) -> Tree:
    return next(walk_trees([request], workers))[1]


class _Walks:
    def __init__(self, workers: Workers) -> None:
        self._workers, self._waiting = workers, deque[_Share]()
        self._aside: dict[tuple[object, ...], _Walk] = {}  # roots may nest, and then share these

    def run(
        self, requests: Sequence[WalkRequest], is_stopped: Callable[[], bool]
    ) -> Iterator[tuple[int, Tree]]:
        waiting, workers = self._waiting, self._workers
        walks = [_Walk(request, index) for index, request in enumerate(requests)]
        waiting += ((walk, None) for walk in walks)
        slices = Scheduler[_Share, _Slice](lambda job: self._slice(*job), workers.count)
        # More helpers fill the waits for a cold disk. Beyond this many, they cost more than they gain.
        cold_width = 2 * workers.count
        try:
            for (walk, _), (found, rest) in slices.run(
                is_stopped, lambda: waiting.popleft() if waiting else None, ahead=2
            ):
                # A new helper would have to hash a recheck's archives again.
                is_cold = found.disk_waits > _MANY_WAITS and not walk.request.proves
                if is_cold and slices.width < cold_width:
                    slices.width += 1
                workers.files_seen += sum(tally.files for tally in found.tallies.values())
                host.charge(found.seconds)
                walk.sums.add(found)
                shares = max(slices.width if len(waiting) < slices.width else 1, len(rest) // _BATCH)
                shares = min(shares, len(rest))
                parts = [(walk, rest[start::shares]) for start in range(shares)]
                if walk.request.inspects:
                    waiting.extendleft(parts)
                else:  # these may be stopped, so a huge one takes turns with the others
                    waiting.extend(parts)
                walk.unfinished += shares
                for folder, rule in found.aside.items():
                    self._set_aside(walk, folder, rule)
                yield from self._part_done(walk)
        finally:
            slices.close()
            if slices.width > workers.count:
                workers.trim()
        for walk in walks:
            if walk.unfinished and not walk.request.inspects:
                walk.sums.top, walk.sums.is_partial = walk.sums.top or ((0, 0), True), True
                yield walk.index, walk.sums.as_tree(walk.request)

    def _set_aside(self, walk: _Walk, folder: str, rule: Rule) -> None:
        outer = walk.request
        request = replace(outer, top=folder, rule=rule, proof=rule.proof, sets_aside=False, is_aside=True)
        key = (folder, rule, outer.protect)
        if not (inner := self._aside.get(key)):
            inner = self._aside[key] = _Walk(request)
            self._waiting.appendleft((inner, None))
        if inner.unfinished:
            inner.needed_by.append(walk)
            walk.unfinished += 1
        else:
            walk.sums.add(inner.sums)

    def _part_done(self, walk: _Walk) -> Iterator[tuple[int, Tree]]:
        walk.unfinished -= 1
        if walk.unfinished:
            return
        sums = walk.sums
        if not walk.request.is_aside:
            walk.sums = SliceTotals()
            yield walk.index, sums.as_tree(walk.request)
            return
        for tally in sums.tallies.values():
            tally.settle()
        for outer in walk.needed_by:
            outer.sums.add(sums)
            yield from self._part_done(outer)

    def _slice(self, walk: _Walk, stack: list[PendingFolder] | None) -> _Slice:
        request = walk.request
        try:
            if host.is_known_hung(request.top):
                raise TimeoutError("no answer; is its mount hung?")
            return self._workers.call(walk_slice, request, stack, floor_for(walk.sums.size))
        except OSError as error:
            if isinstance(error, TimeoutError):
                with suppress(OSError):  # if the mount hangs, the other trees on it need not wait
                    read_usage(read_mounts().holding(request.top))
            found = SliceTotals(top=((0, 0), True), is_partial=True)
            for owner in {request.top, *(todo[2] for todo in stack or ())}:
                found.tally(owner).hazards[Hazard.UNREADABLE] = f"{request.top}/all of it ({cause(error)})"
            return found, []
