"""Format sizes, durations, commands, tables and untrusted names as text that is safe to print."""

import os
import shlex
from collections.abc import Sequence

import humanize

from hygiene_tui.core.units import DAY, HOUR, MINUTE

_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def size(count: float) -> str:
    """Return a size in decimal units, as `df -H` does."""
    if abs(count) < 1000:
        return f"{int(count)} B"
    return humanize.naturalsize(count).replace(".0 ", " ")


def signed_size(count: float) -> str:
    return f"+{size(count)}" if count > 0 else size(count)


def rate(per_second: float) -> str:
    """Return a rate per minute, or per hour when it is slow."""
    if abs(per_second) * MINUTE >= 100_000:
        return f"{size(per_second * MINUTE)}/min"
    return f"{size(per_second * HOUR)}/h"


def span(seconds: float) -> str:
    """Return a duration, rounded down so that nothing looks older than it is."""
    for unit, name in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if seconds >= unit:
            return f"{int(seconds // unit)} {name}"
    return f"{max(0, int(seconds))} s"


def count(number: int, noun: str, plural: str = "") -> str:
    """Return "1 file" or "2,000 files"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    """Return "a, b, c and 5 more"."""
    shown = ", ".join(names[:most])
    rest = len(names) - most
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def printable(text: str) -> str:
    """Escape whatever could move the cursor, recolour, reorder or hide text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape(char) for char in text)


def _escape(char: str) -> str:
    code = ord(char)
    if 0xDC80 <= code <= 0xDCFF:  # a byte that is not UTF-8
        return f"\\x{code - 0xDC00:02x}"
    return _ESCAPES.get(char) or (f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}")


def command(arguments: Sequence[str]) -> str:
    """Return a command line that can be pasted into a shell, and that `printable` leaves as it is."""
    return " ".join(map(_quoted, arguments))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    chars = (char if char.isprintable() and char not in "\\'" else _octal(char) for char in word)
    return f"$'{''.join(chars)}'"


def _octal(char: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(char))


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Return aligned lines. `align` has a < or > for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(60, max(map(len, column))) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        columns = zip(row, align, widths, strict=True)
        padded = (f"{cell:{side}{width}}" for cell, side, width in columns if width)
        lines.append("  " + "  ".join(padded).rstrip())
    return lines


def deal_lines(wanted: Sequence[int], room: int) -> list[int]:
    """Share `room` lines among tables, one each in turn, until each has what it wants or none is left."""
    given = [0] * len(wanted)
    for _ in range(room):
        short = [index for index, lines in enumerate(wanted) if given[index] < lines]
        if short:
            given[min(short, key=lambda index: given[index])] += 1
    return given
