"""The public Python API. Every other module is private."""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import within
from hygiene_tui.core.units import parse_age, parse_size
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.runs import receipts
from hygiene_tui.harness.runs.fallback_home import scope_for_jobs
from hygiene_tui.harness.runs.jobs import RunningJob
from hygiene_tui.harness.runs.limits import JobLimits, LimitBreach

__all__ = ["HygieneError", "Job", "LimitExceeded", "job"]


class LimitExceeded(HygieneError):
    """The job's processes were stopped at one of its limits, or to save the disk."""


@dataclass(frozen=True, slots=True)
class Job:
    scratch: Path
    evidence: Path
    env: dict[str, str] = field(repr=False)  # processes started with it belong to the job
    receipt: dict[str, Any] = field(default_factory=dict)  # filled when the block ends


@contextmanager
def job(
    name: str = "",
    *,
    root: str | os.PathLike[str] | None = None,
    need: str | int | None = None,
    max_size: str | int | None = None,
    timeout: str | float | None = None,
    keep_on_failure: bool = False,
    config: str | os.PathLike[str] | None = None,
    memory: str | int | None = None,
    wait: str | float | None = None,
    max_memory: str | int | None = None,
    max_processes: int | None = None,
) -> Iterator[Job]:
    """`hygiene run` for a block of code. Sizes are bytes or "5GB"; times are seconds or "10min".

    A limit stops the job's processes, and raises LimitExceeded when the block ends.
    """
    limits = JobLimits(
        need=_size(need),
        max_size=_size(max_size),
        timeout=_seconds(timeout),
        keep_on_failure=bool(keep_on_failure),
        memory=_size(memory),
        wait=_seconds(wait) or 0,
        max_memory=_size(max_memory),
        max_processes=max_processes,
    )
    root, config = (None if path is None else os.fspath(path) for path in (root, config))
    with closing(Context(scope_for_jobs(config, root))) as context:
        name = str(name) if name else name
        command = [name] if name else sys.argv
        running = RunningJob(context, command, root, limits, name, tell=logging.getLogger("hygiene").warning)
        handle = Job(Path(running.run.scratch), Path(running.run.evidence), running.env)
        watcher = _LimitWatcher(running)
        watcher.start()
        error: BaseException | None = None
        try:
            if running.warning:
                warnings.warn(running.warning, RuntimeWarning, stacklevel=3)
            with _ending_gracefully():
                yield handle
        except BaseException as raised:
            if os.getpid() != running.run.wrapper.pid:  # a forked child does not own the job
                raise
            error = raised
        if os.getpid() != running.run.wrapper.pid:
            return
        breach = watcher.finish()
        with suppress(OSError):
            if within(os.getcwd(), running.run.scratch):
                os.chdir(context.scope.places.cwd)
        if not error and not breach:
            breach = running.wind_down()
        ended_well = error is None or (isinstance(error, SystemExit) and not error.code)
        failed = breach is not None or not ended_well
        receipt = running.finish(1 if failed else 0, failed, breach)
        handle.receipt.update(asdict(receipt))
        for line in receipts.left_behind_lines(receipt, running.run):
            warnings.warn(line, RuntimeWarning, stacklevel=3)
        if breach and (error is None or isinstance(error, Exception)):
            raise LimitExceeded(f"stopped the job: {breach.reason}") from error
        if error:
            raise error


class _LimitWatcher(threading.Thread):
    """Checks the limits while the block runs. After a breach, it stops each process that the block starts."""

    def __init__(self, running: RunningJob) -> None:
        super().__init__(daemon=True)
        self._job, self._done = running, threading.Event()
        self._breach: LimitBreach | None = None

    def run(self) -> None:
        while not self._done.wait(0.1):
            self._breach = self._breach or self._job.watch()
            if self._breach:
                self._job.stop_processes()

    def finish(self) -> LimitBreach | None:
        self._done.set()
        self.join()
        return self._breach


def _size(given: str | int | None) -> int | None:
    if isinstance(given, str):
        return parse_size(given)
    return None if given is None else int(given)  # such as 5e9; the records hold whole bytes


def _seconds(given: str | float | None) -> float | None:
    return parse_age(given) if isinstance(given, str) else given


@contextmanager
def _ending_gracefully() -> Iterator[None]:
    """Turn an unhandled SIGTERM or SIGHUP into SystemExit, so that the block cleans up."""
    unhandled = []
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        ending = (signal.SIGTERM, signal.SIGHUP)
        unhandled = [number for number in ending if signal.getsignal(number) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
