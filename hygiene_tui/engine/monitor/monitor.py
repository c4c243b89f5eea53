"""Keep a Snapshot current for the dashboard, from background threads."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from hygiene_tui.core.config.values import Root
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.space import Runaway, Volume
from hygiene_tui.core.item import Item
from hygiene_tui.core.snapshot import ScanResult, Snapshot, Task
from hygiene_tui.core.units import HOUR
from hygiene_tui.engine import disks, faults, runaways, scan
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.memory import Memory, last_rows
from hygiene_tui.engine.monitor.background_survey import BackgroundSurvey
from hygiene_tui.engine.monitor.pacing import Throttle
from hygiene_tui.engine.monitor.scanner import Scanner
from hygiene_tui.engine.scan import read_sessions
from hygiene_tui.engine.scope import Scope
from hygiene_tui.engine.services import containers_hint, service_items, service_units
from hygiene_tui.store.history import History, history_file, last_seen_file
from hygiene_tui.store.usage import runaways_file
from hygiene_tui.system.processes.pressure import pressure_warnings
from hygiene_tui.system.processes.sessions import SessionMeter, machine_memory
from hygiene_tui.system.processes.writers import WriterMeter
from hygiene_tui.system.volumes import read_mounts

_NOTABLE_CHANGE = 16_000  # bytes of change between two beats that make it worth looking for a writer
BEAT = 1.0
_CATCHING_UP = 5  # seconds in which the scan may yet explain a change that df shows
_NOTHING = ScanResult()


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
        self.memory, self.guarded, self.pressure = machine_memory(), (0.0, 0, 0), list[str]()
        self._pressure_due = Throttle(30, 0.001)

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
                self.guarded = scan.read_guarded(self._context)
        if self._pressure_due.is_due and not self._context.scope.confined_to:
            with self._pressure_due.doing():
                self.pressure = list(pressure_warnings().values())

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


class Monitor:
    """Calls `post` with each new Snapshot. It does so from its own threads, so `post` must not block."""

    def __init__(self, context: Context, post: Callable[[Snapshot], None], fresh: bool = False) -> None:
        """With `fresh`, nothing of the last visit is shown or used."""
        self._fresh = fresh
        self._context, self._post = context, post
        self._stopped, self._wake, self._publishing = threading.Event(), threading.Event(), threading.Lock()
        self._readings = LiveReadings(context)
        self._scanner = Scanner(context, self._stopped, self._wake, self._publish)
        self._survey = BackgroundSurvey(context, self._stopped)
        self._scanned_bytes: dict[str, disks.ScannedBytes] = {}
        self._remembered = _NOTHING
        self._doubt_due, self._last_sure = Throttle(60, 0.02, time.monotonic), time.monotonic()
        self._service_items: tuple[Item, ...] = ()
        self._services_due, self._hint = threading.Event(), ""
        self._problems: dict[str, str] = {}
        self._published = Snapshot(context.clock())
        self._merged: tuple[object, ScanResult] = (None, ScanResult())

    def start(self) -> None:
        """Post the gauges and last known sizes. Walking waits for `rescan`, to spare the first frame."""
        threading.Thread(target=self._begin, name="gauges", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()
        self._services_due.set()
        self._context.close()
        self._scanner.file_events.close()
        if self._readings.volumes:
            self._readings.save()
        if self._scanner.progress is None:
            scan.remember(self._context, self._scanner.found)
            if memory := self._scanner.inventory.memory:
                memory.save(self._scanner.found, always=True)

    def rescan(self, fresh: bool = False) -> None:
        """With `fresh`, also what has not changed is read."""
        if fresh and (memory := self._scanner.inventory.memory):
            memory.forget()
        self._scanner.rescan()
        self._services_due.set()
        self._survey.hurry()
        self._readings.hurry()

    def watch_disks(self, closely: bool) -> None:
        self._survey.is_watched = closely

    def changed(self, paths: Sequence[str]) -> None:
        """Show at once that we changed these paths, or what our records say about them."""
        gone = set(paths)
        if any(item.path in gone for item in self._service_items):
            self._service_items = tuple(item for item in self._service_items if item.path not in gone)
            self._services_due.set()  # the others may now be the last to hold a layer
        self._scanner.changed_by_us(paths)
        self._survey.hurry()
        self._readings.hurry()

    def _begin(self) -> None:
        self._attempt("start", self._show_last_known)
        self._wake.wait()
        self._scanner.inventory.memory = Memory(self._context.scope, self._fresh)
        self._attempt("history", self._readings.load_history)
        self._spawn("scan", self._scan, lambda: self._wake.wait(BEAT / 2))
        if service_units(self._context.scope):
            self._spawn("services", self._read_services, lambda: self._services_due.wait(60))
        else:
            threading.Thread(target=self._attempt, args=("hint", self._read_hint), daemon=True).start()
        self._stopped.wait(BEAT / 4)
        self._spawn("survey", lambda: self._survey.step(self._published), lambda: self._stopped.wait(BEAT))
        self._repeat("gauges", self._beat, lambda: self._stopped.wait(BEAT))

    def _show_last_known(self) -> None:
        scope = self._context.scope
        roots = {os.path.abspath(root.path) for root in scope.config.roots}
        if not self._fresh:
            self._remembered = last_rows(scope) or _last_sizes(scope, roots)
        self._readings.read_gauges(disks.gauged_folders(scope, map(Root, roots)))
        self._publish()

    def _spawn(self, name: str, step: Callable[[], None], rest: Callable[[], object]) -> None:
        threading.Thread(target=self._repeat, args=(name, step, rest), name=name, daemon=True).start()

    def _repeat(self, name: str, step: Callable[[], None], rest: Callable[[], object]) -> None:
        while not self._stopped.is_set():
            self._attempt(name, step)
            rest()

    def _attempt(self, name: str, step: Callable[[], None]) -> None:
        """Run the step, and turn any exception into a warning, so that the dashboard never freezes."""
        try:
            step()
            self._problems.pop(name, None)
        except Exception as error:
            if not self._stopped.is_set():  # quitting closes what the step was using
                self._show_fault(name, error)

    def _show_fault(self, name: str, error: Exception) -> None:
        line = ("" if isinstance(error, HygieneError) else f"the {name} failed: ") + faults.explain(error)
        # An unexpected one stays: the next step may succeed only because it has nothing to do.
        key = name if faults.is_expected(error) else f"{name} crash"
        earlier, self._problems[key] = self._problems.get(key), line
        if line != earlier:
            with self._publishing:  # not by `_publish`, which may be what fails
                others = (each for each in self._published.warnings if each != earlier)
                self._published = replace(self._published, warnings=(*others, line))
                self._post(self._published)

    def _beat(self) -> None:
        scope, readings = self._context.scope, self._readings
        readings.read_gauges(
            [
                *disks.gauged_folders(scope, self._scanner.inventory.roots or scope.config.roots),
                *disks.by_disk(self._service_items),
            ]
        )
        readings.read_activity(self._scanner.suspects)
        self._scanner.growing(writer.path for writer in readings.writers.writers)
        if self._scanner.progress is None:
            readings.record(self._scanner.found.tasks)
        self._publish()

    def _read_hint(self) -> None:
        self._hint = containers_hint(self._context)

    def _read_services(self) -> None:
        self._services_due.clear()
        try:
            self._service_items = tuple(service_items(self._context))
        except HygieneError:
            self._service_items = ()
            raise

    def _scan(self) -> None:
        self._scanner.step(self._readings.busy)
        memory = self._scanner.inventory.memory
        if not (memory and self._doubt_due.is_due and memory.is_doubtful(self._published.volumes)):
            self._last_sure = time.monotonic()
        elif time.monotonic() - self._last_sure > _CATCHING_UP:
            with self._doubt_due.doing():
                self.rescan(fresh=True)
                self._scanner.step(self._readings.busy)

    def _publish(self) -> None:
        with self._publishing:
            readings, now, found = self._readings, self._context.clock(), self._scanner.found
            if self._scanner.progress is None:
                self._remembered = _NOTHING
            old = _unconfirmed(self._remembered, found)
            # The same ScanResult tells the screen that no table needs building again.
            if self._merged[0] != (key := (found, old, self._service_items)):
                merged = replace(
                    found,
                    tasks=found.tasks + old.tasks,
                    items=found.items + old.items + self._service_items,
                    worktrees=found.worktrees + old.worktrees,
                )
                self._merged = key, merged
                self._scanned_bytes = disks.scanned_bytes(
                    replace(merged, tasks=found.tasks, worktrees=found.worktrees), readings.mounts
                )
            watching = self._scanner.file_events.problem
            warnings = (
                *self._scanner.inventory.warnings,
                *self._context.problems,
                *readings.warnings,
                *readings.pressure,
                watching,
                self._survey.problem,
            )
            writers, (surveys, causes) = readings.writers.writers, self._survey.result
            self._published = Snapshot(
                now=now,
                roots=self._scanner.inventory.roots,
                volumes=disks.with_scanned_bytes(
                    readings.volumes, self._scanned_bytes, complete=self._scanner.progress is None
                ),
                found=self._merged[1],
                growth=scan.growth_of(
                    (task for task in found.tasks if now - task.newest < 48 * HOUR), readings.history, now
                ),
                held_open=disks.held_open(readings.writers, readings.mounts),
                writers=writers,
                sessions=readings.sessions,
                warnings=tuple(filter(None, (*warnings, *self._problems.copy().values()))),
                progress=self._scanner.progress,
                scanned=self._scanner.scanned,
                remembered=frozenset(_paths(old)),
                stopped_writers=runaways.stopped(
                    readings.runaways, writers, readings.volumes, readings.mounts
                ),
                surveys=surveys,
                mounts=readings.mounts,
                causes=causes,
                surveying=self._survey.walking,
                memory=readings.memory,
                guarded=readings.guarded,
                hint=self._hint,
            )
            if not self._stopped.is_set():
                self._post(self._published)


def _last_sizes(scope: Scope, roots: set[str]) -> ScanResult:
    """Return the tasks alone. Unlike the last rows, their sizes outlast an upgrade."""
    known = last_seen_file(scope.places.state).read_or_empty()
    return ScanResult(tuple(it for it in known if scope.discovers or it.scan_unit.root.path in roots))


def _paths(found: ScanResult) -> set[str]:
    return {task.path for task in found.tasks} | {item.path for item in found.items}


def _unconfirmed(last: ScanResult, found: ScanResult) -> ScanResult:
    """Return the last visit's rows for what the scan has yet to reach."""
    if last is _NOTHING:
        return last
    judged = {task.scan_unit for task in found.tasks}
    paths = _paths(found)
    items = tuple(it for it in last.items if it.path not in paths and it.scan_unit not in judged)
    waiting = {it.path for it in items}
    return ScanResult(
        tuple(it for it in last.tasks if it.path not in paths),
        items,
        tuple(it for it in last.worktrees if it.path in waiting),
    )
