"""The one reader of processes: the whole table, or one fact about one process.

On Linux it reads /proc, and elsewhere it asks psutil. Open files come from /proc or from `lsof.py`, since
psutil omits deleted files and open folders, and is slower for mappings.

A question about a process that has ended, or that we may not read, gets an empty answer. A pid alone does
not say who a process is, since pids are reused.
"""

import glob
import json
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

import psutil

from hygiene_tui.core.facts.processes import RUN_MARKER, VARIABLES, Process, ProcessTable, Socket
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.tools.programs import SHELLS
from hygiene_tui.system import host, macos

# What asking about one process can raise. The last two come from psutil on macOS.
PROCESS_ERRORS = (psutil.Error, OSError, SystemError, RuntimeError)
DELETED = " (deleted)"  # Linux adds this to the path of a file that has lost its name
_SETTLED = 3.0  # seconds after which a new process is unlikely to exec something else
_FORKED_WITHOUT_EXEC = 0x40
_NAME_LENGTH = 15  # Linux cuts a name here
_WHOLE_FILE = 10**9
_MAY_CHANGE = ("parent", "group", "session", "terminal", "in_foreground")
T = TypeVar("T")


def _proc(pid: int, name: str, most: int = _WHOLE_FILE) -> bytes:
    """Return one of the process's files in /proc, or nothing."""
    return host.read_bytes(f"/proc/{pid}/{name}", most)


def _proc_link(pid: int, name: str) -> str:
    return host.read_link(f"/proc/{pid}/{name}")


def _ask(pid: int, question: Callable[[Any], T], otherwise: T) -> T:
    """Ask psutil one question. macOS refuses them one by one, so a process may still answer others."""
    try:
        return question(psutil.Process(pid))
    except PROCESS_ERRORS:
        return otherwise


# The table


class TableReader:
    """Reads the table again and again. The command and variables of a settled process are read only once."""

    def __init__(self) -> None:
        self._last: dict[ProcessId, tuple[Process, float]] = {}  # with the time at which it was first seen

    def read(self, pids: Iterable[int] | None = None) -> ProcessTable:
        """Return these processes, or all. One that ends meanwhile is left out."""
        if not host.LINUX:
            # psutil lists the terminals once. A process on a later one would seem to have none.
            with suppress(AttributeError):
                psutil._psposix.get_terminal_map.cache_clear()  # type: ignore[attr-defined]
        current, now = {}, time.monotonic()
        for pid in all_pids() if pids is None else pids:
            if not (process := read_state(pid)):
                continue
            earlier, first_seen = self._last.get(process.id, (process, now))
            if now - first_seen > _SETTLED and earlier.name[:_NAME_LENGTH] == process.name[:_NAME_LENGTH]:
                process = replace(earlier, **{name: getattr(process, name) for name in _MAY_CHANGE})
            else:
                process = _with_program(process)
            current[process.id] = process, first_seen
        self._last = current
        return ProcessTable({process.pid: process for process, _ in current.values()}, os.getpid(), boot_id())

    def unsettled(self) -> set[int]:
        """Return the pids in the last reading that may yet become another program."""
        now = time.monotonic()
        return {process.pid for process, first_seen in self._last.values() if now - first_seen <= _SETTLED}


def read_table(pids: Iterable[int] | None = None) -> ProcessTable:
    return TableReader().read(pids)


def all_pids() -> list[int]:
    return psutil.pids()


def read_state(pid: int) -> Process | None:
    """Return its identity, and what can change while it runs one program. None if it has ended."""
    if host.LINUX:
        head, _, rest = _proc(pid, "stat").rpartition(b")")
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
        if identity := identify(pid):
            terminal = _ask(pid, psutil.Process.terminal, None) or ""
            return Process(
                id=identity,
                name=name_of(pid),
                parent=psutil.Process(pid).ppid(),
                group=_group_of(pid) or 0,
                session=_ask(pid, lambda _: os.getsid(pid), 0),
                terminal=terminal,
                in_foreground=bool(terminal),  # psutil does not tell, so any job there may be in front
            )
    return None


def _with_program(process: Process) -> Process:
    """Add what stays the same while it runs one program."""
    # Before the command: one that is ending then loses both, and does not seem to have dropped its marker.
    known = known_variables(process.pid, (*VARIABLES, host.PROBE_MARKER, "pm2_env"))
    variables = known or {}
    command, program = arguments_of(process.pid), program_of(process.pid).removesuffix(DELETED)
    if not host.LINUX:
        process = replace(process, hidden=known is None, forked=_is_worker(process, program))
    elif len(command) == 1:  # it may have set a title
        command = command[0].split()
    title = os.path.basename(command[0]) if command else ""
    name = title if len(process.name) == _NAME_LENGTH and title.startswith(process.name) else process.name
    helper = host.PROBE_MARKER in variables
    # A worker of a pm2 cluster starts with the daemon's variables. Those of whoever asked for it are in here.
    if asked_with := variables.pop("pm2_env", ""):
        with suppress(ValueError, AttributeError, RecursionError):
            variables = {key: str(value) for key, value in json.loads(asked_with).items() if key in VARIABLES}
    return replace(
        process, name=name, command=tuple(command), program=program, variables=variables, helper=helper
    )


def _is_worker(process: Process, program: str) -> bool:
    """psutil does not tell a fork. A worker runs its parent's program, and has wiped its variables."""
    if not program or process.name in SHELLS or markers(process.pid, ["PATH"]):
        return False
    return program == program_of(process.parent)


# Who a process is


def identify(pid: int) -> ProcessId | None:
    """Return its identity, or None if it has ended. Setting the clock does not change it."""
    if host.LINUX:
        return state.id if (state := read_state(pid)) else None
    with suppress(*PROCESS_ERRORS):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            _, started = getattr(process, "_ident", (0, None))  # unlike `create_time`, it never moves
            return ProcessId(pid, float(process.create_time() if started is None else started))
    return None


def is_alive(process: ProcessId) -> bool:
    return identify(process.pid) == process


def is_ending(pid: int) -> bool:
    """Whether it has ended, or is so close to that as to have lost its variables. A refusal is no sign."""
    if host.LINUX:  # its memory, and with it the link to its program, goes before its working folder
        return not _proc_link(pid, "exe") and not _proc(pid, "cmdline", 1)
    return _status(pid) == psutil.STATUS_ZOMBIE or not psutil.pid_exists(pid)


def is_suspended(pid: int) -> bool:
    if host.LINUX:
        return _proc(pid, "stat").rpartition(b")")[2].startswith(b" T")
    return _status(pid) == psutil.STATUS_STOPPED


def _status(pid: int) -> str:
    return _ask(pid, psutil.Process.status, "")


def is_waiting_shell(process: Process) -> bool:
    """Whether it is a shell that waits for a child. Only Linux tells."""
    if not host.LINUX or process.name not in SHELLS:
        return False
    return bool(re.search(b"do_wait|sigsuspend", _proc(process.pid, "wchan")))


def is_service(process: Process) -> bool:
    """Whether it is the first process of a systemd service, and so no orphan."""
    if not host.LINUX or process.session != process.pid:
        return False
    return _proc(process.pid, "cgroup").rstrip().endswith(b".service")


@cache
def boot_id() -> str:
    """Return what tells this boot from any other. Only Linux has it."""
    return host.read_text("/proc/sys/kernel/random/boot_id").strip()


def name_of(pid: int) -> str:
    if host.LINUX:
        return os.fsdecode(_proc(pid, "comm")).removesuffix("\n")
    return _ask(pid, psutil.Process.name, "")


def arguments_of(pid: int, most_bytes: int = _WHOLE_FILE) -> list[str]:
    """Return its command line. On Linux, anyone may read another user's."""
    if host.LINUX:
        line = os.fsdecode(_proc(pid, "cmdline", most_bytes)).rstrip("\0")
        return line.split("\0") if line else []
    return _ask(pid, psutil.Process.cmdline, [])


def program_of(pid: int) -> str:
    """Return the path of its program, which may end in DELETED."""
    return _proc_link(pid, "exe") if host.LINUX else _ask(pid, psutil.Process.exe, "")


def raw_folder_of(pid: int) -> str:
    """Return its working folder, which may end in DELETED."""
    return _proc_link(pid, "cwd") if host.LINUX else _ask(pid, psutil.Process.cwd, "")


def folder_of(pid: int) -> str:
    return raw_folder_of(pid).removesuffix(DELETED)


def started_at(pid: int, otherwise: float | None = None) -> float:
    """Return when it began. If it will not say, return `otherwise`, or else the present time."""
    return _ask(pid, psutil.Process.create_time, time.time() if otherwise is None else otherwise)


def markers(pid: int, names: Collection[str]) -> dict[str, str]:
    """Return those of the named variables that it is known to have. A missing one proves nothing."""
    return known_variables(pid, names) or {}


def known_variables(pid: int, names: Collection[str]) -> dict[str, str] | None:
    """Return those of the named variables that it has. The rest of an environment holds secrets.

    None if they are unknown. For its own programs, such as `sh`, macOS gives none and reports no error.
    """
    if host.LINUX:
        block, variables = b"\0" + _proc(pid, "environ"), {}
        for name in names:
            _, is_set, rest = block.rpartition(b"\0" + name.encode() + b"=")
            if is_set:
                variables[name] = os.fsdecode(rest.partition(b"\0")[0])
        return variables
    with suppress(*PROCESS_ERRORS):
        if environment := psutil.Process(pid).environ() or macos.environment(pid):
            return {name: value for name, value in environment.items() if name in names}
    return None


# What a process holds open. Elsewhere than on Linux, `lsof.py` lists the files.


def descriptors(pid: int) -> Iterator[tuple[str, str]]:
    """Linux: yield the path in /proc of each of its descriptors, and what that leads to."""
    with suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            handle = f"/proc/{pid}/fd/{number}"
            yield handle, host.read_link(handle)


def mapped_files(pid: int) -> Iterator[str]:
    """Linux: yield the path of each file that it maps, and that is not deleted."""
    for line in os.fsdecode(_proc(pid, "maps")).split("\n"):
        if (start := line.find("/")) > 0 and not line.endswith(DELETED):
            yield line[start:].replace("\\012", "\n")


def socket_paths(pid: int, targets: Iterable[str]) -> Iterator[str]:
    """Linux: yield the path, perhaps relative, of each Unix socket among its descriptors' `targets`."""
    inodes = {target[len("socket:[") : -1] for target in targets if target.startswith("socket:[")}
    if inodes:
        for line in os.fsdecode(_proc(pid, "net/unix")).split("\n"):
            fields = line.split(maxsplit=7)
            if len(fields) == 8 and fields[6] in inodes and not fields[7].startswith("@"):
                yield fields[7]


def mount_namespace(pid: int) -> str:
    """Linux: return the name of its mount namespace. Only root may read another user's."""
    return _proc_link(pid, "ns/mnt")


def inotify_watches(pid: int) -> int:
    """Linux: count its watches, if it is this user's. A fork shares its parent's, and counts them again."""
    with suppress(OSError):
        if os.stat(f"/proc/{pid}").st_uid == os.geteuid():
            handles = (handle for handle, target in descriptors(pid) if target == "anon_inode:inotify")
            details = (_proc(pid, f"fdinfo/{os.path.basename(handle)}") for handle in handles)
            return sum(text.count(b"inotify wd:") for text in details)
    return 0


def pipe_into(pid: int) -> str:
    """Return the name of the pipe or socket that is its standard input, if one is. Only Linux tells."""
    source = _proc_link(pid, "fd/0") if host.LINUX else ""
    return source if source.startswith(("pipe:", "socket:")) else ""


def is_mapped(path: str, pids: Iterable[int]) -> bool:
    """Whether one of the processes maps the file. Only Linux tells."""
    return any(path in mapped_files(pid) for pid in pids)


def all_append(path: str, pids: Iterable[int]) -> bool:
    """Whether each of these writers is known to write at the end of the file, wherever that is."""
    try:
        files = [file for pid in pids for file in psutil.Process(pid).open_files() if file.path == path]
    except PROCESS_ERRORS:
        return False
    modes = (getattr(file, "flags", os.O_WRONLY) for file in files)
    return all(mode & os.O_APPEND or not mode & (os.O_WRONLY | os.O_RDWR) for mode in modes)


def sockets_of(pid: int) -> Iterator[Socket]:
    """Yield its TCP sockets that listen or are connected, and its Unix sockets that have a name."""
    named = set()
    for connection in _connections(pid, "all"):
        address = connection.laddr
        if address and isinstance(address, str):
            # An accepted socket has its listener's name.
            yield Socket(address, address not in named, address)
            named.add(address)
            # screen hangs up on a client once it has its terminal, and marks its socket as executable.
            if name_of(pid).lower().startswith("screen") and os.access(address, os.X_OK):
                yield Socket(address, listening=False)
        elif address and connection.status in (psutil.CONN_LISTEN, psutil.CONN_ESTABLISHED):
            listening = connection.status == psutil.CONN_LISTEN
            yield Socket(f":{address.port}", listening, str(address), str(connection.raddr))


def listening_ports(pid: int) -> tuple[int, ...]:
    ports = {socket.laddr.port for socket in _connections(pid, "tcp") if socket.status == psutil.CONN_LISTEN}
    return tuple(sorted(ports))


def _connections(pid: int, kind: str) -> list[Any]:
    return _ask(pid, lambda process: process.net_connections(kind), [])


# What a process consumes


class Counters(NamedTuple):
    started: float
    cpu_seconds: float
    memory: int  # resident bytes
    written: int | None  # bytes; macOS does not tell


def counters_of(pid: int) -> Counters | None:
    """Return what it has consumed so far, or None if it will not say."""
    with suppress(*PROCESS_ERRORS):
        process = psutil.Process(pid)
        times = process.cpu_times()
        cpu_seconds = times.user + times.system
        return Counters(process.create_time(), cpu_seconds, process.memory_info().rss, _written(process))
    return None


def bytes_written(pid: int, in_memory: bool) -> int:
    """Return what it has written to disks, or with `in_memory` anywhere. Linux adds its ended children's."""
    return _ask(pid, lambda process: _written(process, in_memory), None) or 0


def _written(process: Any, in_memory: bool = False) -> int | None:
    with suppress(*PROCESS_ERRORS, AttributeError):  # macOS has no such counters
        counts = process.io_counters()
        return int(counts.write_chars if in_memory else counts.write_bytes)
    return None


def owner_and_memory(pid: int) -> tuple[str, int]:
    return _ask(pid, lambda process: (process.username(), process.memory_info().rss), ("unknown", 0))


def memory_of(pid: int) -> int:
    """Return its resident bytes."""
    return _ask(pid, lambda process: int(process.memory_info().rss), 0)


def memory_of_all(processes: Iterable[Process]) -> int:
    """Return their memory together. On Linux a page that they share counts once, and mapped files do not."""
    return sum(_share_of_memory(process.pid) for process in processes if not _is_in_parents_memory(process))


def _share_of_memory(pid: int) -> int:
    if kilobytes := re.findall(rb"(?m)^Pss_(?:Anon|Shmem): +(\d+)", _proc(pid, "smaps_rollup")):
        return 1024 * sum(map(int, kilobytes))
    return memory_of(pid)


def _is_in_parents_memory(process: Process) -> bool:
    """Whether it is between `vfork` and `exec`, when the kernel reports all of its parent's pages for it too.

    The parent then waits for it, and has the same page counts, but for what another thread changes
    meanwhile. `kcmp` would say so directly, but containers forbid it.
    """
    if not (host.LINUX and process.forked and _has_blocked_thread(process.parent)):
        return False
    before, own, after = map(_page_counts, (process.parent, process.pid, process.parent))
    if not (before and own and after):
        return False
    return all(
        min(first, last) <= count <= max(first, last)
        for first, count, last in zip(before, own, after, strict=True)
    )


def _has_blocked_thread(pid: int) -> bool:
    rows = map(host.read_text, glob.iglob(f"/proc/{pid}/task/*/stat"))
    return any(row.rpartition(") ")[2].startswith("D") for row in rows)


def _page_counts(pid: int) -> list[int]:
    return [int(count) for count in _proc(pid, "statm").split()]


# Our own place among the processes


def run_marker(run_id: str) -> dict[str, str]:
    """Return the variable for a run's processes, which also names the runs around it."""
    return {RUN_MARKER: f"{os.environ.get(RUN_MARKER, '')} {run_id}".strip()}


def runs_around() -> tuple[str, ...]:
    return tuple(os.environ.get(RUN_MARKER, "").split())


def ancestors() -> list[int]:
    """Return the pids of our parent, its parent, and so on."""
    pids, pid = [], os.getppid()
    while pid and pid not in pids:
        pids.append(pid)
        pid = state.parent if (state := read_state(pid)) else 0
    return pids


def ourselves_and_ancestors() -> set[int]:
    return {os.getpid(), *ancestors()}


def children() -> list[int]:
    """Return the pids of our own children, including those that have ended."""
    listing = f"/proc/self/task/{os.getpid()}/children"
    if host.LINUX and os.path.exists(listing):
        return [int(pid) for pid in host.read_text(listing).split()]
    return [child.pid for child in psutil.Process().children()]


def is_alone_in_group() -> bool:
    ours = os.getpgrp()
    return [pid for pid in all_pids() if _group_of(pid) == ours] == [os.getpid()]


def _group_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getpgid(pid) if pid else None  # to getpgid, 0 means ourselves
    return None


def in_our_pipeline(pid: int) -> bool:
    """Whether the same shell started it with us, in one pipeline."""
    with suppress(*PROCESS_ERRORS):
        if stat.S_ISFIFO(os.fstat(1).st_mode) and os.getpgid(pid) == os.getpgrp():
            ours, other = psutil.Process(), psutil.Process(pid)
            return other.ppid() == ours.ppid() and 0 <= other.create_time() - ours.create_time() < 0.1
    return False
