"""Keep a Snapshot current for the dashboard, from background threads.

The first snapshot has only the gauges and the last scan's rows. All that scans is imported after it, so that
it does not hold up the first frame.
"""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.item import Item
from hygiene_tui.core.roots import Root
from hygiene_tui.core.snapshot import ScanResult, Snapshot
from hygiene_tui.engine import disks, faults, last_rows
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.monitor.refresh import Chore, Refresh

if TYPE_CHECKING:
    from hygiene_tui.engine.monitor.readings import LiveReadings
    from hygiene_tui.engine.monitor.scanner import Scanner
    from hygiene_tui.engine.monitor.size_tracker import SizeTracker

BEAT = 1.0  # seconds between two readings of the gauges
_NOTHING = ScanResult()


class _Readers(NamedTuple):
    readings: "LiveReadings"
    scanner: "Scanner"
    sizes: "SizeTracker"


class Monitor:
    """Calls `post` with each new Snapshot. It does so from its own threads, so `post` must not block."""

    def __init__(self, context: Context, post: Callable[[Snapshot], None], fresh: bool = False) -> None:
        """With `fresh`, neither the last rows nor git's last answers are used."""
        self._fresh = fresh
        self._is_awaited = False  # somebody waits to learn what filled a disk
        self._context, self._post = context, post
        self._stopped, self._wake, self._publishing = threading.Event(), threading.Event(), threading.Lock()
        self._refresh = Refresh()
        self._made_readers: _Readers | None = None
        self._making_readers = threading.Lock()
        self._is_live = False  # the readers have taken over from the first snapshot
        self._scanned_bytes: dict[str, disks.ScannedBytes] = {}
        self._remembered = _NOTHING
        self._service_items: tuple[Item, ...] = ()
        self._services_due, self._hint = threading.Event(), ""
        self._problems: dict[str, str] = {}
        self._published = Snapshot(context.clock())
        self._period = self._published.period
        self._merged = ScanResult()
        self._merged_from: object = None

    def start(self) -> None:
        """Post the gauges and last known sizes. Walking waits for `rescan`, to spare the first frame."""
        threading.Thread(target=self._begin, name="gauges", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()
        self._services_due.set()
        self._context.close()
        if not self._is_live:
            return
        self._readers.scanner.file_events.close()
        if self._readers.readings.volumes:
            self._readers.readings.save()
        if self._readers.scanner.progress is None:
            last_rows.save(self._context, self._readers.scanner.found)
            self._context.journal.reserve()
            if git_cache := self._readers.scanner.inventory.git_cache:
                git_cache.save()

    def rescan(self, fresh: bool = False) -> None:
        """With `fresh`, git is also asked about what has not changed."""
        if fresh and (git_cache := self._readers.scanner.inventory.git_cache):
            git_cache.forget()
        self._refresh.hurry(Chore.SESSIONS, Chore.WRITERS)
        self._readers.scanner.rescan()
        self._services_due.set()

    def catch_up(self) -> None:
        """Search now for what df has moved by, since somebody is waiting for the answer."""
        self._is_awaited = True
        self._refresh.hurry(Chore.ACTIVE, Chore.SIZES, Chore.SWEEP, Chore.LISTING)
        self._wake.set()

    def set_period(self, seconds: float) -> None:
        self._period = seconds
        self._publish()
        self._refresh.hurry(Chore.SIZES, Chore.COSTS)
        self._wake.set()

    def changed(self, paths: Sequence[str]) -> None:
        """Show at once that we changed these paths, or what our records say about them."""
        gone = set(paths)
        if any(item.path in gone for item in self._service_items):
            self._service_items = tuple(item for item in self._service_items if item.path not in gone)
            self._services_due.set()  # the others may now be the last to hold a layer
        self._refresh.hurry(Chore.SESSIONS, Chore.WRITERS)
        self._readers.sizes.changed_by_us(paths)
        self._readers.scanner.changed_by_us(paths)

    @property
    def _readers(self) -> _Readers:
        if not self._made_readers:
            with self._making_readers:
                self._made_readers = self._made_readers or self._make_readers()
        return self._made_readers

    def _make_readers(self) -> _Readers:
        from hygiene_tui.engine.monitor.readings import LiveReadings
        from hygiene_tui.engine.monitor.scanner import Scanner
        from hygiene_tui.engine.monitor.size_tracker import SizeTracker

        context, refresh = self._context, self._refresh
        scanner = Scanner(context, refresh, self._stopped, self._wake, self._publish)
        sizes = SizeTracker(context, refresh, scanner, self._stopped, lambda: self._published, self._publish)
        return _Readers(LiveReadings(context, refresh), scanner, sizes)

    def _begin(self) -> None:
        self._attempt("start", self._show_last_known)
        self._wake.wait()
        if self._stopped.is_set():
            return
        from hygiene_tui.engine.git_cache import GitCache
        from hygiene_tui.engine.services import service_units

        self._readers.scanner.inventory.git_cache = GitCache(self._context.scope, self._fresh)
        self._attempt("gauges", lambda: self._readers.readings.read_gauges(self._configured_folders()))
        self._is_live = True
        self._attempt("history", self._readers.readings.load_history)
        self._spawn("scan", self._scan, lambda: self._wake.wait(BEAT / 2))
        if service_units(self._context.scope):
            self._spawn("services", self._read_services, lambda: self._services_due.wait(60))
        else:
            threading.Thread(target=self._attempt, args=("hint", self._read_hint), daemon=True).start()
        self._stopped.wait(BEAT / 4)
        self._repeat("gauges", self._beat, lambda: self._stopped.wait(BEAT))

    def _configured_folders(self) -> list[str]:
        scope = self._context.scope
        roots = {os.path.abspath(root.path) for root in scope.config.roots}
        return disks.gauged_folders(scope, map(Root, roots))

    def _show_last_known(self) -> None:
        scope = self._context.scope
        mounts = scope.machine.read_mounts()
        volumes, warnings = disks.read_volumes(scope, mounts, self._configured_folders())
        if not self._fresh:
            self._remembered = last_rows.read(scope)
        rows = self._remembered
        scanned = disks.scanned_bytes(replace(rows, tasks=(), worktrees=()), mounts)
        self._published = Snapshot(
            now=self._context.clock(),
            volumes=disks.with_scanned_bytes(volumes, scanned, complete=False),
            found=rows,
            warnings=tuple(warnings),
            progress=(0, 0),
            remembered=frozenset(last_rows.paths_of(rows)),
            is_rescanning=True,
            mounts=mounts,
        )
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
        line = faults.explain(error)
        if not isinstance(error, HygieneError):
            line = f"the {name} failed: {line}"
        # An unexpected one stays: the next step may succeed only because it has nothing to do.
        key = name if faults.is_expected(error) else f"{name} crash"
        earlier = self._problems.get(key)
        self._problems[key] = line
        if line != earlier:
            with self._publishing:  # not by `_publish`, which may be what fails
                others = (warning for warning in self._published.warnings if warning != earlier)
                self._published = replace(self._published, warnings=(*others, line))
                self._post(self._published)

    def _beat(self) -> None:
        scope, readings = self._context.scope, self._readers.readings
        readings.read_gauges(
            [
                *disks.gauged_folders(
                    scope, self._readers.scanner.inventory.listing.roots or scope.config.roots
                ),
                *disks.by_disk(self._service_items),
            ]
        )
        readings.read_activity([*self._readers.scanner.suspects, *self._readers.sizes.suspects])
        self._readers.scanner.growing(writer.path for writer in readings.writers.writers)
        self._publish()
        self._is_awaited = self._is_awaited and self._readers.scanner.progress is not None
        if self._is_awaited:
            self._readers.sizes.preview()

    def _read_hint(self) -> None:
        from hygiene_tui.engine.services import containers_hint

        self._hint = containers_hint(self._context)

    def _read_services(self) -> None:
        from hygiene_tui.engine.services import service_items

        self._services_due.clear()
        try:
            self._service_items = tuple(service_items(self._context))
        except HygieneError:
            self._service_items = ()
            raise

    def _scan(self) -> None:
        self._wake.clear()
        self._readers.sizes.step()
        if self._readers.scanner.progress is None:
            self._readers.readings.read_costs(self._published)

    def _publish(self) -> None:
        with self._publishing:
            if self._is_live:
                self._published = self._snapshot()
            else:
                self._published = replace(self._published, period=self._period)
            if not self._stopped.is_set():
                self._post(self._published)

    def _snapshot(self) -> Snapshot:
        from hygiene_tui.engine import scan, session_costs

        readings, scanner, sizes = self._readers
        progress = scanner.progress
        found, unconfirmed = self._rows()
        problems = (scanner.file_events.problem, sizes.problem, *self._problems.copy().values())
        snapshot = scan.snapshot_of(
            self._context,
            replace(scanner.inventory.listing, mounts=readings.mounts),
            found,
            disks.with_scanned_bytes(readings.volumes, self._scanned_bytes, complete=progress is None),
            [*readings.warnings, *readings.pressure, *(problem for problem in problems if problem)],
        )
        snapshot = scan.with_writers(snapshot, readings.writers, readings.mounts)
        snapshot = session_costs.added_to(snapshot, readings.sessions, readings.costs)
        return replace(
            snapshot,
            usage=sizes.usage,
            period=self._period,
            is_rescanning=sizes.is_behind(readings.volumes),
            progress=progress,
            remembered=frozenset(last_rows.paths_of(unconfirmed)),
            memory=readings.memory,
            guarded=readings.guarded,
            hint=self._hint,
        )

    def _rows(self) -> tuple[ScanResult, ScanResult]:
        """Return all the rows to show, and those of them that are only remembered from the last visit."""
        found, unconfirmed = self._readers.scanner.found, _NOTHING
        if self._readers.scanner.progress is None:
            self._remembered = _NOTHING
        if self._remembered is not _NOTHING:
            unconfirmed = last_rows.unconfirmed(self._remembered, found)
        # The same ScanResult tells the screen that no table needs building again.
        if self._merged_from != (sources := (found, unconfirmed, self._service_items)):
            self._merged_from = sources
            self._merged = replace(
                found,
                tasks=found.tasks + unconfirmed.tasks,
                items=found.items + unconfirmed.items + self._service_items,
                worktrees=found.worktrees + unconfirmed.worktrees,
                sizes={**unconfirmed.sizes, **found.sizes},
            )
            self._scanned_bytes = disks.scanned_bytes(
                replace(self._merged, tasks=found.tasks, worktrees=found.worktrees),
                self._readers.readings.mounts,
            )
        return self._merged, unconfirmed
