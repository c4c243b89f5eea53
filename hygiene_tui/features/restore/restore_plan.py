"""Plan a restore: its steps, what will differ from before, or why it cannot be done.

Nothing is changed, and no remote is asked.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.records import LockfileHashes
from hygiene_tui.actions.shelving import bring_back
from hygiene_tui.actions.shelving.bring_back import BranchState
from hygiene_tui.actions.shelving.placing import is_folder
from hygiene_tui.actions.shelving.rebuild import group_key
from hygiene_tui.actions.shelving.staging import draft_of
from hygiene_tui.actions.writing_git import existing_objects
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import PathSet, inner, parent, relative, within
from hygiene_tui.core.report import ItemResult
from hygiene_tui.core.saving import Recipe
from hygiene_tui.engine.context import Context
from hygiene_tui.features.restore.removals import Removal, RestoreSelection
from hygiene_tui.store import shelves
from hygiene_tui.system.git import git_files


@dataclass(frozen=True, slots=True, kw_only=True)
class RestoreStep:
    """What is done for one removal. If it neither puts back nor rebuilds, only a command is shown."""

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
    selection: RestoreSelection
    steps: tuple[RestoreStep, ...] = ()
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


def preview(context: Context, selection: RestoreSelection, rebuild: bool = False) -> RestorePreview:
    """Plan a step for the path's own removal, and one for each that went from below it."""
    own = selection.own
    steps, obstacles, remarks = [], [], []
    below = [removal for removal in selection.below if rebuild or removal.can_lay_again or removal.is_missing]
    try:
        if own:
            steps.append(plan_step(context, selection, own, rebuild))
    except HygieneError as error:
        if not (below and is_folder(selection.path)):
            return RestorePreview(selection=selection, refusal=str(error))
    coming = PathSet(removal.path for removal in (own, *below) if removal and removal.is_restorable)
    by_other_means = []
    # A worktree whose repository is coming back too goes last.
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
                RestoreStep(
                    removal=removal, puts_back=True, rebuilds=rebuild and bool(removal.record.recipes)
                )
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


def plan_step(context: Context, selection: RestoreSelection, removal: Removal, rebuild: bool) -> RestoreStep:
    """Return what can be done for one removal. Raises HygieneError with the refusal."""
    path, record = removal.path, removal.record
    _check_shelf(context, removal)
    rebuilds = rebuild and bool(record.recipes)
    plan = RestoreStep(removal=removal, puts_back=removal.is_restorable, rebuilds=rebuilds)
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
            if record.recipes and not record.commit:
                raise HygieneError("the path is occupied; --rebuild makes the rest of it")
            raise HygieneError("the path is occupied; move what is there away first")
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
        if removal.shelf and removal.shelf.files:
            raise HygieneError(f"{error}; its saved files are in {removal.shelf.archive}") from None
        raise HygieneError(str(error)) from None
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
    repository = record.git_dir.removesuffix("/.git")
    if os.path.isdir(record.git_dir):
        if existing_objects(record.git_dir, [commit]):
            return record.git_dir
        raise HygieneError(f"commit {commit[:10]} is gone from {repository}")
    for folder in (parent(record.path), context.scope.places.cwd):
        if checkout := git_files.checkout_around(folder):
            git_dir = git_files.git_dirs(checkout)[1]
            with suppress(HygieneError):
                if existing_objects(git_dir, [commit]):
                    return git_dir
    which = f"its repository {repository} is gone" if repository else "its repository was not recorded"
    raise HygieneError(f"{which}; run this in a repository that has commit {commit[:10]}")


def _branch_of(selection: RestoreSelection, removal: Removal, git_dir: str) -> BranchState:
    """Return its branch's state. An interrupted removal leaves it registered, which does not count."""
    trash_folders, branch = selection.trash_folders_of(removal.path), removal.record.branch
    if removal.path in git_files.registered_worktrees(git_dir) and not trash_folders:
        raise HygieneError(
            "git lists a missing worktree there; `git worktree remove` it if it is gone for good"
        )
    if not branch:
        return BranchState()
    return bring_back.read_branch(git_dir, branch, (removal.path, draft_of(removal.path), *trash_folders))


def closing_notes(selection: RestoreSelection, removal: Removal, rebuilt: bool) -> tuple[str, ...]:
    """Return sentences on what the restore does not bring back, or brings back differently."""
    same_path = [other for other in selection.history if other.path == removal.path]
    is_earlier = bool(same_path) and same_path[0].record != removal.record
    name = removal.record.shelf if is_earlier and removal.shelf else selection.path
    notes = [
        *_missing_notes(removal, rebuilt, name),
        *_input_notes(removal.record),
        *_other_shelf_notes(removal, same_path),
    ]
    if rebuilt:
        notes += _workspace_notes(selection, removal)
    return tuple(notes)


def as_command(recipe: Recipe) -> str:
    """Return the recipe as one line that can be pasted."""
    return " && ".join(map(words.command, (("cd", recipe.folder), *recipe.commands)))


def branch_notes(record: ItemResult, found: BranchState | None) -> tuple[str, ...]:
    if not record.branch or not found:
        return ()
    branch, commit = f"branch {record.branch}", (record.commit or "")[:10]
    if found.refusal:
        return (f"{branch} cannot be used, so the worktree is detached at {commit}; {found.refusal}",)
    if not found.tip:
        return (f"{branch} {'is not on the remote' if record.remote else 'was deleted'}; it is made again",)
    reasons = []
    if found.tip != record.commit:
        reasons.append(f"has moved to {found.tip[:10]}")
    if found.checked_out_at:
        reasons.append(f"is checked out at {found.checked_out_at}")
    result = f"the clone is at {commit}" if record.remote else f"the worktree is detached at {commit}"
    return (f"{branch} {' and '.join(reasons)}; {result}",) if reasons else ()


def is_lock_changed(record: ItemResult) -> bool:
    return bool(record.lockfile_sha256) and LockfileHashes().of(record.lockfile) != record.lockfile_sha256


def _missing_notes(removal: Removal, rebuilt: bool, name: str) -> Iterator[str]:
    """Yield what the restore does not bring back, and how to get it. `name` finds the removal again."""
    record, shelf = removal.record, removal.shelf
    if shelf is None and record.shelf:
        rest = "only the commit comes back" if record.commit else "its saved files are gone"
        yield f"its shelf {record.shelf} was dropped, so {rest}"
    elif shelf is None and (lost := [relative(path, record.path) for path in record.ignored]):
        yield f"its ignored files were not saved: {words.some(lost)}"
    if record.lost:
        yield f"{words.size(record.lost)} of {record.path} was not saved"
    if record.unchecked:
        yield f"{words.size(record.unchecked)} of packages in {record.path} was not checked for edits"
    if record.recipes and not rebuilt:
        names = [inner(recipe.path, record.path) for recipe in record.recipes]
        command = words.command(("hygiene", "restore", name, "--rebuild"))
        yield f"still missing: the rest of {words.some(names)}; `{command}` runs:"
        yield from (f"  {as_command(recipe)}" for recipe in record.recipes)
        if shelf and shelf.files:
            yield f"a tool's own records wait for that, in {shelf.archive}"
    # The folder of tox, nox or pixi is made by the recipes of the environments in it.
    known = {recipe.path for recipe in record.recipes}
    known |= {
        parent(recipe.path)
        for recipe in record.recipes
        if recipe.folder != parent(recipe.path) and recipe.tool in ("python", "conda")
    }
    if shelf and (rest_of := [path for path in map(shelf.path_of, shelf.left_out) if path not in known]):
        if record.path not in rest_of:
            names = [relative(path, record.path) for path in rest_of]
            yield f"still missing: the rest of {words.some(names)}, which has no recipe; build it again"
        elif (way_back := record.way_back) and way_back != words.command(("hygiene", "restore", record.path)):
            yield f"still missing: all that was not saved; the way back is: {way_back}"
        elif not (record.lost or record.unchecked):
            yield "only its saved files come back"


def _input_notes(record: ItemResult) -> Iterator[str]:
    """Yield what a rebuild reads and is no longer as it was. What went with the item is yet to come back."""

    def should_exist(path: str) -> bool:
        return os.path.lexists(record.path) or not within(path, record.path)

    inputs = {path for recipe in record.recipes for path in recipe.inputs if should_exist(path)}
    gone = {path for path in inputs if not os.path.exists(path)}
    yield from (f"{path} is gone, and the recipe reads it" for path in sorted(gone))
    if should_exist(record.lockfile) and record.lockfile not in gone and is_lock_changed(record):
        what = "has changed" if os.path.exists(record.lockfile) else "is gone"
        yield f"{record.lockfile} {what}, so the result may differ"


def _workspace_notes(selection: RestoreSelection, removal: Removal) -> Iterator[str]:
    """Yield the folders outside the selection that the same install makes, without their saved files."""
    installs = set(map(group_key, removal.record.recipes))
    others = {
        other.path
        for other in selection.history
        if other.shelf and other.shelf.files and not within(other.path, selection.path)
        if any(group_key(recipe) in installs for recipe in other.record.recipes)
    }
    if others:
        yield f"the same commands make {words.some(sorted(others))}; restore those too for their saved files"


def _other_shelf_notes(removal: Removal, same_path: Sequence[Removal]) -> Iterator[str]:
    shelves = (other.shelf for other in same_path if other.shelf != removal.shelf)
    if ids := [shelf.id for shelf in shelves if shelf and shelf.files]:
        yield f"other removals of it have shelves too, which `hygiene restore ID` takes: {words.some(ids)}"
