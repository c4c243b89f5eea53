"""Walk many trees at once, in slices, so that one huge tree is shared and small ones finish first."""

import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.walk import Hazard, Tree
from hygiene_tui.system.walk.slices import walk_slice
from hygiene_tui.system.walk.tally import PendingFolder, SliceTotals, WalkRequest
from hygiene_tui.system.walk.workers import Workers

_Slice = tuple[SliceTotals, list[PendingFolder]]
_BATCH = 500  # folders sent to a worker at once
_MANY_WAITS = 30  # for the disk, in one slice: the cache is cold


def walk_trees(
    requests: Sequence[WalkRequest], workers: Workers, cancel: threading.Event | None = None
) -> Iterator[tuple[int, Tree]]:
    """Yield each tree when it is finished, with its place in `requests`."""
    waiting: deque[tuple[int, list[PendingFolder] | None]] = deque(
        (index, None) for index in range(len(requests))
    )
    unfinished = Counter(range(len(requests)))
    sums: dict[int, SliceTotals] = {}
    running: dict[Future[_Slice], int] = {}
    width, turns = workers.count, threading.Semaphore(workers.count)
    # More helpers fill the waits for a cold disk. Beyond this many, starting them costs more than it gains.
    cold_width = 2 * workers.count - 1
    pool = ThreadPoolExecutor(2 * cold_width, "walk")
    try:
        while (waiting or running) and not (cancel and cancel.is_set()):
            while waiting and len(running) < 2 * width:
                index, stack = waiting.popleft()
                running[pool.submit(_slice, requests[index], stack, workers, turns)] = index
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                index = running.pop(future)
                found, rest = future.result()
                if found.disk_waits > _MANY_WAITS and width < cold_width:
                    width += 1
                    turns.release()
                workers.files_seen += sum(tally.files for tally in found.tallies.values())
                sums.setdefault(index, SliceTotals()).add(found)
                shares = max(width if len(waiting) < width else 1, len(rest) // _BATCH)
                shares = min(shares, len(rest))
                waiting.extend((index, rest[start::shares]) for start in range(shares))
                unfinished[index] += shares - 1
                if not unfinished[index]:
                    yield index, sums.pop(index).as_tree(requests[index])
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if width > workers.count:
            workers.trim()


def walk_tree(request: WalkRequest, workers: Workers) -> Tree:
    return next(walk_trees([request], workers))[1]


def _slice(
    request: WalkRequest, stack: list[PendingFolder] | None, workers: Workers, turns: threading.Semaphore
) -> _Slice:
    try:
        with turns:
            return workers.call(walk_slice, request, stack)
    except OSError as error:
        found = SliceTotals(top=((0, 0), True))
        for owner in {request.top, *(todo[2] for todo in stack or ())}:
            found.tally(owner).hazards[Hazard.UNREADABLE] = f"{request.top}/all of it ({cause(error)})"
        return found, []
