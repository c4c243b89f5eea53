"""`hygiene dashboard`, which also runs when no command is named."""

import click

from hygiene_tui.cli import options, output
from hygiene_tui.cli.table import load


@click.command("dashboard")
@options.roots_argument
@options.config_option
@options.fresh_option
@click.option("--json", "as_json", is_flag=True, hidden=True)
@click.pass_context
def command(
    ctx: click.Context, roots: tuple[str, ...], config: str | None, fresh: bool, as_json: bool
) -> None:
    """Watch disks, tasks, worktrees and sessions, and purge after a preview.

    Without a terminal, the same as `status`.

    \b
    Examples:
      hygiene
      hygiene ~/agent-output
      hygiene ~    explore; nothing under a shared folder is preselected
    """
    if as_json or not output.has_terminal():
        ctx.invoke(load("status"), roots=roots, config=config, as_json=as_json, fresh=fresh)
        return
    from hygiene_tui.engine.scope import read_scope

    scope = read_scope(roots, config)
    from hygiene_tui.tui.app import show

    show(scope, fresh)
