"""What can come back, and bringing it back. The caller asks the person before `restore`."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.delete import unregister
from hygiene_tui.actions.records import LockfileHashes
from hygiene_tui.actions.shelving.bring_back import BranchState, RestoreSource, bring_back, read_branch
from hygiene_tui.actions.writing_git import existing_objects
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import join, name_of, parent, relative, within
from hygiene_tui.core.report import Act, ItemResult, Outcome
from hygiene_tui.core.shelf import Shelf
from hygiene_tui.engine.apply import finish_leftover
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.journalled import journalled
from hygiene_tui.store.shelves import read_shelves
from hygiene_tui.system.git import git_files
from hygiene_tui.system.path_aliases import real_path


@dataclass(frozen=True, slots=True)
class Removal:
    """Something that went, as the journal or its shelf recorded it."""

    time: float
    record: ItemResult
    shelf: Shelf | None = None
    occupied: bool = False  # something is at its path again; only `restorable` looks

    @property
    def path(self) -> str:
        return self.record.path

    @property
    def is_restorable(self) -> bool:
        """Whether `restore` makes it. For anything else there is at most `record.way_back` to show."""
        return bool(self.shelf or self.record.commit)


@dataclass(frozen=True, slots=True)
class RestorePreview:
    removal: Removal
    git_dir: str = ""  # of a worktree: its repository's git folder
    refusal: str = ""  # why nothing can be done; empty if something can
    notes: tuple[str, ...] = ()  # what will differ from before


@dataclass(frozen=True, slots=True)
class Restored:
    path: str
    branch: str | None  # the one that it is on now
    commit: str | None
    notes: tuple[str, ...]


def restorable(context: Context) -> list[Removal]:
    """Return every shelf, and each path that is still gone and has a way back, newest first."""
    every = _removals(context)
    latest = {each.path: each for each in reversed(every)}
    wanted = (each for each in every if each.shelf or (latest[each.path] is each and _has_way_back(each)))
    looked_at = (replace(each, occupied=os.path.lexists(each.path)) for each in wanted)
    return [each for each in looked_at if each.shelf or not each.occupied]


def find(context: Context, name: str) -> Removal:
    """Return the last removal at a path, or the shelf with that id. Raises HygieneError if there is none."""
    given = os.path.abspath(os.path.expanduser(name))
    path, every = join(real_path(parent(given)), name_of(given)), _removals(context)
    for each in every:
        if each.path in (path, name) or (each.shelf and each.shelf.id == name):
            return each
    if around := next((each for each in every if each.is_restorable and within(path, each.path)), None):
        raise HygieneError(f"{path} went as a part of {around.path}; restore that")
    raise HygieneError(f"there is no record of removing {path}; `hygiene restore` lists what can come back")


def preview(context: Context, removal: Removal) -> RestorePreview:
    """Return what restoring would give, or why it cannot be done. Nothing is changed, and no remote asked."""
    record = removal.record
    if os.path.lexists(removal.path):
        return RestorePreview(removal, refusal="the path is occupied; move what is there away first")
    if not removal.is_restorable:
        refusal = "" if record.way_back else "no way back was recorded for it"
        return RestorePreview(removal, refusal=refusal, notes=_lockfile_notes(record))
    notes = _shelf_notes(removal)
    if record.remote or not record.commit:
        return RestorePreview(removal, notes=notes)
    try:
        git_dir = _repository_of(context, record)
        branch = _branch_of(context, removal, git_dir)
    except HygieneError as error:
        saved = f"; its saved files are in {removal.shelf.archive}" if removal.shelf else ""
        return RestorePreview(removal, refusal=f"{error}{saved}")
    return RestorePreview(removal, git_dir, notes=(*_branch_notes(record, branch), *notes))


def restore(context: Context, removal: Removal) -> Restored:
    """Make the folder again at its recorded commit, and journal that. Its shelf stays until it is dropped.

    Raises HygieneError, with nothing at the path, if it is refused now or fails.
    """
    now, record = preview(context, removal), removal.record
    if now.refusal or not removal.is_restorable:
        raise HygieneError(
            f"cannot restore {removal.path}: {now.refusal or 'it is not a checkout or a shelf'}"
        )
    leftovers = _leftovers_of(context, removal.path)
    source = RestoreSource(
        path=removal.path,
        git_dir=now.git_dir,
        remote=record.remote,
        branch=record.branch,
        commit=record.commit or "",
        shelf=removal.shelf,
        leftovers=leftovers,
    )
    done = replace(record, outcome=Outcome.RESTORED, detail="", way_back=None, ignored=())
    notes: list[str] = []

    def work() -> list[ItemResult]:
        if leftovers and now.git_dir:
            unregister(removal.path, now.git_dir)
        notes.extend(_branch_notes(record, bring_back(source)))
        return [replace(done, detail="; ".join(notes))]

    journalled(context, Act.RESTORE, [done], work)
    for trash in leftovers:
        with suppress(HygieneError):  # another purge is running, and the note below says what is left
            finish_leftover(context, trash)
    notes += _shelf_notes(removal)
    notes += (
        f"what its interrupted removal left is at {trash}" for trash in leftovers if os.path.lexists(trash)
    )
    branch = git_files.branch_in(git_files.git_dirs(removal.path)[0]) if record.commit else None
    return Restored(removal.path, branch, record.commit, tuple(notes))


def _removals(context: Context) -> list[Removal]:
    """Newest first. A shelf describes itself, so it outlives the journal's lines about it."""
    shelves = {shelf.id: shelf for shelf in read_shelves(context.scope.places.state)[0]}
    found = [
        Removal(report.started, result, shelves.pop(result.shelf, None))
        for report in context.past_purges()
        if report.act is not Act.DROP
        for result in report.results
        if result.outcome in (Outcome.DELETED, Outcome.INTERRUPTED) or result.shelf in shelves
    ]
    found += (Removal(shelf.created, _record_of(shelf), shelf) for shelf in shelves.values())
    return sorted(found, key=lambda each: each.time)[::-1]


def _record_of(shelf: Shelf) -> ItemResult:
    return ItemResult(
        path=shelf.path,
        rule="shelf",
        size=shelf.size,
        outcome=Outcome.DELETED,
        branch=shelf.branch,
        commit=shelf.commit or None,
        git_dir=shelf.git_dir,
        remote=shelf.remote,
        shelf=shelf.id,
    )


def _has_way_back(removal: Removal) -> bool:
    return removal.is_restorable or bool(removal.record.way_back)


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
    return read_branch(git_dir, branch, (removal.path, *leftovers)) if branch else BranchState()


def _branch_notes(record: ItemResult, found: BranchState) -> tuple[str, ...]:
    if not record.branch:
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


def _shelf_notes(removal: Removal) -> tuple[str, ...]:
    record, shelf = removal.record, removal.shelf
    if shelf is None and record.shelf:
        return (f"its shelf {record.shelf} was dropped or cannot be read, so only the commit comes back",)
    if shelf is None:
        lost = [relative(path, record.path) for path in record.ignored]
        return (f"its ignored files were not saved: {words.some(lost)}",) if lost else ()
    only_files = () if record.commit else ("only its ignored files were saved",)
    scratch = (f"scratch was not saved, so build it again: {words.some(shelf.left_out)}",)
    return (*only_files, *(scratch if shelf.left_out else ()))


def _lockfile_notes(record: ItemResult) -> tuple[str, ...]:
    now = LockfileHashes().of(record.lockfile) if record.lockfile_sha256 else ""
    if now == record.lockfile_sha256:
        return ()
    return (f"{record.lockfile} {'has changed' if now else 'is gone'}, so the result may differ",)
