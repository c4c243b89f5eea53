"""Keep the dashboard's surveys current, at idle priority and within a small share of a core."""

import threading
import time
from contextlib import closing

from hygiene_tui.core.facts.space import Level, Volume, is_big_change
from hygiene_tui.core.facts.usage import DiskFinding, Survey
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import HOUR, MB
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.surveys import Surveyor, current_causes

_CALM_SHARE, _TROUBLED_SHARE, _URGENT_SHARE = 0.002, 0.005, 0.1  # of one core
_SHORTEST_REST, _LONGEST_REST = 5, 6 * HOUR


class BackgroundSurvey:
    """Surveys each disk when it is due. One thread calls `step`; any may read `result` or call `hurry`."""

    def __init__(self, context: Context, stopped: threading.Event) -> None:
        self._context, self._stopped = context, stopped
        self._surveyor: Surveyor | None = None
        self._last: dict[str, tuple[float, float, Volume]] = {}  # when it ended, its CPU, and the disk before
        self.result: tuple[tuple[Survey, ...], tuple[DiskFinding, ...]] = ((), ())
        self.walking = False
        self.is_watched = False  # someone is looking at the result

    @property
    def problem(self) -> str:
        return self._surveyor.problem if self._surveyor else ""

    def hurry(self) -> None:
        self._last = {}

    def step(self, snapshot: Snapshot) -> None:
        """Show what was remembered. Once the roots are measured, walk the first disk that is due."""
        if self._surveyor is None:
            self._surveyor = Surveyor(self._context, whole=True)
            self._show(self._surveyor, snapshot)
        due = next(filter(self._is_due, snapshot.volumes), None)
        if due and snapshot.progress is None:
            self._surveyor.follow_roots(snapshot)
            self._show(self._surveyor, snapshot)
            self._walk(self._surveyor, snapshot, due)
            self._show(self._surveyor, snapshot)

    def _walk(self, surveyor: Surveyor, snapshot: Snapshot, volume: Volume) -> None:
        from hygiene_tui.system.survey import idle_helper

        last, started = self._last, time.thread_time() + surveyor.cpu_seconds
        self.walking = True
        try:
            with closing(idle_helper()) as helper:
                surveyor.survey(snapshot, volume, helper, cancel=self._stopped)
        finally:
            self.walking = False
            cost = time.thread_time() + surveyor.cpu_seconds - started
            # After a `hurry` during the walk, this goes to a table that is no longer read.
            last[volume.mount] = (time.monotonic(), cost, volume)

    def _show(self, surveyor: Surveyor, snapshot: Snapshot) -> None:
        surveys = surveyor.of(snapshot.volumes)
        self.result = surveys, current_causes(surveys, snapshot.volumes)

    def _is_due(self, volume: Volume) -> bool:
        last = self._last.get(volume.mount)
        if last is None:
            return True
        ended, cost, before = last
        rested = time.monotonic() - ended
        if rested < max(_SHORTEST_REST, cost / _URGENT_SHARE):
            return False
        moved = abs(volume.usage.used - before.usage.used)
        worse = volume.level.severity > before.level.severity
        worse |= volume.level is not Level.OK and volume.has_outrun(before.usage.used)
        if worse or is_big_change(moved, before.free) or rested > _LONGEST_REST:
            return True
        has_moved = moved > min(10 * MB, volume.usage.total / 100) or (
            abs(volume.usage.free_inodes - before.usage.free_inodes) > min(10_000, volume.usage.inodes / 100)
        )
        share = _CALM_SHARE if volume.level is Level.OK else _TROUBLED_SHARE
        return has_moved and (self.is_watched or rested > cost / share)
