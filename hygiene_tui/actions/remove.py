"""Remove a folder safely: relative to descriptors, following no link, crossing no mount, at any depth.

Only `delete.py` and the saver that it calls aim this at a person's files. Helper processes import it too.
"""

import errno
import os
import stat
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from hygiene_tui.core.facts.walk import Identity, identity_of
from hygiene_tui.core.paths import PathSet, name_of
from hygiene_tui.system.descriptors import FOLDER, mount_id, open_exactly

_MOST_SPLITS = 32  # folders that are read in search of subtrees

_Mount = tuple[int, int]  # device, and mount id
Subtree = tuple[str, ...]  # the names that lead from the top to a subtree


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
        if is_folder:
            waiting += (f"{path}/{name}" for name in os.listdir(path))
    return ""


def empty_folder(parent: int, name: str, identity: Identity) -> None:
    """Remove all that is in the folder. Raises the first OSError, after removing all else that it can."""
    errors: list[OSError] = []
    with _open_top(parent, name, identity) as (top, mount):
        for subfolder in _unlink_files(top, errors):
            _remove(top, subfolder, mount, errors)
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
                for child in os.listdir(fd):
                    visit(fd, f"{path}/{child}")
                os.utime(fd, ns=(info.st_atime_ns, info.st_mtime_ns))

    visit(parent, path)
    if errors:
        raise errors[0]


def find_subtrees(parent: int, name: str, identity: Identity, wanted: int) -> list[Subtree]:
    """Return subtrees that can be removed side by side. The files above them are removed on the way."""
    with _open_top(parent, name, identity) as (top, mount):
        subtrees: deque[Subtree] = deque((child,) for child in _unlink_files(top, []))
        for _ in range(_MOST_SPLITS):
            if 0 < len(subtrees) < wanted:
                subtree = subtrees.popleft()
                with suppress(OSError), _descend(top, subtree, mount) as fd:
                    subtrees += ((*subtree, child) for child in _unlink_files(fd, []))
    return list(subtrees)


def remove_subtrees(path: str, identity: Identity, subtrees: Sequence[Subtree], owner: int) -> None:
    """Remove subtrees while the process `owner` lives. Never raises: `empty_folder` reports the rest."""
    with (
        suppress(OSError),
        parent_of(path) as parent,
        _open_top(parent, name_of(path), identity) as (top, mount),
    ):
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
def _open_top(parent: int, name: str, identity: Identity) -> Iterator[tuple[int, _Mount]]:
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
    """Open a subfolder, unless it is a link or lies on another mount, and make it writable."""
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


def _remove(parent: int, name: str, mount: _Mount, errors: list[OSError], owner: int | None = None) -> None:
    """Remove a tree of any depth with one descriptor, checking each climb through `..`.

    In a helper process, `owner` is the pid of the purge: once that is killed, the helper stops too.
    """
    fd = os.dup(parent)
    waiting = [name]  # the subfolders of `fd` that are still to be removed
    # For each folder that we have descended from: its identity, the name taken, and its own `waiting`.
    above: list[tuple[Identity, str, list[str]]] = []
    try:
        while (waiting or above) and (owner is None or owner == os.getppid()):
            if waiting:
                name = waiting.pop()
                if opened := _open_and_unlink(fd, name, mount, errors):
                    child, subfolders = opened
                    above.append((identity_of(os.fstat(fd)), name, waiting))
                    fd, waiting = _swap(fd, child), subfolders
                    continue
            else:
                came_from, name, waiting = above.pop()
                fd = _swap(fd, os.open("..", FOLDER, dir_fd=fd))
                if identity_of(os.fstat(fd)) != came_from:
                    raise OSError(errno.ESTALE, "a folder was moved while it was being deleted", name)
            try:
                os.rmdir(name, dir_fd=fd)
            except FileNotFoundError:
                pass
            except OSError as error:
                errors.append(error)
    except OSError as error:
        errors.append(error)
    finally:
        os.close(fd)


def _open_and_unlink(
    parent: int, name: str, mount: _Mount, errors: list[OSError]
) -> tuple[int, list[str]] | None:
    """Unlink the folder's files. Return its descriptor and its subfolders, or None if it has none."""
    fd = None
    try:
        fd = _open(parent, name, mount)
        if subfolders := _unlink_files(fd, errors):
            return fd, subfolders
    except FileNotFoundError:
        pass
    except OSError as error:
        errors.append(error)
    if fd is not None:
        os.close(fd)
    return None


def _swap(old: int, new: int) -> int:
    os.close(old)
    return new
