"""Numbers and untrusted names as text."""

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
    return ("+" if count > 0 else "") + size(count)


def rate(per_second: float) -> str:
    """Return a rate per minute, or per hour when it is slow."""
    if abs(per_second) * MINUTE >= 100_000:
        return f"{size(per_second * MINUTE)}/min"
    return f"{size(per_second * HOUR)}/h"


def span(seconds: float) -> str:
    """Return a duration, rounded down so that nothing looks older than it is."""
    for least, unit, name in ((DAY, DAY, "d"), (HOUR, HOUR, "h"), (MINUTE, MINUTE, "min")):
        if seconds >= least:
            return f"{int(seconds // unit)} {name}"
    return f"{max(0, int(seconds))} s"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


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
    return [
        "  "
        + "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True) if width
        ).rstrip()
        for row in cells
    ]


def deal_lines(wanted: Sequence[int], room: int) -> list[int]:
    """Deal the lines out in turn, until each table has what it wants or none is left."""
    turns = [at for turn in range(room) for at, lines in enumerate(wanted) if lines > turn]
    return [turns[:room].count(at) for at in range(len(wanted))]
