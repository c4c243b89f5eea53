"""Group the running processes into sessions, and meter them."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import psutil

from hygiene_tui.core.config.presets import AGENT_TOOLS, agent_of
from hygiene_tui.core.facts.runs import ProcessId, Run, RunState
from hygiene_tui.core.facts.sessions import Session, SessionKind, SessionProcess
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS, RUN_MARKER

T = TypeVar("T")

_MARKERS = {marker: tool.name for tool in AGENT_TOOLS for marker in tool.markers}
_PID_MARKERS = ("CLAUDE_PID", "OPENCODE_PID")
_ADOPTERS = ("systemd", "init", "launchd", "tini", "dumb-init")
_SETTLED = 10  # seconds after which a process is unlikely to exec something else


@dataclass(frozen=True, slots=True)
class _Seen:
    process: psutil.Process
    id: ProcessId
    name: str
    started: float
    agent: str  # the tool that it is
    markers: dict[str, str]


class SessionMeter:
    """Rates need two looks. The first gives each process's average CPU, and no write rate."""

    def __init__(self) -> None:
        self._seen: dict[int, _Seen] = {}
        self._counters: dict[ProcessId, tuple[float, float, int | None]] = {}
        self._parents: dict[int, int] = {}
        self._children: dict[int, list[int]] = {}
        self._taken: set[int] = set()

    def look(self, runs: Sequence[Run]) -> tuple[Session, ...]:
        self._read_table()
        self._taken = set()
        found = [*map(self._run, runs), *self._agents(), *self._suspects()]
        live = {member.id for session in found for member in session.members}
        self._counters = {key: value for key, value in self._counters.items() if key in live}
        return tuple(found)

    def _read_table(self) -> None:
        known, self._seen, self._parents, self._children = self._seen, {}, {}, {}
        for pid in psutil.pids():
            old = known.get(pid)
            with suppress(*PROCESS_ERRORS):
                identity, parent = process_table.identify_with_parent(pid)
                if identity:
                    settled = old and old.id == identity and time.time() - old.started > _SETTLED
                    self._seen[pid] = old if old and settled else _inspect(identity)
                    self._parents[pid] = parent
                    self._children.setdefault(parent, []).append(pid)

    def _run(self, run: Run) -> Session:
        tops = []
        if run.boot == process_table.boot_id():
            recorded = {run.wrapper, *run.processes} if run.state is RunState.RUNNING else set(run.processes)
            tops = [
                pid
                for pid, seen in self._seen.items()
                if seen.id in recorded or process_table.is_marked(seen.markers, run.id)
            ]
        name = " ".join(run.command)
        return Session(
            run.id, SessionKind.RUN, name, run.state, run.folder, run.started, self._tree(tops), run=run
        )

    def _agents(self) -> Iterator[Session]:
        for pid in self._parents_first([pid for pid, seen in self._seen.items() if seen.agent]):
            seen = self._seen[pid]
            if pid not in self._taken:
                strays = [
                    other.id.pid
                    for other in self._seen.values()
                    if any(other.markers.get(marker) == str(pid) for marker in _PID_MARKERS)
                ]
                members = self._tree([pid, *strays])
                yield Session(
                    str(pid), SessionKind.AGENT, seen.agent, "running", _cwd(seen), seen.started, members
                )

    def _suspects(self) -> Iterator[Session]:
        ours = set(self._ancestry(os.getpid()))
        marked = [
            pid for pid, seen in self._seen.items() if seen.markers.keys() & _MARKERS and pid not in ours
        ]
        for pid in self._parents_first(marked):
            seen = self._seen[pid]
            if pid not in self._taken and (signs := self._signs(seen)):
                carries = [
                    f"carries {name} of {tool}" for name, tool in _MARKERS.items() if name in seen.markers
                ]
                yield Session(
                    str(pid),
                    SessionKind.SUSPECT,
                    seen.name,
                    "suspected",
                    _cwd(seen),
                    seen.started,
                    self._tree([pid]),
                    (*carries, *signs),
                )

    def _signs(self, seen: _Seen) -> list[str]:
        """A marker alone proves nothing: people's own terminals carry them."""
        pids = (seen.markers.get(marker, "") for marker in _PID_MARKERS)
        ended = [pid for pid in pids if pid.isdecimal() and len(pid) < 10 and int(pid) not in self._seen]
        signs = [f"its agent, pid {pid}, has ended" for pid in ended]
        parent = self._seen.get(self._parents[seen.id.pid])
        if not parent or parent.id.pid == 1 or parent.name in _ADOPTERS:
            signs.append("its parent has ended")
        with suppress(*PROCESS_ERRORS):
            if not seen.process.terminal():
                signs.append("it has no terminal, and no agent above it")
        return signs

    def _ancestry(self, pid: int) -> Iterator[int]:
        for _ in range(200):
            if pid not in self._seen:
                return
            yield pid
            pid = self._parents[pid]

    def _parents_first(self, pids: list[int]) -> list[int]:
        return sorted(pids, key=lambda pid: (len(list(self._ancestry(pid))), pid))

    def _tree(self, tops: list[int]) -> tuple[SessionProcess, ...]:
        members = []
        stack = [(pid, 0) for pid in reversed(self._parents_first(tops))]
        while stack:
            pid, depth = stack.pop()
            if pid not in self._taken:
                self._taken.add(pid)
                with suppress(*PROCESS_ERRORS):
                    members.append(self._member(self._seen[pid], depth))
                stack += ((child, depth + 1) for child in reversed(self._children.get(pid, [])))
        return tuple(members)

    def _member(self, seen: _Seen, depth: int) -> SessionProcess:
        process, now = seen.process, time.time()
        written: int | None = None
        with suppress(*PROCESS_ERRORS, AttributeError):
            written = getattr(process, "io_counters")().write_bytes  # noqa: B009 (macOS has none)
        busy, memory = sum(process.cpu_times()[:2]), process.memory_info().rss
        then, was_busy, had_written = self._counters.get(seen.id, (seen.started, 0.0, None))
        self._counters[seen.id] = (now, busy, written)
        seconds = max(now - then, 0.05)
        rate = None if written is None or had_written is None else (written - had_written) / seconds
        ports: tuple[int, ...] = _asked(lambda: process_table.listening_ports(seen.id.pid), ())
        return SessionProcess(
            seen.id, seen.name, depth, 100 * (busy - was_busy) / seconds, memory, rate, ports
        )


def _inspect(identity: ProcessId) -> _Seen:
    process = psutil.Process(identity.pid)
    name = _asked(process.name, "")
    agent = agent_of(name, _asked(process.cmdline, []), _asked(process.exe, ""))
    markers: dict[str, str] = _asked(lambda: process_table.markers(identity.pid, (RUN_MARKER, *_MARKERS)), {})
    return _Seen(process, identity, name, process.create_time(), agent, markers)


def _cwd(seen: _Seen) -> str:
    return _asked(seen.process.cwd, "")


def _asked(question: Callable[[], T], otherwise: T) -> T:
    """A process that refuses one question may still answer the others."""
    try:
        return question()
    except PROCESS_ERRORS:
        return otherwise
