"""What all commands share: options, output, and asking."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hygiene_tui.core import units, words
from hygiene_tui.core.errors import UsageError

if TYPE_CHECKING:
    from hygiene_tui.engine.context import Context

F = TypeVar("F", bound=Callable[..., Any])

SCHEMA = 1
_COLOURS = {
    **dict.fromkeys(("OK", "purge", "deleted", "pass", "CLEAN"), "green"),
    **dict.fromkeys(("LOW", "review", "skipped", "unchecked", "unknown", "warning", "abandoned"), "yellow"),
    **dict.fromkeys(("CRITICAL", "failed", "interrupted", "fail", "error"), "red"),
}


class Commands(click.Group):
    """Whatever does not start with a command is the dashboard's."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        super().__init__(*arguments, context_settings=settings, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = args[0] if args else ""
        if not ctx.resilient_parsing and first not in (*self.commands, "-h", "--help", "--version"):
            if first.isalpha() and not os.path.lexists(first):
                self._refuse_misspelling(first)
            args = ["dashboard", *args]
        return super().parse_args(ctx, args)

    def _refuse_misspelling(self, word: str) -> None:
        from difflib import get_close_matches

        for command in get_close_matches(word.lower(), self.commands, n=1, cutoff=0.7):
            raise UsageError(f"{word} is neither a folder nor a command; did you mean `hygiene {command}`?")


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


@contextmanager
def opened(roots: Sequence[str], config: str | None, older_than: float | None = None) -> Iterator["Context"]:
    from hygiene_tui.engine.context import Context
    from hygiene_tui.engine.scope import read_scope

    context = Context(read_scope(roots, config, older_than))
    try:
        yield context
    finally:
        context.close()


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def complain(message: str) -> None:
    """Never fails, though stderr may be closed, or a file on the disk that is full."""
    line = f"hygiene: {words.printable(message)}\n"
    if sys.stderr is None:
        return
    encoding = sys.stderr.encoding
    with suppress(OSError, ValueError):
        if sys.stderr is not sys.__stderr__:
            sys.stderr.write(line)
            return
        # Unbuffered: Python would try a failed line again at exit, and turn the status into 120.
        data = line.encode(encoding, "backslashreplace")
        while data:
            data = data[os.write(2, data) :]


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        complain(f"warning: {warning}")


def say(*lines: str, err: bool = False) -> None:
    """Every line is made safe here, so that no caller can forget."""
    if lines:
        click.echo("\n".join(map(_styled, lines)), err=err)


def _styled(line: str) -> str:
    line = words.printable(line)
    word = next(iter(line.split(maxsplit=1)), "")
    if word not in _COLOURS or os.environ.get("NO_COLOR"):
        return line
    return line.replace(word, click.style(word, fg=_COLOURS[word], bold=word.isupper()), 1)


def print_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps({"schema": SCHEMA, **document}, indent=2 if os.isatty(1) else None))


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """`align` has a < or > for each column. Paths go last, where they need not be cut."""
    cells = [[words.printable(cell) for cell in row] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    return [
        "  "
        + "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True) if width
        ).rstrip()
        for row in cells
    ]


def confirm(question: str) -> bool:
    """Enter alone, like anything but yes, means no."""
    with suppress(Exception):  # what was typed during the scan is no answer
        import termios

        termios.tcflush(0, termios.TCIFLUSH)
    click.echo(f"{words.printable(question)} [y/N] ", nl=False, err=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@contextmanager
def stoppable(message: str) -> Iterator[threading.Event]:
    """The first signal asks the work to stop where that is safe. A second one ends us at once."""
    stop = threading.Event()

    def ask(number: int, frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):
            os.write(2, f"\nhygiene: {message}\n".encode())

    heeded = [
        each
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(each) != signal.SIG_IGN
    ]
    earlier = {each: signal.signal(each, ask) for each in heeded}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def progress(at_once: bool = False) -> Iterator[Callable[[str], None]]:
    """Quick work stays silent. A terminal gets one line, rewritten; a log gets one now and then."""
    on_terminal = os.isatty(2)
    due, shown = time.monotonic() + (5 if not on_terminal else 0 if at_once else 0.3), False

    def show(text: str) -> None:
        nonlocal due, shown
        if time.monotonic() < due:
            return
        due, shown = time.monotonic() + (0 if on_terminal else 15), True
        if not on_terminal:
            complain(text)
            return
        with suppress(OSError):  # the terminal may have gone
            width = (os.get_terminal_size(2).columns or 80) - 1
            click.echo(f"\r\x1b[K{words.printable(text)[:width]}", nl=False, err=True)

    try:
        yield show
    finally:
        if shown and on_terminal:
            click.echo("\r\x1b[K", nl=False, err=True)
