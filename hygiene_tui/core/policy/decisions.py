"""Group the items that may go by what a person would lose with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from hygiene_tui.core import words
from hygiene_tui.core.facts.containers import ObjectType
from hygiene_tui.core.item import Item, Loss, lost_with, outermost
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.policy.selection import Selection
from hygiene_tui.core.units import MB


class Stake(StrEnum):
    """What an item stands to cost, the least first. The journal stores these values."""

    FINISHED = "finished"
    DEPENDENCIES = "dependencies"
    CACHES = "caches"
    BUILD_CACHE = "build-cache"
    CHECKOUTS = "checkouts"
    LOGS = "logs"
    SCRATCH = "scratch"
    IMAGES = "images"
    TRANSCRIPTS = "transcripts"
    DOUBTFUL = "doubtful"

    def title_for(self, count: int) -> str:
        return words.count(count, *_WORDS[self][:2])

    @property
    def loses(self) -> str:
        return _WORDS[self][2]

    @property
    def is_for_good(self) -> bool:
        return self in (Stake.LOGS, Stake.SCRATCH, Stake.IMAGES, Stake.TRANSCRIPTS)


_WORDS = {
    Stake.FINISHED: ("finished worktree", "", "nothing"),
    Stake.DEPENDENCIES: ("dependency or build folder", "", "a reinstall or a rebuild"),
    Stake.CACHES: ("cache", "", "a download"),
    Stake.BUILD_CACHE: ("build cache", "parts of the build cache", "a slower build"),
    Stake.CHECKOUTS: ("clean worktree or clone", "clean worktrees or clones", "nothing; commits stay"),
    Stake.LOGS: ("log", "", "them, for good"),
    Stake.SCRATCH: ("temp folder or copy", "temp folders or copies", "them, for good"),
    Stake.IMAGES: ("untagged image", "", "them, for good"),
    Stake.TRANSCRIPTS: ("transcript", "", "them, for good"),
    Stake.DOUBTFUL: ("item to review", "items to review", "what each reason says"),
}
_BY_LOSS = {
    Loss.LEAK: Stake.CACHES,
    Loss.MERGED_WORKTREE: Stake.FINISHED,
    Loss.CACHE: Stake.CACHES,
    Loss.DEPENDENCIES: Stake.DEPENDENCIES,
    Loss.LOG: Stake.LOGS,
    Loss.CHECKOUT: Stake.CHECKOUTS,
    Loss.MAIN_DEPENDENCIES: Stake.DEPENDENCIES,
    Loss.PACKAGE_CACHE: Stake.CACHES,
}


def stake_of(item: Item) -> Stake:
    if item.verdict is not Verdict.PURGE and not item.only_waits:
        return Stake.DOUBTFUL
    if item.path.startswith(ObjectType.BUILD_CACHE):
        return Stake.BUILD_CACHE
    if item.loss:
        return _BY_LOSS[item.loss]
    if item.path.startswith(ObjectType.IMAGE):
        return Stake.IMAGES
    if item.root.behaviour.holds_transcripts:
        return Stake.TRANSCRIPTS
    return Stake.DOUBTFUL if item.way_back and item.verdict is Verdict.REVIEW else Stake.SCRATCH


def loses_nothing(item: Item) -> bool:
    """Whether a bulk selection may take it, and all of it comes back."""
    return item.may_be_planned and bool(item.way_back) and item.saving.lost + item.saving.unchecked < MB


@dataclass(frozen=True, slots=True, eq=False)
class Decision:
    stake: Stake
    items: tuple[Item, ...]  # none lies inside another; the biggest first
    inner: tuple[Item, ...]  # those that may also go by themselves, and lie inside the `items`
    frees: int
    lost: int  # bytes that nothing brings back

    @property
    def title(self) -> str:
        return self.stake.title_for(len(self.items))

    @property
    def is_a_loss(self) -> bool:
        return self.stake.is_for_good or self.lost >= MB

    @property
    def loses(self) -> str:
        some = self.is_a_loss and not self.stake.is_for_good
        return f"{words.size(self.lost)} for good" if some else self.stake.loses

    @property
    def in_bulk(self) -> list[Item]:
        """What marking it marks. A person marks the rest one row at a time."""
        return outermost(item for item in (*self.items, *self.inner) if item.may_be_planned)


def decisions(chosen: Sequence[Item], every: Sequence[Item], together: bool = False) -> list[Decision]:
    """Return one decision for each stake among the chosen items that may go.

    Each frees what it would alone. `together`, files that two share count for the later one.
    """
    offered = sorted(
        (it for it in chosen if it.verdict is not Verdict.KEEP), key=lambda it: (-it.size, it.path)
    )
    stakes = {item.path: stake_of(item) for item in outermost(offered)}
    tops, members = PathSet(stakes), {stake: (list[Item](), list[Item]()) for stake in Stake}
    for item in offered:
        top = item.path if item.path in stakes else tops.above(item.path) or ""
        members[stakes[top]][top != item.path].append(item)
    selection, found = Selection(every), []
    for stake, (items, inner) in members.items():
        if items:
            frees = sum(map(selection.add, items)) if together else selection.freed_with(items)
            found.append(Decision(stake, tuple(items), tuple(inner), max(0, frees), lost_with(items)))
    return found
