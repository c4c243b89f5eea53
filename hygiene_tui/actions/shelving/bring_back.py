"""Make a removed worktree or clone again. It is built beside its path, and moved there once it is whole."""

import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.delete import unregister
from hygiene_tui.actions.own_files import remove_own_folder
from hygiene_tui.actions.shelving.unpack import set_mode_and_time, unpack
from hygiene_tui.actions.writing_git import existing, git
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import name_of, parent
from hygiene_tui.core.shelf import Shelf
from hygiene_tui.store.shelves import read_contents
from hygiene_tui.system.git.git_command import Git, GitError

DRAFT = ".hygiene-restore-"


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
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


def bring_back(origin: Origin) -> BranchState:
    """Make the folder, and return the state in which its branch was found.

    Raises HygieneError, and then leaves nothing at the path. The shelf is never changed.
    """
    try:
        os.makedirs(parent(origin.path), exist_ok=True)
        holder = tempfile.mkdtemp(prefix=DRAFT, dir=parent(origin.path))
        draft = f"{holder}/new/{name_of(origin.path)}"  # git names a worktree's record after its folder
        try:
            return _build(origin, holder, draft)
        finally:
            remove_own_folder(holder)
            if origin.git_dir:
                unregister(draft, origin.git_dir)
    except OSError as error:
        raise HygieneError(f"cannot restore {origin.path}: {cause(error)}") from None


def _build(origin: Origin, holder: str, draft: str) -> BranchState:
    shelf, branch = origin.shelf, BranchState()
    contents = read_contents(shelf.folder) if shelf else None
    if origin.git_dir:
        empty = ["--no-checkout"] if shelf and shelf.whole else []
        git(origin.git_dir, "worktree", "add", "--detach", *empty, "--", draft, origin.commit)
    elif origin.remote:
        branch = _clone(origin, holder, draft)
    else:
        os.makedirs(draft)
    if shelf and contents:
        unpack(shelf, contents, draft, spare=holder)
    if os.path.lexists(origin.path):
        raise HygieneError(f"{origin.path} has just appeared; move it away first")
    if origin.git_dir:
        git(origin.git_dir, "worktree", "move", draft, origin.path)
        branch = _attach(origin)
    else:
        os.rename(draft, origin.path)
    if contents and contents.entries and not contents.entries[0].name:
        set_mode_and_time(origin.path, contents.entries[0])
        with suppress(GitError):  # until this, each `git status` would read every file
            Git(origin.path).run("update-index", "-q", "--refresh", timeout=600, changes=True)
    return branch


def _clone(origin: Origin, holder: str, draft: str) -> BranchState:
    git(holder, "clone", "--no-checkout", "--", origin.remote, draft)
    if not existing(draft, [origin.commit]):
        try:
            git(draft, "fetch", "origin", origin.commit)
        except HygieneError:
            raise HygieneError(f"commit {origin.commit[:10]} is gone from {origin.remote}") from None
    if not origin.branch:
        git(draft, "checkout", "--force", "--detach", origin.commit)
        return BranchState()
    # The clone is new, so its own branch can stand at the recorded commit wherever the remote's is now.
    git(draft, "checkout", "--force", "-B", origin.branch, origin.commit)
    with suppress(HygieneError):
        git(draft, "branch", f"--set-upstream-to=origin/{origin.branch}")
        return BranchState(git(draft, "rev-parse", "@{upstream}").strip())
    return BranchState()


def _attach(origin: Origin) -> BranchState:
    """Put the worktree on its branch, unless that has moved or is in use. No branch is ever moved."""
    if not origin.branch:
        return BranchState()
    found, ref = read_branch(origin.git_dir, origin.branch, origin.leftovers), f"refs/heads/{origin.branch}"
    if found.tip in ("", origin.commit) and not found.checked_out_at:
        try:
            git(origin.path, "update-ref", ref, origin.commit, found.tip)
            git(origin.path, "symbolic-ref", "HEAD", ref)
        except HygieneError as error:  # `feature/x` may have taken the name of `feature`
            return replace(found, refusal=str(error))
    return found
