"""A job's limits on time, disk space, memory and processes, and the meter that checks them."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.paths import within
from hygiene_tui.engine.context import Context
from hygiene_tui.harness import preflight
from hygiene_tui.harness.runs import cleanup
from hygiene_tui.system.processes.open_files import open_files
from hygiene_tui.system.processes.process_table import memory_of_all

# Reading memory is slow, as the kernel walks every page. Without a limit on it, it gets this share of time.
_MEMORY_READING_SHARE = 0.05
_NOTABLE_LOSS = 50_000_000


@dataclass(frozen=True, slots=True)
class JobLimits:
    need: int | None = None  # disk space to wait for and reserve
    max_size: int | None = None
    timeout: float | None = None
    keep_on_failure: bool = False
    memory: int | None = None  # to wait for and reserve
    wait: float = 0  # the longest wait for those two
    max_memory: int | None = None
    max_processes: int | None = None


@dataclass(frozen=True, slots=True)
class LimitBreach:
    limit: Literal["timeout", "max-size", "max-memory", "max-processes", "disk"]
    reason: str


class JobMeter:
    """Measures one job, and keeps its peaks. Each `check_` method returns the limit that it has passed."""

    def __init__(self, context: Context, limits: JobLimits, folder: str, disk_at_start: Volume) -> None:
        self._context, self._limits, self._folder = context, limits, folder
        self.disk_at_start = disk_at_start
        self.memory = self.peak_memory = self.peak_size = self.peak_processes = 0
        self._started, self._next_memory_reading = time.monotonic(), 0.0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def check_time(self) -> LimitBreach | None:
        timeout = self._limits.timeout
        if timeout is None or self.seconds < timeout:
            return None
        return LimitBreach("timeout", f"it ran past its timeout of {words.span(timeout)}")

    def check_processes(self, processes: Sequence[Process]) -> LimitBreach | None:
        """Check their number and their memory."""
        max_processes, max_memory = self._limits.max_processes, self._limits.max_memory
        if max_memory is not None or time.monotonic() >= self._next_memory_reading:
            self._read_memory(processes)
        self.peak_processes = max(self.peak_processes, len(processes))
        if max_processes is not None and len(processes) > max_processes:
            count = words.count(len(processes), "process", "processes")
            return LimitBreach("max-processes", f"it had {count}, past its limit of {max_processes:,}")
        if max_memory is not None and self.memory > max_memory:
            used, most = words.size(self.memory), words.size(max_memory)
            return LimitBreach("max-memory", f"its memory grew to {used}, past its limit of {most}")
        return None

    def _read_memory(self, processes: Sequence[Process]) -> None:
        started, memory = time.monotonic(), memory_of_all(processes)
        if memory > self.peak_memory and len(processes) > 1:
            # One that ends during a reading passes its share of the pages on, and that counts twice.
            memory = min(memory, memory_of_all(processes))
        self.memory, self.peak_memory = memory, max(self.peak_memory, memory)
        self._next_memory_reading = started + (time.monotonic() - started) / _MEMORY_READING_SHARE

    def measure_size(self, run: Run) -> int:
        """Return the task folder's size, with the deleted files there that the run's processes hold open."""
        pids = [process.pid for process in run.processes]
        files = open_files(lambda path: within(path, self._folder), pids)
        deleted = {file.identity: file.size for file in files if file.deleted}
        size = cleanup.size_of(self._context, self._folder) + sum(deleted.values())
        self.peak_size = max(self.peak_size, size)
        return size

    def check_size(self, size: int) -> LimitBreach | None:
        most = self._limits.max_size
        if most is None or size <= most:
            return None
        return LimitBreach("max-size", f"it grew to {words.size(size)}, past its limit of {words.size(most)}")

    def check_disk(self, size: int) -> LimitBreach | None:
        """Only the job's own growth counts: another's writing is no reason to stop it."""
        before, now = self.disk_at_start, self._disk_now()
        if now is None or now.free >= before.critical:
            return None
        if before.free >= before.critical and now.free + size >= before.critical:
            reason = f"its {words.size(size)} took {before.mount} under the critical threshold"
        elif size > now.free:
            reason = f"its {words.size(size)} is more than is left on {before.mount}, which is critical"
        else:
            return None
        return LimitBreach("disk", reason)

    def change_in_free_space(self) -> int | None:
        """Return the change since the start, as df has it, or None if the disk cannot be read."""
        now = self._disk_now()
        return now.usage.free - self.disk_at_start.usage.free if now else None

    def unexplained(self, lost: int) -> int:
        """Return what the disk lost beyond the task folder, or 0 unless that is much more than the folder."""
        least = min(_NOTABLE_LOSS, self.disk_at_start.usage.total // 20)
        if lost < least:
            return 0
        explained = cleanup.size_of(self._context, self._folder)
        return lost - explained if lost - explained >= max(least, explained) else 0

    def _disk_now(self) -> Volume | None:
        with suppress(HygieneError):
            return preflight.volume_of(self._context.scope, self._folder)
        return None
