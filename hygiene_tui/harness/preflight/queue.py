"""Let a job start once there is room for it, beside the jobs that run and those that came before it."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.engine.scope import Scope
from hygiene_tui.harness.preflight import room
from hygiene_tui.store.reservations import HeldReservation, Reservation
from hygiene_tui.system.processes.sessions import machine_memory

_POLL, _REMIND, _STARTING = 0.25, 60, 30  # seconds


class Admission:
    """A job's reservation, from its place in the queue to its end."""

    def __init__(
        self, scope: Scope, folder: str, name: str, need: int | None, memory: int | None, seconds: float
    ) -> None:
        """It waits for that many seconds at most."""
        self._scope, self._folder, self._need, self._memory = scope, folder, need, memory
        self._seconds, disk = seconds, room.volume_of(scope, folder).mount
        self._whole = self._last = Reservation(
            name[:40],
            disk,
            need or 0,
            memory or 0,
            "",
            room.is_inner(scope),
            time.time() + seconds + _STARTING,
        )
        self._held: HeldReservation | None = None
        if need or memory:
            with suppress(OSError):  # it is still checked, though no other job can count it
                self._held = HeldReservation(scope.places.state, self._whole)

    def wait(self, tell: Callable[[str], None], pause: Callable[[float], object]) -> None:
        """Return once it fits. Raises HygieneError if it does not in time, or never could."""
        seconds, started, told = self._seconds, time.monotonic(), -float(_REMIND)
        place = self._held.number if self._held else None
        while True:
            checks = room.preflight(self._scope, self._folder, self._need, self._memory, (), place)
            if not (faults := "; ".join(check.reason for check in checks if not check.ok)):
                return
            waited = time.monotonic() - started
            if waited >= seconds or self._can_never_fit():
                after = f" after waiting {words.span(waited)}" if seconds and waited >= seconds else ""
                raise HygieneError(f"not started{after}: {faults}")
            if waited - told >= _REMIND:
                tell(f"waiting, for {words.span(seconds - waited + 0.5)} at most: {faults}")
                told = waited
            pause(_POLL)

    def has_used(self, run: str, disk: int, memory: int) -> None:
        whole = self._whole
        now = replace(whole, run=run, need=max(0, whole.need - disk), memory=max(0, whole.memory - memory))
        if self._held and now != self._last:
            self._held.update(now)
            self._last = now

    def release(self) -> None:
        if held := self._held:
            self._held = None
            held.release()

    def _can_never_fit(self) -> bool:
        volume = room.volume_of(self._scope, self._folder)
        most = volume.usage.total - volume.critical
        return self._whole.memory > machine_memory() or (self._need is not None and self._need > most)
