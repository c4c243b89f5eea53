"""Give what root makes in another user's folder to that user, so that `sudo` never locks them out.

Root writes first and hands the result over afterwards, because a change of user id would reach every thread
and blind the checks for files in use.
"""

import os
import stat
from contextlib import suppress
from typing import NamedTuple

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
