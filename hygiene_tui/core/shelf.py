"""A shelf: the saved part of a folder that was removed."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True, kw_only=True)
class Shelf:
    id: str
    folder: str  # where it is stored
    path: str  # what was removed
    created: float
    whole: bool  # all the work in a worktree; otherwise only the files that git ignored
    git_dir: str = ""  # of a worktree: the git folder that it shared with its repository
    remote: str = ""  # of a clone
    branch: str | None = None
    commit: str = ""
    left_out: tuple[str, ...] = ()  # scratch, relative to `path`
    files: int = 0  # those whose content it holds
    size: int = 0

    @property
    def archive(self) -> str:
        return f"{self.folder}/files.tar.gz"

    @property
    def pins(self) -> str:
        """The start of the names of the refs that keep its commits from `git gc`."""
        return f"refs/hygiene/shelves/{self.id}/"


@dataclass(frozen=True, slots=True)
class ShelfEntry:
    """A folder, file, link or FIFO. A file's content is in the commit (`blob`) or the archive (`sha256`)."""

    name: str  # relative; empty for the top folder
    mode: int  # as `st_mode`, with the type
    mtime_ns: int
    blob: str = ""
    sha256: str = ""
    target: str = ""  # of a link


@dataclass(frozen=True, slots=True, kw_only=True)
class IndexEntry:
    name: str
    mode: str
    blob: str
    stage: int
    assume_unchanged: bool = False
    skip_worktree: bool = False
    intent_to_add: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class WorktreeState:
    """What git keeps for one worktree alone, and removes with it."""

    branch: str | None = None
    commit: str = ""
    index: tuple[IndexEntry, ...] = ()
    refs: Mapping[str, str] = field(default_factory=dict)  # under refs/worktree
    settings: Mapping[str, str] = field(default_factory=dict)  # the text of files in its own git folder


@dataclass(frozen=True, slots=True)
class ShelfContents:
    entries: tuple[ShelfEntry, ...]  # each folder before what it holds
    state: WorktreeState
    staged: tuple[str, ...] = ()  # the blobs of the index that the commit lacks; they are in the archive
