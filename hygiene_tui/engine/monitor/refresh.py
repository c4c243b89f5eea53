"""Decide when the dashboard reads something again, so that it is prompt about change and cheap when idle.

Each chore may take a share of one core, so it rests for its cost divided by that share. The share grows with
the bytes by which df has moved in a way that the chore may explain.
"""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple

from hygiene_tui.core.units import MB
from hygiene_tui.system import host

_POLLING_SHARE, _HEARD_SHARE, _MOST_SHARE = 0.002, 0.008, 0.6
_WHOLE_CORE = 500 * MB  # the movement that would be worth one
_BURST = 0.4  # seconds of work that follow a quiet time without any rest


class Chore(Enum):
    CHANGES = auto()  # walk what an event named
    SPOT_CHECK = auto()  # stat the files that changed last
    ACTIVE = auto()  # walk what changed lately
    SWEEP = auto()  # walk everything
    SIZES = auto()  # make the trees, and compare them
    LISTING = auto()
    DISCOVERY = auto()
    WORKING_FOLDERS = auto()
    OPEN_FILES = auto()
    VERDICTS = auto()  # which time alone changes
    WRITERS = auto()
    SESSIONS = auto()
    COSTS = auto()
    PRESSURE = auto()
    RECORD = auto()
    RECORD_FREE_SPACE = auto()


# The least rest of each, in seconds, if that is not a second.
_LEAST: dict[Hashable, float] = {
    Chore.CHANGES: 0.3,
    Chore.SIZES: 0.3,
    Chore.SWEEP: 2,
    Chore.LISTING: 2,
    Chore.WORKING_FOLDERS: 2,
    Chore.SESSIONS: 2,
    Chore.WRITERS: 5,
    Chore.OPEN_FILES: 10,
    Chore.COSTS: 10,
    Chore.VERDICTS: 30,
    Chore.PRESSURE: 30,
    Chore.DISCOVERY: 60,
    Chore.RECORD: 300,
    Chore.RECORD_FREE_SPACE: 300,
}


class _Run(NamedTuple):
    ended: float
    debt: float  # its cost, and what was left of the one before


class Refresh:
    """A chore is a `Chore`, or a root's path for listing that root. Each chore belongs to one thread."""

    def __init__(self) -> None:
        self._last: dict[Hashable, _Run] = {}

    def is_due(self, chore: Hashable, moved: int = 0, heard: bool = False) -> bool:
        """`heard` means that something is known to have changed. One that has never run is due."""
        if not (last := self._last.get(chore)):
            return True
        rested = time.monotonic() - last.ended
        share = min(_MOST_SHARE, (_HEARD_SHARE if heard else _POLLING_SHARE) + abs(moved) / _WHOLE_CORE)
        return rested >= _LEAST.get(chore, 1) and rested * share >= last.debt - (_BURST if heard else 0)

    def hurry(self, *chores: Hashable) -> None:
        for chore in chores:
            self._last.pop(chore, None)

    def done(self, chore: Hashable, cost: float) -> None:
        now = time.monotonic()
        last = self._last.get(chore, _Run(now, 0))
        left = last.debt - (now - last.ended) * _HEARD_SHARE
        self._last[chore] = _Run(now, cost + min(_BURST, max(0, left)))

    @contextmanager
    def doing(self, chore: Hashable) -> Iterator[None]:
        started = host.work_done()
        try:
            yield
        finally:
            self.done(chore, host.work_done() - started)
