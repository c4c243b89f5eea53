"""Run an experiment's trials in turn, each as a job in its own clone, and compare the harnesses."""

import os
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import filterfalse, product

from hygiene_tui.actions import spawn
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import PathSet
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.compare.experiment import Experiment, Harness, TrialTask
from hygiene_tui.harness.compare.results import (
    Comparison,
    ExperimentRecord,
    Trial,
    compare,
    last_run,
    record_file,
    why_broken,
)
from hygiene_tui.harness.runs import receipts
from hygiene_tui.harness.runs.fallback_home import scope_for_jobs
from hygiene_tui.harness.runs.jobs import CANNOT_RUN, NOT_FOUND, RunningJob
from hygiene_tui.harness.runs.limits import LimitBreach
from hygiene_tui.store.json_files import JsonFile
from hygiene_tui.system import children
from hygiene_tui.system.git.git_command import Git, GitError

LAST_RUN = "its last run"
_FEEDBACK_BYTES, _DIFF_SECONDS = 20_000, 60
# Each of these would lead every trial to one repository, environment or build folder.
_SHARED = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"),
    *("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT", "POETRY_ACTIVE", "PIPENV_ACTIVE", "CARGO_TARGET_DIR"),
)
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH", "LD_LIBRARY_PATH")
# These two scripts do not go through `system/git`, which turns the user's filters (such as LFS) off.
# The clone borrows the objects, and has a copy of the hooks and of the settings that name no other place.
_CLONE = r"""set -e
git clone --quiet --shared --no-checkout --template= --origin origin . "$1"
store=$(git rev-parse --path-format=absolute --git-common-dir)
git config --local --get-regexp '^(user|filter|lfs)\.|^core\.(hookspath|autocrlf)$' |
    while read -r key value; do git -C "$1" config "$key" "$value"; done
cd "$1"
mkdir .git/info
for name in hooks info/exclude; do [ ! -e "$store/$name" ] || cp -RL "$store/$name" ".git/$name" || :; done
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


@dataclass(frozen=True, slots=True)
class ExperimentResult:
    experiment: Experiment
    record: ExperimentRecord
    record_path: str
    planned: int  # trials
    previous: ExperimentRecord | None  # the last run of a lone harness
    comparisons: tuple[Comparison, ...]
    obstacle: str  # what ended it early, other than the person


def open_context(experiment: Experiment, config_file: str | None) -> Context:
    """Return a context whose runs take the experiment's repository as their origin."""
    scope = scope_for_jobs(config_file)
    return Context(replace(scope, places=replace(scope.places, cwd=experiment.repository)))


def run_experiment(
    context: Context,
    experiment: Experiment,
    *,
    stop: threading.Event,
    show: Callable[[str], None],
    tell: Callable[[str], None],
) -> ExperimentResult:
    """Run until all trials are done, `stop` is set, or no more can run. Each finished trial is saved.

    `show` gets what is happening now, and `tell` a line for each finished trial and each warning.
    """
    state, names = context.scope.places.state, [harness.name for harness in experiment.harnesses]
    previous = last_run(state, experiment.file, names[0]) if len(names) == 1 else None
    record, obstacle = ExperimentRecord(experiment.file, experiment.commit, context.clock()), ""
    store = record_file(state, f"{time.strftime('%y%m%d-%H%M')}-{os.urandom(3).hex()}")
    order = list(product(range(1, experiment.repeats + 1), experiment.tasks, experiment.harnesses))
    round_size = len(order) // experiment.repeats
    for number, (repeat, task, harness) in enumerate(order, start=1):
        if stop.is_set() or obstacle:
            break
        label = f"[{number}/{len(order)}] {harness.name}, {task.name}"
        try:
            running = RunningTrial(context, experiment, harness, task, repeat=repeat)
            trial = running.run(stop, show, label)
        except HygieneError as error:
            obstacle = str(error)
            break
        obstacle = running.obstacle
        if trial:
            trials = (*record.trials, trial)
            broken = why_broken(trials) if number % round_size == 0 else ""
            if broken and not obstacle:
                obstacle = f"no verdict: {broken}"
            record = replace(record, trials=trials, finished=number == len(order) and not broken)
            _save(store, record)
            tell(f"{label}: {_ending(trial)}, {words.span(trial.seconds)}")
        for warning in dict.fromkeys(running.warnings):
            tell(f"warning: {warning}")
        if store.problem:
            tell(f"warning: {store.problem}")
    comparisons = [compare(name, record.of(name), names[0], record.of(names[0])) for name in names[1:]]
    if previous:
        comparisons.append(compare(names[0], record.of(names[0]), LAST_RUN, previous.of(names[0])))
    return ExperimentResult(
        experiment=experiment,
        record=record,
        record_path=store.path if os.path.exists(store.path) else "",
        planned=len(order),
        previous=previous,
        comparisons=() if why_broken(record.trials) else tuple(comparisons),
        obstacle=obstacle,
    )


def _save(store: JsonFile[ExperimentRecord | None], record: ExperimentRecord) -> None:
    store.try_update(lambda _: record)


def _ending(trial: Trial) -> str:
    if trial.stopped_by:
        return f"stopped at its {trial.stopped_by}"
    if error := trial.harness_error or trial.check_error:
        return error
    if trial.complete:
        how = "complete"
    elif trial.bugs_escaped:
        how = "a bug escaped"
    else:
        how = "the check still fails"
    return f"{how} after {words.count(trial.retries, 'retry', 'retries')}" if trial.retries else how


class _CutShort(Exception):
    """A limit was reached, or the person asked us to stop."""


def own_environment(env: Mapping[str, str], repository: str) -> dict[str, str]:
    """Return the variables, less the active Python environment and each search path into the repository."""
    unset, shared_folders = set(_SHARED), [repository, env.get("VIRTUAL_ENV")]
    if env.get("CONDA_DEFAULT_ENV", "base") != "base":
        unset |= {"CONDA_PREFIX", "CONDA_DEFAULT_ENV"}
        shared_folders.append(env.get("CONDA_PREFIX"))
    shared = PathSet(os.path.realpath(folder) for folder in shared_folders if folder)

    def is_shared(path: str) -> bool:
        return path.startswith("/") and bool(shared.above(os.path.realpath(path)))

    return {
        name: ":".join(filterfalse(is_shared, value.split(":"))) if name in _SEARCH_PATHS else value
        for name, value in env.items()
        if name not in unset
    }


class RunningTrial:
    """One harness on one task: clone, then run the harness and the check until that passes or retries end."""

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
        self._stop = threading.Event()
        self._breaches: list[LimitBreach] = []
        self._attempt, self._caught, self._escaped, self._seconds = 1, 0, 0, 0.0
        self._harness_error = self._check_error = self._state_at_start = ""
        self.warnings = [self._job.warning] if self._job.warning else []

    @property
    def obstacle(self) -> str:
        """Why no trial should follow this one, once it has run; empty if one may."""
        if os.path.lexists(self._checkout):
            return f"the checkout {self._checkout} could not be deleted"
        for breach in self._breaches:
            if breach.limit == "disk":
                return f"a trial was stopped: {breach.reason}"
        return ""

    def run(self, stop: threading.Event, show: Callable[[str], None], label: str) -> Trial | None:
        """Return its result, or None if it was interrupted. The run is cleaned up however this ends.

        Raises HygieneError when no checkout can be made.
        """
        self._stop = stop
        complete = has_result = False
        try:
            self._make_checkout()
            complete = self._attempts(lambda step: show(f"{label}: {step}"))
            has_result = True
        except _CutShort:  # passing a limit of its own is a result; a full disk is not
            has_result = any(breach.limit != "disk" for breach in self._breaches)
        finally:
            self._job.stop_processes()
            self._save_diff()
            status = 0 if complete else 1
            first_breach = self._breaches[0] if self._breaches else None
            receipt = self._job.finish(status if has_result else None, not complete, first_breach)
            spawn.reap_orphans()
            self.warnings += receipts.left_behind_lines(receipt, self._job.run)
        if not has_result:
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
        self._seconds, self._state_at_start = 0, self._checkout_state()

    def _attempts(self, show: Callable[[str], None]) -> bool:
        """Return whether the task was completed."""
        feedback = ""
        for attempt in range(1, self._experiment.retries + 2):
            self._attempt = attempt
            self._env |= {"HYGIENE_ATTEMPT": str(attempt), "HYGIENE_FEEDBACK": feedback}
            show(f"attempt {attempt}")
            self._note_start(self._step(f"harness-{attempt}", self._harness.command))
            show(f"check {attempt}")
            if self._passes(f"check-{attempt}", self._task.check):
                if self._task.accept and not self._passes("accept", self._task.accept):
                    self._escaped = 1
                    return False
                return True
            self._caught += 1
            feedback = self._output(f"check-{attempt}")
        return False

    def _note_start(self, status: int) -> None:
        """A harness has started once it succeeds, or changes something before a check could have."""
        if not status:
            self._harness_error = ""
        elif self._attempt == 1 and status in _NOT_STARTED:
            self._harness_error = f"exited {status}: its program cannot be found or run"
        elif self._attempt == 1 and self._checkout_state() == self._state_at_start:
            self._harness_error = f"exited {status} and changed nothing"

    def _passes(self, name: str, command: str) -> bool:
        status = self._step(name, command)
        error = f"`{name.partition('-')[0]}` exited {status}: its program cannot be found or run"
        self._check_error = error if status in _NOT_STARTED else ""
        return not status

    def _checkout_state(self) -> str:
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
        while (status := _wait(process, 0.1)) is None and not (self._breaches or self._stop.is_set()):
            if breach := self._job.watch():
                self._breaches.append(breach)
        self._seconds += time.monotonic() - started
        if breach := self._job.measure_now():
            self._breaches.append(breach)
        if status is None or self._breaches:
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
