"""Keep the findings current: walk what is new or has changed, and judge it."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import nlargest

from hygiene_tui.core.config.values import Origin
from hygiene_tui.core.facts.uses import Uses
from hygiene_tui.core.facts.walk import RecentFile, ScanUnit, UnitFacts
from hygiene_tui.core.paths import parent, upwards
from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.core.units import HOUR
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.monitor.file_events import FileEvents
from hygiene_tui.engine.monitor.pacing import RescanQueue, Throttle
from hygiene_tui.system import host
from hygiene_tui.system.processes import in_use
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.units import fingerprint

_SPOT_CHECKS = 32
_WATCH_CANDIDATES = 100


class Scanner:
    """Keeps `found` current for the roots.

    One thread calls `step`, and waits on `wake` in between. `judged` is called with each new result.
    """

    def __init__(
        self, context: Context, stopped: threading.Event, wake: threading.Event, judged: Callable[[], None]
    ) -> None:
        self._context, self._stopped, self._wake, self._judged = context, stopped, wake, judged
        self._rescans, self._everything = RescanQueue(), threading.Event()
        self._relist_due, self._discover_due = Throttle(2, 0.001), Throttle(60, 0.001)
        self._cwds_due = Throttle(2, 0.001)
        self._uses_due = Throttle(10, 0.001)
        self._judge_due, self._partial_due = Throttle(30, 0.002), Throttle(0.15, 0.1)
        self._poll_due, self._storm_round_due = Throttle(0.9, 0.002), Throttle(4, 0.01)
        self._by_path: dict[str, list[ScanUnit]] = {}
        self._new: list[ScanUnit] = []
        self._changed_roots, self._by_us = set[str](), False
        self._thorough, self._uses = Uses(), Uses()
        self._recent: list[RecentFile] = []
        self._fingerprints: dict[str, tuple[int, int] | None] = {}
        self._touched: deque[str] = deque(maxlen=_SPOT_CHECKS)
        self.file_events = FileEvents(wake.set, self.rescan)
        self.inventory = Inventory(context)
        self.scanned = 0.0  # when the last full scan ended
        self.found = ScanResult()  # the same object for as long as nothing changes
        self.progress: tuple[int, int] | None = (0, 0)  # scan units done and due; None between full scans

    @property
    def suspects(self) -> list[str]:
        """Files that changed lately, and so may have a writer."""
        return [*(recent.path for recent in self._recent), *self._touched.copy()]

    def rescan(self) -> None:
        self._everything.set()
        self._wake.set()

    def growing(self, paths: Iterable[str]) -> None:
        """Walk what holds these paths, as soon as its pace allows."""
        self._rescans.changed([scan_unit for path in paths for scan_unit in self._scan_units_over(path)])

    def changed_by_us(self, paths: Sequence[str]) -> None:
        """Walk what holds these paths at once, and judge everything again."""
        if self.inventory.memory:  # a purge may have found what the memory had missed
            self.inventory.memory.forget_at(paths)
        self._rescans.hurry([scan_unit for path in paths for scan_unit in self._scan_units_over(path)])
        for throttle in (
            self._relist_due,
            self._discover_due,
            self._uses_due,
            self._judge_due,
            self._storm_round_due,
        ):
            throttle.hurry()
        self._by_us = True
        self.inventory.forget_references()
        self._wake.set()

    def step(self, busy: bool) -> None:
        """Walk what is due, and judge again if anything changed. `busy` means that free space is moving."""
        self._wake.clear()
        inventory, everything = self.inventory, self._everything.is_set()
        self._everything.clear()
        self._take_file_events()
        if everything:
            inventory.forget_references()
        if everything or self._relist_due.is_due:
            self._relist(everything)
        self._read_uses(everything)
        changed = self._walk(self._new, shown=everything)
        self._new = []
        # In a storm, changes are gathered into rounds, since each round costs a judgement and a repaint.
        if not self._rescans.is_storm or self._storm_round_due.is_due:
            with self._storm_round_due.doing():
                changed |= self._walk(self._rescans.take_changed(inventory.facts))
                changed |= self._poll_due.is_due and self._poll(busy)
        if changed or everything:
            self._walk(self._unwalked(inventory.stray_worktrees(), everything))
        if changed or everything or self._judge_due.is_due:
            self.progress = None
            self.scanned = self._context.clock() if everything else self.scanned
            with self._judge_due.doing():
                self._judge()
                self._watch()

    def _unwalked(self, scan_units: Iterable[ScanUnit], everything: bool) -> list[ScanUnit]:
        return [each for each in dict.fromkeys(scan_units) if everything or each not in self.inventory.facts]

    def _take_file_events(self) -> None:
        roots = {root.path for root in self.inventory.roots}
        paths = self.file_events.take(roots)
        self.file_events.wakes = not self._rescans.is_storm
        self.growing(paths)
        self._touched.extend(paths)
        if changed := roots & {*paths, *map(parent, paths)}:
            self._changed_roots |= changed
            self._relist_due.hurry()

    def _relist(self, everything: bool) -> None:
        inventory = self.inventory
        before = (inventory.scan_units, inventory.records, inventory.mounts.by_path, inventory.warnings)
        discover = everything or self._discover_due.is_due
        with (self._discover_due if discover else self._relist_due).doing():
            inventory.relist(
                read_mounts(), discover, None if everything or self._by_us else self._changed_roots
            )
        self._changed_roots, self._by_us = set(), False
        self._new = self._unwalked(inventory.scan_units, everything)
        if before != (inventory.scan_units, inventory.records, inventory.mounts.by_path, inventory.warnings):
            self._judge_due.hurry()
            moved = {run.scratch for run in {*before[1].runs} ^ {*inventory.records.runs}}
            moved |= before[2].keys() ^ inventory.mounts.by_path.keys()
            self._rescans.hurry([scan_unit for path in moved for scan_unit in self._scan_units_over(path)])

    def _read_uses(self, everything: bool) -> None:
        before = self._uses
        if everything or self._uses_due.is_due:
            with self._uses_due.doing():
                self._uses = self._thorough = in_use.read_uses()
        elif self._cwds_due.is_due:
            with self._cwds_due.doing():
                self._uses = in_use.refreshed(self._thorough)
        moved = {*before.every} ^ {*self._uses.every}
        if before.error != self._uses.error or any(self._scan_units_over(use.path) for use in moved):
            self._judge_due.hurry()

    def _poll(self, busy: bool) -> bool:
        facts, now = self.inventory.facts, self._context.clock()
        with self._poll_due.doing():
            self._spot_check()
            active = [scan_unit for scan_unit, each in facts.items() if now - each.tree.top.newest < HOUR]
            hot, cold = self._rescans.to_poll(facts, active, busy)
        return self._walk(hot, known=facts) | self._walk(
            cold, known=_without_worktrees({scan_unit: facts[scan_unit] for scan_unit in cold})
        )

    def _spot_check(self) -> None:
        """Queue a rescan if a recently changed place has changed again. Scratch has no watches to tell us."""
        paths = [path for recent in self._recent for path in (recent.path, recent.folder)]
        before = self._fingerprints
        self._fingerprints = host.in_time(lambda: {path: fingerprint(path) for path in paths}, "spot check")
        for path, mark in self._fingerprints.items():
            if before.get(path, mark) != mark:
                self._rescans.changed(self._scan_units_over(path))

    def _walk(
        self,
        scan_units: list[ScanUnit],
        known: Mapping[ScanUnit, UnitFacts] | None = None,
        shown: bool = False,
    ) -> bool:
        """Walk the scan units, and return whether any has changed."""
        if not scan_units:
            return False
        inventory, changed, started = self.inventory, False, time.monotonic()
        patience = 3 if self._rescans.is_storm else 0.1  # before a part of the result is shown
        before = {scan_unit: inventory.facts.get(scan_unit) for scan_unit in scan_units}
        for done, scan_unit in enumerate(inventory.refresh(scan_units, self._stopped, known), start=1):
            differs = before[scan_unit] is not inventory.facts[scan_unit]
            self._rescans.walked(inventory.facts[scan_unit], None if shown else before[scan_unit])
            changed |= differs
            if shown:
                self.progress = (done, len(scan_units))
            if changed and self._partial_due.is_due and time.monotonic() - started > patience:
                with self._partial_due.doing():
                    self._judge()
        return changed

    def _judge(self) -> None:
        inventory = self.inventory
        by_path: dict[str, list[ScanUnit]] = {}
        for scan_unit in inventory.facts:
            by_path.setdefault(scan_unit.path, []).append(scan_unit)
        self._by_path = by_path
        self._recent = nlargest(
            _SPOT_CHECKS, (it for facts in inventory.facts.values() for it in facts.tree.recent)
        )
        found = inventory.findings(self._uses, self._context.clock())
        if found != self.found:
            self.found = found
        self._judged()

    def _watch(self) -> None:
        if self._stopped.is_set():
            return
        folders = (facts.tree.top for facts in self.inventory.facts.values() if facts.tree.top.is_folder)
        newest = nlargest(_WATCH_CANDIDATES, folders, key=lambda top: top.newest)
        # Discovery can find more small roots than there are watches, so they come last.
        wanted = [root.path for root in self.inventory.roots if root.origin is not Origin.FOUND]
        wanted += [recent.folder for recent in self._recent if not recent.in_scratch] + [
            top.path for top in newest
        ]
        self.file_events.watch([*wanted, *(root.path for root in self.inventory.roots)])

    def _scan_units_over(self, path: str) -> list[ScanUnit]:
        return [
            scan_unit
            for folder in upwards(path)
            for scan_unit in self._by_path.get(folder, ())
            if not scan_unit.loose or folder == parent(path)
        ]


def _without_worktrees(facts: Mapping[ScanUnit, UnitFacts]) -> dict[ScanUnit, UnitFacts]:
    """Return the facts of the scan units that hold no linked worktree.

    A commit, a lock or a merged branch changes a worktree without touching its folder.
    """
    return {
        scan_unit: each
        for scan_unit, each in facts.items()
        if not any(git.linked for git in each.git.values())
    }
