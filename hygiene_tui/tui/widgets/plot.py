"""Draw free space over time, with both thresholds, the purges and the forecast."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby, pairwise

from plotille import Canvas  # type: ignore[import-untyped]

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.units import DAY
from hygiene_tui.features.usage.project_history import ProjectHistory
from hygiene_tui.reports.lines import ACCENT, BAD, DIM, FAINT, OK, PLAIN, STRONG, WARN, Line, Span, joined
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.text import STEPS

PURGE, FORECAST = ("▲", OK), ("•", PLAIN)
_AHEAD = 1 / 4  # of the span, for the forecast
_MARGIN = 10  # cells for the sizes on the left
_BLANK = (" ", PLAIN)

Point = tuple[float, float]


def plot(
    volume: Volume, purges: Iterable[float], now: float, span: float, size: tuple[int, int]
) -> list[Line]:
    """Return the chart of the last `span` seconds, as many lines as `size` is high. `purges` are times."""
    width, height = size[0] - _MARGIN, size[1] - 2
    if width < 20 or height < 3:
        return []
    past = _since([*(sample for sample in volume.samples if sample[0] < now), (now, volume.free)], now - span)
    ahead = _forecast(volume, now, span * _AHEAD)
    values = [value for _, value in (*past, *ahead)] + [volume.low, volume.critical]
    padding = max(1.0, (max(values) - min(values)) / height)
    bottom, top = max(0.0, min(values) - padding), max(values) + padding / 2

    # Positions are in cells, from the lower left. A cell has two by four dots.
    def across(when: float) -> float:
        return (when - now + span) / (span * (1 + _AHEAD)) * (width - 0.5)

    def up(value: float) -> float:
        return (value - bottom) / (top - bottom) * (height - 0.25)

    def row_of(value: float) -> int:
        return round(up(value) * 4) // 4

    grid = [[_BLANK] * width for _ in range(height)]
    labels = {
        row: [(words.size(bottom + (top - bottom) * (row + 0.375) / (height - 0.25)), DIM)]
        for row in (0, height - 1)
    }
    if not bottom:
        labels[0] = [(words.size(0), DIM)]
    now_at = int(across(now))
    for row in grid:
        row[now_at] = ("│", FAINT)
    critical_row = min(row_of(volume.critical), height - 2)
    for row_number, value, name, dash, tone in (
        (max(row_of(volume.low), critical_row + 1), volume.low, "low", "╌", WARN),
        (critical_row, volume.critical, "critical", "═", BAD),
    ):
        grid[row_number][:] = [(char, tone) for char in f"{dash} {name} ".ljust(width, dash)]
        labels[row_number] = [(words.size(value), tone)]
    labels.setdefault(row_of(volume.free), [(words.size(volume.free), STRONG)])
    for (start, first), (end, last) in pairwise(ahead):
        dots = max(1, int(across(end) - across(start)) // 2, abs(row_of(last) - row_of(first)))
        for share in (dot / dots for dot in range(1, dots + 1)):
            column = max(now_at + 1, int(across(start + share * (end - start))))
            grid[row_of(first + share * (last - first))][column] = FORECAST
    _trace(grid, [(across(when), up(value)) for when, value in past])
    axis = [("─", FAINT)] * width
    for when in purges:
        if 0 <= now - when <= span:
            axis[int(across(when))] = PURGE
    lines = [
        [*text.fit(labels.get(number, []), _MARGIN - 2, right=True), (" │", FAINT), *_runs(row)]
        for number, row in enumerate(grid)
    ]
    return [*lines[::-1], [("└".rjust(_MARGIN), FAINT), *_runs(axis)], _times(now, span, across)]


def project_line(project: ProjectHistory, growth: int, now: float, span: float, width: int) -> Line:
    """Return a project's size over the same time axis as the plot above it, with its name and figures."""
    cells = int((width - _MARGIN - 0.5) / (1 + _AHEAD)) + 1
    times = [when for when, _ in project.samples]
    indexes = (bisect_right(times, now - span * step / max(1, cells - 1)) for step in reversed(range(cells)))
    sizes = [project.samples[index - 1][1] if index else None for index in indexes]
    sizes[-1] = project.samples[-1][1]
    most = max(size or 1 for size in sizes)
    # The full block is left out, or the rows would run together.
    steps = "".join(" " if size is None else STEPS[size * (len(STEPS) - 2) // most] for size in sizes)
    figures = joined([(project.name, STRONG), *text.growth(growth)], " ")
    size_now = text.fit([(words.size(project.samples[-1][1]), PLAIN)], _MARGIN - 2, right=True)
    return text.fit([*size_now, (" │", FAINT), (steps, DIM), (" ", PLAIN), *figures], width)


def _since(samples: Sequence[Point], start: float) -> list[Point]:
    """Return the samples from `start` on, beginning where the line crosses it."""
    kept = [sample for sample in samples if sample[0] >= start]
    if len(kept) == len(samples):
        return kept
    (before, old), (after, new) = samples[-len(kept) - 1], kept[0]
    # After a gap longer than the chart, nothing is known about its start.
    if after - before > samples[-1][0] - start:
        return kept
    return [(start, old + (new - old) * (start - before) / (after - before)), *kept]


def _forecast(volume: Volume, now: float, seconds: float) -> list[Point]:
    """Return the ends of a straight line at the present rate, which stops at an empty or a full disk."""
    if not volume.rate:
        return []
    room = volume.free if volume.rate < 0 else volume.usage.used
    seconds = min(seconds, room / abs(volume.rate))
    return [(now, volume.free), (now + seconds, max(0.0, volume.free + volume.rate * seconds))]


def _trace(grid: list[list[Span]], points: Sequence[Point]) -> None:
    width, height = len(grid[0]), len(grid)
    canvas = Canvas(width, height, xmax=width, ymax=height)
    canvas.point(*points[-1])
    for start, end in pairwise(points):
        canvas.line(*start, *end)
    for row, drawn in zip(reversed(grid), canvas.plot("\n").split("\n"), strict=True):
        for column, char in enumerate(drawn):
            if char != "\N{BRAILLE PATTERN BLANK}":
                row[column] = (char, ACCENT)


def _times(now: float, span: float, across: Callable[[float], float]) -> Line:
    """Return the labels of the time axis."""
    if span > 7 * DAY:
        form, steps = "%d %b", 5
    elif span > DAY:
        form, steps = "%a", 7
    else:
        form, steps = "%H:%M", 4
    line = ""
    for step in range(steps, -1, -1):
        when = now - span * step / steps
        label = time.strftime(form, time.localtime(when)) if step else "now"
        line = f"{line} ".ljust(_MARGIN + int(across(when)) - len(label) // 2) + label
    return [(line, DIM)]


def _runs(cells: Sequence[Span]) -> Line:
    return [("".join(char for char, _ in run), tone) for tone, run in groupby(cells, lambda cell: cell[1])]
