"""What `hygiene compare` prints: a table with its verdicts, or JSON."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.paths import parent
from hygiene_tui.harness.compare.results import (
    Comparison,
    Effect,
    ExperimentRecord,
    Trial,
    any_changed,
    totals,
)
from hygiene_tui.harness.compare.runner import LAST_RUN, ExperimentResult
from hygiene_tui.reports.purge_text import when

_HEADER = ("TASK", "HARNESS", "TRIALS", "COMPLETE", "RETRIES", "CAUGHT", "ESCAPED", "TIME", "PEAK")
_WORDS = {True: "yes", False: "no", None: "too few trials"}


def lines(outcome: ExperimentResult) -> Iterator[str]:
    record, experiment = outcome.record, outcome.experiment
    count = words.count(outcome.planned, "trial")
    count = count if record.finished else f"Stopped early: {len(record.trials)} of {count}"
    yield f"{count} on {record.commit[:8]}"
    if not record.trials:
        return
    sides = [(harness.name, record, harness.name) for harness in experiment.harnesses]
    if outcome.previous:
        sides.append((LAST_RUN, outcome.previous, experiment.harnesses[0].name))
    tasks = [task.name for task in experiment.tasks]
    rows = [
        (task or "in total", label, *_cells(source.of(harness, task)))
        for task in (*tasks, None)
        for label, source, harness in sides
    ]
    yield from ("", *words.table([_HEADER, *rows], "<<>>>>>>>"), "  RETRIES and TIME are means of a trial.")
    for comparison in outcome.comparisons:
        yield from ("", *_answers(comparison, outcome.previous))
    for name, failed in Counter(trial.harness for trial in record.trials if trial.harness_error).items():
        yield from ("", f"{name} failed without doing anything in {words.count(failed, 'trial')}.")
    for task in tasks:
        tried = [trial for trial in record.trials if trial.task == task]
        if tried and not any(trial.complete for trial in tried):
            yield from ("", f"No trial of {task} was complete. Make sure that its checks can pass.")
    if len(sides) == 1 and not outcome.obstacle:
        yield from ("", "This harness has no earlier run to compare with. The next run will show any drift.")
    yield from ("", f"Logs, diffs and receipts are in {parent(record.trials[0].folder)}; see `hygiene runs`.")


def _cells(trials: Sequence[Trial]) -> tuple[str, ...]:
    if not trials:
        return ("0", "-", "-", "-", "-", "-", "-")
    sums = totals(trials)
    return (
        str(sums.trials),
        f"{sums.completion_rate:.2f}",
        f"{sums.mean_retries:.2f}",
        str(sums.bugs_caught),
        str(sums.bugs_escaped),
        f"{sums.mean_seconds:,.1f} s",
        words.size(sums.peak_bytes),
    )


def _answers(comparison: Comparison, previous: ExperimentRecord | None) -> Iterator[str]:
    against = comparison.against
    if previous:
        against += f" ({when(previous.started)}, on {previous.commit[:8]})"
        if not comparison.pairs:
            yield f"No verdict against {against}: the tasks, the limits or the sources may differ since."
            return
    pairs = words.count(comparison.pairs, "pair")
    yield f"{comparison.harness} against {against}, {pairs} of trials, 95% intervals"
    yield f"  Did it change the result?  {_WORDS[comparison.result.changed]}"
    yield from _figure("completion", comparison.result, "{:+.2f}".format)
    yield f"  Did it change the cost?    {_WORDS[comparison.changed_cost]}"
    yield from _figure("time", comparison.time, "{:.2f}×".format)
    yield from _figure("peak disk", comparison.disk, "{:.2f}×".format)


def _figure(what: str, answer: Effect, show: Callable[[float], str]) -> Iterator[str]:
    if answer.estimate is not None:
        interval = " to ".join(map(show, answer.interval)) if answer.interval else "no interval yet"
        yield f"    {what:<11} {show(answer.estimate)} ({interval})"


def document(outcome: ExperimentResult) -> dict[str, Any]:
    record, previous, comparisons = outcome.record, outcome.previous, outcome.comparisons

    def totals_of(source: ExperimentRecord, name: str) -> dict[str, Any]:
        names = (task.name for task in outcome.experiment.tasks)
        tasks = [{"name": task, **asdict(totals(source.of(name, task)))} for task in names]
        return {"name": name, **asdict(totals(source.of(name))), "tasks": tasks}

    harnesses, last_run = outcome.experiment.harnesses, None
    if previous:
        last_run = {"started": previous.started, "commit": previous.commit}
        last_run |= totals_of(previous, harnesses[0].name)
    return {
        "file": record.file,
        "commit": record.commit,
        "finished": record.finished,
        "harnesses": [totals_of(record, harness.name) for harness in harnesses],
        "changed_result": any_changed(comparison.result.changed for comparison in comparisons),
        "changed_cost": any_changed(comparison.changed_cost for comparison in comparisons),
        "comparisons": list(map(asdict, comparisons)),
        "previous": last_run,
        "trials": list(map(asdict, record.trials)),
        "record": outcome.record_path or None,
    }
