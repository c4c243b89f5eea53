"""From a choice to a plan, and from an approved plan to a report."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.actions.delete import Deleter, result_for
from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.core import planning
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts import RunState
from hygiene_tui.core.model import (
    Approval,
    Delta,
    Estimate,
    Item,
    Outcome,
    Plan,
    Report,
    Result,
    Snapshot,
    Verdict,
    outermost,
)
from hygiene_tui.engine import disks
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.recheck import Recheck
from hygiene_tui.probes import containers, extents, processes
from hygiene_tui.probes.volumes import Mount, Mounts, read_mounts, settled_free
from hygiene_tui.probes.writers import WriterMeter

Step = Callable[[int, Item], None]  # how many are done, and what is next


def plan(
    context: Context, chosen: Iterable[Item], every: Sequence[Item], cancel: threading.Event | None = None
) -> Plan:
    items = planning.in_order(chosen, every)
    counted = outermost(items)
    # An image's layers may serve other images.
    estimate = Estimate(high=sum(item.size for item in counted if not item.area))
    for mount, group in disks.by_filesystem(counted, read_mounts()).items():
        estimate += _estimate(context, mount, group, cancel)
    return Plan(items, estimate)


def _estimate(context: Context, mount: Mount, items: list[Item], cancel: threading.Event | None) -> Estimate:
    simple = mount.fstype in extents.NEVER_SHARES
    unsure = [item for item in items if item.linked or not simple]
    sure = sum(item.size for item in items if not item.linked and simple)
    try:
        measured = extents.measure([item.path for item in unsure], mount.fstype, context.workers, cancel)
    except OSError:
        measured = Estimate(high=sum(item.size for item in unsure), up_to=True)
    return Estimate(sure, sure) + measured


def to_reach(snapshot: Snapshot, free: int | None, unattended: bool = False) -> list[Item]:
    """The least disruptive items that bring each disk to `free` bytes; by default, back to green."""
    items = [item for item in snapshot.found.items if item.verdict is Verdict.PURGE or not unattended]
    groups = {mount.path: group for mount, group in disks.by_filesystem(items, read_mounts()).items()}
    return [
        item
        for mount, needed in _needs(snapshot, free).items()
        for item in planning.least_disruptive(groups.get(mount, []), needed)
    ]


def _needs(snapshot: Snapshot, free: int | None) -> dict[str, int]:
    """A figure is meant for the disks that hold the roots; green is for every gauge."""
    if free is None:
        return {volume.mount: volume.low - volume.free for volume in snapshot.volumes}
    mounts = read_mounts()
    rooted = {mounts.filesystem(root.path).path for root in snapshot.roots}
    return {it.mount: free - it.free for it in snapshot.volumes if it.mount in rooted or not rooted}


def shortfalls(
    snapshot: Snapshot, items: Sequence[Item], estimate: Estimate, free: int | None
) -> dict[str, int]:
    """For each disk that the plan may leave under the goal, by how much."""
    groups = disks.by_filesystem(outermost(items), read_mounts())
    gains = {mount.path: sum(map(planning.sure_to_free, group)) for mount, group in groups.items()}
    if len(gains) == 1 and not estimate.up_to:
        gains = dict.fromkeys(gains, estimate.low)
    missing = {mount: needed - gains.get(mount, 0) for mount, needed in _needs(snapshot, free).items()}
    return {mount: short for mount, short in missing.items() if short > 0}


def apply(
    context: Context, approval: Approval, step: Step | None = None, stop: threading.Event | None = None
) -> Report:
    """Raises HygieneError, with nothing deleted, when another purge runs or the journal cannot be kept."""
    roots = [item.area.root.path for item in approval.plan.items if item.area]
    with purge_lock(context.scope.places.state, roots):
        inventory = Inventory(context)
        inventory.relist(read_mounts())
        recheck = Recheck(context, inventory.roots, inventory.areas, inventory.claims)
        report = carry_out(context, approval, recheck, inventory.mounts, step, stop)
        _forget_ended_runs(context)
        context.note_ran("purge")
        return report


def carry_out(
    context: Context,
    approval: Approval,
    recheck: Recheck,
    mounts: Mounts,
    step: Step | None = None,
    stop: threading.Event | None = None,
) -> Report:
    """The caller holds the lock."""
    journal, items = context.journal, approval.plan.items
    report = Report(os.urandom(6).hex(), context.clock(), approval.by, approval.plan.estimate)
    deleter = Deleter(journal, report.id)
    if not items:
        deleter.close_finished()
        return report
    journal.start(report)
    before = _free_space(_filesystems(items, mounts))
    writers = WriterMeter()
    volumes = disks.read_volumes(context.scope, mounts, (mount.path for mount in before))[0]
    disks.look_for_writers(writers, context.scope, mounts, volumes)
    results: list[Result] = []
    for done, item in enumerate(items):
        if step:
            step(done, item)
        if stop and stop.is_set():
            results.append(result_for(item, Outcome.SKIPPED, "the purge was stopped first"))
        else:
            results.append(_one(item, approval, recheck, deleter))
        journal.end(report.id, results[-1])
    deleter.close_finished()
    deltas = tuple(Delta(mount.path, before[mount], free) for mount, free in _free_space(before).items())
    disks.look_for_writers(writers, context.scope, mounts, volumes)
    notes = planning.explain(report.estimate, deltas, results, writers.writers)
    report = replace(report, results=tuple(results), deltas=deltas, notes=tuple(notes))
    if not journal.finish(report):
        report = replace(report, notes=(*notes, f"not recorded: there is still no room for {journal.path}"))
    return report


def _one(item: Item, approval: Approval, recheck: Recheck, deleter: Deleter) -> Result:
    if item.verdict is not Verdict.PURGE and approval.by != "person":
        return result_for(item, Outcome.SKIPPED, item.reason)
    fresh = recheck.fresh(item)
    refusal = planning.refusal(item, fresh)
    return result_for(item, Outcome.SKIPPED, refusal) if refusal or not fresh else deleter.delete(fresh)


def _filesystems(items: Sequence[Item], mounts: Mounts) -> list[Mount]:
    found = list(disks.by_filesystem(items, mounts))
    if not all(item.area for item in items):
        with suppress(HygieneError):
            found += map(mounts.filesystem, filter(None, [containers.storage_folder()]))
    return found


def _free_space(filesystems: Iterable[Mount]) -> dict[Mount, int]:
    free = {}
    for mount in filesystems:
        with suppress(OSError):
            free[mount] = settled_free(mount)
    return free


def _forget_ended_runs(context: Context) -> None:
    for run in context.runs():
        over = run.state in (RunState.ABANDONED, RunState.KEPT)
        reachable = os.path.isdir(os.path.dirname(run.folder))
        if (
            over
            and reachable
            and not os.path.lexists(run.scratch)
            and not processes.family(run.processes, run.id)
        ):
            context.run_records.forget(run)
