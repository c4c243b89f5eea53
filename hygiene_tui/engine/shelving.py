"""The steps that save a worktree's work, or a checkout's ignored files, before it goes."""

import os
from collections.abc import Sequence
from contextlib import suppress

from hygiene_tui.actions.records import ignored_files, result_for
from hygiene_tui.actions.writing_git import git
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import keep
from hygiene_tui.core.paths import PathSet, parent, relative, within
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.report import Outcome
from hygiene_tui.core.rules import locations
from hygiene_tui.core.shelf import Shelf
from hygiene_tui.core.steps import SaveShelf
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.named_path import read_unit
from hygiene_tui.store.shelves import new_shelf_folder


def step_to_save_all(context: Context, item: Item, unit: IndexedUnit) -> SaveShelf:
    """Return the step that saves all the work in a worktree."""
    return SaveShelf(_shelf(context, item, _rebuildable(unit, item.path), whole=True))


def saving_ignored(context: Context, item: Item) -> list[SaveShelf]:
    """Return the step that saves the ignored files that would go with the item; none if it has none."""
    ignored = PathSet(ignored_files(item.objections))
    paths = [path for path in ignored.below(item.path) if ignored.is_outermost(path)]
    if not paths or item.shape not in (Shape.WORKTREE, Shape.FOLDER):
        return []
    scratch = []
    if any(map(os.path.isdir, paths)):
        found = _rebuildable(read_unit(context, item.scan_unit), item.path)
        scratch = [folder for folder in found if ignored.above(parent(folder))]
    only = tuple(relative(path, item.path) for path in paths)
    return [SaveShelf(_shelf(context, item, scratch, whole=False), only)]


def kept_if_a_shelf_needs_it(item: Item, shelves: Sequence[Shelf]) -> Item:
    """Return the item, objected to if it holds the repository on whose commit shelved work is based."""
    needed = (it for it in shelves if it.whole and within(it.git_dir, item.path))
    text = "the shelf {0.id} of {0.path} needs the repository in it; restore or drop that first"
    return item.objected_to(*(keep("shelf-needs-it", text.format(shelf)) for shelf in needed))


def _shelf(context: Context, item: Item, scratch: Sequence[str], whole: bool) -> Shelf:
    shelf_id, folder = new_shelf_folder(context.scope.places.state)
    known = result_for(item, Outcome.INTERRUPTED)
    return Shelf(
        id=shelf_id,
        folder=folder,
        path=item.path,
        created=context.clock(),
        whole=whole,
        git_dir=known.git_dir,
        remote=known.remote,
        branch=known.branch,
        commit=known.commit or "",
        left_out=tuple(relative(path, item.path) for path in scratch),
    )


def _rebuildable(unit: IndexedUnit, top: str) -> list[str]:
    """Return the scratch folders in `top` that need no saving. One with any doubt about it is saved."""
    parts = (part for part in unit.scratch.values() if within(parent(part.path), top))
    return sorted(part.path for part in parts if _comes_back(unit, part))


def _comes_back(unit: IndexedUnit, part: MeasuredPath) -> bool:
    rule, checkout = part.rule, unit.repositories.above(parent(part.path))
    if not rule or not checkout or not part.is_folder or rule.risk or rule.doubt:
        return False
    if part.path in unit.git[checkout].tracked or locations.is_global_package(part.path, rule):
        return False
    return not any(unit.of_scratch(part)) and (not rule.plain_word or _is_ignored(checkout, part.path))


def _is_ignored(checkout: str, folder: str) -> bool:
    with suppress(HygieneError):
        return not git(checkout, "ls-files", "--others", "--exclude-standard", "--", folder)
    return False
