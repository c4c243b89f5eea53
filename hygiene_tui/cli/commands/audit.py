"""`hygiene audit`: forecast what stays on the disk, and check the habits that fill it."""

from dataclasses import asdict

import click

from hygiene_tui.cli import options, output
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.features.audit import FAIL, audit, deleted_by, lines


@click.command("audit")
@click.argument("folder", required=False, metavar="[DIR]", shell_complete=options.FOLDERS)
@options.config_option
@options.json_option
def command(folder: str | None, config: str | None, as_json: bool) -> int:
    """Apply the policy a month ahead, then check the habits that fill disks. Exits 1 if a check fails.

    DIR is the project whose agent instructions are read.

    \b
    Examples:
      hygiene audit
      hygiene audit ~/code/shop --json
    """

    with options.open_context((), config) as context:
        return show_audit(context, folder, as_json)


def show_audit(context: Context, folder: str | None, as_json: bool) -> int:
    with output.progress(at_once=True) as show:
        show("scanning the roots")
        result = audit(context, None if folder is None else existing_folder(folder))
    output.warn(result.warnings)
    if as_json:
        roots = [
            {
                "path": forecast.root.path,
                "size_bytes": forecast.size,
                "expires_bytes": forecast.expires,
                "review_bytes": forecast.needs_person,
                "kept_bytes": forecast.kept,
                "remains_bytes": forecast.remains,
                "deleted_by": deleted_by(forecast),
            }
            for forecast in result.forecasts
        ]
        habits = [
            {"name": habit.name, "count": habit.count, "size_bytes": habit.size, "text": habit.text}
            for habit in result.habits
        ]
        output.print_json({"roots": roots, "checks": list(map(asdict, result.checks)), "habits": habits})
    else:
        output.say(*lines(result, context.scope.places.home))
    return 1 if any(check.result == FAIL for check in result.checks) else 0
