"""dashboard, demo, status, purge and log."""

import click

from hygiene_tui.cli import base
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.units import parse_limit


@click.command(short_help="The dashboard; what `hygiene` alone opens.")
@base.roots_argument
@base.config_option
@click.option("--json", "as_json", is_flag=True, hidden=True)
@click.pass_context
def dashboard(ctx: click.Context, roots: tuple[str, ...], config: str | None, as_json: bool) -> None:
    """Watch disks, tasks, worktrees and sessions, and purge after a preview.

    Without a terminal, the same as `status`.

    \b
    Examples:
      hygiene
      hygiene ~/agent-output
      hygiene ~    look around; nothing under a shared folder is preselected
    """
    if as_json or not base.has_terminal():
        ctx.invoke(status, roots=roots, config=config, as_json=as_json)
        return
    from hygiene_tui.engine.scope import read_scope

    scope = read_scope(roots, config)
    from hygiene_tui.tui.app import show

    show(scope)


@click.command(short_help="The dashboard on generated folders.")
@base.config_option
def demo(config: str | None) -> None:
    """Open the dashboard on real folders and repositories, made in a temporary folder.

    Purge what you like: it reaches nothing else, and is removed when you quit.
    Of a configuration, only the thresholds are used.

    \b
    Examples:
      hygiene demo
    """
    from hygiene_tui.features.demo.demo_home import demo_scope

    with demo_scope(config) as scope:
        if base.has_terminal():
            from hygiene_tui.tui.app import show

            show(scope)
            return
        from hygiene_tui.cli.status import show_status
        from hygiene_tui.engine.context import Context

        context = Context(scope)
        try:
            show_status(context, "text", None)
        finally:
            context.close()


@click.command(short_help="One look, read-only.")
@base.roots_argument
@base.config_option
@base.json_option
@click.option("--prometheus", is_flag=True, help="Print metrics.")
@click.option(
    "--output", metavar="FILE", shell_complete=base.FILES, help="Write the metrics there, atomically."
)
def status(
    roots: tuple[str, ...],
    config: str | None,
    as_json: bool,
    prometheus: bool = False,
    output: str | None = None,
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
    if output is not None and not prometheus:
        raise UsageError("--output is for metrics; add --prometheus, or redirect with >")
    from hygiene_tui.cli.status import show_status

    with base.opened(roots, config) as context:
        show_status(context, "json" if as_json else "prometheus" if prometheus else "text", output)


@click.command(short_help="Preview, confirm, delete, and report the df delta.")
@base.roots_argument
@base.config_option
@click.option("--yes", "-y", is_flag=True, help="Delete the `purge` items without asking.")
@click.option("--dry-run", "-n", is_flag=True, help="Only preview.")
@base.age_option("--older-than", "Use this limit in place of every other.", parse_limit)
@base.size_option("--free", "Delete only as much as it takes to have this much free.")
@base.json_option
def purge(
    roots: tuple[str, ...],
    config: str | None,
    yes: bool,
    dry_run: bool,
    older_than: float | None,
    free: int | None,
    as_json: bool,
) -> int:
    """Delete expired scratch. Asks on a terminal; without one, or --yes, it is a dry run.

    \b
    Examples:
      hygiene purge --dry-run
      hygiene purge ~/agent-output --older-than 3d
      hygiene purge --free 100GB
      hygiene purge --yes --json
    """
    if yes and dry_run:
        raise UsageError("--yes deletes and --dry-run does not; choose one")
    from hygiene_tui.cli.purge import run_purge

    with base.opened(roots, config, older_than) as context:
        return run_purge(
            context, yes=yes, ask=not dry_run and base.has_terminal(), free=free, as_json=as_json
        )


@click.command(short_help="The journal of deletions.")
@base.config_option
@base.json_option
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the last N purges.")
def log(config: str | None, as_json: bool, last: int | None) -> None:
    """Show past purges, oldest first.

    \b
    Examples:
      hygiene log --last 1
      hygiene log --json
    """
    from hygiene_tui.cli.purge import show_log

    with base.opened((), config) as context:
        show_log(context, as_json, last)


COMMANDS = (dashboard, demo, status, purge, log)
