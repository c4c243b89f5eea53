"""A chart of free space and of the biggest projects, over an hour, a day, a week or a month."""

import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import groupby, pairwise

from plotille import Canvas  # type: ignore[import-untyped]
from textual.widget import Widget

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Sample, Volume
from hygiene_tui.core.facts.usage import DiskScan
from hygiene_tui.core.report import Authority, Report
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import DAY, HOUR, MINUTE
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.projects import owners
from hygiene_tui.engine.usage import size_store
from hygiene_tui.reports import disk_text
from hygiene_tui.reports.lines import (
    ACCENT,
    BAD,
    DIM,
    FAINT,
    OK,
    PLAIN,
    STRONG,
    WARN,
    Line,
    Span,
    joined,
    tone_of,
)
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import Dialog
from hygiene_tui.tui.view_model import PERIODS
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.lines import Lines
from hygiene_tui.tui.widgets.text import STEPS


@dataclass(frozen=True, slots=True)
class ProjectHistory:
    key: str
    name: str
    samples: tuple[Sample, ...]  # the last is the present size


def biggest_projects(context: Context, snapshot: Snapshot, scan: DiskScan, most: int) -> list[ProjectHistory]:
    """A stored scan names only its biggest projects, so one has no samples from while it was smaller."""
    stored = size_store(context.scope).project_sizes(scan.mount)
    names = {project.key: project.name for project in owners(snapshot.found).found}
    return [
        ProjectHistory(
            key,
            names.get(key, key),
            (
                *((when, sizes[key]) for when, sizes in stored if key in sizes),
                (scan.time, scan.projects[key]),
            ),
        )
        for key in nlargest(most, scan.projects, key=scan.projects.__getitem__)
    ]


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


_MOST_PROJECTS = 6


class ChartScreen(Dialog[None]):
    BINDINGS = [
        *(bind(f"{name[0]},{number}", f"span('{name}')") for number, name in enumerate(PERIODS, start=1)),
        bind("n", "next_disk"),
    ]

    def __init__(self, parts: AppParts) -> None:
        super().__init__("Free space and projects", classes="tall picture")
        self._parts, self._view = parts, parts.view
        self._mount = ""
        # A young history would be one dot in a long period.
        snapshot = self._view.snapshot
        starts = [
            snapshot.since or snapshot.now,
            *(volume.samples[0][0] for volume in snapshot.volumes if volume.samples),
        ]
        self._span = "hour" if snapshot.now - min(starts) < HOUR else self._view.period
        self._projects: Sequence[ProjectHistory] = ()
        self._reports: Sequence[Report] = ()
        self._blocks = (
            Lines(self._heading_line, "trail"),
            Lines(self._chart, "map"),
            Lines(self._legend, "key"),
        )

    def body(self) -> Iterable[Widget]:
        return self._blocks

    def hints(self) -> Sequence[Hint]:
        hints = [Hint(name[0], name.title()) for name in PERIODS]
        if len(self._view.snapshot.volumes) > 1:
            hints.append(Hint("n", "Next disk"))
        return [*hints, Hint("esc", "Close")]

    @property
    def _volume(self) -> Volume | None:
        return self._view.volume(self._mount)

    def on_mount(self) -> None:
        self._parts.background.run(self._parts.context.past_purges, self._show_purges)
        self._read_projects()
        self.set_interval(2, self._read_projects)

    def _read_projects(self) -> None:
        def show(projects: Sequence[ProjectHistory]) -> None:
            self._projects = projects
            self._redraw()

        context, snapshot = self._parts.context, self._view.snapshot
        usage = snapshot.usage_of(self._volume) if self._volume else None
        if usage:
            self._parts.background.run(
                lambda: biggest_projects(context, snapshot, usage.scan, _MOST_PROJECTS), show
            )
        else:
            show(())

    def _show_purges(self, reports: Sequence[Report]) -> None:
        self._reports = [report for report in reports if report.by != Authority.RUN]
        self._redraw()

    def _redraw(self) -> None:
        for block in self._blocks:
            block.redraw()

    def action_span(self, name: str) -> None:
        self._span = name
        self._parts.monitor.set_period(PERIODS[name])
        self._redraw()

    def action_next_disk(self) -> None:
        if volume := self._volume:
            self._mount = self._view.mount_after(volume)
            self._read_projects()

    def _purges(self, volume: Volume) -> list[tuple[float, int]]:
        """Return the time and the freed bytes of each purge that the chart shows."""
        shown = (
            report for report in self._reports if 0 <= self._view.now - report.started <= PERIODS[self._span]
        )
        return [
            (report.started, delta.freed)
            for report in shown
            for delta in report.deltas
            if delta.mount == volume.mount
        ]

    def _heading_line(self, width: int) -> list[Line]:
        if not (volume := self._volume):
            return [[("Reading the disks…", DIM)]]
        state = [
            (volume.level.upper(), tone_of(volume.level)),
            (f"{words.size(volume.free)} free", STRONG),
            (disk_text.outlook(volume), PLAIN),
            (f"{volume.mount} (RAM)" if volume.in_memory else volume.mount, DIM),
        ]
        span = [(f" last {self._span}", ACCENT)]
        return [[*text.fit(joined(state), width - text.width_of(span)), *span]]

    def _chart(self, width: int) -> list[Line]:
        if not (volume := self._volume):
            return []
        times = [when for when, _ in self._purges(volume)]
        now, span, height = self._view.now, PERIODS[self._span], self._blocks[1].size.height
        projects = self._projects[: height // 4]
        lines = plot(volume, times, now, span, (width, height - len(projects)))
        return [
            *lines,
            *(project_line(project, self._growth(project), now, span, width) for project in projects),
        ]

    def _growth(self, project: ProjectHistory) -> int:
        growth = self._view.snapshot.growth(lambda change: change.by_project.get(project.key))
        return growth.change if growth and self._span == self._view.period else 0

    def _legend(self, width: int) -> list[Line]:
        if not (volume := self._volume):
            return []
        line: Line = [("⠒⠒", ACCENT), (" free", DIM)]
        if volume.rate:
            line += [("   ", PLAIN), FORECAST, (" forecast", DIM)]
        if purges := self._purges(volume):
            freed = words.size(sum(max(0, size) for _, size in purges))
            line += [("   ", PLAIN), PURGE, (f" {words.count(len(purges), 'purge')} freed {freed}", DIM)]
        if not volume.samples or self._view.now - volume.samples[0][0] < 5 * MINUTE:
            line.append(("   The line grows each time hygiene runs.", DIM))
        return [text.fit(line, width)]
