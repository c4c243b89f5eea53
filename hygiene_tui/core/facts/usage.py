"""Where the used space of a filesystem lies, and how that has changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from hygiene_tui.core import sizes
from hygiene_tui.core.sizes import Node, Nodes


class Category(StrEnum):
    WORKTREES = "worktrees"
    TASKS = "tasks"
    CACHES = "caches"
    SHELVES = "shelves"
    AGENT_DATA = "agent data"
    CONTAINERS = "containers"
    OTHER = "other folders"
    DELETED = "deleted but open"
    UNREAD = "not read"
    SHARED = "shared blocks"  # negative: reflinks and compression make files add up to more than df


@dataclass(frozen=True, eq=False, kw_only=True)
class DiskScan:
    """The tree of sizes of one filesystem at one time."""

    mount: str
    time: float
    used: int  # by df; 0 if only `free` was recorded
    free: int
    nodes: Nodes
    floor: int  # each path of this size is a node
    tops: tuple[str, ...]  # the folders that it covers
    gaps: tuple[str, ...] = ()  # those in them that were read only in part
    whole: bool = True  # False if it stayed inside the roots
    deleted: Mapping[str, int] = field(default_factory=dict)  # files that are still open, by their last path
    containers: int | None = None  # an engine's bytes, if it was asked and the walk does not cover them
    owners: Mapping[str, str] = field(default_factory=dict)  # the key of each task's project
    projects: Mapping[str, int] = field(default_factory=dict)  # bytes, by key
    unreadable: int = 0  # folders
    private: int = 0  # folders that macOS guards, which were left alone

    @cached_property
    def totals(self) -> Nodes:
        return sizes.totals(self.nodes)

    @cached_property
    def children(self) -> Mapping[str, list[str]]:
        return sizes.children_of(self.nodes)

    @cached_property
    def unseen(self) -> int:
        """The used bytes that it did not find."""
        found = sum(node.size for node in self.nodes.values()) + sum(self.deleted.values())
        return self.used - found - (self.containers or 0)


class CauseKind(StrEnum):
    FILE = "file"
    FOLDER = "folder"
    WORKTREES = "worktrees"  # several new ones of one repository
    DELETED = "deleted"  # but still open
    CONTAINERS = "containers"
    SCATTERED = "scattered"  # the sum of the changes that are each too small to name
    UNEXPLAINED = "unexplained"


class Measure(StrEnum):
    """What a cause's `bytes` are."""

    GROWTH = "growth"
    WRITTEN = "written"  # lately
    SIZE = "size"
    ENTRIES = "entries"  # a count, for a disk that is out of inodes


@dataclass(frozen=True, slots=True)
class LookAlikes:
    """The siblings in a folder whose names follow one pattern."""

    pattern: str  # to show, such as `core.<n>`
    glob: str
    count: int
    size: int
    are_folders: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    """A place that holds a part of a disk's change, or of its use."""

    path: str
    kind: CauseKind
    measure: Measure
    bytes: int
    node: Node = field(default_factory=Node)  # all that lies there now
    is_rest: bool = False  # of a folder, beside the causes that are named inside it
    is_in_root: bool = False
    repository: str = ""  # of new worktrees
    worktrees: tuple[str, ...] = ()
    alike: LookAlikes | None = None
    rate: float = 0  # bytes a second, if it is growing now
    processes: tuple[tuple[int, str], ...] = ()  # the pid and name of each that writes there, or holds it

    @property
    def deletable(self) -> str:
        """The file or folder that it stands for whole, if there is one."""
        is_whole = not self.is_rest and (not self.alike or 10 * self.alike.size >= 9 * self.node.size)
        return self.path if is_whole and self.kind in (CauseKind.FILE, CauseKind.FOLDER) else ""


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class DiskChange:
    """The difference between two scans. The causes and `unexplained` add up to `used_change`."""

    since: float
    used_change: int
    unexplained: int
    causes: tuple[Cause, ...]  # the likeliest first, and what shrank last
    by_path: Mapping[str, int]  # of each node that changed, with all inside it
    by_task: Mapping[str, int] = field(default_factory=dict)  # by key, without the tasks inside it
    by_project: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class DiskUsage:
    """A disk's latest scan, and what follows from it."""

    scan: DiskScan
    change: DiskChange | None  # None if there is no earlier scan
    findings: tuple[Cause, ...]  # the likeliest cause of a shortage first
