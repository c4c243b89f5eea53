"""Check that a job's disk space, memory and ports are free, beside what other jobs have reserved.

`preflight` answers once. An `Admission` queues a job until it fits, and reserves its room while it runs.
"""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.units import GB
from hygiene_tui.engine import disks
from hygiene_tui.engine.scope import Scope
from hygiene_tui.store.reservations import HeldReservation, Reservation, read_reservations
from hygiene_tui.system.processes import process_table, resources
from hygiene_tui.system.processes.resources import machine_memory
from hygiene_tui.system.volumes import read_mounts

BIG_WRITE = 10 * GB
_POLL_SECONDS, _REMINDER_SECONDS = 0.25, 60
_STARTING_SECONDS = 30  # a queued job keeps its place this much longer than it waits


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


def preflight(
    scope: Scope,
    path: str,
    need: int | None,
    memory: int | None,
    ports: Sequence[int],
    position: int | None = None,
) -> list[PreflightCheck]:
    """Return a check for each thing asked for. `position` is the job's in the queue; by default, the last."""
    others = _competing(scope, position)  # before df: a job that writes meanwhile counts twice, not never
    checks = []
    if need is not None:
        checks.append(room_for(volume_of(scope, path), need, others))
    if memory is not None:
        checks.append(_memory_for(memory, others))
    for port in ports:
        problem = resources.port_problem(port)
        checks.append(PreflightCheck("port", not problem, f"port {port} {problem or 'is free'}"))
    return checks


def room_for(volume: Volume, need: int, others: Sequence[Reservation] = ()) -> PreflightCheck:
    holders = [other for other in others if other.need and other.disk == volume.mount]
    reserved = sum(holder.need for holder in holders)
    free = volume.free - reserved
    left = free - need
    have = f"{volume.mount} has {words.size(volume.free)} free{_reserved_for(reserved, holders)}"
    needed, critical = words.size(need), words.size(volume.critical)
    if volume.out_of_inodes:
        fault = f"{volume.mount} is out of inodes"
    elif left < 0 and reserved:
        fault = f"{have}, which leaves less than the {needed} needed"
    elif left < 0:
        fault = f"{have}, less than the {needed} needed"
    elif left < volume.critical:
        fault = f"{have}; {needed} would leave {words.size(left)}, under the critical threshold of {critical}"
    elif need > BIG_WRITE and free < volume.low:
        fault = f"{have}; a write over 10 GB must start above the low threshold of {words.size(volume.low)}"
    else:
        reason = f"{have}; {needed} leaves {words.size(left)}, above the critical {critical}"
        return PreflightCheck("disk", True, reason)
    return PreflightCheck("disk", False, fault if reserved else f"{fault}; `hygiene purge` can make room")


def _memory_for(memory: int, others: Sequence[Reservation]) -> PreflightCheck:
    available = resources.available_memory()
    holders = [other for other in others if other.memory]
    reserved = sum(holder.memory for holder in holders)
    have = f"{words.size(available)} of memory is available{_reserved_for(reserved, holders)}"
    reason = f"{have}, and {words.size(memory)} is needed"
    return PreflightCheck("memory", available - reserved >= memory, reason)


def _reserved_for(size: int, holders: Sequence[Reservation]) -> str:
    if not size:
        return ""
    names = words.some([holder.name if holder.run else f"{holder.name} (queued)" for holder in holders])
    return f", with {words.size(size)} reserved for {words.count(len(holders), 'job')}: {names}"


def _is_inner(scope: Scope) -> bool:
    """Whether this process runs inside a job that has a reservation."""
    if not (around := process_table.runs_around()):
        return False
    return any(reservation.run in around for reservation in read_reservations(scope.places.state).values())


def _competing(scope: Scope, position: int | None) -> list[Reservation]:
    """Return the reservations that count against a job at that position in the queue.

    A job inside a run uses that run's room. It queues only behind other such jobs, as the rest may be
    waiting for that very run.
    """
    around, is_inner = process_table.runs_around(), _is_inner(scope)

    def counts(number: int, other: Reservation) -> bool:
        if other.run:  # it has started
            return other.run not in around
        is_ahead = position is None or number < position
        return is_ahead and (other.is_inner or not is_inner) and time.time() < other.until

    return [other for number, other in read_reservations(scope.places.state).items() if counts(number, other)]


class Admission:
    """A job's reservation, from its place in the queue to its end."""

    def __init__(
        self, scope: Scope, folder: str, name: str, need: int | None, memory: int | None, timeout: float
    ) -> None:
        self._scope, self._folder, self._timeout = scope, folder, timeout
        self._need, self._memory = need, memory
        disk, until = volume_of(scope, folder).mount, time.time() + timeout + _STARTING_SECONDS
        self._requested = Reservation(name[:40], disk, need or 0, memory or 0, "", _is_inner(scope), until)
        self._stored = self._requested
        self._held: HeldReservation | None = None
        if need or memory:
            with suppress(OSError):  # it is still checked, though no other job can count it
                self._held = HeldReservation(scope.places.state, self._requested)

    def wait(self, tell: Callable[[str], None], pause: Callable[[float], object]) -> None:
        """Return once it fits. Raises HygieneError if it does not in time, or never could."""
        started, next_reminder = time.monotonic(), 0.0
        position = self._held.number if self._held else None
        while True:
            checks = preflight(self._scope, self._folder, self._need, self._memory, (), position)
            if not (faults := "; ".join(check.reason for check in checks if not check.ok)):
                return
            waited = time.monotonic() - started
            if not self._timeout:
                raise HygieneError(f"not started: {faults}")
            if waited >= self._timeout:
                raise HygieneError(f"not started after waiting {words.span(waited)}: {faults}")
            if self._can_never_fit():
                raise HygieneError(f"not started: {faults}")
            if waited >= next_reminder:
                tell(f"waiting, for {words.span(self._timeout - waited + 0.5)} at most: {faults}")
                next_reminder = waited + _REMINDER_SECONDS
            pause(_POLL_SECONDS)

    def has_used(self, run: str, disk: int, memory: int) -> None:
        """Shrink the reservation by what the run has taken, since free space already shows that."""
        unused = replace(
            self._requested,
            run=run,
            need=max(0, self._requested.need - disk),
            memory=max(0, self._requested.memory - memory),
        )
        if self._held and unused != self._stored:
            self._held.update(unused)
            self._stored = unused

    def release(self) -> None:
        if held := self._held:
            self._held = None
            held.release()

    def _can_never_fit(self) -> bool:
        volume = volume_of(self._scope, self._folder)
        most = volume.usage.total - volume.critical
        return self._requested.memory > machine_memory() or (self._need is not None and self._need > most)
