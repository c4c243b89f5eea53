"""What went and can come back, from the journal and the shelves."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hygiene_tui.core.report import Act, ItemResult, Outcome
from hygiene_tui.core.saving import Recipe, Shelf
from hygiene_tui.engine.context import Context
from hygiene_tui.store.shelves import read_shelves


@dataclass(frozen=True, slots=True)
class Removal:
    """Something that went, as the journal or its shelf recorded it."""

    time: float
    record: ItemResult
    shelf: Shelf | None = None
    occupied: bool = False  # something is at its path again; only `restorable` looks

    @property
    def path(self) -> str:
        return self.record.path

    @property
    def is_restorable(self) -> bool:
        """Whether a plain `restore` brings anything back. Otherwise there are at most commands."""
        return bool(self.shelf or self.record.commit)

    @property
    def has_way_back(self) -> bool:
        return self.is_restorable or bool(self.record.way_back or self.record.recipes)


def read_removals(context: Context) -> list[Removal]:
    """Return them newest first: by the journal's order, as the clock may have been set back.

    A shelf describes itself, so it outlives the journal's lines about it, and is then among the oldest.
    """
    shelves = {shelf.id: shelf for shelf in read_shelves(context.scope.places.state)[0]}
    listed = [
        Removal(report.started, result, shelves.pop(result.shelf, None))
        for report in context.past_purges()
        if report.act is not Act.DROP
        for result in report.results
        if result.outcome in (Outcome.DELETED, Outcome.INTERRUPTED)
        or result.shelf
        or (result.outcome is Outcome.FAILED and result.recipes)
    ]
    unlisted = (Removal(shelf.created, _record_of(shelf), shelf) for shelf in shelves.values())
    return list(_with_earlier_recipes((*unlisted, *listed)))[::-1]


def _with_earlier_recipes(oldest_first: Iterable[Removal]) -> Iterator[Removal]:
    """Scratch that went again before it was rebuilt had nothing in it to read, so its last recipe stands."""
    last: dict[str, Recipe] = {}
    for removal in oldest_first:
        recipes = tuple(last.get(it.path, it) if it.is_empty else it for it in removal.record.recipes)
        last |= {recipe.path: recipe for recipe in recipes}
        yield replace(removal, record=replace(removal.record, recipes=recipes)) if recipes else removal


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
