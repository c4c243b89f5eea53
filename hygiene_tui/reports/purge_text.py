"""A purge in words: its estimate, its report, and why it cannot reach a goal. `hygiene log` uses it too."""

import posixpath
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.item import Item, outermost
from hygiene_tui.core.ledger import lost_with
from hygiene_tui.core.loss import LossCategory
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.core.report import Act, Estimate, FreeSpaceDelta, ItemResult, Outcome, Report
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB
from hygiene_tui.reports.lines import (
    BAD,
    DIM,
    OK_BADGE,
    PLAIN,
    STRONG,
    WARN,
    WARN_BADGE,
    Line,
    join_present,
    plain,
    tone_of,
)
from hygiene_tui.reports.rows import tilde

_UNCHECKED = "not checked for edits"
# In the dashboard, these name a key where `Code.remedy` names a command.
_REMEDIES_BY_KEY = {Code.DIRTY: "commit the work, or shelve the worktree with S"}
_MEASURED_ACTS = (Act.PURGE, Act.SHELVE, Act.FILE, Act.FOLDER)
_GROUP_FROM = 6  # this many small results of one rule share a line
_GROUP_UNDER = 100 * MB


def estimate(figures: Estimate) -> str:
    low, high = words.size(figures.low), words.size(figures.high)
    if figures.up_to:
        return f"up to {high}"
    return high if low == high else f"{low} to {high}"


def delta(change: FreeSpaceDelta) -> str:
    before, after = words.size(change.before), words.size(change.after)
    return f"{words.signed_size(change.freed)} on {change.mount} (free: {before} → {after})"


def outcome_counts(report: Report) -> str:
    counts = ((len(report.having(outcome)), outcome) for outcome in Outcome)
    return ", ".join(f"{count:,} {outcome}" for count, outcome in counts if count) or "nothing done"


def troubles_first(report: Report) -> list[ItemResult]:
    return sorted(
        report.results,
        key=lambda result: (result.outcome is Outcome.DELETED, not result.detail, -result.size),
    )


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def shortfall(missing: Mapping[str, int], goal: str) -> list[str]:
    return [
        f"Not enough: {mount} stays {words.size(short)} short of {goal}" for mount, short in missing.items()
    ]


def decision_line(title: str, frees: int, loses: str, is_a_loss: bool, prefix: str = "") -> Line:
    """Return what one decision frees and loses. `prefix` stands before the loss, where no colour shows it."""
    return [
        (f"{words.size(frees):>9}  ", STRONG),
        (f"{title:<34} ", PLAIN),
        (prefix + loses, BAD if is_a_loss else DIM),
    ]


def report_lines(report: Report, every_result: bool) -> Iterator[Line]:
    """Yield the report for a command. Unless `every_result`, only results that need attention are listed."""
    yield from _summary(report, home="/", loss_prefix="you lose ")
    for result in troubles_first(report):
        if every_result or (result.detail and not _is_routine(result)):
            yield from _result_lines(result, f"{result.path} ({result.rule})")


def report_page(report: Report, home: str) -> Iterator[Line]:
    """Yield the report for the dashboard. Many small files of one rule, such as logs, share a line."""
    yield from _summary(report, home)
    yield []
    results = troubles_first(report)
    small_by_rule: dict[str, list[ItemResult]] = {}
    for result in filter(_may_share_a_line, results):
        small_by_rule.setdefault(result.rule, []).append(result)
    for result in results:
        group = small_by_rule[result.rule] if _may_share_a_line(result) else []
        if len(group) < _GROUP_FROM:
            yield from _result_lines(result, tilde(result.path, home))
        elif result is group[0]:
            folder = posixpath.commonpath([member.path for member in group]).rstrip("/")
            name = f"{tilde(folder, home)}/… ({len(group):,} × {result.rule})"
            yield _outcome_line(result.outcome, sum(member.size for member in group), name)


def entry_lines(report: Report) -> Iterator[Line]:
    """Yield one entry of the journal, for `hygiene log`."""
    act = "" if report.act is Act.PURGE else f" {report.act}"
    yield plain(f"{when(report.started)} ({report.by}){act}")
    if report.act in _MEASURED_ACTS:
        yield from report_lines(report, every_result=True)
        return
    rows = [
        (result.outcome, result.rule, join_present(": ", result.path, result.detail))
        for result in report.results
    ]
    yield from map(plain, [*report.notes, *words.table(rows, "<<<")])


def _summary(report: Report, home: str, loss_prefix: str = "") -> Iterator[Line]:
    """Yield what df measured, the estimate, the counts, and a line for each decision that was carried out."""
    for change in report.deltas:
        yield [
            (f" {words.signed_size(change.freed)} ", OK_BADGE if change.freed > 0 else WARN_BADGE),
            (f" on {tilde(change.mount, home)}, measured by df", STRONG),
            (f"  free: {words.size(change.before)} → {words.size(change.after)}", DIM),
        ]
    if report.act.frees_space:
        if not report.finished:
            yield [("This purge did not finish, so nothing was measured.", WARN)]
        yield [("Estimated: ", DIM), (estimate(report.estimate), PLAIN)]
    for note in report.notes:
        yield [(f"  {note}", DIM)]
    yield []
    yield [(outcome_counts(report), STRONG)]
    deleted = report.having(Outcome.DELETED)
    for category in LossCategory:  # the journal entries of early releases have none
        if gone := [result for result in deleted if result.stake == category]:
            frees = sum(result.frees for result in gone)
            title = words.count(len(gone), category.singular, category.plural)
            yield decision_line(title, frees, category.loses, category.is_for_good, loss_prefix)


def _result_lines(result: ItemResult, name: str) -> Iterator[Line]:
    yield _outcome_line(result.outcome, result.size, name)
    where = f"was on {result.branch or 'no branch'}, at {result.commit[:10]}" if result.commit else ""
    if detail := join_present("; ", result.detail, where):
        yield [(f"{'':19}{detail}", DIM if _is_routine(result) else PLAIN)]


def _outcome_line(outcome: Outcome, size: int, name: str) -> Line:
    return [
        (f"{outcome:<8}", DIM if outcome is Outcome.DELETED else tone_of(outcome)),
        (f"{words.size(size):>9}  ", PLAIN),
        (name, DIM),
    ]


def _is_routine(result: ItemResult) -> bool:
    """Whether it was deleted, with no more to say than that a few of its files are on a shelf."""
    only_a_shelf = bool(result.shelf) and result.shelf_size < MB and ";" not in result.detail
    return result.outcome is Outcome.DELETED and (only_a_shelf or not result.detail)


def _may_share_a_line(result: ItemResult) -> bool:
    is_small = result.size < _GROUP_UNDER and result.path.startswith("/")
    return is_small and result.outcome is Outcome.DELETED and not (result.detail or result.commit)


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
    from hygiene_tui.engine import plans  # not needed for the first frame

    remedies, viewer = (_REMEDIES_BY_KEY, "the map (v)") if by_keys else ({}, "`hygiene status`")
    lines = shortfall(missing, goal)
    if found := plans.obstacles(snapshot, planned, missing):
        lines.append("In the way:")
    for obstacle in found:
        lines.append(f"  {words.size(obstacle.frees):>9}  {tilde(obstacle.item.path, home)}")
        lines.append(f"{'':13}{obstacle.item.reason} → {_remedy(obstacle.item, remedies)}")
    if missing and sum(obstacle.frees for obstacle in found) < sum(missing.values()):
        lines.append(f"The rest is evidence, work, or outside the roots; {viewer} shows where.")
    return lines


def _remedy(item: Item, remedies: Mapping[Code, str]) -> str:
    if item.verdict is not Verdict.KEEP:
        return "mark it by hand"
    codes = [objection.code for objection in item.objections if objection.verdict is Verdict.KEEP]
    return ", and ".join(
        dict.fromkeys(remedies.get(code) or code.remedy or "deal with it by hand" for code in codes)
    )


def why_it_frees_less(figures: Estimate) -> list[str]:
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
    if all(map(is_marked, items)):
        return "x"
    return "-" if any(map(is_marked, (*items, *inner))) else " "


def way_back(item: Item) -> str:
    return item.way_back or "none"


def saved_and_lost(items: Sequence[Item]) -> Iterator[Line]:
    """Yield a sentence on what is saved and one on what has no way back, if there is any of either."""
    counted = outermost(items)
    if saved := sum(item.saving.size for item in counted):
        yield [(f"{words.size(saved)} is not proven to come back, and is saved for `hygiene restore`.", DIM)]
    losses = []
    if lost := lost_with(counted):
        losses.append(f"{words.size(lost)} has no way back.")
    if unchecked := sum(item.saving.unchecked for item in counted):
        losses.append(f"{words.size(unchecked)} is {_UNCHECKED}.")
    if losses:
        yield [(" ".join(losses), BAD)]


def saving(items: Sequence[Item]) -> str:
    """Return in a few words what is saved of the items, and what is neither proven nor saved."""
    saved, lost = sum(item.saving.size for item in items), sum(item.saving.lost for item in items)
    parts = (
        (saved, "saved"),
        (lost, "not saved"),
        (sum(item.saving.unchecked for item in items), _UNCHECKED),
    )
    return ", ".join(f"{words.size(size)} {what}" for size, what in parts if size)
