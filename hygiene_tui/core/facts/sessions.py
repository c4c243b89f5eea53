"""The rows of the Sessions pane: recorded runs, agents, and processes that seem to be left behind."""

from dataclasses import dataclass, field
from enum import StrEnum

from hygiene_tui.core.facts.runs import AgentSession, ProcessId, Run, RunState


class SessionKind(StrEnum):
    RUN = "run"
    AGENT = "agent"
    SUSPECT = "suspect"


@dataclass(frozen=True, slots=True)
class SessionMember:
    """One process of a session. Its arguments and environment can hold secrets, so neither is here."""

    id: ProcessId
    name: str
    depth: int = 0
    cpu: float = 0  # percent of one core
    memory: int = 0
    write_rate: float | None = None
    ports: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class LeftOnDisk:
    """What an ended session left, in bytes."""

    scratch_size: int = 0
    worktrees: tuple[tuple[str, int], ...] = ()  # each path, with its size

    @property
    def anything(self) -> bool:
        return bool(self.scratch_size or self.worktrees)


@dataclass(frozen=True, slots=True)
class SessionCost:
    """The stored record of how much grew where an agent session worked, while it ran."""

    key: str
    name: str  # of its tool
    folder: str
    started: float
    measured: float  # when it last was
    is_hooked: bool  # then it counts more than its folder, by the hook's record
    first_size: int | None = None
    size: int | None = None
    is_final: bool = False

    @property
    def bytes(self) -> int | None:
        return None if self.size is None or self.first_size is None else self.size - self.first_size


@dataclass(frozen=True, slots=True)
class Session:
    """A group of processes that is shown as one row.

    `state` is a run's own, or else "running", "suspected", "ended" or "crashed".
    """

    key: str
    kind: SessionKind
    name: str
    state: str
    folder: str
    started: float
    members: tuple[SessionMember, ...] = ()
    evidence: tuple[str, ...] = ()
    run: Run | None = None
    left: LeftOnDisk | None = None  # only once a hooked session is over
    session_id: str = ""  # its tool's, where that is known
    title: str = field(default="", repr=False)  # the start of its first prompt: shown, and never stored
    memory_change: int = 0  # over the last few minutes
    cost: int | None = None  # bytes; None if it was not measured

    @property
    def cost_key(self) -> str:
        """The key of its `SessionCost`. Only an agent's session has one."""
        if isinstance(self.run, AgentSession):
            return self.run.id
        return f"{self.key} {self.started:.0f}" if self.kind is SessionKind.AGENT and self.folder else ""

    @property
    def is_over(self) -> bool:
        return self.left is not None or self.state in (RunState.ABANDONED, RunState.KEPT)

    @property
    def cpu(self) -> float:
        return sum(member.cpu for member in self.members)

    @property
    def memory(self) -> int:
        return sum(member.memory for member in self.members)

    @property
    def write_rate(self) -> float | None:
        rates = [member.write_rate for member in self.members if member.write_rate is not None]
        return sum(rates) if rates else None

    @property
    def ports(self) -> list[int]:
        return sorted({port for member in self.members for port in member.ports})
