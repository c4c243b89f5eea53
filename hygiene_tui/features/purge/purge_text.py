"""Estimates and reports in words."""

import time
from collections.abc import Iterator, Mapping

from hygiene_tui.core import words
from hygiene_tui.core.report import Estimate, FreeSpaceDelta, ItemResult, Outcome, Report


def estimate(figures: Estimate) -> str:
    low, high = words.size(figures.low), words.size(figures.high)
    if figures.up_to:
        return f"up to {high}"
    return high if low == high else f"{low} to {high}"


def delta(change: FreeSpaceDelta) -> str:
    before, after = words.size(change.before), words.size(change.after)
    return f"{words.signed_size(change.freed)} on {change.mount} (free: {before} → {after})"


def tally(report: Report) -> str:
    counts = ((len(report.having(outcome)), outcome) for outcome in Outcome)
    return ", ".join(f"{count:,} {outcome}" for count, outcome in counts if count) or "nothing done"


def troubles_first(report: Report) -> list[ItemResult]:
    return sorted(
        report.results, key=lambda each: (each.outcome is Outcome.DELETED, not each.detail, -each.size)
    )


def result_detail(result: ItemResult) -> str:
    where = f"was on {result.branch or 'no branch'}, at {result.commit[:10]}" if result.commit else ""
    return "; ".join(filter(None, (result.detail, where)))


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def shortfall(missing: Mapping[str, int], goal: str) -> list[str]:
    return [
        f"Not enough: {mount} stays {words.size(short)} short of {goal}" for mount, short in missing.items()
    ]


def report_lines(report: Report, every_result: bool) -> Iterator[str]:
    yield from (f"Measured by df: {delta(change)}" for change in report.deltas)
    yield f"Estimated: {estimate(report.estimate)}"
    yield from (f"  {note}" for note in report.notes)
    yield tally(report).capitalize() + ("" if report.finished else "; this purge did not finish")
    shown = [each for each in troubles_first(report) if every_result or each.detail]
    rows = [
        (
            it.outcome,
            words.size(it.size),
            it.rule,
            ": ".join(filter(None, (it.path, result_detail(it)))),
        )
        for it in shown
    ]
    yield from words.table(rows, "<><<")
