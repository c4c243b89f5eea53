"""The table of commands. Each is `command` in the file of its name, imported only when it is called."""

import importlib
import os
from typing import TYPE_CHECKING, Any

import click

from hygiene_tui.core.errors import UsageError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_GROUPS = {
    "Every day": {
        "dashboard": "The dashboard; what `hygiene` alone opens.",
        "status": "Scan once and report; it deletes nothing.",
        "purge": "Preview, confirm, delete, and report the df delta.",
        "shelve": "Save a worktree's own work, then remove it.",
        "restore": "Bring back what was removed or shelved.",
        "log": "List past deletions, restores and signals.",
    },
    "Set-up": {
        "demo": "The dashboard on a simulated disk.",
        "init": "Set this machine up, or a project.",
        "schedule": "Show, install or remove the alert and the weekly purge.",
        "alert": "Notify if a disk is low; meant for a timer.",
        "hook": "Let the agent tools report their sessions.",
        "audit": "Say what would remain in a month, and why.",
        "completion": "Print the shell completion script.",
    },
    "For agents and harnesses": {
        "preflight": "Check that there is room to start.",
        "run": "Run a job that leaves nothing behind.",
        "runs": "List past runs.",
        "handoff": "Check that a project is fit for the next session.",
        "compare": "Run fixed tasks under one or more harnesses.",
    },
}
COMMANDS = {name: text for group in _GROUPS.values() for name, text in group.items()}


class CommandGroup(click.Group):
    """The `hygiene` command. Arguments that do not start with a command go to `dashboard`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        super().__init__(*arguments, context_settings=settings, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = args[0] if args else ""
        if not ctx.resilient_parsing and first not in (*COMMANDS, "-h", "--help", "--version"):
            if first.isalpha() and not os.path.lexists(first):
                self._refuse_misspelling(first)
            args = ["dashboard", *args]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, commands in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = (name for name in sorted(COMMANDS) if name.startswith(incomplete))
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=COMMANDS[name]) for name in names), *options]

    def _refuse_misspelling(self, word: str) -> None:
        from difflib import get_close_matches

        if close := get_close_matches(word.lower(), COMMANDS, n=1, cutoff=0.7):
            raise UsageError(f"{word} is neither a folder nor a command; did you mean `hygiene {close[0]}`?")


def load(name: str) -> click.Command:
    command: click.Command = importlib.import_module(f"hygiene_tui.cli.commands.{name}").command
    return command
