"""Who keeps SQLite from folding a write-ahead log back into its database."""

import fcntl
import os
import struct
import time

from hygiene_tui.system import host

_READ_MARKS = range(123, 128)  # the bytes of the `-shm` file that a reader locks
_LONGER_THAN_A_QUERY = 0.3  # seconds


def pinning_readers(database: str) -> set[int]:
    """Return the pids that hold a read transaction open, one for each read mark. It locks nothing."""
    try:
        descriptor = os.open(f"{database}-shm", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return set()
    try:
        before = {(mark, _holder(descriptor, mark)) for mark in _READ_MARKS}
        time.sleep(_LONGER_THAN_A_QUERY)
        return {pid for mark, pid in before if pid > 0 and _holder(descriptor, mark) == pid}
    except OSError:
        return set()
    finally:
        os.close(descriptor)


def _holder(descriptor: int, byte: int) -> int:
    """Return the pid that has locked the byte, or 0. The systems order `struct flock` differently."""
    if host.LINUX:
        asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0)
        kind, _, _, _, pid = struct.unpack("hhqqi4x", fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))
    else:
        asked = struct.pack("qqihh", byte, 1, 0, fcntl.F_WRLCK, os.SEEK_SET)
        _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(descriptor, fcntl.F_GETLK, asked))
    return 0 if kind == fcntl.F_UNLCK else int(pid)
