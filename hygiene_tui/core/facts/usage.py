"""Where the used space of a filesystem lies."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

# Bytes. A hard-linked file of this size counts whole at one of its names; a smaller one, a share at each.
BIG_LINKED_FILE = 1_000_000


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


class BranchKind(StrEnum):
    FILE = "file"
    FOLDER = "folder"
    ALIKE_FILES = "alike files"  # siblings whose names follow one pattern
    ALIKE_FOLDERS = "alike folders"


@dataclass(frozen=True, slots=True, kw_only=True)
class DiskBranch:
    """A file, a folder or a group of look-alike siblings, with everything in it."""

    path: str  # a group's ends in its pattern, such as `core.<n>`
    parent: str  # the path of the branch that holds it; empty at the top
    kind: BranchKind
    size: int
    files: int
    entries: int  # files and folders: the inodes that it takes
    fresh: int = 0  # bytes in files that were written in the last two days
    newest: float = 0
    in_roots: int = 0  # bytes
    is_in_root: bool = False
    members: int = 0  # of a group
    glob: str = ""  # matches the names of a group's members
    complete: bool = True
    earlier: tuple[tuple[float, int], ...] = ()  # times and sizes from earlier surveys, the smallest first

    @property
    def is_group(self) -> bool:
        return self.kind in (BranchKind.ALIKE_FILES, BranchKind.ALIKE_FOLDERS)

    @property
    def grown(self) -> int:
        """Bytes gained since the first of `earlier`."""
        return max(0, self.size - self.earlier[0][1]) if self.earlier else 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Survey:
    """One walk over the folders of a filesystem. Only the big branches are kept."""

    mount: str
    time: float
    used: int  # by df, as the walk began
    branches: tuple[DiskBranch, ...]  # each after its parent
    whole: bool = True  # False if it stayed inside the roots
    timed_out: bool = False
    unreadable: int = 0  # folders
    private: int = 0  # folders that macOS guards, which were left alone

    @property
    def outside(self) -> int:
        """The bytes that it found outside the roots."""
        return sum(branch.size - branch.in_roots for branch in self.branches if not branch.parent)


@dataclass(frozen=True, slots=True)
class DiskFinding:
    """A branch that explains some of a disk's use."""

    mount: str
    branch: DiskBranch
    seen: float  # when it was measured


def children_of(branches: Iterable[DiskBranch]) -> dict[str, list[DiskBranch]]:
    """Return the branches by the path of their parent."""
    children: dict[str, list[DiskBranch]] = {}
    for branch in branches:
        children.setdefault(branch.parent, []).append(branch)
    return children
