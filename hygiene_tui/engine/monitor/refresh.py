"""The one policy for when the dashboard reads something again: prompt about change, and cheap when idle.

Each job may take a share of one core, so it rests for its cost divided by that share. The share grows with
the bytes by which df has moved in a way that the job may explain.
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


class Job(Enum):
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
    Job.CHANGES: 0.3,
    Job.SIZES: 0.3,
    Job.SWEEP: 2,
    Job.LISTING: 2,
    Job.WORKING_FOLDERS: 2,
    Job.SESSIONS: 2,
    Job.WRITERS: 5,
    Job.OPEN_FILES: 10,
    Job.COSTS: 10,
    Job.VERDICTS: 30,
    Job.PRESSURE: 30,
    Job.DISCOVERY: 60,
    Job.RECORD: 300,
    Job.RECORD_FREE_SPACE: 300,
}


class _Run(NamedTuple):
    ended: float
    debt: float  # its cost, and what was left of the one before


class Refresh:
    """A job is a `Job`, or a root's path for listing that root. Each job belongs to one thread."""

    def __init__(self) -> None:
        self._last: dict[Hashable, _Run] = {}

    def is_due(self, job: Hashable, moved: int = 0, heard: bool = False) -> bool:
        """`heard` means that something is known to have changed. A job that has never run is due."""
        if not (last := self._last.get(job)):
            return True
        rested = time.monotonic() - last.ended
        share = min(_MOST_SHARE, (_HEARD_SHARE if heard else _POLLING_SHARE) + abs(moved) / _WHOLE_CORE)
        return rested >= _LEAST.get(job, 1) and rested * share >= last.debt - (_BURST if heard else 0)

    def hurry(self, *jobs: Hashable) -> None:
        for job in jobs:
            self._last.pop(job, None)

    def done(self, job: Hashable, cost: float) -> None:
        now = time.monotonic()
        last = self._last.get(job, _Run(now, 0))
        left = last.debt - (now - last.ended) * _HEARD_SHARE
        self._last[job] = _Run(now, cost + min(_BURST, max(0, left)))

    @contextmanager
    def doing(self, job: Hashable) -> Iterator[None]:
        started = host.work_done()
        try:
            yield
        finally:
            self.done(job, host.work_done() - started)
