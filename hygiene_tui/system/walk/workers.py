"""Run walks and removals on niced helper processes, since threads would only queue for the interpreter.

Helpers start with `python -I -S`, so no file in a scanned folder can be imported. Their code uses only the
standard library, and the `__init__.py` files on its path import nothing.
"""

import math
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

import hygiene_tui
from hygiene_tui.system import children, host

T = TypeVar("T")
JobT = TypeVar("JobT")
ResultT = TypeVar("ResultT")

STALL = 15.0  # seconds for which a helper may stand still
_BOOT = "import sys; sys.path.append(sys.argv[1]); from hygiene_tui.system.walk.worker import serve; serve()"


class Workers:
    """A pool of helpers. `call` blocks, may be used from several threads, and raises OSError if it hangs."""

    def __init__(self, inline_seconds: float) -> None:
        self.count = min(max(2, host.cores()), 6)
        # Small trees are done before a process could start.
        self._inline_left = inline_seconds
        self._inline = threading.Lock()
        self._idle: list[children.Process] = []
        self._all: set[children.Process] = set()
        self._idle_removers: list[children.Process] = []  # apart, so that a walk meets its cached hashes
        self._closed = False
        self.files_seen = 0  # by every walk so far, for progress

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Return the function's result, from this process while the inline time lasts, else a helper."""
        # A call that is slow or hung in this process must not hold up the others.
        if self._inline_left > 0 and self._inline.acquire(timeout=host.POLL):
            started = time.monotonic()
            try:
                if self._inline_left > 0:
                    return host.call_with_timeout(lambda: function(*arguments), seconds=STALL)
            finally:
                self._inline_left -= time.monotonic() - started
                self._inline.release()
        self._inline_left = 0
        request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        try:
            answer: T = self._ask(self._borrow(self._idle), request)
        except ChildProcessError:
            answer = self._ask(self._start(), request)  # it may have met the out-of-memory killer
        return answer

    def finish(self, function: Callable[..., None], *arguments: Any) -> None:
        """Run the function in a helper, with no time limit."""
        self._ask(self._borrow(self._idle_removers), pickle.dumps((function, arguments)), patient=True)

    def trim(self) -> None:
        """End the idle helpers beyond the usual count."""
        with suppress(IndexError):
            while len(self._idle) > self.count:
                self._discard(self._idle.pop())

    def close(self) -> None:
        self._closed = True
        for idle in (self._idle, self._idle_removers):
            while idle:
                self._discard(idle.pop())
        for process in list(self._all):
            children.abandon(process)  # the thread that waits for it does the rest

    def _borrow(self, idle: list[children.Process]) -> children.Process:
        try:
            return idle.pop()
        except IndexError:
            return self._start()

    def _start(self) -> children.Process:
        if self._closed:
            raise InterruptedError("stopped")
        process = _helper()
        self._all.add(process)
        return process

    def _ask(self, process: children.Process, request: bytes, patient: bool = False) -> Any:
        assert process.stdin and process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            limits = (math.inf, math.inf) if patient else (STALL, host.LONGEST)
            children.await_answer(process, children.deadline_for(process, *limits), lambda: self._closed)
            answer = pickle.load(process.stdout)
        except (InterruptedError, TimeoutError) as error:
            self._discard(process)
            raise TimeoutError(f"{error}; is its mount hung?") if not self._closed else error from None
        except (BrokenPipeError, EOFError, ValueError, pickle.UnpicklingError):
            self._discard(process)
            raise ChildProcessError("its scan worker died") from None
        (self._idle_removers if patient else self._idle).append(process)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _discard(self, process: children.Process) -> None:
        self._all.discard(process)
        children.abandon(process)
        children.release(process)


class Scheduler(Generic[JobT, ResultT]):
    """Calls `work` on each job, `width` at a time. One thread uses it, and must `close` it.

    A hung mount may keep one of its threads for good, so neither a caller nor exit waits for them.
    """

    def __init__(self, work: Callable[[JobT], ResultT], width: int) -> None:
        self.width = width  # it may be raised at any time
        self._unfinished: dict[int, JobT] = {}
        self._work, self._threads, self._closed = work, 0, False
        self._jobs = SimpleQueue[tuple[int, JobT] | None]()
        self._results = SimpleQueue[tuple[int, ResultT | BaseException]]()
        self._added = 0

    def add(self, job: JobT) -> None:
        self._added += 1
        self._unfinished[self._added] = job
        self._jobs.put((self._added, job))
        if self._threads < min(self.width, len(self._unfinished)):
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()

    def finished(self, seconds: float = 0) -> Iterator[tuple[JobT, ResultT]]:
        """Yield the next job that ends within that time, with its result. Raises what `work` raised."""
        with suppress(Empty):
            number, result = self._results.get(timeout=seconds)
            if isinstance(result, BaseException):
                raise result
            yield self._unfinished.pop(number), result

    def run(
        self, is_stopped: Callable[[], bool], take: Callable[[], JobT | None] = lambda: None, ahead: int = 1
    ) -> Iterator[tuple[JobT, ResultT]]:
        """Yield jobs as they end, until none is left or it `is_stopped`.

        `take` is asked for more, up to `ahead` for each thread. A result may give it more to hand out.
        """
        while not is_stopped():
            while len(self._unfinished) < ahead * self.width and (job := take()) is not None:
                self.add(job)
            if not self._unfinished:
                return
            yield from self.finished(host.POLL)

    def close(self) -> None:
        self._closed = True
        for _ in range(self._threads):
            self._jobs.put(None)

    def _serve(self) -> None:
        while (numbered := self._jobs.get()) and not self._closed:
            number, job = numbered
            try:
                self._results.put((number, self._work(job)))
            except BaseException as error:
                self._results.put((number, error))


def _helper() -> children.Process:
    return subprocess.Popen(
        # Isolated, so that no Python file in a scanned folder can be imported.
        [
            sys.executable,
            "-I",
            "-S",
            f"-Xutf8={int(sys.getfilesystemencoding() == 'utf-8')}",
            "-c",
            _BOOT,
            os.path.dirname(hygiene_tui.__path__[0]),
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=os.environ | {host.PROBE_MARKER: "1"},
        process_group=0,  # away from Ctrl-C; in a session of its own, Linux would ignore its niceness
    )
