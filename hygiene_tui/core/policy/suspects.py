"""Find processes that seem left behind: orphans of agents, and servers that an agent started many times."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hygiene_tui.core.facts.processes import Process, ProcessTable
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.policy.processes import owner_of
from hygiene_tui.core.tools import programs
from hygiene_tui.core.tools.agents import AGENT_MARKERS

_MANY = 5  # a few threads of one agent may each have their own


@dataclass(frozen=True, slots=True)
class ServerCopies:
    name: str  # of the server. It holds no argument but the script
    older: tuple[Process, ...]  # the agent's children that run all but the newest copy, the oldest first
    newest: Process


def orphan_signs(
    table: ProcessTable, process: Process, sessions: Sequence[AgentSession] = ()
) -> tuple[str, ...]:
    """Return why an agent, or a process that one started, seems left behind. Empty if it does not.

    A marker alone is no sign, since people's terminals carry them too.
    """
    markers = [
        f"carries {name} of {tool}" for name, tool in AGENT_MARKERS.items() if name in process.variables
    ]
    signs = [f"its agent, pid {pid}, has ended" for pid in process.agent_pids if pid not in table.by_pid]
    if process.agent:
        if process.terminal or not table.is_adopted(table.launcher_of(process)):
            return ()
        owner = owner_of(table, process, [run for run in sessions if run.wrapper != process.id])
        in_use = (owner and table.has_agent(owner)) or any(pid in table.by_pid for pid in process.agent_pids)
        # With no marker, its session is the kernel's: that of the terminal or the script that started it.
        had_session = markers or (process.session and process.session not in table.by_pid)
        if (in_use and not signs) or not had_session:
            return ()
        return (*markers, *signs, "it is an agent with no terminal, and its parent has ended")
    if process.parent not in table.by_pid or table.is_adopted(process):
        signs.append("its parent has ended")
    if not process.terminal:
        signs.append("it has no terminal, and no agent above it")
    return (*markers, *signs) if signs else ()


def copies_under(
    table: ProcessTable, agent: Process, folder_of: Callable[[int], str], pipe_into: Callable[[int], str]
) -> Iterator[ServerCopies]:
    """Yield each server that runs many times with one command in one folder.

    Only what the agent itself started counts: a build's compilers and a server's workers have another parent.
    """
    children = table.children_of(agent)
    if len(children) < _MANY:
        return
    servers = {child: _launched_by(table, child) for child in children}
    alike = defaultdict[tuple[tuple[str, ...], str], list[Process]](list)
    for child in sorted(children, key=lambda child: (child.id.started, child.pid)):
        if _may_be_a_copy(table, child, servers[child]):
            alike[servers[child].command, folder_of(servers[child].pid)].append(child)
    for *older, newest in (group for group in alike.values() if len(group) >= _MANY):
        server = servers[newest]
        if programs.is_called_a_server(server.command) or _each_has_a_pipe(older, pipe_into):
            yield ServerCopies(programs.server_name(server.name, server.command), tuple(older), newest)


def _launched_by(table: ProcessTable, process: Process) -> Process:
    """Return what `npx`, `uvx` or `sh -c` started, or else the process itself."""
    while process.launches and len(children := table.children_of(process)) == 1:
        process = children[0]
    return process


def _may_be_a_copy(table: ProcessTable, child: Process, server: Process) -> bool:
    if child.forked or not server.command or programs.is_worker(server.name, server.command):
        return False
    return not any(process.agent or process.helper for process in table.trees([child]))


def _each_has_a_pipe(children: Sequence[Process], pipe_into: Callable[[int], str]) -> bool:
    """Whether the agent talks to each on its standard input, as it does to an MCP server."""
    pipes = {pipe_into(child.pid) for child in children if child.name not in programs.SHELLS}
    return len(pipes - {""}) == len(children)
