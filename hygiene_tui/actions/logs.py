"""Empty a log in place, so that its writers carry on. Only `delete.py` calls this."""

import errno
import os

from hygiene_tui.actions.remove import identity_of
from hygiene_tui.core import words
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.steps import RemoveTree
from hygiene_tui.store.journal import NO_ROOM


def cut_to_its_end(folder: int, tree: RemoveTree, keep: int) -> str:
    """Move the last `keep` bytes to the start of the file and cut off the rest. Raises OSError.

    Returns what was kept, in words. No free block is needed. A line written during the move is lost.
    """
    fd = os.open(name_of(tree.path), os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        info = os.fstat(fd)
        if identity_of(info) != tree.identity:
            raise OSError(errno.ESTALE, "it was replaced at the last moment")
        tail = os.pread(fd, keep, max(0, info.st_size - keep))
        # Overwriting first means that a kill at any point leaves the end in the file.
        written = _write_at_start(fd, tail)
        if written < len(tail):  # the start was a hole, or this filesystem copies on write
            os.ftruncate(fd, 0)
            os.fsync(fd)  # some filesystems free the blocks only now
            written = _write_at_start(fd, tail)
        else:
            os.ftruncate(fd, written)
    finally:
        os.close(fd)
    if written < len(tail):
        return f"the disk had room for only {words.size(written)} of its last {words.size(len(tail))}"
    return f"its last {words.size(written)} is kept in the file"


def _write_at_start(fd: int, data: bytes) -> int:
    """Return how many bytes there was room for."""
    try:
        return os.pwrite(fd, data, 0)
    except OSError as error:
        if error.errno in NO_ROOM:
            return 0
        raise
