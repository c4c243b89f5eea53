"""Walk many trees at once, in slices, so that one huge tree is shared and small ones finish first."""

import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.walk import Note, Tree
from hygiene_tui.system.walk.slices import walk_slice
from hygiene_tui.system.walk.tally import Found, Spec, Todo
from hygiene_tui.system.walk.workers import Workers

_Slice = tuple[Found, list[Todo]]
_BATCH = 500  # folders sent to a worker at once


def walk_trees(
    specs: Sequence[Spec], workers: Workers, cancel: threading.Event | None = None
) -> Iterator[tuple[int, Tree]]:
    """Each tree with its place in `specs`, as it is finished."""
    waiting: deque[tuple[int, list[Todo] | None]] = deque((index, None) for index in range(len(specs)))
    unfinished = Counter(range(len(specs)))
    sums: dict[int, Found] = {}
    running: dict[Future[_Slice], int] = {}
    pool = ThreadPoolExecutor(workers.count, "walk")
    try:
        while (waiting or running) and not (cancel and cancel.is_set()):
            while waiting and len(running) < 2 * workers.count:
                index, stack = waiting.popleft()
                running[pool.submit(_slice, specs[index], stack, workers)] = index
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                index = running.pop(future)
                found, rest = future.result()
                workers.files_seen += sum(tally.files for tally in found.tallies.values())
                sums.setdefault(index, Found()).add(found)
                shares = max(workers.count if len(waiting) < workers.count else 1, len(rest) // _BATCH)
                shares = min(shares, len(rest))
                waiting.extend((index, rest[start::shares]) for start in range(shares))
                unfinished[index] += shares - 1
                if not unfinished[index]:
                    yield index, sums.pop(index).as_tree(specs[index])
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def walk_tree(spec: Spec, workers: Workers) -> Tree:
    return next(walk_trees([spec], workers))[1]


def _slice(spec: Spec, stack: list[Todo] | None, workers: Workers) -> _Slice:
    try:
        return workers.call(walk_slice, spec, stack)
    except OSError as error:
        found = Found(top=((0, 0), True))
        for owner in {spec.top, *(todo[2] for todo in stack or ())}:
            found.tally(owner).notes[Note.UNREADABLE] = f"{spec.top}/all of it ({cause(error)})"
        return found, []
