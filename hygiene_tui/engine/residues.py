"""Delete a run's scratch by the purge's own path, and describe whatever is left."""

import os

from hygiene_tui.actions.delete import unregister
from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.core.config import Root
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts import Area
from hygiene_tui.core.model import Approval, Estimate, Outcome, Plan, Result
from hygiene_tui.core.paths import within
from hygiene_tui.core.receipts import Residue
from hygiene_tui.core.runs import ProcessId, Run
from hygiene_tui.engine import purge
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.recheck import Recheck
from hygiene_tui.probes import git_files, processes
from hygiene_tui.probes.tally import Spec
from hygiene_tui.probes.trees import walk_tree
from hygiene_tui.probes.volumes import read_mounts

_LATER = "mend that; the dashboard then offers it, and `hygiene purge` takes it after 2 d"


def size_of(context: Context, folder: str) -> int:
    mounts = frozenset(read_mounts().paths.below(folder))
    return walk_tree(Spec(folder, mounts=mounts), context.workers).top.size


def delete_scratch(context: Context, run: Run) -> list[Residue]:
    try:
        result = _purge(context, run)
    except HygieneError as error:
        result = Result(run.scratch, "", 0, Outcome.SKIPPED, str(error))
    if result and result.outcome is Outcome.FAILED:
        size = size_of(context, run.folder) - size_of(context, run.evidence)
        return [Residue("scratch", run.scratch, run.user, result.detail, size, _LATER)]
    if os.path.lexists(run.scratch):
        why, remedy = (
            (result.detail or "something made it again", _LATER)
            if result
            else ("it is no longer a folder", "remove it by hand")
        )
        return [Residue("scratch", run.scratch, run.user, why, size_of(context, run.scratch), remedy)]
    problem = (result and result.detail) or _unregister_deleted(run, context.scope.places.cwd)
    return (
        [Residue("registration", run.scratch, run.user, problem, 0, "unlock and remove it with git")]
        if problem
        else []
    )


def of_process(process: ProcessId) -> Residue:
    owner, memory = processes.owner_and_memory(process.pid)
    what, why = f"process {processes.name_of(process.pid)}", "it outlived SIGKILL, or we may not signal it"
    return Residue(what, f"pid {process.pid}", owner, why, memory, f"as that user, `kill -9 {process.pid}`")


def _purge(context: Context, run: Run) -> Result | None:
    area = Area(Root(run.folder, preset="hygiene run", whole=True), run.folder)
    with purge_lock(None, [run.folder]):
        recheck = Recheck(context, [area.root], [area], context.claims(), ending=run)
        if not (item := recheck.candidate(area, run.scratch)):
            return None
        approval = Approval(Plan((item,), Estimate(item.size - item.linked, item.size)), "run")
        return purge.carry_out(context, approval, recheck, read_mounts()).results[0]


def _unregister_deleted(run: Run, cwd: str) -> str:
    """The job may have deleted a worktree of its own project without telling git."""
    checkout = git_files.checkout_around(cwd)
    common_dir = git_files.git_dirs(checkout)[1] if checkout else ""
    paths = (
        [path for path in git_files.registered_worktrees(common_dir) if within(path, run.scratch)]
        if checkout
        else []
    )
    return "; ".join(filter(None, (unregister(path, common_dir) for path in paths)))
