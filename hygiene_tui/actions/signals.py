"""Stop processes that we hold a record of: gently first, and only after checking who they are."""

import os
import signal
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table

GRACE = 3.0
CLEAN_UP = 5.0  # more time for the wrapper of a run inside ours


def grace() -> float:
    """Return the seconds between TERM and KILL. A run inside another gets fewer, so that it ends first."""
    return GRACE / 3 if os.environ.get(process_table.RUN_MARKER) else GRACE


def send(process: ProcessId, number: int) -> None:
    """Signal the process if it is still the same one. Never raises."""
    if host.LINUX:
        with suppress(OSError, AttributeError):  # an older kernel or Python has no pidfd
            # A pidfd stays with its process, so the pid cannot be reused after the check.
            fd = host.linux_only(os).pidfd_open(process.pid)
            try:
                if process_table.is_alive(process):
                    host.linux_only(signal).pidfd_send_signal(fd, number)
                return
            finally:
                os.close(fd)
    if process_table.is_alive(process):
        with suppress(OSError):
            os.kill(process.pid, number)


def may_signal(pid: int) -> bool:
    """Return False if the system would refuse our signals. Nothing is sent."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def kill_group(leader: int) -> None:
    """Kill the process group of a command that we started in a group of its own."""
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def stop(
    find: Callable[[], Sequence[ProcessId]], wrappers: Collection[ProcessId] = ()
) -> tuple[list[ProcessId], list[ProcessId]]:
    """Return those stopped and those that survive. `find` is asked repeatedly, as they may fork.

    `wrappers` are killed last, so that they can clean up after their own jobs.
    """
    told: set[ProcessId] = set()
    rounds: list[tuple[int, float, Collection[ProcessId]]] = [
        (signal.SIGTERM, grace(), ()),
        *([(signal.SIGKILL, CLEAN_UP, wrappers)] if wrappers else []),
        (signal.SIGKILL, 2.0, ()),
    ]
    for number, patience, spared in rounds:
        deadline = time.monotonic() + patience
        signalled: set[ProcessId] = set()
        while (alive := {*find(), *filter(process_table.is_alive, told)}) and time.monotonic() < deadline:
            for process in alive.difference(signalled, spared):
                send(process, number)
                send(process, signal.SIGCONT)  # a stopped process would not hear
            signalled |= alive
            told |= alive
            time.sleep(0.03)
        if not alive:
            break
    return list(told - alive), list(alive)
