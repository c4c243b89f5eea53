"""Tie processes to a recorded session, and say which of them may be stopped without asking."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

import psutil

from hygiene_tui.core.facts.runs import ProcessId, Run
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.tools.agents import AGENTS, SESSION_VARIABLES, agent_of
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table, programs
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS

SESSION_MARKER = "HYGIENE_SESSION"  # our record's id, where a tool lets us set variables
SESSION_MARKERS = (SESSION_MARKER, *SESSION_VARIABLES)

_MULTIPLEXERS = ("tmux*", "tmate*", "screen", "screen-[0-9]*", "zellij", "dtach", "abduco", "mosh-server")
_TERMINALS = (
    *("xterm", "uxterm", "*rxvt*", "st", "foot", "footclient", "kitty", "alacritty", "wezterm*", "ghostty"),
    *(
        "konsole",
        "*-terminal*",
        "terminal",
        "terminator",
        "tilix",
        "ptyxis*",
        "kgx",
        "iterm*",
        "warp",
        "ttyd",
    ),
)
_EDITORS = (
    *("vi", "vim", "vim.*", "[gmn]vim", "neovide", "emacs*", "nano", "micro", "hx", "helix", "kak", "gedit"),
    *("kate", "code", "code-insiders", "code-server", "code helper*", "codium", "cursor", "cursor helper*"),
    *("windsurf*", "zed", "zed-editor", "subl", "sublime_text", "xcode", "idea", "pycharm", "webstorm"),
    *("goland", "clion", "rider", "rubymine", "phpstorm", "rustrover"),
)
_EDITOR_PATHS = (
    "*/.vscode-server*/*",
    "*/.cursor-server/*",
    "*/code-server/*",
    "*/visual studio code*.app/*",
)


def carried_by(variables: Mapping[str, str], run: Run) -> bool:
    """Return whether the variables name this session, by our id or by its tool's."""
    if not run.session:
        return False
    own = variables.get(tool.session_variable) if (tool := AGENTS.get(run.session.tool)) else None
    return variables.get(SESSION_MARKER) == run.id or own == run.session.id


def session_of(process: ProcessId, variables: Mapping[str, str], runs: Sequence[Run]) -> Run | None:
    """Return the last session that began before the process and whose id it carries.

    The last, because a resumed session keeps its id, and an agent inside another passes on both.
    """
    found = [run for run in runs if carried_by(variables, run) and began_before(run, process)]
    return max(found, key=lambda run: run.started, default=None)


def began_before(run: Run, process: ProcessId) -> bool:
    return bool(run.session and run.boot == process_table.boot_id() and run.session.began <= process.started)


def has_agent(run: Run) -> bool:
    return run.boot == process_table.boot_id() and process_table.is_alive(run.wrapper)


def with_processes(runs: Sequence[Run]) -> set[str]:
    """Return the ids of the runs whose session some process names."""
    every = [process_table.markers(pid, SESSION_MARKERS) for pid in psutil.pids()]
    return {run.id for run in runs if any(carried_by(variables, run) for variables in every)}


def calling_agent() -> ProcessId | None:
    """Return the process that ran this hook: our nearest ancestor that is more than a launcher."""
    for parent in psutil.Process().parents():
        with suppress(*PROCESS_ERRORS):
            if not programs.is_launcher(parent.name(), parent.cmdline()):
                return process_table.identify(parent.pid)
    return None


def terminal_of(pid: int) -> str:
    """Return a name for its controlling terminal, or nothing if it has none."""
    if host.LINUX:
        fields = host.read_text(f"/proc/{pid}/stat", 4096).rpartition(")")[2].split()
        return fields[4] if fields and fields[4] != "0" else ""
    with suppress(*PROCESS_ERRORS):
        return psutil.Process(pid).terminal() or ""
    return ""


def stoppable(run: Run, runs: Sequence[Run]) -> list[ProcessId]:
    """Return the session's own processes, less those that a person or a live agent may be working in.

    Spared are terminals, multiplexers, editors and agents with all that runs in them, and whatever
    holds a terminal other than the agent's. `runs` are all the recorded sessions.
    """
    parents: dict[int, int] = {}
    tied = []
    for pid in psutil.pids():
        process, parents[pid] = process_table.identify_with_parent(pid)
        if process and began_before(run, process) and pid != os.getpid():
            owner = session_of(process, process_table.markers(pid, SESSION_MARKERS), runs)
            tied += [process] if owner and owner.id == run.id else []
    usual = ("", run.session.terminal if run.session else "")
    on_terminals = {each.pid for each in tied if terminal_of(each.pid) not in usual}
    # Whatever started a process on a new terminal is a terminal program, whatever its name.
    hosts = on_terminals | ({parents[pid] for pid in on_terminals} & {each.pid for each in tied})
    above = {pid for each in tied for pid in _ancestry(each.pid, parents)}
    workplaces = hosts | set(filter(_is_workplace, above))
    # A launcher that is stopped may take its editor along.
    spared = {pid for each in workplaces for pid in _ancestry(each, parents)}
    return [
        each
        for each in tied
        if each.pid not in spared and workplaces.isdisjoint(_ancestry(each.pid, parents))
    ]


def _ancestry(pid: int, parents: Mapping[int, int]) -> Iterator[int]:
    """Yield the process and its ancestors, short of pid 1, which adopts every orphan."""
    seen = set()
    while pid > 1 and pid not in seen:
        seen.add(pid)
        yield pid
        pid = parents.get(pid, 0)


def _is_workplace(pid: int) -> bool:
    """Whether it is a terminal, a multiplexer, an editor or an agent. One that cannot be read counts."""
    try:
        process = psutil.Process(pid)
        name, command = process.name(), process.cmdline()
    except PROCESS_ERRORS:
        return True
    program = ""
    with suppress(*PROCESS_ERRORS):
        program = process.exe()
    names = {name_of(each).lower() for each in (name, *command[:1], program)}
    return (
        any(fnmatchcase(each, glob) for each in names for glob in (*_MULTIPLEXERS, *_TERMINALS, *_EDITORS))
        or any(fnmatchcase(program.lower(), glob) for glob in _EDITOR_PATHS)
        or bool(agent_of(name, command, program))
    )
