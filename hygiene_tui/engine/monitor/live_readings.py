"""The dashboard's quick readings: free space, writers and sessions. A long walk never holds them up."""

import time
from collections.abc import Iterable, Sequence

from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.space import Runaway, Volume
from hygiene_tui.core.snapshot import Task
from hygiene_tui.engine import disks, runaways
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.monitor.pacing import Throttle
from hygiene_tui.engine.scan import read_sessions
from hygiene_tui.store.history import History, history_file
from hygiene_tui.store.usage import runaways_file
from hygiene_tui.system.processes.sessions import SessionMeter
from hygiene_tui.system.processes.writers import WriterMeter
from hygiene_tui.system.volumes import read_mounts

_NOTABLE_CHANGE = 16_000  # bytes of change between two beats that make it worth looking for a writer


class LiveReadings:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._file = history_file(context.scope.places.state)
        self._runaways_file = runaways_file(context.scope.places.state)
        self._meter = SessionMeter()
        self._sessions_due, self._files_due = Throttle(2, 0.003), Throttle(5, 0.002)
        self._sizes_due, self._save_due = Throttle(20, 0.001), Throttle(300, 1)
        self._last_moved = 0.0
        self.history = History()
        self.mounts = Mounts({})
        self.volumes: list[Volume] = []
        self.warnings: list[str] = []
        self.writers = WriterMeter()
        self.runaways: tuple[Runaway, ...] = ()
        self.sessions: tuple[Session, ...] = ()

    @property
    def busy(self) -> bool:
        return time.monotonic() - self._last_moved < 4 or bool(self.writers.writers)

    def read_gauges(self, folders: Sequence[str]) -> None:
        self.mounts = read_mounts()
        volumes, warnings = disks.read_volumes(self._context.scope, self.mounts, folders)
        before = {volume.mount: volume.free for volume in self.volumes}
        if any(abs(volume.free - before.get(volume.mount, 0)) > _NOTABLE_CHANGE for volume in volumes):
            self._last_moved = time.monotonic()
        self.history = self.history.with_free(
            self._context.clock(), {each.mount: each.free for each in volumes}
        )
        self.volumes = disks.with_trends(volumes, self.history)
        self.warnings = [*warnings, *filter(None, [self._file.problem])]

    def load_history(self) -> None:
        self.history = self.history.merged(self._file.read_or_empty(), self._context.clock())
        self.runaways = self._runaways_file.read_or_empty()

    def read_activity(self, suspects: Iterable[str]) -> None:
        if self.busy or self._files_due.is_due:
            with self._files_due.doing():
                disks.look_for_writers(self.writers, self._context.scope, self.mounts, self.volumes, suspects)
                self.runaways = runaways.updated(self.runaways, self.writers.writers, self._context.clock())
        if self._sessions_due.is_due:
            with self._sessions_due.doing():
                self.sessions = read_sessions(self._context, self._meter)

    def record(self, tasks: Sequence[Task]) -> None:
        if self._sizes_due.is_due:
            with self._sizes_due.doing():
                self.history = self.history.with_sizes(self._context.clock(), tasks)
        if self._save_due.is_due:
            with self._save_due.doing():
                self.save()

    def hurry(self) -> None:
        self._sessions_due.hurry()
        self._files_due.hurry()

    def save(self) -> None:
        now = self._context.clock()
        self._file.try_update(lambda stored: stored.merged(self.history, now))
        if self.runaways:
            self._runaways_file.try_update(
                lambda stored: runaways.updated([*stored, *self.runaways], (), now)
            )
