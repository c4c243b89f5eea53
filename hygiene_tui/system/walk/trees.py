"""Walk many trees at once, in slices, so that one huge tree is shared and small ones finish first."""

import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.walk import Hazard, Tree
from hygiene_tui.system import host
from hygiene_tui.system.volumes import read_mounts, read_usage
from hygiene_tui.system.walk.scheduler import Scheduler
from hygiene_tui.system.walk.slices import walk_slice
from hygiene_tui.system.walk.tally import PendingFolder, SliceTotals, WalkRequest
from hygiene_tui.system.walk.workers import Workers

_Share = tuple[int, list[PendingFolder] | None]  # which tree, and the folders to go on with
_Slice = tuple[SliceTotals, list[PendingFolder]]
_BATCH = 500  # folders sent to a worker at once
_MANY_WAITS = 30  # for the disk, in one slice: the cache is cold


def walk_trees(
    requests: Sequence[WalkRequest], workers: Workers, cancel: threading.Event | None = None
) -> Iterator[tuple[int, Tree]]:
    """Yield each tree when it is finished, with its place in `requests`."""
    waiting = deque[_Share]((index, None) for index in range(len(requests)))
    unfinished = Counter(range(len(requests)))
    sums: dict[int, SliceTotals] = {}
    slices = Scheduler[_Share, _Slice](lambda job: _slice(requests[job[0]], job[1], workers), workers.count)
    # More helpers fill the waits for a cold disk. Beyond this many, starting them costs more than it gains.
    cold_width = 2 * workers.count - 1
    try:
        for (index, _), (found, rest) in slices.run(
            cancel.is_set if cancel else bool, lambda: waiting.popleft() if waiting else None, ahead=2
        ):
            if found.disk_waits > _MANY_WAITS and slices.width < cold_width:
                slices.width += 1
            workers.files_seen += sum(tally.files for tally in found.tallies.values())
            sums.setdefault(index, SliceTotals()).add(found)
            shares = max(slices.width if len(waiting) < slices.width else 1, len(rest) // _BATCH)
            shares = min(shares, len(rest))
            waiting.extend((index, rest[start::shares]) for start in range(shares))
            unfinished[index] += shares - 1
            if not unfinished[index]:
                yield index, sums.pop(index).as_tree(requests[index])
    finally:
        slices.close()
        if slices.width > workers.count:
            workers.trim()


def walk_tree(request: WalkRequest, workers: Workers) -> Tree:
    return next(walk_trees([request], workers))[1]


def _slice(request: WalkRequest, stack: list[PendingFolder] | None, workers: Workers) -> _Slice:
    try:
        if host.is_known_hung(request.top):
            raise TimeoutError("no answer; is its mount hung?")
        return workers.call(walk_slice, request, stack)
    except OSError as error:
        if isinstance(error, TimeoutError):
            with suppress(OSError):  # if the mount hangs, the other trees on it need not wait
                read_usage(read_mounts().holding(request.top))
        found = SliceTotals(top=((0, 0), True))
        for owner in {request.top, *(todo[2] for todo in stack or ())}:
            found.tally(owner).hazards[Hazard.UNREADABLE] = f"{request.top}/all of it ({cause(error)})"
        return found, []
