"""Rename a linked worktree within its folder, as `git worktree move` does, without the cost of a process."""

import errno
import os
from contextlib import suppress

from hygiene_tui.core.errors import cause
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.host import read_text


def move_worktree(git: Git, old: str, new: str) -> None:
    """Rename it and update git's record. Raises GitError, having put it back.

    After a kill between the two, `repair_record` finishes the move. A record in any other form than
    the plain path, such as a relative one, is left to git.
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


def is_movable(worktree: str, common_dir: str) -> bool:
    """Return False if git would refuse to move it, or if the disk is so full that its record is at risk."""
    own_dir = git_files.git_dirs(worktree)[0]
    is_held = any(os.path.lexists(f"{own_dir}/{name}") for name in ("locked", "modules"))
    return not is_held and all(os.statvfs(path).f_bavail >= 16 for path in (worktree, common_dir))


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
