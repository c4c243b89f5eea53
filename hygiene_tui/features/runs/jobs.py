"""A job's folder, record, meter and clean-up. `hygiene run` and the Python API share it."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions import shortcut
from hygiene_tui.actions.salvage import RunWorkSaver
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.facts.runs import ProcessId, Run, RunState
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.paths import within
from hygiene_tui.engine.context import Context
from hygiene_tui.features.preflight import room
from hygiene_tui.features.runs import cleanup, fallback_home, past_runs, provenance
from hygiene_tui.features.runs.receipts import Receipt, Residue, write_receipt
from hygiene_tui.features.runs.stopping import StopResult, stop_job
from hygiene_tui.features.runs.task_folder import make_run
from hygiene_tui.system.processes import in_use, process_table

_LINGER = 1.0
_FRESHEN_EVERY = 600
_NOTABLE_LOSS = 50_000_000


@dataclass(frozen=True, slots=True)
class JobLimits:
    need: int | None = None
    max_size: int | None = None
    timeout: float | None = None
    keep_on_failure: bool = False


@dataclass(frozen=True, slots=True)
class LimitBreach:
    limit: str  # "timeout", "max-size" or "disk"
    reason: str


class RunningJob:
    def __init__(
        self, context: Context, command: Sequence[str], root: str | None, limits: JobLimits, name: str = ""
    ) -> None:
        """Raises HygieneError, leaving nothing, when there is no room or no folder can be made."""
        if root == "":
            raise UsageError("the root's name is empty; is a variable unset?")
        self._context, self._limits, self._name = context, limits, name
        root = os.path.realpath(os.path.expanduser(root or context.scope.places.runs))
        self._disk = room.volume_of(context.scope, root)
        if limits.need is not None and not (answer := room.room_for(self._disk, limits.need)).ok:
            raise HygieneError(f"not started: {answer.reason}")
        self._provenance = provenance.read_provenance(context.scope.places.cwd)
        fallback_home.adopt_ended_runs(context)
        self.run = make_run(context, command, root, name, limits.keep_on_failure)
        past_runs.remember_root(context.scope.places, root)
        self._new_processes = process_table.NewProcessTracker(self.run.id)
        self.adopted: Callable[[], Iterable[ProcessId]] = tuple
        self.expected_dirty = ""  # a checkout in its scratch whose changes the caller records
        self._started, self._next_look, self._peak = time.monotonic(), 0.0, 0
        self._stopped: dict[ProcessId, str] = {}
        self._groups, self._freshened = process_table.JobProcessGroups(), self._started
        self._first: int | None = None

    @property
    def warning(self) -> str:
        if self._disk.level is not Level.CRITICAL:
            return ""
        free = words.size(self._disk.free)
        return f"{self._disk.mount} is already critical ({free} free); the job stops if it takes half of that"

    @property
    def env(self) -> dict[str, str]:
        return os.environ | {
            "HYGIENE_SCRATCH": self.run.scratch,
            "HYGIENE_EVIDENCE": self.run.evidence,
            "TMPDIR": self.run.temp,
            **process_table.run_marker(self.run.id),
        }

    def began(self, pid: int, group: int | None) -> None:
        """Note the job's first process, and a process group that holds only the job."""
        self._first = pid
        if group:
            self._groups.add(group)

    def processes(self) -> list[ProcessId]:
        """Return the job's processes, after a look at every process on the machine."""
        found = process_table.family(self._known(), self.run.id, self._groups.numbers())
        self._groups.follow(found)
        return found

    def _processes_at_a_glance(self) -> list[ProcessId]:
        """Return the job's processes among those that began after it. Nothing is stopped on this alone."""
        found = self._new_processes.family(self._known(), self._groups.numbers())
        self._groups.follow(found)
        return found

    def _known(self) -> list[ProcessId]:
        return [*self.run.processes, *self.adopted()]

    def watch(self) -> LimitBreach | None:
        """Return any limit that it has reached. Call often: it measures for a fifth of the time at most."""
        limits, now = self._limits, time.monotonic()
        if limits.timeout is not None and now - self._started >= limits.timeout:
            return LimitBreach("timeout", f"it ran past its timeout of {words.span(limits.timeout)}")
        if now < self._next_look:
            return None
        self._record(processes=tuple(self._processes_at_a_glance()))
        if now - self._freshened > _FRESHEN_EVERY:
            self._freshened = now
            shortcut.freshen(self.run)
        size = self._measure()
        after = time.monotonic()
        self._next_look = after + max(0.2, 4 * (after - now))
        return self._size_breach(size) or self._disk_breach(size)

    def stop_processes(self) -> StopResult:
        inner = [run.wrapper for run in self._context.runs() if self.run.id in run.around]
        ending = stop_job(self.run, self.processes, self._started_directly, inner)
        self._stopped |= ending.stopped
        return ending

    def _started_directly(self, members: Sequence[ProcessId]) -> list[int]:
        if self._first:
            return [self._first]
        return [
            each.pid for each in members if process_table.identify_with_parent(each.pid)[1] == os.getpid()
        ]

    def wind_down(self) -> LimitBreach | None:
        """After a good end, wait briefly for its pipes to finish, and return any breach of its size."""
        deadline = time.monotonic() + _LINGER
        while self._processes_at_a_glance() and time.monotonic() < deadline:
            time.sleep(0.05)
        return None if self._limits.max_size is None else self.measure_now()

    def measure_now(self) -> LimitBreach | None:
        """Measure the task folder at once, and return the breach of its size limit, if any."""
        return self._size_breach(self._measure())

    def finish(self, status: int | None, failed: bool, breach: LimitBreach | None) -> Receipt:
        seconds, run = time.monotonic() - self._started, self.run
        ending, salvage = self.stop_processes(), RunWorkSaver([run], self.expected_dirty)
        self._measure()
        kept = failed and self._limits.keep_on_failure
        self._record(processes=tuple(ending.survivors), state=RunState.KEPT if kept else RunState.ENDING)
        residue = self._clean_up(ending, salvage, kept)
        free = self._free()
        lost = 0 if free is None else self._disk.free - free
        receipt = Receipt(
            id=run.id,
            owner=run.user,
            command=run.command,
            cwd=self._context.scope.places.cwd,
            commit=self._provenance.commit,
            lockfiles=self._provenance.lockfiles,
            started=run.started,
            seconds=round(seconds, 3),
            status=status,
            stopped_by=breach.limit if breach else None,
            peak_bytes=self._peak,
            mount=self._disk.mount,
            df_delta_bytes=None if free is None else free - self._disk.free,
            processes_stopped=tuple(sorted(self._stopped.values())),
            scratch_kept=kept,
            residue=tuple(residue),
            pinned=tuple(salvage.pins.values()),
            evidence_copied=tuple(sorted(salvage.copied)),
            name=self._name or None,
            dirty=self._provenance.dirty,
            unexplained_bytes=self._unexplained(lost),
            uncommitted=tuple(salvage.uncommitted),
        )
        try:
            write_receipt(run.folder, receipt)
        except OSError as error:
            missing = Residue(
                what="missing receipt",
                where=run.folder,
                whose=run.user,
                why=cause(error),
                size_bytes=0,
                remedy="check the folder and its disk",
            )
            receipt = replace(receipt, residue=(*residue, missing))
        return receipt

    def _unexplained(self, lost: int) -> int:
        """Return what the disk lost beyond the task folder, or 0 unless that is much more than the folder."""
        if lost < (least := min(_NOTABLE_LOSS, self._disk.usage.total // 20)):
            return 0
        explained = cleanup.size_of(self._context, self.run.folder)
        return lost - explained if lost - explained >= max(least, explained) else 0

    def _clean_up(self, ending: StopResult, salvage: RunWorkSaver, kept: bool) -> list[Residue]:
        context, run = self._context, self.run
        of_others = cleanup.delete_inner_scratch(context, run, salvage)
        cleanup.keep_evidence(run, salvage)
        own = [cleanup.process_residue(each) for each in ending.survivors]
        own += [] if kept else cleanup.delete_scratch(context, run, salvage)
        shortcut.remove(run, still_named=bool(ending.shared or ending.survivors))
        if own and not kept:
            self._record(state=RunState.ABANDONED)
        elif not kept:
            context.run_records.forget(run)
        shared = map(cleanup.shared_server_residue, ending.shared)
        return [*own, *of_others, *shared, *cleanup.dangling_link_residue(salvage, run.user)]

    def _record(self, processes: tuple[ProcessId, ...] | None = None, state: RunState | None = None) -> None:
        run = replace(
            self.run,
            processes=self.run.processes if processes is None else processes,
            state=state or self.run.state,
        )
        if run != self.run:
            self.run = run
            with suppress(HygieneError):  # the job may have filled the disk, and must still be cleaned up
                self._context.run_records.save(run)

    def _measure(self) -> int:
        """Return the task folder's size, with files that were deleted there and are still open."""
        files = in_use.open_files(
            lambda path: within(path, self.run.folder), [each.pid for each in self.run.processes]
        )
        size = cleanup.size_of(self._context, self.run.folder) + sum(
            {file.identity: file.size for file in files if file.deleted}.values()
        )
        self._peak = max(self._peak, size)
        return size

    def _free(self) -> int | None:
        with suppress(HygieneError):
            return room.volume_of(self._context.scope, self.run.folder).free
        return None

    def _size_breach(self, size: int) -> LimitBreach | None:
        most = self._limits.max_size
        if most is None or size <= most:
            return None
        return LimitBreach("max-size", f"it grew to {words.size(size)}, past its limit of {words.size(most)}")

    def _disk_breach(self, size: int) -> LimitBreach | None:
        """Return a breach only for the job's own growth: another's writing is no reason to stop it."""
        disk, free = self._disk, self._free()
        if free is None or free >= disk.critical:
            return None
        if disk.free >= disk.critical and free + size >= disk.critical:
            return LimitBreach(
                "disk", f"its {words.size(size)} took {disk.mount} under the critical threshold"
            )
        if size > free:
            return LimitBreach(
                "disk", f"its {words.size(size)} is more than is left on {disk.mount}, which is critical"
            )
        return None


def stop_abandoned(context: Context, run: Run, confirmed: Sequence[ProcessId]) -> tuple[int, int]:
    """Return how many were stopped and how many survive. Raises HygieneError unless the run is over."""
    if not any(
        each.id == run.id and each.state in (RunState.ABANDONED, RunState.KEPT) for each in context.runs()
    ):
        raise HygieneError("only the processes of an abandoned run can be stopped")
    ending = stop_job(run, lambda: process_table.family(confirmed, run.id))
    return len(ending.stopped), len(ending.survivors) + len(ending.shared)
