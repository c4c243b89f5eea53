"""Save what one item would lose before it is removed, and tell whether it has changed since.

`ItemSaver` does this around the removal itself, and also works on a full disk.
"""

import glob
import os
import stat
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.actions.records import recipes_of, result_for, with_detail
from hygiene_tui.actions.remove import first_written, parent_of, remove_all_but
from hygiene_tui.actions.run_work import RunWorkSaver
from hygiene_tui.actions.shelving import archive, save
from hygiene_tui.actions.shelving.work_to_save import (
    find_work_to_save,
    first_difference,
    read_listing,
    read_state,
)
from hygiene_tui.actions.trash import keeping_mtime, mtime_to_keep
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.paths import PathSet, inner, parent, relative, within
from hygiene_tui.core.report import ItemResult, Outcome
from hygiene_tui.core.saving import Shelf
from hygiene_tui.core.steps import RemoveTree, SaveShelf
from hygiene_tui.store.shelves import shelves_folder
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes.in_use import read_uses

QUICK = 0.5  # seconds; after a save that took no longer, the recheck still holds
_PROVEN_FILES_GONE = "its proven files were deleted to make room, and what is not proven stays in place"


def step_to_save_all(item: Item, state: str, now: float) -> SaveShelf:
    """Return the step that saves all the work in a worktree, and what is unproven in its scratch."""
    scratch = PathSet(item.saving.scratch)
    step = _step(item, state, now, [path for path in item.saving.paths if scratch.above(path)])
    return replace(step, shelf=replace(step.shelf, whole=True, expires=False), pins_reflog=True)


def steps_to_save(
    item: Item, state: str, now: float, work_saver: RunWorkSaver, staying: tuple[str, ...]
) -> list[SaveShelf]:
    """Return the step that saves the item's unproven files and records its checkouts, if it has any."""
    saving = item.saving
    clones, work = [], []
    if item.item_type is ItemType.RUN:
        work = work_saver.uncommitted_files(item.path, _checkouts_in(item.path, ()))
    elif item.item_type is ItemType.FOLDER and item.root.behaviour.saves_clones:
        saved = PathSet(saving.paths)
        found = _checkouts_in(item.path, {*saving.paths, *saving.scratch, *staying})
        clones = sorted(path for path in found if not saved.touching(f"{path}/.git"))
    has_files = saving.paths or saving.spare or work
    if not (has_files or clones or _packages(item) or item.item_type is ItemType.WORKTREE):
        return []
    step = _step(item, state, now, [*saving.paths, *work])
    return [
        replace(
            step,
            clones=_names(step.shelf, clones),
            staying=staying,
            pins_reflog=item.item_type is ItemType.WORKTREE and bool(item.worktrees[0].commits.reflog_only),
            optional=item.item_type is ItemType.RUN
            and not saving.paths,  # a job was told that its scratch goes
        )
    ]


def _step(item: Item, state: str, now: float, paths: Sequence[str]) -> SaveShelf:
    shelf = _shelf(item, state, now)
    return SaveShelf(
        shelf, _names(shelf, paths), packages=_packages(item), spare=_names(shelf, item.saving.spare)
    )


def _packages(item: Item) -> dict[str, Mapping[str, str]]:
    return {recipe.path: recipe.packages for recipe in item.saving.recipes if recipe.packages}


class ItemSaver:
    """Call `save` before the removal, `change_in` at its last moment, and `concluded` after it."""

    def __init__(self, item: Item, step: SaveShelf) -> None:
        """Read what is to be saved. Raises HygieneError, GitError or OSError."""
        self._item, self._step, self._tree = item, step, RemoveTree.of(item)
        self._started = time.monotonic()
        self.since = time.time_ns()  # anything in the item that is written later is a change
        self._found = find_work_to_save(step)
        self._is_needed = bool(self._found.listing or self._found.checkouts or step.packages)
        self._shelf: Shelf | None = None  # once it is written
        self.deleted_proven_files = False  # its proven files were deleted to make room

    def save(self) -> str:
        """Write the shelf, and return what has changed meanwhile, or an empty string.

        Where there is no room, a checkout with no content is saved once it has gone. Any other item first
        loses its proven files, in place, if that makes the room: nothing is renamed or journalled as an
        unfinished removal, so no later purge can take the rest unsaved. Raises as `save.save` does.
        """
        if not self._is_needed:
            return ""
        try:
            self._shelf = save.save(self._step.shelf, self._found)
        except save.NoRoom:
            if self._step.spare:
                shelf = replace(self._step.shelf, needs=self._item.saving.sources)
                self._step = replace(self._step, shelf=shelf, spare=())
                self._found = find_work_to_save(self._step)
                return self.save()
            if self._found.has_content:
                if not self._makes_room():
                    raise
                if change := self.change_in(self._tree.path) or self._activity_since_recheck():
                    return change
                self._remove_proven()
                self._shelf = save.save(self._step.shelf, self._found)
        is_slow = self._step.shelf.whole or time.monotonic() - self._started > QUICK
        if change := self.change_in(self._tree.path):
            return change
        return self._activity_since_recheck() if is_slow else ""

    def named_in(self, result: ItemResult) -> ItemResult:
        """Return the result with the shelf, and with `hygiene restore` where no other way brings all back."""
        if not self._shelf:
            return result
        if not result.way_back or (result.commit and not self._found.is_plain):
            result = replace(result, way_back=words.command(("hygiene", "restore", result.path)))
        return replace(result, shelf=self._shelf.id, shelf_size=self._shelf.size)

    def is_in_place(self) -> bool:
        """Whether all that was saved is still at its path."""
        item = self._item
        registered = (git.path in git_files.registered_worktrees(git.common_dir) for git in item.worktrees)
        return os.path.lexists(item.path) and all(registered) and not self.change_in(item.path)

    def concluded(self, result: ItemResult, is_in_place: bool) -> ItemResult:
        """Drop a shelf that is only a copy, or write one that had to wait for room. Returns the result."""
        went = result.outcome is Outcome.DELETED
        if is_in_place:
            with suppress(OSError):
                if self._shelf:
                    save.drop(self._shelf)
                way_back = result_for(self._item, result.outcome).way_back
                result = replace(result, shelf="", shelf_size=0, way_back=way_back)
            if self.deleted_proven_files and not went:
                return with_detail(replace(result, outcome=Outcome.FAILED), _PROVEN_FILES_GONE)
            return result
        if went and self._is_needed and not self._shelf:
            try:
                self._shelf = save.save(self._step.shelf, self._found)
            except (OSError, HygieneError) as error:
                return with_detail(result, f"only its commit is recorded: {cause(error)}")
        result, shelf = self.named_in(result), self._shelf
        # Nearly all scratch has a file or two to save, and the report gives their total.
        is_routine = self._item.item_type in (ItemType.SCRATCH, ItemType.STORE)
        if not (went and shelf and (shelf.whole or (shelf.files and not is_routine))):
            return result
        files = words.count(shelf.files, "file")
        return with_detail(result, f"{files} saved to shelf {shelf.id} ({words.size(shelf.size)})")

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

    def _activity_since_recheck(self) -> str:
        """Return what was opened, added or changed anywhere in the item since the recheck."""
        top, staying = self._tree.path, self._step.staying
        if not self._step.shelf.whole and (in_use := _user_of(top, staying)):
            return in_use
        try:
            changed = first_written(top, self.since, frozenset(staying))
        except OSError as error:
            return f"it changed after the save: {cause(error)}"
        return f"{inner(changed, top)} changed after the save" if changed else ""

    def _proven_part(self) -> tuple[list[str], set[str], set[str]]:
        """Return the folders whose proven files can go, the files that stay, and those not to enter."""
        shelf, found = self._step.shelf, self._found
        # A clone's files are proven only once its commits are on the shelf.
        skipped = {*(shelf.path_of(clone.name) for clone in found.checkouts), *self._step.staying}
        kept = {*map(shelf.path_of, found.listing), *self._step.staying}
        # After a kill, the next purge must read the same recipe from what is left.
        for recipe in self._item.saving.recipes:
            for pattern in recipe.records:
                names = glob.iglob(pattern, root_dir=recipe.path, recursive=True, include_hidden=True)
                kept.update(f"{recipe.path}/{name}" for name in names)
        return [path for path in map(shelf.path_of, shelf.left_out) if path not in skipped], kept, skipped

    def _makes_room(self) -> bool:
        """Whether deleting the proven files frees enough for the shelf, and on its disk."""
        if not self._item.saving.on_its_disk:
            return False
        scratch, kept, skipped = self._proven_part()
        waiting = list(filter(PathSet(scratch).is_outermost, scratch))
        freed = 0
        while waiting:
            path = waiting.pop()
            info = os.lstat(path)
            if stat.S_ISDIR(info.st_mode) and path not in skipped:
                waiting += (f"{path}/{name}" for name in os.listdir(path))
            elif path not in kept and info.st_nlink == 1:
                freed += info.st_blocks * 512
        sizes = (min(info.st_size, info.st_blocks * 512) for info in self._found.to_save.values())
        return freed > 0 and freed >= archive.missing_room(sum(sizes), self._tree.path)

    def _remove_proven(self) -> None:
        folders, kept, skipped = self._proven_part()
        self.deleted_proven_files = True
        for scratch in folders:
            with (
                suppress(FileNotFoundError),  # it went with the scratch around it
                parent_of(scratch) as folder,
                keeping_mtime(folder, mtime_to_keep(folder, self._tree)),
            ):
                remove_all_but(folder, scratch, kept, skipped)
        self.since = time.time_ns()


def _user_of(path: str, staying: Collection[str] = ()) -> str:
    """Return a sentence about a process that uses the path, or about why that is unknown; else nothing."""
    uses, left = read_uses(), PathSet(staying)
    users = (use for use in uses.inside(path) if not left.above(use.path))
    return uses.error or next((f"it is now {use}" for use in users), "")


def _shelf(item: Item, state: str, now: float) -> Shelf:
    """Return a shelf for the item, under a new id. Nothing is made."""
    shelf_id = os.urandom(4).hex()
    known = result_for(item, Outcome.INTERRUPTED)
    is_file = False
    with suppress(OSError):
        is_file = not stat.S_ISDIR(os.lstat(item.path).st_mode)
    shelf = Shelf(
        id=shelf_id,
        folder=f"{shelves_folder(state)}/{shelf_id}",
        path=item.path,
        created=now,
        whole=False,
        git_dir=known.git_dir,
        remote=known.remote,
        branch=known.branch,
        commit=known.commit or "",
        is_file=is_file,
        needs=() if item.saving.spare else item.saving.sources,
        expires=item.saving.expires,
        recipes=recipes_of(item),
    )
    return shelf if is_file else replace(shelf, left_out=_names(shelf, item.saving.scratch))


def _names(shelf: Shelf, paths: Sequence[str]) -> tuple[str, ...]:
    inside = (path for path in paths if within(path, shelf.path))
    return tuple("" if path == shelf.top else relative(path, shelf.top) for path in inside)


def _checkouts_in(top: str, skipped: Collection[str]) -> Iterator[str]:
    """Yield the checkouts in the folder, or the folder itself. No link is followed."""
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name == ".git":
                    if git_files.is_checkout(folder):
                        yield folder
                elif entry.is_dir(follow_symlinks=False) and entry.path not in skipped:
                    waiting.append(entry.path)
