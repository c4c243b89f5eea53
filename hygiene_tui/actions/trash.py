"""Move a folder or a worktree to the name that it has while it is deleted. Its parent keeps its time."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.steps import RemoveTree
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError
from hygiene_tui.system.host import read_text

TRASH = ".hygiene-trash-"


def rename_back(folder: int, leftover: UnfinishedRemoval) -> bool:
    """Give the folder its own name again. Returns False if that name was taken."""
    with suppress(OSError):
        os.rename(name_of(leftover.trash), name_of(leftover.path), src_dir_fd=folder, dst_dir_fd=folder)
        return True
    return False


def set_mtime(folder: int, mtime_ns: int) -> None:
    with suppress(OSError):  # only its owner may
        os.utime(folder, ns=(os.fstat(folder).st_atime_ns, mtime_ns))


@contextmanager
def keeping_mtime(folder: int, mtime_ns: int) -> Iterator[None]:
    try:
        yield
    finally:
        set_mtime(folder, mtime_ns)


def unlink_keeping_mtime(folder: int, tree: RemoveTree) -> None:
    """The time is read for each file: one kept for longer would hide that another file has arrived."""
    before = os.fstat(folder)
    os.unlink(name_of(tree.path), dir_fd=folder)
    with suppress(OSError):  # only its owner may
        os.utime(folder, ns=(before.st_atime_ns, _later_time(before, tree)))


def mtime_to_keep(folder: int, tree: RemoveTree) -> int:
    """Return the later of the folder's time and the tree's, so that deleting does not age the task."""
    return _later_time(os.fstat(folder), tree)


def _later_time(folder: os.stat_result, tree: RemoveTree) -> int:
    return max(folder.st_mtime_ns, int(tree.newest * 1e9) if tree.newest <= time.time() else 0)


def planned_leftover(folder: int, tree: RemoveTree) -> UnfinishedRemoval:
    """Return the journal's record for a tree that is about to be renamed. Nothing is changed."""
    return UnfinishedRemoval(
        path=tree.path,
        trash=join(parent(tree.path), TRASH + os.urandom(5).hex()),
        identity=tree.identity,
        begun=time.time(),
        parent_mtime_ns=mtime_to_keep(folder, tree),
        common_dirs=tree.worktrees,
    )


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
