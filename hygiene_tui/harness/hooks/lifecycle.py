"""Create, find, update and drop the record of an agent's session, and the scratch folder that it names."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions import shortcut
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.runs import AgentSession, ProcessId
from hygiene_tui.core.paths import join, parent, within
from hygiene_tui.core.tools.agents import Agent
from hygiene_tui.core.units import DAY
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system.git import git_files
from hygiene_tui.system.places import tool_temp, user_name
from hygiene_tui.system.processes import process_table, session_facts


@dataclass(frozen=True, slots=True)
class CallingSession:
    """The session that a hook was called for."""

    tool: Agent
    session_id: str
    agent: ProcessId
    folder: str
    transcript: str = ""


def find(records: RunRecords, caller: CallingSession) -> AgentSession | None:
    """Return its record. A session that another process resumed is a new one."""
    wanted = (caller.agent, process_table.boot_id())
    return next((run for run in _with_id(records, caller) if (run.wrapper, run.boot) == wanted), None)


def find_without_agent(records: RunRecords, caller: CallingSession) -> AgentSession | None:
    """Return the newest record with the caller's id, if its agent has gone and its end is not recorded."""
    runs = _with_id(records, caller)
    if runs and runs[-1].ended is None and not session_facts.has_agent(runs[-1]):
        return runs[-1]
    return None


def renew_earlier_scratch(records: RunRecords, caller: CallingSession) -> None:
    """Restart the expiry of the scratch that a resumed session had before, since it still names it."""
    for run in _with_id(records, caller):
        if run.wrapper != caller.agent:
            with suppress(OSError):
                os.utime(run.scratch, follow_symlinks=False)


def begin(records: RunRecords, places: Places, caller: CallingSession, short_temp: bool) -> AgentSession:
    """Make the session's scratch and record. Raises HygieneError, and then leaves neither.

    With `short_temp`, `AgentSession.temp` is short enough to hold sockets.
    """
    cwd, hook = os.path.realpath(caller.folder), process_table.identify(os.getpid())
    project = git_files.checkout_around(cwd) or cwd
    assert hook
    repository = git_files.git_dirs(project)[1] if git_files.is_checkout(project) else ""
    run_id = f"hygiene-{caller.tool.key}-{os.urandom(4).hex()}"
    temp = _outside_sessions(_writable_temp(caller.tool, places), records)
    folder, run = f"{temp}/{run_id}", None
    try:
        os.mkdir(folder, 0o700)
    except OSError as error:
        raise HygieneError(f"cannot make scratch in {temp}: {cause(error)}") from None
    try:
        os.mkdir(f"{folder}/scratch", 0o700)
        run = AgentSession(
            id=run_id,
            folder=folder,
            command=(caller.tool.key,),
            user=user_name(),
            started=time.time(),
            boot=process_table.boot_id(),
            wrapper=caller.agent,
            scratch_inode=os.stat(f"{folder}/scratch").st_ino,
            shortcut=shortcut.make(folder, places.env) if short_temp else "",
            around=process_table.runs_around(),
            tool=caller.tool.key,
            session_id=caller.session_id,
            project=project,
            began=hook.started,
            terminal=agent.terminal if (agent := process_table.read_state(caller.agent.pid)) else "",
            transcript=caller.transcript,
            repository=repository,
            worktrees_before=tuple(git_files.registered_worktrees(repository)) if repository else (),
        )
        records.save(run)
    except (OSError, HygieneError) as error:
        if run:
            shortcut.remove(run)
        _remove_if_empty(folder)
        raise HygieneError(f"cannot record this session: {cause(error)}") from None
    return run


def set_ended(records: RunRecords, run: AgentSession, ended: float | None) -> None:
    """Record when its end hook ran; None, when the same agent takes it up again."""
    records.change(run, lambda stored: replace(stored, ended=ended))


def note_cost(places: Places, run: AgentSession, name: str, is_final: bool) -> None:
    """Measure where the session works, at its start and at its end."""
    from hygiene_tui.core.facts.sessions import SessionCost
    from hygiene_tui.store.sizes import SizeStore
    from hygiene_tui.system.processes import session_size

    store, now = SizeStore(places.state), time.time()
    records = store.sessions(run.started - DAY)
    if run.id in records or not is_final:
        record = records.get(run.id) or SessionCost(run.id, name, run.project, run.started, now, True)
        record = session_size.measured(record, run, records.values(), places.home, now, {})
        # If there was no time, the next scan measures it.
        store.add_sessions([replace(record, is_final=is_final and record.measured == now)])


def note_activity(run: AgentSession) -> None:
    """Mark the session as active now, which dates a crash and keeps temp cleaners off its folder."""
    shortcut.freshen(run)
    with suppress(OSError):
        os.utime(run.folder, follow_symlinks=False)


def forget_clean(records: RunRecords, now: float) -> None:
    """Drop the sessions that ended a while ago and left nothing, with their empty folders."""
    old = [
        run
        for run in records.sessions()
        if not session_facts.has_agent(run)
        and now - session_facts.last_active(run) > session_facts.CLEAN_SHOWN_FOR
        and _is_empty(run.scratch)
        and not session_facts.worktrees_left(run)
    ]
    occupied = session_facts.with_processes(old) if old else set()
    for run in old:
        if run.id not in occupied:
            _remove_if_empty(run.folder)
            shortcut.remove(run)
            records.forget(run)


def _with_id(records: RunRecords, caller: CallingSession) -> list[AgentSession]:
    wanted = (caller.tool.key, caller.session_id)
    return [run for run in records.sessions() if (run.tool, run.session_id) == wanted]


def _writable_temp(tool: Agent, places: Places) -> str:
    """Return a temp folder that the tool's sandbox lets commands write. Raises HygieneError.

    It is the same with the sandbox off, since a person can turn that on in the middle of a session.
    """
    if not tool.sandbox_temp:
        return places.temp
    folder = join(tool_temp(tool, places), tool.sandbox_temp.format(uid=os.getuid()))
    with suppress(OSError):
        os.mkdir(folder, 0o700)
    if os.path.lexists(folder) and (os.path.islink(folder) or os.lstat(folder).st_uid != os.getuid()):
        raise HygieneError(f"cannot make scratch in {folder}: it is a link, or another user's")
    return folder


def _outside_sessions(temp: str, records: RunRecords) -> str:
    """Return the temp folder, or if that lies in a session's folder, the folder around that session's.

    An agent that another started has that one's scratch as its temp folder, and may outlive it.
    """
    real = os.path.realpath(temp)
    return next((parent(run.folder) for run in records.sessions() if within(real, run.folder)), temp)


def _remove_if_empty(folder: str) -> None:
    from hygiene_tui.actions.remove import remove_if_empty  # slow to import, and seldom needed

    remove_if_empty(f"{folder}/scratch")
    remove_if_empty(folder)


def _is_empty(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError as error:
        return isinstance(error, FileNotFoundError)
