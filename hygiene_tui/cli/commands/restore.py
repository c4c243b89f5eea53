"""`hygiene restore`: list what can come back, or preview one restore, ask, and carry it out."""

import threading
from contextlib import nullcontext, suppress

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError
from hygiene_tui.engine.context import Context
from hygiene_tui.features import shelving
from hygiene_tui.features.restore import removals, restore_plan, restore_text, restoring


@click.command("restore")
@click.argument("path", required=False, shell_complete=options.FOLDERS)
@click.option("--rebuild", is_flag=True, help="Show the recipes of its scratch, ask, run them, and compare.")
@options.config_option
@options.yes_option
@options.json_option
def command(path: str | None, rebuild: bool, config: str | None, yes: bool, as_json: bool) -> int:
    """Bring back what was at PATH, or the shelf with that id. With no PATH, list what can come back.

    For scratch it puts the saved files back, and names what is still missing. It destroys no file of yours.
    For a project's folder it brings back all that went from below it.

    \b
    Examples:
      hygiene restore
      hygiene restore ~/worktrees/fix-login
      hygiene restore ~/code/shop --rebuild
    """
    if rebuild and path is None:
        raise UsageError("--rebuild needs a PATH; `hygiene restore` lists them")
    with options.open_context((), config) as context:
        output.warn(shelving.list_shelves(context).problems)
        if path is not None:
            return _restore(context, path, rebuild=rebuild, yes=yes, as_json=as_json)
        found = removals.restorable(context)
        if as_json:
            output.print_json({"items": [restore_text.removal_json(removal) for removal in found]})
        else:
            output.say(*restore_text.list_lines(found))
        return 0


def _restore(context: Context, path: str, *, rebuild: bool, yes: bool, as_json: bool) -> int:
    selection = removals.find(context, path)
    preview = restore_plan.preview(context, selection, rebuild)
    ask = preview.acts and not yes and output.has_terminal()
    if ask or not (as_json or preview.refusal or (preview.acts and yes)):
        output.say(*words.table(restore_text.facts(preview), "<<"), err=as_json)
    restored = None
    problem = restore_text.refusal(preview) if preview.refusal else ""
    question = "Run these commands and restore it?" if preview.rebuilds else "Restore it?"
    if preview.acts and (yes or (ask and output.confirm(question))):
        try:
            restored = _carry_out(context, preview, as_json)
            problem = restore_text.outcome(restored) if restored.differences else ""
        except HygieneError as error:
            problem = str(error)
    if problem:
        output.complain(problem)
    if as_json:
        result = {
            "applied": restored is not None and not problem,
            "refusal": problem or None,
            "notes": (restored or preview).notes,
            "differences": restored.differences if restored else (),
            "compared": bool(restored and preview.rebuilds and restored.is_compared),
        }
        output.print_json(restore_text.selection_json(selection) | result)
    elif restored:
        if not problem:
            output.say(restore_text.outcome(restored))
        for note in restored.notes:
            output.say(f"  {note}")
        shelves = [step.removal.shelf.id for step in preview.steps if step.removal.shelf]
        if len(shelves) == 1:
            output.say(f"Its shelf stays until you run `hygiene shelve --drop {shelves[0]}`.")
        elif shelves:
            output.say(f"The {len(shelves)} shelves stay; `hygiene shelve --list` shows them.")
    elif preview.acts and not problem:
        output.say(
            "Nothing was restored." if ask else "Nothing was restored. This was a dry run; --yes restores it."
        )
    elif not problem:
        has_recipes = any(step.removal.record.recipes for step in preview.steps)
        output.say("Nothing of it needed saving." if has_recipes else "hygiene does not run this for you.")
    return 1 if problem else 0


def _carry_out(context: Context, preview: restore_plan.RestorePreview, as_json: bool) -> restoring.Restored:
    """A recipe runs in a session of its own, which no signal to us would reach."""

    def tell(line: str) -> None:
        with suppress(OSError):  # the terminal may have closed
            output.say(line, err=as_json)

    signals = output.stoppable("stopping the rebuild") if preview.rebuilds else nullcontext(threading.Event())
    with signals as stop:
        return restoring.restore(context, preview.selection, preview.rebuilds, tell, stop.is_set)
