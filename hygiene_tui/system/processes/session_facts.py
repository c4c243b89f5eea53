"""Check a session that a hook recorded against the machine: its agent, last activity and worktrees."""

import os
from collections.abc import Sequence
from contextlib import suppress

from hygiene_tui.core.facts.processes import Process, ProcessTable, carried_by
from hygiene_tui.core.facts.runs import AgentSession, ProcessId
from hygiene_tui.core.paths import within
from hygiene_tui.core.tools import programs
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.core.units import HOUR, MINUTE
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import process_table

CLEAN_SHOWN_FOR = HOUR  # a session that left nothing is news for this long
_LAST_COMMAND = 10 * MINUTE  # how long a crashed session may have worked past its last sign of life


def has_agent(run: AgentSession) -> bool:
    return run.boot == process_table.boot_id() and process_table.is_alive(run.wrapper)


def with_processes(runs: Sequence[AgentSession]) -> set[str]:
    """Return the ids of the runs whose session some process names, or may name in hidden variables."""
    table = process_table.read_table()
    return {
        run.id
        for run in runs
        for process in table
        if carried_by(process.variables, run) or (process.hidden and fits(table, process, run))
    }


def fits(table: ProcessTable, process: Process, run: AgentSession) -> bool:
    """Return whether the process belongs to the session by its folder and time, where no id can be read."""
    tool = AGENTS.get(run.tool)
    may_be_the_tools = table.is_stray_shell(process) or bool(tool and tool.plain_marker in process.variables)
    return (
        may_be_the_tools
        and table.began_before(run, process)
        and process_table.started_at(process.pid) <= over_by(run) + 1
        and within(process_table.folder_of(process.pid), run.project)
    )


def calling_agent() -> ProcessId | None:
    """Return the process that ran this hook: our nearest ancestor that is more than a launcher."""
    for pid in process_table.ancestors():
        name, command = process_table.name_of(pid), process_table.arguments_of(pid)
        if name and command and not programs.is_launcher(name, command):
            return process_table.identify(pid)
    return None


def last_active(run: AgentSession) -> float:
    """Return when the session ended, or else its last sign of life."""
    if run.over is not None:
        return run.over
    times = [run.started]
    for path in (run.transcript, run.folder):
        with suppress(OSError, ValueError):
            times.append(os.stat(path).st_mtime)
    return max(times)


def over_by(run: AgentSession) -> float:
    """Return the time after which nothing new is taken for the session's doing."""
    return last_active(run) + (_LAST_COMMAND if run.over is None else 0)


def worktrees_left(run: AgentSession, others: Sequence[AgentSession] = ()) -> tuple[str, ...]:
    """Return the project's worktrees that were made while the session ran, and are still there.

    One whose end is not known gets none from after the next of the `others` began in its repository.
    """
    if not run.repository:
        return ()
    until, found = over_by(run), []
    if run.over is None:
        same = (other.started for other in others if other.repository == run.repository)
        until = min([until, *(started for started in same if started > last_active(run))])
    for path, git_dir in git_files.registered_worktrees(run.repository).items():
        if path not in run.worktrees_before and os.path.isdir(path):
            with suppress(OSError):  # git writes `commondir` once
                if os.stat(f"{git_dir}/commondir").st_mtime <= until:
                    found.append(path)
    return tuple(found)
