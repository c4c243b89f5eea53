"""Make a removed worktree or clone again. It is built beside its path, and moved there once it is whole."""

import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.delete import unregister
from hygiene_tui.actions.own_files import remove_own_folder
from hygiene_tui.actions.shelving.unpack import set_mode_and_time, unpack
from hygiene_tui.actions.writing_git import existing_objects, git
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import name_of, parent
from hygiene_tui.core.shelf import Shelf
from hygiene_tui.store.shelves import read_contents
from hygiene_tui.system.git.git_command import Git, GitError

DRAFT = ".hygiene-restore-"


@dataclass(frozen=True, slots=True, kw_only=True)
class RestoreSource:
    """Where a folder comes back from: a repository or a remote, a shelf, or both."""

    path: str
    git_dir: str = ""
    remote: str = ""
    branch: str | None = None
    commit: str = ""
    shelf: Shelf | None = None
    leftovers: tuple[str, ...] = ()  # what its interrupted removal left


@dataclass(frozen=True, slots=True)
class BranchState:
    tip: str = ""  # empty if the branch is gone
    checked_out_at: str = ""
    refusal: str = ""  # why git would not put the worktree on it


def read_branch(git_dir: str, branch: str, ignoring: Collection[str]) -> BranchState:
    """Return the branch's state. It does not count as checked out in the worktrees at `ignoring`."""
    ref = f"refs/heads/{branch}"
    rows = git(git_dir, "for-each-ref", "--format=%(refname) %(objectname)", ref).splitlines()
    tip = dict(row.split(" ") for row in rows).get(ref, "")
    for record in git(git_dir, "worktree", "list", "--porcelain").split("\n\n"):
        path = record.partition("\nHEAD ")[0].removeprefix("worktree ")
        if f"branch {ref}" in record.splitlines() and path not in ignoring:
            return BranchState(tip, path)
    return BranchState(tip)


def bring_back(source: RestoreSource) -> BranchState:
    """Make the folder, and return the state in which its branch was found.

    Raises HygieneError, and then leaves nothing at the path. The shelf is never changed.
    """
    try:
        os.makedirs(parent(source.path), exist_ok=True)
        holder = tempfile.mkdtemp(prefix=DRAFT, dir=parent(source.path))
        draft = f"{holder}/new/{name_of(source.path)}"  # git names a worktree's record after its folder
        try:
            return _build(source, holder, draft)
        finally:
            remove_own_folder(holder)
            if source.git_dir:
                unregister(draft, source.git_dir)
    except OSError as error:
        raise HygieneError(f"cannot restore {source.path}: {cause(error)}") from None


def _build(source: RestoreSource, holder: str, draft: str) -> BranchState:
    shelf, branch = source.shelf, BranchState()
    contents = read_contents(shelf.folder) if shelf else None
    if source.git_dir:
        empty = ["--no-checkout"] if shelf and shelf.whole else []
        git(source.git_dir, "worktree", "add", "--detach", *empty, "--", draft, source.commit)
    elif source.remote:
        branch = _clone(source, holder, draft)
    else:
        os.makedirs(draft)
    if shelf and contents:
        unpack(shelf, contents, draft, work_folder=holder)
    if os.path.lexists(source.path):
        raise HygieneError(f"{source.path} has just appeared; move it away first")
    if source.git_dir:
        git(source.git_dir, "worktree", "move", draft, source.path)
        branch = _attach(source)
    else:
        os.rename(draft, source.path)
    if contents and contents.entries and not contents.entries[0].name:
        set_mode_and_time(source.path, contents.entries[0])
        with suppress(GitError):  # until this, each `git status` would read every file
            Git(source.path).run("update-index", "-q", "--refresh", timeout=600, changes=True)
    return branch


def _clone(source: RestoreSource, holder: str, draft: str) -> BranchState:
    git(holder, "clone", "--no-checkout", "--", source.remote, draft)
    if not existing_objects(draft, [source.commit]):
        try:
            git(draft, "fetch", "origin", source.commit)
        except HygieneError:
            raise HygieneError(f"commit {source.commit[:10]} is gone from {source.remote}") from None
    if not source.branch:
        git(draft, "checkout", "--force", "--detach", source.commit)
        return BranchState()
    # The clone is new, so its own branch can stand at the recorded commit wherever the remote's is now.
    git(draft, "checkout", "--force", "-B", source.branch, source.commit)
    with suppress(HygieneError):
        git(draft, "branch", f"--set-upstream-to=origin/{source.branch}")
        return BranchState(git(draft, "rev-parse", "@{upstream}").strip())
    return BranchState()


def _attach(source: RestoreSource) -> BranchState:
    """Put the worktree on its branch, unless that has moved or is in use. No branch is ever moved."""
    if not source.branch:
        return BranchState()
    found, ref = read_branch(source.git_dir, source.branch, source.leftovers), f"refs/heads/{source.branch}"
    if found.tip in ("", source.commit) and not found.checked_out_at:
        try:
            git(source.path, "update-ref", ref, source.commit, found.tip)
            git(source.path, "symbolic-ref", "HEAD", ref)
        except HygieneError as error:  # `feature/x` may have taken the name of `feature`
            return replace(found, refusal=str(error))
    return found
