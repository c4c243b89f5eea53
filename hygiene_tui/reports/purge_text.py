"""Estimates and reports in words."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.item import Item, lost_with, outermost
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.core.policy.decisions import Stake
from hygiene_tui.core.report import Estimate, FreeSpaceDelta, ItemResult, Outcome, Report
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB
from hygiene_tui.engine import plans
from hygiene_tui.reports.rows import tilde

# What a person can do about the objection that holds an item back.
_UNCHECKED = "not checked for edits"
_REMEDIES_BY_KEY = {Code.DIRTY: "commit the work, or shelve the worktree with S"}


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


def carried_out(report: Report) -> list[tuple[Stake, list[ItemResult]]]:
    """Return what went, under the decision that it belonged to. Early releases recorded none."""
    gone = sorted(report.having(Outcome.DELETED), key=lambda it: -it.size)
    return [(stake, own) for stake in Stake if (own := [it for it in gone if it.stake == stake])]


def result_detail(result: ItemResult) -> str:
    where = f"was on {result.branch or 'no branch'}, at {result.commit[:10]}" if result.commit else ""
    return "; ".join(filter(None, (result.detail, where)))


def is_routine(result: ItemResult) -> bool:
    """Whether it went, with no more to say than that a few of its files are on a shelf."""
    only_a_shelf = result.shelf and result.shelf_size < MB and ";" not in result.detail
    return result.outcome is Outcome.DELETED and bool(only_a_shelf or not result.detail)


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
    decided = [
        (stake.title_for(len(gone)), words.size(sum(it.frees for it in gone)), f"you lose {stake.loses}")
        for stake, gone in carried_out(report)
    ]
    yield from words.table(decided, "<><")
    # That a few files went to a shelf is routine, and is among the notes.
    shown = [it for it in troubles_first(report) if every_result or (it.detail and not is_routine(it))]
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


def out_of_reach(
    snapshot: Snapshot,
    planned: Sequence[Item],
    missing: Mapping[str, int],
    goal: str,
    home: str,
    *,
    by_keys: bool = False,
) -> list[str]:
    """Return how far short each disk stays, the largest obstacles, and what would release each.

    With `by_keys`, the advice names the dashboard's keys in place of commands.
    """
    remedies, viewer = (_REMEDIES_BY_KEY, "the map (v)") if by_keys else ({}, "`hygiene status`")
    lines = shortfall(missing, goal)
    if found := plans.obstacles(snapshot, planned, missing):
        lines.append("In the way:")
    for each in found:
        lines.append(f"  {words.size(each.frees):>9}  {tilde(each.item.path, home)}")
        lines.append(f"{'':13}{each.item.reason} → {_release(each.item, remedies)}")
    if missing and sum(each.frees for each in found) < sum(missing.values()):
        lines.append(f"The rest is evidence, work, or outside the roots; {viewer} shows where.")
    return lines


def _release(item: Item, remedies: Mapping[Code, str]) -> str:
    if item.verdict is not Verdict.KEEP:
        return "mark it by hand"
    codes = [objection.code for objection in item.objections if objection.verdict is Verdict.KEEP]
    return ", and ".join(
        dict.fromkeys(remedies.get(code) or code.remedy or "deal with it by hand" for code in codes)
    )


def gap(figures: Estimate) -> list[str]:
    """Return why the items free less than their sizes add up to. Empty when the two are close."""
    slack, lines = max(MB, (figures.high + figures.linked) // 50), []
    if figures.linked > slack:
        lines.append(
            f"{words.size(figures.linked)} stays, held by hard links or clones, as in a package cache."
        )
    if figures.shared > slack:
        lines.append(
            f"Up to {words.size(figures.shared)} is shared with other files or a snapshot, or compressed."
        )
    return lines


def checkbox(items: Sequence[Item], inner: Sequence[Item], is_marked: Callable[[Item], bool]) -> str:
    """Return "x" if all the items are marked, "-" if some are or something in them is, and else a space."""
    return "x" if all(map(is_marked, items)) else "-" if any(map(is_marked, (*items, *inner))) else " "


def way_back(item: Item) -> str:
    return item.way_back or "none"


def saved_and_lost(items: Sequence[Item]) -> tuple[str, str]:
    """Return a sentence on what is saved, and one on what has no way back. Either may be empty."""
    counted = outermost(items)
    saved = sum(item.saving.size for item in counted)
    losses = (
        (lost_with(counted), "has no way back"),
        (sum(it.saving.unchecked for it in counted), f"is {_UNCHECKED}"),
    )
    return (
        f"{words.size(saved)} is not proven to come back, and is saved for `hygiene restore`."
        if saved
        else "",
        " ".join(f"{words.size(size)} {what}." for size, what in losses if size),
    )


def saving(items: Sequence[Item]) -> str:
    """Return in a few words what is saved of the items, and what is neither proven nor saved."""
    saved, lost = sum(item.saving.size for item in items), sum(item.saving.lost for item in items)
    parts = (
        (saved, "saved"),
        (lost, "not saved"),
        (sum(item.saving.unchecked for item in items), _UNCHECKED),
    )
    return ", ".join(f"{words.size(size)} {what}" for size, what in parts if size)
