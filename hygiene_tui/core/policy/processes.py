"""Whose a process is, and every objection to signalling it. Only a process with none gets a signal."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from hygiene_tui.core.facts.processes import RUN_MARKER, SESSION_MARKER, Process, ProcessTable, carried_by
from hygiene_tui.core.facts.runs import AgentSession, ProcessId
from hygiene_tui.core.objection import Code, Objection, keep
from hygiene_tui.core.paths import within
from hygiene_tui.core.tools import programs
from hygiene_tui.core.tools.agents import AGENT_MARKERS

_PASS_A_PAUSE_UP = ("sudo", "su", "doas", "runuser")  # each pauses itself with its child

Found = Iterator[tuple[Process, Objection]]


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
    confined_to: str | None = None  # the demo's folder


Claim = JobClaim | SessionClaim | ChosenClaim


def owner_of(table: ProcessTable, process: Process, sessions: Sequence[AgentSession]) -> AgentSession | None:
    """Return the last session that began before the process and whose id it carries.

    The last, because a resumed session keeps its id, and an agent inside another passes on both.
    """
    found = (
        run for run in sessions if carried_by(process.variables, run) and table.began_before(run, process)
    )
    return max(found, key=lambda run: run.started, default=None)


def orphan_signs(table: ProcessTable, it: Process, sessions: Sequence[AgentSession] = ()) -> tuple[str, ...]:
    """Return why an agent, or a process that one started, looks left behind. Empty if it does not.

    A marker alone is no sign, since people's terminals carry them too.
    """
    carries = [f"carries {name} of {tool}" for name, tool in AGENT_MARKERS.items() if name in it.variables]
    signs = [f"its agent, pid {pid}, has ended" for pid in it.agent_pids if pid not in table.by_pid]
    if it.agent:
        owner = owner_of(table, it, [run for run in sessions if run.wrapper != it.id])
        in_use = (owner and table.has_agent(owner)) or any(pid in table.by_pid for pid in it.agent_pids)
        # With no marker, its session is the kernel's: that of the terminal or the script that started it.
        had_session = carries or (it.session and it.session not in table.by_pid)
        if (
            it.terminal
            or not table.is_adopted(table.launcher_of(it))
            or (in_use and not signs)
            or not had_session
        ):
            return ()
        return (*carries, *signs, "it is an agent with no terminal, and its parent has ended")
    if it.parent not in table.by_pid or table.is_adopted(it):
        signs.append("its parent has ended")
    if not it.terminal:
        signs.append("it has no terminal, and no agent above it")
    return (*carries, *signs) if signs else ()


def claimed(table: ProcessTable, claim: Claim) -> list[Process]:
    """Return the live processes of the claim. Only a person's can name hygiene, or what it runs under."""
    if isinstance(claim, ChosenClaim):
        return list(filter(None, map(table.find, claim.processes)))
    if isinstance(claim, JobClaim):
        known = set(claim.known)
        groups = {each.pid for each in known if each.pid not in table.by_pid or table.find(each)}
        seeds = (it for it in table if it.id in known or it.group in groups or _is_in_job(table, it, claim))
        found = list(table.trees(seed for seed in seeds if seed.pid != table.us))
    else:
        found = [it for it in table if _is_marked(table, it, claim)]
    ours = table.ancestry(table.us)
    return [it for it in found if it not in ours and not it.helper]


def daemons(table: ProcessTable, claim: Claim) -> list[Process]:
    """Return the claimed processes that others may have come to use: each has lost its parent.

    A job's must also have left the session that the job started in.
    """
    found = [] if isinstance(claim, ChosenClaim) else claimed(table, claim)
    pids = {it.pid for it in found}
    tops = [it for it in found if it.parent not in pids]
    if not isinstance(claim, JobClaim):
        return tops
    sessions = {*claim.started, *(it.session for it in table.ancestry(table.us)[:1])}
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
    found: dict[Process, list[Objection]] = {it: [] for it in claimed(table, claim)}
    spared = [each for daemon in daemons(table, claim) for each in _of_daemon(table, claim, daemon)]
    if isinstance(claim, SessionClaim):
        spared += _of_leftovers(table, claim, list(found))
    hosts = {it.parent for it, objection in spared if objection.code == Code.GUEST}
    again = keep(Code.RESTARTED, "its daemon started it again")
    spared += [(it, again) for it in found if it.parent in hosts and it.id.started > since]
    own = _of_choice(table, claim, list(found)) if isinstance(claim, ChosenClaim) else ()
    denied = [
        (it, keep(Code.OTHER_USER, "it belongs to another user")) for it in found if it.pid in table.denied
    ]
    for it, objection in (*spared, *own, *denied, *_of_relatives(table, [it for it, _ in spared])):
        found.get(it, []).append(objection)
    return found


def _is_marked(table: ProcessTable, it: Process, claim: Claim) -> bool:
    if isinstance(claim, SessionClaim):
        owner = owner_of(table, it, [claim.run, *claim.sessions])
        return bool(owner and owner.id == claim.run.id)
    return isinstance(claim, JobClaim) and claim.id in it.variables.get(RUN_MARKER, "").split()


def _is_in_job(table: ProcessTable, it: Process, job: JobClaim) -> bool:
    adopted = it.parent == table.us and job.adopts_all_but is not None and it.pid not in job.adopts_all_but
    return adopted or _is_marked(table, it, job)


def _of_relatives(table: ProcessTable, spared: Sequence[Process]) -> Found:
    below = (it for it, depth in table.trees(spared).items() if depth)
    yield from ((it, keep(Code.UNDER_SPARED, "it runs under a process that is spared")) for it in below)
    above = {it: each for each in reversed(spared) for it in table.ancestry(each.pid)[1:]}
    yield from (
        (it, keep(Code.ABOVE_SPARED, f"{each}, runs under it and is spared")) for it, each in above.items()
    )


def _of_daemon(table: ProcessTable, claim: Claim, daemon: Process) -> Found:
    tree, addresses = table.trees([daemon]), _addresses(table, daemon)
    if (supervisor := supervisor_of(table, daemon)) and _addresses(table, supervisor):
        yield daemon, keep(Code.SUPERVISED, f"{supervisor}, runs it for someone, and may start it again")
    only_a_tab = isinstance(claim, SessionClaim) and daemon.role == programs.DEV_SERVER
    if addresses and not only_a_tab and _has_clients(table, tree):
        yield daemon, keep(Code.CLIENTS, "others are connected to it")
    folders = claim.folders if isinstance(claim, JobClaim) else ()
    if addresses and all(any(within(address, folder) for folder in folders) for address in addresses):
        return  # nobody else knows where to find it
    guests = [it for it in tree if _is_guest(table, claim, daemon, it)]
    if daemon.name.lower().startswith(("tmux", "screen")):
        guests += (it for it in table if _is_in_later_pane(daemon, it))
    yield from ((guest, keep(Code.GUEST, "someone else may have started it")) for guest in guests)


def _addresses(table: ProcessTable, it: Process) -> list[str]:
    return [each.address for each in table.sockets.get(it.pid, ()) if each.listening]


def _has_clients(table: ProcessTable, tree: Collection[Process]) -> bool:
    """Return whether anyone is connected, apart from these processes and us."""
    sockets = [each for it in tree for each in table.sockets.get(it.pid, ())]
    addresses = {socket.address for socket in sockets if socket.listening}
    own = {each.near_end for each in (*sockets, *table.sockets.get(table.us, ()))}
    return any(
        not socket.listening and socket.address in addresses and socket.far_end not in own
        for socket in sockets
    )


def _is_guest(table: ProcessTable, claim: Claim, daemon: Process, it: Process) -> bool:
    """Return whether a daemon started it with someone else's variables, as pm2 does for each client.

    A worker that wiped its own is no guest, nor is a command to which a script gave fewer.
    Hidden variables may be anyone's.
    """

    def has_marker(process: Process) -> bool:
        if process.hidden and daemon in table.ancestry(process.pid):  # it has what it passed on
            return process == daemon or any(map(has_marker, table.children_of(process)))
        return _is_marked(table, process, claim)

    if it == daemon or it.forked or not it.command or has_marker(it):
        return False
    above = list(filter(has_marker, table.ancestry(it.pid)[1:]))
    if not above or above[0].pid != it.parent or any(each.role for each in above):
        return False
    if any(_addresses(table, each) for each in above):  # it takes requests
        return True
    is_own_command = daemon.hidden and daemon.name in programs.SHELLS  # of a script, such as its `sleep`
    may_be_a_persons = "HOME" in it.variables or (it.hidden and not is_own_command)
    return above == [daemon] and not daemon.launches and may_be_a_persons


def _is_in_later_pane(server: Process, it: Process) -> bool:
    """Return whether it is in any pane but the first. Neither tmux nor screen records who made a pane."""
    given, pid = it.variables, str(server.pid)
    if given.get("TMUX", "").split(",")[-2:-1] == [pid] and "TMUX_PANE" in given:  # "socket,pid,session"
        return given["TMUX_PANE"] != "%0"
    if given.get("STY", "").partition(".")[0] == pid and "WINDOW" in given:  # "pid.name"
        return given["WINDOW"] != "0"
    return it.parent == server.pid and it.session == it.pid


def _of_leftovers(table: ProcessTable, claim: SessionClaim, found: Sequence[Process]) -> Found:
    """Yield what has the session's id only by inheritance. Unlike a job, it starts things for people."""
    run = claim.run
    live = [session for session in claim.sessions if table.has_agent(session)]
    recorded = {each.wrapper for each in live}
    twins = [each for each in live if each.session_id == run.session_id]
    carriers = [it for it in table if it.pid != 1 and carried_by(it.variables, run)]
    agents = [carrier for carrier in carriers if carrier.agent or carrier.id in recorded]
    for it in {*agents, *(above for each in found for above in table.ancestry(each.pid))}:
        if it.agent or it in agents:
            yield it, keep(Code.AGENT, "it is a live agent")
        elif not it.name or programs.is_workplace(it.name, it.command, it.program):
            yield it, keep(Code.WORKPLACE, "someone may be working in it")
    for carrier in carriers:
        if not table.began_before(run, carrier):
            yield carrier, keep(Code.OLDER, "it is from before the session was resumed")
    for it in found:
        if it.terminal not in ("", run.terminal):
            # Whatever started a process on a new terminal is a terminal program, whatever its name.
            for each in filter(found.__contains__, table.ancestry(it.pid)[:2]):
                yield each, keep(Code.TERMINAL, "it has a terminal of its own")
        if not _among(it, programs.WORKPLACE_VARIABLES).items() <= claim.workplace.items():
            yield it, keep(Code.BEGAN_ELSEWHERE, "it was started in another terminal or editor")
        if programs.is_persons_browser(it.name, it.command):
            yield it, keep(Code.BROWSER, "it may hold a person's tabs")
        older = (agent for agent in agents if agent.id.started <= it.id.started)
        if any(_among(each, AGENT_MARKERS) != _among(it, AGENT_MARKERS) for each in older):
            yield it, keep(Code.OTHER_AGENT, "a live agent may have started it")
        if it.variables.get(SESSION_MARKER) != run.id and any(table.began_before(twin, it) for twin in twins):
            yield it, keep(Code.OTHER_AGENT, "a live agent has the same session open")


def _among(it: Process, names: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in it.variables.items() if name in names}


def _of_choice(table: ProcessTable, claim: ChosenClaim, found: Sequence[Process]) -> Found:
    ours = table.ancestry(table.us)
    for it in found:
        if it.pid == 1:
            yield it, keep(Code.INIT, "pid 1 keeps the system running")
        elif it in ours:
            yield (
                it,
                keep(Code.OURSELVES, "it is hygiene itself" if it == ours[0] else "hygiene runs under it"),
            )
        elif claim.confined_to and not within(table.folders.get(it.pid, ""), claim.confined_to):
            yield it, keep(Code.OUTSIDE_DEMO, "it is not part of the demo")
    # One such job refuses them all: a shell that is paused with its job sees the pause when it is resumed.
    jobs = ((it, shell) for it in found if claim.pausing and (shell := waiting_shell(table, it)))
    for job, shell in islice(jobs, 1):
        text = (
            f"{job}, is a job that its shell ({shell}) waits for. A pause would make that shell run its"
            " next command, or whatever is typed next. Pause a process under the job instead, or go to its"
            " terminal: Ctrl-Z and `fg` pause and resume it, if no command follows."
        )
        yield from ((it, keep(Code.FOREGROUND_JOB, text)) for it in found)


def waiting_shell(table: ProcessTable, it: Process) -> Process | None:
    """Return the shell that goes on to its next command as soon as this process pauses or ends."""
    for job in table.ancestry(it.pid):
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
