"""Is there room to start, beside what other jobs have reserved?"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.units import GB
from hygiene_tui.engine import disks
from hygiene_tui.engine.scope import Scope
from hygiene_tui.store.reservations import Reservation, read_reservations
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.volumes import read_mounts

BIG_WRITE = 10 * GB


@dataclass(frozen=True, slots=True)
class PreflightCheck:
    about: str
    ok: bool
    reason: str


def volume_of(scope: Scope, path: str) -> Volume:
    """Return the disk that holds the path, which need not exist yet. Raises HygieneError."""
    volumes, warnings = disks.read_volumes(scope, read_mounts(), [os.path.realpath(os.path.expanduser(path))])
    if not volumes:
        raise HygieneError(warnings[0] if warnings else f"{path} is not on a disk; name a folder on one")
    return volumes[0]


def room_for(volume: Volume, need: int, others: Sequence[Reservation] = ()) -> PreflightCheck:
    holding = [it for it in others if it.need and it.disk == volume.mount]
    reserved = sum(it.need for it in holding)
    have, free = (
        f"{volume.mount} has {words.size(volume.free)} free{_reserved(reserved, holding)}",
        volume.free - reserved,
    )
    left, needed, critical = free - need, words.size(need), words.size(volume.critical)
    if volume.out_of_inodes:
        fault = f"{volume.mount} is out of inodes"
    elif left < 0:
        fault = f"{have}, {'which leaves ' * bool(reserved)}less than the {needed} needed"
    elif left < volume.critical:
        fault = f"{have}; {needed} would leave {words.size(left)}, under the critical threshold of {critical}"
    elif need > BIG_WRITE and free < volume.low:
        fault = f"{have}; a write over 10 GB must start above the low threshold of {words.size(volume.low)}"
    else:
        return PreflightCheck(
            "disk", True, f"{have}; {needed} leaves {words.size(left)}, above the critical {critical}"
        )
    return PreflightCheck("disk", False, fault if reserved else f"{fault}; `hygiene purge` can make room")


def _reserved(size: int, holding: Sequence[Reservation]) -> str:
    names = words.some([it.name if it.run else f"{it.name} (queued)" for it in holding])
    return (
        f", with {words.size(size)} reserved for {words.count(len(holding), 'job')}: {names}" if size else ""
    )


def is_inner(scope: Scope) -> bool:
    """Whether this process runs inside a job that has a reservation."""
    around = process_table.runs_around()
    return bool(around) and any(it.run in around for it in read_reservations(scope.places.state).values())


def _others(scope: Scope, place: int | None) -> list[Reservation]:
    """Return those that count for a job at that place in the queue.

    A job inside a run uses that run's room. It queues only behind other such jobs, as the rest may be
    waiting for that very run.
    """
    around, inner = process_table.runs_around(), is_inner(scope)

    def is_ahead(number: int, it: Reservation) -> bool:
        return (place is None or number < place) and (it.is_inner or not inner) and time.time() < it.until

    every = read_reservations(scope.places.state)
    return [it for number, it in every.items() if (it.run not in around if it.run else is_ahead(number, it))]


def preflight(
    scope: Scope,
    path: str,
    need: int | None,
    memory: int | None,
    ports: Sequence[int],
    place: int | None = None,
) -> list[PreflightCheck]:
    others = _others(scope, place)  # before df: a job that writes meanwhile then counts twice, not never
    answers = [] if need is None else [room_for(volume_of(scope, path), need, others)]
    if memory is not None:
        available, holding = process_table.available_memory(), [it for it in others if it.memory]
        reserved = sum(it.memory for it in holding)
        have = f"{words.size(available)} of memory is available{_reserved(reserved, holding)}"
        reason = f"{have}, and {words.size(memory)} is needed"
        answers.append(PreflightCheck("memory", available - reserved >= memory, reason))
    for port in ports:
        problem = process_table.port_problem(port)
        answers.append(PreflightCheck("port", not problem, f"port {port} {problem or 'is free'}"))
    return answers
