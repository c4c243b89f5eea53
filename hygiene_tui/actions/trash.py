"""Name a folder that is being deleted, and preserve the modification time of its parent.

That time is put back after each change, or a deletion would make an idle task seem active.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.steps import RemoveTree

TRASH = ".hygiene-trash-"


def rename_back(folder: int, removal: UnfinishedRemoval) -> bool:
    """Give the folder its own name again. Returns False if that name was taken."""
    with suppress(OSError):
        os.rename(name_of(removal.trash), name_of(removal.path), src_dir_fd=folder, dst_dir_fd=folder)
        return True
    return False


def set_mtime(folder: int, mtime_ns: int) -> None:
    with suppress(OSError):  # only its owner may
        os.utime(folder, ns=(os.fstat(folder).st_atime_ns, mtime_ns))


@contextmanager
def keeping_mtime(folder: int, mtime_ns: int) -> Iterator[None]:
    """Give the folder that time when the block ends."""
    try:
        yield
    finally:
        set_mtime(folder, mtime_ns)


def unlink_keeping_mtime(folder: int, tree: RemoveTree) -> None:
    """Unlink a file. The folder's time is read anew for each, so as not to hide a file that has arrived."""
    before = os.fstat(folder)
    os.unlink(name_of(tree.path), dir_fd=folder)
    with suppress(OSError):  # only its owner may
        os.utime(folder, ns=(before.st_atime_ns, _later_time(before, tree)))


def mtime_to_keep(folder: int, tree: RemoveTree) -> int:
    """Return the later of the folder's time and the tree's, so that deleting does not age the task."""
    return _later_time(os.fstat(folder), tree)


def _later_time(folder: os.stat_result, tree: RemoveTree) -> int:
    if tree.newest > time.time():
        return folder.st_mtime_ns
    return max(folder.st_mtime_ns, int(tree.newest * 1e9))


def planned_removal(folder: int, tree: RemoveTree) -> UnfinishedRemoval:
    """Return the journal's record for a tree that is about to be renamed. Nothing is changed."""
    return UnfinishedRemoval(
        path=tree.path,
        trash=join(parent(tree.path), TRASH + os.urandom(5).hex()),
        identity=tree.identity,
        begun=time.time(),
        parent_mtime_ns=mtime_to_keep(folder, tree),
        common_dirs=tree.worktrees,
    )
