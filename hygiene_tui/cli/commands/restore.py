"""`hygiene restore`."""

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError
from hygiene_tui.engine.context import Context
from hygiene_tui.features.restore import restore_text, restoring
from hygiene_tui.features.shelf import shelving


@click.command("restore")
@click.argument("path", required=False, shell_complete=options.FOLDERS)
@click.option("--rebuild", is_flag=True, help="Show the recipes of its scratch, ask, and run them first.")
@options.config_option
@options.yes_option
@options.json_option
def command(path: str | None, rebuild: bool, config: str | None, yes: bool, as_json: bool) -> int:
    """Bring back what was at PATH, or the shelf with that id. With no PATH, list what can come back.

    For scratch it puts the saved files back, and names what is still missing. It destroys no file of yours.

    \b
    Examples:
      hygiene restore
      hygiene restore ~/worktrees/fix-login
      hygiene restore ~/code/shop/node_modules --rebuild
    """
    if rebuild and path is None:
        raise UsageError("--rebuild needs a PATH; `hygiene restore` lists them")
    with options.open_context((), config) as context:
        output.warn(shelving.list_shelves(context).problems)
        if path is not None:
            return _restore(context, path, rebuild=rebuild, yes=yes, as_json=as_json)
        found = restoring.restorable(context)
        if as_json:
            output.print_json({"items": [restore_text.removal_json(each) for each in found]})
        else:
            output.say(*restore_text.list_lines(found))
        return 0


def _restore(context: Context, path: str, *, rebuild: bool, yes: bool, as_json: bool) -> int:
    removal = restoring.find(context, path)
    preview = restoring.preview(context, removal, rebuild)
    ask = preview.acts and not yes and output.has_terminal()
    if ask or not (as_json or preview.refusal or (preview.acts and yes)):
        output.say(*words.table(restore_text.facts(preview), "<<"), err=as_json)
    restored, problem = None, restore_text.refusal(preview) if preview.refusal else ""
    question = "Run these commands and restore it?" if preview.rebuilds else "Restore it?"
    if preview.acts and (yes or (ask and output.confirm(question))):
        try:
            restored = restoring.restore(
                context, removal, rebuild, lambda it: output.say(f"$ {it}", err=as_json)
            )
        except HygieneError as error:
            problem = str(error)
    if problem:
        output.complain(problem)
    if as_json:
        notes = (restored or preview).notes
        result = {"applied": restored is not None, "refusal": problem or None, "notes": notes}
        output.print_json(restore_text.removal_json(removal) | result)
    elif restored:
        output.say(restore_text.outcome(restored), *(f"  {note}" for note in restored.notes))
        if removal.shelf:
            output.say(f"Its shelf stays until you run `hygiene shelve --drop {removal.shelf.id}`.")
    elif preview.acts and not problem:
        output.say("Nothing was restored." + ("" if ask else " This was a dry run; --yes restores it."))
    elif not problem:
        output.say(
            "Nothing of it needed saving." if removal.record.recipes else "hygiene does not run this for you."
        )
    return int(bool(problem))
