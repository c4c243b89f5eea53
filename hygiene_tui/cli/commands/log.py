"""`hygiene log`."""

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core import words
from hygiene_tui.engine.context import Context
from hygiene_tui.features.purge import purge_text
from hygiene_tui.features.status import documents


@click.command(
    "log",
)
@options.config_option
@options.json_option
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the last N purges.")
def command(config: str | None, as_json: bool, last: int | None) -> None:
    """Show past purges, oldest first.

    \b
    Examples:
      hygiene log --last 1
      hygiene log --json
    """

    with options.open_context((), config) as context:
        show_log(context, as_json, last)


def show_log(context: Context, as_json: bool, last: int | None) -> None:
    reports = context.past_purges()[-(last or 0) :]
    if context.journal.damaged:
        output.warn(
            [f"passed over {words.count(context.journal.damaged, 'damaged line')} in {context.journal.path}"]
        )
    if as_json:
        output.print_json(documents.log(reports))
        return
    for report in reports:
        output.say(
            f"{purge_text.when(report.started)} ({report.by})",
            *purge_text.report_lines(report, every_result=True),
            "",
        )
    if not reports:
        output.say("Nothing has been purged yet.")
