"""A shelf: the saved part of a folder that was removed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hygiene_tui.core.paths import join, parent
from hygiene_tui.core.saving import Recipe

PINS = "refs/hygiene/shelves/"


@dataclass(frozen=True, slots=True, kw_only=True)
class Shelf:
    id: str
    folder: str  # where it is stored
    path: str  # what was removed
    created: float
    whole: bool  # all the work in a worktree, by `shelve`; otherwise what a purge could not prove
    git_dir: str = ""  # of a worktree: the git folder that it shared with its repository
    remote: str = ""  # of a clone
    branch: str | None = None
    commit: str = ""
    left_out: tuple[str, ...] = ()  # scratch, relative to `path`, which itself is the empty name
    files: int = 0  # those whose content it holds
    size: int = 0
    is_file: bool = False  # what was removed was no folder
    twin: str = ""  # the checkout that has its `copies`
    clones: int = 0
    recipes: tuple[Recipe, ...] = ()

    @property
    def top(self) -> str:
        """The folder that its names are relative to."""
        return parent(self.path) if self.is_file else self.path

    def path_of(self, name: str) -> str:
        return join(self.top, name) if name else self.path

    def pack(self, clone: "SavedCheckout") -> str:
        return f"{self.folder}/{clone.pack}.pack"

    @property
    def archive(self) -> str:
        return f"{self.folder}/files.tar.gz"

    @property
    def pins(self) -> str:
        """The start of the names of the refs that keep its commits from `git gc`."""
        return f"{PINS}{self.id}/"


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


@dataclass(frozen=True, slots=True, kw_only=True)
class SavedCheckout:
    """A clean worktree or clone, as far as its commit does not describe it."""

    name: str = ""  # relative; empty for the top folder
    git_dir: str = ""  # of a worktree; the fields after `settings` are a clone's
    branch: str | None = None
    commit: str = ""
    refs: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] | None = None  # the text of files in its git folder; None if not recorded
    remote: str = ""
    origin: str = ""  # the remote's name
    config: tuple[tuple[str, str], ...] = ()
    base: str = ""  # the commit of the remote's default branch, which is trusted to stay there
    packed: tuple[str, ...] = ()  # the tips whose history since `base` is in the pack
    pack: str = ""  # that file's SHA-256
    is_submodule: bool = False


@dataclass(frozen=True, slots=True)
class ShelfContents:
    entries: tuple[ShelfEntry, ...]  # each folder before what it holds
    state: WorktreeState
    staged: tuple[str, ...] = ()  # the blobs of the index that the commit lacks; they are in the archive
    copies: Mapping[str, str] = field(default_factory=dict)  # the files that the twin had too, with SHA-256
    checkouts: tuple[SavedCheckout, ...] = ()  # each before those in it; none for a `whole` shelf
