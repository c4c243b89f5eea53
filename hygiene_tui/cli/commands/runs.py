"""`hygiene runs`: list the jobs that `hygiene run` has started."""

from dataclasses import asdict

import click

from hygiene_tui.cli import options, output
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.harness.runs import receipts
from hygiene_tui.harness.runs.receipts import list_runs


@click.command("runs")
@click.option("--root", metavar="DIR", shell_complete=options.FOLDERS, help="Only the runs in this folder.")
@click.option("--last", "-n", type=click.IntRange(1), default=20, metavar="N", help="Show this many (20).")
@options.config_option
@options.json_option
def command(root: str | None, last: int, config: str | None, as_json: bool) -> None:
    """List past runs, newest first, with how each ended and where its evidence is.

    \b
    Examples:
      hygiene runs
      hygiene runs --last 100 --json
    """
    with options.open_context((), config) as context:
        runs = list_runs(context, last, None if root is None else existing_folder(root))
    if as_json:
        output.print_json({"runs": list(map(asdict, runs))})
    else:
        output.say(*receipts.listing(runs, context.scope.places.home))
