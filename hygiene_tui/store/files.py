"""Write files safely: privately, atomically and under a lock. Set damaged ones aside.

What root makes in the folder of another user is given to that user, so that `sudo` never locks them out. Root
writes first and hands over afterwards, because a change of user id would reach every thread and blind the
checks for files in use.
"""

import errno
import fcntl
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import NamedTuple

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import upwards


class Owner(NamedTuple):
    uid: int
    gid: int


def other_owner(path: str) -> Owner | None:
    """Return the owner of the path, or of the nearest folder that exists, if we are root and they are not."""
    if os.geteuid() != 0:
        return None
    for nearest in upwards(path):
        with suppress(OSError):
            info = os.stat(nearest)
            return Owner(info.st_uid, info.st_gid) if info.st_uid else None
    return None


def hand_over(path: str) -> None:
    """As `hand_over_in`, by a path."""
    if os.geteuid() != 0:
        return
    folder, name = os.path.split(os.path.abspath(path))
    with suppress(OSError):
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            hand_over_in(fd, name)
        finally:
            os.close(fd)


def hand_over_in(folder_fd: int, name: str) -> None:
    """Give an entry that root owns to its folder's owner, with its mode unchanged.

    No link is followed, and a file with a second name stays root's: either may lead out of the folder.
    A failure is ignored, since some filesystems have no owners.
    """
    with suppress(OSError):
        folder = os.fstat(folder_fd)
        info = os.stat(name, dir_fd=folder_fd, follow_symlinks=False)
        if folder.st_uid == 0 or info.st_uid != 0:
            return
        if stat.S_ISLNK(info.st_mode) and info.st_nlink == 1:
            os.chown(name, folder.st_uid, folder.st_gid, dir_fd=folder_fd, follow_symlinks=False)
        elif stat.S_ISDIR(info.st_mode) or _is_lone_file(info):
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder_fd)
            try:
                if os.path.samestat(info, os.fstat(fd)):
                    os.fchown(fd, folder.st_uid, folder.st_gid)
                    if info.st_mode & (stat.S_ISUID | stat.S_ISGID):  # a new owner clears these
                        os.fchmod(fd, stat.S_IMODE(info.st_mode))
            finally:
                os.close(fd)


def _is_lone_file(info: os.stat_result) -> bool:
    return info.st_nlink == 1 and (stat.S_ISREG(info.st_mode) or stat.S_ISFIFO(info.st_mode))


# What parsing and decoding a damaged file can raise.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_MOST_SET_ASIDE = 5


class NewerFormat(HygieneError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} was written by a newer hygiene; upgrade, or move the file away")


def make_folder(path: str, mode: int = 0o700) -> None:
    """Make it and the missing folders above it, each for the owner of the one that holds it."""
    missing = takewhile(lambda folder: not os.path.exists(folder), upwards(os.path.abspath(path)))
    for folder in reversed(list(missing)):
        os.makedirs(folder, mode, exist_ok=True)
        hand_over(folder)
    if not os.path.isdir(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)


def open_private(path: str, flags: int) -> int:
    """`os.open`, and an `opener` for `open`. Only its folder's owner can read a file that this makes."""
    fd = os.open(path, flags, 0o600)
    if flags & os.O_CREAT:
        hand_over(path)
    return fd


def flush_to_drive(fd: int) -> None:
    """Make what was written outlast a power cut. On macOS `fsync` alone leaves it in the drive's cache."""
    os.fsync(fd)
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # a network disk has no such call
            fcntl.fcntl(fd, full_sync)


def write_atomically(
    path: str, content: str | bytes, mode: int = 0o600, follow: bool = True, durable: bool = False
) -> None:
    """Replace the file with all of the content, or leave it as it is. Raises OSError.

    Every write to a person's file goes through here. The file keeps its owner, mode and hard links, and
    with `follow` a link stays a link. `mode` is for a new file. With `durable` it outlasts a power cut.
    """
    if follow:
        path = os.path.realpath(path)
    folder, name = os.path.split(path)
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    draft = f"{folder}/.{name[:100]}.{os.getpid()}-{threading.get_native_id()}.tmp"
    old = os.lstat(path) if os.path.isfile(path) and not os.path.islink(path) else None
    if old and not os.access(path, os.W_OK):  # a rename would get round that
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else mode), "wb") as file:
            hand_over(draft)
            replaceable = not old or _copy_owner_and_mode(file.fileno(), old)
            file.write(data)
            file.flush()
            if durable:
                flush_to_drive(file.fileno())
        if replaceable:
            os.replace(draft, path)
        else:
            # Overwrite in place. The draft has shown that there is room.
            os.unlink(draft)
            with open(path, "r+b") as original:
                original.write(data)
                original.truncate()
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _copy_owner_and_mode(fd: int, old: os.stat_result) -> bool:
    """Give a draft the old file's owner and mode. Return False if only the old file itself can have them."""
    ours = os.fstat(fd)
    if (old.st_uid, old.st_gid) != (ours.st_uid, ours.st_gid):
        try:
            os.fchown(fd, old.st_uid, old.st_gid)
        except OSError:
            return False
    with suppress(PermissionError):  # FAT has no modes
        os.fchmod(fd, stat.S_IMODE(old.st_mode))
    return old.st_nlink == 1


def lock(fd: int, operation: int) -> None:
    """`flock`, where the filesystem has it: NFS cannot lock folders. Raises only BlockingIOError."""
    try:
        fcntl.flock(fd, operation)
    except BlockingIOError:
        raise
    except OSError:
        pass


@contextmanager
def exclusive(folder: str) -> Iterator[None]:
    """Lock the folder for a short read-modify-write. That needs no free block."""
    make_folder(folder)
    fd = os.open(folder, os.O_RDONLY)
    try:
        lock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


def set_aside(path: str) -> str:
    """Rename a damaged file, and return a line that says so. Raises HygieneError if it has to stay."""
    folder, name = os.path.split(path)
    new_path = f"{path}.damaged-{time.time_ns()}"
    try:
        earlier = [entry for entry in os.listdir(folder) if entry.startswith(f"{name}.damaged")]
        if len(earlier) >= _MOST_SET_ASIDE:
            raise damaged_error(path)
        os.rename(path, new_path)
    except OSError:
        raise damaged_error(path) from None
    return f"{path} was damaged, and is set aside as {os.path.basename(new_path)}"


def damaged_error(path: str) -> HygieneError:
    return HygieneError(f"{path} is damaged; fix or remove it")
