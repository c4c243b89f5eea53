"""Choose the least costly items that free a given number of bytes on one disk."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from hygiene_tui.core.hard_links import SharedFiles, shared_files
from hygiene_tui.core.item import Item, Loss, outermost, total
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import PathSet, parent, upwards
from hygiene_tui.core.units import MB


class Selection:
    """A changing choice among some items, and the bytes that it would free."""

    def __init__(self, items: Sequence[Item], by_own_links: bool = False) -> None:
        """`by_own_links` counts a file as gone with its last link among these items."""
        self._paths = PathSet(item.path for item in items)
        self._shared: dict[str, list[tuple[SharedFiles, int]]] = {}
        shared, tops = shared_files(items), {item.path for item in outermost(items if by_own_links else ())}
        if by_own_links:
            shared = [
                replace(it, links=sum(count for path, count in it.held_by if path in tops)) for it in shared
            ]
        for files in (it for it in shared if it.links and _may_all_go(it)):
            for path, count in files.held_by:
                self._shared.setdefault(path, []).append((files, count))
        self._links_gone = Counter[int]()
        self.chosen: dict[str, Item] = {}
        self.freed = 0

    def is_covered(self, item: Item) -> bool:
        """Whether a chosen item holds it."""
        return not self.chosen.keys().isdisjoint(_holders(parent(item.path)))

    def potential(self, item: Item) -> int:
        """The bytes that it frees if all that shares files with it goes too."""
        return item.frees + sum(files.size for files, _ in self._shared.get(item.path, ()))

    def add(self, item: Item) -> int:
        """Choose it, and return the bytes that this adds."""
        before = self.freed
        self._count(item, 1)
        self.chosen[item.path] = item
        return self.freed - before

    def freed_with(self, items: Iterable[Item]) -> int:
        """Return what these items free together, while nothing is chosen."""
        counted = outermost(items)
        for item in counted:
            self._count_alone(item, 1)
        freed = self.freed
        self.freed = 0
        self._links_gone.clear()
        return max(0, freed)

    def remove(self, item: Item) -> None:
        del self.chosen[item.path]
        self._count(item, -1)

    def _count(self, item: Item, sign: int) -> None:
        """Add the item's bytes to `freed`, or subtract them. Chosen items inside it do not count twice."""
        if self.is_covered(item):
            return
        if inside := [self.chosen[path] for path in self._paths.below(item.path) if path in self.chosen]:
            for each in outermost(inside):
                self._count_alone(each, -sign)
        self._count_alone(item, sign)

    def _count_alone(self, item: Item, sign: int) -> None:
        self.freed += sign * (item.size - item.linked - item.saving.cost)
        for files, count in self._shared.get(item.path, ()):
            before = self._links_gone[id(files)]
            after = self._links_gone[id(files)] = before + sign * count
            self.freed += files.size * ((after >= files.links) - (before >= files.links))


@lru_cache(maxsize=16)
def _holders(folder: str) -> tuple[str, ...]:
    return tuple(upwards(folder))


def freed_by(items: Sequence[Item]) -> int:
    """Return the bytes that the items free together."""
    return Selection(items).freed_with(items)


def held_elsewhere(items: Sequence[Item]) -> int:
    """Return the bytes of the items that stay, held by a hard link outside all of them."""
    return sum(it.size for it in shared_files(outermost(items)) if not _may_all_go(it))


def _may_all_go(files: SharedFiles) -> bool:
    return sum(count for _, count in files.held_by) >= files.links


def worth_taking_early(items: Iterable[Item]) -> list[Item]:
    """Return those that may go early, less the unmerged checkouts that hold little besides their scratch."""
    may_go = {item.path: item for item in items if item.may_go_early}
    paths = PathSet(may_go)

    def own_size(item: Item) -> int:
        return item.size - total(may_go[path] for path in paths.below(item.path) if path != item.path)

    return [it for it in may_go.values() if it.loss is not Loss.CHECKOUT or own_size(it) >= MB]


def cheapest(items: Sequence[Item], needed: int) -> list[Item]:
    """Return the items that free `needed` bytes at the least loss; if none do, those that free the most.

    An expired item with a way back costs nothing, so it stays in if it helps. Every other item is needed.
    """
    candidates = [item for item in items if item.may_be_planned]
    selection = Selection(candidates)

    def loss(item: Item) -> float:
        if item.verdict is Verdict.PURGE:
            return 0 if item.way_back else 0.5  # still below every `Loss`
        return item.loss or 0

    def cost(item: Item) -> tuple[float, float, int, str]:
        """Return a sort key: the least loss first, and then the longest idle."""
        return loss(item), item.newest if loss(item) else 0, -selection.potential(item), item.path

    for item in sorted(candidates, key=cost):
        if selection.freed >= needed:
            break
        selection.add(item)
    goal = min(needed, selection.freed)
    for item in reversed(list(selection.chosen.values())):
        before = selection.freed
        selection.remove(item)
        if selection.freed < (goal if loss(item) else before):
            selection.add(item)
    return sorted(selection.chosen.values(), key=cost)


def obstacles(items: Sequence[Item], planned: Sequence[Item], most: int) -> list[tuple[Item, int]]:
    """Return the items outside the plan that would add the most to it, each with those bytes."""
    selection = Selection(items)
    for item in planned:
        selection.add(item)
    before, gains = selection.freed, []
    for item in items:
        if item.path not in selection.chosen:
            selection.add(item)
            gains.append((item, selection.freed - before))
            selection.remove(item)
    found: dict[str, tuple[Item, int]] = {}
    for item, gain in sorted(gains, key=lambda pair: (-pair[1], pair[0].path)):
        if gain > 0 and len(found) < most and not PathSet(found).touching(item.path):
            found[item.path] = (item, gain)
    return list(found.values())
