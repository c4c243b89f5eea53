"""The disk and memory that running and queued jobs have reserved.

Each job holds a lock on its own file, so a killed job's reservation lapses.
"""

import fcntl
import json
import os
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.store.files import DAMAGE, exclusive, lock, open_private
from hygiene_tui.store.json_files import decode, encode, to_text

_BYTES = 1024  # a file keeps this size, so that changing it needs no room


@dataclass(frozen=True, slots=True)
class Reservation:
    name: str
    disk: str  # a mount point
    need: int  # the bytes of disk that it has yet to use
    memory: int  # and those of memory
    run: str = ""  # its run's id, once it has started
    is_inner: bool = False  # it was started inside another job that has a reservation
    until: float = 0  # when it leaves the queue, even if it is suspended


class HeldReservation:
    """A place in the queue, and then a reservation. Raises OSError if the folder cannot be written."""

    def __init__(self, state: str, first: Reservation) -> None:
        self._folder = f"{state}/reservations"
        with exclusive(self._folder):
            numbers = [int(name) for name in os.listdir(self._folder) if name.isdecimal()]
            self.number = max(numbers, default=0) + 1
            self._fd = open_private(f"{self._folder}/{self.number}", os.O_RDWR | os.O_CREAT | os.O_EXCL)
            try:
                lock(self._fd, fcntl.LOCK_EX)
                self._write(first)
            except OSError:
                os.close(self._fd)
                raise

    def update(self, reservation: Reservation) -> None:
        with suppress(OSError), exclusive(self._folder):
            self._write(reservation)

    def release(self) -> None:
        with suppress(OSError), exclusive(self._folder):
            os.unlink(f"{self._folder}/{self.number}")
        os.close(self._fd)

    def _write(self, reservation: Reservation) -> None:
        os.pwrite(self._fd, to_text(encode(reservation)).ljust(_BYTES).encode(), 0)


def read_reservations(state: str) -> dict[int, Reservation]:
    """Return the live ones by their place in the queue, and drop those that have lapsed."""
    folder = f"{state}/reservations"
    live = {}
    with suppress(OSError):
        if os.listdir(folder):
            with exclusive(folder):
                for name in filter(str.isdecimal, os.listdir(folder)):
                    if reservation := _read_or_remove(f"{folder}/{name}"):
                        live[int(name)] = reservation
    return dict(sorted(live.items()))


def _read_or_remove(path: str) -> Reservation | None:
    """Read the file if its job still holds the lock, and else remove it."""
    with suppress(OSError, *DAMAGE), open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return decode(json.load(file), Reservation)
        os.unlink(path)
    return None
