"""Share jobs between a few threads, which a hung mount may keep: neither a caller nor exit waits for one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from hygiene_tui.system import host

Job = TypeVar("Job")
Result = TypeVar("Result")


class Scheduler(Generic[Job, Result]):
    """Calls `work` on each job, `width` at a time. One thread uses it, and must `close` it."""

    def __init__(self, work: Callable[[Job], Result], width: int) -> None:
        self.width = width  # it may be raised at any time
        self.unfinished: dict[int, Job] = {}
        self._work, self._threads, self._closed = work, 0, False
        self._jobs = SimpleQueue[tuple[int, Job] | None]()
        self._results = SimpleQueue[tuple[int, Result | BaseException]]()
        self._added = 0

    def add(self, job: Job) -> None:
        self._added += 1
        self.unfinished[self._added] = job
        self._jobs.put((self._added, job))
        if self._threads < min(self.width, len(self.unfinished)):
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()

    def finished(self, seconds: float = 0) -> Iterator[tuple[Job, Result]]:
        """Yield the next job that ends within that time, with its result. Raises what `work` raised."""
        with suppress(Empty):
            number, result = self._results.get(timeout=seconds)
            if isinstance(result, BaseException):
                raise result
            yield self.unfinished.pop(number), result

    def run(
        self, is_stopped: Callable[[], bool], take: Callable[[], Job | None] = lambda: None, ahead: int = 1
    ) -> Iterator[tuple[Job, Result]]:
        """Yield jobs as they end, until none is left or it `is_stopped`.

        `take` is asked for more, up to `ahead` for each thread. A result may give it more to hand out.
        """
        while not is_stopped():
            while len(self.unfinished) < ahead * self.width and (job := take()) is not None:
                self.add(job)
            if not self.unfinished:
                return
            yield from self.finished(host.POLL)

    def close(self) -> None:
        self._closed = True
        for _ in range(self._threads):
            self._jobs.put(None)

    def _serve(self) -> None:
        while (numbered := self._jobs.get()) and not self._closed:
            try:
                self._results.put((numbered[0], self._work(numbered[1])))
            except BaseException as error:
                self._results.put((numbered[0], error))
