"""When to look again, so that a dashboard is prompt about change and nearly free when idle."""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from hygiene_tui.core.facts.walk import ScanUnit, UnitFacts
from hygiene_tui.core.units import MB
from hygiene_tui.system import host

_OVERHEAD = 0.002  # seconds that a walk costs besides its reading
# The share of one core that polling may take.
_IDLE_SHARE, _ACTIVE_SHARE, _BUSY_SHARE = 0.003, 0.005, 0.1
# After this many small changes lately, all rescans for such changes together keep to a share of one core.
_STORM_CHANGES, _STORM_SECONDS, _STORM_SHARE = 8, 30, 0.008
_BIG_SIZE, _BIG_FILES = 10 * MB, 1000


class Throttle:
    """Work that repeats no faster than `least` seconds, and takes at most `share` of a core."""

    def __init__(self, least: float, share: float, cpu: Callable[[], float] = host.work_done) -> None:
        self._least, self._share, self._cpu = least, share, cpu
        self._next = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def hurry(self) -> None:
        self._next = 0

    @contextmanager
    def doing(self) -> Iterator[None]:
        started = self._cpu()
        try:
            yield
        finally:
            self._next = time.monotonic() + max(self._least, (self._cpu() - started) / self._share)


class RescanQueue:
    """Which scan units to walk next."""

    def __init__(self) -> None:
        self._walked: dict[ScanUnit, float] = {}
        self._changed: set[ScanUnit] = set()
        self._urgent: set[ScanUnit] = set()
        self._small_changes: deque[float] = deque(maxlen=_STORM_CHANGES)
        self._moving: set[ScanUnit] = set()  # those whose last change was big
        self._lock = threading.Lock()

    @property
    def is_storm(self) -> bool:
        """Whether there have been many small changes lately, as while agents edit."""
        times = self._small_changes
        return len(times) == _STORM_CHANGES and time.monotonic() - times[0] < _STORM_SECONDS

    def changed(self, scan_units: Collection[ScanUnit]) -> None:
        with self._lock:
            self._changed.update(scan_units)

    def hurry(self, scan_units: Collection[ScanUnit]) -> None:
        """Make them due at once, however lately they were walked."""
        with self._lock:
            self._changed.update(scan_units)
            self._urgent.update(scan_units)

    def walked(self, after: UnitFacts, before: UnitFacts | None) -> None:
        scan_unit, was, now = after.scan_unit, (before or after).tree.top, after.tree.top
        self._walked[scan_unit] = time.monotonic()
        self._moving.discard(scan_unit)
        if abs(now.size - was.size) > _BIG_SIZE or abs(now.files - was.files) > _BIG_FILES:
            self._moving.add(scan_unit)
        elif before and before is not after:
            self._small_changes.append(time.monotonic())

    def take_changed(self, facts: Mapping[ScanUnit, UnitFacts]) -> list[ScanUnit]:
        """Return those that have rested for as long as their walk takes; in a storm, much longer."""
        now = time.monotonic()
        with self._lock:
            self._changed &= facts.keys()
            slower = len(self._changed) / _STORM_SHARE if self.is_storm else 1
            due = [
                scan_unit
                for scan_unit in self._changed
                if scan_unit in self._urgent
                or now - self._walked.get(scan_unit, 0)
                > max(0.4, (1 if scan_unit in self._moving else slower) * _cost(facts[scan_unit]))
            ]
            self._changed.difference_update(due)
            self._urgent.clear()
        return due

    def to_poll(
        self, facts: Mapping[ScanUnit, UnitFacts], active: Collection[ScanUnit], busy: bool
    ) -> tuple[list[ScanUnit], list[ScanUnit]]:
        """Return the active scan units that are due, and the others. `busy`: free space is moving."""
        now = time.monotonic()
        if len(self._walked) > len(facts):
            self._walked = {scan_unit: when for scan_unit, when in self._walked.items() if scan_unit in facts}
        share = _ACTIVE_SHARE if self.is_storm or not busy else _BUSY_SHARE
        # Each has an equal part of the budget, so one huge task does not slow the small ones.
        hot = [
            scan_unit
            for scan_unit in active
            if now - self._walked.get(scan_unit, 0)
            > max(
                0.9,
                _cost(facts[scan_unit]) * len(active) / (_BUSY_SHARE if scan_unit in self._moving else share),
            )
        ]
        interval = max(20.0, sum(map(_cost, facts.values())) / _IDLE_SHARE)
        cold = [
            scan_unit
            for scan_unit, when in self._walked.items()
            if now - when > interval and scan_unit in facts and scan_unit not in hot
        ]
        return hot, cold[:50]


def _cost(facts: UnitFacts) -> float:
    return facts.tree.seconds + facts.seconds + _OVERHEAD
