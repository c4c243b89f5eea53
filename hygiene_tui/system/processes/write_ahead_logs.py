"""Who keeps SQLite from folding a write-ahead log back into its database."""

import fcntl
import os
import struct
import time
from collections import Counter

from hygiene_tui.system import host

_WRITE_LOCK = 120
_READ_MARKS = range(123, 128)  # the bytes of the `-shm` file that a reader locks
_LONGER_THAN_A_QUERY = 0.3  # seconds
_LOCK_SAMPLES = 10


def pinning_readers(database: str) -> set[int]:
    """Return the pids that hold a read transaction open, one for each read mark. It locks nothing.

    A writer holds a read mark too, and is left out: stopping it would roll its transaction back.
    """
    try:
        descriptor = os.open(f"{database}-shm", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return set()
    try:
        reading = Counter[tuple[int, int]]()
        writing = Counter[int]()
        for _ in range(_LOCK_SAMPLES):
            reading.update((mark, _lock_holder(descriptor, mark)) for mark in _READ_MARKS)
            writing[_lock_holder(descriptor, _WRITE_LOCK)] += 1
            time.sleep(_LONGER_THAN_A_QUERY / _LOCK_SAMPLES)
        steady = (pid for (_, pid), samples in reading.items() if pid > 0 and samples == _LOCK_SAMPLES)
        return {pid for pid in steady if 2 * writing[pid] < _LOCK_SAMPLES}
    except OSError:
        return set()
    finally:
        os.close(descriptor)


def _lock_holder(descriptor: int, byte: int) -> int:
    """Return the pid that has locked the byte, or 0. The systems order `struct flock` differently."""
    if host.LINUX:
        asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0)
        kind, _, _, _, pid = struct.unpack("hhqqi4x", fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))
    else:
        asked = struct.pack("qqihh", byte, 1, 0, fcntl.F_WRLCK, os.SEEK_SET)
        _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))
    return 0 if kind == fcntl.F_UNLCK else int(pid)
