"""Group the items that may go by what a person would lose with them, so that each group is one decision."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.facts.containers import ObjectType
from hygiene_tui.core.item import Item, outermost
from hygiene_tui.core.ledger import ByteLedger, lost_with
from hygiene_tui.core.loss import LossCategory
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.units import MB


def loss_category(item: Item) -> LossCategory:
    if item.verdict is not Verdict.PURGE and not item.is_bulk_approvable:
        return LossCategory.DOUBTFUL
    if item.path.startswith(ObjectType.BUILD_CACHE):
        return LossCategory.BUILD_CACHE
    if item.loss:
        return item.loss.category
    if item.path.startswith(ObjectType.IMAGE):
        return LossCategory.IMAGES
    if item.root.behaviour.holds_transcripts:
        return LossCategory.TRANSCRIPTS
    if item.way_back and item.verdict is Verdict.REVIEW:
        return LossCategory.DOUBTFUL
    return LossCategory.SCRATCH


def loses_nothing(item: Item) -> bool:
    """Whether a bulk selection may take it, and all of it comes back."""
    return item.may_be_planned and bool(item.way_back) and item.saving.lost + item.saving.unchecked < MB


@dataclass(frozen=True, slots=True, eq=False)
class Decision:
    """All the items of one category."""

    category: LossCategory
    items: tuple[Item, ...]  # none lies inside another; the biggest first
    inner: tuple[Item, ...]  # those that may also go by themselves, and lie inside the `items`
    frees: int
    lost: int  # bytes that nothing brings back

    @property
    def title(self) -> str:
        return words.count(len(self.items), self.category.singular, self.category.plural)

    @property
    def is_a_loss(self) -> bool:
        return self.category.is_for_good or self.lost >= MB

    @property
    def loses(self) -> str:
        if self.is_a_loss and not self.category.is_for_good:
            return f"{words.size(self.lost)} for good"
        return self.category.loses

    @property
    def in_bulk(self) -> list[Item]:
        """The items that are marked with the decision. A person marks the rest one row at a time."""
        return outermost(item for item in (*self.items, *self.inner) if item.may_be_planned)


def decisions(chosen: Sequence[Item], among: Sequence[Item], together: bool = False) -> list[Decision]:
    """Return one decision for each category of the chosen items that may go. `among` is the whole scan.

    Each frees what it would alone. With `together`, files that two share count for the later one.
    """
    offered = [item for item in chosen if item.verdict is not Verdict.KEEP]
    offered.sort(key=lambda item: (-item.size, item.path))
    categories = {item.path: loss_category(item) for item in outermost(offered)}
    tops = PathSet(categories)
    outer, inner = defaultdict(list), defaultdict(list)
    for item in offered:
        if item.path in categories:
            outer[categories[item.path]].append(item)
        else:
            inner[categories[tops.above(item.path) or ""]].append(item)
    ledger, found = ByteLedger(among), []
    for category in LossCategory:
        if items := outer[category]:
            frees = sum(map(ledger.add, items)) if together else ledger.freed_with(items)
            found.append(
                Decision(category, tuple(items), tuple(inner[category]), max(0, frees), lost_with(items))
            )
    return found


def freed_by_each(items: Sequence[Item]) -> dict[str, int]:
    """Return each item's part of what all free, by path. Shared files count for the later category."""
    ledger, ranks = ByteLedger(items), {category: rank for rank, category in enumerate(LossCategory)}
    return {
        item.path: ledger.add(item) for item in sorted(items, key=lambda item: ranks[loss_category(item)])
    }
