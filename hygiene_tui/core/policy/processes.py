"""Decide whose a process is, and find every objection to signalling it. Only one with none gets a signal.

A caller states a *claim*: the processes of a job, those that a session left, or those that a person chose.
A claimed process with an objection is *spared*. A *guest* is one that a claimed daemon, such as pm2 or
tmux, may have started for someone else.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hygiene_tui.core.facts.processes import RUN_MARKER, SESSION_MARKER, Process, ProcessTable, carried_by
from hygiene_tui.core.facts.runs import AgentSession, ProcessId
from hygiene_tui.core.objection import Code, Objection, keep
from hygiene_tui.core.paths import within
from hygiene_tui.core.tools import programs
from hygiene_tui.core.tools.agents import AGENT_MARKERS

_PASS_A_PAUSE_UP = ("sudo", "su", "doas", "runuser")  # each pauses itself with its child

_Objections = Iterator[tuple[Process, Objection]]


@dataclass(frozen=True, slots=True)
class JobClaim:
    """Claims what a run or a handoff's check started."""

    id: str
    folders: Collection[str] = ()  # its own
    known: Collection[ProcessId] = ()  # with the groups that they lead or led, which hold their orphans
    started: Collection[int] = ()  # the pids that we started for it
    adopts_all_but: Collection[int] | None = None  # if we adopt its orphans: the children that we had before


@dataclass(frozen=True, slots=True)
class SessionClaim:
    """Claims what a session left when its agent went."""

    run: AgentSession
    workplace: Mapping[str, str] = field(default_factory=dict)  # the agent's own WORKPLACE_VARIABLES
    sessions: Sequence[AgentSession] = ()  # all that are recorded


@dataclass(frozen=True, slots=True)
class ChosenClaim:
    """Claims the processes that a person was shown, and agreed to."""

    processes: Sequence[ProcessId]
    pausing: bool = False
    top: str = field(kw_only=True)  # a process that works outside this folder is spared


Claim = JobClaim | SessionClaim | ChosenClaim


def owner_of(table: ProcessTable, process: Process, sessions: Sequence[AgentSession]) -> AgentSession | None:
    """Return the last session that began before the process and whose id it carries.

    The last, because a resumed session keeps its id, and an agent inside another passes on both.
    """
    found = (
        run for run in sessions if carried_by(process.variables, run) and table.began_before(run, process)
    )
    return max(found, key=lambda run: run.started, default=None)


def claimed(table: ProcessTable, claim: Claim) -> list[Process]:
    """Return the live processes of the claim. Only a person's can name hygiene, or what it runs under."""
    if isinstance(claim, ChosenClaim):
        return [process for chosen in claim.processes if (process := table.find(chosen))]
    if isinstance(claim, JobClaim):
        known = set(claim.known)
        # A group is the job's unless a stranger has been given its leader's pid.
        groups = {leader.pid for leader in known if leader.pid not in table.by_pid or table.find(leader)}
        tops = (
            process
            for process in table
            if process.id in known or process.group in groups or _is_in_job(table, process, claim)
        )
        found = list(table.trees(top for top in tops if top.pid != table.us))
    else:
        found = [process for process in table if _is_marked(table, process, claim)]
    ours = table.ancestry(table.us)
    return [process for process in found if process not in ours and not process.helper]


def daemons(table: ProcessTable, claim: Claim) -> list[Process]:
    """Return the claimed processes that others may have come to use: each has lost its parent.

    A job's must also have left the session that the job started in.
    """
    if isinstance(claim, ChosenClaim):
        return []
    found = claimed(table, claim)
    pids = {process.pid for process in found}
    tops = [process for process in found if process.parent not in pids]
    if not isinstance(claim, JobClaim):
        return tops
    sessions = set(claim.started)
    if ourselves := table.by_pid.get(table.us):
        sessions.add(ourselves.session)
    adopts = claim.adopts_all_but is not None  # if not, we started each child of ours
    tops = [top for top in tops if top.pid not in claim.started and (adopts or top.parent != table.us)]
    return [top for top in tops if top.session not in sessions]


def supervisor_of(table: ProcessTable, daemon: Process) -> Process | None:
    """Return its parent, unless that only adopted it. A person's pm2 gives an app its caller's variables."""
    parent = table.by_pid.get(daemon.parent)
    return None if table.is_adopted(daemon) or parent in table.ancestry(table.us) else parent


def objections_to_stopping(
    table: ProcessTable, claim: Claim, since: float = math.inf
) -> dict[Process, list[Objection]]:
    """Return each claimed process with its objections, its own first.

    What runs under a spared process is spared, and so is what it runs under, which could take it along.
    `since` is when the stopping began, on the clock of `ProcessId.started`.
    """
    processes = claimed(table, claim)
    spared: list[tuple[Process, Objection]] = []
    for daemon in daemons(table, claim):
        spared += _of_daemon(table, claim, daemon)
    if isinstance(claim, SessionClaim):
        spared += _of_session(table, claim, processes)
    with_guests = {process.parent for process, objection in spared if objection.code == Code.GUEST}
    for process in processes:
        if process.parent in with_guests and process.id.started > since:
            spared.append((process, keep(Code.RESTARTED, "its daemon started it again")))

    # These spare no relatives.
    individual = list(_of_choice(table, claim, processes)) if isinstance(claim, ChosenClaim) else []
    for process in processes:
        if process.pid in table.denied:
            individual.append((process, keep(Code.OTHER_USER, "it belongs to another user")))

    relatives = _of_relatives(table, [process for process, _ in spared])
    objections: dict[Process, list[Objection]] = {process: [] for process in processes}
    for process, objection in (*spared, *individual, *relatives):
        if process in objections:
            objections[process].append(objection)
    return objections


def _is_marked(table: ProcessTable, process: Process, claim: Claim) -> bool:
    if isinstance(claim, SessionClaim):
        owner = owner_of(table, process, [claim.run, *claim.sessions])
        return bool(owner and owner.id == claim.run.id)
    return isinstance(claim, JobClaim) and claim.id in process.run_ids


def _is_in_job(table: ProcessTable, process: Process, job: JobClaim) -> bool:
    adopted = (
        process.parent == table.us
        and job.adopts_all_but is not None
        and process.pid not in job.adopts_all_but
    )
    return adopted or _is_marked(table, process, job)


def _of_relatives(table: ProcessTable, spared: Sequence[Process]) -> _Objections:
    for process, depth in table.trees(spared).items():
        if depth:
            yield process, keep(Code.UNDER_SPARED, "it runs under a process that is spared")
    first_below: dict[Process, Process] = {}
    for process in spared:
        for ancestor in table.ancestry(process.pid)[1:]:
            first_below.setdefault(ancestor, process)
    for ancestor, process in first_below.items():
        yield ancestor, keep(Code.ABOVE_SPARED, f"{process}, runs under it and is spared")


def _of_daemon(table: ProcessTable, claim: Claim, daemon: Process) -> _Objections:
    tree, addresses = table.trees([daemon]), _addresses(table, daemon)
    if (supervisor := supervisor_of(table, daemon)) and _addresses(table, supervisor):
        yield daemon, keep(Code.SUPERVISED, f"{supervisor}, runs it for someone, and may start it again")
    # The client of a dev server that a session left is only a browser's tab.
    only_a_tab = isinstance(claim, SessionClaim) and daemon.role == programs.DEV_SERVER
    if addresses and not only_a_tab and _has_clients(table, tree):
        yield daemon, keep(Code.CLIENTS, "others are connected to it")
    folders = claim.folders if isinstance(claim, JobClaim) else ()
    if addresses and all(any(within(address, folder) for folder in folders) for address in addresses):
        return  # nobody else knows where to find it
    guests = [process for process in tree if _is_guest(table, claim, daemon, process)]
    if daemon.name.lower().startswith(("tmux", "screen")):
        guests += (process for process in table if _is_in_later_pane(daemon, process))
    yield from ((guest, keep(Code.GUEST, "someone else may have started it")) for guest in guests)


def _addresses(table: ProcessTable, process: Process) -> list[str]:
    return [socket.address for socket in table.sockets.get(process.pid, ()) if socket.listening]


def _has_clients(table: ProcessTable, tree: Collection[Process]) -> bool:
    """Return whether anyone is connected, apart from these processes and us."""
    sockets = [socket for process in tree for socket in table.sockets.get(process.pid, ())]
    addresses = {socket.address for socket in sockets if socket.listening}
    own = {socket.near_end for socket in (*sockets, *table.sockets.get(table.us, ()))}
    return any(
        not socket.listening and socket.address in addresses and socket.far_end not in own
        for socket in sockets
    )


def _is_guest(table: ProcessTable, claim: Claim, daemon: Process, process: Process) -> bool:
    """Return whether a daemon started it with someone else's variables, as pm2 does for each client.

    A worker that wiped its own is no guest, nor is a command to which a script gave fewer.
    Hidden variables may be anyone's.
    """

    def has_marker(member: Process) -> bool:
        if member.hidden and daemon in table.ancestry(member.pid):  # it has what it passed on
            return member == daemon or any(map(has_marker, table.children_of(member)))
        return _is_marked(table, member, claim)

    if process == daemon or process.forked or not process.command or has_marker(process):
        return False
    above = list(filter(has_marker, table.ancestry(process.pid)[1:]))
    if not above or above[0].pid != process.parent or any(ancestor.role for ancestor in above):
        return False
    if any(_addresses(table, ancestor) for ancestor in above):  # it takes requests
        return True
    is_own_command = daemon.hidden and daemon.name in programs.SHELLS  # of a script, such as its `sleep`
    may_be_a_persons = "HOME" in process.variables or (process.hidden and not is_own_command)
    return above == [daemon] and not daemon.launches and may_be_a_persons


def _is_in_later_pane(server: Process, process: Process) -> bool:
    """Return whether it is in any pane but the first. Neither tmux nor screen records who made a pane."""
    given, pid = process.variables, str(server.pid)
    if given.get("TMUX", "").split(",")[-2:-1] == [pid] and "TMUX_PANE" in given:  # "socket,pid,session"
        return given["TMUX_PANE"] != "%0"
    if given.get("STY", "").partition(".")[0] == pid and "WINDOW" in given:  # "pid.name"
        return given["WINDOW"] != "0"
    return process.parent == server.pid and process.session == process.pid


def _of_session(table: ProcessTable, claim: SessionClaim, processes: Sequence[Process]) -> _Objections:
    """Spare what has the session's id only by inheritance. Unlike a job, it starts things for people."""
    run = claim.run
    live = [session for session in claim.sessions if table.has_agent(session)]
    recorded_agents = {session.wrapper for session in live}
    reopened = [session for session in live if session.session_id == run.session_id]
    carriers = [process for process in table if process.pid != 1 and carried_by(process.variables, run)]
    agents = [carrier for carrier in carriers if carrier.agent or carrier.id in recorded_agents]
    ancestry = {ancestor for process in processes for ancestor in table.ancestry(process.pid)}
    for process in {*agents, *ancestry}:
        if process.agent or process in agents:
            yield process, keep(Code.AGENT, "it is a live agent")
        elif not process.name or programs.is_workplace(process.name, process.command, process.program):
            yield process, keep(Code.WORKPLACE, "someone may be working in it")
    for carrier in carriers:
        if not table.began_before(run, carrier):
            yield carrier, keep(Code.OLDER, "it is from before the session was resumed")
    for process in processes:
        if process.terminal not in ("", run.terminal):
            # Whatever started a process on a new terminal is a terminal program, whatever its name.
            for itself_or_parent in table.ancestry(process.pid)[:2]:
                if itself_or_parent in processes:
                    yield itself_or_parent, keep(Code.TERMINAL, "it has a terminal of its own")
        if not _among(process, programs.WORKPLACE_VARIABLES).items() <= claim.workplace.items():
            yield process, keep(Code.BEGAN_ELSEWHERE, "it was started in another terminal or editor")
        if programs.is_persons_browser(process.name, process.command):
            yield process, keep(Code.BROWSER, "it may hold a person's tabs")
        older_agents = (agent for agent in agents if agent.id.started <= process.id.started)
        if any(_among(agent, AGENT_MARKERS) != _among(process, AGENT_MARKERS) for agent in older_agents):
            yield process, keep(Code.OTHER_AGENT, "a live agent may have started it")
        has_our_id = process.variables.get(SESSION_MARKER) == run.id
        if not has_our_id and any(table.began_before(session, process) for session in reopened):
            yield process, keep(Code.OTHER_AGENT, "a live agent has the same session open")


def _among(process: Process, names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in process.variables.items() if name in names}


def _of_choice(table: ProcessTable, claim: ChosenClaim, found: Sequence[Process]) -> _Objections:
    ours = table.ancestry(table.us)
    for process in found:
        if process.pid == 1:
            yield process, keep(Code.INIT, "pid 1 keeps the system running")
        elif process in ours:
            text = "it is hygiene itself" if process == ours[0] else "hygiene runs under it"
            yield process, keep(Code.OURSELVES, text)
        elif claim.top != "/" and not within(table.folders.get(process.pid, ""), claim.top):
            yield process, keep(Code.OUTSIDE_DEMO, f"it works outside {claim.top}")
    # One such job refuses them all: a shell that is paused with its job sees the pause when it is resumed.
    if claim.pausing and (objection := _to_pausing(table, found)):
        yield from ((process, objection) for process in found)


def _to_pausing(table: ProcessTable, processes: Sequence[Process]) -> Objection | None:
    for job in processes:
        if shell := waiting_shell(table, job):
            return keep(
                Code.FOREGROUND_JOB,
                f"{job}, is a job that its shell ({shell}) waits for. A pause would make that shell run its"
                " next command, or whatever is typed next. Pause a process under the job instead, or go to"
                " its terminal: Ctrl-Z and `fg` pause and resume it, if no command follows.",
            )
    return None


def waiting_shell(table: ProcessTable, process: Process) -> Process | None:
    """Return the shell that goes on to its next command as soon as this process pauses or ends."""
    for job in table.ancestry(process.pid):
        if not (parent := table.by_pid.get(job.parent)):
            break
        if parent.name in _PASS_A_PAUSE_UP or parent.terminal not in ("", job.terminal or parent.terminal):
            continue  # so does `script`, and whatever else lends its child a new terminal
        if parent.session == job.session and parent.group != job.group:
            # `job & wait` and a script with `set -m` go on too.
            waits = parent.pid in table.waiting and (parent.in_foreground or not parent.terminal)
            return parent if job.in_foreground or waits else None
        if job.variables.get(RUN_MARKER) in (None, parent.variables.get(RUN_MARKER)):
            break  # unless the parent is `hygiene run`, which pauses with its job
    return None
