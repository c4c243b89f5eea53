"""Fit, wrap and shorten toned lines to a width, and draw bars. Nothing here is ever read as markup.

Textual's `Content` takes over four times as long to draw a table row, and cannot shorten in the middle.
"""

import re
from collections.abc import Iterable, Iterator

from rich.cells import cell_len, chop_cells, set_cell_size

from hygiene_tui.core import words
from hygiene_tui.reports.lines import ACCENT, DIM, FAINT, FOLDERS, PLAIN, Line

STEPS = "▁▂▃▄▅▆▇█"  # of a sparkline


def safe(line: Line) -> Line:
    """Return the line with anything that could drive the terminal escaped."""
    return [(words.printable(text), tone) for text, tone in line]


def width_of(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


def growth(change: int, tone: str = ACCENT) -> Line:
    """Return a signed size in eight cells at most; nothing for no change."""
    if not change:
        return []
    return [(re.sub(r"(?<=\d{3})\.\d", "", words.signed_size(change)), tone if change > 0 else DIM)]


def path_line(path: str, project: str = "") -> Line:
    """Return it so that `fit` shortens the other folders before the project and the last name."""
    folder, slash, name = path.rpartition("/")
    folder += slash
    before, found, after = folder.partition(f"/{project}/")
    if project and found:
        return [(f"{before}/", FOLDERS), (project, PLAIN), ("/", DIM), (after, FOLDERS), (name, PLAIN)]
    start = "".join(f"{part}/" for part in folder.split("/")[:-1][:2])
    return [(start, DIM), (folder.removeprefix(start), FOLDERS), (name, PLAIN)]


def _without_folders(line: Line, excess: int) -> Line:
    """Take up to `excess` cells from its runs of folders, the first run first."""
    shorter = []
    for text, tone in line:
        kept = _folders_within(text, cell_len(text) - excess) if tone == FOLDERS else text
        excess -= cell_len(text) - cell_len(kept)
        shorter.append((kept, tone))
    return shorter


def _folders_within(folders: str, width: int) -> str:
    """Drop names from the start of "a/b/c/". The last tells most rows apart, so a part of it may stay."""
    if cell_len(folders) <= max(width, 2):
        return folders
    names = folders.split("/")
    for start in range(1, len(names) - 1):
        if cell_len(kept := "/".join(["…", *names[start:]])) <= width:
            return kept
    return f"…{folders[1 - width :]}" if width > 5 else "…/"


def _head(line: Line, width: int) -> Line:
    kept = []
    for text, tone in line:
        if width <= 0:
            break
        kept.append((text if cell_len(text) <= width else set_cell_size(text, width), tone))
        width -= cell_len(text)
    return kept


def _mirrored(line: Line) -> Line:
    return [(text[::-1], tone) for text, tone in reversed(line)]


def fit(line: Line, width: int, right: bool = False, middle: bool = False) -> Line:
    """Return exactly `width` cells. With `middle` the cut falls early, so that a path keeps its end."""
    line = safe(line)
    if (spare := width - width_of(line)) < 0:
        line = _without_folders(line, -spare)
        spare = width - width_of(line)
    if spare >= 0:
        return [(" " * spare, PLAIN), *line] if right else [*line, (" " * spare, PLAIN)]
    start = (width - 1) // 4 if middle else width - 1
    return [*_head(line, start), ("…", DIM), *_mirrored(_head(_mirrored(line), width - 1 - start))]


def shortened(line: Line, most: int) -> Line:
    """Return the line in `most` cells or fewer, cut in the middle and never padded."""
    return fit(line, min(most, width_of(safe(line))), middle=True)


def spread(left: Line, right: Line, width: int) -> Line:
    """Return one line with a part at each end. The right part is dropped when both do not fit."""
    spare = width - width_of(safe(left)) - width_of(safe(right))
    return fit([*left, (" " * spare, PLAIN), *right] if spare >= 2 else left, width)


def wrap(line: Line, width: int) -> Iterator[Line]:
    """Yield lines of at most `width` cells, dropping nothing. Later ones start under the last column."""
    line = safe(line)
    if width_of(line) <= width:
        yield line
        return
    whole = "".join(text for text, _ in line)
    first_columns = re.match(r".*  (?=\S)", whole[: width // 3 + 1])
    indent = len(first_columns[0]) if first_columns else 0
    current: Line = []
    for text, tone in line:
        for piece in _pieces(text, max(2, width - indent)):
            if width_of(current) + cell_len(piece.rstrip(" ")) > width:
                yield current
                current = [(" " * indent, PLAIN)]
            current.append((piece, tone))
    yield current


def wrap_all(lines: Iterable[Line], width: int) -> list[Line]:
    return [wrapped for line in lines for wrapped in wrap(line, width)]


def _pieces(text: str, most: int) -> Iterator[str]:
    """Break after a space or a slash."""
    start = 0
    for index, char in enumerate(text, start=1):
        if char in " /" or index == len(text):
            yield from chop_cells(text[start:index], most)
            start = index


def cells_for(share: float, width: int) -> int:
    """Return that share of the cells, and at least one for any share above zero."""
    if share <= 0:
        return 0
    return min(width, max(1, round(share * width)))


def bar(share: float, width: int) -> Line:
    return mix(share, share, width)


def mix(share: float, scratch: float, width: int) -> Line:
    """Scratch is solid and what stays is hollow, so the two differ without colour too."""
    filled = cells_for(share, width)
    solid = filled if scratch > share / 2 and filled == 1 else min(filled, round(scratch * width))
    return [("■" * solid, ACCENT), ("□" * (filled - solid), DIM), ("·" * (width - filled), FAINT)]
