"""What all processes share: memory, inotify watches and ports. Says which is used up, and by whom."""

import errno
import socket
from collections import Counter
from contextlib import suppress

import psutil

from hygiene_tui.core import words
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table

_NEARLY = 0.9
_WATCH_LIMITS = ("/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches")


def machine_memory() -> int:
    return int(psutil.virtual_memory().total)


def available_memory() -> int:
    return int(psutil.virtual_memory().available)


def pressure_warnings() -> dict[str, str]:
    """Return a sentence for `memory` and for `watches`, if they are nearly used up. Never raises or hangs."""

    def read() -> dict[str, str]:
        warnings = {"memory": _memory_warning(), "watches": _watches_warning()}
        return {name: text for name, text in warnings.items() if text}

    with suppress(*process_table.PROCESS_ERRORS):
        return host.call_with_timeout(read, "pressure")
    return {}


def _memory_warning() -> str:
    memory = psutil.virtual_memory()
    if memory.available >= (1 - _NEARLY) * memory.total:
        return ""
    size, pid = max((process_table.memory_of(pid), pid) for pid in process_table.all_pids())
    left = f"{words.size(memory.available)} of {words.size(memory.total)} is left"
    return f"memory is nearly used up: {left}, and {_named(pid)}, holds {words.size(size)}"


def _watches_warning() -> str:
    limits = [int(text) for path in _WATCH_LIMITS if (text := host.read_text(path).strip())]
    if not host.LINUX or not limits:
        return ""
    held = Counter({pid: process_table.inotify_watches(pid) for pid in process_table.all_pids()})
    if held.total() < max(1, _NEARLY * min(limits)):
        return ""
    ((pid, count),) = held.most_common(1)
    used = f"{held.total():,} of {min(limits):,}, and {_named(pid)}, holds {count:,}"
    return f"the inotify watches are nearly used up: {used}"


def port_problem(port: int) -> str:
    """Return why a server could not listen there, or nothing if it could."""
    wildcards = [(socket.AF_INET, "0.0.0.0"), (socket.AF_INET6, "::")]
    # On macOS and BSD a wildcard bind succeeds beside a listener on one address, so each is tried too.
    addresses = [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]
    with suppress(OSError):
        for interface in psutil.net_if_addrs().values():
            addresses += ((own.family, own.address) for own in interface if own.family in dict(wildcards))
    for family, address in dict.fromkeys(wildcards + addresses):
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno == errno.EACCES and (family, address) in wildcards:
                return "needs privileges"
            if error.errno == errno.EADDRINUSE:
                holders = (
                    pid for pid in process_table.all_pids() if port in process_table.listening_ports(pid)
                )
                return next((f"is taken by {_named(pid)}" for pid in holders), "is taken")
    return ""


def _named(pid: int) -> str:
    return f"{process_table.name_of(pid)}, pid {pid}"
