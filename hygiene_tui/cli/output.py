"""Print, ask and show progress for the commands. Whatever could drive the terminal is escaped here."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import click

from hygiene_tui.core import words
from hygiene_tui.reports.lines import Line, text_of

SCHEMA = 1
_COLOURS = {
    **dict.fromkeys(("OK", "purge", "deleted", "emptied", "pass", "CLEAN"), "green"),
    **dict.fromkeys(
        ("LOW", "review", "skipped", "unchecked", "unknown", "warning", "abandoned", "crashed"), "yellow"
    ),
    **dict.fromkeys(("CRITICAL", "failed", "interrupted", "fail", "error"), "red"),
}


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def complain(message: str) -> None:
    """Write one line to stderr. Never raises, even when stderr is closed or its disk is full."""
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


def say(*lines: str | Line, err: bool = False) -> None:
    """Print the lines, with anything that could drive the terminal escaped."""
    if lines:
        click.echo("\n".join(map(_styled, lines)), err=err)


def _styled(line: str | Line) -> str:
    """Return the line as plain text, but for a state such as `failed` at its start."""
    text = words.printable(line if isinstance(line, str) else text_of(line))
    word = next(iter(text.split(maxsplit=1)), "")
    if word not in _COLOURS or os.environ.get("NO_COLOR"):
        return text
    return text.replace(word, click.style(word, fg=_COLOURS[word], bold=word.isupper()), 1)


def print_json(document: dict[str, Any]) -> None:
    whole = {"schema": SCHEMA, "host": os.uname().nodename, **document}
    click.echo(json.dumps(whole, indent=2 if os.isatty(1) else None))


def confirm(question: str, texts: Mapping[str, str] | None = None) -> bool:
    """Ask on the terminal, and return True only for y or yes. A `?` shows the `texts`, and asks again."""
    prompt = f"{question} {'(? shows the files) ' if texts else ''}[y/N]"
    while (answer := read_answer(prompt).strip().lower()) == "?" and texts:
        show_texts(texts)
    return answer in ("y", "yes")


def read_answer(prompt: str) -> str:
    """Return the line that is typed, with its line break. It is empty at the end of the input."""
    with suppress(Exception):  # what was typed during the scan is no answer
        import termios

        termios.tcflush(0, termios.TCIFLUSH)
    click.echo(f"{words.printable(prompt)} ", nl=False, err=True)
    return sys.stdin.readline()


@contextmanager
def stoppable(message: str, must_clean_up: bool = False) -> Iterator[threading.Event]:
    """Yield an event that the first signal sets. A second ends the process, unless it `must_clean_up`."""
    stop = threading.Event()

    def ask(number: int, frame: object) -> None:
        stop.set()
        if not must_clean_up:
            signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):
            os.write(2, f"\nhygiene: {message}\n".encode())

    heeded = [
        number
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    ]
    earlier = {number: signal.signal(number, ask) for number in heeded}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def progress(at_once: bool = False) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows progress: one rewritten line on a terminal, and a rare line in a log."""
    on_terminal = os.isatty(2)
    # Seconds before the first line, so that quick work shows none.
    terminal_delay = 0 if at_once else 0.3
    due = time.monotonic() + (terminal_delay if on_terminal else 5)
    shown = False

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


def show_texts(texts: Mapping[str, str]) -> None:
    for where, text in texts.items():
        say("", f"{where}:", *(f"    {line}".rstrip() for line in text.strip().expandtabs(2).splitlines()))
    say("")


def agreed(question: str, yes: bool, texts: Mapping[str, str] | None = None) -> bool:
    if not yes and not has_terminal():
        say("Not written, as there is no terminal to ask on; --yes agrees.")
        return False
    return yes or confirm(question, texts)
