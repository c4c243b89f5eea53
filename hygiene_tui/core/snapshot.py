"""The result of a scan: a `Snapshot`, with the tasks, items and worktrees that were found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.processes import Use, Uses
from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.space import HeldOpen, StoppedWriter, Volume, Writer
from hygiene_tui.core.facts.usage import DiskChange, DiskUsage
from hygiene_tui.core.facts.walk import MeasuredPath, ScanUnit
from hygiene_tui.core.facts.world import AgentActivity, OwnRecords, World
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Objection, Verdict, reason_of, verdict_of
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.roots import Root
from hygiene_tui.core.sizes import WalkedSizes
from hygiene_tui.core.units import DAY


@dataclass(frozen=True, slots=True)
class Listing:
    """The roots as they are now, and their scan units. Nothing has been walked."""

    roots: tuple[Root, ...] = ()
    scan_units: tuple[ScanUnit, ...] = ()
    records: OwnRecords = field(default_factory=OwnRecords)
    mounts: Mounts = field(default_factory=lambda: Mounts({}))
    agents: AgentActivity = field(default_factory=AgentActivity)
    warnings: tuple[str, ...] = ()

    def world(self, now: float, uses: Uses) -> World:
        return World(now, uses, self.mounts, self.records, self.agents)


@dataclass(frozen=True, slots=True)
class Task:
    """A folder that is listed with its size and age, such as a child of a `tasks` root."""

    path: str
    scan_unit: ScanUnit
    size: int
    scratch: int
    files: int
    newest: float
    expires: float | None = None
    users: tuple[Use, ...] = ()
    risk: str = ""
    problem: str = ""  # why the figures may be short
    checkouts: tuple[GitState, ...] = ()
    measured: MeasuredPath | None = field(default=None, repr=False)  # with any task that lies in it
    owner: str = ""  # set if it stands for one project's part of a folder, or is only remembered
    without_git: bool = False  # a project of its own in a `repos` root

    @property
    def is_whole_folder(self) -> bool:
        """False if it stands for only some of a folder's files."""
        root = self.scan_unit.root
        return not (self.scan_unit.top_level_only or (root.pattern and root.behaviour.holds_logs))

    @property
    def key(self) -> str:
        return f"{self.path}\0{self.scan_unit.top_level_only}\0{self.scan_unit.root.pattern}\0{self.owner}"


@dataclass(frozen=True, slots=True)
class Worktree:
    """A row of the table of worktrees."""

    git: GitState
    size: int
    newest: float
    stale: bool
    objections: tuple[Objection, ...]
    why_it_may_go: str = ""
    measured: MeasuredPath | None = field(default=None, repr=False)

    @property
    def path(self) -> str:
        return self.git.path

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.objections)

    @property
    def reason(self) -> str:
        return reason_of(self.objections) or self.why_it_may_go


@dataclass(frozen=True, slots=True)
class Budget:
    """How a root stands against its `max_size`."""

    path: str  # of its root
    size: int
    limit: int
    after: int  # the size once all that has expired has gone

    @property
    def can_be_met(self) -> bool:
        return self.after <= self.limit


@dataclass(frozen=True, slots=True)
class ScanResult:
    """The tasks, candidates and worktrees that a scan of the roots found."""

    tasks: tuple[Task, ...] = ()
    items: tuple[Item, ...] = ()
    worktrees: tuple[Worktree, ...] = ()
    links: tuple[Link, ...] = ()  # until the results of all scan units are combined
    worked_in: Mapping[str, str] = field(default_factory=dict)  # the folder of each agent session, by its id
    budgets: tuple[Budget, ...] = ()
    walks: Mapping[str, WalkedSizes] = field(default_factory=dict, repr=False)  # by scan unit
    sizes: Mapping[str, int] = field(default_factory=dict)  # of each task and worktree, in the tree of sizes


@dataclass(frozen=True, slots=True)
class Growth:
    change: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that a command or the dashboard shows at one moment."""

    now: float
    roots: tuple[Root, ...] = ()
    volumes: tuple[Volume, ...] = ()
    found: ScanResult = ScanResult()
    usage: tuple[DiskUsage, ...] = ()  # at most one for each volume
    held_open: tuple[HeldOpen, ...] = ()
    writers: tuple[Writer, ...] = ()
    sessions: tuple[Session, ...] = ()
    warnings: tuple[str, ...] = ()
    progress: tuple[int, int] | None = None  # scan units done and due, while a scan runs
    remembered: frozenset[str] = frozenset()  # the paths of rows from the last visit, not yet confirmed
    period: float = DAY  # over which growth is wanted
    is_rescanning: bool = False  # df has moved by much that no scan has seen yet
    stopped_writers: tuple[StoppedWriter, ...] = ()
    past_sessions: tuple[Session, ...] = ()
    memory: int = 0  # the machine's
    guarded: tuple[float, int, int] = (0, 0, 0)  # when the guard last deleted, the bytes freed, and the items
    hint: str = ""  # for the dashboard to say once
    mounts: Mounts | None = field(default=None, compare=False, repr=False)
    world: World = field(default=World(0), compare=False, repr=False)  # in which a command's scan was judged

    def disk_of(self, path: str) -> str:
        """Return the mount point of the filesystem that holds the path."""
        if self.mounts:
            return self.mounts.filesystem(path).path
        return PathSet(volume.mount for volume in self.volumes).above(path) or ""

    def usage_of(self, volume: Volume) -> DiskUsage | None:
        return next((usage for usage in self.usage if usage.scan.mount == volume.mount), None)

    @property
    def since(self) -> float | None:
        """The time of the scan that the worst disk is compared with."""
        changes = (usage.change for volume in self.volumes if (usage := self.usage_of(volume)))
        return next((change.since for change in changes if change), None)

    def growth(self, amount_in: Callable[[DiskChange], int | None]) -> Growth | None:
        """Return the sum of an amount over all disks; None if it is nothing, or is not known."""
        changes = (usage.change for usage in self.usage if usage.change)
        found = [(amount, change.since) for change in changes if (amount := amount_in(change))]
        if not found:
            return None
        return Growth(sum(amount for amount, _ in found), self.now - min(since for _, since in found))

    def growth_of_path(self, path: str) -> Growth | None:
        return self.growth(lambda change: change.by_path.get(path))

    def growth_of_task(self, task: Task) -> Growth | None:
        return self.growth(lambda change: change.by_task.get(task.key))
