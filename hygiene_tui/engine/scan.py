"""One whole look, for the headless commands."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.paths import within
from hygiene_tui.core.snapshot import Growth, ScanResult, Snapshot, Task
from hygiene_tui.engine import disks, runaways
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.memory import Memory
from hygiene_tui.engine.projects import owners
from hygiene_tui.engine.services import service_items
from hygiene_tui.store.guard import guard_file
from hygiene_tui.store.history import History, history_file, last_seen_file
from hygiene_tui.store.usage import runaways_file
from hygiene_tui.system import host
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.processes.pressure import pressure_warnings
from hygiene_tui.system.processes.sessions import SessionMeter, machine_memory
from hygiene_tui.system.processes.writers import WriterMeter
from hygiene_tui.system.volumes import read_mounts

OnScanProgress = Callable[[int, int, int], None]  # scan units done, scan units due, files seen
_METERING_SECONDS = 0.5  # the least time between two looks at a busy file


def scan(
    context: Context,
    progress: OnScanProgress | None = None,
    activity: bool = True,
    memory: Memory | None = None,
) -> Snapshot:
    """Return what a walk of the roots finds. `activity` adds writers, sessions and history.

    With a `memory`, only what has changed is read. That is for showing: a purge starts from a look without.
    """
    snapshot = _look(context, progress, activity, memory)
    if memory and memory.is_doubtful(snapshot.volumes):
        memory.forget()
        snapshot = _look(context, progress, activity, memory)
        memory.is_doubtful(snapshot.volumes)  # it notes what the next look is compared with
    if memory:
        memory.save(snapshot.found)
    return snapshot


def _look(
    context: Context, progress: OnScanProgress | None, activity: bool, memory: Memory | None
) -> Snapshot:
    scope, mounts = context.scope, read_mounts()
    inventory, writers = Inventory(context, memory), WriterMeter()
    inventory.relist(mounts)
    folders = disks.gauged_folders(scope, inventory.roots)
    if activity:
        disks.look_for_writers(writers, scope, mounts, disks.read_volumes(scope, mounts, folders)[0])
    started = time.monotonic()
    with _reporting(inventory, context, progress):
        # For a purge it is read last, so that it is as fresh as can be.
        index = host.Attempt(lambda: memory and inventory.scan_units and inventory.references(()))
        list(inventory.refresh(inventory.scan_units))
        index.ends_in(host.LONGEST)
    list(inventory.refresh(inventory.stray_worktrees()))
    found = inventory.findings(read_uses(), context.clock())
    warnings = []
    try:
        found = replace(found, items=(*found.items, *service_items(context)))
    except HygieneError as error:
        warnings.append(str(error))
    volumes, problems = disks.read_volumes(scope, mounts, [*folders, *disks.by_disk(found.items)])
    warnings += problems
    snapshot = Snapshot(context.clock(), inventory.roots, found=found, scanned=context.clock(), mounts=mounts)
    if activity:
        if writers.busy:
            time.sleep(max(0.0, started + _METERING_SECONDS - time.monotonic()))
        disks.look_for_writers(writers, scope, mounts, volumes)
        now, free = snapshot.now, {volume.mount: volume.free for volume in volumes}
        stored = history_file(scope.places.state)
        history = stored.try_update(lambda old: old.with_free(now, free).with_sizes(now, found.tasks))
        remember(context, found)
        seen_growing = runaways_file(scope.places.state).try_update(
            lambda old: runaways.updated(old, writers.writers, now)
        )
        volumes = disks.with_trends(volumes, history)
        warnings += filter(None, [stored.problem, *pressure_warnings().values()])
        snapshot = replace(
            snapshot,
            growth=growth_of(found.tasks, history, now),
            held_open=disks.held_open(writers, mounts),
            stopped_writers=runaways.stopped(seen_growing, writers.writers, volumes, mounts),
            writers=writers.writers,
            sessions=read_sessions(context, SessionMeter()),
            memory=machine_memory(),
            guarded=read_guarded(context),
        )
    return replace(
        snapshot,
        volumes=disks.with_scanned_bytes(volumes, disks.scanned_bytes(found, mounts), complete=True),
        warnings=(*inventory.warnings, *context.problems, *warnings),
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


def remember(context: Context, found: ScanResult) -> None:
    """Keep these sizes for the next first frame, beside those of other roots."""
    known = owners(found)
    fresh = [
        replace(task, size=known.sizes[task.key], owner=project.key)
        for project in known.found
        for task in project.tasks
        if not task.owner
    ]
    roots = {task.scan_unit.root.path for task in fresh}
    last_seen_file(context.scope.places.state).try_update(
        lambda old: [*fresh, *(task for task in old if task.scan_unit.root.path not in roots)]
    )
    context.journal.reserve()


def growth_of(tasks: Iterable[Task], history: History, now: float) -> tuple[tuple[str, Growth], ...]:
    return tuple((task.path, growth) for task in tasks if (growth := history.growth(task, now)))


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
