"""Shelves as a kind. Their folder is a root, so that it is measured, and a person may drop the old ones."""

import os
from collections.abc import Iterable, Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit
from hygiene_tui.core.item import DisplayHints, Item, ItemType
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Root, RootKind, tool_root
from hygiene_tui.core.saving import Shelf
from hygiene_tui.core.steps import DropShelf, Step
from hygiene_tui.core.units import DAY
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.store import shelves

KIND = "shelves"
LIMIT = 90 * DAY
TEMP_LIMIT = 30 * DAY


class Shelves(Kind[tuple[Shelf, ...]]):
    name = KIND

    def roots(
        self, places: Places, config: Config, discovers: bool, age_limit: AgeLimit = AS_CONFIGURED
    ) -> Iterable[Root]:
        folder = os.path.realpath(shelves.shelves_folder(places.state))
        return [tool_root(folder, RootKind.CACHE, KIND)] if os.path.isdir(folder) else []

    def read(self, request: ReadRequest) -> tuple[Shelf, ...]:
        """Return the shelves that purges made. What `shelve` saved is a person's, and is never offered."""
        root = request.walked.scan_unit.root
        if not root.behaviour.is_cache or root.preset != KIND:
            return ()
        if request.only and parent(request.only) == root.path:
            try:
                found = [shelves.read_shelf(request.only)]
            except HygieneError:
                return ()
        else:
            found, _ = shelves.read_folder(root.path)
        return tuple(shelf for shelf in found if not shelf.whole)

    def judge(
        self, unit: IndexedUnit, own: tuple[Shelf, ...] | None, earlier: Sequence[Item]
    ) -> Iterable[Item]:
        return [_item(unit, shelf) for shelf in own or () if _expiry(shelf) <= unit.world.now]

    def steps(self, item: Item) -> Sequence[Step]:
        return [DropShelf(item.path)]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        return item.fields


def _expiry(shelf: Shelf) -> float:
    return shelf.created + (TEMP_LIMIT if shelf.expires else LIMIT)


def _item(unit: IndexedUnit, shelf: Shelf) -> Item:
    records = unit.world.records

    def objections() -> Iterator[Objection]:
        if records.error:
            yield keep(Code.PROBE_FAILED, records.error)
        if PathSet((*records.protected, *unit.facts.tree.protected)).touching(shelf.folder):
            yield keep(Code.PROTECTED, "protected by you")
        if not shelf.expires:
            text = f"saved by a purge over {words.span(LIMIT)} ago, and perhaps the only copy"
            yield review(Code.NO_WAY_BACK, text)

    return Item(
        path=shelf.folder,
        kind=KIND,
        item_type=ItemType.STORE,
        rule="shelf",
        objections=tuple(objections()),
        why_it_may_go=f"saved from declared temp over {words.span(TEMP_LIMIT)} ago",
        size=shelf.size,
        newest=shelf.created,
        expires=_expiry(shelf),
        scan_unit=unit.scan_unit,
        disk=unit.world.mounts.filesystem(shelf.folder).path,
        task=unit.top.path,
        fields=(("Shelf of", shelf.path), ("Holds", words.count(shelf.files, "file"))),
        display=DisplayHints(row_group=unit.top.path),
    )
