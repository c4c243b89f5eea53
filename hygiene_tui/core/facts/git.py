"""What git says about one checkout."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from hygiene_tui.core.facts.unproven import ALL_PROVEN, Unproven

MOST_DIRTY_FILES = 20


class MergeStatus(StrEnum):
    """Where else a checkout's commits are. It says nothing about uncommitted work."""

    MERGED = "merged"  # the default branch has its work, by a merge, a squash or a rebase
    UNCHANGED = "unchanged"  # it has no commit of its own
    PUSHED = "pushed"
    UNPUSHED = "unpushed"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class GitState:
    path: str
    error: str = ""  # when set, nothing else here can be trusted
    linked: bool = False
    common_dir: str = ""
    branch: str | None = None
    commit: str = ""
    staged: int = 0
    modified: int = 0
    untracked: int = 0
    dirty_files: tuple[str, ...] = ()  # the first MOST_DIRTY_FILES, relative to `path`
    # Untracked, and no work, since all that is in them is proven: each path with its identity.
    environments: tuple[tuple[str, tuple[int, int]], ...] = ()
    hidden: tuple[str, ...] = ()  # edits that `git status` does not show
    all_ignored: tuple[str, ...] = ()  # the files and folders that git ignores, outside `scratch`
    scratch: tuple[str, ...] = ()  # the scratch in it in which git tracks nothing
    ignored: tuple[
        str, ...
    ] = ()  # once measured: those that hold more than links, litter or the twin's files
    unproven: Unproven = ALL_PROVEN  # once measured: the files in `all_ignored`
    tracked: frozenset[str] = frozenset()  # of the paths asked about, those with tracked files
    submodules: tuple[str, ...] = ()
    filtered: str = ""  # a file that differs from its commit by what a filter does
    lfs_missing: str = ""  # an LFS file whose content is not in the store
    lfs_unpushed: int = 0  # LFS objects that no remote is known to hold
    operation: str = ""
    lock: str | None = None
    stale_lock: tuple[str, tuple[int, int]] | None = None  # its file and identity, if its process has ended
    stashes: int = 0  # of a whole repository; they outlive a worktree
    unpushed: int = 0
    unpushed_tags: tuple[str, ...] = ()  # annotated, and not known to be on a remote
    only_here: int = 0  # commits that no branch, tag or remote holds
    left_behind: int = 0  # commits that only the reflog holds
    merged: bool | None = None  # None when unknown; a branch with no commit of its own is not merged
    standing: MergeStatus = MergeStatus.UNKNOWN
    remote_url: str = ""  # of `origin`, or else the first remote, without credentials
    last_moved: float = 0
    worktrees: tuple[str, ...] = ()
    borrows_from: tuple[str, ...] = ()  # object folders, by real path, that its `alternates` lead to

    @property
    def dirty(self) -> bool:
        return bool(self.staged or self.modified or self.untracked or self.hidden)

    @property
    def branch_label(self) -> str:
        return self.branch or (f"detached {self.commit[:7]}" if self.commit else "unknown")

    @property
    def repository(self) -> str:
        return self.common_dir.removesuffix("/.git")

    @property
    def may_be_cached(self) -> bool:
        """Whether it stays true while no file changes. A lock's process may end, and a failure may pass."""
        is_unknown = self.error or (self.linked and self.merged is None)
        return not (is_unknown or "pid" in (self.lock or "").lower())


class KeptCheckout(NamedTuple):
    """Git's answer, which holds for as long as the stamp of all that it rests on stays the same."""

    asked: object
    stamp: int
    sources: tuple[str, ...]  # what it rests on, besides the checkout and its repository
    state: GitState
