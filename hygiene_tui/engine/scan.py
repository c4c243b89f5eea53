"""One whole scan, for the headless commands."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item
from hygiene_tui.core.paths import PathSet, within
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine import disks, session_costs
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.git_cache import GitCache
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.services import service_items
from hygiene_tui.engine.usage import UsageReader
from hygiene_tui.store.guard import guard_file
from hygiene_tui.system import host
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.processes.pressure import pressure_warnings
from hygiene_tui.system.processes.sessions import SessionMeter, machine_memory
from hygiene_tui.system.processes.writers import WriterMeter
from hygiene_tui.system.volumes import read_mounts

OnScanProgress = Callable[[int, int, int], None]  # scan units done, scan units due, files seen
_METERING_SECONDS = 0.5  # the least time between two readings of a busy file


def scan(
    context: Context, progress: OnScanProgress | None = None, git_cache: GitCache | None = None
) -> Snapshot:
    """Return what a walk of the roots finds. A `git_cache` is for showing: a purge starts without one."""
    scope, mounts = context.scope, read_mounts()
    inventory = Inventory(context, git_cache)
    inventory.relist(mounts)
    with _reporting(inventory, context, progress):
        # For a purge it is read last, so that it is as fresh as can be.
        index = host.BackgroundCall(lambda: git_cache and inventory.scan_units and inventory.references(()))
        list(inventory.refresh(inventory.scan_units))
        index.ends_in(host.LONGEST)
    list(inventory.refresh(inventory.stray_worktrees()))
    found = inventory.findings(read_uses(), context.clock())
    warnings = [*inventory.warnings, *context.problems]
    try:
        found = replace(found, items=(*found.items, *service_items(context)))
    except HygieneError as error:
        warnings.append(str(error))
    folders = [*disks.gauged_folders(scope, inventory.roots), *disks.by_disk(found.items)]
    volumes, problems = disks.read_volumes(scope, mounts, folders)
    if git_cache:
        git_cache.save()
    return Snapshot(
        now=context.clock(),
        roots=inventory.roots,
        volumes=disks.with_scanned_bytes(volumes, disks.scanned_bytes(found, mounts), complete=True),
        found=found,
        warnings=(*warnings, *problems),
        mounts=mounts,
    )


def scan_only(context: Context, paths: Sequence[str], also: Sequence[ScanUnit] = ()) -> Sequence[Item]:
    """Return the items of the scan units that hold the paths or lie in them, and of those in `also`."""
    inventory, wanted = Inventory(context), PathSet(paths)
    inventory.relist(read_mounts())
    units = [unit for unit in inventory.scan_units if wanted.touching(unit.path)]
    list(inventory.refresh(list(dict.fromkeys([*units, *also]))))
    return inventory.findings(read_uses(), context.clock()).items


def with_usage(context: Context, snapshot: Snapshot, whole: bool, seconds: float = math.inf) -> Snapshot:
    """Return the snapshot with each disk's tree of sizes, its change, trend and writers. Record it.

    `whole` takes in the home and temp folders. The walks outside the scan units stop after `seconds`.
    """
    scope, mounts, deadline = context.scope, snapshot.mounts or read_mounts(), time.monotonic() + seconds
    reader, meter = UsageReader(context, whole), WriterMeter()
    list(reader.walk(reader.plan(snapshot, mounts), snapshot, mounts, lambda: time.monotonic() > deadline))
    volumes, now = [disks.read_again(scope, mounts, volume) for volume in snapshot.volumes], context.clock()
    volumes = disks.with_trends(volumes, reader.store.free_space(), now)
    # A log may be opened only for each line, so the big files that were just written are metered too.
    suspects = reader.just_written(snapshot)
    disks.find_writers(meter, scope, mounts, volumes, suspects)
    if meter.busy or suspects:
        time.sleep(_METERING_SECONDS)
        disks.find_writers(meter, scope, mounts, volumes, suspects)
    snapshot = replace(
        snapshot,
        now=now,
        volumes=tuple(volumes),
        writers=meter.writers,
        held_open=disks.held_open(meter, mounts),
    )
    snapshot = replace(snapshot, usage=reader.usage(snapshot, mounts))
    reader.record(snapshot)
    reader.store.add_free_space({volume.mount: volume.samples[-1:] for volume in volumes}, now)
    context.journal.reserve()
    warnings = (*snapshot.warnings, *filter(None, [reader.store.problem]))
    return replace(snapshot, stopped_writers=reader.stopped_writers(snapshot), warnings=warnings)


def with_sessions(context: Context, snapshot: Snapshot) -> Snapshot:
    """Return the snapshot with the sessions and their costs, and what else is known of the machine."""
    sessions = read_sessions(context, SessionMeter())
    costs = session_costs.update(context, sessions, snapshot.period, snapshot.found)
    return replace(
        snapshot,
        sessions=session_costs.with_costs(sessions, costs),
        past_sessions=session_costs.past(sessions, costs),
        memory=machine_memory(),
        guarded=read_guarded(context),
        warnings=(*snapshot.warnings, *pressure_warnings().values()),
    )


@contextmanager
def _reporting(inventory: Inventory, context: Context, progress: OnScanProgress | None) -> Iterator[None]:
    """Call `progress` from a thread while the block runs, since one huge task gives no other sign of life."""
    done = threading.Event()

    def report() -> None:
        while progress and not done.wait(0.1):
            progress(len(inventory.facts), len(inventory.scan_units), context.workers.files_seen)

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def read_guarded(context: Context) -> tuple[float, int, int]:
    last = guard_file(context.scope.places.state).read_or_empty()
    return last.time, last.freed, last.items


def read_sessions(context: Context, meter: SessionMeter) -> tuple[Session, ...]:
    confined_to = context.scope.confined_to
    return tuple(
        each
        for each in meter.look(context.runs(), context.scope.places)
        if not confined_to or within(each.folder, confined_to)
    )
