"""Who a process is. A pid alone does not say: it is reused."""

import os
import stat
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache

import psutil

from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.system import host

RUN_MARKER = "HYGIENE_RUN"
ADOPTERS = ("systemd", "init", "launchd", "tini", "dumb-init")  # programs that become an orphan's parent
# What asking about one process can raise. The last two come from psutil on macOS.
PROCESS_ERRORS = (psutil.Error, OSError, SystemError, RuntimeError)
_SETTLED = 3.0  # seconds after which a new process is unlikely to exec something else


def identify_with_parent(pid: int) -> tuple[ProcessId | None, int]:
    """Return its identity, or None if it has ended, and its parent. Setting the clock changes neither."""
    if host.LINUX:
        fields = _read_proc(pid, "stat").rpartition(b")")[2].split()
        if fields and fields[0] not in b"ZX":
            return ProcessId(pid, float(fields[19])), int(fields[1])
        return None, 0
    with suppress(*PROCESS_ERRORS):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return ProcessId(pid, _steady_start(process)), process.ppid()
    return None, 0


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


def _steady_start(process: psutil.Process) -> float:
    """Return the start by which psutil tells processes apart. Unlike `create_time`, it never moves."""
    _, started = getattr(process, "_ident", (0, None))
    return float(process.create_time() if started is None else started)


def identify(pid: int) -> ProcessId | None:
    return identify_with_parent(pid)[0]


def is_alive(process: ProcessId) -> bool:
    return identify(process.pid) == process


@cache
def boot_id() -> str:
    return host.read_text("/proc/sys/kernel/random/boot_id").strip() if host.LINUX else ""


def name_of(pid: int) -> str:
    if host.LINUX:
        return host.read_text(f"/proc/{pid}/comm", 64).removesuffix("\n")
    with suppress(*PROCESS_ERRORS):
        return psutil.Process(pid).name()
    return ""


def markers(pid: int, names: Collection[str]) -> dict[str, str]:
    """Return those of the named variables that it has. The rest of an environment holds secrets."""
    if host.LINUX:
        block = b"\0" + _read_proc(pid, "environ")
        parts = ((name, block.rpartition(b"\0" + name.encode() + b"=")) for name in names)
        return {name: os.fsdecode(rest.partition(b"\0")[0]) for name, (_, found, rest) in parts if found}
    with suppress(*PROCESS_ERRORS):
        return {name: value for name, value in psutil.Process(pid).environ().items() if name in names}
    return {}


def run_marker(run_id: str) -> dict[str, str]:
    """Return the variable for a run's processes, which also names the runs around it."""
    return {RUN_MARKER: f"{os.environ.get(RUN_MARKER, '')} {run_id}".strip()}


def is_marked(variables: Mapping[str, str], run_id: str) -> bool:
    return run_id in variables.get(RUN_MARKER, "").split()


def runs_around() -> tuple[str, ...]:
    return tuple(os.environ.get(RUN_MARKER, "").split())


def family(seeds: Iterable[ProcessId], run_id: str, groups: Collection[int] = ()) -> list[ProcessId]:
    """Return the live seeds, all with the run's marker or in its groups, and their descendants.

    Never ourselves.
    """
    return _family_among(psutil.pids(), seeds, run_id, groups)


class NewProcessTracker:
    """Follows a job cheaply: a process that began before it, or has settled outside it, is not read again."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._strangers = set(psutil.pids())
        self._first_seen: dict[int, float] = {}

    def family(self, seeds: Iterable[ProcessId], groups: Collection[int]) -> list[ProcessId]:
        """Like `family`, but it may miss an old process that has since taken the marker, or a reused pid."""
        pids, now = set(psutil.pids()), time.monotonic()
        self._first_seen = {pid: self._first_seen.get(pid, now) for pid in pids - self._strangers}
        found = _family_among(self._first_seen, seeds, self._run_id, groups)
        young = {pid for pid, seen in self._first_seen.items() if now - seen < _SETTLED}
        self._strangers = pids - young - {member.pid for member in found}
        return found


def _family_among(
    candidates: Iterable[int], seeds: Iterable[ProcessId], run_id: str, groups: Collection[int]
) -> list[ProcessId]:
    children: dict[int, list[int]] = {}
    pids = [seed.pid for seed in seeds if is_alive(seed)]
    for pid in candidates:
        children.setdefault(identify_with_parent(pid)[1], []).append(pid)
        in_group = groups and pid != os.getpid() and group_of(pid) in groups
        if in_group or is_marked(markers(pid, [RUN_MARKER]), run_id):
            pids.append(pid)
    seen: set[int] = set()
    while pids:
        if (pid := pids.pop()) not in seen:
            seen.add(pid)
            pids += children.get(pid, [])
    ours = (pid for pid in sorted(seen - ourselves_and_ancestors()) if not markers(pid, [host.PROBE_MARKER]))
    return [found for pid in ours if (found := identify(pid))]


def ourselves_and_ancestors() -> set[int]:
    """Return our own pid, and those of all our ancestors."""
    line, pid = {os.getpid()}, os.getppid()
    while pid and pid not in line:
        line.add(pid)
        pid = identify_with_parent(pid)[1]
    return line


def group_of(pid: int) -> int | None:
    with suppress(OSError):
        return os.getpgid(pid) if pid else None  # to getpgid, 0 means ourselves
    return None


def is_alone_in_group() -> bool:
    ours = os.getpgrp()
    return [pid for pid in psutil.pids() if group_of(pid) == ours] == [os.getpid()]


class JobProcessGroups:
    """The process groups that belong to a job. They hold an orphan that has dropped its variables."""

    def __init__(self) -> None:
        self._leaders: set[ProcessId] = set()

    def add(self, number: int) -> None:
        self._leaders.add(identify(number) or ProcessId(number, 0))

    def numbers(self) -> set[int]:
        return {leader.pid for leader in self._leaders if identify(leader.pid) in (None, leader)}

    def follow(self, members: Collection[ProcessId]) -> None:
        """Take in the groups that members lead. An empty group is dropped, as its number will be reused."""
        occupied = {group_of(member.pid) for member in members}
        self._leaders = {each for each in (*self._leaders, *members) if each.pid in occupied}


def is_suspended(pid: int) -> bool:
    if host.LINUX:
        return _read_proc(pid, "stat").rpartition(b")")[2].startswith(b" T")
    with suppress(*PROCESS_ERRORS):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False


def children() -> list[int]:
    """Return the pids of our own children, including those that have ended."""
    listing = f"/proc/self/task/{os.getpid()}/children"
    if host.LINUX and os.path.exists(listing):
        return [int(pid) for pid in host.read_text(listing).split()]
    return [child.pid for child in psutil.Process().children()]


def ended_children(besides: int) -> list[int]:
    return [pid for pid in children() if pid != besides and not identify(pid)]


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


def listening_ports(pid: int) -> tuple[int, ...]:
    with suppress(*PROCESS_ERRORS):
        sockets = psutil.Process(pid).net_connections("tcp")
        return tuple(sorted({each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}))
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
