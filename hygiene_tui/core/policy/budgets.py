"""A root over its `max_size` lets its longest idle, wholly proven items expire early."""

from collections.abc import Sequence
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.item import Item, Loss
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.core.paths import within
from hygiene_tui.core.policy.selection import Selection, worth_taking_early
from hygiene_tui.core.roots import Root
from hygiene_tui.core.snapshot import Budget


def with_budget(items: Sequence[Item], root: Root, size: int, idle_since: float) -> tuple[list[Item], Budget]:
    """Return the items, with as few of the root's expired early as make its `size` fit."""
    limit, inside = root.max_size or 0, [item for item in items if within(item.path, root.path)]
    # A file leaves the root with its last link there, whatever else holds it.
    selection, early = Selection(inside, by_own_links=True), {}
    for item in inside:
        if item.verdict is Verdict.PURGE:
            selection.add(item)
    why = f"expires early: its root holds {words.size(size)}, over its budget of {words.size(limit)}"
    waiting = (it for it in inside if {objection.code for objection in it.objections} == {Code.TOO_YOUNG})
    idle = worth_taking_early(it for it in waiting if it.newest <= idle_since)
    for item in sorted(idle, key=_turn):
        if size - selection.freed <= limit:
            break
        if not selection.is_covered(item):
            selection.add(item)
            early[item.path] = replace(item, objections=(), waived=item.objections, why_it_may_go=why)
    return [early.get(item.path, item) for item in items], Budget(
        root.path, size, limit, size - selection.freed
    )


def _turn(item: Item) -> tuple[bool, float, int, str]:
    """Return a sort key: the longest idle first, but an unmerged checkout only when all else falls short."""
    return item.loss is Loss.CHECKOUT, item.newest, -item.size, item.path
