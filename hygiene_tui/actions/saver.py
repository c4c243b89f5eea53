"""Save one item before it goes, on a full disk too, and tell whether it has changed since."""

import os
import stat
import time
from contextlib import suppress

from hygiene_tui.actions.remove import remove_all_but
from hygiene_tui.actions.shelving import save
from hygiene_tui.actions.shelving.work_to_save import (
    find_work_to_save,
    first_difference,
    read_listing,
    read_state,
)
from hygiene_tui.actions.trash import keeping_mtime, mtime_to_keep
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import inner, parent
from hygiene_tui.core.shelf import Shelf
from hygiene_tui.core.steps import RemoveTree, SaveShelf
from hygiene_tui.system.descriptors import open_exactly
from hygiene_tui.system.processes.in_use import read_uses

QUICK = 0.5  # seconds; after a save that took no longer, the recheck still holds


class ItemSaver:
    def __init__(self, step: SaveShelf, tree: RemoveTree) -> None:
        """Read what is to be saved. Raises HygieneError, GitError or OSError."""
        self._step, self._tree = step, tree
        self._started, self._since = time.monotonic(), time.time_ns()
        self._found = find_work_to_save(step)
        self.shelf: Shelf | None = None  # once it is written
        self.is_thinned = False  # its proven files were deleted to make room

    @property
    def is_plain(self) -> bool:
        """Whether git alone makes all of it again."""
        return self._found.is_plain

    @property
    def is_needed(self) -> bool:
        return bool(self._found.listing or self._found.checkouts)

    def save(self) -> str:
        """Write the shelf, and return what has changed meanwhile, or an empty string.

        Where there is no room, a checkout with no content is left to `save_late`. Any other first loses its
        proven files, in place: nothing is renamed or recorded as a leftover, so no later purge can take the
        rest unsaved. Raises as `save.save` does.
        """
        try:
            self.shelf = save.save(self._step.shelf, self._found)
        except save.NoRoom:
            if self._found.has_content:
                if not self._step.shelf.left_out:
                    raise
                if change := self.change_in(self._tree.path) or self._disturbance():
                    return change
                self._remove_proven()
                self.shelf = save.save(self._step.shelf, self._found)
        is_slow = self._step.shelf.whole or time.monotonic() - self._started > QUICK
        return self.change_in(self._tree.path) or (self._disturbance() if is_slow else "")

    def save_late(self) -> None:
        """Try again, now that the item has gone and made room. Its shelf needs nothing from the folder."""
        with suppress(OSError, HygieneError):
            self.shelf = save.save(self._step.shelf, self._found)

    def drop(self) -> None:
        """Drop the shelf of an item that stays. Raises OSError."""
        if self.shelf:
            save.drop(self.shelf)
            self.shelf = None

    def change_in(self, path: str) -> str:
        """Return what has changed among the saved files, or an empty string. `path` is where it is now."""
        shelf = self._step.shelf
        try:
            if shelf.whole and (in_use := _user_of(path)):
                return in_use
            if shelf.whole and read_state(path) != self._found.state:
                return "its commit or index changed after the save"
            now = read_listing(parent(path) if shelf.is_file else path, self._step)
        except (OSError, HygieneError) as error:
            return f"it changed after the save: {cause(error)}"
        name = first_difference(self._found.listing, now)
        return "" if name is None else f"{name or 'its folder'} changed after the save"

    def _disturbance(self) -> str:
        """Return what was opened, added or changed anywhere in the item since the recheck."""
        top = self._tree.path
        if not self._step.shelf.whole and (in_use := _user_of(top)):
            return in_use
        waiting = [top]
        try:
            while waiting:
                info = os.lstat(path := waiting.pop())
                is_folder = stat.S_ISDIR(info.st_mode)
                # Removing another hard link to a file moves its ctime too.
                if info.st_ctime_ns > self._since and (is_folder or info.st_mtime_ns > self._since):
                    return f"{inner(path, top)} changed after the save"
                waiting += [f"{path}/{name}" for name in os.listdir(path)] if is_folder else []
        except OSError as error:
            return f"it changed after the save: {cause(error)}"
        return ""

    def _remove_proven(self) -> None:
        shelf, found = self._step.shelf, self._found
        # A clone's files are proven only once its commits are on the shelf.
        checkouts = {each.name for each in found.checkouts}
        kept = set(map(shelf.path_of, found.listing))
        self.is_thinned = True
        for scratch in (shelf.path_of(name) for name in shelf.left_out if name not in checkouts):
            with suppress(FileNotFoundError):  # it went with the scratch around it
                folder = open_exactly(parent(scratch))
                try:
                    with keeping_mtime(folder, mtime_to_keep(folder, self._tree)):
                        remove_all_but(folder, scratch, kept, set(map(shelf.path_of, checkouts)))
                finally:
                    os.close(folder)
        self._since = time.time_ns()


def _user_of(path: str) -> str:
    uses = read_uses()
    return uses.error or next((f"it is now {use}" for use in uses.inside(path)), "")
