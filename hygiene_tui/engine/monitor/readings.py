"""What the dashboard reads each second or so: the gauges, the writers and the sessions."""

import time
from collections.abc import Iterable, Sequence

from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.sessions import Session, SessionCost
from hygiene_tui.core.facts.space import Sample, Volume
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine import disks, scan, session_costs
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.monitor.refresh import Chore, Refresh
from hygiene_tui.store.sizes import SizeStore
from hygiene_tui.system.processes.resources import machine_memory
from hygiene_tui.system.processes.sessions import SessionMeter
from hygiene_tui.system.processes.writers import WriterMeter

_NOTABLE_CHANGE = 16_000  # bytes of change between two beats that make it worth searching for a writer


class LiveReadings:
    def __init__(self, context: Context, refresh: Refresh) -> None:
        self._context, self._refresh = context, refresh
        self._store = SizeStore(context.scope.places.state)
        self._meter = SessionMeter()
        self._last_moved = 0.0
        self._free: dict[str, Sequence[Sample]] = {}
        self.mounts = Mounts({})
        self.volumes: list[Volume] = []
        self.warnings: list[str] = []
        self.writers = WriterMeter()
        self.sessions: tuple[Session, ...] = ()
        self.costs: dict[str, SessionCost] = {}
        self.memory = machine_memory()
        self.guarded = (0.0, 0, 0)  # as `Snapshot.guarded`
        self.pressure: list[str] = []

    def read_gauges(self, folders: Sequence[str]) -> None:
        self.mounts = self._context.scope.machine.read_mounts()
        volumes, warnings = disks.read_volumes(self._context.scope, self.mounts, folders)
        before = {volume.mount: volume.free for volume in self.volumes}
        if any(abs(volume.free - before.get(volume.mount, 0)) > _NOTABLE_CHANGE for volume in volumes):
            self._last_moved = time.monotonic()
        self.volumes = disks.with_trends(volumes, self._free, self._context.clock())
        self._free |= {volume.mount: volume.samples for volume in self.volumes}
        self.warnings = [*warnings, self._store.problem] if self._store.problem else warnings

    def load_history(self) -> None:
        for mount, samples in self._store.free_space().items():
            self._free[mount] = sorted([*samples, *self._free.get(mount, ())])

    def read_activity(self, suspects: Iterable[str]) -> None:
        context, refresh = self._context, self._refresh
        is_busy = time.monotonic() - self._last_moved < 4 or self.writers.writers
        if is_busy or refresh.is_due(Chore.WRITERS):  # a rate needs a reading at each beat
            with refresh.doing(Chore.WRITERS):
                disks.find_writers(self.writers, context.scope, self.mounts, self.volumes, suspects)
        if refresh.is_due(Chore.SESSIONS):
            with refresh.doing(Chore.SESSIONS):
                before = {(session.cost_key, session.is_over) for session in self.sessions}
                self.sessions = scan.read_sessions(context, self._meter)
                self.guarded = scan.read_guarded(context)
            if any(
                session.cost_key and (session.cost_key, session.is_over) not in before
                for session in self.sessions
            ):
                refresh.hurry(Chore.COSTS)
        if refresh.is_due(Chore.PRESSURE):
            with refresh.doing(Chore.PRESSURE):
                self.pressure = scan.read_pressure(context)
        if refresh.is_due(Chore.RECORD_FREE_SPACE):
            with refresh.doing(Chore.RECORD_FREE_SPACE):
                self.save()

    def read_costs(self, snapshot: Snapshot) -> None:
        if self._refresh.is_due(Chore.COSTS, heard=True):
            with self._refresh.doing(Chore.COSTS):
                self.costs = session_costs.update(
                    self._context, self.sessions, snapshot.period, snapshot.found
                )

    def save(self) -> None:
        self._store.add_free_space(
            {volume.mount: volume.samples for volume in self.volumes}, self._context.clock()
        )
