"""List what was removed and can come back, from the journal and the shelves, and select from that list."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.paths import join, name_of, parent, upwards, within
from hygiene_tui.core.report import Act, ItemResult, Outcome
from hygiene_tui.core.saving import Recipe, Shelf
from hygiene_tui.engine.context import Context
from hygiene_tui.store.journal_lines import Replay, purge_and_event
from hygiene_tui.store.shelves import read_contents, read_shelves
from hygiene_tui.system.git import git_files
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.recipes import node


class RelatedItems(Replay):
    """Replays every purge, with only its items at, above or below the paths, or saved to the shelf.

    Other items' lines are passed over unparsed, so a restore does not slow with unrelated history.
    """

    def __init__(self, paths: Iterable[str] = (), shelf: str = "") -> None:
        super().__init__()
        fields = {_field("shelf", shelf)} if shelf else set()
        for path in paths:
            fields.update(_field("path", above) for above in (path, *upwards(path)))
            fields.add(_field("path", path.rstrip("/") + "/").removesuffix('"'))
        self._related = re.compile("|".join(map(re.escape, fields)).encode())

    def read(self, files: Iterable[tuple[str, bytes]]) -> None:
        super().read((path, b"\n".join(self._wanted_lines(data))) for path, data in files)

    def _wanted_lines(self, data: bytes) -> Iterator[bytes]:
        for line in data.split(b"\n"):
            _, event = purge_and_event(line)
            if event not in (b"begin", b"end") or self._related.search(line):
                yield line


def _field(name: str, value: str) -> str:
    """Return the field as a line of the journal spells it."""
    return json.dumps({name: value})[1:-1]


@dataclass(frozen=True, slots=True)
class Removal:
    """Something that went, as the journal or its shelf recorded it."""

    time: float
    record: ItemResult
    shelf: Shelf | None = None
    occupied: bool = False  # something is at its path again; only `restorable` checks this
    is_unfinished: bool = False  # a part of it stayed or is back, and no rebuild has completed it
    was_restored: bool = False
    earlier_shelves: tuple[Shelf, ...] = ()  # of the removals whose recipes stand in for its own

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
class RestoreSelection:
    """What one restore is about."""

    path: str
    own: Removal | None  # of the path itself
    below: tuple[Removal, ...]  # those that went separately and are still missing, outermost first
    history: tuple[Removal, ...]  # the removals at, above and below it, and every shelf; newest first
    unfinished: tuple[UnfinishedRemoval, ...]

    def trash_folders_of(self, path: str) -> tuple[str, ...]:
        """Return what unfinished removals of the path left."""
        return tuple(removal.trash for removal in self.unfinished if removal.path == path)


def read_removals(context: Context, only: RelatedItems | None = None) -> list[Removal]:
    """Return them newest first: by the journal's order, as the clock may have been set back.

    A shelf describes itself, so it outlives the journal's lines about it, and is then among the oldest.
    So is one whose lines `only` passes over.
    """
    shelves = {shelf.id: shelf for shelf in read_shelves(context.scope.places.state)[0]}
    listed: list[Removal] = []
    last: dict[str, int] = {}  # where each path's latest removal is in `listed`
    for report in context.journal.entries(only):
        for result in report.results:
            if report.act is Act.RESTORE and result.path in last:
                is_unfinished = result.outcome is not Outcome.RESTORED or bool(result.way_back)
                listed[last[result.path]] = replace(
                    listed[last[result.path]], is_unfinished=is_unfinished, was_restored=True
                )
            elif report.act.frees_space and report.act is not Act.DROP and _took_something(result):
                last[result.path] = len(listed)
                shelf = shelves.pop(result.shelf, None)
                listed.append(
                    Removal(report.started, result, shelf, is_unfinished=result.outcome is Outcome.FAILED)
                )
    unlisted = (Removal(shelf.created, _record_of(shelf), shelf) for shelf in shelves.values())
    return list(_with_earlier_recipes((*unlisted, *listed)))[::-1]


def restorable(context: Context) -> list[Removal]:
    """Return every shelf with files, and each path that is still gone and has a way back, newest first."""
    removals = read_removals(context)
    latest = {removal.path: removal for removal in reversed(removals)}
    wanted = (
        removal
        for removal in removals
        if removal.shelf or (latest[removal.path] is removal and removal.has_way_back)
    )
    checked = (replace(removal, occupied=not removal.is_missing) for removal in wanted)
    return [
        removal
        for removal in checked
        if not removal.occupied or (removal.shelf and (removal.shelf.whole or removal.shelf.files))
    ]


def find(context: Context, name: str) -> RestoreSelection:
    """Return what went from a path and from below it, or the shelf with that id. Raises HygieneError."""
    given = os.path.abspath(os.path.expanduser(name))
    path = join(real_path(parent(given)), name_of(given))
    meanings = (name, path, real_path(path), *_paths_on_shelf(context, name))
    removals = tuple(read_removals(context, RelatedItems(meanings)))
    for removal in removals:
        if name and removal.record.shelf == name:
            return RestoreSelection(
                removal.path, removal, (), removals, context.journal.unfinished_removals()
            )
    own = next((removal for removal in removals if removal.path in (path, name)), None)
    path = own.path if own else real_path(path)
    if (below := _missing_below(path, own, removals)) or own:
        return RestoreSelection(path, own, below, removals, context.journal.unfinished_removals())
    for removal in removals:
        if removal.is_restorable and within(path, removal.path):
            raise HygieneError(f"{path} went as a part of {removal.path}; restore that")
    if any(within(removal.path, path) for removal in removals):
        raise HygieneError(f"nothing that went from {path} is waiting to come back")
    raise HygieneError(f"there is no record of removing {path}; `hygiene restore` lists what can come back")


def select(context: Context, removal: Removal) -> RestoreSelection:
    """Return that very removal, with what went from below it. Raises HygieneError."""
    removals = tuple(read_removals(context, RelatedItems([removal.path])))
    below = _missing_below(removal.path, removal, removals)
    return RestoreSelection(removal.path, removal, below, removals, context.journal.unfinished_removals())


def select_project(context: Context, removal: Removal) -> RestoreSelection:
    """Return all that went from the checkout around it, or else from its folder. Raises HygieneError."""
    return find(context, git_files.checkout_around(parent(removal.path)) or parent(removal.path))


def _paths_on_shelf(context: Context, name: str) -> list[str]:
    """Return the path that was saved, if the name is a shelf's id. The shelf may have been dropped."""
    if not name or "/" in name:
        return []
    removals = read_removals(context, RelatedItems(shelf=name))
    return [removal.path for removal in removals if removal.record.shelf == name]


def _missing_below(path: str, own: Removal | None, removals: Sequence[Removal]) -> tuple[Removal, ...]:
    """Return the last removal of each path, unless the path went again later, with its checkout."""
    last: dict[str, Removal] = {}
    taken_later: set[str] = set()
    for removal in removals:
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
    lost_proven_files = result.outcome is Outcome.FAILED and result.recipes
    return bool(result.outcome in (Outcome.DELETED, Outcome.INTERRUPTED) or result.shelf or lost_proven_files)


def _with_earlier_recipes(oldest_first: Iterable[Removal]) -> Iterator[Removal]:
    """Scratch that went again before it was rebuilt had little in it to read, so its last recipe stands."""
    last: dict[str, tuple[Recipe, Shelf | None]] = {}
    was_unfinished: dict[str, bool] = {}
    for removal in oldest_first:
        recipes, earlier_shelves = [], []
        for recipe in removal.record.recipes:
            earlier, shelf = last.get(recipe.path, (None, None))
            if earlier and (
                recipe.is_empty
                or (was_unfinished[recipe.path] and _is_a_part(recipe, removal.shelf, earlier, shelf))
            ):
                recipes.append(earlier)
                if shelf:
                    earlier_shelves.append(shelf)
            else:
                recipes.append(recipe)
                last[recipe.path] = recipe, removal.shelf
            was_unfinished[recipe.path] = removal.is_unfinished
        if recipes:
            removal = replace(
                removal,
                record=replace(removal.record, recipes=tuple(recipes)),
                earlier_shelves=tuple(earlier_shelves),
            )
        yield removal


def _is_a_part(recipe: Recipe, shelf: Shelf | None, earlier: Recipe, earlier_shelf: Shelf | None) -> bool:
    """Whether the folder had only some of the earlier one's packages, and none other."""
    if recipe.tool not in node.PROGRAMS:
        return set(recipe.requests.values()) < set(earlier.requests.values())
    if shelf and earlier_shelf and recipe.lock_sha256 == earlier.lock_sha256:
        with suppress(HygieneError):
            now = read_contents(shelf.folder).packages.get(recipe.path, {})
            was = read_contents(earlier_shelf.folder).packages.get(recipe.path, {})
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
