"""What git says about one checkout: its uncommitted work, its commits, its ignored files and its store."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from hygiene_tui.core.facts.unproven import ALL_PROVEN, Unproven

MOST_DIRTY_FILES = 20

PathAndIdentity = tuple[str, tuple[int, int]]  # a path, with the device and inode that it had


class MergeStatus(StrEnum):
    """Where else a checkout's commits are. It says nothing about uncommitted work."""

    MERGED = "merged"  # the default branch has its work, by a merge, a squash or a rebase
    UNCHANGED = "unchanged"  # it has no commit of its own
    PUSHED = "pushed"
    UNPUSHED = "unpushed"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class UncommittedWork:
    """How the files of a checkout differ from its commit. Names are relative to the checkout."""

    staged: int = 0
    modified: int = 0
    untracked: int = 0
    hidden: tuple[str, ...] = ()  # edited files that `git status` does not show
    files: tuple[str, ...] = ()  # the first MOST_DIRTY_FILES of all those
    filtered: str = ""  # a file that differs from its commit by what a filter does
    lfs_missing: str = ""  # an LFS file whose content is not in the store
    operation: str = ""  # a rebase, merge or the like that is under way


@dataclass(frozen=True, slots=True)
class Commits:
    """Which of a checkout's commits exist elsewhere."""

    merge_status: MergeStatus = MergeStatus.UNKNOWN
    merged: bool | None = None  # None when unknown; a branch with no commit of its own is not merged
    unpushed: int = 0
    only_here: int = 0  # held by no branch, tag or remote
    reflog_only: int = 0  # held by nothing but a reflog
    last_moved: float = 0  # when HEAD did


@dataclass(frozen=True, slots=True)
class IgnoredFiles:
    """What git ignores in a checkout, outside its scratch."""

    paths: tuple[str, ...] = ()  # files and folders
    # Until they are measured, all of `paths`. Then those that hold more than links, junk or duplicates.
    unique: tuple[str, ...] = ()
    unproven: Unproven = ALL_PROVEN  # once measured: the files in `paths`


@dataclass(frozen=True, slots=True)
class FolderStatus:
    """What git says of the paths that the walk found in a checkout."""

    tracked: frozenset[str] = frozenset()  # of the paths asked about, those with tracked files
    scratch: tuple[str, ...] = ()  # the scratch in which git tracks nothing
    environments: tuple[PathAndIdentity, ...] = ()  # untracked, yet no work: all that is in them is proven


@dataclass(frozen=True, slots=True)
class GitStore:
    """What the repository holds besides its commits, and which other repositories it is tied to."""

    stashes: int = 0  # not counted for a linked worktree, since they outlive it
    unpushed_tags: tuple[str, ...] = ()  # annotated, and not known to be on a remote
    lfs_unpushed: int = 0  # LFS objects that no remote is known to hold
    submodules: tuple[str, ...] = ()
    worktrees: tuple[str, ...] = ()
    borrows_from: tuple[str, ...] = ()  # object folders, by real path, that its `alternates` lead to
    remote_url: str = ""  # of `origin`, or else the first remote, without credentials


@dataclass(frozen=True, slots=True)
class WorktreeLock:
    """What `git worktree lock` left."""

    reason: str
    stale_file: PathAndIdentity | None = None  # set if the reason names a process that has ended


@dataclass(frozen=True, slots=True)
class GitState:
    """A main checkout, a linked worktree or a bare repository."""

    path: str
    error: str = ""  # when set, nothing else here can be trusted
    linked: bool = False
    common_dir: str = ""
    branch: str | None = None
    commit: str = ""
    lock: WorktreeLock | None = None
    work: UncommittedWork = UncommittedWork()
    commits: Commits = Commits()
    ignored_files: IgnoredFiles = IgnoredFiles()
    folders: FolderStatus = FolderStatus()
    store: GitStore = GitStore()

    @property
    def dirty(self) -> bool:
        return bool(self.work.staged or self.work.modified or self.work.untracked or self.work.hidden)

    @property
    def branch_label(self) -> str:
        if self.branch:
            return self.branch
        return f"detached {self.commit[:7]}" if self.commit else "unknown"

    @property
    def repository(self) -> str:
        return self.common_dir.removesuffix("/.git")

    @property
    def may_be_cached(self) -> bool:
        """Whether it stays true while no file changes. A lock's process may end, and a failure may pass."""
        is_unknown = self.error or (self.linked and self.commits.merged is None)
        names_a_process = self.lock and "pid" in self.lock.reason.lower()
        return not (is_unknown or names_a_process)


class CachedCheckout(NamedTuple):
    """A cached `GitState`. It holds while the question and the fingerprint of its inputs stay the same."""

    asked: object
    fingerprint: int
    sources: tuple[str, ...]  # its inputs besides the checkout and its repository
    state: GitState
