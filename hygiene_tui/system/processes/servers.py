"""Which of a job's processes are servers, and which of them others rely on."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.paths import within
from hygiene_tui.system.processes import process_table


@dataclass(frozen=True, slots=True)
class Server:
    process: ProcessId
    tree: frozenset[ProcessId]  # itself, and what runs under it
    has_clients: bool
    guests: frozenset[ProcessId]  # what runs in tmux panes that may be someone else's


def servers_among(members: Sequence[ProcessId], started: Collection[int], folder: str) -> list[Server]:
    """Return the servers among the members: each has left our session, lost its parent, and listens.

    `started` were started directly, so they are the job itself. `folder` is the job's own.
    """
    parents = {each: process_table.identify_with_parent(each.pid)[1] for each in members}
    pids, found = {each.pid for each in members}, []
    for process, parent in parents.items():
        if parent in pids or process.pid in started:
            continue
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) != os.getsid(0) and (names := _addresses(process.pid)):
                tree = _with_descendants([process], parents)
                panes = [each for each in tree if parents[each] == process.pid]
                guests = _with_descendants(_in_others_panes(process, panes, members, names, folder), parents)
                found.append(Server(process, tree, _has_clients(tree), guests))
    return found


def _with_descendants(tops: Iterable[ProcessId], parents: dict[ProcessId, int]) -> frozenset[ProcessId]:
    found, level = set[ProcessId](), set(tops)
    while level:
        found |= level
        pids = {each.pid for each in level}
        level = {each for each, parent in parents.items() if parent in pids} - found
    return frozenset(found)


def _sockets(pid: int, kind: Any) -> list[Any]:
    with suppress(psutil.Error, OSError):
        return list(psutil.Process(pid).net_connections(kind))
    return []


def _socket_names(pid: int) -> list[str]:
    return [str(each.laddr) for each in _sockets(pid, "unix") if each.laddr]


def _addresses(pid: int) -> list[str]:
    return [*_socket_names(pid), *(f":{port}" for port in process_table.listening_ports(pid))]


def _has_clients(tree: Collection[ProcessId]) -> bool:
    """Return whether anyone else is connected. An accepted socket has its listener's name or port."""
    if any(count > 1 for each in tree for count in Counter(_socket_names(each.pid)).values()):
        return True
    sockets = [socket for each in tree for socket in _sockets(each.pid, "tcp")]
    ports = {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
    own = {each.laddr for each in (*sockets, *_sockets(os.getpid(), "tcp"))}
    return any(
        each.status == psutil.CONN_ESTABLISHED and each.laddr.port in ports and each.raddr not in own
        for each in sockets
    )


def _in_others_panes(
    server: ProcessId,
    panes: Sequence[ProcessId],
    members: Sequence[ProcessId],
    addresses: Sequence[str],
    folder: str,
) -> Iterator[ProcessId]:
    """Yield the members in tmux panes that may be someone else's.

    tmux does not record who made a pane, so only the first counts as the job's. All do when the socket
    is in the job's folder.
    """
    if not process_table.name_of(server.pid).startswith("tmux"):
        return
    if all(os.path.isabs(each) and within(os.path.realpath(each), folder) for each in addresses):
        return
    for member in members:
        seen = process_table.markers(member.pid, ["TMUX", "TMUX_PANE"])
        # TMUX is "socket,server pid,session".
        if seen.get("TMUX", "").split(",")[-2:-1] == [str(server.pid)] and "TMUX_PANE" in seen:
            if seen["TMUX_PANE"] != "%0":
                yield member
        elif member in panes and _leads_a_session(member.pid):
            yield member


def _leads_a_session(pid: int) -> bool:
    with suppress(OSError):
        return os.getsid(pid) == pid
    return False
