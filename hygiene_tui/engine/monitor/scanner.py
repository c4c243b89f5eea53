"""Keep the scan of the roots current for the dashboard: walk what is new or has changed, and judge it."""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from heapq import nlargest
from typing import TYPE_CHECKING

from hygiene_tui.core.facts.processes import Uses
from hygiene_tui.core.facts.walk import RecentFile, ScanUnit, UnitFacts
from hygiene_tui.core.paths import parent, upwards
from hygiene_tui.core.roots import Origin
from hygiene_tui.core.snapshot import Listing, ScanResult
from hygiene_tui.core.units import HOUR
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.monitor.refresh import Chore, Refresh
from hygiene_tui.system import host
from hygiene_tui.system.processes import in_use

if TYPE_CHECKING:
    from hygiene_tui.system.watcher import Watcher

_STORM = 100  # events in a second
_MUTED_FOR = 30


class FileEvents:
    """Collects changed paths. It calls `wake` soon after an event, and `lost` if the kernel drops some."""

    def __init__(self, wake: Callable[[], None], lost: Callable[[], None]) -> None:
        self._wake, self._lost = wake, lost
        self._watcher: Watcher | None = None
        self._events: deque[str] = deque(maxlen=2000)
        self._latest: deque[tuple[float, str]] = deque(maxlen=_STORM)
        self._watched: Sequence[str] = ()
        self._muted_until = 0.0
        self.wakes = True  # off while changes are only taken in rounds

    @property
    def problem(self) -> str:
        return self._watcher.problem if self._watcher else ""

    def take(self, roots: Collection[str]) -> set[str]:
        """Return the paths heard of since the last call. In a storm, stop watching their folders."""
        paths = [self._events.popleft() for _ in range(len(self._events))]
        now = time.monotonic()
        self._latest.extend((now, path) for path in paths)
        if paths and self._is_storm(now):
            counts = Counter(parent(path) for _, path in self._latest)
            # A root that gained one task must go on telling of the next.
            noisy = {folder for folder, count in counts.items() if count > 10 or folder not in roots}
            self._muted_until = now + _MUTED_FOR
            self._latest.clear()
            self._set_watches([folder for folder in self._watched if folder not in noisy])
        return set(paths)

    def watch(self, folders: Sequence[str]) -> None:
        """Watch the first of these and no others. Does nothing for a while after a storm."""
        if time.monotonic() >= self._muted_until:
            self._set_watches(folders)

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def _is_storm(self, now: float) -> bool:
        return len(self._latest) == _STORM and now - self._latest[0][0] < 1

    def _set_watches(self, folders: Sequence[str]) -> None:
        from hygiene_tui.system.watcher import MOST_WATCHES, Watcher

        self._watcher = self._watcher or Watcher(self._on_event, self._lost)
        self._watched = list(dict.fromkeys(folders))[:MOST_WATCHES]
        host.call_with_timeout(partial(self._watcher.watch, self._watched), "watch", 10)

    def _on_event(self, path: str) -> None:
        if self.wakes and not self._events:
            threading.Timer(0.1, self._wake).start()  # let a burst gather
        self._events.append(path)


_SPOT_CHECKS = 32
_WATCH_CANDIDATES = 100
_SHOWING_SHARE = 0.1  # of a long walk's time, for judging what it has found so far


class Scanner:
    """Keeps `found` current for the roots. `judged` is called with each new result.

    One thread does the reading, and waits on `wake` in between. Any may say what has changed.
    """

    def __init__(
        self,
        context: Context,
        refresh: Refresh,
        stopped: threading.Event,
        wake: threading.Event,
        judged: Callable[[], None],
    ) -> None:
        self._context, self._refresh = context, refresh
        self._stopped, self._wake, self._judged = stopped, wake, judged
        self._everything = threading.Event()
        self._heard: deque[str] = deque(maxlen=10_000)  # paths, from any thread
        self._changed: set[ScanUnit] = set()
        self._changed_roots: set[str] = set()
        self._by_path: dict[str, list[ScanUnit]] = {}
        self._thorough, self._uses = Uses(), Uses()
        self._recent: list[RecentFile] = []
        self._fingerprints: dict[str, tuple[int, int] | None] = {}
        self._touched: deque[str] = deque(maxlen=_SPOT_CHECKS)
        self.file_events = FileEvents(wake.set, self.rescan)
        self.inventory = Inventory(context)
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
        """Walk what holds these paths, as soon as the policy allows."""
        self._heard.extend(paths)

    def changed_by_us(self, paths: Sequence[str]) -> None:
        """Walk what holds these paths at once, and judge everything again."""
        if self.inventory.git_cache:
            self.inventory.git_cache.forget_at(paths)
        self.inventory.references.forget()
        self.growing({parent(path) if len(paths) > 1000 else path for path in paths})
        self._refresh.hurry(Chore.CHANGES, Chore.DISCOVERY, Chore.OPEN_FILES, Chore.VERDICTS)
        self._wake.set()

    def step(self, moved: int) -> bool:
        """Read what is new or known to have changed. Returns whether that was everything.

        `moved` is the bytes by which df has moved since the active folders were last walked.
        """
        inventory, refresh, everything = self.inventory, self._refresh, self._everything.is_set()
        self._everything.clear()
        if everything:
            inventory.references.forget()
            refresh.hurry(Chore.DISCOVERY, Chore.OPEN_FILES)
        self._take_file_events()
        has_new = self._relist()
        self._read_uses()
        if everything:
            self._walk(inventory.listing.scan_units, shown=True)
            self._walk(inventory.stray_worktrees())
            self.progress = None
            self._finish()
            refresh.done(Chore.VERDICTS, 0)
            return True
        if has_new and self._walk(self._unwalked(inventory.listing.scan_units)):
            refresh.hurry(Chore.VERDICTS)
        if refresh.is_due(Chore.SPOT_CHECK):
            with refresh.doing(Chore.SPOT_CHECK):
                self._spot_check()
        while self._heard:
            self._changed.update(self._scan_units_over(self._heard.popleft()))
        if self._changed and refresh.is_due(Chore.CHANGES, moved, heard=True):
            with refresh.doing(Chore.CHANGES):
                changed, self._changed = self._changed & inventory.facts.keys(), set()
                self._update(changed)
        self.file_events.wakes = not self._changed  # while changes wait for their turn, more are no news
        if refresh.is_due(Chore.VERDICTS):
            with refresh.doing(Chore.VERDICTS):
                self._finish()
        return False

    def walk_active(self) -> None:
        facts, now = self.inventory.facts, self._context.clock()
        self._update([unit for unit in facts if now - facts[unit].tree.top.newest < HOUR], facts)

    def walk_all(self) -> None:
        facts = self.inventory.facts
        self._update(facts, _without_worktrees(facts))

    def _update(self, units: Iterable[ScanUnit], known: Mapping[ScanUnit, UnitFacts] | None = None) -> None:
        """Walk them, the last to have changed first. Git is not asked about an unchanged `known` one."""
        facts = self.inventory.facts
        if self._walk(sorted(units, key=lambda unit: -facts[unit].tree.top.newest), known):
            self._finish()

    def _finish(self) -> None:
        self._walk(self._unwalked(self.inventory.stray_worktrees()))
        self._judge()
        self._watch()

    def _unwalked(self, scan_units: Iterable[ScanUnit]) -> list[ScanUnit]:
        return [unit for unit in dict.fromkeys(scan_units) if unit not in self.inventory.facts]

    def _take_file_events(self) -> None:
        roots = {root.path for root in self.inventory.listing.roots}
        paths = self.file_events.take(roots)
        self.growing(paths)
        self._touched.extend(paths)
        self._changed_roots |= roots & {*paths, *map(parent, paths)}

    def _relist(self) -> bool:
        """List the roots that are due, and return whether that changed anything."""
        inventory, refresh = self.inventory, self._refresh
        before = inventory.listing
        if due := next(filter(refresh.is_due, (Chore.DISCOVERY, Chore.LISTING)), None):
            with refresh.doing(due):
                self._changed_roots = set()
                inventory.relist(search=due is Chore.DISCOVERY)
        for root in [path for path in self._changed_roots if refresh.is_due(path, heard=True)]:
            with refresh.doing(root):
                self._changed_roots.remove(root)
                inventory.relist(search=False, only=root)
        after = inventory.listing
        if _comparable(before) == _comparable(after):
            return False
        self.growing(run.scratch for run in {*before.records.runs} ^ {*after.records.runs})
        self.growing(before.mounts.by_path.keys() ^ after.mounts.by_path.keys())
        refresh.hurry(Chore.VERDICTS, Chore.CHANGES)
        return True

    def _read_uses(self) -> None:
        before, refresh = self._uses, self._refresh
        if refresh.is_due(Chore.OPEN_FILES):
            with refresh.doing(Chore.OPEN_FILES):
                self._uses = self._thorough = in_use.read_uses()
        elif refresh.is_due(Chore.WORKING_FOLDERS):
            with refresh.doing(Chore.WORKING_FOLDERS):
                self._uses = in_use.refreshed(self._thorough)
        moved = {*before.every} ^ {*self._uses.every}
        if before.error != self._uses.error or any(self._scan_units_over(use.path) for use in moved):
            refresh.hurry(Chore.VERDICTS)

    def _spot_check(self) -> None:
        """Note each recently changed place that has changed again. Scratch has no watches to tell us."""
        paths = [path for recent in self._recent for path in (recent.path, recent.folder)]
        before = self._fingerprints
        self._fingerprints = host.call_with_timeout(
            lambda: {path: _fingerprint(path) for path in paths}, "spot check"
        )
        self.growing(path for path, now in self._fingerprints.items() if before.get(path, now) != now)

    def _walk(
        self,
        scan_units: Sequence[ScanUnit],
        known: Mapping[ScanUnit, UnitFacts] | None = None,
        shown: bool = False,
    ) -> bool:
        """Walk the scan units, and return whether any has changed. A long walk shows results as it goes."""
        if not scan_units:
            return False
        inventory, changed, is_unshown = self.inventory, False, False
        show_at = time.monotonic() + (0.1 if shown else 1)
        before = {unit: inventory.facts.get(unit) for unit in scan_units}
        for done, unit in enumerate(inventory.walking(scan_units, self._stopped, known), start=1):
            if before[unit] is not inventory.facts[unit]:
                changed = is_unshown = True
                host.charge(inventory.facts[unit].seconds)
            if shown:
                self.progress = (done, len(scan_units))
            if is_unshown and (started := time.monotonic()) > show_at:
                self._judge()
                is_unshown = False
                show_at = started + max(0.15, (time.monotonic() - started) / _SHOWING_SHARE)
        return changed

    def _judge(self) -> None:
        inventory = self.inventory
        by_path: dict[str, list[ScanUnit]] = {}
        for scan_unit in inventory.facts:
            by_path.setdefault(scan_unit.path, []).append(scan_unit)
        self._by_path = by_path
        self._recent = nlargest(
            _SPOT_CHECKS, (recent for facts in inventory.facts.values() for recent in facts.tree.recent)
        )
        found = inventory.judged(inventory.listing.world(self._context.clock(), self._uses))
        if found != self.found:
            self.found = found
        self._judged()

    def _watch(self) -> None:
        if self._stopped.is_set():
            return
        folders = (facts.tree.top for facts in self.inventory.facts.values() if facts.tree.top.is_folder)
        newest = nlargest(_WATCH_CANDIDATES, folders, key=lambda top: top.newest)
        # Discovery can find more small roots than there are watches, so they come last.
        wanted = [root.path for root in self.inventory.listing.roots if root.origin is not Origin.FOUND]
        wanted += (recent.folder for recent in self._recent if not recent.in_scratch)
        wanted += (top.path for top in newest)
        self.file_events.watch([*wanted, *(root.path for root in self.inventory.listing.roots)])

    def _scan_units_over(self, path: str) -> list[ScanUnit]:
        return [
            scan_unit
            for folder in upwards(path)
            for scan_unit in self._by_path.get(folder, ())
            if not scan_unit.top_level_only or folder == parent(path)
        ]


def _fingerprint(path: str) -> tuple[int, int] | None:
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return info.st_mtime_ns, info.st_size


def _comparable(listing: Listing) -> object:
    return listing.scan_units, listing.records, listing.mounts.by_path, listing.warnings


def _without_worktrees(facts: Mapping[ScanUnit, UnitFacts]) -> dict[ScanUnit, UnitFacts]:
    """Return the facts of the scan units that hold no linked worktree.

    A commit, a lock or a merged branch changes a worktree without touching its folder.
    """
    return {
        scan_unit: unit_facts
        for scan_unit, unit_facts in facts.items()
        if not any(git.linked for git in unit_facts.git.values())
    }
