"""Roots, the folders that hygiene scans, and the table of how each kind of root behaves.

Other modules never compare a root's kind. They ask `root.behaviour`, or a property of `Root`.
"""

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from hygiene_tui.core.tools.ecosystem import Proof
from hygiene_tui.core.tools.installs import OLD_VERSION
from hygiene_tui.core.units import DAY


class RootKind(StrEnum):
    """In order of strictness: a path that is given two kinds gets the earlier."""

    REPOS = "repos"
    TASKS = "tasks"
    LOGS = "logs"
    TEMP = "temp"
    TOOL = "tool"
    WORKTREE = "worktree"
    CACHE = "cache"
    SERVICE = "service"


DECLARABLE = (RootKind.TASKS, RootKind.TEMP, RootKind.LOGS, RootKind.REPOS)  # in the configuration


class RootContents(StrEnum):
    """What a root holds, where its kind does not say enough. Only hygiene's own roots have one."""

    USUAL = "usual"
    ONE_TASK = "one task"
    ANYTHING = "anything"
    TRANSCRIPTS = "transcripts"
    LEAKS = "leaks"
    TEST_RUNS = "test runs"


class Split(Enum):
    """How a root divides into scan units."""

    WHOLE = auto()  # the root is one unit
    CHILD_FOLDERS = auto()  # one for each child folder, unless the root is itself a repository
    CHILDREN = auto()  # one for each file or folder in it that the root's pattern names
    RECOGNISED_CHILDREN = auto()  # one for each child folder that is a checkout or scratch


@dataclass(frozen=True, slots=True, kw_only=True)
class Behaviour:
    """One row of the table below. The defaults describe a folder in which only scratch is offered."""

    description: str  # one line, for the screen and the manual
    split: Split
    default_max_age: float = 7 * DAY

    # What the walk searches for
    finds_scratch: bool = True
    unit_may_be_scratch: bool = False  # a child of the root may itself be, say, a `node_modules`
    finds_references: bool = True  # its links, manifests and settings may name items elsewhere

    # What is offered for deletion, and how its age counts
    shows_tasks: bool = True  # it has rows in the table of tasks
    is_throwaway: bool = False  # nothing in it is meant to last, so even a `git status` counts as activity
    holds_tasks: bool = False  # its top-level files are a scan unit too, and `archives` applies
    holds_repositories: bool = False  # each checkout is a task, and each worktree has its own age
    holds_personal_projects: bool = False  # a worktree here may be a project's main working copy
    goes_whole: bool = False  # a scan unit is one item, whatever is in it
    holds_logs: bool = False  # each log file is an item
    ages_from_arrival: bool = False  # what was moved in is as old as its arrival, whatever its mtime
    is_agent_home: bool = False  # only build output is offered; a clone here may be a program in use
    is_cache: bool = False  # `kinds/caches` or `kinds/shelves` judges it
    is_service: bool = False  # it has no folder: another program says what it holds

    # What is saved before an item goes
    is_declared_temporary: bool = False  # big unproven files may go unsaved, and its shelves expire
    saves_clones: bool = True

    # Special contents
    is_one_task: bool = False  # it belongs to one run or session, and may go with a folder around it
    holds_transcripts: bool = False  # its logs are evidence, and no plan selects them
    holds_leaks: bool = False  # a tool failed to clean these up, and fetches them again
    holds_test_runs: bool = False  # each scan unit is the temp folder of one test run


_TASKS = Behaviour(
    description="scratch in each child folder goes after 7 d; evidence stays",
    split=Split.CHILD_FOLDERS,
    unit_may_be_scratch=True,
    is_throwaway=True,
    holds_tasks=True,
)
_TEMP = Behaviour(
    description="each child goes WHOLE after 2 d",
    split=Split.CHILDREN,
    default_max_age=2 * DAY,
    is_throwaway=True,
    goes_whole=True,
    ages_from_arrival=True,
    is_declared_temporary=True,
)
_LOGS = Behaviour(
    description="every log file goes after 30 d",
    split=Split.WHOLE,
    default_max_age=30 * DAY,
    finds_scratch=False,
    finds_references=False,
    holds_logs=True,
    ages_from_arrival=True,
)
BEHAVIOURS = {
    RootKind.TASKS: _TASKS,
    RootKind.TEMP: _TEMP,
    RootKind.LOGS: _LOGS,
    RootKind.REPOS: Behaviour(
        description="only clean worktrees go, after 14 d; branches stay",
        split=Split.CHILD_FOLDERS,
        unit_may_be_scratch=True,
        holds_repositories=True,
        holds_personal_projects=True,
    ),
    RootKind.TOOL: Behaviour(
        description="an agent's home: measured, and kept but for its build output",
        split=Split.WHOLE,
        finds_references=False,
        is_agent_home=True,
    ),
    RootKind.WORKTREE: Behaviour(
        description="one worktree outside every other root",
        split=Split.WHOLE,
        shows_tasks=False,
        holds_personal_projects=True,
    ),
    RootKind.CACHE: Behaviour(
        description="a package manager's cache, a folder of old versions, or the shelves",
        split=Split.WHOLE,  # or by its pattern: see `Root.split`
        finds_scratch=False,
        finds_references=False,
        is_cache=True,
    ),
    RootKind.SERVICE: Behaviour(
        description="a container engine, which is asked what it holds",
        split=Split.WHOLE,
        finds_scratch=False,
        finds_references=False,
        shows_tasks=False,
        is_service=True,
    ),
}
_WITH_SPECIAL_CONTENTS = {
    (RootKind.TASKS, RootContents.ONE_TASK): replace(
        _TASKS, description="the folder of one run or session", split=Split.WHOLE, is_one_task=True
    ),
    (RootKind.TASKS, RootContents.ANYTHING): replace(
        _TASKS,
        description="the shared temp folder, where only checkouts and scratch count",
        split=Split.RECOGNISED_CHILDREN,
    ),
    (RootKind.LOGS, RootContents.TRANSCRIPTS): replace(
        _LOGS, description="an agent's transcripts", holds_transcripts=True
    ),
    (RootKind.TEMP, RootContents.ONE_TASK): replace(
        _TEMP, description="an agent's cache", is_declared_temporary=False, is_one_task=True
    ),
    (RootKind.TEMP, RootContents.LEAKS): replace(
        _TEMP,
        description="what an agent failed to clean up",
        is_declared_temporary=False,
        saves_clones=False,
        holds_leaks=True,
    ),
    (RootKind.TEMP, RootContents.TEST_RUNS): replace(
        _TEMP, description="pytest's past runs", is_declared_temporary=False, holds_test_runs=True
    ),
}


class Origin(StrEnum):
    DECLARED = "declared"  # in the configuration, or as an argument
    AGENT = "agent"  # an agent tool's folder
    TOOL = "tool"  # another tool's folder, or one of our own
    FOUND = "found"  # nobody named it


class Ownership(StrEnum):
    OWNED = "owned"
    WATCHED = "watched"  # only scanned: it does not object to the items of roots inside it


@dataclass(frozen=True, slots=True)
class Root:
    """A folder that hygiene scans, and how its contents are judged."""

    path: str
    kind: RootKind = RootKind.TASKS
    origin: Origin = Origin.DECLARED
    ownership: Ownership = Ownership.OWNED
    holds: RootContents = RootContents.USUAL
    max_age: float | None = None
    max_size: int | None = None  # its budget
    pattern: str = ""  # an allow-list: only the units that match it
    match: tuple[str, ...] = ()  # from the configuration: only the children with these names
    archives: bool = False  # from the configuration: big archives may go unattended
    preset: str = ""  # a tool's folder has a name, such as "Claude Code debug logs"
    review_reason: str = ""  # if set, why nothing here may go unattended
    proof: Proof | None = None  # for each scan unit as a whole, where no declaration stands in for one

    def __hash__(self) -> int:
        return hash(self.path)  # quicker than every field, and each scan unit is looked up by its root

    @property
    def behaviour(self) -> Behaviour:
        if self.holds is RootContents.USUAL:
            return BEHAVIOURS[self.kind]
        return _WITH_SPECIAL_CONTENTS[self.kind, self.holds]

    @property
    def split(self) -> Split:
        if self.behaviour.is_cache and self.pattern:
            return Split.CHILDREN
        return self.behaviour.split

    @property
    def age_limit(self) -> float:
        """How long its items must be idle, unless a command says otherwise."""
        return self.behaviour.default_max_age if self.max_age is None else self.max_age

    @property
    def watched(self) -> bool:
        return self.ownership is Ownership.WATCHED

    @property
    def is_shared_temp(self) -> bool:
        """Whether it is the system's temp folder, of which only the recognised children count."""
        return self.split is Split.RECOGNISED_CHILDREN

    @property
    def is_partial(self) -> bool:
        """Whether it takes in only some of what is in its folder."""
        return bool(self.pattern or self.match or self.is_shared_temp)

    @property
    def is_shared(self) -> bool:
        """Whether a person named a folder that holds everything, such as the home folder."""
        return self.watched and self.origin is Origin.DECLARED

    @property
    def is_declared_tasks(self) -> bool:
        """Whether a person declared it a `tasks` root, which lets some scratch go unproven."""
        return self.behaviour.holds_tasks and self.origin is Origin.DECLARED and not self.watched

    @property
    def is_agent_data(self) -> bool:
        """Whether it holds an agent's own files. The worktrees that an agent makes are a project's."""
        return self.origin is Origin.AGENT and not self.behaviour.holds_repositories

    @property
    def holds_versions(self) -> bool:
        """Whether it is a folder of a program's versions. The walk of an agent's home leaves those out."""
        return self.behaviour.is_cache and self.preset == OLD_VERSION.name

    @property
    def purges_archives(self) -> bool:
        """Whether big archives count as scratch. Nobody can say so of a shared folder."""
        return self.archives and not self.watched


def with_stricter_kind(first: Root, second: Root) -> Root:
    """Return the root whose kind deletes less, or the first if their kinds are the same."""
    return min(first, second, key=lambda root: list(RootKind).index(root.kind))


def found_root(
    path: str, kind: RootKind, review_reason: str, holds: RootContents = RootContents.USUAL
) -> Root:
    """Return a root that nobody declared, so nothing in it goes unattended."""
    return Root(path, kind, Origin.FOUND, Ownership.WATCHED, holds, review_reason=review_reason)


def tool_root(path: str, kind: RootKind, name: str) -> Root:
    """Return a tool's folder, watched so that a declared root around it can still object."""
    return Root(path, kind, Origin.TOOL, Ownership.WATCHED, preset=name)


def runs_root(path: str, holds: RootContents = RootContents.USUAL) -> Root:
    return Root(path, origin=Origin.TOOL, holds=holds, preset="hygiene run")
