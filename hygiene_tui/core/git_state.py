"""What git says about one checkout."""

from dataclasses import dataclass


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
    hidden: tuple[str, ...] = ()  # edits that `git status` does not show
    ignored: tuple[str, ...] = ()  # unless the main checkout has the same
    tracked: frozenset[str] = frozenset()  # of the paths asked about, those with tracked files
    submodules: tuple[str, ...] = ()
    filtered: str = ""  # a file that differs from its commit by what a filter does
    operation: str = ""
    lock: str | None = None
    stashes: int = 0
    unpushed: int = 0
    only_here: int = 0  # commits that no branch, tag or remote holds
    left_behind: int = 0  # commits that only the reflog holds
    last_moved: float = 0
    worktrees: tuple[str, ...] = ()
    borrows_from: tuple[str, ...] = ()  # the object folders that its `alternates` file names

    @property
    def dirty(self) -> bool:
        return bool(self.staged or self.modified or self.untracked or self.hidden)

    @property
    def repository(self) -> str:
        return self.common_dir.removesuffix("/.git")
