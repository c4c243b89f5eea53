"""One reading of the process table, with what each process is and who started it."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import psutil

from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.tools.agents import AGENT_MARKERS, agent_of
from hygiene_tui.system.processes import process_table, programs
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS, RUN_MARKER
from hygiene_tui.system.processes.session_ties import SESSION_MARKER

T = TypeVar("T")


_SETTLED = 10  # seconds after which a process is unlikely to exec something else
_DEEPEST = 200


@dataclass(frozen=True, slots=True)
class RunningProcess:
    process: psutil.Process
    id: ProcessId
    name: str
    started: float
    agent: str  # the name of the agent tool that it is, if any
    role: str  # see `programs.role_of`
    launches: bool  # it only starts another command, and waits for it
    markers: dict[str, str]

    @property
    def cwd(self) -> str:
        return answer_or(self.process.cwd, "")


class ProcessTree:
    def __init__(self, earlier: "ProcessTree | None" = None) -> None:
        """A process that has settled is taken from the `earlier` reading, not inspected again."""
        self.by_pid: dict[int, RunningProcess] = {}
        self.children: dict[int, list[int]] = {}
        self._parents: dict[int, int] = {}
        for pid in psutil.pids():
            old = earlier.by_pid.get(pid) if earlier else None
            with suppress(*PROCESS_ERRORS):
                identity, parent = process_table.identify_with_parent(pid)
                if identity:
                    settled = old and old.id == identity and time.time() - old.started > _SETTLED
                    self.by_pid[pid] = old if old and settled else _inspect(identity)
                    self._parents[pid] = parent
                    self.children.setdefault(parent, []).append(pid)

    def pids(self, wanted: Callable[[RunningProcess], object]) -> list[int]:
        return [pid for pid, each in self.by_pid.items() if wanted(each)]

    def parent_of(self, pid: int) -> RunningProcess | None:
        return self.by_pid.get(self._parents[pid])

    def is_adopted(self, pid: int) -> bool:
        parent = self.parent_of(pid)
        return bool(parent and (parent.id.pid == 1 or parent.name in process_table.ADOPTERS))

    def ancestry(self, pid: int) -> Iterator[int]:
        """Yield the pid, then its parent's, and so on."""
        for _ in range(_DEEPEST):
            if pid not in self.by_pid:
                return
            yield pid
            pid = self._parents[pid]

    def topmost(self, pid: int, belongs: Callable[[RunningProcess], object]) -> int:
        """Climb from the pid while each parent `belongs`, and return the last."""
        for above in list(self.ancestry(pid))[1:]:
            if above == 1 or not belongs(self.by_pid[above]):
                break
            pid = above
        return pid

    def parents_first(self, pids: Iterable[int]) -> list[int]:
        return sorted(pids, key=lambda pid: (len(list(self.ancestry(pid))), pid))


def answer_or(question: Callable[[], T], otherwise: T) -> T:
    """Return the answer, or `otherwise` if the process refuses: it may still answer other questions."""
    try:
        return question()
    except PROCESS_ERRORS:
        return otherwise


def _inspect(identity: ProcessId) -> RunningProcess:
    process = psutil.Process(identity.pid)
    name, command = answer_or(process.name, ""), answer_or(process.cmdline, list[str]())
    return RunningProcess(
        process=process,
        id=identity,
        name=name,
        started=process.create_time(),
        agent=agent_of(name, command, answer_or(process.exe, "")),
        role=programs.role_of(command),
        launches=programs.is_launcher(name, command) or programs.is_package_runner(command),
        markers=process_table.markers(identity.pid, (RUN_MARKER, SESSION_MARKER, *AGENT_MARKERS)),
    )
