"""The results of trials: their stored record, their totals, and whether two sets of them differ."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from hygiene_tui.store.json_files import JsonFile

_Z = 1.96  # every interval is for 95%
# Student's t for those, by degrees of freedom.
_T = {2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 9: 2.262}
_FEWEST_FOR_RESULT, _FEWEST_FOR_COST = 4, 3
_SAME_RATE, _SAME_COST = 0.2, 1.2  # an interval within these shows that nothing much changed
_LEAST_COST_CHANGE = 1.1
_TIME_NOISE, _DISK_NOISE = 0.2, 1_000_000  # what the meters cannot tell apart


@dataclass(frozen=True, slots=True)
class Trial:
    """The result of one harness on one task. The field names are stored, and printed as JSON."""

    harness: str
    task: str
    repeat: int  # from 1
    complete: bool
    retries: int
    bugs_caught: int
    bugs_escaped: int
    seconds: float
    peak_bytes: int
    stopped_by: str | None
    folder: str  # its logs, diff and receipt
    work: str = ""  # `Experiment.work_of` its task; earlier releases recorded none
    harness_error: str = ""  # why the harness seems never to have started
    check_error: str = ""


@dataclass(frozen=True, slots=True)
class ExperimentRecord:
    """What is stored of one `hygiene compare`. The field names are the stored keys."""

    file: str
    commit: str
    started: float
    trials: tuple[Trial, ...] = ()
    finished: bool = False

    def of(self, harness: str, task: str | None = None) -> list[Trial]:
        return [trial for trial in self.trials if trial.harness == harness and task in (None, trial.task)]


@dataclass(frozen=True, slots=True)
class TrialTotals:
    """The sums over some trials. The rate and the means are None without a trial."""

    trials: int
    completion_rate: float | None
    mean_retries: float | None
    bugs_caught: int
    bugs_escaped: int
    seconds: float
    mean_seconds: float | None
    peak_bytes: int


@dataclass(frozen=True, slots=True)
class Effect:
    """How much one harness differs from another in one measure."""

    changed: bool | None = None  # None: too few trials
    estimate: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    harness: str
    against: str
    pairs: int  # trials of the same work and repeat
    result: Effect  # the difference in completion rate
    time: Effect  # a ratio
    disk: Effect  # a ratio

    @property
    def changed_cost(self) -> bool | None:
        return any_changed([self.time.changed, self.disk.changed])


def record_file(state: str, name: str) -> JsonFile[ExperimentRecord | None]:
    return JsonFile(f"{state}/comparisons/{name}.json", ExperimentRecord, empty=None)


def last_run(state: str, file: str, harness: str) -> ExperimentRecord | None:
    """Return the newest finished comparison of this file with the harness, else the newest unfinished."""
    usable = (
        record
        for record in _records(state)
        if record.file == file and record.of(harness) and not why_broken(record.trials)
    )
    return max(usable, key=lambda record: (record.finished, record.started), default=None)


def _records(state: str) -> Iterator[ExperimentRecord]:
    with suppress(OSError):
        for name in os.listdir(f"{state}/comparisons"):
            if name.endswith(".json") and (record := record_file(state, name[:-5]).read_or_empty()):
                yield record


def any_changed(answers: Iterable[bool | None]) -> bool | None:
    """Return True if any is, False if all are, and else None."""
    found = set(answers)
    if True in found:
        return True
    return False if found == {False} else None


def totals(trials: Sequence[Trial]) -> TrialTotals:
    return TrialTotals(
        trials=len(trials),
        completion_rate=fmean(trial.complete for trial in trials) if trials else None,
        mean_retries=fmean(trial.retries for trial in trials) if trials else None,
        bugs_caught=sum(trial.bugs_caught for trial in trials),
        bugs_escaped=sum(trial.bugs_escaped for trial in trials),
        seconds=round(sum(trial.seconds for trial in trials), 3),
        mean_seconds=round(fmean(trial.seconds for trial in trials), 3) if trials else None,
        peak_bytes=max((trial.peak_bytes for trial in trials), default=0),
    )


def compare(harness: str, trials: Sequence[Trial], against: str, others: Sequence[Trial]) -> Comparison:
    """Compare the trials that have a partner with the same work and repeat.

    A harness that failed at once may have given up, or never started. So an answer stands only if it is
    the same with such pairs left out.
    """
    partners = {(other.task, other.work, other.repeat): other for other in others}
    pairs = [
        (trial, other) for trial in trials if (other := partners.get((trial.task, trial.work, trial.repeat)))
    ]
    started = [
        (ours, theirs) for ours, theirs in pairs if not ours.harness_error and not theirs.harness_error
    ]
    of_all, of_started = _compare(harness, against, pairs), _compare(harness, against, started)

    def agreed(effect: Effect, other: Effect) -> Effect:
        return effect if effect.changed == other.changed else replace(effect, changed=None)

    return replace(
        of_all,
        result=agreed(of_all.result, of_started.result),
        time=agreed(of_all.time, of_started.time),
        disk=agreed(of_all.disk, of_started.disk),
    )


def why_broken(trials: Sequence[Trial]) -> str:
    """Return why these trials can show nothing: a harness or a check that has started in none of its own."""
    for trial in trials:
        if all(other.harness_error for other in trials if other.harness == trial.harness):
            return f"the harness {trial.harness} {trial.harness_error}; see {trial.folder}/evidence"
        if trial.check_error and all(
            other.check_error or other.stopped_by for other in trials if other.task == trial.task
        ):
            return f"for the task {trial.task}, {trial.check_error}; see {trial.folder}/evidence"
    return ""


def _compare(harness: str, against: str, pairs: Sequence[tuple[Trial, Trial]]) -> Comparison:
    our_wins = sum(ours.complete for ours, _ in pairs)
    their_wins = sum(theirs.complete for _, theirs in pairs)
    return Comparison(
        harness=harness,
        against=against,
        pairs=len(pairs),
        result=rate_difference(our_wins, their_wins, len(pairs)),
        time=cost_ratio([(ours.seconds, theirs.seconds) for ours, theirs in pairs], _TIME_NOISE),
        disk=cost_ratio([(ours.peak_bytes, theirs.peak_bytes) for ours, theirs in pairs], _DISK_NOISE),
    )


def rate_difference(ours: int, theirs: int, count: int) -> Effect:
    """Return the difference between two rates of `count` trials each, with Newcombe's corrected interval."""
    if not count:
        return Effect()
    our_fall, our_rise = _wilson_margins(ours, count)
    their_fall, their_rise = _wilson_margins(theirs, count)
    estimate = (ours - theirs) / count
    low, high = estimate - math.hypot(our_fall, their_rise), estimate + math.hypot(our_rise, their_fall)
    differs = count >= _FEWEST_FOR_RESULT and not low <= 0 <= high
    changed = _changed(differs, is_same=max(-low, high) <= _SAME_RATE)
    return Effect(changed, round(estimate, 4), (round(max(low, -1), 4), round(min(high, 1), 4)))


def _wilson_margins(successes: int, count: int) -> tuple[float, float]:
    """Return how far below and above the rate its score interval reaches, with continuity correction."""

    def fall(hits: int) -> float:
        if not hits:
            return 0
        root = math.sqrt(_Z**2 - 2 - 1 / count + 4 * hits * (count - hits + 1) / count)
        return hits / count - (2 * hits + _Z**2 - 1 - _Z * root) / (2 * (count + _Z**2))

    return fall(successes), fall(count - successes)


def cost_ratio(pairs: Sequence[tuple[float, float]], noise: float) -> Effect:
    """Return the geometric mean ratio, with a paired t interval. A difference under `noise` is no change."""
    if not pairs:
        return Effect()
    logs = [math.log(max(ours, 0.001) / max(theirs, 0.001)) for ours, theirs in pairs]
    middle, freedom = fmean(logs), len(pairs) - 1
    if len(pairs) < _FEWEST_FOR_COST:
        return Effect(None, round(math.exp(middle), 4))
    student_t = _T.get(freedom, _Z + 2.4 / freedom + 2.8 / freedom**2)  # approximated beyond the table
    margin = student_t * stdev(logs) / math.sqrt(len(logs))
    gaps = [ours - theirs for ours, theirs in pairs]
    differs = abs(middle) > max(margin, math.log(_LEAST_COST_CHANGE)) and abs(fmean(gaps)) >= noise
    is_same = abs(middle) + margin <= math.log(_SAME_COST) or max(map(abs, gaps)) < noise
    interval = round(math.exp(middle - margin), 4), round(math.exp(middle + margin), 4)
    return Effect(_changed(differs, is_same), round(math.exp(middle), 4), interval)


def _changed(differs: bool, is_same: bool) -> bool | None:
    """Return None when the trials show neither a difference nor that there is none."""
    if differs:
        return True
    return False if is_same else None
