"""Which platform this is, timeouts for calls that may never return, and small reads that cannot fail.

Only this module reads `sys.platform`; others branch on `LINUX` and `MACOS`.

A timeout follows progress: a thread or child is given up once it has not run for a while, because a slow
machine is not a hung one.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, Generic, TypeVar

from hygiene_tui.core.paths import upwards

T = TypeVar("T")

LINUX = sys.platform == "linux"  # tests turn it off, to take the portable route
MACOS = sys.platform == "darwin"
PROBE_MARKER = "HYGIENE_PROBE"  # set in our helpers, so that scanning a folder is not using it
PATIENCE = 3.0  # seconds without progress; each user takes a multiple
LONGEST = 600.0  # seconds after which even work that moves is given up
POLL = 0.1
_CHUNK = 1 << 16

_hanging: dict[str, "BackgroundCall[Any]"] = {}
_delegated = threading.local()


class Deadline:
    """Passes when what `progress` returns has stayed the same for `patience` seconds, or after `at_most`."""

    def __init__(self, progress: Callable[[], object], patience: float, at_most: float = LONGEST) -> None:
        self._progress, self._patience, self._at_most = progress, patience, at_most
        self._started = self._moved = self._sampled = time.monotonic()
        self._seen: object = None

    def check(self) -> None:
        """Raise TimeoutError if it has passed. It is cheap to call often."""
        now = time.monotonic()
        if now - self._started > self._at_most:
            raise TimeoutError(f"no answer in {self._at_most:g} s")
        if now - self._sampled > min(self._patience / 4, 2 * POLL) and self._patience < self._at_most:
            self._sampled, seen = now, self._progress()
            if seen != self._seen:
                self._moved, self._seen = now, seen
            elif now - self._moved > self._patience:
                raise TimeoutError(f"no answer in {self._patience:g} s")


class BackgroundCall(Generic[T]):
    """A call that begins at once, on a thread that can be left behind. Exit does not wait for it."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._results: list[T] = []
        self._errors: list[BaseException] = []
        self._clock: int | None = None
        self.cpu_seconds = 0.0
        self._thread = threading.Thread(target=self._run, args=(call,), daemon=True)
        self._thread.start()

    def _run(self, call: Callable[[], T]) -> None:
        if LINUX:
            self._clock = linux_only(time).pthread_getcpuclockid(threading.get_ident())
        try:
            self._results.append(call())
        except BaseException as error:
            self._errors.append(error)
        self.cpu_seconds = work_done()

    def ends_in(self, seconds: float) -> bool:
        self._thread.join(max(0, seconds))
        return not self._thread.is_alive()

    def result(self) -> T:
        """Return or raise what the call did. It must have ended."""
        if self._errors:
            raise self._errors[0]
        return self._results[0]

    def result_within(self, seconds: float) -> T | None:
        """Return or raise what the call did; return None if it has not ended in time."""
        return self.result() if self.ends_in(seconds) else None

    def progress(self) -> object:
        """Return a value that stays the same while the thread is stuck in one system call."""
        if self._clock is not None:
            with suppress(OSError):  # it has just ended
                return time.clock_gettime_ns(self._clock)
        frame = sys._current_frames().get(self._thread.ident or 0)
        return (frame, frame.f_lasti) if frame else None


def call_with_timeout(
    call: Callable[[], T], key: str = "", seconds: float = 0, at_most: float = LONGEST
) -> T:
    """Return the call's result, however slowly it moves, for up to `at_most` seconds.

    Raises TimeoutError once it has stood still for `seconds`, and leaves it behind. While a call with
    the same `key` still hangs, this raises at once.
    """
    seconds = seconds or PATIENCE
    if _still_hangs(key):
        raise TimeoutError(f"no answer in {seconds:g} s; is its mount hung?")
    attempt = BackgroundCall(call)
    deadline = Deadline(attempt.progress, seconds, at_most)
    try:
        while not attempt.ends_in(POLL):
            deadline.check()
    except TimeoutError as error:
        if key:
            _hanging[key] = attempt
        raise TimeoutError(f"{error}; is its mount hung?") from None
    charge(attempt.cpu_seconds)
    return attempt.result()


def is_known_hung(path: str) -> bool:
    """Whether a call still hangs whose key is this path or a folder above it, as a mount's probe is."""
    return bool(_hanging) and any(map(_still_hangs, upwards(path)))


def _still_hangs(key: str) -> bool:
    return key in _hanging and not _hanging[key].ends_in(0)


def charge(seconds: float) -> None:
    """Count what another thread or process spent for this thread as its work."""
    _delegated.seconds = getattr(_delegated, "seconds", 0.0) + seconds


def work_done() -> float:
    """Return this thread's CPU time, with all that it was charged."""
    return time.thread_time() + getattr(_delegated, "seconds", 0.0)


def linux_only(module: ModuleType) -> Any:
    """Return the module, hiding from the macOS type check a call that is made only on Linux."""
    return module


def libc() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def read_text(path: str, most: int = 10**6) -> str:
    """Return a small file's text, or nothing. Never waits for a FIFO."""
    return os.fsdecode(read_bytes(path, most))


def read_bytes(path: str, most: int = 10**6) -> bytes:
    """As `read_text`. This is done for every process and worktree, so it avoids the cost of `open`."""
    chunks = []
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            while most and (chunk := os.read(fd, min(most, _CHUNK))):
                chunks.append(chunk)
                most -= len(chunk)
        finally:
            os.close(fd)
    except OSError:
        return b""
    return b"".join(chunks)


def read_link(path: str) -> str:
    """Return where a link points, or nothing."""
    try:
        return os.readlink(path)
    except OSError:
        return ""
