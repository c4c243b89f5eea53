"""The one switch between Linux and the portable route, and calls that may never return."""

import os
import sys
import threading
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")

LINUX = sys.platform == "linux"  # tests turn it off, to take the portable route
MACOS = sys.platform == "darwin"
PROBE_MARKER = "HYGIENE_PROBE"  # set in our helpers, so that looking at a folder is not using it
PATIENCE = 3.0
_CHUNK = 1 << 16

_hanging: dict[str, threading.Thread] = {}
_delegated = threading.local()


def in_time(call: Callable[[], T], key: str = "", seconds: float = 0) -> T:
    """Return the call's result, or raise TimeoutError and leave the call behind on its thread.

    While a call with the same `key` still hangs, this raises at once.
    """
    seconds = seconds or PATIENCE
    late = TimeoutError(f"no answer in {seconds:g} s; is its mount hung?")
    if key in _hanging and _hanging[key].is_alive():
        raise late
    results: list[T] = []
    errors: list[Exception] = []
    spent: list[float] = []

    def attempt() -> None:
        try:
            results.append(call())
        except Exception as error:
            errors.append(error)
        spent.append(work_done())

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    _delegated.seconds = getattr(_delegated, "seconds", 0.0) + sum(spent)
    if errors:
        raise errors[0]
    if not results:
        if key:
            _hanging[key] = thread
        raise late
    return results[0]


def work_done() -> float:
    """Return this thread's CPU time, with that of the calls that it made through `in_time`."""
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
    """A small file's text, or nothing. Never waits for a FIFO."""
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
    """Where a link points, or nothing."""
    try:
        return os.readlink(path)
    except OSError:
        return ""
