"""One trial: a bounded run in a repository of its own, with its retries."""

import os
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import filterfalse

from hygiene_tui.actions import spawn
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import PathSet
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.compare.experiment import Experiment, Harness, TrialTask
from hygiene_tui.harness.compare.results import Trial
from hygiene_tui.harness.runs import run_text
from hygiene_tui.harness.runs.jobs import LimitBreach, RunningJob
from hygiene_tui.harness.runs.supervise import CANNOT_RUN, NOT_FOUND
from hygiene_tui.system import children
from hygiene_tui.system.git.git_command import Git, GitError

_FEEDBACK_BYTES, _DIFF_SECONDS = 20_000, 60
# Each of these would lead every trial to one repository, environment or build folder.
_SHARED = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"),
    *("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "POETRY_ACTIVE", "PIPENV_ACTIVE", "CARGO_TARGET_DIR"),
)
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH", "LD_LIBRARY_PATH")
# It borrows the objects, and has a copy of the hooks and of the settings that name no other place.
_CLONE = r"""set -e
git clone --quiet --shared --no-checkout --template= --origin origin . "$1"
store=$(git rev-parse --path-format=absolute --git-common-dir)
git config --local --get-regexp '^(user|filter|lfs)\.|^core\.(hookspath|autocrlf)$' |
    while read -r key value; do git -C "$1" config "$key" "$value"; done
cd "$1"
mkdir .git/info
for each in hooks info/exclude; do [ ! -e "$store/$each" ] || cp -RL "$store/$each" ".git/$each" || :; done
git checkout --quiet --detach "$2"
git remote remove origin
[ -z "$(git ls-files --deleted)" ] || { echo "the repository lacks files of that commit"; exit 1; }"""
# A commit that a harness left behind, in any of its worktrees, is found in the reflogs.
_SAVE = """for tip in $(git rev-list --reflog "^$2" | xargs git merge-base --independent); do
    git update-ref "refs/left/$tip" "$tip"
done
git bundle create "$1/commits.bundle" HEAD --branches '--glob=refs/stas[h]' --glob=refs/left "^$2"
git add --intent-to-add .
git diff --binary --no-color --no-ext-diff --no-textconv "$2" -- | head -c 20000000 > "$1/changes.diff"
"""
_NOT_STARTED = (CANNOT_RUN, NOT_FOUND)


class _CutShort(Exception):
    """A limit was reached, or the person asked us to stop."""


def own_environment(env: Mapping[str, str], repository: str) -> dict[str, str]:
    """Return the variables, less the active Python environment and each search path into the repository."""
    conda = ("CONDA_PREFIX", "CONDA_DEFAULT_ENV") if env.get("CONDA_DEFAULT_ENV", "base") != "base" else ()
    active = (env.get(name, "") for name in ("VIRTUAL_ENV", *conda[:1]))
    shared = PathSet(os.path.realpath(path) for path in (repository, *active) if path)

    def is_shared(path: str) -> bool:
        return path.startswith("/") and bool(shared.above(os.path.realpath(path)))

    return {
        name: ":".join(filterfalse(is_shared, value.split(":"))) if name in _SEARCH_PATHS else value
        for name, value in env.items()
        if name not in (*_SHARED, *conda)
    }


class RunningTrial:
    def __init__(
        self, context: Context, experiment: Experiment, harness: Harness, task: TrialTask, *, repeat: int
    ) -> None:
        """Raises HygieneError when there is no room for it."""
        self._experiment, self._harness, self._task, self._repeat = experiment, harness, task, repeat
        name = f"{harness.name} {task.name} {repeat}"
        self._job = RunningJob(context, ["sh", "-c", harness.command], None, experiment.limits, name)
        self._job.processes.adopt_orphans()
        self._checkout = f"{self._job.run.scratch}/work-{os.urandom(3).hex()}"
        self._job.expected_dirty = self._checkout  # `changes.diff` is its record
        self._env = own_environment(self._job.env, experiment.repository)
        self._env |= {"HYGIENE_TASK": task.name, "HYGIENE_PROMPT": task.prompt}
        self._stop, self._breach = threading.Event(), list[LimitBreach]()
        self._attempt, self._caught, self._escaped, self._seconds = 1, 0, 0, 0.0
        self._harness_error = self._check_error = self._at_start = ""
        self.warnings: list[str] = list(filter(None, [self._job.warning]))

    @property
    def obstacle(self) -> str:
        """Why no trial should follow this one, once it has run; empty if one may."""
        if os.path.lexists(self._checkout):
            return f"the checkout {self._checkout} could not be deleted"
        return next((f"a trial was stopped: {it.reason}" for it in self._breach if it.limit == "disk"), "")

    def run(self, stop: threading.Event, show: Callable[[str], None]) -> Trial | None:
        """Return its result, or None if it was interrupted. The run is cleaned up however this ends.

        Raises HygieneError when no checkout can be made.
        """
        self._stop, complete, ended = stop, False, False
        try:
            self._make_checkout()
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
            work=self._experiment.work_of(self._task),
            harness_error=self._harness_error,
            check_error=self._check_error,
        )

    def _make_checkout(self) -> None:
        command = shlex.join(["sh", "-c", _CLONE, "-", self._checkout, self._experiment.commit])
        if self._step("checkout", command, folder=self._experiment.repository):
            said = self._output("checkout").strip().rpartition("\n")[2]
            raise HygieneError(f"git could not make a checkout ({said}); see {self._log('checkout')}")
        self._seconds, self._at_start = 0, self._work_so_far()

    def _attempts(self, show: Callable[[str], None]) -> bool:
        feedback = ""
        for attempt in range(1, self._experiment.retries + 2):
            self._attempt = attempt
            self._env |= {"HYGIENE_ATTEMPT": str(attempt), "HYGIENE_FEEDBACK": feedback}
            show(f"attempt {attempt}")
            self._note_start(self._step(f"harness-{attempt}", self._harness.command))
            show(f"check {attempt}")
            if self._passes(f"check-{attempt}", self._task.check):
                self._escaped = int(bool(self._task.accept) and not self._passes("accept", self._task.accept))
                return not self._escaped
            self._caught += 1
            feedback = self._output(f"check-{attempt}")
        return False

    def _note_start(self, status: int) -> None:
        """A harness has started once it succeeds, or changes something before a check could have."""
        if not status:
            self._harness_error = ""
        elif self._attempt == 1 and status in _NOT_STARTED:
            self._harness_error = f"exited {status}: its program cannot be found or run"
        elif self._attempt == 1 and self._work_so_far() == self._at_start:
            self._harness_error = f"exited {status} and changed nothing"

    def _passes(self, name: str, command: str) -> bool:
        status = self._step(name, command)
        error = f"`{name.partition('-')[0]}` exited {status}: its program cannot be found or run"
        self._check_error = error if status in _NOT_STARTED else ""
        return not status

    def _work_so_far(self) -> str:
        with suppress(GitError):
            git = Git(self._checkout)
            return git.run("status", "--porcelain") + git.run("rev-parse", "HEAD", "--all")
        return "unknown"

    def _step(self, name: str, command: str, folder: str = "") -> int:
        """Return the command's status; its output goes to the log of that name. Raises _CutShort."""
        if self._stop.is_set():
            raise _CutShort
        started = time.monotonic()
        try:
            process = _start(command, folder or self._checkout, self._env, self._log(name))
        except OSError as error:  # the harness may have deleted its own checkout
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
        """Write `changes.diff`, with new files, and `commits.bundle` if the harness made any commit."""
        unset = (f"-u{name}" for name in _SHARED)
        command = ["env", *unset, "sh", "-c", _SAVE, "-", self._job.run.evidence, self._experiment.commit]
        with suppress(HygieneError):
            env = {"GIT_CEILING_DIRECTORIES": self._job.run.scratch}
            children.call(command, env=env, cwd=self._checkout, timeout=_DIFF_SECONDS)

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
