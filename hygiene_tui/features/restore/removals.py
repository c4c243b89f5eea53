"""What went and can come back, from the journal and the shelves."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.paths import join, name_of, parent, upwards, within
from hygiene_tui.core.report import Act, ItemResult, Outcome
from hygiene_tui.core.saving import Recipe, Shelf
from hygiene_tui.engine.context import Context
from hygiene_tui.features.restore.related import RelatedItems
from hygiene_tui.store.shelves import read_contents, read_shelves
from hygiene_tui.system.git import git_files
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.recipes import node


@dataclass(frozen=True, slots=True)
class Removal:
    """Something that went, as the journal or its shelf recorded it."""

    time: float
    record: ItemResult
    shelf: Shelf | None = None
    occupied: bool = False  # something is at its path again; only `restorable` looks
    is_unfinished: bool = False  # a part of it stayed or is back, and no rebuild has completed it
    was_restored: bool = False
    lists: tuple[Shelf, ...] = ()  # the shelves of the earlier removals whose recipes stand in for its own

    @property
    def path(self) -> str:
        return self.record.path

    @property
    def is_restorable(self) -> bool:
        """Whether a plain `restore` brings anything back. Otherwise there are at most commands."""
        return bool(self.shelf or self.record.commit)

    @property
    def can_lay_again(self) -> bool:
        """Whether it has saved files that an install since a plain restore may have replaced."""
        return bool(self.is_unfinished and self.record.recipes and self.shelf and self.shelf.files)

    @property
    def is_missing(self) -> bool:
        """Whether it is still gone. A folder that went in part is there all along."""
        return not os.path.lexists(self.path) or (self.record.is_partial and not self.was_restored)

    @property
    def has_way_back(self) -> bool:
        return self.is_restorable or bool(self.record.way_back or self.record.recipes)


@dataclass(frozen=True, slots=True)
class Selection:
    """What one restore is about."""

    path: str
    own: Removal | None  # of the path itself
    below: tuple[Removal, ...]  # those that went separately and are still missing, outermost first
    history: tuple[Removal, ...]  # the removals at, above and below it, and every shelf; newest first
    leftovers: tuple[UnfinishedRemoval, ...]

    def leftovers_of(self, path: str) -> tuple[str, ...]:
        """Return what its interrupted removal left."""
        return tuple(leftover.trash for leftover in self.leftovers if leftover.path == path)


def read_removals(context: Context, only: RelatedItems | None = None) -> list[Removal]:
    """Return them newest first: by the journal's order, as the clock may have been set back.

    A shelf describes itself, so it outlives the journal's lines about it, and is then among the oldest.
    So is one whose lines `only` passes over.
    """
    shelves = {shelf.id: shelf for shelf in read_shelves(context.scope.places.state)[0]}
    listed: list[Removal] = []
    last: dict[str, int] = {}
    for report in context.journal.entries(only):
        for result in report.results:
            if report.act is Act.RESTORE and result.path in last:
                is_unfinished = result.outcome is not Outcome.RESTORED or bool(result.way_back)
                listed[last[result.path]] = replace(
                    listed[last[result.path]], is_unfinished=is_unfinished, was_restored=True
                )
            elif report.act.frees_space and report.act is not Act.DROP and _took_something(result):
                last[result.path], shelf = len(listed), shelves.pop(result.shelf, None)
                listed.append(
                    Removal(report.started, result, shelf, is_unfinished=result.outcome is Outcome.FAILED)
                )
    unlisted = (Removal(shelf.created, _record_of(shelf), shelf) for shelf in shelves.values())
    return list(_with_earlier_recipes((*unlisted, *listed)))[::-1]


def restorable(context: Context) -> list[Removal]:
    """Return every shelf with files, and each path that is still gone and has a way back, newest first."""
    every = read_removals(context)
    latest = {removal.path: removal for removal in reversed(every)}
    wanted = (
        removal
        for removal in every
        if removal.shelf or (latest[removal.path] is removal and removal.has_way_back)
    )
    looked_at = (replace(removal, occupied=not removal.is_missing) for removal in wanted)
    return [
        removal
        for removal in looked_at
        if not removal.occupied or (removal.shelf and (removal.shelf.whole or removal.shelf.files))
    ]


def find(context: Context, name: str) -> Selection:
    """Return what went from a path and from below it, or the shelf with that id. Raises HygieneError."""
    given = os.path.abspath(os.path.expanduser(name))
    path = join(real_path(parent(given)), name_of(given))
    meanings = (name, path, real_path(path), *_paths_on_shelf(context, name))
    every = tuple(read_removals(context, RelatedItems(meanings)))
    if by_id := next((removal for removal in every if name and removal.record.shelf == name), None):
        return Selection(by_id.path, by_id, (), every, context.journal.leftovers())
    own = next((removal for removal in every if removal.path in (path, name)), None)
    path = own.path if own else real_path(path)
    if (below := _missing_below(path, own, every)) or own:
        return Selection(path, own, below, every, context.journal.leftovers())
    if around := next(
        (removal for removal in every if removal.is_restorable and within(path, removal.path)), None
    ):
        raise HygieneError(f"{path} went as a part of {around.path}; restore that")
    if any(within(removal.path, path) for removal in every):
        raise HygieneError(f"nothing that went from {path} is waiting to come back")
    raise HygieneError(f"there is no record of removing {path}; `hygiene restore` lists what can come back")


def select(context: Context, removal: Removal) -> Selection:
    """Return that very removal, with what went from below it. Raises HygieneError."""
    every = tuple(read_removals(context, RelatedItems([removal.path])))
    below = _missing_below(removal.path, removal, every)
    return Selection(removal.path, removal, below, every, context.journal.leftovers())


def select_project(context: Context, removal: Removal) -> Selection:
    """Return all that went from the checkout around it, or else from its folder. Raises HygieneError."""
    return find(context, git_files.checkout_around(parent(removal.path)) or parent(removal.path))


def _paths_on_shelf(context: Context, name: str) -> list[str]:
    """Return the path that was saved, if the name is a shelf's id. The shelf may have been dropped."""
    if not name or "/" in name:
        return []
    removals = read_removals(context, RelatedItems(shelf=name))
    return [removal.path for removal in removals if removal.record.shelf == name]


def _missing_below(path: str, own: Removal | None, every: Sequence[Removal]) -> tuple[Removal, ...]:
    """Return the last removal of each path, unless the path went again later, with its checkout."""
    last: dict[str, Removal] = {}
    taken_later: set[str] = set()
    for removal in every:
        if removal == own or (within(removal.path, path) and removal.path != path):
            if taken_later.isdisjoint(upwards(removal.path)):
                last.setdefault(removal.path, removal)
            taken_later.update(recipe.path for recipe in removal.record.recipes)
    return tuple(
        removal
        for below, removal in sorted(last.items())
        if below != path and removal.has_way_back
        if removal.is_missing or (removal.is_unfinished and removal.record.recipes)
    )


def _took_something(result: ItemResult) -> bool:
    is_thinned = result.outcome is Outcome.FAILED and result.recipes
    return bool(result.outcome in (Outcome.DELETED, Outcome.INTERRUPTED) or result.shelf or is_thinned)


def _with_earlier_recipes(oldest_first: Iterable[Removal]) -> Iterator[Removal]:
    """Scratch that went again before it was rebuilt had little in it to read, so its last recipe stands."""
    last: dict[str, tuple[Recipe, Shelf | None]] = {}
    was_unfinished: dict[str, bool] = {}
    for removal in oldest_first:
        recipes, lists = [], []
        for recipe in removal.record.recipes:
            earlier, shelf = last.get(recipe.path, (None, None))
            if earlier and (
                recipe.is_empty
                or (was_unfinished[recipe.path] and _is_a_part(recipe, removal.shelf, earlier, shelf))
            ):
                recipes.append(earlier)
                lists += [shelf] if shelf else []
            else:
                recipes.append(recipe)
                last[recipe.path] = recipe, removal.shelf
            was_unfinished[recipe.path] = removal.is_unfinished
        if recipes:
            removal = replace(
                removal, record=replace(removal.record, recipes=tuple(recipes)), lists=tuple(lists)
            )
        yield removal


def _is_a_part(recipe: Recipe, shelf: Shelf | None, earlier: Recipe, earlier_shelf: Shelf | None) -> bool:
    """Whether the folder had only some of the earlier one's packages, and none other."""
    if recipe.tool not in node.PROGRAMS:
        return set(recipe.requests.values()) < set(earlier.requests.values())
    if shelf and earlier_shelf and recipe.lock_sha256 == earlier.lock_sha256:
        with suppress(HygieneError):
            now, was = (
                read_contents(one.folder).packages.get(recipe.path, {}) for one in (shelf, earlier_shelf)
            )
            return now.items() < was.items()
    return False


def _record_of(shelf: Shelf) -> ItemResult:
    return ItemResult(
        path=shelf.path,
        rule="shelf",
        size=shelf.size,
        outcome=Outcome.DELETED,
        branch=shelf.branch,
        commit=shelf.commit or None,
        git_dir=shelf.git_dir,
        remote=shelf.remote,
        shelf=shelf.id,
        recipes=shelf.recipes,
    )
