"""Stop a job's processes, but not a server that others have come to use."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from hygiene_tui.actions import signals
from hygiene_tui.core.facts.runs import ProcessId, Run
from hygiene_tui.system.processes import process_table, servers

_SETTLE = 0.5  # for a server to notice that the job's own clients have gone


@dataclass(frozen=True, slots=True)
class StopResult:
    stopped: dict[ProcessId, str]  # with their names
    survivors: list[ProcessId]
    shared: list[ProcessId]  # servers left running


def stop_job(
    run: Run,
    find: Callable[[], Sequence[ProcessId]],
    started: Callable[[Sequence[ProcessId]], Collection[int]] = lambda members: (),
    wrappers: Collection[ProcessId] = (),
) -> StopResult:
    """Stop the job's processes, except a server that still has a client once the rest have gone.

    `started` picks the pids that were started directly. `wrappers` are runs inside this one.
    """
    if not (members := find()):
        return StopResult({}, [], [])
    names = {each: process_table.name_of(each.pid) for each in members}
    stopped, survivors = set[ProcessId](), set[ProcessId]()

    def look() -> tuple[Sequence[ProcessId], list[servers.Server]]:
        members = find()
        return members, servers.servers_among(members, started(members), run.folder)

    def stop_all_but(spared: Callable[[servers.Server], Collection[ProcessId]]) -> None:
        def rest() -> list[ProcessId]:
            members, found = look()
            return list(set(members).difference(survivors, *map(spared, found)))

        ended, alive = signals.stop(rest, wrappers)
        stopped.update(ended)
        survivors.update(alive)

    stop_all_but(lambda server: server.tree | server.guests)
    deadline = time.monotonic() + _SETTLE
    while any(server.has_clients for server in look()[1]) and time.monotonic() < deadline:
        time.sleep(0.05)
    stop_all_but(_needed)
    shared = [server.process for server in look()[1] if _needed(server)]
    return StopResult(
        {each: names.get(each) or f"pid {each.pid}" for each in stopped}, list(survivors), shared
    )


def _needed(server: servers.Server) -> frozenset[ProcessId]:
    if server.has_clients:
        return server.tree | server.guests
    return server.guests | {server.process} if server.guests else frozenset()
