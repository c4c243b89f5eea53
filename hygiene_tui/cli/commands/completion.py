"""`hygiene completion`: print a shell's completion script."""

import click


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.option("--config", hidden=True, expose_value=False)
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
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
