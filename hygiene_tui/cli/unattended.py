"""alert, schedule, init, audit and completion."""

import os

import click

from hygiene_tui.cli import base

_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


@click.command(short_help="Speak up if a disk is low; meant for a timer.")
@base.roots_argument
@base.config_option
def alert(roots: tuple[str, ...], config: str | None) -> int:
    """Silent when all is well. When low, notifies every 6 hours; when critical, on every run.

    The message goes to stdout, to the desktop, and on stdin to the `[alert] command` of the
    configuration. Exits 1 while a disk is low or critical.

    \b
    Examples:
      hygiene alert
      hygiene schedule install    run it every 30 minutes
    """
    from hygiene_tui.features.alert.delivery import alert as check
    from hygiene_tui.features.status.disk_text import alert_message

    with base.opened(roots, config) as context:
        outcome = check(context, lambda snapshot: alert_message(snapshot, os.uname().nodename), click.echo)
    base.warn(outcome.problems)
    for failure in outcome.failures:
        base.complain(failure)
    return int(outcome.level != "ok")


@click.command(short_help="Show, install or remove the alert and the weekly purge.")
@click.argument(
    "action", type=click.Choice(["show", "install", "remove"], case_sensitive=False), default="show"
)
@click.option(
    "--backend",
    type=click.Choice(["systemd", "launchd", "cron"], case_sensitive=False),
    help="Instead of the one that fits.",
)
@_yes_option
@base.config_option
def schedule(action: str, backend: str | None, yes: bool, config: str | None) -> int:
    """Run `alert` every 30 minutes, and `purge --yes` each Monday. Other entries are left alone.

    \b
    Examples:
      hygiene schedule            what is installed, or would be
      hygiene schedule install
      hygiene schedule remove --yes
    """
    from hygiene_tui.cli.setup import change_schedule

    return change_schedule(action, backend, yes, config)


@click.command(short_help="Write a first configuration, and set a project up.")
@click.argument("folder", default=".", metavar="[DIR]", shell_complete=base.FOLDERS)
@_yes_option
@click.option("--config", metavar="FILE", shell_complete=base.FILES, help="Write the configuration there.")
def init(folder: str, yes: bool, config: str | None) -> None:
    """Find likely roots and write a short configuration. Nothing that exists is overwritten.

    In a project, also offer a .hygiene.toml, and a disk-budget section for AGENTS.md or CLAUDE.md.

    \b
    Examples:
      hygiene init
      hygiene init ~/code/shop --yes
    """
    from hygiene_tui.cli.setup import set_up

    set_up(folder, yes, config)


@click.command(short_help="What would still be here in a month, and what deletes it?")
@click.argument("folder", required=False, metavar="[DIR]", shell_complete=base.FOLDERS)
@base.config_option
@base.json_option
def audit(folder: str | None, config: str | None, as_json: bool) -> int:
    """Apply the policy a month ahead, then check the habits that fill disks. Exits 1 if a check fails.

    DIR is the project whose agent instructions are read.

    \b
    Examples:
      hygiene audit
      hygiene audit ~/code/shop --json
    """
    from hygiene_tui.cli.audit import show_audit

    with base.opened((), config) as context:
        return show_audit(context, folder, as_json)


@click.command(short_help="Print the shell completion script.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.option("--config", hidden=True, expose_value=False)
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and folders.

    \b
    Examples:
      hygiene completion bash >> ~/.bashrc
      hygiene completion zsh >> ~/.zshrc    after compinit
      hygiene completion fish > ~/.config/fish/completions/hygiene.fish
    """
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "hygiene", "_HYGIENE_COMPLETE").source())


COMMANDS = (alert, schedule, init, audit, completion)
