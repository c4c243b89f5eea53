"""The name that a folder has while it is deleted, and the time that its parent keeps meanwhile."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hygiene_tui.core.facts.world import Leftover
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.steps import RemoveTree

TRASH = ".hygiene-trash-"


def rename_back(folder: int, leftover: Leftover) -> bool:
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


def mtime_to_keep(folder: int, tree: RemoveTree) -> int:
    """Return the later of the folder's time and the tree's, so that deleting does not age the task."""
    return max(os.fstat(folder).st_mtime_ns, int(tree.newest * 1e9) if tree.newest <= time.time() else 0)


def planned_leftover(folder: int, tree: RemoveTree) -> Leftover:
    """Return the journal's record for a tree that is about to be renamed. Nothing is changed."""
    return Leftover(
        path=tree.path,
        trash=join(parent(tree.path), TRASH + os.urandom(5).hex()),
        identity=tree.identity,
        begun=time.time(),
        parent_mtime_ns=mtime_to_keep(folder, tree),
        common_dirs=tree.worktrees,
    )
