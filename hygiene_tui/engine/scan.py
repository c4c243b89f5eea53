"""The one way to scan: `scan` walks the roots and returns a `Snapshot`; `list_roots` walks nothing.

`with_usage` and `with_sessions` add the rest of the disks, and the agents' sessions, to a snapshot.
"""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.processes import Uses
from hygiene_tui.core.facts.references import References
from hygiene_tui.core.facts.runs import RunState
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.walk import ScanUnit, UnitFacts
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit, World
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.roots import Root
from hygiene_tui.core.snapshot import Listing, ScanResult, Snapshot
from hygiene_tui.engine import disks, session_costs
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.git_cache import GitCache
from hygiene_tui.engine.inventory import Inventory, ReferenceReader
from hygiene_tui.engine.scope import as_declared
from hygiene_tui.engine.services import service_items
from hygiene_tui.engine.usage import UsageReader
from hygiene_tui.store.state_files import guard_file
from hygiene_tui.system import host
from hygiene_tui.system.processes.agent_activity import read_agent_activity
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.processes.resources import machine_memory, pressure_warnings
from hygiene_tui.system.processes.sessions import SessionMeter
from hygiene_tui.system.processes.writers import WriterMeter

OnScanProgress = Callable[[int, int, int], None]  # scan units done, scan units due, files seen
ChooseUnits = Callable[[Listing], Iterable[ScanUnit]]
_METERING_SECONDS = 0.5  # the least time between two readings of a busy file


def list_roots(context: Context, age_limit: AgeLimit = AS_CONFIGURED) -> Listing:
    """Return the roots as they are now, and their scan units. Nothing is walked.

    Give it the scan's `age_limit`, which decides whether some caches are listed whole or in parts.
    """
    return Inventory(context, age_limit=age_limit).relist()


def scan(
    context: Context,
    progress: OnScanProgress | None = None,
    git_cache: GitCache | None = None,
    *,
    only: ChooseUnits | None = None,
    age_limit: AgeLimit = AS_CONFIGURED,
    extra_roots: Sequence[Root] = (),
    without_pids: Collection[int] = (),
    keep_nested: bool = False,
) -> Snapshot:
    """Walk the roots, judge what is in them, and return the result.

    - `git_cache` is for a scan that is only shown: a purge starts without one.
    - `only` chooses the scan units to walk, which need not be among those listed. Such a scan
      leaves out the container engines, the worktrees outside every root, and the volumes.
    - `extra_roots` are scanned beside the configured ones, as owned roots.
    - `without_pids` are processes that are taken to have ended.
    - `keep_nested` keeps the items inside one that goes anyway, and applies no budget.
    """
    inventory = Inventory(context, git_cache, as_declared(context.scope, extra_roots), age_limit)
    listing = inventory.relist()
    if only:
        inventory.walk(list(dict.fromkeys(only(listing))))
    else:
        with _reporting(inventory, context, progress):
            _walk_everything(inventory)
    world = _read_world(context, listing, age_limit, without_pids)
    found = inventory.judged(world, keep_nested)
    snapshot = (
        snapshot_of(context, listing, found) if only else _whole_snapshot(context, listing, found, age_limit)
    )
    if git_cache:
        git_cache.save()
    return replace(snapshot, world=world)


def touching(paths: Iterable[str], also: Iterable[ScanUnit] = ()) -> ChooseUnits:
    """For `scan(only=...)`: the scan units that hold the paths or lie in them, and those in `also`."""
    wanted = PathSet(paths)
    return lambda listing: [*(unit for unit in listing.scan_units if wanted.touching(unit.path)), *also]


def read_references(
    context: Context, listing: Listing, facts: Iterable[UnitFacts], closely: Iterable[str] = ()
) -> References:
    """Return what names which path, in the listed projects and in the checkouts of these `facts`.

    The folders in `closely` are searched in more depth.
    """
    return ReferenceReader(context).read(listing, facts, closely)


@dataclass(frozen=True, slots=True)
class Forecast:
    """One walk, judged twice as if no process used anything."""

    listing: Listing
    facts: Sequence[UnitFacts]
    today: ScanResult
    later: ScanResult  # as if every run had been abandoned too


def forecast(
    context: Context, seconds: float, watched: Sequence[Root] = (), cancel: threading.Event | None = None
) -> Forecast:
    """Return what would be left to purge in `seconds` if all work stopped now.

    The `watched` roots are scanned besides the scope's.
    """
    now, inventory = context.clock(), Inventory(context, extra_roots=watched)
    listing = inventory.relist()
    inventory.walk(listing.scan_units, cancel)
    inventory.walk(inventory.stray_worktrees(), cancel)
    today = listing.world(now, Uses())
    abandoned = tuple(replace(run, state=RunState.ABANDONED) for run in listing.records.runs)
    later = replace(today, now=now + seconds, records=replace(listing.records, runs=abandoned))
    return Forecast(listing, list(inventory.facts.values()), inventory.judged(today), inventory.judged(later))


def snapshot_of(
    context: Context,
    listing: Listing,
    found: ScanResult,
    volumes: Sequence[Volume] = (),
    warnings: Iterable[str] = (),
) -> Snapshot:
    """Assemble a snapshot, for a command or for the monitor. The `with_` functions add to it."""
    return Snapshot(
        now=context.clock(),
        roots=listing.roots,
        volumes=tuple(volumes),
        found=found,
        warnings=tuple(dict.fromkeys([*listing.warnings, *context.problems, *warnings])),
        mounts=listing.mounts,
    )


def with_writers(snapshot: Snapshot, meter: WriterMeter, mounts: Mounts) -> Snapshot:
    """Return the snapshot with the growing files, and the deleted ones that are still open."""
    held_open = (replace(file, mount=mounts.filesystem(file.path).path) for file in meter.held_open)
    return replace(snapshot, writers=meter.writers, held_open=tuple(held_open))


def with_usage(context: Context, snapshot: Snapshot, whole: bool, seconds: float = math.inf) -> Snapshot:
    """Return the snapshot with each disk's tree of sizes, its change, trend and writers. Record it.

    `whole` takes in the home and temp folders. The walks outside the scan units stop after `seconds`.
    """
    scope, deadline = context.scope, time.monotonic() + seconds
    mounts = snapshot.mounts or scope.machine.read_mounts()
    reader, meter = UsageReader(context, whole), WriterMeter()
    list(reader.walk(reader.plan(snapshot, mounts), snapshot, mounts, lambda: time.monotonic() > deadline))
    volumes = [disks.read_again(scope, mounts, volume) for volume in snapshot.volumes]
    now = context.clock()
    volumes = disks.with_trends(volumes, reader.store.free_space(), now)
    # A log may be opened only for each line, so the big files that were just written are metered too.
    suspects = reader.just_written(snapshot)
    disks.find_writers(meter, scope, mounts, volumes, suspects)
    if meter.busy or suspects:
        time.sleep(_METERING_SECONDS)
        disks.find_writers(meter, scope, mounts, volumes, suspects)
    snapshot = with_writers(replace(snapshot, now=now, volumes=tuple(volumes)), meter, mounts)
    snapshot = replace(snapshot, usage=reader.usage(snapshot, mounts))
    reader.record(snapshot)
    reader.store.add_free_space({volume.mount: volume.samples[-1:] for volume in volumes}, now)
    context.journal.reserve()
    if reader.store.problem:
        snapshot = replace(snapshot, warnings=(*snapshot.warnings, reader.store.problem))
    return replace(snapshot, stopped_writers=reader.stopped_writers(snapshot))


def with_sessions(context: Context, snapshot: Snapshot) -> Snapshot:
    """Return the snapshot with the sessions and their costs, and what else is known of the machine."""
    sessions = read_sessions(context, SessionMeter())
    costs = session_costs.update(context, sessions, snapshot.period, snapshot.found)
    return replace(
        session_costs.added_to(snapshot, sessions, costs),
        memory=machine_memory(),
        guarded=read_guarded(context),
        warnings=(*snapshot.warnings, *read_pressure(context)),
    )


def read_guarded(context: Context) -> tuple[float, int, int]:
    """Return when the guard last deleted, the bytes that it freed, and the number of items."""
    last = guard_file(context.scope.places.state).read_or_empty()
    return last.time, last.freed, last.items


def read_sessions(context: Context, meter: SessionMeter) -> tuple[Session, ...]:
    sessions = meter.sample(context.runs(), context.scope.places)
    return tuple(session for session in sessions if context.scope.machine.reaches(session.folder))


def read_pressure(context: Context) -> list[str]:
    """Return a warning for each of the kernel's resources that is running out."""
    return list(pressure_warnings().values()) if context.scope.machine.has_services else []


def _walk_everything(inventory: Inventory) -> None:
    listing = inventory.listing

    def read_references_early() -> None:
        # For a purge, which has no cache, they are read last, so that they are as fresh as can be.
        if inventory.git_cache and listing.scan_units:
            inventory.references.read(listing, ())

    references = host.BackgroundCall(read_references_early)
    inventory.walk(listing.scan_units)
    references.ends_in(host.LONGEST)
    inventory.walk(inventory.stray_worktrees())


def _read_world(
    context: Context, listing: Listing, age_limit: AgeLimit, without_pids: Collection[int]
) -> World:
    uses, agents = read_uses(), listing.agents
    if without_pids:
        uses = Uses((use for use in uses.every if use.pid not in without_pids), uses.error)
        agents = read_agent_activity(context.scope.places, listing.mounts, without_pids)
    return replace(listing.world(context.clock(), uses), agents=agents, age_limit=age_limit)


def _whole_snapshot(context: Context, listing: Listing, found: ScanResult, age_limit: AgeLimit) -> Snapshot:
    """Return a snapshot that also has the container engines' items, and the volumes."""
    scope, warnings = context.scope, []
    try:
        found = replace(found, items=(*found.items, *service_items(context, age_limit)))
    except HygieneError as error:
        warnings.append(str(error))
    folders = [*disks.gauged_folders(scope, listing.roots), *disks.by_disk(found.items)]
    volumes, problems = disks.read_volumes(scope, listing.mounts, folders)
    scanned = disks.with_scanned_bytes(volumes, disks.scanned_bytes(found, listing.mounts), complete=True)
    return snapshot_of(context, listing, found, scanned, [*warnings, *problems])


@contextmanager
def _reporting(inventory: Inventory, context: Context, progress: OnScanProgress | None) -> Iterator[None]:
    """Call `progress` from a thread while the block runs, since one huge task gives no other sign of life."""
    done = threading.Event()

    def report() -> None:
        while progress and not done.wait(0.1):
            due = len(inventory.listing.scan_units)
            progress(min(due, len(inventory.facts)), due, context.workers.files_seen)

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
