"""What each slice of a walk finds, what it leaves for the next, and how the slices add up to a `Tree`."""

import os
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from heapq import nlargest
from typing import TYPE_CHECKING, NamedTuple

from hygiene_tui.core import hard_links
from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.unproven import Unproven, together
from hygiene_tui.core.facts.walk import Hazard, Identity, MeasuredPath, PathRole, RecentFile, Tree
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.sizes import Node, WalkedSizes, floor_for, folded
from hygiene_tui.core.tools.ecosystem import Rule
from hygiene_tui.core.units import BLOCK
from hygiene_tui.system.walk.request import WalkRequest

if TYPE_CHECKING:
    from hygiene_tui.system.walk.proofs import ProofScope

RECENT_FOLDERS = 8  # how many `Tree.recent` lists
UNREAD_TOP = ((0, 0), True)  # for `WalkTotals.top`: it has no identity, and is taken for a folder
_NOT_LINKED = hard_links.Linked()

HardLink = tuple[int, int, int]  # inode, bytes and link count


class Zone(Enum):
    """What a folder lies in, which decides what is searched for there."""

    PERSONAL = auto()  # a person's files, among which there may be scratch
    SCRATCH = auto()  # or another folder that goes whole, so that nothing in it is a candidate
    VCS_STORE = auto()  # such as `.git`


class Position(NamedTuple):
    """What a folder inherits from the one above it."""

    owner: str  # the path of the part whose totals it adds to
    zone: Zone
    scope: "ProofScope | None"


class PendingFolder(NamedTuple):
    path: str
    info: os.stat_result
    position: Position
    names: list[str] | None = None  # if it has been entered: those that are still to be read


class PartTotals:
    """The sums for one part, without the parts inside it."""

    __slots__ = (
        "blocks",
        "files",
        "fingerprint",
        "folders",
        "hard_links",
        "hazards",
        "link_sums",
        "newest",
        "newest_file",
    )

    def __init__(self) -> None:
        self.blocks = self.files = self.folders = self.fingerprint = 0
        self.newest = self.newest_file = 0.0
        self.hazards: dict[Hazard, str] = {}
        self.hard_links: list[HardLink] = []  # not yet summed
        self.link_sums: list[hard_links.Linked] = []

    def add(self, other: "PartTotals", with_times: bool = True) -> None:
        self.blocks += other.blocks
        self.files += other.files
        self.folders += other.folders
        self.hard_links += other.hard_links
        self.link_sums += other.link_sums
        self.hazards = other.hazards | self.hazards
        if with_times:
            self.fingerprint += other.fingerprint
            self.newest = max(self.newest, other.newest)
            self.newest_file = max(self.newest_file, other.newest_file)

    def sum_links(self) -> hard_links.Linked:
        """Add up its hard links, so that what it is added to need not go through them again."""
        if self.hard_links:
            self.link_sums.append(hard_links.linked(self.hard_links))
        if len(self.link_sums) > 1:
            self.link_sums = [hard_links.together(self.link_sums)]
        self.hard_links = []
        return self.link_sums[0] if self.link_sums else _NOT_LINKED

    def measured(self, part: MeasuredPath, unproven: Unproven) -> MeasuredPath:
        linked = self.sum_links()
        return replace(
            part,
            size=self.blocks * BLOCK + linked.size + linked.own,
            linked=linked.size,
            hard_links=linked.listing,
            files=self.files,
            folders=self.folders,
            fingerprint=self.fingerprint,
            newest=max(self.newest, self.newest_file),
            newest_file=self.newest_file,
            hazards=self.hazards,
            unproven=unproven,
        )


@dataclass(slots=True)
class WalkTotals:
    """What one slice has found, or several that were added together. `Tree` explains most fields."""

    top: tuple[Identity, bool] | None = None  # and whether it is a folder; None when it is missing
    parts: list[MeasuredPath] = field(default_factory=list)  # `as_tree` fills in their figures
    files: list[MeasuredPath] = field(default_factory=list)  # parts that are single files, already measured

    # By the path of a part:
    by_owner: dict[str, PartTotals] = field(default_factory=dict)
    unproven: dict[str, list[Unproven]] = field(default_factory=dict)
    recipes: dict[str, list[Recipe]] = field(default_factory=dict)

    protected: list[str] = field(default_factory=list)
    recent: list[RecentFile] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    other_checkouts: list[str] = field(default_factory=list)
    maybe_tracked: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    git_read_at: float = 0
    aging_alone: list[str] = field(default_factory=list)  # parts whose times do not count for those above

    # For the tree of sizes:
    nodes: dict[str, Node] = field(default_factory=dict)
    size: int = 0  # of the nodes that `add` has taken
    unreadable: int = 0  # folders
    is_partial: bool = False

    seconds: float = 0  # of CPU time
    # Of one slice only; `add` leaves these out:
    deferred: dict[str, Rule] = field(default_factory=dict)  # folders that are left to walks of their own
    disk_waits: int = 0  # how often it slept until the disk answered

    def of(self, owner: str) -> PartTotals:
        return self.by_owner.get(owner) or self.by_owner.setdefault(owner, PartTotals())

    def add(self, other: "WalkTotals") -> None:
        for owner, totals in other.by_owner.items():
            self.of(owner).add(totals)
        for owner, unproven in other.unproven.items():
            self.unproven.setdefault(owner, []).append(together(unproven))
        for owner, recipes in other.recipes.items():
            self.recipes.setdefault(owner, []).extend(recipes)
        self.top = self.top or other.top
        self.parts += other.parts
        self.files += other.files
        self.protected += other.protected
        self.recent = nlargest(RECENT_FOLDERS, self.recent + other.recent)
        self.links += other.links
        self.other_checkouts += other.other_checkouts
        self.maybe_tracked += other.maybe_tracked
        self.programs += other.programs
        self.git_read_at = max(self.git_read_at, other.git_read_at)
        self.aging_alone += other.aging_alone
        for path, node in other.nodes.items():
            self.nodes[path] = self.nodes[path].plus(node) if path in self.nodes else node
            self.size += node.size
        self.unreadable += other.unreadable
        self.is_partial |= other.is_partial
        self.seconds += other.seconds

    def kept_nodes(self, request: WalkRequest) -> set[str]:
        """Return the paths that stay nodes at any size, since a row may stand for one."""
        checkouts = {part.path for part in self.parts if part.role is PathRole.CHECKOUT}
        return checkouts | request.nodes.always_kept if request.nodes else checkouts

    def as_tree(self, request: WalkRequest) -> Tree:
        """Return the finished walk. Call it once: it adds each part's totals to those around it."""
        if self.top is None:
            return Tree(MeasuredPath(path=request.top, role=PathRole.TOP), missing=True)
        self._add_inner_parts_to_outer(request)
        parts = [self._measured(part) for part in self.parts]
        identity, is_folder = self.top
        top = MeasuredPath(path=request.top, role=PathRole.TOP, identity=identity, is_folder=is_folder)
        nodes = folded(self.nodes, floor_for(self.size), self.kept_nodes(request))
        return Tree(
            top=self._measured(top),
            parts=tuple(sorted(parts + self.files, key=lambda part: (part.path, part.role))),
            protected=tuple(sorted(self.protected)),
            recent=tuple(self.recent),
            links=tuple(sorted(self.links, key=lambda link: link.source)),
            other_checkouts=tuple(sorted(self.other_checkouts)),
            maybe_tracked=tuple(sorted(self.maybe_tracked)),
            programs=tuple(sorted(self.programs)),
            git_read_at=self.git_read_at,
            sizes=WalkedSizes(nodes, self.is_partial, self.unreadable),
            seconds=self.seconds,
        )

    def _add_inner_parts_to_outer(self, request: WalkRequest) -> None:
        owners, aging_alone = PathSet(self.by_owner), set(self.aging_alone)
        recorded = request.inspection.wanted.recorded if request.inspection else {}
        for path in sorted(self.by_owner, key=len, reverse=True):
            if path == request.top:
                continue
            # Half a deletion is not activity.
            is_activity = recorded.get(path) is not PathRole.UNFINISHED_REMOVAL and path not in aging_alone
            inner = self.by_owner[path]
            inner.sum_links()
            self.of(owners.above(parent(path)) or request.top).add(inner, with_times=is_activity)

    def _measured(self, part: MeasuredPath) -> MeasuredPath:
        if recipes := self.recipes.get(part.path):
            part = replace(part, recipes=tuple(sorted(recipes, key=lambda recipe: recipe.path)))
        return self.of(part.path).measured(part, together(self.unproven.get(part.path, ())))
