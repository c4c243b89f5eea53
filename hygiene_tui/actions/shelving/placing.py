"""Move restored files into a folder that already has files, and put those that conflict beside it.

Files move only by renaming, since one that is there may be a hard link into a package store. No link is
followed.
"""

import filecmp
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from hygiene_tui.actions.remove import remove_own_file
from hygiene_tui.core import words
from hygiene_tui.core.paths import inner, name_of, parent, rebased, upwards, within
from hygiene_tui.store.files import make_folder
from hygiene_tui.system.git import git_files

DISPLACED = ".before-restore"


class OnConflict(Enum):
    """What to do with a different file that is in the way."""

    REPLACE = auto()
    DISPLACE = auto()  # it moves to a name beside its own
    LEAVE = auto()


@dataclass(frozen=True, slots=True)
class Move:
    source: str
    target: str
    displaced: str = ""  # where what is at the target goes first


def moves(source: str, target: str, decide: Callable[[str, str], OnConflict]) -> Iterator[Move]:
    """Yield the renames that lay `source` over `target`. `decide` gets the two paths of each conflict."""
    waiting = [(source, target)]
    while waiting:
        source, target = waiting.pop()
        if not os.path.lexists(target):
            yield Move(source, target)
        elif is_folder(source) and is_folder(target) and not git_files.is_checkout(source):
            os.chmod(source, stat.S_IRWXU)
            waiting += ((f"{source}/{name}", f"{target}/{name}") for name in os.listdir(source))
        elif not is_same(source, target):
            choice = decide(source, target)
            if choice is OnConflict.DISPLACE:
                yield Move(source, target, displaced=free_name(target + DISPLACED))
            elif choice is OnConflict.REPLACE:
                yield Move(source, target)


def make_moves(planned: Sequence[Move]) -> None:
    """Raises OSError."""
    for move in planned:
        if move.displaced:
            os.rename(move.target, move.displaced)
        mode = os.lstat(move.source).st_mode
        is_read_only = stat.S_ISDIR(mode) and not mode & stat.S_IWUSR
        if is_read_only:  # its `..` has to change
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


def is_same(path: str, other: str) -> bool:
    """Whether both are files with the same bytes, links with the same text, or FIFOs."""
    with suppress(OSError):
        kind = stat.S_IFMT(os.lstat(path).st_mode)
        if kind == stat.S_IFMT(os.lstat(other).st_mode):
            if kind == stat.S_IFLNK:
                return os.readlink(path) == os.readlink(other)
            filecmp.clear_cache()  # it trusts sizes and times, which a restore sets
            return kind == stat.S_IFIFO or filecmp.cmp(path, other, shallow=False)
    return False


def free_name(path: str) -> str:
    """Return the path, or else the first of `path-2`, `path-3` and so on, at which there is nothing."""
    name, number = path, 1
    while os.path.lexists(name):
        number += 1
        name = f"{path}-{number}"
    return name


BESIDE = ".hygiene-saved"
NEWER = "something newer is at {}, and stays"


def unless_newer(time: float) -> Callable[[str], OnConflict]:
    """Return a choice for `FilePlacer.lay`: a file written after that time stays; any other is renamed."""
    return lambda target: OnConflict.LEAVE if os.lstat(target).st_mtime > time else OnConflict.DISPLACE


class FilePlacer:
    """Moves files to one folder, and keeps account of what did not go as saved. Its methods raise OSError."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.beside = f"{parent(folder)}/{BESIDE}"
        self._unpacked = f"{self.beside}/{name_of(folder)}.saved"
        self._displaced: set[str] = set()
        self._left: dict[str, set[str]] = {}  # the names of those put beside it, by the reason

    def lay(self, tree: str, choose: Callable[[str], OnConflict], reason: str = NEWER) -> None:
        """Move the tree in. `choose` gets each different file that is in the way; a folder always stays."""
        left = []

        def decide(source: str, target: str) -> OnConflict:
            choice = OnConflict.LEAVE if is_folder(source) or is_folder(target) else choose(target)
            if choice is OnConflict.LEAVE:
                left.append(source)
            return choice

        planned = list(moves(tree, self.folder, decide)) if os.path.lexists(tree) else []
        make_moves(planned)
        self._displaced.update(inner(move.target, self.folder) for move in planned if move.displaced)
        for source in left:
            self.put_beside(source, tree, reason)

    def put_beside(self, source: str, tree: str, reason: str) -> None:
        """Take a file out of the tree. `reason` is a sentence with `{}` for the names."""
        self._left.setdefault(reason, set()).add(inner(rebased(source, tree, self.folder), self.folder))
        self.make_beside()
        target = rebased(source, tree, self._unpacked)
        take_out(source, tree, "" if is_same(source, target) else free_name(target))

    def make_beside(self) -> None:
        make_folder(self.beside)
        with suppress(FileExistsError), open(f"{self.beside}/.gitignore", "x") as file:
            file.write("*\n")

    def tidy(self) -> None:
        """Remove the folder beside it, if nothing lies there."""
        with suppress(OSError):
            if os.listdir(self.beside) in ([], [".gitignore"]):
                remove_own_file(f"{self.beside}/.gitignore")
                os.rmdir(self.beside)

    def notes(self) -> list[str]:
        notes = [
            f"{reason.format(words.some(sorted(names)))}; the saved version is in {self._unpacked}"
            for reason, names in self._left.items()
        ]
        if self._displaced:
            notes.append(f"what was at {words.some(sorted(self._displaced))} now ends in {DISPLACED}")
        return notes


def take_out(path: str, tree: str, target: str = "") -> None:
    """Move a file of our own tree to `target`, or else remove it. Folders that this empties go too."""
    os.chmod(parent(path), os.lstat(parent(path)).st_mode | stat.S_IRWXU)
    if target:
        os.makedirs(parent(target), exist_ok=True)
        os.rename(path, target)
    else:
        remove_own_file(path)
    with suppress(OSError):
        for folder in upwards(parent(path)):
            if not within(folder, tree):
                break
            os.rmdir(folder)
