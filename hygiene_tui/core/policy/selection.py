"""Choose the least costly items that free a given number of bytes on one disk."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hygiene_tui.core.item import Item, outermost
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import PathSet, parent, upwards


@dataclass(frozen=True, slots=True)
class _SharedFiles:
    """Hard-linked files whose links lie in the same items. They are freed once every link has gone."""

    size: int
    links: int
    held_by: tuple[tuple[str, int], ...]  # an item's path, and how many of the links it holds


class Selection:
    """A changing choice among the items of one disk, and the bytes that it would free."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = {item.path: item for item in items}
        self._paths = PathSet(self._items)
        self._shared: dict[str, list[tuple[_SharedFiles, int]]] = {}
        for files in _shared_files(items):
            for path, count in files.held_by:
                self._shared.setdefault(path, []).append((files, count))
        self._links_gone = Counter[int]()
        self.chosen: dict[str, Item] = {}
        self.freed = 0

    def is_covered(self, item: Item) -> bool:
        """Whether a chosen item holds it."""
        return any(path in self.chosen for path in upwards(parent(item.path)))

    def potential(self, item: Item) -> int:
        """The bytes that it frees if all that shares files with it goes too."""
        return item.frees + sum(files.size for files, _ in self._shared.get(item.path, ()))

    def add(self, item: Item) -> None:
        self._count(item, 1)
        self.chosen[item.path] = item

    def remove(self, item: Item) -> None:
        del self.chosen[item.path]
        self._count(item, -1)

    def _count(self, item: Item, sign: int) -> None:
        """Add the item's bytes to `freed`, or subtract them. Chosen items inside it do not count twice."""
        if self.is_covered(item):
            return
        inside = (self.chosen[path] for path in self._paths.below(item.path) if path in self.chosen)
        for each in outermost(inside):
            self._count_alone(each, -sign)
        self._count_alone(item, sign)

    def _count_alone(self, item: Item, sign: int) -> None:
        self.freed += sign * (item.size - item.linked - item.saving.cost)
        for files, count in self._shared.get(item.path, ()):
            before = self._links_gone[id(files)]
            after = self._links_gone[id(files)] = before + sign * count
            self.freed += files.size * ((after >= files.links) - (before >= files.links))


def _hard_links(item: Item) -> Iterable[tuple[int, int, int, int]]:
    numbers = iter(array("Q", item.hard_links))
    return zip(numbers, numbers, numbers, numbers, strict=True)


def _shared_files(items: Iterable[Item]) -> list[_SharedFiles]:
    holders: dict[tuple[int, int, int], list[tuple[str, int]]] = {}
    for item in items:
        for inode, size, here, links in _hard_links(item):
            holders.setdefault((inode, size, links), []).append((item.path, here))
    sizes = Counter[tuple[int, tuple[tuple[str, int], ...]]]()
    for (_, size, links), held_by in holders.items():
        if sum(count for _, count in held_by) >= links:
            sizes[links, tuple(held_by)] += size
    return [_SharedFiles(size, links, held_by) for (links, held_by), size in sizes.items()]


def freed_by(items: Sequence[Item]) -> int:
    """Return the bytes that items of one disk free together."""
    selection = Selection(items)
    for item in items:
        selection.add(item)
    return max(0, selection.freed)


def held_elsewhere(items: Sequence[Item]) -> int:
    """Return the bytes of the items that stay, held by a hard link outside all of them."""
    links_left: dict[tuple[int, int], int] = {}
    for item in outermost(items):
        for inode, size, here, links in _hard_links(item):
            links_left[inode, size] = links_left.get((inode, size), links) - here
    return sum(size for (_, size), left in links_left.items() if left > 0)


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
