"""The options that commands share, and the context that they name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hygiene_tui.core import units
from hygiene_tui.core.errors import UsageError

if TYPE_CHECKING:
    from hygiene_tui.engine.context import Context


F = TypeVar("F", bound=Callable[..., Any])


def _reader(read: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    def callback(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
        try:
            return None if value is None else read(value)
        except UsageError as error:
            raise UsageError(f"{parameter.opts[0]}: {error}") from None

    return callback


def size_option(name: str, help: str) -> Callable[[F], F]:
    return click.option(name, metavar="SIZE", callback=_reader(units.parse_size), help=help)


def age_option(name: str, help: str, read: Callable[[str], float] = units.parse_age) -> Callable[[F], F]:
    return click.option(name, metavar="AGE", callback=_reader(read), help=help)


# `click.Path` only completes here; the engine checks paths, with its own messages and time limits.
def _complete(kind: str) -> Callable[[click.Context, click.Parameter, str], Any]:
    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> Any:
        from click.shell_completion import CompletionItem

        return [CompletionItem(typed, type=kind)]

    return complete


FOLDERS, FILES = _complete("dir"), _complete("file")
roots_argument = click.argument("roots", nargs=-1, metavar="[ROOT...]", shell_complete=FOLDERS)
config_option = click.option(
    "--config",
    metavar="FILE",
    shell_complete=FILES,
    help="Use this file instead of your configuration and the presets.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
fresh_option = click.option("--fresh", is_flag=True, help="Ask git again, also about what has not changed.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
# What `hygiene schedule` passes: the job then exits 0 unless it failed, and its last line says why.
scheduled_option = click.option("--scheduled", is_flag=True, hidden=True)


@contextmanager
def open_context(roots: Sequence[str], config: str | None) -> Iterator["Context"]:
    from hygiene_tui.engine.context import Context
    from hygiene_tui.engine.scope import read_scope

    context = Context(read_scope(roots, config))
    try:
        yield context
    finally:
        context.close()
