"""The steps that save what is not proven to come back, before an item goes."""

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.actions.records import recipes_of, result_for
from hygiene_tui.actions.salvage import RunWorkSaver
from hygiene_tui.core.config.values import Holding
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import keep
from hygiene_tui.core.paths import PathSet, relative, within
from hygiene_tui.core.report import Outcome
from hygiene_tui.core.shelf import Shelf
from hygiene_tui.core.steps import SaveShelf
from hygiene_tui.engine.context import Context
from hygiene_tui.store.shelves import new_shelf_folder
from hygiene_tui.system.git import git_files


def step_to_save_all(context: Context, item: Item) -> SaveShelf:
    """Return the step that saves all the work in a worktree, and what is unproven in its scratch."""
    shelf, scratch = _shelf(context, item), PathSet(item.saving.scratch)
    only = _names(shelf, [path for path in item.saving.paths if scratch.above(path)])
    return SaveShelf(replace(shelf, whole=True, twin=""), only, pins_reflog=True)


def steps_to_save(context: Context, item: Item, salvage: RunWorkSaver) -> list[SaveShelf]:
    """Return the step that saves the item's unproven files and records its checkouts, if it has any."""
    saving, clones = item.saving, []
    if item.shape is Shape.RUN:
        work = salvage.uncommitted_files(item.path, _checkouts_in(item.path, ()))
        shelf = _shelf(context, item)
        return [SaveShelf(shelf, _names(shelf, work), optional=True)] if work else []
    if item.shape is Shape.FOLDER and item.root.holds is not Holding.LEAKS:
        saved = PathSet(saving.paths)
        found = _checkouts_in(item.path, {*saving.paths, *saving.scratch})
        clones = sorted(path for path in found if not saved.touching(f"{path}/.git"))
    if not (saving.paths or clones or item.shape is Shape.WORKTREE):
        return []
    shelf = _shelf(context, item)
    in_reflog = item.shape is Shape.WORKTREE and bool(item.worktrees[0].left_behind)
    return [SaveShelf(shelf, _names(shelf, saving.paths), _names(shelf, clones), pins_reflog=in_reflog)]


def kept_if_a_shelf_needs_it(item: Item, shelves: Sequence[Shelf]) -> Item:
    """Return the item, objected to if it holds the repository on whose commit shelved work is based."""
    needed = (it for it in shelves if it.whole and within(it.git_dir, item.path))
    text = "the shelf {0.id} of {0.path} needs the repository in it; restore or drop that first"
    return item.objected_to(*(keep("shelf-needs-it", text.format(shelf)) for shelf in needed))


def _shelf(context: Context, item: Item) -> Shelf:
    shelf_id, folder = new_shelf_folder(context.scope.places.state)
    known, is_file = result_for(item, Outcome.INTERRUPTED), False
    with suppress(OSError):
        is_file = not stat.S_ISDIR(os.lstat(item.path).st_mode)
    shelf = Shelf(
        id=shelf_id,
        folder=folder,
        path=item.path,
        created=context.clock(),
        whole=False,
        git_dir=known.git_dir,
        remote=known.remote,
        branch=known.branch,
        commit=known.commit or "",
        is_file=is_file,
        twin=item.saving.twin,
        recipes=recipes_of(item),
    )
    return shelf if is_file else replace(shelf, left_out=_names(shelf, item.saving.scratch))


def _names(shelf: Shelf, paths: Sequence[str]) -> tuple[str, ...]:
    inside = (path for path in paths if within(path, shelf.path))
    return tuple("" if path == shelf.top else relative(path, shelf.top) for path in inside)


def _checkouts_in(top: str, unentered: Collection[str]) -> Iterator[str]:
    """Yield the checkouts in the folder, or the folder itself. No link is followed."""
    waiting = [top]
    while waiting:
        with suppress(OSError), os.scandir(folder := waiting.pop()) as entries:
            for entry in entries:
                if entry.name == ".git":
                    yield from filter(git_files.is_checkout, [folder])
                elif entry.is_dir(follow_symlinks=False) and entry.path not in unentered:
                    waiting.append(entry.path)
