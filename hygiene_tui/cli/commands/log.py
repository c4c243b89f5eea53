"""`hygiene log`: print the journal."""

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core import words
from hygiene_tui.engine.context import Context
from hygiene_tui.reports import documents, purge_text


@click.command("log")
@options.config_option
@options.json_option
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the last N entries.")
def command(config: str | None, as_json: bool, last: int | None) -> None:
    """Show past purges, shelvings, restores and signals, oldest first.

    \b
    Examples:
      hygiene log --last 1
      hygiene log --json
    """
    with options.open_context((), config) as context:
        show_log(context, as_json, last)


def show_log(context: Context, as_json: bool, last: int | None) -> None:
    journal = context.journal
    recent = slice(-last, None) if last else slice(None)
    entries = journal.entries()
    if journal.damaged:
        output.warn([f"passed over {words.count(journal.damaged, 'damaged line')} in {journal.path}"])
    if as_json:
        deletions = [entry for entry in entries if entry.act.frees_space]
        others = [entry for entry in entries if not entry.act.frees_space]
        output.print_json(documents.log_json(deletions[recent], others[recent]))
        return
    for entry in entries[recent]:
        output.say(*purge_text.entry_lines(entry), "")
    if not entries:
        output.say("Nothing has been purged yet.")
