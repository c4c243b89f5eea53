"""The values that describe a way back: a recipe, what is to be saved of an item, and the shelf that holds it.

`Recipe` and `Shelf` are stored as JSON under their field names, which therefore cannot change.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hygiene_tui.core.paths import join, parent
from hygiene_tui.core.units import MB

LEAST_LIMIT = 10 * MB  # a shelf may take this much unasked
PINS = "refs/hygiene/shelves/"


@dataclass(frozen=True, slots=True)
class Recipe:
    """The commands that make a scratch folder again, as read from the folder itself."""

    path: str  # what they make
    folder: str  # where they run
    commands: tuple[tuple[str, ...], ...]  # in order, and through no shell
    records: tuple[str, ...] = ()  # globs below `path`: the files in which the tool describes its work
    inputs: tuple[str, ...] = ()  # the files and folders on this machine that the commands read
    fallback: tuple[tuple[str, ...], ...] = ()  # the commands to try if one of the first fails
    is_empty: bool = False  # the folder had nothing installed, as when only its saved files were back
    # The version of each installed package, and an empty string for each file that a build or a script made.
    # It is long, so only a shelf's contents store it.
    packages: Mapping[str, str] = field(default_factory=dict, compare=False)
    tool: str = ""  # the Node manager, or python, conda, cargo, cmake or meson
    version: str = ""  # the manager's major version, if it is known
    top: str = ""  # the folder that names are relative to, if `path` is only a part of it
    # The package that each of these words in the commands asks for. Any of them can be left out.
    requests: Mapping[str, str] = field(default_factory=dict, compare=False)
    lock_sha256: str = ""  # of the manager's lockfile


@dataclass(frozen=True, slots=True, kw_only=True)
class Saving:
    """The part of an item that is not proven to come back. Only a recheck fills in the paths and recipes."""

    size: int = 0  # what is saved, before compression
    on_its_disk: bool = True  # the shelf takes room where the item was
    lost: int = 0  # bytes that are neither proven nor saved
    unchecked: int = 0  # bytes of packages that are neither checked for edits nor saved
    paths: tuple[str, ...] = ()  # the files and links to save, and folders to save with all that is in them
    scratch: tuple[str, ...] = ()  # folders of which only the `paths` that lie in them are saved
    spare: tuple[str, ...] = ()  # files that only a local copy proves: they are saved too, if there is room
    sources: tuple[str, ...] = ()  # the wheels and tarballs on this machine that its packages came from
    expires: bool = False  # it was declared temporary, and so is its shelf
    recipes: tuple[Recipe, ...] = ()
    reduced: "Saving | None" = None  # what is saved if a person declines a checkout's big ignored files
    only_records: bool = False  # all of it is proven, but for its tool's own records, which are saved
    declined: bool = False  # this is such a reduced saving

    @property
    def cost(self) -> int:
        """The bytes that the item's own disk does not get back."""
        return self.size if self.on_its_disk else 0


NOTHING_TO_SAVE = Saving()


@dataclass(frozen=True, slots=True, kw_only=True)
class Shelf:
    """The saved part of something that was removed."""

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
    twin: str = ""  # only on old shelves: the checkout whose duplicate files were relied on, and not saved
    clones: int = 0  # how many it records
    needs: tuple[str, ...] = ()  # the wheels and tarballs that must stay, as their packages were not saved
    expires: bool = False  # it is of declared temp
    recipes: tuple[Recipe, ...] = ()

    @property
    def top(self) -> str:
        """The folder that its names are relative to."""
        return parent(self.path) if self.is_file else self.path

    @property
    def needed_paths(self) -> tuple[str, ...]:
        """What it cannot come back without."""
        return (*self.needs, self.git_dir) if self.whole else self.needs

    def path_of(self, name: str) -> str:
        return join(self.top, name) if name else self.path

    def pack(self, sha256: str) -> str:
        return f"{self.folder}/{sha256}.pack"

    @property
    def archive(self) -> str:
        return f"{self.folder}/files.tar.gz"

    @property
    def pins(self) -> str:
        """The start of the names of the refs that keep its commits from `git gc`."""
        return f"{PINS}{self.id}/"
