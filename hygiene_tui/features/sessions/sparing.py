"""Which processes carry a session's id only by inheritance, or serve others, and so must keep running."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import psutil

from hygiene_tui.core.facts.runs import ProcessId, Run
from hygiene_tui.core.tools.agents import AGENT_MARKERS
from hygiene_tui.system.processes import process_table, programs, servers, session_ties
from hygiene_tui.system.processes.process_tree import ProcessTree

# Each terminal, multiplexer, editor or desktop launcher sets some of these for what starts in it.
WORKPLACE_VARIABLES = (
    *("TMUX", "TMUX_PANE", "STY", "ZELLIJ_SESSION_NAME", "NVIM", "VIM_TERMINAL", "INSIDE_EMACS"),
    *("VSCODE_PID", "VSCODE_GIT_IPC_HANDLE", "WINDOWID", "KITTY_PID", "WEZTERM_PANE", "ALACRITTY_WINDOW_ID"),
    *("GNOME_TERMINAL_SCREEN", "KONSOLE_DBUS_SESSION", "TERM_SESSION_ID", "GIO_LAUNCHED_DESKTOP_FILE_PID"),
)
_BROWSER = re.compile(
    r"(?:google[- ])?chrom(?:e|ium(?:-browser)?)|firefox(?:-bin|-esr)?|msedge|brave|vivaldi-bin|opera",
    re.IGNORECASE,
)
_DRIVEN_OR_HELPER = re.compile(r" --?(?:headless|remote-debugging|marionette|juggler|type=|contentproc)")


def to_stop(run: Run, runs: Sequence[Run], workplace: Mapping[str, str]) -> list[ProcessId]:
    """Return the session's leftovers that nobody else is working with.

    `runs` are all the recorded sessions, and `workplace` is the agent's own WORKPLACE_VARIABLES.
    """
    if not (found := session_ties.stoppable(run, runs)):
        return []
    tree, live = ProcessTree(), [each for each in runs if session_ties.has_agent(each)]
    spared = {
        *_of_inner_agents(run, live, tree, found),
        *_of_the_same_conversation(run, live, found),
        *(it.pid for it in found if _began_elsewhere(it.pid, workplace) or _is_persons_browser(it.pid)),
        *_with_clients(run, tree, found),
    }
    older = tree.pids(lambda it: session_ties.carried_by(it.markers, run))
    spared |= {pid for pid in older if pid != 1 and not session_ties.began_before(run, tree.by_pid[pid].id)}
    above = {each for pid in spared for each in tree.ancestry(pid)}  # a launcher may take its child along
    return [it for it in found if it.pid not in above and spared.isdisjoint(tree.ancestry(it.pid))]


def _of_inner_agents(
    run: Run, live: Sequence[Run], tree: ProcessTree, found: Sequence[ProcessId]
) -> Iterator[int]:
    """Yield the live agents that this session started, and what they have put in the background."""
    recorded = {each.wrapper for each in live}
    for agent in tree.by_pid.values():
        if (agent.agent or agent.id in recorded) and session_ties.carried_by(agent.markers, run):
            yield agent.id.pid
            inherited = process_table.markers(agent.id.pid, AGENT_MARKERS)
            later = (it.pid for it in found if it.started >= agent.id.started)
            yield from (pid for pid in later if process_table.markers(pid, AGENT_MARKERS) != inherited)


def _of_the_same_conversation(run: Run, live: Sequence[Run], found: Sequence[ProcessId]) -> Iterator[int]:
    """Yield what may belong to a live agent that has the same session open."""
    twins = [it for it in live if it.session and run.session and it.session.id == run.session.id]
    for process in found:
        named = process_table.markers(process.pid, [session_ties.SESSION_MARKER]).values()
        if run.id not in named and any(session_ties.began_before(twin, process) for twin in twins):
            yield process.pid


def _began_elsewhere(pid: int, workplace: Mapping[str, str]) -> bool:
    """Return whether it was started in a terminal or editor other than the agent's, even a closed one."""
    return not process_table.markers(pid, WORKPLACE_VARIABLES).items() <= workplace.items()


def _is_persons_browser(pid: int) -> bool:
    """Whether it is an ordinary browser. One that an agent's link opened may now hold a person's tabs."""
    with suppress(*process_table.PROCESS_ERRORS):
        process = psutil.Process(pid)
        if _BROWSER.fullmatch(process.name()):
            return not _DRIVEN_OR_HELPER.search(" ".join(process.cmdline()))
    return False


def _with_clients(run: Run, tree: ProcessTree, found: Sequence[ProcessId]) -> Iterator[int]:
    """Yield the daemons that someone is connected to. An open tab does not keep a development server."""
    for server in servers.servers_among(found, (), run.folder):
        it = tree.by_pid.get(server.process.pid)
        if it and server.has_clients and it.role != programs.DEV_SERVER:
            yield it.id.pid
