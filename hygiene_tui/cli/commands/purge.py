"""`hygiene purge`: scan, preview, ask, delete and report."""

import time
from collections.abc import Mapping

import click

from hygiene_tui.cli import options, output
from hygiene_tui.cli.commands.status import scan_with_progress
from hygiene_tui.core import words
from hygiene_tui.core.errors import PurgeRunning, UsageError
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit
from hygiene_tui.core.item import ready
from hygiene_tui.core.report import Approval, Authority, Outcome, Plan, Report
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import HOUR, parse_limit
from hygiene_tui.engine import apply, plans
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.services import service_items
from hygiene_tui.reports import documents, preview, purge_text


@click.command("purge")
@options.roots_argument
@options.config_option
@click.option("--yes", "-y", is_flag=True, help="Delete the `purge` items without asking.")
@click.option("--dry-run", "-n", is_flag=True, help="Only preview.")
@click.option("--all", "-a", "every_item", is_flag=True, help="List every item with its reason.")
@options.age_option("--older-than", "Use this limit in place of every other.", parse_limit)
@options.size_option("--free", "Delete only as much as it takes to have this much free.")
@options.json_option
@options.scheduled_option
def command(
    roots: tuple[str, ...],
    config: str | None,
    yes: bool,
    dry_run: bool,
    every_item: bool,
    older_than: float | None,
    free: int | None,
    as_json: bool,
    scheduled: bool,
) -> int:
    """Delete expired scratch. Asks on a terminal; without one, or --yes, it is a dry run.

    \b
    Examples:
      hygiene purge --dry-run
      hygiene purge --dry-run --all
      hygiene purge ~/agent-output --older-than 3d
      hygiene purge --free 100GB
      hygiene purge --yes --json
    """
    if yes and dry_run:
        raise UsageError("--yes deletes and --dry-run does not; choose one")

    with options.open_context(roots, config) as context:
        return run_purge(
            context,
            yes=yes,
            ask=not dry_run and output.has_terminal(),
            free=free,
            age_limit=AgeLimit(older_than),
            as_json=as_json,
            every_item=every_item,
            scheduled=scheduled,
        )


def run_purge(
    context: Context,
    *,
    yes: bool,
    ask: bool,
    free: int | None,
    age_limit: AgeLimit = AS_CONFIGURED,
    as_json: bool,
    every_item: bool,
    scheduled: bool,
) -> int:
    """Return the exit status. With `free`, only as much goes as it takes to have that many bytes free."""
    snapshot = scan_with_progress(context, age_limit=age_limit)
    items = snapshot.found.items
    chosen = ready(items) if free is None else plans.to_reach(context, snapshot, free, unattended=yes)
    plan = plans.plan(context, chosen, items)
    short = None if free is None else plans.shortfalls(snapshot, plan.items, plan.estimate, free)
    ask = ask and not yes and bool(plan.items)
    if ask or not as_json:
        output.say(*preview.lines(snapshot, plan, context.scope.places.home, every_item, ask), err=as_json)
        if free is not None:
            output.say(*_about_goal(context, snapshot, plan, short or {}, free), err=as_json)
    report, stopped = None, False
    if yes or (ask and output.confirm(f"Delete {words.count(len(plan.items), 'item')} for good?")):
        approval = Approval(plan, Authority.UNATTENDED if yes else Authority.PERSON, age_limit)
        # The guard starts in the same minute as the scheduled purge, whose next chance is a week away.
        report, stopped = _apply(context, approval, wait=HOUR if scheduled else 0)
        if short and free:  # the estimate's low end may have been too careful
            met = {delta.mount for delta in report.deltas if delta.after >= free}
            short = {mount: missing for mount, missing in short.items() if mount not in met}
    if as_json:
        output.print_json(documents.purge(snapshot, plan, report, short))
    elif report and report.results:
        output.say("", *purge_text.report_lines(report, every_result=every_item))
    elif plan.items and ask:
        output.say("Nothing was deleted.")
    elif plan.items:
        output.say("Nothing was deleted. This was a dry run; --yes deletes the `purge` items.")
    failed = report.having(Outcome.FAILED) if report else []
    if scheduled and failed:
        first = f"{failed[0].path}: {failed[0].detail}"
        output.complain(f"{words.count(len(failed), 'item')} could not be deleted, such as {first}")
    elif scheduled and stopped:
        output.complain("a signal stopped it")
    elif scheduled and not any(item.root.behaviour.is_service for item in items):
        service_items(context)  # raises if the engine is away: nobody reads the scan's warning
    return 1 if short or stopped or failed else 0


def _about_goal(
    context: Context, snapshot: Snapshot, plan: Plan, short: Mapping[str, int], free: int
) -> list[str]:
    """Return whether the plan reaches `--free`, and if not, what is in the way."""
    goal = f"{words.size(free)} free"
    if lines := purge_text.out_of_reach(snapshot, plan.items, short, goal, context.scope.places.home):
        return lines
    return [f"This reaches {goal}." if plan.items else f"There is already {goal}."]


def _apply(context: Context, approval: Approval, wait: float) -> tuple[Report, bool]:
    """Run the purge, waiting up to `wait` seconds for another.

    Return the report, and whether a signal cut it short.
    """
    count, deadline = len(approval.plan.items), time.monotonic() + wait
    with output.stoppable("stopping after this item") as stop, output.progress(at_once=True) as show:
        while True:
            try:
                report = apply.apply(
                    context,
                    approval,
                    lambda done, item: show(f"deleting {done + 1:,} of {count:,}: {item.path}"),
                    stop,
                )
                return report, stop.is_set()
            except PurgeRunning:
                if time.monotonic() >= deadline or stop.wait(1):
                    raise
