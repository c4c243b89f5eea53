"""The facts that every part of a scan shares: the time, processes, mounts and our own records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.processes import Uses
from hygiene_tui.core.facts.references import FailedProbe
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.core.facts.walk import Identity
from hygiene_tui.core.paths import PathSet, name_of
from hygiene_tui.core.roots import Root
from hygiene_tui.core.saving import Shelf
from hygiene_tui.core.tools.agents import SUBAGENTS


@dataclass(frozen=True, slots=True)
class UnfinishedRemoval:
    """A deletion that the journal shows as begun and never finished."""

    path: str  # its old name
    trash: str  # its name while it is deleted
    identity: Identity
    begun: float
    parent_mtime_ns: int
    common_dirs: Mapping[str, str] = field(default_factory=dict)  # worktrees to unregister afterwards


@dataclass(frozen=True, slots=True)
class OwnRecords:
    """What our own records say about paths."""

    protected: tuple[str, ...] = ()
    unfinished_removals: tuple[UnfinishedRemoval, ...] = ()
    runs: tuple[Run, ...] = ()
    own: tuple[str, ...] = ()  # our state, which holds the shelves, and then our configuration
    shelves: tuple[Shelf, ...] = ()  # those that need a repository, a wheel or a tarball to stay
    error: str = ""  # the list of protected paths could not be read
    failed: tuple[FailedProbe, ...] = ()  # when the roots were last listed


@dataclass(frozen=True, slots=True)
class Visit:
    """An agent's session worked in a folder."""

    folder: str
    time: float
    tool: str
    session: str = ""


class AgentActivity:
    """What the agent tools' processes and transcripts say. Both mappings are by session id."""

    def __init__(
        self,
        live: Mapping[str, str] = {},
        written: Mapping[str, float] = {},
        visits: Sequence[Visit] = (),
        failed: Iterable[FailedProbe] = (),
        resumable: Iterable[str] = (),
    ) -> None:
        self.failed = tuple(failed)
        self.resumable = frozenset(resumable)  # the sessions that have a transcript of their own
        self.live = live  # what shows that it is alive
        self.written = written  # when its transcript last was
        self.folders = {
            visit.session: visit.folder for visit in sorted(visits, key=lambda visit: visit.folder)
        }
        self._latest = {visit.folder: visit for visit in sorted(visits, key=lambda visit: visit.time)}
        self._folders = PathSet(self._latest)
        self._sessions: dict[str, set[str]] = {}
        for visit in visits:
            self._sessions.setdefault(visit.folder, set()).add(visit.session)

    def attended(self, folder: str, also_live: Iterable[str]) -> Iterator[str]:
        """Yield where in the folder a live session works. A waiting one may have no process there."""
        if visited := self._folders.below(folder):
            live = {*self.live, *also_live}
            yield from (path for path in visited if not live.isdisjoint(self._sessions[path]))

    def visits_to(self, folder: str) -> list[Visit]:
        return [self._latest[path] for path in self._folders.below(folder)]


def session_id(path: str) -> str:
    """Return the session that a temp folder, a debug log or a transcript would be named after."""
    stem = name_of(path).partition(".")[0]
    return stem[-36:] if stem.startswith("rollout-") else stem


def parent_session(path: str) -> str:
    """Return the session whose sub-agent wrote the transcript, or nothing for any other."""
    folder, _, _ = path.rpartition(SUBAGENTS)
    return name_of(folder) if folder else ""


@dataclass(frozen=True, slots=True)
class AgeLimit:
    """How long one scan or removal wants an item to have been idle, if not as long as is configured."""

    older_than: float | None = None  # seconds; it replaces every configured limit
    for_guard: bool = False  # `guard_min_idle` replaces each limit that the person did not write
    declared_roots: tuple[Root, ...] = ()  # for the guard: the configuration's, with their real paths


AS_CONFIGURED = AgeLimit()
ANY_AGE = AgeLimit(older_than=0)


@dataclass(frozen=True, slots=True)
class World:
    """The facts that all scan units share."""

    now: float
    uses: Uses = field(default_factory=Uses)
    mounts: Mounts = field(default_factory=lambda: Mounts({}))
    records: OwnRecords = OwnRecords()
    agents: AgentActivity = field(default_factory=AgentActivity)
    age_limit: AgeLimit = AS_CONFIGURED

    @property
    def failed(self) -> tuple[FailedProbe, ...]:
        return (*self.records.failed, *self.agents.failed)
