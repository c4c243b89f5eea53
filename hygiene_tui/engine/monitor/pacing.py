"""When to look again, so that a dashboard is prompt about change and nearly free when idle."""

import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from hygiene_tui.core.facts.walk import Area, Facts

_OVERHEAD = 0.002  # seconds that a walk costs besides its reading
# The share of one core that polling may take.
_IDLE_SHARE, _ACTIVE_SHARE, _BUSY_SHARE = 0.003, 0.005, 0.1


class Chore:
    """Work that repeats no faster than `least` seconds, and takes at most `share` of a core."""

    def __init__(self, least: float, share: float) -> None:
        self._least, self._share = least, share
        self._next = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def hurry(self) -> None:
        self._next = 0

    @contextmanager
    def doing(self) -> Iterator[None]:
        started = time.thread_time()
        try:
            yield
        finally:
            self._next = time.monotonic() + max(self._least, (time.thread_time() - started) / self._share)


class Rota:
    """Which areas to walk next."""

    def __init__(self) -> None:
        self._walked: dict[Area, float] = {}
        self._changed: set[Area] = set()
        self._lock = threading.Lock()

    def changed(self, areas: Collection[Area]) -> None:
        with self._lock:
            self._changed.update(areas)

    def walked(self, area: Area) -> None:
        self._walked[area] = time.monotonic()

    def take_changed(self, facts: Mapping[Area, Facts]) -> list[Area]:
        """An area that keeps changing rests for as long as its walk takes."""
        now = time.monotonic()
        with self._lock:
            self._changed &= facts.keys()
            due = [
                area
                for area in self._changed
                if now - self._walked.get(area, 0) > max(0.4, _cost(facts[area]))
            ]
            self._changed.difference_update(due)
        return due

    def to_poll(
        self, facts: Mapping[Area, Facts], active: Collection[Area], busy: bool
    ) -> tuple[list[Area], list[Area]]:
        """The active areas that are due, and the others. `busy` means that free space is moving."""
        now = time.monotonic()
        if len(self._walked) > len(facts):
            self._walked = {area: when for area, when in self._walked.items() if area in facts}
        share = _BUSY_SHARE if busy else _ACTIVE_SHARE
        # Each has an equal part of the budget, so one huge task does not slow the small ones.
        hot = [
            area
            for area in active
            if now - self._walked.get(area, 0) > max(0.9, _cost(facts[area]) * len(active) / share)
        ]
        interval = max(20.0, sum(map(_cost, facts.values())) / _IDLE_SHARE)
        cold = [
            area
            for area, when in self._walked.items()
            if now - when > interval and area in facts and area not in hot
        ]
        return hot, cold[:50]


def _cost(facts: Facts) -> float:
    return facts.tree.seconds + _OVERHEAD
