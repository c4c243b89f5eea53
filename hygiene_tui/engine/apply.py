"""From an approved plan to a report."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions import shortcut
from hygiene_tui.actions.delete import Deleter
from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.actions.records import result_for
from hygiene_tui.actions.salvage import RunWorkSaver
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.mounts import Mount, Mounts
from hygiene_tui.core.facts.runs import RunState
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Code, Verdict, keep
from hygiene_tui.core.paths import parent
from hygiene_tui.core.policy import planning
from hygiene_tui.core.policy.decisions import Stake, stake_of
from hygiene_tui.core.policy.processes import JobClaim, claimed
from hygiene_tui.core.policy.selection import Selection
from hygiene_tui.core.report import (
    Act,
    Approval,
    Authority,
    Estimate,
    FreeSpaceDelta,
    ItemResult,
    Outcome,
    Plan,
    Report,
)
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.core.steps import Step
from hygiene_tui.engine import disks
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.recheck import Recheck
from hygiene_tui.kinds.table import kind_of
from hygiene_tui.system import host, macos
from hygiene_tui.system.git import git_command
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.writers import WriterMeter
from hygiene_tui.system.volumes import read_mounts, settled_free

_SMALL_FOLDER = 20_000  # files that go in a fraction of a second
_RANK = {stake: rank for rank, stake in enumerate(Stake)}
OnProgress = Callable[[int, Item], None]  # how many are done, and what is next


@dataclass(frozen=True, slots=True)
class RemovalMethod:
    """How the items of one approval are judged again and removed. A purge asks each item's kind."""

    act: Act
    fresh: Callable[[Item], Item | None]  # the item as it is judged now; None if it is gone
    steps: Callable[[Item], Sequence[Step]]  # what is unproven is saved before these
    sees: Callable[[Item, str], bool] = lambda item, path: True  # as `Recheck.sees`


def apply_named(context: Context, plan: Plan, method: RemovalMethod) -> Report:
    """Remove what a person pointed at and confirmed, unless it was refused then. Raises as `apply` does.

    If `method.fresh` raises HygieneError, the item stays.
    """

    def fresh(item: Item) -> Item | None:
        try:
            now = method.fresh(item)
        except HygieneError as error:
            return item.objected_to(keep(Code.PROBE_FAILED, str(error)))
        return item if item.verdict is Verdict.KEEP else now

    approval, guarded = Approval(plan, Authority.PERSON), replace(method, fresh=fresh)
    with purge_lock(context.scope.places.state, [item.root.path for item in plan.items]):
        return _carry_out(context, approval, guarded, read_mounts(), salvage=RunWorkSaver(()))


def finish_leftover(context: Context, trash: str) -> None:
    """Delete the rest of a folder whose removal was interrupted, in a root or not, if nothing objects."""
    scan_unit = ScanUnit(Root(parent(trash), RootKind.TEMP), trash)
    with purge_lock(context.scope.places.state, [scan_unit.root.path]):
        recheck = Recheck(context, [scan_unit.root], [scan_unit], context.records())
        item = recheck.candidate(scan_unit, trash)
        if item and item.shape is Shape.LEFTOVER and item.verdict is Verdict.PURGE:
            approval = Approval(Plan((item,), Estimate(item.frees, item.size)), Authority.PERSON)
            carry_out(context, approval, recheck, read_mounts(), salvage=RunWorkSaver(()))


def apply(
    context: Context, approval: Approval, step: OnProgress | None = None, stop: threading.Event | None = None
) -> Report:
    """Purge the approved items and return the report.

    Raises HygieneError, with nothing deleted, when another purge runs or the journal cannot be kept.
    """
    roots = [item.root.path for item in approval.plan.items]
    with purge_lock(context.scope.places.state, roots):
        return apply_locked(context, approval, step, stop)


def apply_locked(
    context: Context, approval: Approval, step: OnProgress | None = None, stop: threading.Event | None = None
) -> Report:
    """As `apply`, for a caller that holds the lock on the items' roots."""
    inventory = Inventory(context)
    inventory.relist(read_mounts())
    recheck = Recheck(context, inventory.roots, inventory.scan_units, inventory.records)
    salvage = RunWorkSaver(inventory.records.runs)
    report = carry_out(context, approval, recheck, inventory.mounts, salvage=salvage, step=step, stop=stop)
    _forget_ended_runs(context)
    if approval.by != Authority.GUARD:
        context.note_ran("purge")
    return report


def carry_out(
    context: Context,
    approval: Approval,
    recheck: Recheck,
    mounts: Mounts,
    *,
    salvage: RunWorkSaver,
    step: OnProgress | None = None,
    stop: threading.Event | None = None,
) -> Report:
    """Purge the approved items and return the report. The caller holds the lock."""

    def fresh(item: Item) -> Item | None:
        found = recheck.fresh(item)
        return found.saving_less() if found and item.saving.declined else found

    method = RemovalMethod(Act.PURGE, fresh, lambda item: kind_of(item).steps(item), recheck.sees)
    return _carry_out(context, approval, method, mounts, salvage=salvage, step=step, stop=stop)


def _carry_out(
    context: Context,
    approval: Approval,
    method: RemovalMethod,
    mounts: Mounts,
    *,
    salvage: RunWorkSaver,
    step: OnProgress | None = None,
    stop: threading.Event | None = None,
) -> Report:
    journal, items = context.journal, approval.plan.items
    report = Report(os.urandom(6).hex(), context.clock(), approval.by, approval.plan.estimate, act=method.act)
    deleter = Deleter(journal, report.id, context.workers, salvage, context.clock)
    if not items:
        deleter.close_finished()
        return report
    journal.start(report)
    before = _free_space(map(mounts.holding, disks.by_disk(items)))
    writers = WriterMeter()
    volumes = disks.read_volumes(context.scope, mounts, (mount.path for mount in before))[0]
    disks.find_writers(writers, context.scope, mounts, volumes)
    results, selection = [], Selection(items)
    stakes = {item.path: stake_of(item) for item in items} if method.act is Act.PURGE else {}
    staked = sorted((item for item in items if item.path in stakes), key=lambda it: _RANK[stakes[it.path]])
    frees = {item.path: selection.add(item) for item in staked}
    for result in _results(approval, method, deleter, step, stop or threading.Event()):
        results.append(replace(result, stake=stakes.get(result.path, ""), frees=frees.get(result.path, 0)))
        journal.end(report.id, results[-1])
    deleter.close_finished()
    deltas = tuple(
        FreeSpaceDelta(mount.path, before[mount], free) for mount, free in _free_space(before).items()
    )
    disks.find_writers(writers, context.scope, mounts, volumes)
    whole = [result for result in results if result.outcome is not Outcome.EMPTIED]
    notes = planning.delays(items, results)
    notes += planning.explain(report.estimate, deltas, whole, writers.writers)
    if not host.LINUX and sum(delta.freed for delta in deltas) < report.estimate.high - report.estimate.slack:
        counts = ((delta.mount, len(macos.local_snapshots(delta.mount) or ())) for delta in deltas)
        notes += (planning.about_snapshots(mount, count) for mount, count in counts if count)
    report = replace(report, results=tuple(results), deltas=deltas, notes=tuple(notes))
    if not journal.finish(report):
        report = replace(report, notes=(*notes, f"not recorded: there is still no room for {journal.path}"))
    return report


def _results(
    approval: Approval,
    method: RemovalMethod,
    deleter: Deleter,
    step: OnProgress | None,
    stop: threading.Event,
) -> Iterator[ItemResult]:
    """Yield a result for each item, in order. The next is rechecked while a small folder is emptied."""
    emptying: list[tuple[Item, Future[ItemResult]]] = []
    done = itertools.count()

    def settled() -> Iterator[ItemResult]:
        while emptying:
            yield emptying.pop()[1].result()

    with ThreadPoolExecutor(1, "empty") as background:
        for batch in planning.batches(approval.plan.items):
            if any(len(batch) > 1 or _must_wait(batch[0], earlier, method) for earlier, _ in emptying):
                yield from settled()
            with deleter.batch(() if stop.is_set() else batch):
                for item in batch:
                    if step:
                        step(next(done), item)
                    outcome = _recheck_and_delete(item, approval, method, deleter, stop)
                    yield from settled()
                    if isinstance(outcome, ItemResult):
                        yield outcome
                    else:
                        emptying.append((item, background.submit(outcome)))
        yield from settled()


def _must_wait(item: Item, emptying: Item, method: RemovalMethod) -> bool:
    """Return whether the item's recheck would be stale or disturbed while `emptying` still goes."""
    return emptying.files > _SMALL_FOLDER or bool(emptying.worktrees) or method.sees(item, emptying.path)


def _recheck_and_delete(
    item: Item, approval: Approval, method: RemovalMethod, deleter: Deleter, stop: threading.Event
) -> ItemResult | Callable[[], ItemResult]:
    """The one way that an item goes: judge it again, refuse what was not approved, take its steps."""
    if stop.is_set():
        return result_for(item, Outcome.SKIPPED, "the purge was stopped first")
    if item.verdict is not Verdict.PURGE and approval.by != Authority.PERSON:
        return result_for(item, Outcome.SKIPPED, item.reason)
    with git_command.interrupted_by(stop):
        fresh = method.fresh(item)
    refusal = planning.refusal(item, fresh, needs_proof=approval.by == Authority.GUARD)
    return (
        result_for(item, Outcome.SKIPPED, refusal)
        if refusal or not fresh
        else deleter.delete(fresh, method.steps(fresh))
    )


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
        if over and reachable and not os.path.lexists(run.scratch):
            alive = bool(claimed(process_table.read_table(), JobClaim(run.id, known=run.processes)))
            shortcut.remove(run, still_named=alive)
            if not alive:
                context.run_records.forget(run)
