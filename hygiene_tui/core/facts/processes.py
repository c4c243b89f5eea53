"""One reading of the running processes: what each is, who started it, and which paths it uses."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from hygiene_tui.core.facts.runs import AgentSession, ProcessId
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.tools import programs
from hygiene_tui.core.tools.agents import AGENT_MARKERS, AGENTS, PID_VARIABLES, agent_of

RUN_MARKER = "HYGIENE_RUN"  # the ids of the runs that a process is in, outermost first
SESSION_MARKER = "HYGIENE_SESSION"  # our record's id, where a tool lets us set variables
# All that we take from an environment. The rest holds secrets.
VARIABLES = (RUN_MARKER, SESSION_MARKER, *AGENT_MARKERS, *programs.WORKPLACE_VARIABLES, "WINDOW", "HOME")
ADOPTERS = ("systemd", "init", "launchd", "tini", "dumb-init", "docker-init")  # an orphan's new parent

# The dashboard asks these of every process at every refresh.
_agent_of, _role_of = lru_cache(4096)(agent_of), lru_cache(4096)(programs.role_of)


@dataclass(frozen=True, slots=True, eq=False)
class Process:
    """Two readings of one process are equal, whatever it did between them."""

    id: ProcessId
    name: str
    parent: int = 1
    group: int = 0
    session: int = 0  # the kernel's: a terminal's or a daemon's, not an agent's
    terminal: str = ""
    in_foreground: bool = False
    forked: bool = False  # it still runs its parent's program, as a worker does
    helper: bool = False  # one of hygiene's own
    program: str = ""
    command: tuple[str, ...] = field(default=(), repr=False)  # may hold secrets: shown, and never stored
    variables: Mapping[str, str] = field(default_factory=dict)  # those of VARIABLES
    hidden: bool = False  # its variables are unknown, as macOS hides those of its own programs

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Process) and self.id == other.id

    def __hash__(self) -> int:
        return self.id.pid

    def __str__(self) -> str:
        return f"{self.name or 'a process'}, pid {self.pid}"

    @property
    def pid(self) -> int:
        return self.id.pid

    @property
    def agent(self) -> str:
        """The name of the agent tool that it is, if any."""
        return _agent_of(self.name, self.command, self.program)

    @property
    def role(self) -> str:
        """What its command looks like, such as a dev server or a browser; or nothing."""
        return _role_of(self.command)

    @property
    def launches(self) -> bool:
        """Whether it only starts another command, and waits for it."""
        return programs.is_launcher(self.name, self.command) or programs.is_package_runner(self.command)

    @property
    def has_script(self) -> bool:
        """Of a shell: whether it runs a script or a command, and does not wait at a prompt."""
        return self.launches or any(not word.startswith("-") for word in self.command[1:])

    @property
    def run_ids(self) -> list[str]:
        """The runs that its variables place it in, outermost first."""
        return self.variables.get(RUN_MARKER, "").split()

    @property
    def agent_pids(self) -> list[int]:
        """The pids that its variables give for the agents that started it."""
        given = (self.variables.get(name, "") for name in PID_VARIABLES)
        return [int(pid) for pid in given if pid.isdecimal() and len(pid) < 10]


class Socket(NamedTuple):
    address: str  # a path, or ":PORT"
    listening: bool
    near_end: str = ""
    far_end: str = "unknown"


@dataclass(frozen=True)
class ProcessTable:
    by_pid: Mapping[int, Process]
    us: int  # our own pid
    boot: str = ""
    # These are slow to read, so they are filled in only for the processes that may get a signal.
    sockets: Mapping[int, tuple[Socket, ...]] = field(default_factory=dict)
    folders: Mapping[int, str] = field(default_factory=dict)
    waiting: frozenset[int] = frozenset()  # shells that are waiting for a child
    denied: frozenset[int] = frozenset()  # the system would refuse our signals

    def __iter__(self) -> Iterator[Process]:
        return iter(self.by_pid.values())

    def find(self, process: ProcessId) -> Process | None:
        """Return the process, unless it has ended. Another that has its pid by now is not it."""
        found = self.by_pid.get(process.pid)
        return found if found and found.id == process else None

    def ancestry(self, pid: int) -> list[Process]:
        """Return the process, its parent, and so on, short of pid 1, which adopts every orphan."""
        line: dict[int, Process] = {}
        while pid in self.by_pid and pid not in line and (pid != 1 or not line):
            line[pid] = self.by_pid[pid]
            pid = line[pid].parent
        return list(line.values())

    def trees(self, tops: Iterable[Process]) -> dict[Process, int]:
        """Return these processes and their descendants in tree order, each with its depth."""
        found: dict[Process, int] = {}
        stack = [(top, 0) for top in reversed(self.parents_first(tops))]
        while stack:
            process, depth = stack.pop()
            if process not in found:
                found[process] = depth
                stack += ((child, depth + 1) for child in reversed(self._children.get(process.pid, [])))
        return found

    def children_of(self, process: Process) -> list[Process]:
        return self._children.get(process.pid, [])

    def parents_first(self, processes: Iterable[Process]) -> list[Process]:
        return sorted(processes, key=lambda process: (len(self.ancestry(process.pid)), process.pid))

    def launcher_of(self, process: Process) -> Process:
        """Return the topmost of the launchers straight above it, or else the process itself."""
        top = process
        for ancestor in self.ancestry(process.pid)[1:]:
            if not ancestor.launches:
                break
            top = ancestor
        return top

    def is_adopted(self, process: Process) -> bool:
        """Return whether its parent is one that takes over orphans, such as init."""
        parent = self.by_pid.get(process.parent)
        return bool(parent and (parent.pid == 1 or parent.name in ADOPTERS))

    def is_stray_shell(self, process: Process) -> bool:
        """Return whether it is a shell with no parent and no terminal, whose variables are unknown."""
        is_shell = process.name in programs.SHELLS
        return process.hidden and is_shell and not process.terminal and self.is_adopted(process)

    def has_agent(self, run: AgentSession) -> bool:
        return run.boot == self.boot and bool(self.find(run.wrapper))

    def began_before(self, run: AgentSession, process: Process) -> bool:
        return run.boot == self.boot and run.began <= process.id.started

    @cached_property
    def _children(self) -> dict[int, list[Process]]:
        found: dict[int, list[Process]] = {}
        for process in self:
            found.setdefault(process.parent, []).append(process)
        return found


def carried_by(variables: Mapping[str, str], run: AgentSession) -> bool:
    """Return whether the variables name this session, by our id or by its tool's."""
    own = variables.get(tool.session_variable) if (tool := AGENTS.get(run.tool)) else None
    return variables.get(SESSION_MARKER) == run.id or own == run.session_id


_MOST_ARGUMENTS, _LONGEST_PATH = 300, 1024
# What a script with hidden variables holds. No file can have this path.
ANY_ENVIRONMENT = "/dev/null/any environment"


@dataclass(frozen=True, slots=True)
class Use:
    """A process's hold on a path."""

    path: str
    pid: int
    name: str
    how: str  # "open in", "the working folder of", ...
    ours: bool = False  # this process, or one of its ancestors

    def __str__(self) -> str:
        return f"{self.how} {self.name}, pid {self.pid}"


class Uses:
    """All the uses of one reading, indexed by path. With an `error`, any path may be in use."""

    def __init__(self, uses: Iterable[Use] = (), error: str = "") -> None:
        self.error = error
        self.every = tuple(uses)
        self._by_path: dict[str, list[Use]] = {}
        for use in self.every:
            self._by_path.setdefault(use.path, []).append(use)
        self._paths = PathSet(self._by_path)

    def inside(self, folder: str) -> list[Use]:
        return [use for path in self._paths.below(folder) for use in self._by_path[path]]


def programs_in_arguments(command: Sequence[str], cwd: str) -> Iterator[str]:
    """Yield the program and script that a command line names. The process may hold neither open."""
    words = [word for word in command if not word.startswith("-")][:2]
    return _as_paths((word for word in words if "/" in word), cwd)


def paths_in_arguments(command: Sequence[str], cwd: str) -> Iterator[str]:
    """What the arguments would name if they were paths: a server may hold nothing of its folder open.

    Those of `hygiene` give none, as looking at a folder is not using it.
    """
    if len(command) == 1:  # Chromium, for one, rewrites its command line as one string
        command = [*command[0].split(), *(f"--{option}" for option in command[0].split(" --")[1:])]
    if any(word in ("hygiene", "hygiene_tui") or word.endswith("/bin/hygiene") for word in command[:3]):
        return
    for word in command[1:_MOST_ARGUMENTS]:
        candidates = [word.partition("=")[2]]  # --option=DIR
        if not word.startswith("-"):
            candidates.insert(0, word)
        elif word[2:3] == "/":  # -oDIR
            candidates.append(word[2:])
        yield from _as_paths(candidates, cwd)


def _as_paths(words: Iterable[str], cwd: str) -> Iterator[str]:
    for word in words:
        if 0 < len(word) < _LONGEST_PATH and (cwd or word.startswith("/")):
            yield "/" + posixpath.normpath(posixpath.join(cwd, word)).lstrip("/")
