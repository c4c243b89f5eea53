"""The record of a `hygiene run` or of an agent's session, and the identity of a process.

All of these are stored as JSON under their field names, which therefore cannot change.
"""

from dataclasses import dataclass
from enum import StrEnum

SHORTCUT_LINK = "run"


class RunState(StrEnum):
    RUNNING = "running"
    ENDING = "ending"  # its owner is cleaning up
    ABANDONED = "abandoned"
    KEPT = "kept"


@dataclass(frozen=True, slots=True)
class ProcessId:
    """Names one process for good: a pid is reused, but never with the same start."""

    pid: int
    started: float


@dataclass(frozen=True, slots=True)
class Run:
    """A folder of scratch and the process that owns it."""

    id: str
    folder: str
    command: tuple[str, ...]
    user: str
    started: float
    boot: str
    wrapper: ProcessId  # the owner: `hygiene run` itself, or a session's agent
    scratch_inode: int
    processes: tuple[ProcessId, ...] = ()
    state: RunState = RunState.RUNNING
    shortcut: str = ""  # a temp folder with a link to `folder`, which keeps $TMPDIR short
    around: tuple[str, ...] = ()  # the ids of the runs that it was started in
    keep_on_failure: bool = False

    @property
    def scratch(self) -> str:
        return f"{self.folder}/scratch"

    @property
    def evidence(self) -> str:
        return f"{self.folder}/evidence"

    @property
    def folders(self) -> tuple[str, ...]:
        """The folder, by each of its paths."""
        return (self.folder, self.shortcut) if self.shortcut else (self.folder,)

    @property
    def temp(self) -> str:
        """The shortest path to the scratch, for $TMPDIR."""
        return f"{self.shortcut}/{SHORTCUT_LINK}/scratch" if self.shortcut else self.scratch


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentSession(Run):
    """A session that a hook recorded. Its `wrapper` is the agent."""

    tool: str  # the key of an Agent
    session_id: str  # the tool's own name for the session
    project: str
    began: float  # on the clock of `ProcessId.started`, which nobody can set
    terminal: str = ""  # the agent's
    transcript: str = ""
    repository: str = ""  # the git folder that the project's worktrees share
    worktrees_before: tuple[str, ...] = ()
    ended: float | None = None  # when its end hook ran
    stopped: tuple[str, ...] = ()  # the names of the processes that it left running, and that we stopped
    agent_gone: float | None = None  # known only where a watcher saw it go

    @property
    def over(self) -> float | None:
        """When it was over, if that is known."""
        return self.agent_gone if self.ended is None else self.ended


@dataclass(frozen=True, slots=True)
class Pin:
    """A commit that only a worktree in scratch held, and the ref that holds it now."""

    commit: str
    ref: str
    repository: str
    worktree: str
