"""`hygiene shelve`: save the work in a worktree and remove it, or list or drop shelves."""

import os

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core import words
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.engine.context import Context
from hygiene_tui.features import shelving
from hygiene_tui.reports import documents


@click.command("shelve")
@click.argument("path", required=False, shell_complete=options.FOLDERS)
@options.config_option
@options.yes_option
@click.option("--dry-run", "-n", is_flag=True, help="Only preview.")
@click.option("--list", "listing", is_flag=True, help="List the shelves with their sizes.")
@click.option("--drop", metavar="ID", help="Delete a shelf for good. It always asks, on a terminal.")
@options.json_option
def command(
    path: str | None,
    config: str | None,
    yes: bool,
    dry_run: bool,
    listing: bool,
    drop: str | None,
    as_json: bool,
) -> int:
    """Save the work in the linked worktree at PATH, then remove it. `hygiene restore` brings it back.

    It asks on a terminal; without one, or --yes, it is a dry run.

    \b
    Examples:
      hygiene shelve ~/worktrees/fix-login
      hygiene shelve --list
      hygiene shelve --drop 3fa9c21b
    """
    if yes and dry_run:
        raise UsageError("--yes shelves and --dry-run does not; choose one")
    if [path is not None, listing, drop is not None].count(True) != 1:
        raise UsageError("give one of PATH, --list or --drop ID")
    if drop is not None and (yes or dry_run or as_json or not output.has_terminal()):
        raise UsageError("only a person drops a shelf; run --drop on a terminal, with no other flag")
    with options.open_context((), config) as context:
        if path is not None:
            return _shelve(context, path, yes=yes, ask=not dry_run and output.has_terminal(), as_json=as_json)
        if drop is not None:
            _drop(context, drop)
        else:
            _list(context, as_json)
        return 0


def _shelve(context: Context, path: str, *, yes: bool, ask: bool, as_json: bool) -> int:
    preview, report = shelving.preview(context, path), None
    ask = ask and not yes
    if preview.refusal:
        output.complain(shelving.refusal(preview))
    else:
        if ask or not as_json:
            output.say(*words.table(shelving.facts(preview), "<<"), err=as_json)
        if yes or (ask and output.confirm("Save this work and remove the worktree?")):
            report = shelving.shelve(context, preview)
    if as_json:
        document = shelving.preview_json(preview) | {"applied": report is not None}
        if report:
            document |= _outcome_json(context, report)
        output.print_json(document)
    elif report:
        output.say(shelving.outcome(report))
        if report.results[0].shelf:
            output.say(f"To bring it back: {report.results[0].way_back}")
    elif not preview.refusal:
        output.say(
            "Nothing was shelved." if ask else "Nothing was shelved. This was a dry run; --yes shelves it."
        )
    has_failed = report is not None and not report.having(Outcome.DELETED)
    return 1 if preview.refusal or has_failed else 0


def _outcome_json(context: Context, report: Report) -> documents.Json:
    (result,) = report.results
    shelf = next(
        (shelf for shelf in shelving.list_shelves(context).shelves if shelf.id == result.shelf), None
    )
    return {
        "outcome": result.outcome,
        "detail": result.detail,
        "way_back": result.way_back if shelf else None,
        "shelf": shelving.shelf_json(shelf) if shelf else None,
    } | documents.measured_json(report)


def _list(context: Context, as_json: bool) -> None:
    found = shelving.list_shelves(context)
    output.warn(found.problems)
    if as_json:
        output.print_json({"shelves": [shelving.shelf_json(shelf) for shelf in found.shelves]})
    else:
        output.say(*shelving.list_lines(found.shelves))


def _drop(context: Context, name: str) -> None:
    shelves = shelving.list_shelves(context).shelves
    named = [shelf for shelf in shelves if name == shelf.id or os.path.realpath(name) == shelf.path]
    if len(named) != 1:
        raise UsageError(f"{name} does not name one shelf; `hygiene shelve --list` shows their ids")
    if output.confirm(shelving.drop_question(named[0])):
        shelving.drop(context, named[0])
        output.say(f"Dropped {named[0].id}.")
    else:
        output.say("Nothing was dropped.")
