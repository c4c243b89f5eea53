"""What the probes found. The policy decides from these values alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from hygiene_tui.core.config import Root
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.rules import Rule

Identity = tuple[int, int]  # device and inode


class Role(StrEnum):
    """Why a walk measured a path on its own."""

    TOP = "top"
    CHECKOUT = "checkout"
    SCRATCH = "scratch"
    LOG = "log"
    RUN = "run"  # the scratch folder of a `hygiene run`
    LEFTOVER = "leftover"  # what an interrupted purge had renamed


class Note(StrEnum):
    """Something seen in a walk that may stand in the way of deleting."""

    UNREADABLE = "unreadable"
    FOREIGN = "foreign"
    MOUNT = "mount"
    KEY = "key"
    DUMP = "dump"
    STRANGER = "stranger"  # not made by the tool that made its folder
    OTHER_VCS = "other-vcs"


@dataclass(frozen=True, slots=True)
class Part:
    """A file, or a folder with everything in it."""

    path: str
    role: Role
    rule: Rule | None = None
    identity: Identity = (0, 0)
    is_folder: bool = False
    size: int = 0  # allocated bytes, each inode once, as `du`
    linked: int = 0  # of those, the bytes that a hard link elsewhere also holds
    files: int = 0
    newest: float = 0
    newest_file: float = 0
    notes: Mapping[Note, str] = field(default_factory=dict)  # the first example of each


@dataclass(frozen=True, slots=True, order=True)
class Recent:
    """The newest thing in one folder."""

    mtime: float
    folder: str
    path: str
    size: int
    in_scratch: bool


@dataclass(frozen=True, slots=True)
class Tree:
    top: Part
    parts: tuple[Part, ...] = ()
    protected: tuple[str, ...] = ()  # folders with a keep marker, and matches of `protect`
    recent: tuple[Recent, ...] = ()
    missing: bool = False
    seconds: float = field(default=0, compare=False)  # the work that the walk took


@dataclass(frozen=True, slots=True)
class Area:
    """What is walked and judged in one go: a task, a temp child, a folder of logs."""

    root: Root
    path: str
    loose: bool = False  # only the files that lie directly in a root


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

    @property
    def dirty(self) -> bool:
        return bool(self.staged or self.modified or self.untracked or self.hidden)

    @property
    def repository(self) -> str:
        return self.common_dir.removesuffix("/.git")


@dataclass(frozen=True, slots=True)
class Facts:
    area: Area
    tree: Tree
    git: Mapping[str, GitState] = field(default_factory=dict)  # checkouts in the area, and the one around it


@dataclass(frozen=True, slots=True)
class Use:
    """A process's hold on a path."""

    path: str
    pid: int
    name: str
    how: str  # "open in", "the working folder of", ...
    ours: bool = False  # this process, or one of its ancestors

    def __str__(self) -> str:
        return f"{self.how} {self.name}, pid {self.pid}"


class Uses:
    def __init__(self, uses: Iterable[Use] = (), error: str = "") -> None:
        self.error = error
        self.every = tuple(uses)
        self._by_path: dict[str, list[Use]] = {}
        for use in self.every:
            self._by_path.setdefault(use.path, []).append(use)
        self._paths = PathSet(self._by_path)

    def inside(self, folder: str) -> list[Use]:
        return [use for path in self._paths.below(folder) for use in self._by_path[path]]


@dataclass(frozen=True, slots=True)
class Leftover:
    """A deletion that the journal shows as begun and never finished."""

    path: str  # its old name
    trash: str  # its name while it is deleted
    identity: Identity
    begun: float
    parent_mtime_ns: int
    common_dirs: Mapping[str, str] = field(default_factory=dict)  # worktrees to unregister afterwards


class RunState(StrEnum):
    RUNNING = "running"
    ENDING = "ending"  # its own wrapper is cleaning up
    ABANDONED = "abandoned"
    KEPT = "kept"


@dataclass(frozen=True, slots=True)
class ProcessId:
    """A pid is reused; with its start it is not."""

    pid: int
    started: float


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    folder: str
    command: tuple[str, ...]
    user: str
    started: float
    boot: str
    wrapper: ProcessId
    scratch_inode: int
    processes: tuple[ProcessId, ...] = ()
    state: RunState = RunState.RUNNING

    @property
    def scratch(self) -> str:
        return f"{self.folder}/scratch"

    @property
    def evidence(self) -> str:
        return f"{self.folder}/evidence"


@dataclass(frozen=True, slots=True)
class Claims:
    """What our own records say about paths."""

    protected: tuple[str, ...] = ()
    leftovers: tuple[Leftover, ...] = ()
    runs: tuple[Run, ...] = ()
    own: tuple[str, ...] = ()  # our configuration and state
    error: str = ""  # the list of protected paths could not be read


@dataclass(frozen=True, slots=True)
class World:
    """The facts that all areas share."""

    now: float
    uses: Uses = field(default_factory=Uses)
    mounts: PathSet = field(default_factory=PathSet)
    claims: Claims = Claims()
