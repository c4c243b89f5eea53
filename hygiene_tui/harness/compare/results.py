"""Trials, their totals, and whether two sets of them differ. Pure."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

_Z = 1.96  # every interval is for 95%
_T = {2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 9: 2.262}
_FEWEST_FOR_RESULT, _FEWEST_FOR_COST = 4, 3
_SAME_RATE, _SAME_COST = 0.2, 1.2  # an interval within these shows that nothing much changed
_LEAST_COST_CHANGE = 1.1
_TIME_NOISE, _DISK_NOISE = 0.2, 1_000_000  # what the meters cannot tell apart


@dataclass(frozen=True, slots=True)
class Trial:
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
class Totals:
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
class Difference:
    changed: bool | None = None  # None: too few trials
    estimate: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    harness: str
    against: str
    pairs: int  # trials of the same work and repeat
    result: Difference  # the difference in completion rate
    time: Difference  # a ratio
    disk: Difference  # a ratio

    @property
    def changed_cost(self) -> bool | None:
        return any_changed([self.time.changed, self.disk.changed])


def any_changed(answers: Iterable[bool | None]) -> bool | None:
    """Return True if any is, False if all are, and else None."""
    found = set(answers)
    return True if True in found else False if found == {False} else None


def totals(trials: Sequence[Trial]) -> Totals:
    return Totals(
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
    partners = {(it.task, it.work, it.repeat): it for it in others}
    pairs = [
        (trial, other) for trial in trials if (other := partners.get((trial.task, trial.work, trial.repeat)))
    ]
    every = _compare(harness, against, pairs)
    started = _compare(harness, against, [pair for pair in pairs if not any(it.harness_error for it in pair)])

    def agreed(one: Difference, other: Difference) -> Difference:
        return one if one.changed == other.changed else replace(one, changed=None)

    return replace(
        every,
        result=agreed(every.result, started.result),
        time=agreed(every.time, started.time),
        disk=agreed(every.disk, started.disk),
    )


def why_broken(trials: Sequence[Trial]) -> str:
    """Return why these trials can show nothing: a harness or a check that has started in none of its own."""
    for trial in trials:
        if all(each.harness_error for each in trials if each.harness == trial.harness):
            return f"the harness {trial.harness} {trial.harness_error}; see {trial.folder}/evidence"
        if trial.check_error and all(
            each.check_error or each.stopped_by for each in trials if each.task == trial.task
        ):
            return f"for the task {trial.task}, {trial.check_error}; see {trial.folder}/evidence"
    return ""


def _compare(harness: str, against: str, pairs: Sequence[tuple[Trial, Trial]]) -> Comparison:
    our_wins, their_wins = (sum(pair[side].complete for pair in pairs) for side in (0, 1))
    return Comparison(
        harness=harness,
        against=against,
        pairs=len(pairs),
        result=rate_difference(our_wins, their_wins, len(pairs)),
        time=cost_ratio([(ours.seconds, theirs.seconds) for ours, theirs in pairs], _TIME_NOISE),
        disk=cost_ratio([(ours.peak_bytes, theirs.peak_bytes) for ours, theirs in pairs], _DISK_NOISE),
    )


def rate_difference(ours: int, theirs: int, count: int) -> Difference:
    """Return the difference between two rates of `count` trials each, with Newcombe's corrected interval."""
    if not count:
        return Difference()
    (our_fall, our_rise), (their_fall, their_rise) = (
        _wilson_margins(ours, count),
        _wilson_margins(theirs, count),
    )
    estimate = (ours - theirs) / count
    low, high = estimate - math.hypot(our_fall, their_rise), estimate + math.hypot(our_rise, their_fall)
    differs = count >= _FEWEST_FOR_RESULT and not low <= 0 <= high
    changed = True if differs else False if max(-low, high) <= _SAME_RATE else None
    return Difference(changed, round(estimate, 4), (round(max(low, -1), 4), round(min(high, 1), 4)))


def _wilson_margins(successes: int, count: int) -> tuple[float, float]:
    """Return how far below and above the rate its score interval reaches, with continuity correction."""

    def fall(hits: int) -> float:
        if not hits:
            return 0
        root = math.sqrt(_Z**2 - 2 - 1 / count + 4 * hits * (count - hits + 1) / count)
        return hits / count - (2 * hits + _Z**2 - 1 - _Z * root) / (2 * (count + _Z**2))

    return fall(successes), fall(count - successes)


def cost_ratio(pairs: Sequence[tuple[float, float]], noise: float) -> Difference:
    """Return the geometric mean ratio, with a paired t interval. A difference under `noise` is no change."""
    if not pairs:
        return Difference()
    logs = [math.log(max(ours, 0.001) / max(theirs, 0.001)) for ours, theirs in pairs]
    middle, freedom = fmean(logs), len(pairs) - 1
    if len(pairs) < _FEWEST_FOR_COST:
        return Difference(None, round(math.exp(middle), 4))
    margin = _T.get(freedom, _Z + 2.4 / freedom + 2.8 / freedom**2) * stdev(logs) / math.sqrt(len(logs))
    gaps = [ours - theirs for ours, theirs in pairs]
    differs = abs(middle) > max(margin, math.log(_LEAST_COST_CHANGE)) and abs(fmean(gaps)) >= noise
    same = abs(middle) + margin <= math.log(_SAME_COST) or max(map(abs, gaps)) < noise
    low, high = (round(math.exp(middle + side * margin), 4) for side in (-1, 1))
    return Difference(True if differs else False if same else None, round(math.exp(middle), 4), (low, high))
