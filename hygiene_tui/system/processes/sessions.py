"""Group the running processes into sessions, and meter them. Each process is in one session at most."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.facts.runs import ProcessId, Run, RunState
from hygiene_tui.core.facts.sessions import Session, SessionKind, SessionProcess
from hygiene_tui.core.paths import within
from hygiene_tui.core.tools.agents import AGENT_MARKERS, AGENTS, PID_VARIABLES
from hygiene_tui.system import host
from hygiene_tui.system.processes import ended_sessions, process_table, programs, session_ties
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS
from hygiene_tui.system.processes.process_tree import ProcessTree, RunningProcess, answer_or


class SessionMeter:
    """Groups the running processes into sessions, and measures them.

    Rates need two looks. The first gives each process's average CPU, and no write rate.
    """

    def __init__(self) -> None:
        self._last: ProcessTree | None = None
        self._counters: dict[ProcessId, tuple[float, float, int | None]] = {}
        self._disk = ended_sessions.DiskMeter()
        self._taken: set[int] = set()

    def look(self, runs: Sequence[Run]) -> tuple[Session, ...]:
        """Return the runs, the sessions that hooks recorded, other agents, and then the suspects."""
        self._tree = self._last = ProcessTree(self._last)
        self._taken = set()
        found = [
            *(self._run(run) for run in runs if not run.session),
            *self._hooked([run for run in runs if run.session]),
            *self._agents(),
            *self._marked_suspects(),
            *self._parentless_suspects(),
        ]
        live = {member.id for session in found for member in session.members}
        self._counters = {key: value for key, value in self._counters.items() if key in live}
        return tuple(found)

    def _run(self, run: Run) -> Session:
        tops = []
        if run.boot == process_table.boot_id():
            recorded = {run.wrapper, *run.processes} if run.state is RunState.RUNNING else set(run.processes)
            tops = self._tree.pids(
                lambda it: it.id in recorded or process_table.is_marked(it.markers, run.id)
            )
        return Session(
            key=run.id,
            kind=SessionKind.RUN,
            name=" ".join(run.command),
            state=run.state,
            folder=run.folder,
            started=run.started,
            members=self._take(tops),
            run=run,
        )

    def _hooked(self, runs: Sequence[Run]) -> Iterator[Session]:
        """Yield the recorded sessions, newest first, so that an agent inside another keeps its processes."""
        runs = sorted(runs, key=lambda run: run.started, reverse=True)
        owners = {
            pid: owner.id
            for pid, it in self._tree.by_pid.items()
            if it.markers and (owner := session_ties.session_of(it.id, it.markers, runs))
        }
        keys = set()
        for run in runs:
            assert run.session
            session = Session(
                key=run.id if run.session.id in keys else run.session.id,  # a resumed one keeps its id
                kind=SessionKind.AGENT,
                name=tool.name if (tool := AGENTS.get(run.session.tool)) else run.session.tool,
                state="running",
                folder=run.session.project,
                started=run.started,
                run=run,
            )
            keys.add(session.key)
            tied = [pid for pid, owner in owners.items() if owner == run.id]
            if run.session.ended is None and session_ties.has_agent(run):
                if members := self._take([*self._agent_and_launcher(run.wrapper.pid), *tied]):
                    yield replace(session, members=members)
            else:
                likely = [pid for pid in self._tree.pids(_is_marked) if pid not in owners]
                yield from self._ended(session, runs, tied, [it for it in likely if self._fits(it, run)])

    def _ended(
        self, session: Session, runs: Sequence[Run], tied: list[int], likely: list[int]
    ) -> Iterator[Session]:
        """Yield it, unless it left nothing and is no longer news."""
        run = session.run
        assert run and run.session
        live = {each.wrapper for each in runs if each.boot == process_table.boot_id()}
        sure, unsure = (
            self._take([pid for pid in pids if not self._is_under_agent(pid, live)])
            for pids in (tied, likely)
        )
        members, left = (*sure, *unsure), self._disk.left_by(run, runs)
        recent = time.time() - ended_sessions.last_active(run) < ended_sessions.CLEAN_SHOWN_FOR
        if members or left.anything or recent:
            yield replace(
                session,
                state="crashed" if run.session.ended is None else "ended",
                members=members,
                evidence=tuple(ended_sessions.describe(run, members, len(unsure), left)),
                left=left,
            )

    def _fits(self, pid: int, run: Run) -> bool:
        """Whether the process belongs to the session by its folder and time, where a tool gives no id."""
        it = self._tree.by_pid[pid]
        return bool(
            run.session
            and (tool := AGENTS.get(run.session.tool))
            and tool.plain_marker in it.markers
            and session_ties.began_before(run, it.id)
            and it.started <= ended_sessions.over_by(run) + 1
            and within(it.cwd, run.session.project)
        )

    def _is_under_agent(self, pid: int, recorded: set[ProcessId]) -> bool:
        above = (self._tree.by_pid[each] for each in self._tree.ancestry(pid) if each != 1)
        return any(it.agent or it.id in recorded for it in above)

    def _agent_and_launcher(self, pid: int) -> list[int]:
        """Return the pid, and its parent's if that is the same tool, as with Codex and Gemini CLI."""
        if not (it := self._tree.by_pid.get(pid)):
            return []
        parent = self._tree.parent_of(pid)
        return [pid, parent.id.pid] if parent and it.agent and parent.agent == it.agent else [pid]

    def _agents(self) -> Iterator[Session]:
        for pid in self._tree.parents_first(self._tree.pids(lambda it: it.agent)):
            if pid not in self._taken:
                it = self._tree.by_pid[pid]
                strays = [
                    other
                    for other, each in self._tree.by_pid.items()
                    if str(pid) in map(each.markers.get, PID_VARIABLES)
                ]
                yield Session(
                    key=str(pid),
                    kind=SessionKind.AGENT,
                    name=it.agent,
                    state="running",
                    folder=it.cwd,
                    started=it.started,
                    members=self._take([pid, *strays]),
                )

    def _marked_suspects(self) -> Iterator[Session]:
        ours = set(self._tree.ancestry(os.getpid()))
        for pid in self._tree.parents_first(set(self._tree.pids(_is_marked)) - ours):
            it = self._tree.by_pid[pid]
            if pid not in self._taken and (signs := self._signs(it)):
                carries = (
                    f"carries {name} of {tool}" for name, tool in AGENT_MARKERS.items() if name in it.markers
                )
                yield self._suspect(it, (*carries, *signs))

    def _signs(self, it: RunningProcess) -> list[str]:
        """Return the signs that it was left behind. A marker is none: people's terminals carry them too."""
        pids = (it.markers.get(marker, "") for marker in PID_VARIABLES)
        ended = [
            pid for pid in pids if pid.isdecimal() and len(pid) < 10 and int(pid) not in self._tree.by_pid
        ]
        signs = [f"its agent, pid {pid}, has ended" for pid in ended]
        if not self._tree.parent_of(it.id.pid) or self._tree.is_adopted(it.id.pid):
            signs.append("its parent has ended")
        with suppress(*PROCESS_ERRORS):
            if not it.process.terminal():
                signs.append("it has no terminal, and no agent above it")
        return signs

    def _parentless_suspects(self) -> Iterator[Session]:
        """Yield the headless browsers and development servers whose parent has ended.

        An MCP server's browser, or a server started with a clean environment, carries no marker.
        """
        tree, ours = self._tree, set(self._tree.ancestry(os.getpid()))
        for pid in tree.parents_first(tree.pids(lambda it: it.role)):
            role, top = tree.by_pid[pid].role, tree.topmost(pid, lambda it: it.launches)
            if {pid, top} & self._taken or top in ours or not tree.is_adopted(top) or _is_service(top):
                continue
            suspect = self._suspect(tree.by_pid[top], (f"it looks like {role}", "its parent has ended"))
            if role == programs.BROWSER or suspect.ports:
                yield suspect

    def _suspect(self, it: RunningProcess, evidence: tuple[str, ...]) -> Session:
        return Session(
            key=str(it.id.pid),
            kind=SessionKind.SUSPECT,
            name=it.name,
            state="suspected",
            folder=it.cwd,
            started=it.started,
            members=self._take([it.id.pid]),
            evidence=evidence,
        )

    def _take(self, tops: list[int]) -> tuple[SessionProcess, ...]:
        """Return these processes and their descendants in tree order, less those already in a session."""
        members = []
        stack = [(pid, 0) for pid in reversed(self._tree.parents_first(tops))]
        while stack:
            pid, depth = stack.pop()
            if pid not in self._taken:
                self._taken.add(pid)
                with suppress(*PROCESS_ERRORS):
                    members.append(self._member(self._tree.by_pid[pid], depth))
                stack += ((child, depth + 1) for child in reversed(self._tree.children.get(pid, [])))
        return tuple(members)

    def _member(self, it: RunningProcess, depth: int) -> SessionProcess:
        process, now = it.process, time.time()
        written: int | None = None
        with suppress(*PROCESS_ERRORS, AttributeError):
            written = getattr(process, "io_counters")().write_bytes  # noqa: B009 (macOS has none)
        busy, memory = sum(process.cpu_times()[:2]), process.memory_info().rss
        then, was_busy, had_written = self._counters.get(it.id, (it.started, 0.0, None))
        self._counters[it.id] = (now, busy, written)
        seconds = max(now - then, 0.05)
        return SessionProcess(
            id=it.id,
            name=it.name,
            depth=depth,
            cpu=100 * (busy - was_busy) / seconds,
            memory=memory,
            write_rate=None if written is None or had_written is None else (written - had_written) / seconds,
            ports=answer_or(lambda: process_table.listening_ports(it.id.pid), ()),
        )


def _is_marked(it: RunningProcess) -> bool:
    return not it.markers.keys().isdisjoint(AGENT_MARKERS)


def _is_service(pid: int) -> bool:
    """Whether it is the first process of a systemd service, and so no orphan. False off Linux."""
    with suppress(OSError):
        in_service = host.LINUX and host.read_text(f"/proc/{pid}/cgroup").rstrip().endswith(".service")
        return in_service and os.getsid(pid) == pid
    return False
