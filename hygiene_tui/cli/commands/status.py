"""`hygiene status`: scan once, and print the result as text, JSON or metrics."""

from dataclasses import replace

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.git_cache import GitCache
from hygiene_tui.engine.scan import scan, with_sessions, with_usage

_TIME_LIMIT = 10  # seconds for the rest of the disks, unless a period is asked for


@click.command("status")
@options.roots_argument
@options.config_option
@options.json_option
@options.fresh_option
@options.age_option("--since", "Show growth and its causes over this time. Default: 1d.")
@click.option("--all", "in_full", is_flag=True, help="Print every table in full, and not one screen.")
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
    since: float | None = None,
    in_full: bool = False,
    prometheus: bool = False,
    file: str | None = None,
) -> None:
    """Show free space, tasks, worktrees and sessions. Exits 0 even on a low disk.

    \b
    Examples:
      hygiene status
      hygiene status --since 7d
      hygiene status ~/agent-output --json
      hygiene status --prometheus --output /var/lib/node_exporter/hygiene.prom
    """
    if as_json and prometheus:
        raise UsageError("--json and --prometheus are two formats; choose one")
    if file is not None and not prometheus:
        raise UsageError("--output is for metrics; add --prometheus, or redirect with >")

    with options.open_context(roots, config) as context:
        if as_json:
            output_format = "json"
        elif prometheus:
            output_format = "prometheus"
        else:
            output_format = "all" if in_full else "text"
        show_status(context, output_format, file, fresh, since)


def scan_with_progress(
    context: Context, git_cache: GitCache | None = None, age_limit: AgeLimit = AS_CONFIGURED
) -> Snapshot:
    """Scan the roots with a line of progress, and print the warnings."""
    with output.progress() as show:
        snapshot = scan(
            context,
            lambda done, due, files: show(f"scanning: {done:,} of {due:,} folders, {files:,} files"),
            git_cache,
            age_limit=age_limit,
        )
    output.warn(snapshot.warnings)
    return snapshot


def with_activity(context: Context, snapshot: Snapshot, whole: bool, since: float | None = None) -> Snapshot:
    """Return the snapshot with growth, writers and sessions."""
    known = len(snapshot.warnings)
    with output.progress() as show:
        show("measuring the rest of the disk")
        if since is None:
            snapshot = with_usage(context, snapshot, whole, _TIME_LIMIT)
        else:
            snapshot = with_usage(context, replace(snapshot, period=since), whole)
        snapshot = with_sessions(context, snapshot)
    output.warn(snapshot.warnings[known:])
    return snapshot


def show_status(
    context: Context, output_format: str, file: str | None, fresh: bool = True, since: float | None = None
) -> None:
    # Imported here, since `purge` shares this module and needs none of them.
    from hygiene_tui.engine import last_rows
    from hygiene_tui.engine.services import containers_hint
    from hygiene_tui.features.schedule.upcoming import read_upcoming
    from hygiene_tui.features.triage.remedies import of_culprits
    from hygiene_tui.reports import documents, status_text

    whole = context.scope.discovers and output_format != "prometheus"
    snapshot = with_activity(
        context, scan_with_progress(context, GitCache(context.scope, fresh)), whole, since
    )
    last_rows.save(context, snapshot.found)
    if output_format == "json":
        output.print_json(documents.status(snapshot, read_upcoming(context.scope, snapshot.now)))
    elif output_format == "prometheus":
        from hygiene_tui.features.metrics import export

        click.echo(export(context, snapshot, file, output.warn), nl=False)
    else:
        schedule = read_upcoming(context.scope, snapshot.now).sentences(snapshot.found.items)
        home = context.scope.places.home
        snapshot, remedies = replace(snapshot, hint=containers_hint(context)), of_culprits(context, snapshot)
        output.say(*status_text.lines(snapshot, schedule, home, remedies, in_full=output_format == "all"))
