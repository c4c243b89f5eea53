"""The facts about one scan unit: the paths that a walk measured in it, and what git said of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from os import stat_result

from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.unproven import ALL_PROVEN, Unproven
from hygiene_tui.core.paths import matches_parts, relative
from hygiene_tui.core.roots import Root
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.sizes import WalkedSizes
from hygiene_tui.core.tools.ecosystem import Rule

Identity = tuple[int, int]  # device and inode


def identity_of(info: stat_result) -> Identity:
    return info.st_dev, info.st_ino


class PathRole(StrEnum):
    """Why a walk measured a path on its own."""

    TOP = "top"
    CHECKOUT = "checkout"
    SCRATCH = "scratch"
    LOG = "log"
    RUN = "run"  # the scratch folder of a `hygiene run`
    TEST_OUTPUT = "test-output"  # the temp folder of a past test run
    UNFINISHED_PACK = "unfinished-pack"
    EVIDENCE = "evidence"  # and its evidence folder
    UNFINISHED_REMOVAL = "unfinished-removal"  # what an interrupted purge had renamed


class Hazard(StrEnum):
    """Something seen in a walk that may stand in the way of deleting."""

    UNREADABLE = "unreadable"
    FOREIGN = "foreign"
    MOUNT = "mount"
    OTHER_VCS = "other-vcs"


@dataclass(frozen=True, slots=True, kw_only=True)
class MeasuredPath:
    """A file, or a folder with everything in it."""

    path: str
    role: PathRole
    rule: Rule | None = None
    identity: Identity = (0, 0)
    is_folder: bool = False
    size: int = 0  # allocated bytes, each inode once, as `du`
    linked: int = 0  # of those, the bytes that a hard link elsewhere also holds
    hard_links: bytes = field(default=b"", repr=False)  # a listing of those: see `core/hard_links.py`
    files: int = 0
    folders: int = 0
    fingerprint: int = 0  # changes with any write, rename or deletion in it, even one that keeps the mtimes
    newest: float = 0
    newest_file: float = 0
    changed: float = 0  # a file's ctime
    arrived: float = 0  # when it was moved or copied into its root, if that is known
    way_back: str | None = None
    lockfile: str = ""
    recipes: tuple[Recipe, ...] = ()  # for it, or for the environments in it; only a recheck reads them
    unproven: Unproven = ALL_PROVEN  # without the parts inside it
    why_no_log: str = ""  # of a file in a `logs` root
    hazards: Mapping[Hazard, str] = field(default_factory=dict)  # the first example of each


@dataclass(frozen=True, slots=True, order=True)
class RecentFile:
    """The newest thing in one folder."""

    mtime: float
    folder: str
    path: str
    size: int
    in_scratch: bool


@dataclass(frozen=True, slots=True)
class Tree:
    """The result of one walk: its top, the parts that were measured on their own, and what was noted."""

    top: MeasuredPath
    parts: tuple[MeasuredPath, ...] = ()
    protected: tuple[str, ...] = ()  # folders with a keep marker, and matches of `protect`
    recent: tuple[RecentFile, ...] = ()
    links: tuple[Link, ...] = ()
    other_checkouts: tuple[str, ...] = ()  # of Mercurial and the like
    maybe_tracked: tuple[str, ...] = ()  # scratch that the records of such a checkout name
    programs: tuple[str, ...] = ()  # folders of installed programs or plugins
    git_read_at: float = 0  # when git last wrote an index or FETCH_HEAD, which `newest` leaves out
    sizes: WalkedSizes = field(default=WalkedSizes(), compare=False, repr=False)
    missing: bool = False
    seconds: float = field(default=0, compare=False)  # the work that the walk took


@dataclass(frozen=True, slots=True)
class ScanUnit:
    """What is walked and judged in one go: a task, a temp child, a folder of logs."""

    root: Root
    path: str
    top_level_only: bool = False  # only the files that lie directly in a root

    @property
    def review_reason(self) -> str:
        """Why nothing in it may go unattended, if that is so."""
        root = self.root
        if root.behaviour.goes_whole and root.pattern and not self.is_named_by_pattern:
            return "no session's id names it, so it may be a person's; it goes only if you mark it"
        return root.review_reason

    @property
    def is_named_by_pattern(self) -> bool:
        return matches_parts(relative(self.path, self.root.path), self.root.pattern)

    @property
    def has_matched_files(self) -> bool:
        """Whether these are the files that a root's `match` names, each a candidate."""
        return (
            self.top_level_only
            and bool(self.root.match)
            and (self.root.behaviour.goes_whole or self.root.behaviour.holds_logs)
        )


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What the folders above a scan unit say about it."""

    other_checkout: str = ""
    in_evidence: bool = False


@dataclass(frozen=True, slots=True)
class UnitFacts:
    """All that was read about one scan unit. Judging it needs only these and a `World`."""

    scan_unit: ScanUnit
    tree: Tree
    git: Mapping[str, GitState] = field(default_factory=dict)  # its checkouts, and the one around it
    by_kind: Mapping[str, object] = field(default_factory=dict)  # what each kind read for itself
    around: Surroundings = Surroundings()
    links: tuple[Link, ...] = ()  # those that start in it
    seconds: float = field(default=0, compare=False)  # that git and the kinds took, beyond the walk
