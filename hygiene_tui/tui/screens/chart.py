"""A chart of free space and of the biggest projects, over an hour, a day, a week or a month."""

from collections.abc import Iterable, Sequence

from textual.widget import Widget

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.report import Authority, Report
from hygiene_tui.core.units import HOUR, MINUTE
from hygiene_tui.features.usage.project_history import ProjectHistory, biggest_projects
from hygiene_tui.reports import disk_text
from hygiene_tui.reports.lines import ACCENT, DIM, PLAIN, STRONG, Line, joined, tone_of
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import Dialog
from hygiene_tui.tui.view_model import PERIODS
from hygiene_tui.tui.widgets import plot, text
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.lines import Lines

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
        lines = plot.plot(volume, times, now, span, (width, height - len(projects)))
        return [
            *lines,
            *(plot.project_line(project, self._growth(project), now, span, width) for project in projects),
        ]

    def _growth(self, project: ProjectHistory) -> int:
        growth = self._view.snapshot.growth(lambda change: change.by_project.get(project.key))
        return growth.change if growth and self._span == self._view.period else 0

    def _legend(self, width: int) -> list[Line]:
        if not (volume := self._volume):
            return []
        line: Line = [("⠒⠒", ACCENT), (" free", DIM)]
        if volume.rate:
            line += [("   ", PLAIN), plot.FORECAST, (" forecast", DIM)]
        if purges := self._purges(volume):
            freed = words.size(sum(max(0, size) for _, size in purges))
            line += [("   ", PLAIN), plot.PURGE, (f" {words.count(len(purges), 'purge')} freed {freed}", DIM)]
        if not volume.samples or self._view.now - volume.samples[0][0] < 5 * MINUTE:
            line.append(("   The line grows each time hygiene runs.", DIM))
        return [text.fit(line, width)]
