"""What a person should know about a process before signalling it."""

import os
from dataclasses import dataclass

import psutil

from hygiene_tui.actions import signals
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.runs import ProcessId, RunState
from hygiene_tui.core.facts.sessions import Session, SessionKind
from hygiene_tui.core.paths import within
from hygiene_tui.engine.context import Context
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.in_use import open_files
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS
from hygiene_tui.system.processes.process_tree import answer_or
from hygiene_tui.system.processes.sessions import SessionMeter


@dataclass(frozen=True, slots=True)
class NamedProcess:
    id: ProcessId
    name: str

    def __str__(self) -> str:
        return f"{self.name}, pid {self.id.pid}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessDescription:
    process: NamedProcess
    command: tuple[str, ...]  # may hold secrets: it is shown, and never stored
    folder: str
    age: float  # seconds
    children: tuple[NamedProcess, ...]  # all descendants; they get the same signal
    ports: tuple[int, ...]  # its children's too
    writing: tuple[str, ...]  # files that it or a child has open for writing, biggest first
    evidence: tuple[str, ...]  # why it looks left behind
    agent: NamedProcess | None  # the live agent that it is, or belongs to
    agents_below: tuple[NamedProcess, ...]  # live agents among its children
    run: str  # the id of the running `hygiene run` that it belongs to
    paused: bool
    refusal: str  # why no signal will be sent; empty if one may be

    @property
    def is_agent(self) -> bool:
        return self.agent is not None and self.agent.id == self.process.id


def describe(context: Context, target: ProcessId | int) -> ProcessDescription:
    """Return the process as it is now. Raises HygieneError if it has ended.

    Pass a ProcessId where one is known. A bare pid means whichever process has it now; from here on the
    description holds that one by identity.
    """
    pid = target if isinstance(target, int) else target.pid
    identity = process_table.identify(pid) if pid > 0 else None
    try:
        if identity is None or target not in (pid, identity):
            raise psutil.NoSuchProcess(max(pid, 0))
        return _describe(context, identity, psutil.Process(pid))
    except PROCESS_ERRORS:
        raise HygieneError(f"pid {pid} has ended") from None


def refusal(context: Context, process: ProcessId) -> str:
    """Return why the process must get no signal from us, or an empty string."""
    if process.pid <= 1:
        return "pid 1 keeps the system running"
    if process.pid == os.getpid():
        return "it is hygiene itself"
    if process.pid in {parent.pid for parent in psutil.Process().parents()}:
        return "hygiene runs under it"
    if not signals.may_signal(process.pid):
        return "it belongs to another user"
    confined_to = context.scope.confined_to
    if confined_to and not within(answer_or(lambda: psutil.Process(process.pid).cwd(), ""), confined_to):
        return "it is not part of the demo"
    return ""


def _describe(context: Context, identity: ProcessId, process: psutil.Process) -> ProcessDescription:
    found = (process_table.identify(child.pid) for child in process.children(recursive=True))
    children = tuple(_named(child) for child in found if child)
    pids = [identity.pid, *(child.id.pid for child in children)]
    sessions = SessionMeter().look(context.runs())
    own = next((it for it in sessions if any(member.id == identity for member in it.members)), None)
    # Without the runs, as an agent that a run started is otherwise listed as a part of that run.
    agents = [it for it in SessionMeter().look(()) if it.kind is SessionKind.AGENT and it.members]
    around = next((it for it in agents if any(member.id == identity for member in it.members)), None)
    files = sorted(open_files(lambda path: not within(path, "/dev"), pids), key=lambda file: -file.size)
    return ProcessDescription(
        process=_named(identity),
        command=tuple(answer_or(process.cmdline, list[str]())),
        folder=answer_or(process.cwd, ""),
        age=max(0.0, context.clock() - process.create_time()),
        children=children,
        ports=tuple(sorted({port for pid in pids for port in process_table.listening_ports(pid)})),
        writing=tuple(dict.fromkeys(file.path for file in files if file.writing)),
        evidence=own.evidence if own else (),
        agent=_agent_of(around) if around else None,
        agents_below=tuple(agent for it in agents if (agent := _agent_of(it)).id.pid in pids[1:]),
        run=own.run.id if own and own.run and own.run.state is RunState.RUNNING else "",
        paused=process_table.is_suspended(identity.pid),
        refusal=refusal(context, identity),
    )


def _named(process: ProcessId) -> NamedProcess:
    return NamedProcess(process, process_table.name_of(process.pid) or "a process")


def _agent_of(session: Session) -> NamedProcess:
    own = next((each for each in session.members if str(each.id.pid) == session.key), session.members[0])
    return NamedProcess(own.id, session.name)
