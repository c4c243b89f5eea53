"""`hygiene purge`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import click

from hygiene_tui.cli import options, output
from hygiene_tui.cli.commands.status import look
from hygiene_tui.core import words
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.item import Item, ready, total
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.report import Approval, Outcome, Plan, Report
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB, parse_limit
from hygiene_tui.engine import apply, plans
from hygiene_tui.engine.context import Context
from hygiene_tui.features.purge import purge_text
from hygiene_tui.features.status import documents, rows

_MOST_OF_A_KIND = 12


@click.command("purge")
@options.roots_argument
@options.config_option
@click.option("--yes", "-y", is_flag=True, help="Delete the `purge` items without asking.")
@click.option("--dry-run", "-n", is_flag=True, help="Only preview.")
@options.age_option("--older-than", "Use this limit in place of every other.", parse_limit)
@options.size_option("--free", "Delete only as much as it takes to have this much free.")
@options.json_option
def command(
    roots: tuple[str, ...],
    config: str | None,
    yes: bool,
    dry_run: bool,
    older_than: float | None,
    free: int | None,
    as_json: bool,
) -> int:
    """Delete expired scratch. Asks on a terminal; without one, or --yes, it is a dry run.

    \b
    Examples:
      hygiene purge --dry-run
      hygiene purge ~/agent-output --older-than 3d
      hygiene purge --free 100GB
      hygiene purge --yes --json
    """
    if yes and dry_run:
        raise UsageError("--yes deletes and --dry-run does not; choose one")

    with options.open_context(roots, config, older_than) as context:
        return run_purge(
            context, yes=yes, ask=not dry_run and output.has_terminal(), free=free, as_json=as_json
        )


def run_purge(context: Context, yes: bool, ask: bool, free: int | None, as_json: bool) -> int:
    snapshot = look(context, activity=False)
    items = snapshot.found.items
    chosen = ready(items) if free is None else plans.to_reach(snapshot, free, unattended=yes)
    plan = plans.plan(context, chosen, items)
    short = None if free is None else plans.shortfalls(snapshot, plan.items, plan.estimate, free)
    ask = ask and not yes and bool(plan.items)
    if ask or not as_json:
        output.say(*_preview(snapshot, plan, exact=ask), err=as_json)
        if free is not None:
            goal = f"{words.size(free)} free"
            reached = f"This reaches {goal}." if plan.items else f"There is already {goal}."
            lines = purge_text.out_of_reach(
                snapshot, plan.items, short or {}, goal, context.scope.places.home
            )
            output.say(*lines or [reached], err=as_json)
    report, stopped = None, False
    if yes or (ask and output.confirm(f"Delete {words.count(len(plan.items), 'item')} for good?")):
        report, stopped = _apply(context, Approval(plan, "unattended" if yes else "person"))
    if as_json:
        output.print_json(documents.purge(snapshot, plan, report, short))
    elif report and report.results:
        output.say("", *purge_text.report_lines(report, every_result=False))
    elif plan.items:
        output.say(
            "Nothing was deleted." + ("" if ask else " This was a dry run; --yes deletes the `purge` items.")
        )
    return int(bool(short or stopped or (report and report.having(Outcome.FAILED))))


def _apply(context: Context, approval: Approval) -> tuple[Report, bool]:
    """Run the purge. Return the report, and whether a signal cut it short."""
    count = len(approval.plan.items)
    with output.stoppable("stopping after this item") as stop, output.progress(at_once=True) as show:
        report = apply.apply(
            context,
            approval,
            lambda done, item: show(f"deleting {done + 1:,} of {count:,}: {item.path}"),
            stop,
        )
    return report, stop.is_set()


def _rows(groups: Sequence[rows.ItemRow], now: float) -> Iterator[str]:
    cells = [
        (
            it.first.verdict,
            words.size(it.size),
            rows.idle(it.newest, now),
            it.first.rule,
            it.path + it.suffix + (f"  (alone frees {words.size(it.frees)})" if it.frees_less else ""),
        )
        for it in groups
    ]
    for group, line in zip(groups, words.table(cells, "<>><<"), strict=True):
        yield from (line, f"          {group.reason}")
        if group.first.verdict is not Verdict.KEEP:
            yield f"          way back: {purge_text.way_back(group.first)}"
            if any(item.saving.lost or item.saving.size >= MB for item in group.items):
                yield f"          unproven: {purge_text.saving(group.items)}"


def _preview(snapshot: Snapshot, plan: Plan, exact: bool) -> Iterator[str]:
    """Yield the preview's lines. With `exact`, for a person to confirm, each planned path has a row."""
    planned = {item.path for item in plan.items}
    rest: dict[Verdict, list[Item]] = {verdict: [] for verdict in Verdict}
    for item in snapshot.found.items:
        if item.path not in planned:
            rest[item.verdict].append(item)
    titles = {
        Verdict.KEEP: "Kept",
        Verdict.REVIEW: "For review; mark these in the dashboard",
        Verdict.PURGE: "Not needed",
    }
    for verdict, title in titles.items():
        if groups := rows.grouped(rest[verdict]):
            yield f"{title}: {words.size(total(rest[verdict]))}"
            for _, of_kind in groupby(groups, key=lambda row: row.first.kind):
                listed = list(of_kind)
                yield from _rows(listed[:_MOST_OF_A_KIND], snapshot.now)
                if len(listed) > _MOST_OF_A_KIND:
                    yield f"  and {len(listed) - _MOST_OF_A_KIND:,} more; --json lists them all"
            yield ""
    if not plan.items:
        yield "Nothing to purge." + (
            "" if snapshot.roots else " There are no roots; `hygiene init` finds them."
        )
        return
    yield f"To delete: {words.count(len(plan.items), 'item')}, {words.size(total(plan.items))}"
    listed = list(map(rows.alone, plan.items)) if exact else rows.grouped(plan.items)
    yield from _rows(sorted(listed, key=lambda row: row.first.way_back is not None), snapshot.now)
    yield from (
        "",
        f"This will free {purge_text.estimate(plan.estimate)}.",
        *filter(None, purge_text.saved_and_lost(plan.items)),
        *purge_text.gap(plan.items, plan.estimate),
    )
