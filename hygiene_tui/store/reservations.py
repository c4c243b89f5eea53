"""What live jobs have reserved. Each holds a lock on its own file, so a killed job's reservation lapses."""

import fcntl
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass

from hygiene_tui.store.files import DAMAGE, VERSION, exclusive, lock, open_private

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

    def update(self, now: Reservation) -> None:
        with suppress(OSError), exclusive(self._folder):
            self._write(now)

    def release(self) -> None:
        with suppress(OSError), exclusive(self._folder):
            os.unlink(f"{self._folder}/{self.number}")
        os.close(self._fd)

    def _write(self, it: Reservation) -> None:
        os.pwrite(self._fd, json.dumps({"version": VERSION, **asdict(it)}).ljust(_BYTES).encode(), 0)


def read_reservations(state: str) -> dict[int, Reservation]:
    """Return the live ones by their place in the queue, and drop those that have lapsed."""
    folder, found = f"{state}/reservations", {}
    with suppress(OSError):
        if os.listdir(folder):
            with exclusive(folder):
                names = filter(str.isdecimal, os.listdir(folder))
                found = {int(name): it for name in names if (it := _if_held(f"{folder}/{name}"))}
    return dict(sorted(found.items()))


def _if_held(path: str) -> Reservation | None:
    with suppress(OSError, *DAMAGE), open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            data = json.load(file)
            sizes = int(data["need"]), int(data["memory"])
            queue = bool(data["is_inner"]), float(data["until"])
            return Reservation(str(data["name"]), str(data["disk"]), *sizes, str(data["run"]), *queue)
        os.unlink(path)
    return None
