"""Lay files over a folder, and unpack beside it those that cannot go there."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress

from hygiene_tui.actions.remove import remove_own_file
from hygiene_tui.actions.shelving.lay_over import (
    DISPLACED,
    Clash,
    free_name,
    is_folder,
    is_same,
    make_moves,
    moves,
)
from hygiene_tui.core import words
from hygiene_tui.core.paths import inner, name_of, parent, rebased, upwards, within
from hygiene_tui.store.files import make_folder

BESIDE = ".hygiene-saved"
NEWER = "something newer is at {}, and stays"


def unless_newer(time: float) -> Callable[[str], Clash]:
    """Return a choice for `Placing.lay`: a file written after that time stays, and any other moves aside."""
    return lambda target: Clash.LEAVE if os.lstat(target).st_mtime > time else Clash.DISPLACE


class Placing:
    """Moves files to one folder, and keeps account of what did not go as saved. Its methods raise OSError."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.beside = f"{parent(folder)}/{BESIDE}"
        self._unpacked = f"{self.beside}/{name_of(folder)}.saved"
        self._displaced: set[str] = set()
        self._left: dict[str, set[str]] = {}  # by the reason

    def lay(self, tree: str, choose: Callable[[str], Clash], reason: str = NEWER) -> None:
        """Move the tree in. `choose` gets each different file that is in the way; a folder always stays."""
        left = []

        def decide(source: str, target: str) -> Clash:
            clash = Clash.LEAVE if is_folder(source) or is_folder(target) else choose(target)
            if clash is Clash.LEAVE:
                left.append(source)
            return clash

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
