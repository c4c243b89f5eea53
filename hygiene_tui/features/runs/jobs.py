"""A job's folder, record, meter and clean-up. `hygiene run` and the Python API share it."""

import getpass
import os
import time
from base64 import b32encode
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions import shortcut
from hygiene_tui.actions.own_files import remove_if_empty
from hygiene_tui.actions.salvage import Salvage
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.facts.runs import ProcessId, Run, RunState
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.paths import within
from hygiene_tui.engine.context import Context
from hygiene_tui.features.preflight import room
from hygiene_tui.features.runs import cleanup, provenance
from hygiene_tui.features.runs.receipts import Receipt, Residue, write_receipt
from hygiene_tui.features.runs.stopping import Ending, stop_job
from hygiene_tui.system.processes import in_use, process_table

_LINGER = 1.0
_FRESHEN_EVERY = 600


@dataclass(frozen=True, slots=True)
class Limits:
    need: int | None = None
    max_size: int | None = None
    timeout: float | None = None
    keep_on_failure: bool = False


@dataclass(frozen=True, slots=True)
class LimitBreach:
    limit: str  # "timeout", "max-size" or "disk"
    reason: str


class RunningJob:
    def __init__(self, context: Context, command: Sequence[str], root: str | None, limits: Limits) -> None:
        """Raises HygieneError, leaving nothing, when there is no room or no folder can be made."""
        if root == "":
            raise UsageError("the root's name is empty; is a variable unset?")
        self._context, self._limits = context, limits
        root = os.path.realpath(os.path.expanduser(root or context.scope.places.runs))
        self._disk = room.volume_of(context.scope, root)
        if limits.need is not None and not (answer := room.room_for(self._disk, limits.need)).ok:
            raise HygieneError(f"not started: {answer.reason}")
        self._origin = provenance.read_origin(context.scope.places.cwd)
        self.run = _make_run(context, command, root, limits.keep_on_failure)
        self.adopted: Callable[[], Iterable[ProcessId]] = tuple
        self._started, self._next_look, self._peak = time.monotonic(), 0.0, 0
        self._stopped: dict[ProcessId, str] = {}
        self._groups, self._freshened = process_table.Groups(), self._started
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
        """Its first process, and a process group that holds only the job."""
        self._first = pid
        if group:
            self._groups.add(group)

    def processes(self) -> list[ProcessId]:
        found = process_table.family(
            [*self.run.processes, *self.adopted()], self.run.id, self._groups.numbers()
        )
        self._groups.follow(found)
        return found

    def watch(self) -> LimitBreach | None:
        """Call often. It spends at most a fifth of its time measuring."""
        limits, now = self._limits, time.monotonic()
        if limits.timeout is not None and now - self._started >= limits.timeout:
            return LimitBreach("timeout", f"it ran past its timeout of {words.span(limits.timeout)}")
        if now < self._next_look:
            return None
        self._record(processes=tuple(self.processes()))
        if now - self._freshened > _FRESHEN_EVERY:
            self._freshened = now
            shortcut.freshen(self.run)
        size = self._measure()
        after = time.monotonic()
        self._next_look = after + max(0.2, 4 * (after - now))
        return self._size_breach(size) or self._disk_breach(size)

    def stop_processes(self) -> Ending:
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
        """After a good end: a pipe may still be writing, and a short job may have outrun the meter."""
        deadline = time.monotonic() + _LINGER
        while self.processes() and time.monotonic() < deadline:
            time.sleep(0.05)
        return None if self._limits.max_size is None else self._size_breach(self._measure())

    def finish(self, status: int | None, failed: bool, breach: LimitBreach | None) -> Receipt:
        seconds, run = time.monotonic() - self._started, self.run
        ending, salvage = self.stop_processes(), Salvage([run])
        self._measure()
        kept = failed and self._limits.keep_on_failure
        self._record(processes=tuple(ending.survivors), state=RunState.KEPT if kept else RunState.ENDING)
        residue = self._clean_up(ending, salvage, kept)
        free = self._free()
        receipt = Receipt(
            id=run.id,
            owner=run.user,
            command=run.command,
            cwd=self._context.scope.places.cwd,
            commit=self._origin.commit,
            lockfiles=self._origin.lockfiles,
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
        )
        try:
            write_receipt(run.folder, receipt)
        except OSError as error:
            missing = Residue(
                "missing receipt", run.folder, run.user, cause(error), 0, "check the folder and its disk"
            )
            receipt = replace(receipt, residue=(*residue, missing))
        return receipt

    def _clean_up(self, ending: Ending, salvage: Salvage, kept: bool) -> list[Residue]:
        context, run = self._context, self.run
        of_others = cleanup.delete_inner_scratch(context, run, salvage)
        cleanup.keep_evidence(run, salvage)
        own = [cleanup.of_process(each) for each in ending.survivors]
        own += [] if kept else cleanup.delete_scratch(context, run, salvage)
        shortcut.remove(run, still_named=bool(ending.shared or ending.survivors))
        if own and not kept:
            self._record(state=RunState.ABANDONED)
        elif not kept:
            context.run_records.forget(run)
        shared = map(cleanup.of_shared_server, ending.shared)
        return [*own, *of_others, *shared, *cleanup.of_dangling_links(salvage, run.user)]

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
        """A temporary file is often deleted as soon as it is open, where no walk sees it."""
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
        """Only for its own growth: another's writing is no reason to stop this job."""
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


def _make_run(context: Context, command: Sequence[str], root: str, keep_on_failure: bool) -> Run:
    now = context.clock()
    run_id = (
        f"{time.strftime('%y%m%d-%H%M', time.localtime(now))}-{b32encode(os.urandom(5))[:6].decode().lower()}"
    )
    folder, wrapper = f"{root}/{run_id}", process_table.identify(os.getpid())
    assert wrapper
    made = [folder, f"{folder}/evidence", f"{folder}/scratch"]
    run = None
    try:
        os.makedirs(root, exist_ok=True)
        for each in made:
            os.mkdir(each, 0o700 if each.endswith("/scratch") else 0o777)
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


def stop_abandoned(context: Context, run: Run, confirmed: Sequence[ProcessId]) -> tuple[int, int]:
    """How many were stopped, and how many survive. Only a run that is still on record as over."""
    if not any(
        each.id == run.id and each.state in (RunState.ABANDONED, RunState.KEPT) for each in context.runs()
    ):
        raise HygieneError("only the processes of an abandoned run can be stopped")
    ending = stop_job(run, lambda: process_table.family(confirmed, run.id))
    return len(ending.stopped), len(ending.survivors) + len(ending.shared)
