"""Remove a folder: without recursion, relative to descriptors, following no link, crossing no mount.

Only `delete.py` and the saver that it calls aim this at a person's files.
"""

import errno
import os
import stat
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from hygiene_tui.core.facts.walk import Identity
from hygiene_tui.core.paths import PathSet, name_of
from hygiene_tui.system.descriptors import FOLDER, mount_id, open_exactly, path_of

_MOST_OPEN = 32

_Mount = tuple[int, int]  # device, and mount id
Subtree = tuple[str, ...]  # the names that lead from the top to a subtree


class OpenFolder:
    """Keeps the last folder open, as opening it through no link costs more than deleting a file in it."""

    def __init__(self) -> None:
        self._fd: int | None = None

    def at(self, path: str) -> int:
        """Return a descriptor that serves until the next call. Raises OSError if the path has a link."""
        # A folder that was moved, even with a link left in its place, has another real path.
        if self._fd is None or path_of(self._fd) != path:
            self.close()
            self._fd = open_exactly(path)
        return self._fd

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)


def identity_of(info: os.stat_result) -> Identity:
    return info.st_dev, info.st_ino


def first_written(top: str, since: int, unentered: Collection[str] = ()) -> str:
    """Return a path in the tree that was written or added after that time, if any. Raises OSError."""
    waiting = [top]
    while waiting:
        if (path := waiting.pop()) in unentered:
            continue
        info = os.lstat(path)
        is_folder = stat.S_ISDIR(info.st_mode)
        # Removing another hard link to a file moves its ctime too.
        if info.st_ctime_ns > since and (is_folder or info.st_mtime_ns > since):
            return path
        waiting += [f"{path}/{name}" for name in os.listdir(path)] if is_folder else []
    return ""


def empty_folder(parent: int, name: str, identity: Identity) -> None:
    """Remove all that is in the folder. Raises the first OSError, after removing all else that it can."""
    errors: list[OSError] = []
    with _top(parent, name, identity) as (top, mount):
        for each in _unlink_files(top, errors):
            _remove(top, each, mount, errors)
    if errors:
        raise errors[0]


def remove_all_but(parent: int, path: str, kept: Collection[str], unentered: Collection[str]) -> None:
    """Remove the tree at `path`, apart from the `kept` paths, and the `unentered` folders with their files.

    Folders that stay keep their times. Raises the first OSError, after removing all else that it can.
    """
    errors: list[OSError] = []
    mount, staying = (os.fstat(parent).st_dev, mount_id(parent)), PathSet((*kept, *unentered))

    def visit(folder: int, path: str) -> None:
        name = name_of(path)
        info = os.lstat(name, dir_fd=folder)
        if not stat.S_ISDIR(info.st_mode):
            if not staying.below(path):
                os.unlink(name, dir_fd=folder)
        elif not staying.below(path):
            _remove(folder, name, mount, errors)
        elif path not in unentered:
            with _descend(folder, (name,), mount) as fd:
                for each in os.listdir(fd):
                    visit(fd, f"{path}/{each}")
                os.utime(fd, ns=(info.st_atime_ns, info.st_mtime_ns))

    visit(parent, path)
    if errors:
        raise errors[0]


def find_subtrees(parent: int, name: str, identity: Identity, wanted: int) -> list[Subtree]:
    """Return subtrees that can be removed side by side. The files above them are removed on the way."""
    with _top(parent, name, identity) as (top, mount):
        subtrees: deque[Subtree] = deque((each,) for each in _unlink_files(top, []))
        for _ in range(_MOST_OPEN):
            if 0 < len(subtrees) < wanted:
                subtree = subtrees.popleft()
                with suppress(OSError), _descend(top, subtree, mount) as fd:
                    subtrees += ((*subtree, each) for each in _unlink_files(fd, []))
    return list(subtrees)


def remove_subtrees(path: str, identity: Identity, subtrees: Sequence[Subtree], owner: int) -> None:
    """Remove subtrees while the process `owner` lives. Never raises: `empty_folder` reports the rest."""
    with suppress(OSError), parent_of(path) as parent, _top(parent, name_of(path), identity) as (top, mount):
        for subtree in subtrees:
            with _descend(top, subtree[:-1], mount) as fd:
                _remove(fd, subtree[-1], mount, [], owner)


def remove_own_file(path: str) -> None:
    """Remove a file that hygiene made, if it exists. Raises OSError."""
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_own_folder(path: str) -> None:
    """Remove a folder that hygiene made, with all that is in it. Raises OSError."""
    with parent_of(path) as fd:
        name = name_of(path)
        empty_folder(fd, name, identity_of(os.lstat(name, dir_fd=fd)))
        os.rmdir(name, dir_fd=fd)


def remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


@contextmanager
def parent_of(path: str) -> Iterator[int]:
    """Open the folder that holds the path, through no link. Raises OSError."""
    fd = open_exactly(os.path.dirname(path))
    try:
        yield fd
    finally:
        os.close(fd)


@contextmanager
def _top(parent: int, name: str, identity: Identity) -> Iterator[tuple[int, _Mount]]:
    mount = (os.fstat(parent).st_dev, mount_id(parent))
    with _descend(parent, (name,), mount) as top:
        if identity_of(os.fstat(top)) != identity:
            raise OSError(errno.ESTALE, "it was replaced at the last moment")
        yield top, mount


@contextmanager
def _descend(fd: int, names: Subtree, mount: _Mount) -> Iterator[int]:
    with ExitStack() as opened:
        for name in names:
            fd = _open(fd, name, mount)
            opened.callback(os.close, fd)
        yield fd


def _open(parent: int, name: str, mount: _Mount) -> int:
    fd = os.open(name, FOLDER, dir_fd=parent)
    try:
        info = os.fstat(fd)
        if (info.st_dev, mount_id(fd)) != mount:
            raise OSError(errno.EXDEV, "a mount point is in the way", name)
        if info.st_mode & stat.S_IRWXU != stat.S_IRWXU:  # Go's module cache, for one, is read-only
            os.fchmod(fd, info.st_mode | stat.S_IRWXU)
    except OSError:
        os.close(fd)
        raise
    return fd


def _unlink_files(fd: int, errors: list[OSError]) -> list[str]:
    """Unlink all but the folders, and return those. `unlink` never follows a link."""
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


def _remove(parent: int, name: str, mount: _Mount, errors: list[OSError], owner: int = 0) -> None:
    """Remove a tree of any depth with one descriptor, checking each climb through `..`."""
    fd = os.dup(parent)
    trail: list[tuple[Identity, str, list[str]]] = []
    waiting = [name]
    try:
        # A helper stops when the purge is killed.
        while (waiting or trail) and owner in (0, os.getppid()):
            if not waiting:
                came_from, name, waiting = trail.pop()
                fd = _swap(fd, os.open("..", FOLDER, dir_fd=fd))
                if identity_of(os.fstat(fd)) != came_from:
                    raise OSError(errno.ESTALE, "a folder was moved while it was being deleted", name)
            else:
                name = waiting.pop()
                if opened := _open_and_unlink(fd, name, mount, errors):
                    trail.append((identity_of(os.fstat(fd)), name, waiting))
                    fd, waiting = _swap(fd, opened[0]), opened[1]
                    continue
            try:
                os.rmdir(name, dir_fd=fd)
            except OSError as error:
                errors += [] if error.errno == errno.ENOENT else [error]
    except OSError as error:
        errors.append(error)
    finally:
        os.close(fd)


def _open_and_unlink(
    parent: int, name: str, mount: _Mount, errors: list[OSError]
) -> tuple[int, list[str]] | None:
    """Unlink the folder's files. Return its descriptor and its subfolders, or None if it has none."""
    fd = -1
    try:
        fd = _open(parent, name, mount)
        if folders := _unlink_files(fd, errors):
            return fd, folders
    except OSError as error:
        errors += [] if error.errno == errno.ENOENT else [error]
    if fd >= 0:
        os.close(fd)
    return None


def _swap(old: int, new: int) -> int:
    os.close(old)
    return new
