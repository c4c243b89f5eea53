"""Move the files of one tree over another.

Only by renaming: a file there may be a hard link into a package store. No link is followed.
"""

import filecmp
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count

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
            waiting += ((f"{source}/{name}", f"{target}/{name}") for name in os.listdir(source))
        elif not is_same(source, target) and (clash := decide(source, target)) is not Clash.LEAVE:
            yield Move(source, target, free_name(target + DISPLACED) if clash is Clash.DISPLACE else "")


def make_moves(planned: Sequence[Move]) -> None:
    """Raises OSError."""
    for move in planned:
        if move.displaced:
            os.rename(move.target, move.displaced)
        mode = os.lstat(move.source).st_mode
        if is_read_only := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:  # its `..` has to change
            os.chmod(move.source, mode | stat.S_IWUSR)
        os.rename(move.source, move.target)
        if is_read_only:
            os.chmod(move.target, mode)


def files_in(top: str) -> Iterator[str]:
    """Yield all but the folders. A checkout counts as one file."""
    waiting = [top] if os.path.lexists(top) else []
    while waiting:
        path = waiting.pop()
        if is_folder(path) and (path == top or not git_files.is_checkout(path)):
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
