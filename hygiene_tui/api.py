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
from hygiene_tui.harness.runs import jobs, run_text
from hygiene_tui.harness.runs.fallback_home import scope_for_jobs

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
    limits = jobs.JobLimits(
        need=_size(need),
        max_size=_size(max_size),
        timeout=_seconds(timeout),
        keep_on_failure=keep_on_failure,
        memory=_size(memory),
        wait=_seconds(wait) or 0,
        max_memory=_size(max_memory),
        max_processes=max_processes,
    )
    root, config = (None if path is None else os.fspath(path) for path in (root, config))
    with closing(Context(scope_for_jobs(config, root))) as context:
        running = jobs.RunningJob(
            context,
            [name] if name else sys.argv,
            root,
            limits,
            name,
            tell=logging.getLogger("hygiene").warning,
        )
        handle = Job(Path(running.run.scratch), Path(running.run.evidence), running.env)
        done, breaches = threading.Event(), list[jobs.LimitBreach]()

        def watch() -> None:
            while not done.wait(0.1):
                breaches[:] = breaches or filter(None, [running.watch()])
                if breaches:
                    running.stop_processes()

        watcher = threading.Thread(target=watch, daemon=True)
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
        done.set()
        watcher.join()
        with suppress(OSError):
            if within(os.getcwd(), running.run.scratch):
                os.chdir(context.scope.places.cwd)
        if not error and not breaches:
            breaches.extend(filter(None, [running.wind_down()]))
        failed = bool(breaches) or not (error is None or (isinstance(error, SystemExit) and not error.code))
        receipt = running.finish(int(failed), failed, next(iter(breaches), None))
        handle.receipt.update(asdict(receipt))
        for line in run_text.left_behind_lines(receipt, running.run):
            warnings.warn(line, RuntimeWarning, stacklevel=3)
        if breaches and (error is None or isinstance(error, Exception)):
            raise LimitExceeded(f"stopped the job: {breaches[0].reason}") from error
        if error:
            raise error


def _size(given: str | int | None) -> int | None:
    return parse_size(given) if isinstance(given, str) else given


def _seconds(given: str | float | None) -> float | None:
    return parse_age(given) if isinstance(given, str) else given


@contextmanager
def _ending_gracefully() -> Iterator[None]:
    """Turn an unhandled SIGTERM or SIGHUP into SystemExit, so that the block cleans up."""
    is_main = threading.current_thread() is threading.main_thread()
    unhandled = [
        it for it in (signal.SIGTERM, signal.SIGHUP) if is_main and signal.getsignal(it) == signal.SIG_DFL
    ]
    for number in unhandled:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
