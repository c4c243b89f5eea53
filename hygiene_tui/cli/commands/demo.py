"""`hygiene demo`: the dashboard on a made-up home folder; with no terminal, its status."""

import click

from hygiene_tui.cli import options, output


@click.command("demo")
@options.config_option
def command(config: str | None) -> None:
    """Open the dashboard on a simulated disk, with stand-in agents and a runaway to stop.

    Its files are real, and lie in a temporary folder. Press g to start.
    Purge what you like: it reaches nothing else, and is removed when you quit.
    Of a configuration, only the thresholds are used.

    \b
    Examples:
      hygiene demo
    """
    from hygiene_tui.features.demo.scope import demo_scope

    with demo_scope(config) as scope:
        if output.has_terminal():
            from hygiene_tui.tui.app import show

            show(scope)
            return
        from hygiene_tui.cli.commands.status import show_status
        from hygiene_tui.engine.context import Context

        context = Context(scope)
        try:
            show_status(context, "all", None)
        finally:
            context.close()
