"""Have git remove a worktree, or forget one whose folder is gone. Nothing is forced."""

import os
from collections.abc import Callable

from hygiene_tui.actions import trash
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError

_TIMEOUT = 1800


def remove(git: Git, folder: int, leftover: UnfinishedRemoval, cleared: Callable[[], object]) -> str:
    """Return any problem. If git refuses, the worktree is put back. Only `delete.py` calls this.

    `git` stands in the repository's store, and `cleared` closes the record of the leftover.
    """
    path, common_dir = leftover.path, git.folder
    try:
        with trash.keeping_mtime(folder, leftover.parent_mtime_ns):
            target = leftover.trash if trash.is_movable(path, common_dir) else path
            if target != path:
                trash.move_worktree(git, path, target)
            git.run("worktree", "remove", target, timeout=_TIMEOUT, changes=True)
    except GitError as error:
        is_moved = os.path.lexists(leftover.trash)
        if is_moved and leftover.trash not in git_files.registered_worktrees(common_dir):
            return f"{error}; the rest is at {leftover.trash}"
        cleared()  # from here on it must never pass for a leftover, even if it cannot be moved back
        if is_moved:
            with trash.keeping_mtime(folder, leftover.parent_mtime_ns):
                trash.move_worktree(git, leftover.trash, path)
        return str(error).replace(leftover.trash, path) or "git refused"
    cleared()
    return ""


def unregister(path: str, common_dir: str) -> str:
    """Unregister one worktree whose folder is gone, and return any problem. `prune` takes others too."""
    if not os.path.lexists(path) and path in git_files.registered_worktrees(common_dir):
        try:
            Git(common_dir).run("worktree", "remove", path, changes=True)
        except GitError as error:
            return f"the worktree {path} is still registered in {common_dir}: {error}"
    return ""
