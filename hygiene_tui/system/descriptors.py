"""Open folders without following links, however long their paths, and ask the kernel what one is."""

import os
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from hygiene_tui.system import host

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Passing through a folder needs no right to list it.
_PASSAGE = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_AT_EMPTY_PATH = _STATX_MNT_ID = 0x1000
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_STATX = struct.Struct("=I28xQ40xqI52xQ")  # which fields are filled, the inode, the birth time, and the mount
_SAFE_LENGTH = 250  # characters, of up to four bytes; macOS allows 1,024 bytes


def open_folder(path: str) -> int:
    """Return a descriptor for reading. Only the last name is sure not to be a link."""
    if len(path) <= _SAFE_LENGTH or len(os.fsencode(path)) < 4 * _SAFE_LENGTH:
        return os.open(path, FOLDER)
    steps = [""]
    for name in path.split("/")[1:]:
        if steps[-1] and len(steps[-1]) + len(name) > _SAFE_LENGTH:
            steps.append("")
        steps[-1] += f"/{name}" if steps[-1] else name
    return _descend(steps)


def open_exactly(path: str) -> int:
    """Return a descriptor for deleting. Raises OSError if any name on the way is a link."""
    return _descend([name for name in path.split("/") if name] or ["."])


def _descend(steps: list[str]) -> int:
    fd = os.open("/", _PASSAGE)
    for number, step in enumerate(steps, start=1):
        try:
            below = os.open(step, FOLDER if number == len(steps) else _PASSAGE, dir_fd=fd)
        finally:
            os.close(fd)
        fd = below
    return fd


def mount_id(fd: int) -> int:
    """Return a number that differs across any mount point, even a bind mount of the same device."""
    if not host.LINUX:
        return 0
    if fields := _statx(fd, b"", _AT_EMPTY_PATH, _STATX_MNT_ID):
        return fields[-1]
    # Before Linux 5.8 there is only this, at ten times the cost.
    with open(f"/proc/self/fdinfo/{fd}", "rb") as info:
        return int(info.read().partition(b"mnt_id:")[2].split()[0])


def inode_and_birth(path: str) -> tuple[int, float]:
    """Return its inode and the time of its birth, which tells it from a later user of that inode.

    Both are 0 where the system does not tell.
    """
    if not host.LINUX:
        with suppress(OSError):
            info = os.lstat(path)
            return info.st_ino, round(getattr(info, "st_birthtime", 0), 3)
    elif fields := _statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME):
        inode, seconds, nanoseconds, _ = fields
        return inode, round(seconds + nanoseconds / 1e9, 3)
    return 0, 0


def _statx(fd: int, path: bytes, flags: int, wanted: int) -> list[int]:
    """Return the fields of `_STATX` after the first; none if the wanted one is not filled."""
    call, answer = _libc_statx(), bytearray(256)
    if not call or call(fd, path, flags, wanted, answer):
        return []
    filled, *fields = _STATX.unpack_from(answer)
    return fields if filled & wanted else []


@cache
def _libc_statx() -> Callable[[int, bytes, int, int, bytearray], int] | None:
    import ctypes

    statx = getattr(host.libc(), "statx", None)
    if not statx:
        return None
    buffer = ctypes.c_char * 256
    return lambda fd, path, flags, wanted, answer: statx(fd, path, flags, wanted, buffer.from_buffer(answer))
