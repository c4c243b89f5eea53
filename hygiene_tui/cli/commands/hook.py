"""`hygiene hook`: show, install or remove the hooks. Their own calls go to `harness/hooks/events.py`."""

from collections.abc import Callable, Sequence

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core.errors import HygieneError, UsageError
from hygiene_tui.core.tools.agents import HOOKS
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.harness.hooks import install
from hygiene_tui.harness.hooks.install import HookChange


@click.command("hook")
@click.argument(
    "action", type=click.Choice(["show", "install", "remove"], case_sensitive=False), default="show"
)
@click.argument("agents", nargs=-1, type=click.Choice(list(HOOKS), case_sensitive=False))
@click.option(
    "--gate", is_flag=True, help="Block the end of a turn once, to list what the session left behind."
)
@click.option("--stop-leftovers", is_flag=True, help="Stop a session's processes once its agent is gone.")
@click.option("--brake", is_flag=True, help="Refuse installs, builds and clones while the disk is critical.")
@options.yes_option
@options.config_option
def command(
    action: str,
    agents: tuple[str, ...],
    gate: bool,
    stop_leftovers: bool,
    brake: bool,
    yes: bool,
    config: str | None,
) -> int:
    """Record each agent session, give it scratch that expires, and show what it leaves behind.

    With no agent named, each one found here is meant. Without the three flags, the hooks block nothing
    and stop nothing. All other settings stay.

    \b
    Examples:
      hygiene hook                what is installed, or would be
      hygiene hook install
      hygiene hook install claude --gate --stop-leftovers --brake
      hygiene hook remove --yes
    """
    named = list(dict.fromkeys(agents))
    if action == "remove":
        return _for_each_tool(named or list(HOOKS), lambda tool: _remove(install.removal(tool), yes))
    if not (tools := named or install.tools_in_use()):
        if action == "install":
            raise UsageError(f"found no agent tool here; name one of {', '.join(HOOKS)}")
        output.say("Found no agent tool here. `hygiene hook show claude` shows what one would get.")
    file = "" if config is None else read_scope((), config).config_file

    def show_or_offer(tool: str) -> bool:
        change = install.installation(tool, gate, stop_leftovers, file, brake)
        return _show(change) if action == "show" else _offer(change, yes)

    return _for_each_tool(tools, show_or_offer)


def _offer(change: HookChange, yes: bool) -> bool:
    """Show an installation, ask, and make it. Return whether the hooks are then in place."""
    if not change.needed:
        output.say(f"{change.name}: already installed in {change.path}.")
        output.warn(list(install.switched_off(change.tool)))
        return True
    if agreed := _agrees(change, f"Install these hooks for {change.name}?", yes):
        put_in_place(change)
    return agreed


def put_in_place(change: HookChange) -> None:
    install.apply(change)
    output.say(f"{change.name}: installed, for sessions that start from now on. {change.afterwards}".strip())
    output.warn(list(install.switched_off(change.tool)))


def _for_each_tool(tools: Sequence[str], act: Callable[[str], bool]) -> int:
    """Act on every tool, even after one fails. Return 1 if any failed, else 0."""
    status = 0
    for tool in tools:
        try:
            if not act(tool):
                status = 1
        except HygieneError as error:
            output.complain(str(error))
            status = 1
    return status


def _show(change: HookChange) -> bool:
    if present := install.our_lines(change.tool, change.before):
        output.say(f"{change.name}: installed.")
    else:
        output.say(f"{change.name}: not installed. `hygiene hook install {change.tool}` would add:")
    output.show_texts({change.path: "\n".join(present) or change.text})
    output.warn(list(install.switched_off(change.tool)))
    return True


def _remove(change: HookChange, yes: bool) -> bool:
    if change.needed:
        if not _agrees(change, f"Remove these hooks from {change.name}?", yes):
            return False
        install.apply(change)
    output.say(f"{change.name}: {'removed' if change.needed else 'not installed'}.")
    return True


def _agrees(change: HookChange, question: str, yes: bool) -> bool:
    output.say("", f"{change.path}:", *(f"    {line}" for line in change.text.splitlines()), "")
    return output.agreed(question, yes)
