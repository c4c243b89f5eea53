"""Group the running processes into sessions, and meter them. Each process is in one session at most."""

import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import psutil

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts.processes import RUN_MARKER, Process
from hygiene_tui.core.facts.runs import AgentSession, ProcessId, Run, RunState
from hygiene_tui.core.facts.sessions import LeftOnDisk, Session, SessionKind, SessionProcess
from hygiene_tui.core.facts.space import Sample, thinned
from hygiene_tui.core.policy.copies import copies_under
from hygiene_tui.core.policy.processes import orphan_signs, owner_of
from hygiene_tui.core.tools import programs
from hygiene_tui.core.tools.agents import AGENT_MARKERS, AGENTS
from hygiene_tui.core.units import MINUTE
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table, session_ties
from hygiene_tui.system.processes.agent_activity import transcript_of
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS, folder_of, started_at
from hygiene_tui.system.processes.session_ties import fits
from hygiene_tui.system.processes.titles import title_in
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.tally import WalkRequest
from hygiene_tui.system.walk.trees import walk_tree
from hygiene_tui.system.walk.workers import Workers

_TREND, _TITLE_RETRY = 5 * MINUTE, 10


def machine_memory() -> int:
    return int(psutil.virtual_memory().total)


class SessionMeter:
    """Groups the running processes into sessions, and measures them.

    Rates need two looks. The first gives each process's average CPU, and no write rate.
    """

    def __init__(self) -> None:
        self._reader = process_table.TableReader()
        self._counters: dict[ProcessId, tuple[float, float, int | None]] = {}
        self._sizes: dict[str, tuple[int, float]] = {}  # with the time of each measurement
        self._taken: set[Process] = set()
        self._memory: dict[str, list[Sample]] = {}
        self._titles: dict[str, tuple[str, str, float]] = {}  # the session's id, its title, and when we asked

    def look(self, runs: Sequence[Run], places: Places | None = None) -> tuple[Session, ...]:
        """Return the runs, the sessions that hooks recorded, other agents, and then the suspects.

        With `places`, each agent has its title.
        """
        self._table, self._taken = self._reader.read(), set()
        # Newest first, so that an agent inside another keeps its processes.
        self._recorded = sorted(
            (run for run in runs if isinstance(run, AgentSession)), key=lambda run: -run.started
        )
        self._sizes = {path: it for path, it in self._sizes.items() if time.monotonic() - it[1] < MINUTE}
        copies = list(self._copies())  # first, or their agents would take them
        found = [
            *(self._run(run) for run in runs if not isinstance(run, AgentSession)),
            *self._hooked(),
            *self._agents(),
            *copies,
            *self._suspects(),
        ]
        live = {member.id for session in found for member in session.members}
        self._counters = {key: value for key, value in self._counters.items() if key in live}
        now = time.monotonic()
        self._memory = {
            it.key: thinned([*self._memory.get(it.key, ()), (now, it.memory)], now, 4, _TREND) for it in found
        }
        self._titles = {it.key: self._titles[it.key] for it in found if it.key in self._titles}
        changed = (replace(it, memory_change=it.memory - self._memory[it.key][0][1]) for it in found)
        return tuple(self._titled(it, places) if places else it for it in changed)

    def _titled(self, row: Session, places: Places) -> Session:
        run = row.run if isinstance(row.run, AgentSession) else None
        if not run and row.kind is not SessionKind.AGENT:
            return row
        own, title, asked = self._titles.get(row.key, ("", "", -math.inf))
        if not title and time.monotonic() - asked > _TITLE_RETRY:
            pids = [member.id.pid for member in row.members]
            own, transcript = (
                (run.session_id, run.transcript) if run else transcript_of(places, row.name, pids)
            )
            title = transcript and title_in(transcript)
            self._titles[row.key] = own, title, time.monotonic()
        return replace(row, session_id=own, title=title)

    def _run(self, run: Run) -> Session:
        known = {run.wrapper, *run.processes} if run.state is RunState.RUNNING else set(run.processes)
        tops = (
            it for it in self._table if it.id in known or run.id in it.variables.get(RUN_MARKER, "").split()
        )
        members = self._take(tops) if run.boot == self._table.boot else ()
        name = " ".join(run.command)
        return Session(run.id, SessionKind.RUN, name, run.state, run.folder, run.started, members, run=run)

    def _hooked(self) -> Iterator[Session]:
        table, keys = self._table, set()
        owners = {it: owner_of(table, it, self._recorded) for it in table if it.variables or it.hidden}
        for run in self._recorded:
            key = run.id if run.session_id in keys else run.session_id  # a resumed one keeps its id
            name = tool.name if (tool := AGENTS.get(run.tool)) else run.tool
            row = Session(key, SessionKind.AGENT, name, "running", run.project, run.started, run=run)
            keys.add(key)
            tied = [it for it, owner in owners.items() if owner is run]
            if run.ended is None and table.has_agent(run):
                agent = table.by_pid[run.wrapper.pid]
                # Codex and Gemini CLI run under a launcher of the same name.
                tops = [
                    agent,
                    *(it for it in table.ancestry(agent.pid)[1:2] if it.agent == agent.agent != ""),
                ]
                if members := self._take([*tops, *tied]):
                    yield self._suspected_if_orphan(replace(row, members=members), tops[-1])
            else:
                likely = [it for it, owner in owners.items() if not owner and fits(table, it, run)]
                yield from self._ended(row, run, tied, likely)

    def _ended(
        self, row: Session, run: AgentSession, tied: list[Process], likely: list[Process]
    ) -> Iterator[Session]:
        """Yield it, unless it left nothing and is no longer news."""
        live = {each.wrapper for each in self._recorded if self._table.has_agent(each)}

        def is_left(it: Process) -> bool:
            return not any(each.agent or each.id in live for each in self._table.ancestry(it.pid))

        sure, unsure = self._take(filter(is_left, tied)), self._take(filter(is_left, likely))
        worktrees = tuple(
            (path, self._size(path)) for path in session_ties.worktrees_left(run, self._recorded)
        )
        members, left = (*sure, *unsure), LeftOnDisk(self._size(run.scratch), worktrees)
        recent = time.time() - session_ties.last_active(run) < session_ties.CLEAN_SHOWN_FOR
        if members or left.anything or recent:
            state = "crashed" if run.ended is None else "ended"
            evidence = tuple(_what_it_left(run, members, len(unsure), left))
            yield replace(row, state=state, members=members, evidence=evidence, left=left)

    def _agents(self) -> Iterator[Session]:
        for it in self._table.parents_first(it for it in self._table if it.agent):
            if it not in self._taken:
                strays = [each for each in self._table if it.pid in each.agent_pids]
                row = self._row(it, SessionKind.AGENT, it.agent, "running", [it, *strays])
                yield self._suspected_if_orphan(row, it)

    def _suspected_if_orphan(self, row: Session, agent: Process) -> Session:
        signs = orphan_signs(self._table, agent, self._recorded) if agent.agent else ()
        if not signs or _is_service(self._table.launcher_of(agent)):
            return row
        return replace(row, kind=SessionKind.SUSPECT, state="suspected", evidence=signs)

    def _copies(self) -> Iterator[Session]:
        table = self._table
        for agent in (process for process in table if process.agent):
            for copies in copies_under(table, agent, folder_of, process_table.pipe_into):
                older = list(copies.older)
                evidence = (
                    f"{len(older) + 1:,} copies of {copies.name} run under {agent.agent}, pid {agent.pid}",
                    f"these are all but the newest, pid {copies.newest.pid}",
                )
                row = self._row(older[0], SessionKind.SUSPECT, copies.name, "suspected", older)
                yield replace(row, evidence=evidence)

    def _suspects(self) -> Iterator[Session]:
        table, ours = self._table, self._table.ancestry(self._table.us)
        for it in table.parents_first(
            it for it in table if not it.variables.keys().isdisjoint(AGENT_MARKERS)
        ):
            if it not in self._taken and it not in ours and (signs := orphan_signs(table, it)):
                yield replace(self._row(it, SessionKind.SUSPECT, it.name, "suspected", [it]), evidence=signs)
        # An MCP server's browser, or a server started with a clean environment, carries no marker.
        for it in table.parents_first(it for it in table if it.role):
            top = table.launcher_of(it)
            if {it, top} & self._taken or top in ours or not table.is_adopted(top) or _is_service(top):
                continue
            row = self._row(top, SessionKind.SUSPECT, top.name, "suspected", [top])
            if it.role == programs.BROWSER or row.ports:
                yield replace(row, evidence=(f"it looks like {it.role}", "its parent has ended"))
        # What launchd starts leads its own session, or is in launchd's.
        for shell in filter(table.is_stray_shell, table):
            if shell not in {*self._taken, *ours} and shell.session and shell.session not in table.by_pid:
                signs = ("its parent has ended", "macOS hides its variables, so who started it is unknown")
                row = self._row(shell, SessionKind.SUSPECT, shell.name, "suspected", [shell])
                yield replace(row, evidence=signs)

    def _row(self, it: Process, kind: SessionKind, name: str, state: str, tops: list[Process]) -> Session:
        return Session(
            str(it.pid), kind, name, state, folder_of(it.pid), started_at(it.pid), self._take(tops)
        )

    def _take(self, tops: Iterable[Process]) -> tuple[SessionProcess, ...]:
        """Return these processes and their descendants in tree order, less those already in a session."""
        members = []
        for it, depth in self._table.trees(tops).items():
            if it not in self._taken:
                self._taken.add(it)
                with suppress(*PROCESS_ERRORS):
                    members.append(self._member(it, depth))
        return tuple(members)

    def _member(self, it: Process, depth: int) -> SessionProcess:
        process, now = psutil.Process(it.pid), time.time()
        written: int | None = None
        with suppress(*PROCESS_ERRORS, AttributeError):
            written = getattr(process, "io_counters")().write_bytes  # noqa: B009 (macOS has none)
        busy, memory = sum(process.cpu_times()[:2]), process.memory_info().rss
        then, was_busy, had_written = self._counters.get(it.id, (process.create_time(), 0.0, None))
        self._counters[it.id] = (now, busy, written)
        seconds = max(now - then, 0.05)
        return SessionProcess(
            id=it.id,
            name=it.name,
            depth=depth,
            cpu=100 * (busy - was_busy) / seconds,
            memory=memory,
            write_rate=None if written is None or had_written is None else (written - had_written) / seconds,
            ports=process_table.listening_ports(it.pid),
        )

    def _size(self, folder: str) -> int:
        """Return its size as of the last minute. That of an empty folder is 0."""
        with suppress(OSError), os.scandir(folder) as entries:
            if not next(entries, None):
                return 0
            if folder not in self._sizes:
                request = WalkRequest(folder, mounts=frozenset(read_mounts().paths.below(folder)))
                with closing(Workers(inline_seconds=0.05)) as workers:
                    self._sizes[folder] = walk_tree(request, workers).top.size, time.monotonic()
            return self._sizes[folder][0]
        return 0


def _is_service(it: Process) -> bool:
    """Whether it is the first process of a systemd service, and so no orphan. False off Linux."""
    in_service = host.LINUX and host.read_text(f"/proc/{it.pid}/cgroup").rstrip().endswith(".service")
    return in_service and it.session == it.pid


def _what_it_left(
    run: AgentSession, members: Sequence[SessionProcess], untied: int, left: LeftOnDisk
) -> Iterator[str]:
    """Yield a sentence for each thing that an ended session left. `untied` members carry no session id."""
    if run.ended is None:
        yield "its agent went without ending the session"
    if members:
        ports = sorted({port for member in members for port in member.ports})
        listening = f", listening on {words.some([f':{port}' for port in ports])}" if ports else ""
        yield f"left {words.count(len(members), 'process', 'processes')}{listening}"
    if untied:
        yield f"{untied:,} tied to it only by folder and time, which no hook stops"
    doubt = "probably " if run.over is None else ""
    for path, size in left.worktrees:
        yield f"{doubt}left the worktree {path} ({words.size(size)})"
    if left.scratch_size:
        yield f"left {words.size(left.scratch_size)} of scratch in {run.scratch}"
    if run.stopped:
        yield f"--stop-leftovers stopped {words.some(run.stopped)}"
