"""Move the files of one tree over another.

Only by renaming: a file there may be a hard link into a package store. No link is followed.
"""

import filecmp
import os
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count

from hygiene_tui.core.paths import PathSet, name_of, rebased, relative, within
from hygiene_tui.core.rules.folders import RESTORED
from hygiene_tui.system.git import git_files

DISPLACED = ".before-restore"


class Clash(Enum):
    """What to do with a different file that is in the way."""

    REPLACE = auto()
    DISPLACE = auto()  # it moves to a name beside its own
    LEAVE = auto()


@dataclass(frozen=True, slots=True)
class Move:
    source: str
    target: str
    displaced: str = ""  # where what is at the target goes first


def moves(source: str, target: str, decide: Callable[[str, str], Clash]) -> Iterator[Move]:
    """Yield the renames that lay `source` over `target`. `decide` gets the two paths of each clash."""
    waiting = [(source, target)]
    while waiting:
        source, target = waiting.pop()
        if not os.path.lexists(target):
            yield Move(source, target)
        elif is_folder(source) and is_folder(target) and not git_files.is_checkout(source):
            os.chmod(source, stat.S_IRWXU)
            names = (name for name in os.listdir(source) if name != RESTORED)
            waiting += ((f"{source}/{name}", f"{target}/{name}") for name in names)
        elif not is_same(source, target) and (clash := decide(source, target)) is not Clash.LEAVE:
            yield Move(source, target, free_name(target + DISPLACED) if clash is Clash.DISPLACE else "")


def make_moves(planned: Sequence[Move], scratch: Collection[str]) -> None:
    """Rename, having first noted the new names in the `scratch` folders. Raises OSError."""
    note_restored(planned, scratch)
    for move in planned:
        if move.displaced:
            os.rename(move.target, move.displaced)
        mode = os.lstat(move.source).st_mode
        if is_read_only := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:  # its `..` has to change
            os.chmod(move.source, mode | stat.S_IWUSR)
        os.rename(move.source, move.target)
        if is_read_only:
            os.chmod(move.target, mode)


def note_restored(planned: Sequence[Move], scratch: Collection[str]) -> None:
    """List what will arrive in each scratch folder: with their old times, the files would pass as proven."""
    folders, arriving = PathSet(scratch), dict[str, list[str]]()
    for move in planned:
        targets = [rebased(path, move.source, move.target) for path in _files_in(move.source)]
        if move.displaced:
            targets += [rebased(path, move.target, move.displaced) for path in _files_in(move.target)]
        for path in targets:
            if (folder := folders.above(path)) and folder != path and name_of(path) != RESTORED:
                now = rebased(folder, move.target, move.source) if within(folder, move.target) else folder
                arriving.setdefault(now, []).append(relative(path, folder))
    for folder, names in arriving.items():
        if not git_files.is_checkout(folder):
            flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            with open(os.open(f"{folder}/{RESTORED}", flags, 0o644), "r+b") as file:
                known = set(file.read().split(b"\0"))
                file.write(b"".join(name + b"\0" for name in map(os.fsencode, names) if name not in known))


def _files_in(top: str) -> Iterator[str]:
    waiting = [top]
    while waiting:
        if is_folder(path := waiting.pop()):
            waiting += (f"{path}/{name}" for name in os.listdir(path))
        else:
            yield path


def is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def is_same(one: str, other: str) -> bool:
    """Whether both are files with the same bytes, links with the same text, or FIFOs."""
    with suppress(OSError):
        kind = stat.S_IFMT(os.lstat(one).st_mode)
        if kind == stat.S_IFMT(os.lstat(other).st_mode):
            if kind == stat.S_IFLNK:
                return os.readlink(one) == os.readlink(other)
            filecmp.clear_cache()  # it trusts sizes and times, which a restore sets
            return kind == stat.S_IFIFO or filecmp.cmp(one, other, shallow=False)
    return False


def free_name(path: str) -> str:
    return next(name for n in count() if not os.path.lexists(name := f"{path}-{n + 1}" if n else path))
