"""What to look at, and by which limits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from hygiene_tui.core.tools.ecosystem import Proof, Rule
from hygiene_tui.core.tools.installs import OLD_VERSION
from hygiene_tui.core.units import DAY, HOUR


class RootKind(StrEnum):
    """In order of strictness: a path that is given two kinds gets the earlier."""

    REPOS = "repos"
    TASKS = "tasks"
    LOGS = "logs"
    TEMP = "temp"
    TOOL = "tool"  # an agent's home: measured, and kept but for its build output
    WORKTREE = "worktree"  # one worktree outside every root
    CACHE = "cache"  # a package manager's cache, or with a pattern each of its children
    SERVICE = "service"  # no folder: a kind asks another program what it holds


DECLARABLE = (RootKind.TASKS, RootKind.TEMP, RootKind.LOGS, RootKind.REPOS)
DEFAULT_LIMITS = {
    RootKind.TASKS: 7 * DAY,
    RootKind.TEMP: 2 * DAY,
    RootKind.LOGS: 30 * DAY,
    RootKind.REPOS: 7 * DAY,
}
_WORKTREE_LIMIT, _CONTAINER_LIMIT = 14 * DAY, 7 * DAY


class Origin(StrEnum):
    DECLARED = "declared"  # in the configuration, or as an argument
    AGENT = "agent"  # an agent tool's folder
    TOOL = "tool"  # another tool's folder, or one of our own
    FOUND = "found"  # nobody named it


class Ownership(StrEnum):
    OWNED = "owned"
    WATCHED = "watched"  # only looked at: it does not object to the items of roots inside it


class RootContents(StrEnum):
    """What a root holds, where its kind does not say enough."""

    USUAL = "usual"
    ONE_TASK = "one task"
    ANYTHING = "anything"  # only the children that are checkouts or scratch count
    TRANSCRIPTS = "transcripts"
    LEAKS = "leaks"  # what a tool failed to clean up
    TEST_RUNS = "test runs"


@dataclass(frozen=True, slots=True)
class Root:
    """A folder that hygiene looks at, and how its contents are judged."""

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
    doubt: str = ""  # if set, why nothing here may go unattended
    proof: Proof | None = None  # for each scan unit as a whole, where no declaration stands in for one

    def __hash__(self) -> int:
        return hash(self.path)  # quicker than every field, and each scan unit is looked up by its root

    @property
    def watched(self) -> bool:
        return self.ownership is Ownership.WATCHED

    @property
    def is_partial(self) -> bool:
        """Whether it takes in only some of what is in its folder."""
        return bool(self.pattern or self.match or self.holds is RootContents.ANYTHING)

    @property
    def is_shared(self) -> bool:
        """Whether a person named a folder that holds everything, such as the home folder."""
        return self.watched and self.origin is Origin.DECLARED

    @property
    def is_declared_tasks(self) -> bool:
        """Whether a person declared it a `tasks` root, which lets some scratch go unproven."""
        return self.kind is RootKind.TASKS and self.origin is Origin.DECLARED and not self.watched

    @property
    def holds_versions(self) -> bool:
        """Whether it was found by its shape. The walk of an agent's home leaves these versions out."""
        return self.kind is RootKind.CACHE and self.preset == OLD_VERSION.name

    @property
    def purges_archives(self) -> bool:
        """Whether big archives count as scratch. Nobody can say so of a shared folder."""
        return self.archives and not self.watched


def found_root(path: str, kind: RootKind, doubt: str, holds: RootContents = RootContents.USUAL) -> Root:
    return Root(path, kind, Origin.FOUND, Ownership.WATCHED, holds, doubt=doubt)


def tool_root(path: str, kind: RootKind, name: str) -> Root:
    """Return a tool's folder, watched so that a declared root around it can still object."""
    return Root(path, kind, Origin.TOOL, Ownership.WATCHED, preset=name)


def runs_root(path: str, holds: RootContents = RootContents.USUAL) -> Root:
    return Root(path, origin=Origin.TOOL, holds=holds, preset="hygiene run")


@dataclass(frozen=True, slots=True)
class Places:
    """The folders that the environment gives us."""

    home: str
    config: str
    state: str
    runs: str
    temp: str
    cache: str
    cwd: str
    env: Mapping[str, str] = field(repr=False, compare=False)

    @property
    def config_file(self) -> str:
        return f"{self.config}/config.toml"


@dataclass(frozen=True, slots=True)
class Config:
    roots: tuple[Root, ...] = ()
    protect: tuple[str, ...] = ()
    low: int | None = None
    critical: int | None = None
    extra_rules: tuple[Rule, ...] = ()
    worktree_age: float | None = None  # None: the default
    merged_worktree_age: float | None = None  # None: a merged worktree waits like any other
    cache_age: float | None = None  # None: caches are never deleted unattended
    presets: bool = True
    skipped_presets: tuple[str, ...] = ()
    purge_transcripts: bool = False
    containers: bool | None = None  # None: off, but nobody has said so
    container_age: float | None = None  # None: the default
    alert_command: tuple[str, ...] = ()
    alert_desktop: bool = True
    guard: bool = False
    guard_min_idle: float = HOUR
    variables: tuple[str, ...] = ()  # those that its paths depend on
    older_than: float | None = None  # `--older-than`, which replaces every limit
    for_guard: bool = False  # `guard_min_idle` replaces each limit that the person did not write

    def limit(self, root: Root) -> float:
        return self._in_force(own_limit(root), *self._ages_written_for(root))

    def worktree_limit(self, root: Root, merged: bool) -> float:
        usual = _WORKTREE_LIMIT if self.worktree_age is None else self.worktree_age
        if root.max_age is not None:
            # A `repos` root has no other limit to set. Elsewhere a short one is meant for scratch alone.
            usual = root.max_age if root.kind is RootKind.REPOS else max(root.max_age, usual)
        merged_age = self.merged_worktree_age if merged else None
        if merged_age is not None:
            usual = min(usual, merged_age)
        return self._in_force(usual, self.worktree_age, merged_age, *self._ages_written_for(root))

    def container_limit(self) -> float:
        usual = _CONTAINER_LIMIT if self.container_age is None else self.container_age
        return self._in_force(usual, self.container_age)

    def _in_force(self, usual: float, *written: float | None) -> float:
        """Return the limit for this command. `written` are the settings that bear on the `usual` one."""
        if self.older_than is not None:
            return self.older_than
        if self.for_guard and all(age is None for age in written):
            return self.guard_min_idle
        return usual

    def _ages_written_for(self, root: Root) -> Iterator[float | None]:
        yield root.max_age
        if self.for_guard:  # of two roots at one path, the one that is kept may be the one with no `max_age`
            yield from (other.max_age for other in self.roots if other.path == root.path)


def own_limit(root: Root) -> float:
    return (
        DEFAULT_LIMITS.get(root.kind, DEFAULT_LIMITS[RootKind.TASKS])
        if root.max_age is None
        else root.max_age
    )
