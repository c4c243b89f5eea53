"""Who is running: recorded runs, agents, and processes that look left behind."""

from dataclasses import dataclass
from enum import StrEnum

from hygiene_tui.core.facts.runs import ProcessId, Run


class SessionKind(StrEnum):
    RUN = "run"
    AGENT = "agent"
    SUSPECT = "suspect"


@dataclass(frozen=True, slots=True)
class SessionProcess:
    """One process of a session. Its arguments and environment can hold secrets, so neither is here."""

    id: ProcessId
    name: str
    depth: int = 0
    cpu: float = 0  # percent of one core
    memory: int = 0
    write_rate: float | None = None
    ports: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Session:
    key: str
    kind: SessionKind
    name: str
    state: str
    folder: str
    started: float
    members: tuple[SessionProcess, ...] = ()
    evidence: tuple[str, ...] = ()
    run: Run | None = None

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
