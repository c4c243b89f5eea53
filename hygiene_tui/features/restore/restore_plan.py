"""What restoring would do, or why it cannot be done. Nothing is changed, and no remote asked."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.shelving import bring_back
from hygiene_tui.actions.shelving.bring_back import BranchState
from hygiene_tui.actions.shelving.lay_over import is_folder
from hygiene_tui.actions.shelving.workshop import draft_of
from hygiene_tui.actions.writing_git import existing_objects
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.core.report import ItemResult
from hygiene_tui.engine.context import Context
from hygiene_tui.features.restore.removals import Removal, Selection
from hygiene_tui.features.restore.restore_notes import branch_notes, closing_notes
from hygiene_tui.store import shelves
from hygiene_tui.system.git import git_files


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """What is done for one removal. With neither act, there is only a command to show."""

    removal: Removal
    puts_back: bool = False  # checkouts or saved files
    only_scratch: bool = False  # the rest is back, so only the saved files of its scratch are put back
    rebuilds: bool = False
    git_dir: str = ""  # of a worktree: its repository's git folder
    notes: tuple[str, ...] = ()  # what will differ from before

    @property
    def acts(self) -> bool:
        return self.puts_back or self.rebuilds


@dataclass(frozen=True, slots=True, kw_only=True)
class RestorePreview:
    selection: Selection
    steps: tuple[Step, ...] = ()
    refusal: str = ""  # why nothing can be done
    obstacles: tuple[str, ...] = ()  # why some of what went from below it cannot come back
    remarks: tuple[str, ...] = ()  # on what went from below it, and is no step

    @property
    def acts(self) -> bool:
        return any(step.acts for step in self.steps)

    @property
    def rebuilds(self) -> bool:
        return any(step.rebuilds for step in self.steps)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*(note for step in self.steps for note in step.notes), *self.obstacles, *self.remarks)


def preview(context: Context, selection: Selection, rebuild: bool = False) -> RestorePreview:
    own, steps, obstacles, remarks = selection.own, [], [], []
    below = [removal for removal in selection.below if rebuild or removal.can_lay_again or removal.is_missing]
    try:
        steps += [plan_step(context, selection, own, rebuild)] if own else []
    except HygieneError as error:
        if not (below and is_folder(selection.path)):
            return RestorePreview(selection=selection, refusal=str(error))
    coming = PathSet(removal.path for removal in (own, *below) if removal and removal.is_restorable)
    by_other_means = []
    for removal in sorted(below, key=lambda removal: bool(coming.above(removal.record.git_dir))):
        has_place = (
            removal.record.commit or os.path.isdir(parent(removal.path)) or coming.above(parent(removal.path))
        )
        if not (removal.is_restorable or removal.record.recipes):
            by_other_means.append(removal.path)
        elif not has_place:
            remarks.append(f"{removal.path} is left out, as the folder that it lay in is gone")
        elif coming.above(removal.record.git_dir) and not os.path.isdir(removal.record.git_dir):
            # Its repository is yet to come back, so it is planned when its turn has come.
            steps.append(
                Step(removal=removal, puts_back=True, rebuilds=rebuild and bool(removal.record.recipes))
            )
        else:
            try:
                steps.append(plan_step(context, selection, removal, rebuild))
            except HygieneError as error:
                obstacles.append(f"cannot restore {removal.path}: {error}")
    if by_other_means:
        remarks.append(f"`hygiene restore` shows the way back for {words.some(by_other_means)}")
    if obstacles and not steps:
        return RestorePreview(selection=selection, refusal="; ".join(obstacles))
    if not (steps or remarks):
        remarks.append("no saved files are waiting; --rebuild makes the rest")
    noted = (
        replace(step, notes=(*step.notes, *closing_notes(selection, step.removal, step.rebuilds)))
        for step in steps
    )
    return RestorePreview(
        selection=selection, steps=tuple(noted), obstacles=tuple(obstacles), remarks=tuple(remarks)
    )


def plan_step(context: Context, selection: Selection, removal: Removal, rebuild: bool) -> Step:
    """Return what can be done for one removal. Raises HygieneError with the refusal."""
    path, record = removal.path, removal.record
    _check_shelf(context, removal)
    rebuilds = rebuild and bool(record.recipes)
    plan = Step(removal=removal, puts_back=removal.is_restorable, rebuilds=rebuilds)
    if plan.acts and os.path.realpath(parent(path)) != parent(path):
        raise HygieneError(f"{parent(path)} leads through a link now")
    if os.path.lexists(path) and not (record.commit and bring_back.is_all_but_restored(path)):
        if record.commit and rebuilds and git_files.is_checkout(path):
            return replace(plan, puts_back=False)
        is_back = git_files.is_checkout(path) if record.commit else removal != selection.own
        if is_back and removal.can_lay_again and not rebuilds:
            return replace(plan, only_scratch=True)
        is_file = bool(removal.shelf and removal.shelf.is_file)
        if record.commit or not plan.acts or is_file or not is_folder(path):
            remedy = "--rebuild makes the rest of it" if record.recipes and not record.commit else ""
            raise HygieneError(f"the path is occupied; {remedy or 'move what is there away first'}")
    if not removal.has_way_back:
        raise HygieneError("no way back was recorded for it")
    if rebuild and not plan.acts:
        raise HygieneError(f"no recipe was recorded for it; the way back is: {record.way_back}")
    if record.remote or not record.commit:
        return plan
    try:
        git_dir = _repository_of(context, record)
        branch = None if os.path.lexists(path) else _branch_of(selection, removal, git_dir)
    except HygieneError as error:
        has_files = removal.shelf and removal.shelf.files
        saved = f"; its saved files are in {removal.shelf.archive}" if removal.shelf and has_files else ""
        raise HygieneError(f"{error}{saved}") from None
    return replace(plan, git_dir=git_dir, notes=branch_notes(record, branch))


def _check_shelf(context: Context, removal: Removal) -> None:
    """Raise HygieneError if its shelf is there and cannot be read: restoring without it would hide that."""
    folder = f"{shelves.shelves_folder(context.scope.places.state)}/{removal.record.shelf}"
    with suppress(FileNotFoundError):
        with suppress(PermissionError, NotADirectoryError):
            os.lstat(folder)
        if removal.record.shelf:
            shelves.read_shelf(folder)
            shelves.read_contents(folder)


def _repository_of(context: Context, record: ItemResult) -> str:
    """Return the git folder that has the commit: the recorded one, or else one around the path or us."""
    commit = record.commit or ""
    near = (git_files.checkout_around(each) for each in (parent(record.path), context.scope.places.cwd))
    recorded = [record.git_dir] if os.path.isdir(record.git_dir) else []
    for git_dir in recorded or [git_files.git_dirs(checkout)[1] for checkout in near if checkout]:
        with suppress(*(() if recorded else (HygieneError,))):
            if existing_objects(git_dir, [commit]):
                return git_dir
    repository = record.git_dir.removesuffix("/.git")
    if recorded:
        raise HygieneError(f"commit {commit[:10]} is gone from {repository}")
    which = f"its repository {repository} is gone" if repository else "its repository was not recorded"
    raise HygieneError(f"{which}; run this in a repository that has commit {commit[:10]}")


def _branch_of(selection: Selection, removal: Removal, git_dir: str) -> BranchState:
    """Return its branch's state. An interrupted removal leaves it registered, which does not count."""
    leftovers, branch = selection.leftovers_of(removal.path), removal.record.branch
    if removal.path in git_files.registered_worktrees(git_dir) and not leftovers:
        raise HygieneError(
            "git lists a missing worktree there; `git worktree remove` it if it is gone for good"
        )
    return (
        bring_back.read_branch(git_dir, branch, (removal.path, draft_of(removal.path), *leftovers))
        if branch
        else BranchState()
    )
