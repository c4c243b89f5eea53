"""Read the table of processes, or one fact about one. A pid alone does not say who it is: it is reused."""

import json
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import psutil

from hygiene_tui.core.facts.processes import RUN_MARKER, VARIABLES, Process, ProcessTable, Socket
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.tools.programs import SHELLS
from hygiene_tui.system import host, macos

# What asking about one process can raise. The last two come from psutil on macOS.
PROCESS_ERRORS = (psutil.Error, OSError, SystemError, RuntimeError)
_SETTLED = 3.0  # seconds after which a new process is unlikely to exec something else
_FORKED_WITHOUT_EXEC = 0x40
_NAME_LENGTH = 15  # Linux cuts a name here
_MAY_CHANGE = ("parent", "group", "session", "terminal", "in_foreground")
T = TypeVar("T")


class TableReader:
    """Reads the table. From one reading to the next, it remembers what each settled process is."""

    def __init__(self) -> None:
        self._last: dict[ProcessId, tuple[Process, float]] = {}  # with the time at which it was first seen

    def read(self, pids: Iterable[int] | None = None) -> ProcessTable:
        """Return these processes, or all. One that ends meanwhile is left out."""
        found, now = {}, time.monotonic()
        if not host.LINUX:
            # psutil lists the terminals once. A process on a later one would seem to have none.
            with suppress(AttributeError):
                psutil._psposix.get_terminal_map.cache_clear()  # type: ignore[attr-defined]
        for it in filter(None, map(read_state, psutil.pids() if pids is None else pids)):
            old, seen = self._last.get(it.id, (it, now))
            if now - seen > _SETTLED and old.name[:_NAME_LENGTH] == it.name[:_NAME_LENGTH]:
                it = replace(old, **{name: getattr(it, name) for name in _MAY_CHANGE})
            else:
                it = _with_program(it)
            found[it.id] = it, seen
        self._last = found
        return ProcessTable({each.pid: it for each, (it, _) in found.items()}, os.getpid(), boot_id())

    def unsettled(self) -> set[int]:
        """Return the pids in the last reading that may yet become another program."""
        return {each.pid for each, (_, seen) in self._last.items() if time.monotonic() - seen <= _SETTLED}


def read_table(pids: Iterable[int] | None = None) -> ProcessTable:
    return TableReader().read(pids)


def read_state(pid: int) -> Process | None:
    """Return its identity, and what can change while it runs one program. None if it has ended."""
    if host.LINUX:
        head, _, rest = _read_proc(pid, "stat").rpartition(b")")
        if not (fields := rest.split()) or fields[0] in b"ZX":
            return None
        parent, group, session, device, foreground, flags = map(int, fields[1:7])
        return Process(
            id=ProcessId(pid, float(fields[19])),
            name=os.fsdecode(head.partition(b"(")[2]),
            parent=parent,
            group=group,
            session=session,
            terminal=str(device or ""),
            in_foreground=group == foreground,
            forked=bool(flags & _FORKED_WITHOUT_EXEC),
        )
    with suppress(*PROCESS_ERRORS):
        process = psutil.Process(pid)
        if identity := identify(pid):
            terminal = answer_or(process.terminal, None) or ""
            return Process(
                id=identity,
                name=name_of(pid),
                parent=process.ppid(),
                group=group_of(pid) or 0,
                session=answer_or(lambda: os.getsid(pid), 0),
                terminal=terminal,
                in_foreground=bool(terminal),  # psutil does not tell, so any job there may be in front
            )
    return None


def _with_program(it: Process) -> Process:
    # Before the command: one that is ending then loses both, and does not seem to have dropped its marker.
    known = known_variables(it.pid, (*VARIABLES, host.PROBE_MARKER, "pm2_env"))
    variables = known or {}
    if host.LINUX:
        line = os.fsdecode(_read_proc(it.pid, "cmdline")).rstrip("\0")
        command = line.split("\0") if "\0" in line else line.split()  # a program may have set a title
        program = host.read_link(f"/proc/{it.pid}/exe").removesuffix(" (deleted)")
    else:
        command = answer_or(lambda: psutil.Process(it.pid).cmdline(), list[str]())
        program = answer_or(lambda: psutil.Process(it.pid).exe(), "")
        it = replace(it, hidden=known is None, forked=_is_worker(it, program))
    title = os.path.basename(command[0]) if command else ""
    name = title if len(it.name) == _NAME_LENGTH and title.startswith(it.name) else it.name
    helper = host.PROBE_MARKER in variables
    # A worker of a pm2 cluster starts with the daemon's variables. Those of whoever asked for it are in here.
    if asked_with := variables.pop("pm2_env", ""):
        with suppress(ValueError, AttributeError, RecursionError):
            variables = {key: str(value) for key, value in json.loads(asked_with).items() if key in VARIABLES}
    return replace(it, name=name, command=tuple(command), program=program, variables=variables, helper=helper)


def _is_worker(process: Process, program: str) -> bool:
    """psutil does not tell a fork. A worker runs its parent's program, and has wiped its variables."""
    if not program or process.name in SHELLS or markers(process.pid, ["PATH"]):
        return False
    return program == answer_or(lambda: psutil.Process(process.parent).exe(), "")


def sockets_of(pid: int) -> Iterator[Socket]:
    """Yield its TCP sockets that listen or are connected, and its Unix sockets that have a name."""
    named = set()
    for it in answer_or(lambda: psutil.Process(pid).net_connections("all"), list[Any]()):
        if it.laddr and isinstance(it.laddr, str):
            # An accepted socket has its listener's name.
            yield Socket(it.laddr, it.laddr not in named, it.laddr)
            named.add(it.laddr)
            # screen hangs up on a client once it has its terminal, and marks its socket as executable.
            if name_of(pid).lower().startswith("screen") and os.access(it.laddr, os.X_OK):
                yield Socket(it.laddr, listening=False)
        elif it.laddr and it.status in (psutil.CONN_LISTEN, psutil.CONN_ESTABLISHED):
            yield Socket(f":{it.laddr.port}", it.status == psutil.CONN_LISTEN, str(it.laddr), str(it.raddr))


def answer_or(question: Callable[[], T], otherwise: T) -> T:
    """Return the answer, or `otherwise` if the process refuses: it may still answer other questions."""
    try:
        return question()
    except PROCESS_ERRORS:
        return otherwise


def folder_of(pid: int) -> str:
    if host.LINUX:  # a hook asks this of every process
        return host.read_link(f"/proc/{pid}/cwd").removesuffix(" (deleted)")
    return answer_or(lambda: psutil.Process(pid).cwd(), "")


def pipe_into(pid: int) -> str:
    """Return the name of the pipe or socket that is its standard input, if one is. Only Linux tells."""
    source = host.read_link(f"/proc/{pid}/fd/0") if host.LINUX else ""
    return source if source.startswith(("pipe:", "socket:")) else ""


def started_at(pid: int) -> float:
    return answer_or(lambda: psutil.Process(pid).create_time(), time.time())


def _read_proc(pid: int, name: str) -> bytes:
    """Return one of its files in /proc, or nothing. This is done for every process, so it avoids `open`."""
    try:
        fd = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            data = chunk = os.read(fd, 1 << 15)
            while len(chunk) == 1 << 15:
                data += (chunk := os.read(fd, 1 << 15))
            return data
        finally:
            os.close(fd)
    except OSError:
        return b""


def identify(pid: int) -> ProcessId | None:
    """Return its identity, or None if it has ended. Setting the clock does not change it."""
    if host.LINUX:
        return it.id if (it := read_state(pid)) else None
    with suppress(*PROCESS_ERRORS):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            _, started = getattr(process, "_ident", (0, None))  # unlike `create_time`, it never moves
            return ProcessId(pid, float(process.create_time() if started is None else started))
    return None


def is_alive(process: ProcessId) -> bool:
    return identify(process.pid) == process


@cache
def boot_id() -> str:
    """Return what tells this boot from any other. Only Linux has it."""
    return host.read_text("/proc/sys/kernel/random/boot_id").strip()


def name_of(pid: int) -> str:
    if host.LINUX:
        return host.read_text(f"/proc/{pid}/comm", 64).removesuffix("\n")
    with suppress(*PROCESS_ERRORS):
        return psutil.Process(pid).name()
    return ""


def markers(pid: int, names: Collection[str]) -> dict[str, str]:
    """Return those of the named variables that it is known to have. A missing one proves nothing."""
    return known_variables(pid, names) or {}


def known_variables(pid: int, names: Collection[str]) -> dict[str, str] | None:
    """Return those of the named variables that it has. The rest of an environment holds secrets.

    None if they are unknown. For its own programs, such as `sh`, macOS gives none and reports no error.
    """
    if host.LINUX:
        block = b"\0" + _read_proc(pid, "environ")
        parts = ((name, block.rpartition(b"\0" + name.encode() + b"=")) for name in names)
        return {name: os.fsdecode(rest.partition(b"\0")[0]) for name, (_, found, rest) in parts if found}
    with suppress(*PROCESS_ERRORS):
        if every := psutil.Process(pid).environ() or macos.environment(pid):
            return {name: value for name, value in every.items() if name in names}
    return None


def run_marker(run_id: str) -> dict[str, str]:
    """Return the variable for a run's processes, which also names the runs around it."""
    return {RUN_MARKER: f"{os.environ.get(RUN_MARKER, '')} {run_id}".strip()}


def runs_around() -> tuple[str, ...]:
    return tuple(os.environ.get(RUN_MARKER, "").split())


def ourselves_and_ancestors() -> set[int]:
    """Return our own pid, and those of all our ancestors."""
    line, pid = {os.getpid()}, os.getppid()
    while pid and pid not in line:
        line.add(pid)
        pid = it.parent if (it := read_state(pid)) else 0
    return line


def group_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getpgid(pid) if pid else None  # to getpgid, 0 means ourselves
    return None


def is_alone_in_group() -> bool:
    ours = os.getpgrp()
    return [pid for pid in psutil.pids() if group_of(pid) == ours] == [os.getpid()]


def is_suspended(pid: int) -> bool:
    if host.LINUX:
        return _read_proc(pid, "stat").rpartition(b")")[2].startswith(b" T")
    with suppress(*PROCESS_ERRORS):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


def is_waiting_shell(it: Process) -> bool:
    """Return whether it is a shell that waits for a child. Only Linux tells."""
    return (
        host.LINUX
        and it.name in SHELLS
        and bool(re.search(b"do_wait|sigsuspend", _read_proc(it.pid, "wchan")))
    )


def children() -> list[int]:
    """Return the pids of our own children, including those that have ended."""
    listing = f"/proc/self/task/{os.getpid()}/children"
    if host.LINUX and os.path.exists(listing):
        return [int(pid) for pid in host.read_text(listing).split()]
    return [child.pid for child in psutil.Process().children()]


def in_our_pipeline(pid: int) -> bool:
    """Return whether the same shell started it with us, in one pipeline."""
    with suppress(*PROCESS_ERRORS):
        if stat.S_ISFIFO(os.fstat(1).st_mode) and os.getpgid(pid) == os.getpgrp():
            ours, other = psutil.Process(), psutil.Process(pid)
            return other.ppid() == ours.ppid() and 0 <= other.create_time() - ours.create_time() < 0.1
    return False


def owner_and_memory(pid: int) -> tuple[str, int]:
    with suppress(*PROCESS_ERRORS):
        process = psutil.Process(pid)
        return process.username(), process.memory_info().rss
    return "unknown", 0


def memory_of(pid: int, exact: bool = False) -> int:
    """Return its resident bytes.

    `exact` is slower. On Linux it divides a shared page among its users, and leaves out mapped files.
    """
    rollup = host.read_text(f"/proc/{pid}/smaps_rollup") if exact else ""
    if kilobytes := re.findall(r"(?m)^Pss_(?:Anon|Shmem): +(\d+)", rollup):
        return 1024 * sum(map(int, kilobytes))
    with suppress(*PROCESS_ERRORS):
        return int(psutil.Process(pid).memory_info().rss)
    return 0


def listening_ports(pid: int) -> tuple[int, ...]:
    with suppress(*PROCESS_ERRORS):
        sockets = psutil.Process(pid).net_connections("tcp")
        return tuple(sorted({socket.laddr.port for socket in sockets if socket.status == psutil.CONN_LISTEN}))
    return ()


def port_problem(port: int) -> str:
    """Return why a server could not listen there, or nothing if it could."""
    import errno
    import socket

    wildcards = [(socket.AF_INET, "0.0.0.0"), (socket.AF_INET6, "::")]
    # On macOS and BSD a wildcard bind succeeds beside a listener on one address, so each is tried too.
    addresses = [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]
    with suppress(OSError):
        found = (each for interface in psutil.net_if_addrs().values() for each in interface)
        addresses += ((it.family, it.address) for it in found if it.family in dict(wildcards))
    for kind, address in dict.fromkeys(wildcards + addresses):
        try:
            with socket.socket(kind) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno == errno.EACCES and (kind, address) in wildcards:
                return "needs privileges"
            if error.errno == errno.EADDRINUSE:
                holders = (pid for pid in psutil.pids() if port in listening_ports(pid))
                return next((f"is taken by {name_of(pid)}, pid {pid}" for pid in holders), "is taken")
    return ""


def available_memory() -> int:
    return int(psutil.virtual_memory().available)
