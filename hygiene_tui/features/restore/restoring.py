"""Bring back what was removed, and say what differs from before. The caller asks before `restore`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.delete import unregister
from hygiene_tui.actions.records import LockfileHashes
from hygiene_tui.actions.shelving import bring_back
from hygiene_tui.actions.shelving.bring_back import BranchState
from hygiene_tui.actions.shelving.lay_over import is_folder
from hygiene_tui.actions.shelving.rebuild import RestoreSource, draft_of
from hygiene_tui.actions.writing_git import existing_objects
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import inner, join, name_of, parent, relative, within
from hygiene_tui.core.report import Act, ItemResult, Outcome
from hygiene_tui.core.saving import Recipe
from hygiene_tui.engine.apply import finish_leftover
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.journalled import journalled
from hygiene_tui.features.restore.removals import Removal, read_removals
from hygiene_tui.store import shelves
from hygiene_tui.system.git import git_files
from hygiene_tui.system.path_aliases import real_path


@dataclass(frozen=True, slots=True, kw_only=True)
class RestorePreview:
    removal: Removal
    puts_back: bool = False  # checkouts or saved files
    rebuilds: bool = False
    git_dir: str = ""  # of a worktree: its repository's git folder
    refusal: str = ""  # why nothing can be done; empty if something can, or there is only a command to show
    notes: tuple[str, ...] = ()  # what will differ from before

    @property
    def acts(self) -> bool:
        return self.puts_back or self.rebuilds


@dataclass(frozen=True, slots=True)
class Restored:
    path: str
    branch: str | None  # the one that it is on now
    commit: str | None
    notes: tuple[str, ...]
    is_partial: bool = False  # it is scratch, and only its saved files are back


def restorable(context: Context) -> list[Removal]:
    """Return every shelf with files, and each path that is still gone and has a way back, newest first."""
    every = read_removals(context)
    latest = {each.path: each for each in reversed(every)}
    wanted = (each for each in every if each.shelf or (latest[each.path] is each and each.has_way_back))
    looked_at = (replace(each, occupied=os.path.lexists(each.path)) for each in wanted)
    return [
        each
        for each in looked_at
        if not each.occupied or (each.shelf and (each.shelf.whole or each.shelf.files))
    ]


def find(context: Context, name: str) -> Removal:
    """Return the last removal at a path, or the shelf with that id. Raises HygieneError if there is none."""
    given = os.path.abspath(os.path.expanduser(name))
    path, every = join(real_path(parent(given)), name_of(given)), read_removals(context)
    for each in every:
        if each.path in (path, name) or (name and each.record.shelf == name):
            return each
    if around := next((each for each in every if each.is_restorable and within(path, each.path)), None):
        raise HygieneError(f"{path} went as a part of {around.path}; restore that")
    raise HygieneError(f"there is no record of removing {path}; `hygiene restore` lists what can come back")


def preview(context: Context, removal: Removal, rebuild: bool = False) -> RestorePreview:
    """Return what restoring would give, or why it cannot be done. Nothing is changed, and no remote asked."""
    try:
        found = _plan(context, removal, rebuild)
    except HygieneError as error:
        return RestorePreview(removal=removal, refusal=str(error))
    return replace(found, notes=(*found.notes, *_closing_notes(context, found)))


def restore(
    context: Context, removal: Removal, rebuild: bool = False, tell: Callable[[str], object] = lambda _: None
) -> Restored:
    """Make its checkouts again, put the saved files back, and journal that. Its shelf stays.

    With `rebuild` its recipes run too, and `tell` hears each command first. Raises HygieneError if it is
    refused now or fails. After a failed recipe, the rest is restored.
    """
    now, record = preview(context, removal, rebuild), removal.record
    if not now.acts:
        raise HygieneError(f"cannot restore {removal.path}: {now.refusal or 'nothing of it was saved'}")
    leftovers = _leftovers_of(context, removal.path)
    source = RestoreSource(
        path=removal.path,
        removed_at=removal.time,
        git_dir=now.git_dir,
        remote=record.remote,
        branch=record.branch,
        commit=record.commit or "",
        shelf=removal.shelf,
        recipes=record.recipes,
        leftovers=leftovers,
    )
    done = replace(record, outcome=Outcome.RESTORED, detail="", way_back=None, ignored=(), recipes=())
    said: list[str] = []

    def work() -> list[ItemResult]:
        if leftovers and now.git_dir:
            unregister(removal.path, now.git_dir)
        if now.puts_back:
            branch, differences = bring_back.bring_back(source)
            said.extend((*_branch_notes(record, branch), *differences))
        if now.rebuilds:
            said.extend(bring_back.run_recipes(source, tell))
        return [replace(done, detail="; ".join(said))]

    try:
        journalled(context, Act.RESTORE, [done], work)
    except HygieneError as error:
        raise HygieneError("; ".join((str(error), *(_input_notes(record) if rebuild else ())))) from None
    for trash in leftovers:
        with suppress(HygieneError):  # another purge is running, and the note below says what is left
            finish_leftover(context, trash)
    said += _closing_notes(context, now)
    said += (f"what its interrupted removal left is at {it}" for it in leftovers if os.path.lexists(it))
    branch = git_files.branch_in(git_files.git_dirs(removal.path)[0]) if record.commit else None
    is_partial = removal.path in source.scratch and not now.rebuilds
    return Restored(removal.path, branch, record.commit, tuple(dict.fromkeys(said)), is_partial)


def as_command(recipe: Recipe) -> str:
    """Return the recipe as one line that can be pasted."""
    return " && ".join(map(words.command, (("cd", recipe.folder), *recipe.commands)))


def _plan(context: Context, removal: Removal, rebuild: bool) -> RestorePreview:
    """Raises HygieneError with the refusal."""
    path, record = removal.path, removal.record
    _check_shelf(context, removal)
    rebuilds = rebuild and bool(record.recipes)
    # Rebuilding lays the saved files itself.
    puts_back = removal.is_restorable and not (rebuilds and any(it.path == path for it in record.recipes))
    plan = RestorePreview(removal=removal, puts_back=puts_back, rebuilds=rebuilds)
    if plan.acts and os.path.realpath(parent(path)) != parent(path):
        raise HygieneError(f"{parent(path)} leads through a link now")
    if os.path.lexists(path) and not (record.commit and bring_back.is_all_but_restored(path)):
        if record.commit and rebuilds and git_files.is_checkout(path):
            return replace(plan, puts_back=False)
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
        branch = None if os.path.lexists(path) else _branch_of(context, removal, git_dir)
    except HygieneError as error:
        has_files = removal.shelf and removal.shelf.files
        saved = f"; its saved files are in {removal.shelf.archive}" if removal.shelf and has_files else ""
        raise HygieneError(f"{error}{saved}") from None
    return replace(plan, git_dir=git_dir, notes=_branch_notes(record, branch))


def _check_shelf(context: Context, removal: Removal) -> None:
    """Raise HygieneError if its shelf is there and cannot be read: restoring without it would hide that."""
    folder = f"{shelves.shelves_folder(context.scope.places.state)}/{removal.record.shelf}"
    with suppress(FileNotFoundError):
        with suppress(PermissionError, NotADirectoryError):
            os.lstat(folder)
        if removal.record.shelf:
            shelves.read_shelf(folder)
            shelves.read_contents(folder)


def _closing_notes(context: Context, plan: RestorePreview) -> tuple[str, ...]:
    removal, every = plan.removal, read_removals(context)
    last = next((it.record for it in every if it.path == removal.path), removal.record)
    name = removal.record.shelf if last != removal.record and removal.shelf else removal.path
    return (
        *_missing_notes(removal, plan.rebuilds, name),
        *_input_notes(removal.record),
        *_other_shelf_notes(removal, every),
    )


def _leftovers_of(context: Context, path: str) -> tuple[str, ...]:
    return tuple(each.trash for each in context.journal.leftovers() if each.path == path)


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


def _branch_of(context: Context, removal: Removal, git_dir: str) -> BranchState:
    """Return its branch's state. An interrupted removal leaves it registered, which does not count."""
    leftovers, branch = _leftovers_of(context, removal.path), removal.record.branch
    if removal.path in git_files.registered_worktrees(git_dir) and not leftovers:
        raise HygieneError(
            "git lists a missing worktree there; `git worktree remove` it if it is gone for good"
        )
    return (
        bring_back.read_branch(git_dir, branch, (removal.path, draft_of(removal.path), *leftovers))
        if branch
        else BranchState()
    )


def _branch_notes(record: ItemResult, found: BranchState | None) -> tuple[str, ...]:
    if not record.branch or not found:
        return ()
    branch, commit = f"branch {record.branch}", (record.commit or "")[:10]
    if found.refusal:
        return (f"{branch} cannot be used, so the worktree is detached at {commit}; {found.refusal}",)
    if not found.tip:
        return (f"{branch} {'is not on the remote' if record.remote else 'was deleted'}; it is made again",)
    reasons = [f"has moved to {found.tip[:10]}"] if found.tip != record.commit else []
    reasons += [f"is checked out at {found.checked_out_at}"] if found.checked_out_at else []
    result = f"the clone is at {commit}" if record.remote else f"the worktree is detached at {commit}"
    return (f"{branch} {' and '.join(reasons)}; {result}",) if reasons else ()


def _missing_notes(removal: Removal, rebuilt: bool, name: str) -> Iterator[str]:
    """Yield what the restore does not bring back, and how to get it. `name` finds the removal again."""
    record, shelf = removal.record, removal.shelf
    if shelf is None and record.shelf:
        rest = "only the commit comes back" if record.commit else "its saved files are gone"
        yield f"its shelf {record.shelf} was dropped, so {rest}"
    elif shelf is None and (lost := [relative(path, record.path) for path in record.ignored]):
        yield f"its ignored files were not saved: {words.some(lost)}"
    if record.recipes and not rebuilt:
        names = [inner(recipe.path, record.path) for recipe in record.recipes]
        command = words.command(("hygiene", "restore", name, "--rebuild"))
        yield f"still missing: the rest of {words.some(names)}; `{command}` runs:"
        yield from (f"  {as_command(recipe)}" for recipe in record.recipes)
    known = {recipe.path for recipe in record.recipes}
    if shelf and (rest_of := [path for path in map(shelf.path_of, shelf.left_out) if path not in known]):
        if record.path not in rest_of:
            names = [relative(path, record.path) for path in rest_of]
            yield f"still missing: the rest of {words.some(names)}, which has no recipe; build it again"
        elif (way_back := record.way_back) and way_back != words.command(("hygiene", "restore", record.path)):
            yield f"still missing: all that was not saved; the way back is: {way_back}"
        else:
            yield "only what could not be proven to come back was saved"


def _input_notes(record: ItemResult) -> Iterator[str]:
    """Yield what a rebuild reads and is no longer as it was. What went with the item is yet to come back."""

    def is_due(path: str) -> bool:
        return os.path.lexists(record.path) or not within(path, record.path)

    inputs = {path for recipe in record.recipes for path in recipe.inputs if is_due(path)}
    gone = {path for path in inputs if not os.path.exists(path)}
    yield from (f"{path} is gone, and the recipe reads it" for path in sorted(gone))
    if record.lockfile_sha256 and is_due(record.lockfile) and record.lockfile not in gone:
        now = LockfileHashes().of(record.lockfile)
        if now != record.lockfile_sha256:
            yield f"{record.lockfile} {'has changed' if now else 'is gone'}, so the result may differ"


def _other_shelf_notes(removal: Removal, every: Sequence[Removal]) -> Iterator[str]:
    """Yield the other shelves that hold files of this path."""
    others = [it for it in every if it.shelf and it.shelf != removal.shelf and within(it.path, removal.path)]
    if ids := [it.shelf.id for it in others if it.shelf and it.shelf.files and it.path == removal.path]:
        yield f"other removals of it have shelves too, which `hygiene restore ID` takes: {words.some(ids)}"
    apart = {it.path for it in others if it.path != removal.path and not os.path.lexists(it.path)}
    if apart:
        yield f"these went separately, and have their own restore: {words.some(sorted(apart))}"
