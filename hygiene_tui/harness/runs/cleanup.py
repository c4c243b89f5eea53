"""Delete a run's scratch when the run ends, as a purge would, and describe whatever is left."""

import os
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.actions import shortcut
from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.actions.run_work import RunWorkSaver
from hygiene_tui.actions.worktrees import unregister
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.runs import Run, RunState
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.objection import Objection
from hygiene_tui.core.paths import within
from hygiene_tui.core.report import Approval, Authority, Estimate, ItemResult, Outcome, Plan
from hygiene_tui.core.roots import RootContents, runs_root
from hygiene_tui.engine.apply import RemovalMethod, apply
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.recheck import Recheck
from hygiene_tui.harness.runs.receipts import Residue
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.request import WalkRequest
from hygiene_tui.system.walk.trees import walk_tree

_LATER = "fix that; the dashboard then offers it, and `hygiene purge` takes it after 2 d"


def size_of(context: Context, folder: str) -> int:
    mounts = frozenset(read_mounts().paths.below(folder))
    return walk_tree(WalkRequest(folder, mounts=mounts), context.workers).top.size


def delete_scratch(context: Context, run: Run, work_saver: RunWorkSaver) -> list[Residue]:
    """Delete the run's scratch, and return what is left of it."""
    try:
        result = _purge(context, run, work_saver)
    except HygieneError as error:
        result = ItemResult(run.scratch, "", 0, Outcome.SKIPPED, str(error))
    if result and result.outcome is Outcome.FAILED:
        size = size_of(context, run.folder) - size_of(context, run.evidence)
        return [Residue("scratch", run.scratch, run.user, result.detail, size, _LATER)]
    if os.path.lexists(run.scratch):
        why, remedy = "it is no longer a folder", "remove it by hand"
        if result:
            why, remedy = result.detail or "something made it again", _LATER
        return [Residue("scratch", run.scratch, run.user, why, size_of(context, run.scratch), remedy)]
    if problem := _unregister_deleted(run, context.scope.places.cwd, work_saver):
        return [Residue("registration", run.scratch, run.user, problem, 0, "unlock and remove it with git")]
    return []


def delete_inner_scratch(context: Context, outer: Run, work_saver: RunWorkSaver) -> list[Residue]:
    """Delete the scratch of inner runs whose wrappers were killed, and return what is left."""
    found = []
    for run in context.runs():
        if outer.id not in run.around or run.state is not RunState.ABANDONED:
            continue
        work_saver.include(run)
        if run.keep_on_failure:
            keep_evidence(run, work_saver)
            with suppress(HygieneError):
                context.run_records.save(replace(run, state=RunState.KEPT))
        elif left := delete_scratch(context, replace(run, state=RunState.ENDING), work_saver):
            found += left
        else:
            context.run_records.forget(run)
        shortcut.remove(run)
    return found


def keep_evidence(run: Run, work_saver: RunWorkSaver) -> None:
    """Copy out what the evidence links to in scratch. A failure is tried again before any deletion."""
    with suppress(HygieneError):
        work_saver.keep_evidence(run)


def dangling_link_residue(work_saver: RunWorkSaver, user: str) -> list[Residue]:
    remedy = "write the file itself to $HYGIENE_EVIDENCE"
    return [
        Residue("dangling link", link, user, f"it points at {target}, which was scratch", 0, remedy)
        for link, target in work_saver.dangling.items()
        if not os.path.lexists(target)
    ]


def process_residue(process: Process, spared_for: Objection | None = None) -> Residue:
    owner, memory = process_table.owner_and_memory(process.pid)
    if spared_for:
        what, why, remedy = "shared server", spared_for.text, f"when they are done, `kill {process.pid}`"
    else:
        what, why = "process", "it outlived SIGKILL, or we may not signal it"
        remedy = f"as that user, `kill -9 {process.pid}`"
    return Residue(f"{what} {process.name}", f"pid {process.pid}", owner, why, memory, remedy)


def _purge(context: Context, run: Run, work_saver: RunWorkSaver) -> ItemResult | None:
    """Delete the scratch, and what a killed wrapper left half-deleted. Return the worst result."""
    scan_unit = ScanUnit(runs_root(run.folder, RootContents.ONE_TASK), run.folder)
    # Only its own folder is locked, so that runs end side by side, and during a purge.
    with purge_lock(None, [run.folder]) as lock:
        records = context.records()
        recheck = Recheck(context, [scan_unit.root], [scan_unit], records, ending=run)
        unfinished = [removal.trash for removal in records.unfinished_removals if removal.path == run.scratch]
        candidates = [recheck.item_at(scan_unit, path) for path in (*unfinished, run.scratch)]
        items = tuple(item for item in candidates if item)
        if not items:
            return None
        size, linked = sum(item.size for item in items), sum(item.footprint.linked for item in items)
        approval = Approval(Plan(items, Estimate(size - linked, size)), Authority.RUN)
        method = RemovalMethod(recheck.fresh, work_saver=work_saver)
        report = apply(context, approval, method=method, lock=lock)
        return min(report.results, key=lambda result: result.outcome is Outcome.DELETED)


def _unregister_deleted(run: Run, cwd: str, work_saver: RunWorkSaver) -> str:
    """Unregister worktrees that the job deleted or moved without telling git. Return any problem."""
    common_dirs, problems = set(work_saver.repositories), []
    if checkout := git_files.checkout_around(cwd):
        common_dirs.add(git_files.git_dirs(checkout)[1])
    for common_dir in sorted(common_dirs):
        for path, git_dir in git_files.registered_worktrees(common_dir).items():
            if within(path, run.scratch):
                try:
                    work_saver.pin(path, git_dir, common_dir)
                    problems.append(unregister(path, common_dir))
                except HygieneError as error:
                    problems.append(str(error))
    return "; ".join(problem for problem in problems if problem)
