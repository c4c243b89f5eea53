"""Remove a folder: without recursion, relative to descriptors, following no link, crossing no mount."""

import errno
import os
import stat
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from hygiene_tui.core.facts import Identity
from hygiene_tui.probes import system
from hygiene_tui.probes.descriptors import FOLDER, mount_id

_BRANCHES = 8  # subtrees to find before the threads start
_MOST_OPEN = 32

_Mount = tuple[int, bytes]


def identity_of(info: os.stat_result) -> Identity:
    return info.st_dev, info.st_ino


def empty_folder(parent: int, name: str, identity: Identity) -> None:
    """Raises the first OSError, after removing all else that it can."""
    mount = mount_id(parent)
    with ExitStack() as opened:
        top = _open(parent, name, mount)
        opened.callback(os.close, top)
        if identity_of(os.fstat(top)) != identity:
            raise OSError(errno.ESTALE, "it was replaced at the last moment")
        branches = deque((top, each) for each in _unlink_files(top, []))
        for _ in range(_MOST_OPEN):
            if not 0 < len(branches) < _BRANCHES:
                break
            with suppress(OSError):
                fd = _open(*branches.popleft(), mount)
                opened.callback(os.close, fd)
                branches += ((fd, each) for each in _unlink_files(fd, []))
        with ThreadPoolExecutor(min(system.cores(), 4), "remove") as pool:
            for fd, each in branches:
                pool.submit(_remove, fd, each, mount, [])
        # This pass takes the skeleton, and meets again whatever the threads could not remove.
        errors: list[OSError] = []
        for each in _unlink_files(top, errors):
            _remove(top, each, mount, errors)
        if errors:
            raise errors[0]


def _open(parent: int, name: str, mount: _Mount) -> int:
    fd = os.open(name, FOLDER, dir_fd=parent)
    try:
        if mount_id(fd) != mount:
            raise OSError(errno.EXDEV, "a mount point is in the way", name)
        mode = os.fstat(fd).st_mode
        if mode & stat.S_IRWXU != stat.S_IRWXU:  # Go's module cache, for one, is read-only
            os.fchmod(fd, mode | stat.S_IRWXU)
    except OSError:
        os.close(fd)
        raise
    return fd


def _unlink_files(fd: int, errors: list[OSError]) -> list[str]:
    """Returns the folders. `unlink` never follows a link, whatever the entry has become."""
    folders = []
    with os.scandir(fd) as entries:
        listing = [(entry.inode(), entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries]
    # In inode order the filesystem rewrites each block of its tables once.
    for _, name, is_folder in sorted(listing):
        if is_folder:
            folders.append(name)
            continue
        try:
            os.unlink(name, dir_fd=fd)
        except FileNotFoundError:
            pass
        except OSError as error:
            errors.append(error)
    return folders


def _remove(parent: int, name: str, mount: _Mount, errors: list[OSError]) -> None:
    """One descriptor at any depth: we climb back through `..`, and check that it is where we came from."""
    fd = os.dup(parent)
    trail: list[tuple[Identity, str, list[str]]] = []
    waiting = [name]
    try:
        while waiting or trail:
            if waiting:
                name = waiting.pop()
                try:
                    below = _open(fd, name, mount)
                except OSError as error:
                    errors += [] if error.errno == errno.ENOENT else [error]
                    continue
                trail.append((identity_of(os.fstat(fd)), name, waiting))
                os.close(fd)
                fd = below
                waiting = _unlink_files(fd, errors)
                continue
            came_from, name, waiting = trail.pop()
            above = os.open("..", FOLDER, dir_fd=fd)
            os.close(fd)
            fd = above
            if identity_of(os.fstat(fd)) != came_from:
                raise OSError(errno.ESTALE, "a folder was moved while it was being deleted", name)
            try:
                os.rmdir(name, dir_fd=fd)
            except OSError as error:
                errors.append(error)
    except OSError as error:
        errors.append(error)
    finally:
        os.close(fd)
