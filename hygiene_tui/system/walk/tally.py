"""What a walk is asked for, what each slice of it finds, and how slices add up to a Tree."""

import os
import resource
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from heapq import nlargest
from typing import TYPE_CHECKING

from hygiene_tui.core import hard_links
from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.unproven import Unproven, together
from hygiene_tui.core.facts.walk import Hazard, Identity, MeasuredPath, PathRole, RecentFile, Tree
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.sizes import Node, WalkedSizes, floor_for, folded
from hygiene_tui.core.tools.ecosystem import Proof, Rule
from hygiene_tui.system.classifier import LogPlace

if TYPE_CHECKING:
    from hygiene_tui.system.walk.areas import Area

BLOCK = 512
RECENT_FOLDERS = 8
_NOT_LINKED = hard_links.Linked()


class Place(Enum):
    PERSONAL = auto()
    SCRATCH = auto()  # or another folder that goes whole, so that nothing in it is a candidate
    STORE = auto()  # of version control


# A folder to read: path, stat, the part that owns it, its place and area, and its names if only some remain.
PendingFolder = tuple[str, os.stat_result, str, Place, "Area | None", list[str] | None]


@dataclass(frozen=True, slots=True)
class WalkRequest:
    top: str
    inspects: bool = False  # else it only measures, and of what follows only the first group counts
    makes_nodes: bool = False  # for the tree of sizes
    fresh_after: float = float("inf")
    recent_after: float = float("inf")
    mounts: frozenset[str] = frozenset()
    closed: frozenset[str] = frozenset()  # paths that are neither entered nor counted
    nested: frozenset[str] = frozenset()  # the tops of other walks, which stay nodes at any size

    finds_scratch: bool = False
    extra_rules: tuple[Rule, ...] = ()
    proof: Proof | None = None  # for the top as a whole
    proves: str = ""  # a recheck's item: prove, list what is unproven and read recipes. A scan estimates
    purge: float = 0  # the rechecks that have the same share their hashes
    caches: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # that installs are checked against
    finds_checkouts: bool = True
    lists_files: bool = False
    log_place: LogPlace | None = None  # if set, each listed file is tested for being a log there
    shallow: bool = False
    only_names: str = ""  # in a shallow walk, a regular expression for the files that count
    top_may_be_scratch: bool = False
    worktrees_apart: bool = False  # work in a worktree is no activity of the checkout around it
    protect: str = ""  # a regular expression
    elsewhere: tuple[tuple[str, str], ...] = ()  # the top or a part of it, and its path through a bind mount
    named: Mapping[str, PathRole] = field(default_factory=dict)
    sessions: frozenset[str] = frozenset()  # the named folders that are a session's scratch
    folder_times: Mapping[str, float] = field(default_factory=dict)  # as they were before we disturbed them
    # A dependency folder is walked apart, so that the roots around it share that one walk.
    sets_aside: bool = False
    is_aside: bool = False  # this is such a walk
    rule: Rule | None = None  # of the dependency folder that it is for
    is_cache: bool = False
    made: float = field(default_factory=time.monotonic)  # a helper reuses a reading only within one walk


class Tally:
    """The sums for one part, without the parts inside it."""

    __slots__ = ("blocks", "files", "folders", "hazards", "linked", "names", "newest", "newest_file", "stamp")

    def __init__(self) -> None:
        self.blocks = self.files = self.folders = self.stamp = 0
        self.newest = self.newest_file = 0.0
        self.hazards: dict[Hazard, str] = {}
        self.names: list[tuple[int, int, int]] = []  # inode, bytes and link count of each hard link
        self.linked: list[hard_links.Linked] = []  # sums of further ones

    def add(self, other: "Tally", times: bool = True) -> None:
        self.blocks += other.blocks
        self.files += other.files
        self.folders += other.folders
        self.names += other.names
        self.linked += other.linked
        self.hazards = other.hazards | self.hazards
        if times:
            self.stamp += other.stamp
            self.newest = max(self.newest, other.newest)
            self.newest_file = max(self.newest_file, other.newest_file)

    def settle(self) -> hard_links.Linked:
        """Add up its hard links, so that what it is added to need not go through them again."""
        if self.names:
            self.linked.append(hard_links.linked(self.names))
        if len(self.linked) > 1:
            self.linked = [hard_links.together(self.linked)]
        self.names = []
        return self.linked[0] if self.linked else _NOT_LINKED

    def measured(self, part: MeasuredPath, unproven: Unproven) -> MeasuredPath:
        linked = self.settle()
        return replace(
            part,
            size=self.blocks * BLOCK + linked.size + linked.own,
            linked=linked.size,
            hard_links=linked.listing,
            files=self.files,
            folders=self.folders,
            stamp=self.stamp,
            newest=max(self.newest, self.newest_file),
            newest_file=self.newest_file,
            hazards=self.hazards,
            unproven=unproven,
        )


class Effort:
    def __init__(self) -> None:
        self._cpu, self._before = time.thread_time(), resource.getrusage(resource.RUSAGE_SELF)
        self.started = time.monotonic()

    def spent(self) -> tuple[float, int]:
        """Return the CPU seconds so far, and how often this process has slept until the disk answered."""
        before, after = self._before, resource.getrusage(resource.RUSAGE_SELF)
        waits = min(after.ru_nvcsw - before.ru_nvcsw, after.ru_inblock - before.ru_inblock)
        return time.thread_time() - self._cpu, waits


@dataclass(slots=True)
class SliceTotals:
    tallies: dict[str, Tally] = field(default_factory=dict)
    unproven: dict[str, list[Unproven]] = field(default_factory=dict)  # by owner
    recipes: dict[str, list[Recipe]] = field(default_factory=dict)  # by owner
    marks: list[MeasuredPath] = field(default_factory=list)  # not yet measured
    files: list[MeasuredPath] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)
    recent: list[RecentFile] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    other_checkouts: list[str] = field(default_factory=list)
    maybe_tracked: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    apart: list[str] = field(default_factory=list)  # folders whose times are theirs alone
    top: tuple[Identity, bool] | None = None  # and whether it is a folder; None when it is missing
    looked_at: float = 0
    aside: dict[str, Rule] = field(default_factory=dict)  # folders that are left to other walks
    nodes: dict[str, Node] = field(default_factory=dict)
    size: int = 0  # of the nodes that `add` has taken
    unreadable: int = 0  # folders
    is_partial: bool = False
    seconds: float = 0
    disk_waits: int = 0  # how often this one slice slept until the disk answered

    def tally(self, owner: str) -> Tally:
        return self.tallies.get(owner) or self.tallies.setdefault(owner, Tally())

    def add(self, other: "SliceTotals") -> None:
        for owner, tally in other.tallies.items():
            self.tally(owner).add(tally)
        for owner, found in other.unproven.items():
            self.unproven.setdefault(owner, []).append(together(found))
        for owner, recipes in other.recipes.items():
            self.recipes.setdefault(owner, []).extend(recipes)
        self.marks += other.marks
        self.maybe_tracked += other.maybe_tracked
        self.files += other.files
        self.protected += other.protected
        self.links += other.links
        self.other_checkouts += other.other_checkouts
        self.programs += other.programs
        self.apart += other.apart
        self.recent = nlargest(RECENT_FOLDERS, self.recent + other.recent)
        self.top = self.top or other.top
        self.looked_at = max(self.looked_at, other.looked_at)
        for path, node in other.nodes.items():
            self.nodes[path] = self.nodes[path].plus(node) if path in self.nodes else node
            self.size += node.size
        self.unreadable += other.unreadable
        self.is_partial |= other.is_partial
        self.seconds += other.seconds

    def named_nodes(self, request: WalkRequest) -> set[str]:
        """Return the paths that stay nodes at any size, since a row may stand for one."""
        return {*request.nested, *(part.path for part in self.marks if part.role is PathRole.CHECKOUT)}

    def _measured(self, part: MeasuredPath) -> MeasuredPath:
        if recipes := self.recipes.get(part.path):
            part = replace(part, recipes=tuple(sorted(recipes, key=lambda recipe: recipe.path)))
        return self.tally(part.path).measured(part, together(self.unproven.get(part.path, ())))

    def as_tree(self, request: WalkRequest) -> Tree:
        if self.top is None:
            return Tree(MeasuredPath(path=request.top, role=PathRole.TOP), missing=True)
        owners, apart = PathSet(self.tallies), set(self.apart)
        for path in sorted(self.tallies, key=len, reverse=True):
            if path != request.top:
                # Half a deletion is not activity.
                counts = request.named.get(path) is not PathRole.LEFTOVER and path not in apart
                self.tallies[path].settle()
                self.tally(owners.above(parent(path)) or request.top).add(self.tallies[path], times=counts)
        marked = [self._measured(part) for part in self.marks]
        identity, is_folder = self.top
        top = MeasuredPath(path=request.top, role=PathRole.TOP, identity=identity, is_folder=is_folder)
        nodes = folded(self.nodes, floor_for(self.size), self.named_nodes(request))
        return Tree(
            top=self._measured(top),
            parts=tuple(sorted(marked + self.files, key=lambda part: (part.path, part.role))),
            protected=tuple(sorted(self.protected)),
            recent=tuple(self.recent),
            links=tuple(sorted(self.links, key=lambda link: link.source)),
            other_checkouts=tuple(sorted(self.other_checkouts)),
            maybe_tracked=tuple(sorted(self.maybe_tracked)),
            programs=tuple(sorted(self.programs)),
            looked_at=self.looked_at,
            sizes=WalkedSizes(nodes, self.is_partial, self.unreadable),
            seconds=self.seconds,
        )
