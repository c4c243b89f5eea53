"""Run a job: make its folder and record, hold it to its limits, and clean up however it ends.

`RunningJob` is shared by `hygiene run`, `hygiene compare` and the Python API. `supervise` is `hygiene run`.
"""

import os
import re
import signal
import time
from base64 import b32encode
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.actions import shortcut, signals, spawn
from hygiene_tui.actions.ownership import hand_over_tree
from hygiene_tui.actions.remove import remove_if_empty
from hygiene_tui.actions.run_work import RunWorkSaver
from hygiene_tui.actions.signals import Signalled
from hygiene_tui.actions.spawn import JobProcesses
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.runs import ProcessId, Run, RunState
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.report import Authority
from hygiene_tui.engine.context import Context
from hygiene_tui.harness import preflight
from hygiene_tui.harness.preflight import Admission
from hygiene_tui.harness.runs import cleanup, fallback_home, receipts
from hygiene_tui.harness.runs.limits import JobLimits, JobMeter, LimitBreach
from hygiene_tui.harness.runs.receipts import Receipt, Residue, read_provenance, write_receipt
from hygiene_tui.store.files import hand_over, make_folder
from hygiene_tui.system.places import user_name
from hygiene_tui.system.processes import process_table

# Exit statuses, as `timeout` and the shell have them.
TIMED_OUT, TOO_BIG, CANNOT_RUN, NOT_FOUND = 124, 125, 126, 127
_WIND_DOWN_SECONDS, _FRESHEN_SECONDS = 1.0, 600


class RunningJob:
    """The caller starts the processes with `env`, calls `watch` while they run, and ends with `finish`."""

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
            disk = preflight.volume_of(context.scope, root)
            self._provenance = read_provenance(context.scope.places.cwd)
            fallback_home.adopt_ended_runs(context)
            self.run = _make_run(context, command, root, name, limits.keep_on_failure)
        except BaseException:
            self._admission.release()
            raise
        self._admission.has_used(self.run.id, 0, 0)
        receipts.remember_root(context.scope.places, root)
        self.processes = JobProcesses(self.run.id, self.run.folders)
        self.expected_dirty = ""  # a checkout in its scratch whose changes the caller records
        self._meter = JobMeter(context, limits, self.run.folder, disk)
        self._stopped: set[Process] = set()
        self._next_size_check = self._next_process_check = 0.0
        self._freshened = time.monotonic()

    @property
    def warning(self) -> str:
        disk = self._meter.disk_at_start
        if disk.level is not Level.CRITICAL:
            return ""
        free = words.size(disk.free)
        return f"{disk.mount} is already critical ({free} free); the job stops if it takes half of that"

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
        if breach := self._meter.check_time():
            return breach
        now = time.monotonic()
        is_size_due = now >= self._next_size_check
        if self._limits.max_memory is None and self._limits.max_processes is None:
            are_processes_due = is_size_due
        else:  # a big folder is measured seldom, and that must not delay these limits
            are_processes_due = now >= self._next_process_check
        if are_processes_due and (breach := self._check_processes()):
            return breach
        if not is_size_due:
            return None
        if now - self._freshened > _FRESHEN_SECONDS:
            self._freshened = now
            shortcut.freshen(self.run)
        size = self._meter.measure_size(self.run)
        self._admission.has_used(self.run.id, size, self._meter.memory)
        self._next_size_check = _next_check(started=now, least_pause=0.2)
        return self._meter.check_size(size) or self._meter.check_disk(size)

    def _check_processes(self) -> LimitBreach | None:
        started, processes = time.monotonic(), self.processes.current()
        self._record(processes=tuple(process.id for process in processes))
        breach = self._meter.check_processes(processes)
        self._next_process_check = _next_check(started, least_pause=0.05)
        return breach

    def stop_processes(self) -> Signalled:
        inner = [run.wrapper for run in self._context.runs() if self.run.id in run.around]
        ending = self.processes.stop(self._context.journal.folder, Authority.RUN, f"run {self.run.id}", inner)
        self._stopped.update(ending.done)
        return ending

    def wind_down(self) -> LimitBreach | None:
        """After a good end, wait briefly for its pipes to finish, and return any breach of its size."""
        deadline = time.monotonic() + _WIND_DOWN_SECONDS
        while self.processes.current() and time.monotonic() < deadline:
            time.sleep(0.05)
        return None if self._limits.max_size is None else self.measure_now()

    def measure_now(self) -> LimitBreach | None:
        """Measure the task folder at once, and return the breach of its size limit, if any."""
        return self._meter.check_size(self._meter.measure_size(self.run))

    def finish(self, status: int | None, failed: bool, breach: LimitBreach | None) -> Receipt:
        """Stop its processes, delete its scratch, and write its receipt."""
        meter, run = self._meter, self.run
        seconds = meter.seconds
        ending, work_saver = self.stop_processes(), RunWorkSaver([run], self.expected_dirty)
        meter.measure_size(run)
        kept = failed and self._limits.keep_on_failure
        remaining = tuple(process.id for process in ending.remaining)
        self._record(remaining, RunState.KEPT if kept else RunState.ENDING)
        try:
            residue = self._clean_up(ending, work_saver, kept)
        finally:
            self._admission.release()
            hand_over_tree(run.folder)
        df_delta = meter.change_in_free_space()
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
            peak_bytes=meter.peak_size,
            mount=meter.disk_at_start.mount,
            df_delta_bytes=df_delta,
            processes_stopped=tuple(sorted(process.name for process in self._stopped)),
            scratch_kept=kept,
            residue=tuple(residue),
            pinned=tuple(work_saver.pins.values()),
            evidence_copied=tuple(sorted(work_saver.copied)),
            name=self._name or None,
            dirty=self._provenance.dirty,
            unexplained_bytes=meter.unexplained(lost=-(df_delta or 0)),
            uncommitted=tuple(work_saver.uncommitted),
            peak_memory_bytes=meter.peak_memory,
            peak_processes=meter.peak_processes,
        )
        try:
            write_receipt(run.folder, receipt)
        except OSError as error:
            missing = Residue(
                "missing receipt", run.folder, run.user, cause(error), 0, "check the folder and its disk"
            )
            receipt = replace(receipt, residue=(*residue, missing))
        return receipt

    def _clean_up(self, ending: Signalled, work_saver: RunWorkSaver, kept: bool) -> list[Residue]:
        context, run = self._context, self.run
        of_others = cleanup.delete_inner_scratch(context, run, work_saver)
        cleanup.keep_evidence(run, work_saver)
        own = [cleanup.process_residue(process) for process in ending.remaining]
        if not kept:
            own += cleanup.delete_scratch(context, run, work_saver)
        shortcut.remove(run, still_named=bool(ending.spared or ending.remaining))
        if own and not kept:
            self._record(state=RunState.ABANDONED)
        elif not kept:
            context.run_records.forget(run)
        shared = (cleanup.process_residue(process, why) for process, why in ending.spared)
        return [*own, *of_others, *shared, *cleanup.dangling_link_residue(work_saver, run.user)]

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


def _next_check(started: float, least_pause: float) -> float:
    """Return when to repeat a check that began at `started`: after a pause four times as long as it took."""
    now = time.monotonic()
    return now + max(least_pause, 4 * (now - started))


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
            user=user_name(),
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
        for path in reversed(made):
            remove_if_empty(path)
        raise HygieneError(
            f"cannot make a task in {root}: {cause(error)}; make room, or name another root"
        ) from None
    return run


def _new_id(now: float, name: str) -> str:
    """Return the minute, six random characters, and as much of the name as is safe in a path."""
    minute = time.strftime("%y%m%d-%H%M", time.localtime(now))
    unique = b32encode(os.urandom(5))[:6].decode().lower()
    plain = "-".join(re.findall(r"[A-Za-z0-9_]+", name))[:40]
    return f"{minute}-{unique}-{plain}".rstrip("-")


class _Interrupted(Exception):
    """A signal came while the job waited for room."""


def supervise(
    context: Context,
    command: Sequence[str],
    root: str | None,
    limits: JobLimits,
    *,
    name: str,
    tell: Callable[[str], None],
    report: Callable[[Receipt, Run], None],
) -> int:
    """Run the command, and return our exit status. `tell` gets each warning, and `report` the receipt."""
    held = spawn.HeldSignals()

    def pause(seconds: float) -> None:
        if (received := held.wait(seconds)) and received.number in spawn.ENDING:
            raise _Interrupted(received.number)

    try:
        job = RunningJob(context, command, root, limits, name, tell=tell, pause=pause)
    except _Interrupted as interrupted:
        if held.ctrl_c:
            spawn.die_of_interrupt()
        return 128 + int(interrupted.args[0])
    if job.warning:
        tell(f"warning: {job.warning}")
    job.processes.adopt_orphans()
    status, breach, trouble = CANNOT_RUN, None, ""
    try:
        with spawn.terminal_restored():
            try:
                pid, group = spawn.start(command, job.env)
            except (OSError, ValueError) as error:
                trouble = (
                    f"cannot run {command[0]}: {cause(error)}; check its name, and that it is executable"
                )
                status = NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
            else:
                job.processes.began(pid, group)
                status, breach = _wait(job, pid, held, context.journal.folder)
        if breach:
            trouble = f"stopped the job: {breach.reason}"
        elif status == 0 and (breach := job.wind_down()):
            trouble = f"the job ended, but {breach.reason}"
            status = TOO_BIG
    finally:
        receipt = job.finish(status, failed=status != 0, breach=breach)
    if trouble:  # only now: a full pipe would hold up the clean-up
        tell(trouble)
    report(receipt, job.run)
    for _ in range(3):  # a Ctrl-C may wait behind SIGCHLD and SIGCONT
        held.wait(0)
    if held.ctrl_c and status == 128 + signal.SIGINT:
        context.close()
        spawn.die_of_interrupt()
    return status


def _wait(job: RunningJob, pid: int, held: spawn.HeldSignals, state: str) -> tuple[int, LimitBreach | None]:
    """Return its status and any breach. Signals are passed on, and one that it ignores ends it by force."""
    deadline: float | None = None
    while (status := spawn.reap(pid)) is None:
        if breach := job.watch():
            job.stop_processes()
            return TIMED_OUT if breach.limit == "timeout" else TOO_BIG, breach
        if deadline and time.monotonic() > deadline:
            job.stop_processes()
            return spawn.reap(pid) or 128 + signal.SIGKILL, None
        spawn.suspend_with(pid)
        if (received := held.wait(0.1)) and not received.typed:
            signals.pass_on(state, f"run {job.run.id}", pid, received.number)
            if received.number in spawn.ENDING:
                deadline = deadline or time.monotonic() + signals.grace()
    return status, None
