"""Run an experiment's trials in turn, store each as it finishes, and compare the harnesses."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.compare.experiment import Experiment
from hygiene_tui.harness.compare.results import Comparison, Trial, compare, why_broken
from hygiene_tui.harness.compare.trial import RunningTrial
from hygiene_tui.harness.runs.fallback_home import scope_for_jobs
from hygiene_tui.store.files import JsonFile

LAST_RUN = "its last run"


@dataclass(frozen=True, slots=True)
class TrialRecord:
    file: str
    commit: str
    started: float
    trials: tuple[Trial, ...] = ()
    finished: bool = False

    def of(self, harness: str, task: str | None = None) -> list[Trial]:
        return [trial for trial in self.trials if trial.harness == harness and task in (None, trial.task)]


def record_file(state: str, name: str) -> JsonFile[TrialRecord | None]:
    return JsonFile(f"{state}/comparisons/{name}.json", _decode, lambda it: asdict(it) if it else {})


def last_run(state: str, file: str, harness: str) -> TrialRecord | None:
    """Return the newest finished comparison of this file with the harness, else the newest unfinished."""
    records = (
        it for it in _records(state) if it.file == file and it.of(harness) and not why_broken(it.trials)
    )
    return max(records, key=lambda it: (it.finished, it.started), default=None)


def _records(state: str) -> Iterator[TrialRecord]:
    with suppress(OSError):
        names = [name[:-5] for name in os.listdir(f"{state}/comparisons") if name.endswith(".json")]
        yield from filter(None, (record_file(state, name).read_or_empty() for name in names))


def _decode(data: dict[str, Any]) -> TrialRecord | None:
    if not data:
        return None
    trials = tuple(
        Trial(
            harness=str(it["harness"]),
            task=str(it["task"]),
            repeat=int(it["repeat"]),
            complete=bool(it["complete"]),
            retries=int(it["retries"]),
            bugs_caught=int(it["bugs_caught"]),
            bugs_escaped=int(it["bugs_escaped"]),
            seconds=float(it["seconds"]),
            peak_bytes=int(it["peak_bytes"]),
            stopped_by=it["stopped_by"] and str(it["stopped_by"]),
            folder=str(it["folder"]),
            **{key: str(it.get(key, "")) for key in ("work", "harness_error", "check_error")},
        )
        for it in data["trials"]
    )
    return TrialRecord(
        str(data["file"]), str(data["commit"]), float(data["started"]), trials, data["finished"] is True
    )


@dataclass(frozen=True, slots=True)
class ExperimentResult:
    experiment: Experiment
    record: TrialRecord
    record_path: str
    planned: int  # trials
    previous: TrialRecord | None  # the last run of a lone harness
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
    record, obstacle = TrialRecord(experiment.file, experiment.commit, context.clock()), ""
    store = record_file(state, f"{time.strftime('%y%m%d-%H%M')}-{os.urandom(3).hex()}")
    order = list(product(range(1, experiment.repeats + 1), experiment.tasks, experiment.harnesses))
    round_size = len(order) // experiment.repeats
    for number, (repeat, task, harness) in enumerate(order, start=1):
        if stop.is_set() or obstacle:
            break
        label = f"[{number}/{len(order)}] {harness.name}, {task.name}"
        try:
            running = RunningTrial(context, experiment, harness, task, repeat=repeat)
            trial = running.run(stop, partial(_show_step, show, label))
        except HygieneError as error:
            obstacle = str(error)
            break
        obstacle = running.obstacle
        if trial:
            trials = (*record.trials, trial)
            broken = why_broken(trials) if number % round_size == 0 else ""
            obstacle = obstacle or (broken and f"no verdict: {broken}")
            record = replace(record, trials=trials, finished=number == len(order) and not broken)
            store.try_update(partial(_replace_record, record))
            tell(f"{label}: {_ending(trial)}, {words.span(trial.seconds)}")
        for warning in dict.fromkeys(filter(None, [*running.warnings, store.problem])):
            tell(f"warning: {warning}")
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


def _replace_record(new: TrialRecord, old: TrialRecord | None) -> TrialRecord:
    return new


def _show_step(show: Callable[[str], None], label: str, step: str) -> None:
    show(f"{label}: {step}")


def _ending(trial: Trial) -> str:
    if trial.stopped_by:
        return f"stopped at its {trial.stopped_by}"
    if error := trial.harness_error or trial.check_error:
        return error
    how = "complete" if trial.complete else "a bug escaped" if trial.bugs_escaped else "the check still fails"
    return how + (f" after {words.count(trial.retries, 'retry', 'retries')}" if trial.retries else "")
