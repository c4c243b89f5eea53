"""One trial: a bounded run in a fresh worktree, with its retries."""

import os
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from hygiene_tui.actions import signals, spawn
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.engine.context import Context
from hygiene_tui.features.compare.experiment import Experiment, Harness, TrialTask
from hygiene_tui.features.compare.results import Trial
from hygiene_tui.features.runs import run_text
from hygiene_tui.features.runs.jobs import LimitBreach, RunningJob
from hygiene_tui.features.runs.supervise import CANNOT_RUN, NOT_FOUND

_FEEDBACK_BYTES, _DIFF_BYTES, _DIFF_SECONDS = 20_000, 20_000_000, 60
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # would lead out of the worktree


class _CutShort(Exception):
    """A limit was reached, or the person asked us to stop."""


class RunningTrial:
    def __init__(
        self, context: Context, experiment: Experiment, harness: Harness, task: TrialTask, *, repeat: int
    ) -> None:
        """Raises HygieneError when there is no room for it."""
        self._experiment, self._harness, self._task, self._repeat = experiment, harness, task, repeat
        name = f"{harness.name} {task.name} {repeat}"
        self._job = RunningJob(context, ["sh", "-c", harness.command], None, experiment.limits, name)
        self._job.processes.adopt_orphans()
        self._worktree = f"{self._job.run.scratch}/work-{os.urandom(3).hex()}"
        self._job.expected_dirty = self._worktree  # `changes.diff` is its record
        self._env = {key: it for key, it in self._job.env.items() if key not in _REPOSITORY_VARIABLES}
        self._env |= {"HYGIENE_TASK": task.name, "HYGIENE_PROMPT": task.prompt}
        self._stop, self._breach = threading.Event(), list[LimitBreach]()
        self._attempt, self._caught, self._escaped, self._seconds = 1, 0, 0, 0.0
        self.warnings: list[str] = list(filter(None, [self._job.warning]))

    @property
    def obstacle(self) -> str:
        """Why no trial should follow this one, once it has run; empty if one may."""
        if os.path.lexists(self._worktree):
            return f"the worktree {self._worktree} could not be deleted"
        return next((f"a trial was stopped: {it.reason}" for it in self._breach if it.limit == "disk"), "")

    def run(self, stop: threading.Event, show: Callable[[str], None]) -> Trial | None:
        """Return its result, or None if it was interrupted. The run is cleaned up however this ends.

        Raises HygieneError when no worktree can be made.
        """
        self._stop, complete, ended = stop, False, False
        try:
            self._make_worktree()
            complete, ended = self._attempts(show), True
        except _CutShort:
            ended = any(breach.limit != "disk" for breach in self._breach)
        finally:
            self._job.stop_processes()
            self._save_diff()
            breach = next(iter(self._breach), None)
            receipt = self._job.finish(int(not complete) if ended else None, not complete, breach)
            spawn.reap_orphans()
            self.warnings += run_text.left_behind_lines(receipt, self._job.run)
        if not ended:
            return None
        return Trial(
            harness=self._harness.name,
            task=self._task.name,
            repeat=self._repeat,
            complete=complete,
            retries=self._attempt - 1,
            bugs_caught=self._caught,
            bugs_escaped=self._escaped,
            seconds=round(self._seconds, 3),
            peak_bytes=receipt.peak_bytes,
            stopped_by=receipt.stopped_by,
            folder=self._job.run.folder,
        )

    def _make_worktree(self) -> None:
        command = shlex.join(["git", "worktree", "add", "--detach", self._worktree, self._experiment.commit])
        if self._step("worktree", command, folder=self._experiment.repository):
            said = self._output("worktree").strip().rpartition("\n")[2]
            raise HygieneError(f"git could not make a worktree ({said}); see {self._log('worktree')}")
        self._seconds = 0

    def _attempts(self, show: Callable[[str], None]) -> bool:
        feedback = ""
        for attempt in range(1, self._experiment.retries + 2):
            self._attempt = attempt
            self._env |= {"HYGIENE_ATTEMPT": str(attempt), "HYGIENE_FEEDBACK": feedback}
            show(f"attempt {attempt}")
            if (status := self._step(f"harness-{attempt}", self._harness.command)) in (CANNOT_RUN, NOT_FOUND):
                self.warnings.append(f"{self._harness.name} exited {status}; is its program installed?")
            show(f"check {attempt}")
            if not self._step(f"check-{attempt}", self._task.check):
                self._escaped = int(bool(self._task.accept and self._step("accept", self._task.accept)))
                return not self._escaped
            self._caught += 1
            feedback = self._output(f"check-{attempt}")
        return False

    def _step(self, name: str, command: str, folder: str = "") -> int:
        """Return the command's status; its output goes to the log of that name. Raises _CutShort."""
        if self._stop.is_set():
            raise _CutShort
        started = time.monotonic()
        try:
            process = _start(command, folder or self._worktree, self._env, self._log(name))
        except OSError as error:  # the harness may have deleted its own worktree
            self.warnings.append(f"{name} of {self._job.run.id} could not start: {cause(error)}")
            return 1
        self._job.processes.began(process.pid, process.pid)
        while (status := _wait(process, 0.1)) is None and not (self._breach or self._stop.is_set()):
            self._breach += filter(None, [self._job.watch()])
        self._seconds += time.monotonic() - started
        self._breach += filter(None, [self._job.measure_now()])
        if status is None or self._breach:
            self._job.stop_processes()
            _wait(process, 2)
            raise _CutShort
        return status

    def _save_diff(self) -> None:
        """Write `changes.diff`. New files are included, without writing their contents to the repository."""
        diff = f"git diff --no-color --no-ext-diff --no-textconv {self._experiment.commit} --"
        command = f"exec 2>/dev/null; git add --intent-to-add .; {diff} | head -c {_DIFF_BYTES}"
        env = self._env | {"GIT_CEILING_DIRECTORIES": self._job.run.scratch}
        with suppress(OSError):
            process = _start(command, self._worktree, env, f"{self._job.run.evidence}/changes.diff")
            if _wait(process, _DIFF_SECONDS) is None:
                signals.kill_group(process.pid)
                _wait(process, 2)

    def _log(self, name: str) -> str:
        return f"{self._job.run.evidence}/{name}.log"

    def _output(self, name: str) -> str:
        """Return the end of a log, as text that a variable can hold."""
        with suppress(OSError), open(self._log(name), "rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - _FEEDBACK_BYTES))
            return log.read(_FEEDBACK_BYTES).replace(b"\0", b"").decode(errors="replace")
        return ""


def _start(command: str, folder: str, env: Mapping[str, str], log: str) -> "subprocess.Popen[bytes]":
    with open(log, "wb") as file:
        return subprocess.Popen(
            ["/bin/sh", "-c", command],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C is for us, so that we can clean up in order
        )


def _wait(process: "subprocess.Popen[bytes]", seconds: float) -> int | None:
    with suppress(subprocess.TimeoutExpired):
        return process.wait(seconds)
    return None
