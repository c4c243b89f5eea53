"""The one way to remove anything: `apply` takes an approved plan and returns a report.

A purge, the guard, a run's clean-up, `shelve` and the `D` key all end here. `_remove_item` holds the last
checks, and `actions/delete.py` does the deleting.
"""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from hygiene_tui.actions import shortcut
from hygiene_tui.actions.delete import Deleter
from hygiene_tui.actions.lock import HeldLock, purge_lock
from hygiene_tui.actions.records import RemovalRecorder, result_for
from hygiene_tui.actions.run_work import RunWorkSaver
from hygiene_tui.actions.shelving import save
from hygiene_tui.core.facts.mounts import Mount
from hygiene_tui.core.facts.runs import RunState
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Verdict, reason_of
from hygiene_tui.core.policy import planning
from hygiene_tui.core.policy.decisions import freed_by_each, loss_category
from hygiene_tui.core.policy.processes import JobClaim, claimed
from hygiene_tui.core.report import (
    Act,
    Approval,
    Authority,
    FreeSpaceDelta,
    ItemResult,
    Outcome,
    Plan,
    Report,
)
from hygiene_tui.core.steps import Step
from hygiene_tui.engine import disks
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.recheck import Recheck
from hygiene_tui.engine.scan import list_roots
from hygiene_tui.kinds.table import kind_of
from hygiene_tui.store.shelves import shelves_folder
from hygiene_tui.system import host, macos
from hygiene_tui.system.git import git_command
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.writers import WriterMeter

OnProgress = Callable[[int, Item], None]  # how many are done, and what is next


def _steps_of_its_kind(item: Item) -> Sequence[Step]:
    return kind_of(item).steps(item)


@dataclass(frozen=True, slots=True)
class RemovalMethod:
    """How the items of one approval are judged again and removed."""

    recheck: Callable[[Item], Item | None]  # the item as it is judged now; None if it is gone
    steps: Callable[[Item], Sequence[Step]] = _steps_of_its_kind  # what is unproven is saved before these
    act: Act = Act.PURGE
    work_saver: RunWorkSaver = field(default_factory=lambda: RunWorkSaver(()))


def apply(
    context: Context,
    approval: Approval,
    progress: OnProgress | None = None,
    stop: threading.Event | None = None,
    *,
    method: RemovalMethod | None = None,
    lock: HeldLock | None = None,
) -> Report:
    """Remove each approved item that may still go, and return the journalled report.

    - `progress` is called before each item. Once `stop` is set, the rest is skipped.
    - `method` is for items that did not come from a scan of the roots.
    - `lock` is from a caller that has locked the items' roots already.

    Raises HygieneError, with nothing deleted, when another purge runs or the journal cannot be kept.
    """
    stop = stop or threading.Event()
    roots = [item.root.path for item in approval.plan.items]
    with nullcontext() if lock else purge_lock(context.scope.places.state, roots):
        if method:
            return _remove_all(context, approval, method, progress, stop)
        listing = list_roots(context, approval.age_limit)
        recheck = Recheck(context, listing.roots, listing.scan_units, listing.records, approval.age_limit)
        purge = RemovalMethod(recheck.fresh, work_saver=RunWorkSaver(listing.records.runs))
        report = _remove_all(context, approval, purge, progress, stop)
        _forget_ended_runs(context)
        if approval.by is not Authority.GUARD:
            context.note_ran("purge")
        return report


def _remove_all(
    context: Context,
    approval: Approval,
    method: RemovalMethod,
    progress: OnProgress | None,
    stop: threading.Event,
) -> Report:
    journal, plan = context.journal, approval.plan
    report = Report(os.urandom(6).hex(), context.clock(), approval.by, plan.estimate, act=method.act)
    recorder = RemovalRecorder(journal, report.id)
    save.remove_drafts(shelves_folder(journal.folder))
    if not plan.items:
        recorder.close_finished()
        return report

    journal.start(report)
    meter = _FreeSpaceMeter(context, plan)
    frees = freed_by_each(plan.items)
    results: list[ItemResult] = []
    for batch in planning.batches(plan.items):
        with recorder.batch(() if stop.is_set() else batch):
            for item in batch:
                if progress:
                    progress(len(results), item)
                result = _remove_item(context, item, approval.by, method, recorder, stop)
                if method.act is Act.PURGE:
                    result = replace(result, stake=loss_category(item), frees=frees[item.path])
                journal.end(report.id, result)
                results.append(result)
    recorder.close_finished()

    report = meter.added_to(replace(report, results=tuple(results)))
    if not journal.finish(report):
        note = f"not recorded: there is still no room for {journal.path}"
        report = replace(report, notes=(*report.notes, note))
    return report


def _remove_item(
    context: Context,
    item: Item,
    by: Authority,
    method: RemovalMethod,
    recorder: RemovalRecorder,
    stop: threading.Event,
) -> ItemResult:
    """Judge the item again, refuse whatever was not approved, and otherwise delete it."""
    if stop.is_set():
        return result_for(item, Outcome.SKIPPED, "the purge was stopped first")
    if out_of_reach := context.scope.machine.objections_to(item.path):
        return result_for(item, Outcome.SKIPPED, reason_of(out_of_reach))
    if item.verdict is not Verdict.PURGE and by is not Authority.PERSON:
        return result_for(item, Outcome.SKIPPED, item.reason)
    with git_command.interrupted_by(stop):
        fresh = method.recheck(item)
    if fresh and item.saving.declined:
        fresh = fresh.saving_less()
    refusal = planning.refusal(item, fresh, needs_proof=by is Authority.GUARD)
    if refusal or not fresh:
        return result_for(item, Outcome.SKIPPED, refusal)
    steps = method.steps(fresh)
    return Deleter(fresh, recorder, method.work_saver, context.workers).delete(steps, context.clock())


class _FreeSpaceMeter:
    """Measures what a removal does to the free space of its disks, and who else writes to them meanwhile."""

    def __init__(self, context: Context, plan: Plan) -> None:
        self._scope, self._plan = context.scope, plan
        self._mounts = context.scope.machine.read_mounts()
        self._before = self._free_space(self._mounts.holding(disk) for disk in disks.by_disk(plan.items))
        self._volumes, _ = disks.read_volumes(
            self._scope, self._mounts, [mount.path for mount in self._before]
        )
        self._writers = WriterMeter()
        self._find_writers()

    def added_to(self, report: Report) -> Report:
        """Return the report with the change on each disk, and with why that differs from the estimate."""
        after, estimate = self._free_space(self._before), self._plan.estimate
        deltas = tuple(FreeSpaceDelta(mount.path, self._before[mount], after[mount]) for mount in after)
        self._find_writers()
        notes = planning.about_virtual_machine(self._plan.items, report.results)
        notes += planning.why_df_differs(estimate, deltas, report.results, self._writers.writers)
        if not host.LINUX and sum(delta.freed for delta in deltas) < estimate.high - estimate.slack:
            for delta in deltas:
                if snapshots := macos.local_snapshots(delta.mount):
                    notes.append(planning.about_snapshots(delta.mount, len(snapshots)))
        return replace(report, deltas=deltas, notes=tuple(notes))

    def _free_space(self, mounts: Iterable[Mount]) -> dict[Mount, int]:
        free = {}
        for mount in mounts:
            with suppress(OSError):
                free[mount] = self._scope.machine.settled_free(mount)
        return free

    def _find_writers(self) -> None:
        disks.find_writers(self._writers, self._scope, self._mounts, self._volumes)


def _forget_ended_runs(context: Context) -> None:
    """Drop the record and the shortcut of each ended run whose scratch and processes are gone."""
    for run in context.runs():
        is_over = run.state in (RunState.ABANDONED, RunState.KEPT)
        is_mounted = os.path.isdir(os.path.dirname(run.folder))
        if is_over and is_mounted and not os.path.lexists(run.scratch):
            has_processes = bool(claimed(process_table.read_table(), JobClaim(run.id, known=run.processes)))
            shortcut.remove(run, still_named=has_processes)
            if not has_processes:
                context.run_records.forget(run)
