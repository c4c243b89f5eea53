"""Choose the items that free enough bytes at the least loss: for a low disk, or a root over its budget."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.item import Item
from hygiene_tui.core.ledger import ByteLedger, total
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.core.paths import PathSet, within
from hygiene_tui.core.roots import Root
from hygiene_tui.core.snapshot import Budget
from hygiene_tui.core.units import MB

# Ranks for expired items, below every `Loss`.
_COSTS_NOTHING, _EXPIRED_WITH_NO_WAY_BACK = 0, 0.5


def cheapest(items: Sequence[Item], needed: int, *, all_are_early: bool = False) -> list[Item]:
    """Return the items that free `needed` bytes at the least loss; if none do, those that free the most.

    An expired item with a way back costs nothing, so it stays in if it helps. Every other item is needed.
    With `all_are_early`, an expired item is ranked by its `Loss` like any other.
    """
    candidates = [item for item in items if item.may_be_planned]
    ledger = ByteLedger(candidates)

    def loss(item: Item) -> float:
        if item.verdict is Verdict.PURGE and not all_are_early:
            return _COSTS_NOTHING if item.way_back else _EXPIRED_WITH_NO_WAY_BACK
        return item.loss or _COSTS_NOTHING

    def order(item: Item) -> tuple[float, float, int, str]:
        """Return a sort key: the least loss first, then the longest idle, then the biggest."""
        last_active = 0 if loss(item) == _COSTS_NOTHING else item.newest
        return loss(item), last_active, -ledger.potential(item), item.path

    for item in sorted(candidates, key=order):
        if ledger.freed >= needed:
            break
        ledger.add(item)
    # A big item may have made earlier ones unnecessary. Try without each, the costliest first.
    goal = min(needed, ledger.freed)
    for item in reversed(list(ledger.chosen.values())):
        must_free = ledger.freed if loss(item) == _COSTS_NOTHING else goal
        ledger.remove(item)
        if ledger.freed < must_free:
            ledger.add(item)
    return sorted(ledger.chosen.values(), key=order)


def obstacles(items: Sequence[Item], planned: Sequence[Item], most: int) -> list[tuple[Item, int]]:
    """Return the items outside the plan that would add the most to it, each with those bytes."""
    ledger = ByteLedger(items)
    for item in planned:
        ledger.add(item)
    gains = []
    for item in items:
        if item.path not in ledger.chosen:
            gains.append((item, ledger.add(item)))
            ledger.remove(item)
    biggest: dict[str, tuple[Item, int]] = {}
    for item, gain in sorted(gains, key=lambda pair: (-pair[1], pair[0].path)):
        if gain > 0 and len(biggest) < most and not PathSet(biggest).touching(item.path):
            biggest[item.path] = (item, gain)
    return list(biggest.values())


def with_budget(items: Sequence[Item], root: Root, size: int, idle_since: float) -> tuple[list[Item], Budget]:
    """Return the items, with as few of the root's expired early as make its `size` fit its `max_size`.

    Only wholly proven items expire early, and only those that have been idle since `idle_since`.
    """
    limit = root.max_size or 0
    inside = [item for item in items if within(item.path, root.path)]
    # A file leaves the root with its last link there, whatever else holds it.
    ledger = ByteLedger(inside, ignore_outside_links=True)
    for item in inside:
        if item.verdict is Verdict.PURGE:
            ledger.add(item)
    why = f"expires early: its root holds {words.size(size)}, over its budget of {words.size(limit)}"
    idle = (item for item in inside if _is_only_too_young(item) and item.newest <= idle_since)
    early = {}
    for item in sorted(_worth_taking_early(idle), key=_order_for_budget):
        if size - ledger.freed <= limit:
            break
        if not ledger.is_covered(item):
            ledger.add(item)
            early[item.path] = replace(item, objections=(), waived=item.objections, why_it_may_go=why)
    budget = Budget(root.path, size, limit, size - ledger.freed)
    return [early.get(item.path, item) for item in items], budget


def _is_only_too_young(item: Item) -> bool:
    return {objection.code for objection in item.objections} == {Code.TOO_YOUNG}


def _worth_taking_early(items: Iterable[Item]) -> list[Item]:
    """Return those that may go early, less the unmerged checkouts that hold little besides their scratch."""
    may_go = {item.path: item for item in items if item.may_go_early}
    paths = PathSet(may_go)

    def own_size(item: Item) -> int:
        return item.size - total(may_go[path] for path in paths.below(item.path) if path != item.path)

    return [item for item in may_go.values() if item.loss is not Loss.CHECKOUT or own_size(item) >= MB]


def _order_for_budget(item: Item) -> tuple[bool, float, int, str]:
    """Return a sort key: the longest idle first, but an unmerged checkout only when all else falls short."""
    return item.loss is Loss.CHECKOUT, item.newest, -item.size, item.path
