"""A job's folder, record, meter and clean-up. `hygiene run` and the Python API share it."""

import getpass
import os
import re
import time
from base64 import b32encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions import shortcut
from hygiene_tui.actions.ownership import hand_over_tree
from hygiene_tui.actions.remove import remove_if_empty
from hygiene_tui.actions.salvage import RunWorkSaver
from hygiene_tui.actions.signals import Signalled
from hygiene_tui.actions.spawn import JobProcesses
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.runs import ProcessId, Run, RunState
from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.paths import within
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.preflight import room
from hygiene_tui.harness.preflight.queue import Admission
from hygiene_tui.harness.runs import cleanup, fallback_home, past_runs
from hygiene_tui.harness.runs.receipts import Receipt, Residue, read_provenance, write_receipt
from hygiene_tui.store.files import make_folder
from hygiene_tui.store.owners import hand_over
from hygiene_tui.system.memory import memory_of_all
from hygiene_tui.system.processes import in_use, process_table

_LINGER = 1.0
_WEIGHING_SHARE = 0.05  # of the time, where no bound needs the memory: the kernel walks every page
_FRESHEN_EVERY = 600
_NOTABLE_LOSS = 50_000_000


@dataclass(frozen=True, slots=True)
class JobLimits:
    need: int | None = None
    max_size: int | None = None
    timeout: float | None = None
    keep_on_failure: bool = False
    memory: int | None = None
    wait: float = 0
    max_memory: int | None = None
    max_processes: int | None = None


@dataclass(frozen=True, slots=True)
class LimitBreach:
    limit: str  # "timeout", "max-size", "max-memory", "max-processes" or "disk"
    reason: str


class RunningJob:
    def __init__(
        self,
        context: Context,
        command: Sequence[str],
        root: str | None,
        limits: JobLimits,
        name: str = "",
        *,
        tell: Callable[[str], None] = lambda line: None,
        pause: Callable[[float], object] = time.sleep,
    ) -> None:
        """Raises HygieneError, leaving nothing, when there is no room or no folder can be made.

        While it waits for room, `tell` is told what for, and `pause` passes the time.
        """
        if root == "":
            raise UsageError("the root's name is empty; is a variable unset?")
        self._context, self._limits, self._name = context, limits, name
        root = os.path.realpath(os.path.expanduser(root or context.scope.places.runs))
        self._admission = Admission(
            context.scope, root, name or " ".join(command), limits.need, limits.memory, limits.wait
        )
        try:
            self._admission.wait(tell, pause)
            self._disk = room.volume_of(context.scope, root)
            self._provenance = read_provenance(context.scope.places.cwd)
            fallback_home.adopt_ended_runs(context)
            self.run = _make_run(context, command, root, name, limits.keep_on_failure)
        except BaseException:
            self._admission.release()
            raise
        self._admission.has_used(self.run.id, 0, 0)
        past_runs.remember_root(context.scope.places, root)
        self.processes = JobProcesses(self.run.id, self.run.folders)
        self.expected_dirty = ""  # a checkout in its scratch whose changes the caller records
        self._started, self._next_look, self._peak = time.monotonic(), 0.0, 0
        self._next_count, self._memory, self._peak_memory, self._peak_processes = 0.0, 0, 0, 0
        self._next_weighing = 0.0
        self._stopped, self._freshened = set[Process](), self._started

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

    def watch(self) -> LimitBreach | None:
        """Return any limit that it has reached. Call often: it measures for a fifth of the time at most."""
        limits, now = self._limits, time.monotonic()
        if limits.timeout is not None and now - self._started >= limits.timeout:
            return LimitBreach("timeout", f"it ran past its timeout of {words.span(limits.timeout)}")
        is_bounded = limits.max_memory is not None or limits.max_processes is not None
        # A big folder slows the looks at its size, and must not slow these.
        if now >= (self._next_count if is_bounded else self._next_look) and (breach := self._count()):
            return breach
        if now < self._next_look:
            return None
        if now - self._freshened > _FRESHEN_EVERY:
            self._freshened = now
            shortcut.freshen(self.run)
        size = self._measure()
        self._admission.has_used(self.run.id, size, self._memory)
        after = time.monotonic()
        self._next_look = after + max(0.2, 4 * (after - now))
        return self._size_breach(size) or self._disk_breach(size)

    def stop_processes(self) -> Signalled:
        inner = [run.wrapper for run in self._context.runs() if self.run.id in run.around]
        ending = self.processes.stop(self._context.journal.folder, "run", f"run {self.run.id}", inner)
        self._stopped.update(ending.done)
        return ending

    def wind_down(self) -> LimitBreach | None:
        """After a good end, wait briefly for its pipes to finish, and return any breach of its size."""
        deadline = time.monotonic() + _LINGER
        while self.processes.glance() and time.monotonic() < deadline:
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
        self._record(tuple(it.id for it in ending.remaining), RunState.KEPT if kept else RunState.ENDING)
        try:
            residue = self._clean_up(ending, salvage, kept)
        finally:
            self._admission.release()
            hand_over_tree(run.folder)
        disk = self._disk_now()
        df_delta = disk.usage.free - self._disk.usage.free if disk else None
        lost = -(df_delta or 0)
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
            df_delta_bytes=df_delta,
            processes_stopped=tuple(sorted(it.name for it in self._stopped)),
            scratch_kept=kept,
            residue=tuple(residue),
            pinned=tuple(salvage.pins.values()),
            evidence_copied=tuple(sorted(salvage.copied)),
            name=self._name or None,
            dirty=self._provenance.dirty,
            unexplained_bytes=self._unexplained(lost),
            uncommitted=tuple(salvage.uncommitted),
            peak_memory_bytes=self._peak_memory,
            peak_processes=self._peak_processes,
        )
        try:
            write_receipt(run.folder, receipt)
        except OSError as error:
            missing = Residue(
                "missing receipt", run.folder, run.user, cause(error), 0, "check the folder and its disk"
            )
            receipt = replace(receipt, residue=(*residue, missing))
        return receipt

    def _unexplained(self, lost: int) -> int:
        """Return what the disk lost beyond the task folder, or 0 unless that is much more than the folder."""
        if lost < (least := min(_NOTABLE_LOSS, self._disk.usage.total // 20)):
            return 0
        explained = cleanup.size_of(self._context, self.run.folder)
        return lost - explained if lost - explained >= max(least, explained) else 0

    def _clean_up(self, ending: Signalled, salvage: RunWorkSaver, kept: bool) -> list[Residue]:
        context, run = self._context, self.run
        of_others = cleanup.delete_inner_scratch(context, run, salvage)
        cleanup.keep_evidence(run, salvage)
        own = [cleanup.process_residue(each) for each in ending.remaining]
        own += [] if kept else cleanup.delete_scratch(context, run, salvage)
        shortcut.remove(run, still_named=bool(ending.spared or ending.remaining))
        if own and not kept:
            self._record(state=RunState.ABANDONED)
        elif not kept:
            context.run_records.forget(run)
        shared = (cleanup.process_residue(it, why) for it, why in ending.spared)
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

    def _count(self) -> LimitBreach | None:
        """Note its processes and their memory, and return the breach of either bound."""
        started, limits, found = time.monotonic(), self._limits, self.processes.glance()
        self._record(processes=tuple(it.id for it in found))
        if limits.max_memory is not None or started >= self._next_weighing:
            self._weigh(found)
        self._peak_processes = max(self._peak_processes, len(found))
        self._next_count = time.monotonic() + max(0.05, 4 * (time.monotonic() - started))
        if limits.max_processes is not None and len(found) > limits.max_processes:
            has = words.count(len(found), "process", "processes")
            return LimitBreach("max-processes", f"it had {has}, past its limit of {limits.max_processes:,}")
        if limits.max_memory is not None and self._memory > limits.max_memory:
            most = words.size(limits.max_memory)
            return LimitBreach(
                "max-memory", f"its memory grew to {words.size(self._memory)}, past its limit of {most}"
            )
        return None

    def _weigh(self, processes: Sequence[Process]) -> None:
        started, memory = time.monotonic(), memory_of_all(processes)
        if memory > self._peak_memory and len(processes) > 1:
            # One that ends during a reading passes its share of the pages on, and that counts twice.
            memory = min(memory, memory_of_all(processes))
        self._memory, self._peak_memory = memory, max(self._peak_memory, memory)
        self._next_weighing = started + (time.monotonic() - started) / _WEIGHING_SHARE

    def _measure(self) -> int:
        """Return the task folder's size, with files that were deleted there and are still open."""
        files = in_use.open_files(
            lambda path: within(path, self.run.folder), [process.pid for process in self.run.processes]
        )
        size = cleanup.size_of(self._context, self.run.folder) + sum(
            {file.identity: file.size for file in files if file.deleted}.values()
        )
        self._peak = max(self._peak, size)
        return size

    def _disk_now(self) -> Volume | None:
        with suppress(HygieneError):
            return room.volume_of(self._context.scope, self.run.folder)
        return None

    def _size_breach(self, size: int) -> LimitBreach | None:
        most = self._limits.max_size
        if most is None or size <= most:
            return None
        return LimitBreach("max-size", f"it grew to {words.size(size)}, past its limit of {words.size(most)}")

    def _disk_breach(self, size: int) -> LimitBreach | None:
        """Return a breach only for the job's own growth: another's writing is no reason to stop it."""
        disk, now = self._disk, self._disk_now()
        if now is None or (free := now.free) >= disk.critical:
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


def _make_run(context: Context, command: Sequence[str], root: str, name: str, keep_on_failure: bool) -> Run:
    """Make the run's folders and record, and return it. Raises HygieneError, and then leaves nothing."""
    now = context.clock()
    run_id = _new_id(now, name)
    folder, wrapper = f"{root}/{run_id}", process_table.identify(os.getpid())
    assert wrapper
    made = [folder, f"{folder}/evidence", f"{folder}/scratch"]
    run = None
    try:
        make_folder(root, 0o700 if root == context.scope.places.runs else 0o777)
        for path in made:
            # The run's folder keeps others out. A container that is given the evidence must get in.
            os.mkdir(path, 0o777 if path.endswith("/evidence") else 0o700)
            hand_over(path)
        run = Run(
            id=run_id,
            folder=folder,
            command=tuple(command),
            user=_user(),
            started=now,
            boot=process_table.boot_id(),
            wrapper=wrapper,
            scratch_inode=os.stat(made[-1]).st_ino,
            shortcut=shortcut.make(folder, os.environ),
            around=process_table.runs_around(),
            keep_on_failure=keep_on_failure,
        )
        context.run_records.save(run)
    except (OSError, HygieneError) as error:
        if run:
            shortcut.remove(run)
        for each in reversed(made):
            remove_if_empty(each)
        raise HygieneError(
            f"cannot make a task in {root}: {cause(error)}; make room, or name another root"
        ) from None
    return run


def _user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return f"uid {os.getuid()}"


def _new_id(now: float, name: str) -> str:
    """Return the minute, six random characters, and as much of the name as is safe in a path."""
    minute, unique = time.strftime("%y%m%d-%H%M", time.localtime(now)), b32encode(os.urandom(5))[:6]
    plain = "-".join(re.findall(r"[A-Za-z0-9_]+", name))[:40]
    return f"{minute}-{unique.decode().lower()}-{plain}".rstrip("-")
