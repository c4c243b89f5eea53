"""Group the running processes into the rows of the Sessions pane, and measure them.

A row is a run, an agent's session, or a suspect: processes that seem to be left behind. Each process is in
one row at most.
"""

import math
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.runs import AgentSession, ProcessId, Run, RunState
from hygiene_tui.core.facts.sessions import LeftOnDisk, Session, SessionKind, SessionMember
from hygiene_tui.core.facts.space import Sample, thinned
from hygiene_tui.core.policy.processes import owner_of
from hygiene_tui.core.policy.suspects import copies_under, orphan_signs
from hygiene_tui.core.tools import programs
from hygiene_tui.core.tools.agents import AGENT_MARKERS, AGENTS
from hygiene_tui.core.units import MINUTE
from hygiene_tui.system.processes import process_table, session_facts
from hygiene_tui.system.processes.agent_activity import title_in, transcript_of
from hygiene_tui.system.processes.process_table import folder_of, is_service, started_at
from hygiene_tui.system.processes.session_facts import fits
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.request import WalkRequest
from hygiene_tui.system.walk.trees import walk_tree
from hygiene_tui.system.walk.workers import Workers

_MEMORY_TREND = 5 * MINUTE
_TITLE_RETRY = 10  # seconds


class SessionMeter:
    """Groups the running processes into sessions, and measures them.

    Rates need two samples. The first gives each process's average CPU, and no write rate.
    """

    def __init__(self) -> None:
        self._reader = process_table.TableReader()
        self._counters: dict[ProcessId, tuple[float, float, int | None]] = {}  # when, CPU seconds, written
        self._sizes: dict[str, tuple[int, float]] = {}  # with the time of each measurement
        self._taken: set[Process] = set()  # those that are in a row of this sample
        self._memory: dict[str, list[Sample]] = {}
        self._titles: dict[str, tuple[str, str, float]] = {}  # the session's id, its title, and when we asked

    def sample(self, runs: Sequence[Run], places: Places | None = None) -> tuple[Session, ...]:
        """Return the runs, the sessions that hooks recorded, other agents, and then the suspects.

        With `places`, each agent has its title.
        """
        self._table, self._taken = self._reader.read(), set()
        # Newest first, so that an agent inside another keeps its processes.
        self._recorded = sorted(
            (run for run in runs if isinstance(run, AgentSession)), key=lambda run: -run.started
        )
        now = time.monotonic()
        self._sizes = {
            path: (size, when) for path, (size, when) in self._sizes.items() if now - when < MINUTE
        }
        copies = list(self._server_copies())  # first, or their agents would take them
        rows = [
            *(self._run(run) for run in runs if not isinstance(run, AgentSession)),
            *self._recorded_sessions(),
            *self._other_agents(),
            *copies,
            *self._marked_orphans(),
            *self._unmarked_orphans(),
            *self._stray_shells(),
        ]
        self._forget_all_but(rows)
        rows = [self._with_memory_change(row) for row in rows]
        return tuple(self._titled(row, places) if places else row for row in rows)

    def _forget_all_but(self, rows: Sequence[Session]) -> None:
        keys = {row.key for row in rows}
        members = {member.id for row in rows for member in row.members}
        self._counters = {member: counts for member, counts in self._counters.items() if member in members}
        self._memory = {key: samples for key, samples in self._memory.items() if key in keys}
        self._titles = {key: title for key, title in self._titles.items() if key in keys}

    def _with_memory_change(self, row: Session) -> Session:
        now = time.monotonic()
        samples = thinned([*self._memory.get(row.key, ()), (now, row.memory)], now, 4, _MEMORY_TREND)
        self._memory[row.key] = samples
        _, earliest = samples[0]
        return replace(row, memory_change=row.memory - earliest)

    def _titled(self, row: Session, places: Places) -> Session:
        run = row.run if isinstance(row.run, AgentSession) else None
        if not run and row.kind is not SessionKind.AGENT:
            return row
        session_id, title, asked = self._titles.get(row.key, ("", "", -math.inf))
        if not title and time.monotonic() - asked > _TITLE_RETRY:
            if run:
                session_id, transcript = run.session_id, run.transcript
            else:
                pids = [member.id.pid for member in row.members]
                session_id, transcript = transcript_of(places, row.name, pids)
            title = title_in(transcript) if transcript else ""
            self._titles[row.key] = session_id, title, time.monotonic()
        return replace(row, session_id=session_id, title=title)

    def _run(self, run: Run) -> Session:
        known = {run.wrapper, *run.processes} if run.state is RunState.RUNNING else set(run.processes)
        tops = (process for process in self._table if process.id in known or run.id in process.run_ids)
        members = self._take(tops) if run.boot == self._table.boot else ()
        name = " ".join(run.command)
        return Session(run.id, SessionKind.RUN, name, run.state, run.folder, run.started, members, run=run)

    def _recorded_sessions(self) -> Iterator[Session]:
        table, keys = self._table, set()
        owners = {
            process: owner_of(table, process, self._recorded)
            for process in table
            if process.variables or process.hidden
        }
        for run in self._recorded:
            key = run.id if run.session_id in keys else run.session_id  # a resumed one keeps its id
            keys.add(key)
            name = tool.name if (tool := AGENTS.get(run.tool)) else run.tool
            row = Session(key, SessionKind.AGENT, name, "running", run.project, run.started, run=run)
            owned = [process for process, owner in owners.items() if owner is run]
            if run.ended is None and table.has_agent(run):
                yield from self._live(row, table.by_pid[run.wrapper.pid], owned)
            else:
                unowned = (process for process, owner in owners.items() if not owner)
                likely = [process for process in unowned if fits(table, process, run)]
                yield from self._ended(row, run, owned, likely)

    def _live(self, row: Session, agent: Process, owned: list[Process]) -> Iterator[Session]:
        """Yield the row with its members, unless another row has taken them all."""
        top, line = agent, self._table.ancestry(agent.pid)
        # Codex and Gemini CLI run under a launcher of the same name.
        if agent.agent and len(line) > 1 and line[1].agent == agent.agent:
            top = line[1]
        if members := self._take([agent, top, *owned]):
            yield self._suspected_if_orphan(replace(row, members=members), top)

    def _ended(
        self, row: Session, run: AgentSession, owned: list[Process], likely: list[Process]
    ) -> Iterator[Session]:
        """Yield the row with what the session left, unless that is nothing and it ended long ago."""
        live_agents = {session.wrapper for session in self._recorded if self._table.has_agent(session)}

        def is_left(process: Process) -> bool:
            return not any(
                above.agent or above.id in live_agents for above in self._table.ancestry(process.pid)
            )

        sure, unsure = self._take(filter(is_left, owned)), self._take(filter(is_left, likely))
        worktrees = tuple(
            (path, self._size(path)) for path in session_facts.worktrees_left(run, self._recorded)
        )
        members, left = (*sure, *unsure), LeftOnDisk(self._size(run.scratch), worktrees)
        recent = time.time() - session_facts.last_active(run) < session_facts.CLEAN_SHOWN_FOR
        if members or left.anything or recent:
            state = "crashed" if run.ended is None else "ended"
            evidence = tuple(_what_it_left(run, members, len(unsure), left))
            yield replace(row, state=state, members=members, evidence=evidence, left=left)

    def _other_agents(self) -> Iterator[Session]:
        for agent in self._table.parents_first(process for process in self._table if process.agent):
            if agent not in self._taken:
                started_by_it = [process for process in self._table if agent.pid in process.agent_pids]
                row = self._row(SessionKind.AGENT, agent.agent, "running", [agent, *started_by_it])
                yield self._suspected_if_orphan(row, agent)

    def _suspected_if_orphan(self, row: Session, agent: Process) -> Session:
        signs = orphan_signs(self._table, agent, self._recorded) if agent.agent else ()
        if not signs or is_service(self._table.launcher_of(agent)):
            return row
        return replace(row, kind=SessionKind.SUSPECT, state="suspected", evidence=signs)

    def _server_copies(self) -> Iterator[Session]:
        """Yield the older copies of each server that an agent has started again and again."""
        for agent in (process for process in self._table if process.agent):
            for copies in copies_under(self._table, agent, folder_of, process_table.pipe_into):
                older = list(copies.older)
                evidence = (
                    f"{len(older) + 1:,} copies of {copies.name} run under {agent.agent}, pid {agent.pid}",
                    f"these are all but the newest, pid {copies.newest.pid}",
                )
                yield self._suspect(copies.name, older, evidence)

    def _marked_orphans(self) -> Iterator[Session]:
        """Yield the orphans that have an agent's variables."""
        table, ours = self._table, self._table.ancestry(self._table.us)
        marked = (process for process in table if not process.variables.keys().isdisjoint(AGENT_MARKERS))
        for process in table.parents_first(marked):
            if process not in self._taken and process not in ours and (signs := orphan_signs(table, process)):
                yield self._suspect(process.name, [process], signs)

    def _unmarked_orphans(self) -> Iterator[Session]:
        """Yield those that have none: an MCP server's browser, or a server with a clean environment."""
        table, ours = self._table, self._table.ancestry(self._table.us)
        for process in table.parents_first(process for process in table if process.role):
            top = table.launcher_of(process)
            if {process, top} & self._taken or top in ours or not table.is_adopted(top) or is_service(top):
                continue
            row = self._suspect(top.name, [top], (f"it looks like {process.role}", "its parent has ended"))
            if process.role == programs.BROWSER or row.ports:
                yield row

    def _stray_shells(self) -> Iterator[Session]:
        """Yield the orphaned shells whose variables macOS hides."""
        table, ours = self._table, self._table.ancestry(self._table.us)
        for shell in filter(table.is_stray_shell, table):
            # What launchd starts leads its own session, or is in launchd's.
            has_lost_session = shell.session and shell.session not in table.by_pid
            if has_lost_session and shell not in self._taken and shell not in ours:
                signs = ("its parent has ended", "macOS hides its variables, so who started it is unknown")
                yield self._suspect(shell.name, [shell], signs)

    def _suspect(self, name: str, tops: list[Process], evidence: tuple[str, ...]) -> Session:
        return replace(self._row(SessionKind.SUSPECT, name, "suspected", tops), evidence=evidence)

    def _row(self, kind: SessionKind, name: str, state: str, tops: list[Process]) -> Session:
        """Return a row for these trees of processes. The first gives it its key, folder and age."""
        pid = tops[0].pid
        return Session(str(pid), kind, name, state, folder_of(pid), started_at(pid), self._take(tops))

    def _take(self, tops: Iterable[Process]) -> tuple[SessionMember, ...]:
        """Return these processes and their descendants in tree order, less those already in a row."""
        members = []
        for process, depth in self._table.trees(tops).items():
            if process not in self._taken:
                self._taken.add(process)
                if counters := process_table.counters_of(process.pid):
                    members.append(self._member(process, depth, counters))
        return tuple(members)

    def _member(self, process: Process, depth: int, counters: process_table.Counters) -> SessionMember:
        now = time.time()
        then, cpu_before, written_before = self._counters.get(process.id, (counters.started, 0.0, None))
        self._counters[process.id] = (now, counters.cpu_seconds, counters.written)
        seconds = max(now - then, 0.05)
        write_rate = None
        if counters.written is not None and written_before is not None:
            write_rate = (counters.written - written_before) / seconds
        return SessionMember(
            id=process.id,
            name=process.name,
            depth=depth,
            cpu=100 * (counters.cpu_seconds - cpu_before) / seconds,
            memory=counters.memory,
            write_rate=write_rate,
            ports=process_table.listening_ports(process.pid),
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


def _what_it_left(
    run: AgentSession, members: Sequence[SessionMember], unmarked: int, left: LeftOnDisk
) -> Iterator[str]:
    """Yield a sentence for each thing that an ended session left. `unmarked` members carry no session id."""
    if run.ended is None:
        yield "its agent went without ending the session"
    if members:
        ports = sorted({port for member in members for port in member.ports})
        listening = f", listening on {words.some([f':{port}' for port in ports])}" if ports else ""
        yield f"left {words.count(len(members), 'process', 'processes')}{listening}"
    if unmarked:
        yield f"{unmarked:,} tied to it only by folder and time, which no hook stops"
    hedge = "probably " if run.over is None else ""
    for path, size in left.worktrees:
        yield f"{hedge}left the worktree {path} ({words.size(size)})"
    if left.scratch_size:
        yield f"left {words.size(left.scratch_size)} of scratch in {run.scratch}"
    if run.stopped:
        yield f"--stop-leftovers stopped {words.some(run.stopped)}"
