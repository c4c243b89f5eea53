"""What a restore works from, and the staging folder beside the path in which the result is made."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.actions.ownership import handing_over
from hygiene_tui.actions.remove import remove_own_folder
from hygiene_tui.actions.shelving.placing import BESIDE
from hygiene_tui.core.errors import HygieneError, cause_and_file
from hygiene_tui.core.paths import PathSet, name_of, parent
from hygiene_tui.core.saving import Recipe, Shelf
from hygiene_tui.store.files import make_folder
from hygiene_tui.store.shelves import ShelfContents
from hygiene_tui.system.recipes.python import is_of_test_runner


@dataclass(frozen=True, kw_only=True)
class RestoreSource:
    """All that one path comes back from: a repository or a remote, a shelf, recipes, or several of those."""

    path: str
    removed_at: float
    git_dir: str = ""
    remote: str = ""
    branch: str | None = None
    commit: str = ""
    shelf: Shelf | None = None
    contents: ShelfContents | None = None
    recipes: tuple[Recipe, ...] = ()  # with their packages, where those are known
    is_lock_changed: bool = False  # its lockfile differs from the one that the journal recorded
    trash_folders: tuple[str, ...] = ()  # what an unfinished removal of it left

    @cached_property
    def without_recipe(self) -> tuple[Recipe, ...]:
        """The environments in its scratch for which an earlier release saved records, and no recipe."""
        if not (self.shelf and self.contents):
            return ()
        paths = (self.shelf.path_of(entry.name) for entry in self.contents.entries)
        folders = {
            parent(path)
            for path in paths
            if name_of(path) == "conda-meta"
            or (name_of(path) == "pyvenv.cfg" and is_of_test_runner(parent(path)))
        }
        folders -= {recipe.path for recipe in self.recipes}
        return tuple(Recipe(folder, parent(folder), (), tool="python") for folder in sorted(folders))

    @cached_property
    def tool_folders(self) -> set[str]:
        """The folders that a tool made and that were saved only in part. `SavedScratch` restores them."""
        left_out = PathSet(map(self.shelf.path_of, self.shelf.left_out) if self.shelf else ())
        folders = (recipe.path for recipe in (*self.recipes, *self.without_recipe))
        return {folder for folder in folders if not self.shelf or left_out.above(folder)}


def draft_of(path: str) -> str:
    """Return where the path is built. It is fixed, so that a restore finds what a killed one left."""
    return f"{staging_of(path)}/new/{name_of(path)}"  # git names a worktree's record after its folder


def staging_of(path: str) -> str:
    return f"{parent(path)}/.hygiene-restore-{hashlib.sha256(os.fsencode(name_of(path))).hexdigest()[:8]}"


@contextmanager
def staging_folder(
    path: str, staging: str, after_clearing: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Give the block a locked `staging` with an empty folder `new`, and turn its OSError into a HygieneError.

    `after_clearing` is called each time that `new` has been removed. What root puts back goes to its folder's
    owner.
    """

    def clear() -> None:
        if os.path.lexists(f"{staging}/new"):
            remove_own_folder(f"{staging}/new")
        after_clearing()

    try:
        make_folder(parent(staging), 0o777)
        with handing_over(path, f"{parent(path)}/{BESIDE}"), ExitStack() as stack:
            with suppress(FileExistsError):
                os.mkdir(staging, 0o700)
            try:
                stack.enter_context(purge_lock(None, [staging]))
            except HygieneError:
                raise HygieneError(f"another restore of {path} is running") from None
            stack.callback(remove_own_folder, staging)
            stack.callback(clear)
            clear()
            os.mkdir(f"{staging}/new")
            yield
    except OSError as error:
        raise HygieneError(f"cannot restore {path}: {cause_and_file(error)}") from None
