"""Keep each disk's tree of sizes current for the dashboard.

It walks the recently active folders often. It sweeps, which is to walk everything, when df has moved by more
than those walks explain.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import Cause, CauseKind, DiskUsage
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.core.sizes import LEAST_SIZE
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import BLOCK, MB, MINUTE
from hygiene_tui.engine import disks
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.monitor.refresh import Chore, Refresh
from hygiene_tui.engine.monitor.scanner import Scanner
from hygiene_tui.engine.usage import UsageReader
from hygiene_tui.system import host

_INODE = 8 * BLOCK  # what a new file counts as, so that a flood of empty ones is followed too
_AWAITED = 50 * MB  # the movement that a person who waits for an answer counts as
_MUCH = 0.2  # of the likeliest cause


class SizeTracker:
    """The scanner's thread calls `step`. `latest` gives the snapshot, and `publish` makes a new one."""

    def __init__(
        self,
        context: Context,
        refresh: Refresh,
        scanner: Scanner,
        stopped: threading.Event,
        latest: Callable[[], Snapshot],
        publish: Callable[[], None],
    ) -> None:
        self._context, self._refresh, self._scanner = context, refresh, scanner
        self._stopped, self._latest, self._publish = stopped, latest, publish
        self._reader = UsageReader(context, whole=True)
        self._sweep: host.BackgroundCall[object] | None = None  # outside the roots; it may take minutes
        self._sweep_cost = 0.0
        self._used_at_sweep: dict[str, int] = {}
        self._unseen: dict[str, int] | None = None  # by mount: used bytes that the last sweep did not find
        self._most_unexplained = 0  # since then, as a write may hide a deletion of the same size
        self._volumes_at_active: Sequence[Volume] = ()
        self._found_lately = 0  # bytes, by the last walk of the active folders
        self._changed: deque[str] = deque(maxlen=100)
        self._walks = 0  # of the rest of the disks, so far
        self._made_from: object = None
        self._making_trees = threading.Lock()
        self.usage: tuple[DiskUsage, ...] = ()

    @property
    def problem(self) -> str:
        return self._reader.store.problem

    @property
    def suspects(self) -> list[str]:
        """The files among the causes, whose writer may not hold them open."""
        return [cause.path for cause in self._growing() if cause.kind is CauseKind.FILE]

    def changed_by_us(self, paths: Iterable[str]) -> None:
        self._changed.extend({parent(path) for path in paths})
        self._refresh.hurry(Chore.ACTIVE, Chore.SIZES)

    def moved(self, volumes: Sequence[Volume]) -> int:
        """Return the bytes that the active folders may have changed by since they were walked."""
        before = {volume.mount: volume.usage for volume in self._volumes_at_active}
        moved = 0
        for volume in volumes:
            if then := before.get(volume.mount):
                moved += abs(then.used - volume.usage.used)
                moved += _INODE * abs(then.free_inodes - volume.usage.free_inodes)
        return max(moved, self._found_lately)

    def is_behind(self, volumes: Sequence[Volume]) -> bool:
        """Whether df has moved by so much, unexplained, that another cause may be found."""
        if self._unseen is None:
            return True
        for usage in self.usage:
            likeliest = 0.0
            if usage.findings:
                cause = usage.findings[0]
                likeliest = max(cause.bytes, cause.rate * MINUTE)
            used = next((volume.usage.used for volume in volumes if volume.mount == usage.scan.mount), 0)
            if self._unexplained(usage, used) > max(LEAST_SIZE, _MUCH * likeliest):
                return True
        return False

    def step(self) -> None:
        """What is changing is read first: the scanner's events, then the active folders, and then all."""
        refresh, moved = self._refresh, self.moved(self._latest().volumes)
        is_full_scan = self._scanner.step(moved)
        if self._scanner.progress is not None:
            return
        if is_full_scan:
            self._start_sweep()
        elif refresh.is_due(Chore.ACTIVE, moved):
            with refresh.doing(Chore.ACTIVE):
                self._walk_active()
        if self._sweep and self._sweep.ends_in(0.1 if is_full_scan else 0):
            self._end_sweep(self._sweep)
        elif refresh.is_due(Chore.SIZES, moved + self._being_written(), heard=self._may_show(moved)):
            self._make_trees()
        # As of the last trees: what has moved since may yet be found in the active folders.
        unexplained = sum(abs(self._unexplained(usage, usage.scan.used)) for usage in self.usage)
        self._most_unexplained = max(self._most_unexplained, unexplained)
        if not self._sweep and refresh.is_due(Chore.SWEEP, self._most_unexplained):
            if unexplained >= LEAST_SIZE:  # it may lie in a root that has yet to be found
                refresh.hurry(Chore.DISCOVERY)
            self._start_sweep()
            started = host.work_done()
            self._scanner.walk_all()
            self._sweep_cost = host.work_done() - started
        if self._unseen is not None and refresh.is_due(Chore.RECORD):
            with refresh.doing(Chore.RECORD):
                self._reader.record(self._latest())
                self._made_from = None

    def preview(self) -> None:
        """Make trees of what an unfinished scan has walked. Any thread may ask."""
        if self._refresh.is_due(Chore.SIZES, _AWAITED):
            self._make_trees()

    def _may_show(self, moved: int) -> bool:
        """Whether new trees may hold news. A change under a megabyte can wait."""
        snapshot = self._latest()
        used = {volume.mount: volume.usage.used for volume in snapshot.volumes}
        for usage in self.usage:
            scan = usage.scan
            moved += abs(used.get(scan.mount, 0) - scan.used) + abs(self._unexplained(usage, scan.used))
        return moved >= LEAST_SIZE or bool(self._sweep or snapshot.writers)

    def _being_written(self) -> int:
        """Return a minute's worth of what is said to be growing, so that its end is soon noticed."""
        return int(MINUTE * sum(cause.rate for usage in self.usage for cause in usage.findings))

    def _unexplained(self, usage: DiskUsage, used: int) -> int:
        """Return the bytes by which used space has outgrown the tree since the last sweep."""
        scan = usage.scan
        return used - scan.used + scan.unseen - (self._unseen or {}).get(scan.mount, 0)

    def _start_sweep(self) -> None:
        if self._sweep:
            return
        snapshot, mounts = self._present(), self._scanner.inventory.listing.mounts
        self._used_at_sweep = {volume.mount: volume.usage.used for volume in snapshot.volumes}
        self._sweep_cost = sum(facts.tree.seconds for facts in self._scanner.inventory.facts.values())
        places = self._reader.plan(snapshot, mounts)
        self._sweep = host.BackgroundCall(lambda: self._walk_rest(places, snapshot))

    def _end_sweep(self, sweep: host.BackgroundCall[object]) -> None:
        self._sweep, self._most_unexplained = None, 0
        self._refresh.done(Chore.SWEEP, self._sweep_cost + sweep.cpu_seconds)
        self._context.workers.trim()
        sweep.result()
        self._make_trees()
        # From df as the sweep began, so that what was written behind its back is still sought.
        self._unseen = {
            scan.mount: self._used_at_sweep.get(scan.mount, scan.used) - scan.used + scan.unseen
            for scan in (usage.scan for usage in self.usage)
        }
        self._publish()

    def _walk_rest(self, paths: Sequence[str], snapshot: Snapshot) -> None:
        for _ in self._reader.walk(
            paths, snapshot, self._scanner.inventory.listing.mounts, self._stopped.is_set
        ):
            self._walks += 1

    def _walk_active(self) -> None:
        snapshot, before = self._latest(), _files_and_bytes(self._scanner)
        self._volumes_at_active = snapshot.volumes
        self._scanner.walk_active()
        self._found_lately = abs(_files_and_bytes(self._scanner) - before)
        folders = {parent(file.path) for file in snapshot.writers if not file.deleted}
        folders.update(self._changed.popleft() for _ in range(len(self._changed)))
        folders.update(
            parent(cause.path) if cause.kind is CauseKind.FILE else cause.path for cause in self._growing()
        )
        in_units = PathSet(snapshot.found.walks)
        outside = [path for path in folders if self._reader.covers(path) and not in_units.above(path)]
        self._walk_rest(outside, snapshot)

    def _growing(self) -> Iterator[Cause]:
        """Yield the causes that were written in the last minute."""
        for usage in self.usage:
            yield from (
                finding
                for finding in usage.findings
                if time.time() - finding.node.newest < MINUTE and not finding.is_rest
            )

    def _make_trees(self) -> None:
        snapshot = self._latest()
        inputs = (
            snapshot.found,
            self._walks,
            snapshot.period,
            [(file.path, file.pid) for file in snapshot.writers],
            [(file.path, file.size // LEAST_SIZE) for file in snapshot.held_open],
            [
                (volume.mount, volume.level, volume.free // LEAST_SIZE, bool(volume.rate))
                for volume in snapshot.volumes
            ],
        )
        if inputs != self._made_from:
            with self._making_trees, self._refresh.doing(Chore.SIZES):
                self._made_from = inputs
                self.usage = self._reader.usage(self._present(), self._scanner.inventory.listing.mounts)
                self._publish()

    def _present(self) -> Snapshot:
        """Return the latest snapshot with df as it is now, which may be a beat later."""
        snapshot, scope, mounts = self._latest(), self._context.scope, self._scanner.inventory.listing.mounts
        volumes = tuple(disks.read_again(scope, mounts, volume) for volume in snapshot.volumes)
        return replace(snapshot, now=self._context.clock(), volumes=volumes)


def _files_and_bytes(scanner: Scanner) -> int:
    return sum(task.size + _INODE * task.files for task in scanner.found.tasks)
