"""Keep a Snapshot current for the dashboard, from background threads."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from heapq import nlargest
from typing import TYPE_CHECKING

from hygiene_tui.core.config.values import Root
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.uses import Uses
from hygiene_tui.core.facts.walk import RecentFile, ScanUnit, UnitFacts
from hygiene_tui.core.item import Item
from hygiene_tui.core.paths import parent, upwards
from hygiene_tui.core.snapshot import Findings, Snapshot, Task
from hygiene_tui.core.units import HOUR
from hygiene_tui.engine import disks, faults, runaways, scan
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.monitor.background_survey import BackgroundSurvey
from hygiene_tui.engine.monitor.live_readings import LiveReadings
from hygiene_tui.engine.monitor.pacing import RescanQueue, Throttle
from hygiene_tui.engine.services import service_items, service_units
from hygiene_tui.store.history import last_seen_file
from hygiene_tui.system import host
from hygiene_tui.system.processes import in_use
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.units import fingerprint

if TYPE_CHECKING:
    from hygiene_tui.system.watcher import Watcher

BEAT = 1.0
_SPOT_CHECKS = 32


class Monitor:
    """`post` is called from the monitor's threads, and must not block."""

    def __init__(self, context: Context, post: Callable[[Snapshot], None]) -> None:
        self._context, self._post = context, post
        self._inventory, self._readings, self._rescans = (
            Inventory(context),
            LiveReadings(context),
            RescanQueue(),
        )
        self._stopped, self._wake, self._everything = threading.Event(), threading.Event(), threading.Event()
        self._survey = BackgroundSurvey(context, self._stopped)
        self._publishing = threading.Lock()
        self._events: deque[str] = deque(maxlen=2000)
        self._relist_due, self._discover_due = Throttle(2, 0.001), Throttle(60, 0.001)
        self._cwds_due, self._uses_due = Throttle(2, 0.001), Throttle(10, 0.001)
        self._judge_due, self._partial_due, self._poll_due = (
            Throttle(30, 0.002),
            Throttle(0.15, 0.1),
            Throttle(0.9, 0.002),
        )
        self._watcher: Watcher | None = None
        self._by_path: dict[str, list[ScanUnit]] = {}
        self._thorough, self._uses = Uses(), Uses()
        self._recent: list[RecentFile] = []
        self._prints: dict[str, tuple[int, int] | None] = {}
        self._touched: deque[str] = deque(maxlen=_SPOT_CHECKS)
        self._found, self._shares = Findings(), dict[str, disks.Shares]()
        self._remembered: list[Task] = []
        self._service_items: tuple[Item, ...] = ()
        self._progress: tuple[int, int] | None = (0, 0)
        self._problems: dict[str, str] = {}
        self._published = Snapshot(context.clock())
        self._merged: tuple[object, Findings] = (None, Findings())

    def start(self) -> None:
        """Gauges and last known sizes. Walking waits for `rescan`, so it cannot delay the first frame."""
        threading.Thread(target=self._begin, name="pulse", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()
        self._context.close()
        if self._watcher:
            self._watcher.close()
        if self._readings.volumes:
            self._readings.save()
        if self._progress is None:
            scan.remember(self._context, self._found.tasks)

    def rescan(self) -> None:
        self._everything.set()
        self._survey.hurry()
        self._readings.hurry()
        self._wake.set()

    def changed(self, paths: Sequence[str]) -> None:
        """We changed these ourselves, or what our records say about them."""
        self._rescans.changed([scan_unit for path in paths for scan_unit in self._scan_units_over(path)])
        for throttle in (self._relist_due, self._uses_due, self._judge_due):
            throttle.hurry()
        self._service_items = tuple(item for item in self._service_items if item.path not in paths)
        self._survey.hurry()
        self._readings.hurry()
        self._wake.set()

    def _begin(self) -> None:
        self._attempt("start", self._show_last_known)
        self._wake.wait()
        self._attempt("history", self._readings.load_history)
        self._spawn("scan", self._scan, lambda: self._wake.wait(BEAT / 2))
        if service_units(self._context.scope):
            self._spawn("services", self._read_services, lambda: self._stopped.wait(60))
        self._stopped.wait(BEAT / 4)
        self._spawn("survey", lambda: self._survey.step(self._published), lambda: self._stopped.wait(BEAT))
        self._repeat("gauges", self._beat, lambda: self._stopped.wait(BEAT))

    def _show_last_known(self) -> None:
        scope = self._context.scope
        roots = {os.path.abspath(root.path) for root in scope.config.roots}
        known = last_seen_file(scope.places.state).read_or_empty()
        self._remembered = [task for task in known if scope.discovers or task.scan_unit.root.path in roots]
        self._readings.read_gauges(disks.gauged_folders(scope, map(Root, roots)))
        self._publish()

    def _spawn(self, name: str, step: Callable[[], None], rest: Callable[[], object]) -> None:
        threading.Thread(target=self._repeat, args=(name, step, rest), name=name, daemon=True).start()

    def _repeat(self, name: str, step: Callable[[], None], rest: Callable[[], object]) -> None:
        while not self._stopped.is_set():
            self._attempt(name, step)
            rest()

    def _attempt(self, name: str, step: Callable[[], None]) -> None:
        """A fault costs a line on the screen, never a frozen dashboard."""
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
                *disks.gauged_folders(scope, self._inventory.roots or scope.config.roots),
                *disks.by_disk(self._service_items),
            ]
        )
        readings.read_activity([*(recent.path for recent in self._recent), *self._touched.copy()])
        self._rescans.changed(
            [
                scan_unit
                for writer in readings.writers.writers
                for scan_unit in self._scan_units_over(writer.path)
            ]
        )
        if self._progress is None:
            readings.record(self._found.tasks)
        self._publish()

    def _read_services(self) -> None:
        try:
            self._service_items = tuple(service_items(self._context))
        except HygieneError:
            self._service_items = ()
            raise

    def _scan(self) -> None:
        self._wake.clear()
        inventory, everything = self._inventory, self._everything.is_set()
        self._everything.clear()
        self._hear()
        if everything or self._relist_due.is_due:
            self._relist(everything)
        self._read_uses(everything)
        new = [
            scan_unit for scan_unit in inventory.scan_units if everything or scan_unit not in inventory.facts
        ]
        changed = self._walk(
            list(dict.fromkeys([*new, *self._rescans.take_changed(inventory.facts)])), shown=everything
        )
        if self._poll_due.is_due:
            changed |= self._poll()
        if changed or everything:
            self._walk(
                [
                    scan_unit
                    for scan_unit in inventory.stray_worktrees()
                    if everything or scan_unit not in inventory.facts
                ]
            )
        if changed or everything or self._judge_due.is_due:
            self._progress, self._remembered = None, []
            with self._judge_due.doing():
                self._judge()
                self._watch()

    def _hear(self) -> None:
        roots = {root.path for root in self._inventory.roots}
        for path in {self._events.popleft() for _ in range(len(self._events))}:
            self._rescans.changed(self._scan_units_over(path))
            self._touched.append(path)
            if path in roots or parent(path) in roots:
                self._relist_due.hurry()

    def _on_event(self, path: str) -> None:
        if not self._events:
            threading.Timer(0.1, self._wake.set).start()  # let a burst gather
        self._events.append(path)

    def _relist(self, everything: bool) -> None:
        inventory = self._inventory
        before = (inventory.scan_units, inventory.records, inventory.mounts.by_path, inventory.warnings)
        discover = everything or self._discover_due.is_due
        with (self._discover_due if discover else self._relist_due).doing():
            inventory.relist(read_mounts(), discover)
        if before != (inventory.scan_units, inventory.records, inventory.mounts.by_path, inventory.warnings):
            self._judge_due.hurry()
            moved = {run.scratch for run in {*before[1].runs} ^ {*inventory.records.runs}}
            moved |= before[2].keys() ^ inventory.mounts.by_path.keys()
            self._rescans.changed([scan_unit for path in moved for scan_unit in self._scan_units_over(path)])

    def _read_uses(self, everything: bool) -> None:
        before = self._uses
        if everything or self._uses_due.is_due:
            with self._uses_due.doing():
                self._uses = self._thorough = in_use.read_uses()
        elif self._cwds_due.is_due:
            with self._cwds_due.doing():
                self._uses = in_use.refreshed(self._thorough)
        if any(self._scan_units_over(use.path) for use in {*before.every} ^ {*self._uses.every}):
            self._judge_due.hurry()

    def _poll(self) -> bool:
        facts, now = self._inventory.facts, self._context.clock()
        with self._poll_due.doing():
            self._spot_check()
            active = [scan_unit for scan_unit, each in facts.items() if now - each.tree.top.newest < HOUR]
            hot, cold = self._rescans.to_poll(facts, active, self._readings.busy)
        return self._walk(hot, known=facts) | self._walk(
            cold, known=_without_worktrees({scan_unit: facts[scan_unit] for scan_unit in cold})
        )

    def _spot_check(self) -> None:
        """Scratch has no watches, so the places where it last changed are looked at by hand."""
        paths = [path for recent in self._recent for path in (recent.path, recent.folder)]
        before = self._prints
        self._prints = host.in_time(lambda: {path: fingerprint(path) for path in paths}, "spot check")
        for path, mark in self._prints.items():
            if before.get(path, mark) != mark:
                self._rescans.changed(self._scan_units_over(path))

    def _walk(
        self,
        scan_units: list[ScanUnit],
        known: Mapping[ScanUnit, UnitFacts] | None = None,
        shown: bool = False,
    ) -> bool:
        """Whether anything turned out to have changed."""
        if not scan_units:
            return False
        inventory, changed, started = self._inventory, False, time.monotonic()
        before = {scan_unit: inventory.facts.get(scan_unit) for scan_unit in scan_units}
        for done, scan_unit in enumerate(inventory.refresh(scan_units, self._stopped, known), start=1):
            self._rescans.walked(scan_unit)
            changed |= before[scan_unit] is not inventory.facts[scan_unit]
            if shown:
                self._progress = (done, len(scan_units))
            if changed and self._partial_due.is_due and time.monotonic() - started > 0.1:
                with self._partial_due.doing():
                    self._judge()
        return changed

    def _judge(self) -> None:
        inventory = self._inventory
        by_path: dict[str, list[ScanUnit]] = {}
        for scan_unit in inventory.facts:
            by_path.setdefault(scan_unit.path, []).append(scan_unit)
        self._by_path = by_path
        self._recent = scan.most_recent(inventory.facts.values(), _SPOT_CHECKS)
        found = inventory.findings(self._uses, self._context.clock())
        if found != self._found:
            self._found = found
        self._publish()

    def _watch(self) -> None:
        from hygiene_tui.system.watcher import MOST_WATCHES, Watcher

        if self._stopped.is_set():
            return
        self._watcher = self._watcher or Watcher(self._on_event, self.rescan)
        folders = (facts.tree.top for facts in self._inventory.facts.values() if facts.tree.top.is_folder)
        newest = nlargest(MOST_WATCHES, folders, key=lambda top: top.newest)
        wanted = [root.path for root in self._inventory.roots]
        wanted += [recent.folder for recent in self._recent if not recent.in_scratch] + [
            top.path for top in newest
        ]
        host.in_time(partial(self._watcher.watch, wanted), "watch", 10)

    def _scan_units_over(self, path: str) -> list[ScanUnit]:
        return [
            scan_unit
            for folder in upwards(path)
            for scan_unit in self._by_path.get(folder, ())
            if not scan_unit.loose or folder == parent(path)
        ]

    def _publish(self) -> None:
        with self._publishing:
            readings, now, found = self._readings, self._context.clock(), self._found
            measured = {task.path for task in found.tasks} if self._remembered else set()
            old = tuple(task for task in self._remembered if task.path not in measured)
            # The same Findings object tells the screen that no table needs building again.
            if self._merged[0] != (key := (found, old, self._service_items)):
                self._merged = (
                    key,
                    replace(found, tasks=found.tasks + old, items=found.items + self._service_items),
                )
                self._shares = disks.shares(
                    replace(self._merged[1], tasks=found.tasks),
                    list(self._inventory.facts.values()),
                    self._inventory.mounts,
                )
            watching = self._watcher.problem if self._watcher else ""
            warnings = (
                *self._inventory.warnings,
                *self._context.problems,
                *readings.warnings,
                watching,
                self._survey.problem,
            )
            writers, (surveys, causes) = readings.writers.writers, self._survey.result
            self._published = Snapshot(
                now=now,
                roots=self._inventory.roots,
                volumes=disks.with_shares(readings.volumes, self._shares, complete=self._progress is None),
                found=self._merged[1],
                growth=scan.growth_of(
                    (task for task in found.tasks if now - task.newest < 48 * HOUR), readings.history, now
                ),
                held_open=disks.held_open(readings.writers, readings.mounts),
                writers=writers,
                sessions=readings.sessions,
                warnings=tuple(filter(None, (*warnings, *self._problems.copy().values()))),
                progress=self._progress,
                remembered=frozenset(task.path for task in old),
                stopped_writers=runaways.stopped(
                    readings.runaways, writers, readings.volumes, readings.mounts
                ),
                surveys=surveys,
                causes=causes,
                surveying=self._survey.walking,
            )
            if not self._stopped.is_set():
                self._post(self._published)


def _without_worktrees(facts: Mapping[ScanUnit, UnitFacts]) -> dict[ScanUnit, UnitFacts]:
    """A commit, a lock or a merged branch changes a worktree without touching its folder."""
    return {
        scan_unit: each
        for scan_unit, each in facts.items()
        if not any(git.linked for git in each.git.values())
    }
