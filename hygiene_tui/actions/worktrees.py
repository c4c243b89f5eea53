"""Have git remove a worktree, or forget one whose folder is gone. Nothing is forced.

A worktree is first moved to its trash name, and git's record of it is kept true meanwhile.
"""

import errno
import os
from collections.abc import Callable
from contextlib import suppress

from hygiene_tui.actions import trash
from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.host import read_text

_TIMEOUT = 1800
_LEAST_FREE_BLOCKS = 16


def remove(git: Git, folder: int, removal: UnfinishedRemoval, forget: Callable[[], object]) -> str:
    """Return any problem. If git refuses, the worktree is put back. Only `delete.py` calls this.

    `git` stands in the repository's store, and `forget` closes the journal's record of the removal.
    """
    path, common_dir = removal.path, git.folder
    try:
        with trash.keeping_mtime(folder, removal.parent_mtime_ns):
            target = removal.trash if _is_movable(path, common_dir) else path
            if target != path:
                move_worktree(git, path, target)
            git.run("worktree", "remove", target, timeout=_TIMEOUT, changes=True)
    except GitError as error:
        is_moved = os.path.lexists(removal.trash)
        if is_moved and removal.trash not in git_files.registered_worktrees(common_dir):
            return f"{error}; the rest is at {removal.trash}"
        forget()  # from here on no purge may finish it, even if it cannot be moved back
        if is_moved:
            with trash.keeping_mtime(folder, removal.parent_mtime_ns):
                move_worktree(git, removal.trash, path)
        return str(error).replace(removal.trash, path) or "git refused"
    forget()
    return ""


def unregister(path: str, common_dir: str) -> str:
    """Unregister one worktree whose folder is gone, and return any problem. `prune` takes others too."""
    if not os.path.lexists(path) and path in git_files.registered_worktrees(common_dir):
        try:
            Git(common_dir).run("worktree", "remove", path, changes=True)
        except GitError as error:
            return f"the worktree {path} is still registered in {common_dir}: {error}"
    return ""


def move_worktree(git: Git, old: str, new: str) -> None:
    """As `git worktree move`, without the cost of a process. Raises GitError, having put it back.

    After a kill between the rename and git's record, `repair_record` finishes the move. A record in any
    other form than the plain path, such as a relative one, is left to git.
    """
    own_dir = git_files.git_dirs(old)[0]
    if os.path.lexists(new) or not _is_recorded_at(own_dir, old):
        git.run("worktree", "move", old, new, changes=True)
        return
    try:
        os.rename(old, new)
        try:
            _write_record(own_dir, new)
        except OSError:
            os.rename(new, old)
            _write_record(own_dir, old)  # a short write may have cut into the old text
            raise
    except OSError as error:
        raise GitError(f"cannot move {old}: {cause(error)}") from None


def _is_movable(worktree: str, common_dir: str) -> bool:
    """Return False if git would refuse to move it, or if the disk is so full that its record is at risk."""
    own_dir = git_files.git_dirs(worktree)[0]
    is_held = any(os.path.lexists(f"{own_dir}/{name}") for name in ("locked", "modules"))
    return not is_held and all(
        os.statvfs(path).f_bavail >= _LEAST_FREE_BLOCKS for path in (worktree, common_dir)
    )


def repair_record(old: str, new: str) -> None:
    """Update git's record if the worktree at `new` is still recorded at `old`, where nothing is."""
    own_dir = git_files.git_dirs(new)[0]
    if not os.path.lexists(old) and _is_recorded_at(own_dir, old):
        with suppress(OSError):
            _write_record(own_dir, new)


def _is_recorded_at(own_dir: str, path: str) -> bool:
    return read_text(f"{own_dir}/gitdir").rstrip("\n") == f"{path}/.git"


def _write_record(own_dir: str, path: str) -> None:
    """Point git's record at `path` in one write, so that it is never empty. Git ignores the padding."""
    text = os.fsencode(f"{path}/.git\n")
    fd = os.open(f"{own_dir}/gitdir", os.O_WRONLY | os.O_NOFOLLOW)
    try:
        if os.write(fd, text.ljust(os.fstat(fd).st_size, b"\n")) < len(text):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.ftruncate(fd, len(text))
    finally:
        os.close(fd)
