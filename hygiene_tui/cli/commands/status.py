"""`hygiene status`."""

from typing import TYPE_CHECKING

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core.errors import UsageError
from hygiene_tui.engine import head_start

if TYPE_CHECKING:
    from hygiene_tui.core.snapshot import Snapshot
    from hygiene_tui.engine.context import Context
    from hygiene_tui.engine.memory import Memory


@click.command(
    "status",
)
@options.roots_argument
@options.config_option
@options.json_option
@options.fresh_option
@click.option("--prometheus", is_flag=True, help="Print metrics.")
@click.option(
    "--output",
    "file",
    metavar="FILE",
    shell_complete=options.FILES,
    help="Write the metrics there, atomically.",
)
def command(
    roots: tuple[str, ...],
    config: str | None,
    as_json: bool,
    fresh: bool,
    prometheus: bool = False,
    file: str | None = None,
) -> None:
    """Show free space, tasks, worktrees and sessions. Exits 0 even on a low disk.

    \b
    Examples:
      hygiene status
      hygiene status ~/agent-output --json
      hygiene status --prometheus --output /var/lib/node_exporter/hygiene.prom
    """
    if as_json and prometheus:
        raise UsageError("--json and --prometheus are two formats; choose one")
    if file is not None and not prometheus:
        raise UsageError("--output is for metrics; add --prometheus, or redirect with >")

    head_start.start_early()  # which is why the imports below are late
    with options.open_context(roots, config) as context:
        show_status(context, "json" if as_json else "prometheus" if prometheus else "text", file, fresh)


def look(context: "Context", activity: bool = True, memory: "Memory | None" = None) -> "Snapshot":
    from hygiene_tui.engine.scan import scan

    with output.progress() as show:
        snapshot = scan(
            context,
            lambda done, due, files: show(f"scanning: {done:,} of {due:,} folders, {files:,} files"),
            activity,
            memory,
        )
    output.warn(snapshot.warnings)
    return snapshot


def show_status(context: "Context", output_format: str, file: str | None, fresh: bool = True) -> None:
    from hygiene_tui.engine import surveys
    from hygiene_tui.engine.memory import Memory
    from hygiene_tui.engine.services import containers_hint
    from hygiene_tui.features.schedule.upcoming import read_upcoming
    from hygiene_tui.features.status import documents, status_text

    snapshot = look(context, memory=Memory(context.scope, fresh))
    if context.scope.discovers and output_format != "prometheus":
        with output.progress() as show:
            show("looking outside the roots")
            known = len(snapshot.warnings)
            snapshot = surveys.surveyed(context, snapshot, whole=True, seconds=surveys.TIME_LIMIT)
        output.warn(snapshot.warnings[known:])
    if output_format == "json":
        output.print_json(documents.status(snapshot, read_upcoming(context.scope, snapshot.now)))
    elif output_format == "prometheus":
        from hygiene_tui.features.status.metrics import export

        click.echo(export(context, snapshot, file, output.warn), nl=False)
    else:
        upcoming = read_upcoming(context.scope, snapshot.now)
        output.say(*status_text.lines(snapshot, upcoming, context.scope.places.home))
        if hint := containers_hint(context):
            output.say("", hint)
