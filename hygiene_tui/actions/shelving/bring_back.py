"""Restore a removed checkout, folder or file from its commit and its shelf.

It is built in a staging folder beside its path, and moved there once it is whole.
"""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.ownership import hand_over_tree, handing_over
from hygiene_tui.actions.shelving.checkouts import (
    OF_WORKTREE,
    make_clone,
    read_refs,
    write_refs,
    write_settings,
)
from hygiene_tui.actions.shelving.placing import FilePlacer, unless_newer
from hygiene_tui.actions.shelving.saved_scratch import opened
from hygiene_tui.actions.shelving.staging import RestoreSource, draft_of, staging_folder, staging_of
from hygiene_tui.actions.shelving.unpack import set_mode_and_time, unpack
from hygiene_tui.actions.writing_git import git
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import parent
from hygiene_tui.core.saving import Recipe
from hygiene_tui.store.shelves import SavedCheckout, ShelfContents
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError


@dataclass(frozen=True, slots=True)
class BranchState:
    tip: str = ""  # empty if the branch is gone
    checked_out_at: str = ""
    refusal: str = ""  # why git would not put the worktree on it


def read_branch(git_dir: str, branch: str, ignoring: Collection[str]) -> BranchState:
    """Return the branch's state. It does not count as checked out in the worktrees at `ignoring`."""
    ref = f"refs/heads/{branch}"
    tip = _tip(git_dir, ref)
    for record in git(git_dir, "worktree", "list", "--porcelain").split("\n\n"):
        path = record.partition("\nHEAD ")[0].removeprefix("worktree ")
        if f"branch {ref}" in record.splitlines() and path not in ignoring:
            return BranchState(tip, path)
    return BranchState(tip)


def is_all_but_restored(path: str) -> bool:
    """Whether a restore was killed after it had moved a checkout into place."""
    return (
        os.path.isdir(staging_of(path))
        and git_files.is_checkout(path)
        and not os.path.lexists(draft_of(path))
    )


def bring_back(source: RestoreSource, with_scratch: bool) -> tuple[BranchState | None, list[str]]:
    """Make the checkouts and put the saved files back; over what is there, unless that is to be a checkout.

    The files of scratch that has a recipe come only `with_scratch`, since a rebuild lays them itself.
    Returns the state in which its branch was found, if that was read, and what differs from before.
    Raises HygieneError. An absent checkout is then still absent. The shelf is never changed.
    """
    was_moved = bool(source.commit) and is_all_but_restored(source.path)
    branch = None
    notes: list[str] = []
    with _staging_for(source):
        if was_moved:
            for made in (source.path, git_files.git_dirs(source.path)[0]):
                hand_over_tree(made)
            _finish(source, source.contents)
        elif source.path not in source.tool_folders or (source.contents and source.contents.checkouts):
            branch, notes = _make(source)
        notes += lay_scratch(source, source.recipes if with_scratch else ())
    return branch, notes


def lay_scratch(source: RestoreSource, recipes: Iterable[Recipe]) -> list[str]:
    """Lay the saved files of these recipes' folders and of those with none. Raises HygieneError."""
    notes = []
    for recipe in (*recipes, *source.without_recipe):
        if recipe.path in source.tool_folders:
            with opened(source, recipe) as scratch:
                scratch.put_back()
            notes += scratch.notes()
    return notes


def _make(source: RestoreSource) -> tuple[BranchState | None, list[str]]:
    path, draft, contents = source.path, draft_of(source.path), source.contents
    branch, notes = _make_checkouts(source, contents)
    if source.shelf and contents:
        notes += unpack(source.shelf, contents, draft, source.tool_folders)
    if not os.path.lexists(path):
        if source.git_dir:
            branch = _attach(source)
            git(source.git_dir, "worktree", "move", draft, path)
        else:
            os.rename(draft, path)
        _finish(source, contents)
    elif source.commit:
        raise HygieneError(f"{path} has just appeared; move it away first")
    else:
        placer = FilePlacer(path)
        placer.lay(draft, unless_newer(source.removed_at))
        notes += placer.notes()
    return branch, notes


@contextmanager
def _staging_for(source: RestoreSource) -> Iterator[None]:
    """As `staging_folder`. Git's record of a draft goes with the draft."""
    draft = draft_of(source.path)

    def unregister_draft() -> None:
        record = git_files.registered_worktrees(source.git_dir).get(draft) if source.git_dir else None
        if record == git_files.git_dirs(source.path)[0]:  # git was killed between its rename and its record
            git(source.path, "worktree", "repair")
        elif record:  # twice forced, for the lock of a `worktree add` that was killed
            git(source.git_dir, "worktree", "remove", "--force", "--force", draft)

    with handing_over(source.git_dir), staging_folder(source.path, staging_of(source.path), unregister_draft):
        yield


def _make_checkouts(
    source: RestoreSource, contents: ShelfContents | None
) -> tuple[BranchState | None, list[str]]:
    draft = draft_of(source.path)
    branch = None
    notes: list[str] = []
    checkouts = contents.checkouts if contents else ()
    has_top_checkout = bool(checkouts) and not checkouts[0].name
    if source.commit and not has_top_checkout:  # only its commit was recorded
        checkouts = (
            SavedCheckout(remote=source.remote, branch=source.branch, commit=source.commit),
            *checkouts,
        )
    for checkout in checkouts:
        path = f"{draft}/{checkout.name}".rstrip("/")
        if source.git_dir and not checkout.name:
            _add_worktree(source, checkout)
            continue
        notes += make_clone(checkout, path, source.shelf)
        if source.commit and not checkout.name:
            branch = BranchState(_tip(path, f"refs/remotes/{checkout.origin or 'origin'}/{checkout.branch}"))
    submodules = [checkout for checkout in checkouts if checkout.name and checkout.is_submodule]
    for submodule in reversed(submodules):
        path = f"{draft}/{submodule.name}"
        if around := git_files.checkout_around(parent(path)):
            with suppress(HygieneError):  # it works without, as a repository of its own
                git(around, "submodule", "absorbgitdirs", "--", path)
    return branch, notes


def _add_worktree(source: RestoreSource, saved: SavedCheckout) -> None:
    draft = draft_of(source.path)
    git(source.git_dir, "worktree", "add", "--detach", "--no-checkout", "--", draft, source.commit)
    if source.shelf and source.shelf.whole:  # unpacking it writes the files and the index
        return
    if saved.settings is not None:
        write_settings(git_files.git_dirs(draft)[0], OF_WORKTREE, saved.settings)
    write_refs(draft, saved.refs)
    git(draft, "reset", "--hard", "--no-recurse-submodules")


def _attach(source: RestoreSource) -> BranchState:
    """Put the draft on its branch, unless that has moved or is in use. No branch is ever moved."""
    if not source.branch:
        return BranchState()
    found = read_branch(source.git_dir, source.branch, source.trash_folders)
    ref = f"refs/heads/{source.branch}"
    if found.tip in ("", source.commit) and not found.checked_out_at:
        try:
            git(draft_of(source.path), "update-ref", ref, source.commit, found.tip)
            git(draft_of(source.path), "symbolic-ref", "HEAD", ref)
        except HygieneError as error:  # `feature/x` may have taken the name of `feature`
            return replace(found, refusal=str(error))
    return found


def _finish(source: RestoreSource, contents: ShelfContents | None) -> None:
    """Give the top folder its saved mode, and a shelved worktree its time too."""
    if not (source.shelf and contents and contents.entries):
        return
    top = contents.entries[0]
    if top.name:  # the shelf has no entry for the top folder
        return
    if not source.shelf.whole:  # with its old time, the next purge would take it again
        os.chmod(source.path, stat.S_IMODE(top.mode))
        return
    set_mode_and_time(source.path, top)
    with suppress(GitError):  # until this, each `git status` would read every file
        Git(source.path).run("update-index", "-q", "--refresh", timeout=600, changes=True)


def _tip(folder: str, ref: str) -> str:
    return read_refs(folder, ref).get(ref, "")
