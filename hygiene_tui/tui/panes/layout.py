"""The main screen's panes: how they are arranged for the terminal's size, and kept current."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Tab, Tabs

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.report import Plan
from hygiene_tui.reports import purge_text, rows
from hygiene_tui.reports.lines import ACCENT, DIM, STRONG, Line, joined, text_of
from hygiene_tui.tui import keys
from hygiene_tui.tui.panes import columns, details, gauges
from hygiene_tui.tui.panes.activity import with_failed_jobs
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.view_model import Cursor, Pane, ViewModel, ViewState
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, HintFooter, bind
from hygiene_tui.tui.widgets.lines import Lines, literal_title
from hygiene_tui.tui.widgets.table import FILTER_HINTS, FilteredScreen, Table, TableLayout


class PaneTabs(Tabs, can_focus=False):
    def __init__(self, pane: Pane, chosen: Callable[[Pane], None]) -> None:
        self._by_pane = {shown_pane: Tab("", id=f"tab-{shown_pane}") for shown_pane in Pane}
        super().__init__(*self._by_pane.values())
        self._pane, self._chosen = pane, chosen

    def on_mount(self) -> None:
        self._activate()

    def relabel(self, pane: Pane, counts: Mapping[Pane, str]) -> None:
        for number, (shown_pane, tab) in enumerate(self._by_pane.items(), start=1):
            label = f"{number} {shown_pane.label} {counts[shown_pane]}".strip()
            if label != tab.label_text:
                tab.label = Content(label)
        self._pane = pane
        self._activate()

    def on_tabs_tab_activated(self) -> None:
        if self.active != f"tab-{self._pane}":
            self._chosen(Pane(self.active.removeprefix("tab-")))

    def _activate(self) -> None:
        # Once we are quitting, Textual still mounts the row, but none of its tabs.
        if self._by_pane[self._pane].is_attached:
            self.active = f"tab-{self._pane}"


_ROOMY_WIDTH, _ROOMY_HEIGHT = 130, 38
_COLUMNS: dict[Pane, Callable[[ViewState], TableLayout[Any]]] = {
    Pane.TASKS: columns.projects,
    Pane.WORKTREES: columns.worktrees,
    Pane.PURGE: columns.preview,
    Pane.SESSIONS: columns.sessions,
    Pane.ACTIVITY: columns.activity,
}


class Panes(FilteredScreen[None]):
    """With room, all five tables at once. Without, one of them under a row of tabs."""

    AUTO_FOCUS = "#tasks"
    BINDINGS = [
        *(bind(str(number), f"pane('{name}')") for number, name in enumerate(Pane, start=1)),
        bind("tab", "step(1)"),
        bind("shift+tab", "step(-1)"),
        bind("escape", "end_filter"),
    ]

    def __init__(self, view: ViewState) -> None:
        super().__init__()
        self.view, self.pane, self._zoomed = view, Pane.TASKS, False
        self.tables = {
            pane: Table[Any](table_layout(view), pane.value) for pane, table_layout in _COLUMNS.items()
        }
        self._texts = {
            "verdict": Lines(partial(gauges.top_line, view), "verdict"),
            "gauge": Lines(partial(gauges.one_gauge, view), "gauge"),
            "disks": Lines(partial(gauges.all_gauges, view), "disks"),
            "detail": Lines(lambda width: details.describe(self.row, view, width, brief=False), "detail"),
            "brief": Lines(self._brief, "brief"),
            "total": Lines(lambda width: [text.fit(self._totals(self.pane), width)], "total"),
        }
        self._titles: dict[str, tuple[str, str]] = {}
        self._tabs: PaneTabs | None = None

    @property
    def table(self) -> Table[Any]:
        return self.tables[self.pane]

    @property
    def row(self) -> object:
        return self.table.current

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.pane, self.row, self.view)

    def hints(self) -> Sequence[Hint]:
        if self.is_filtering:
            return FILTER_HINTS
        actions = keys.for_footer(self.cursor, wide=self.size.width >= _ROOMY_WIDTH)
        return [Hint(action.shown_key, action.label) for action in actions]

    def compose(self) -> ComposeResult:
        texts, tables = self._texts, self.tables
        self._arrange(self.app.size.width, self.app.size.height)
        texts["disks"].border_title, texts["detail"].border_title = "Disks", "Detail"
        yield from (texts["verdict"], texts["gauge"], Horizontal(id="tabs"))
        yield texts["disks"]
        yield Horizontal(tables[Pane.TASKS], tables[Pane.PURGE], id="middle")
        yield Horizontal(
            Vertical(tables[Pane.WORKTREES], tables[Pane.SESSIONS], id="lists"),
            Vertical(tables[Pane.ACTIVITY], texts["detail"], id="side"),
            id="bottom",
        )
        yield from (texts["total"], texts["brief"], HintFooter(self))

    def on_resize(self, event: events.Resize) -> None:
        self._arrange(*event.size)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget.id in self.tables and event.widget.id != self.pane and event.widget.has_focus:
            self.action_pane(str(event.widget.id))

    def on_table_changed(self) -> None:
        self._retitle()
        self._redraw("detail", "brief")

    def action_pane(self, name: str) -> None:
        self.pane = Pane(name)
        self._arrange(*self.size)
        self.close_filter()
        self._redraw(*self._texts)

    def action_step(self, by: int) -> None:
        panes = list(Pane)
        self.action_pane(panes[(panes.index(self.pane) + by) % len(panes)])

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed
        self.action_pane(self.pane)

    def draw(self, only_meters: bool = False) -> None:
        """`only_meters` means that only the gauges and the meters have been read again."""
        model, tables = self.view.model, self.tables
        tables[Pane.TASKS].show(
            model.projects,
            reorder=tables[Pane.TASKS].order == "growth" and not only_meters,
            same_cells=only_meters,
        )
        tables[Pane.WORKTREES].show(model.worktrees, same_cells=only_meters)
        tables[Pane.PURGE].show(model.decisions, same_cells=only_meters)
        tables[Pane.SESSIONS].show((*model.snapshot.sessions, *model.snapshot.past_sessions))
        tables[Pane.ACTIVITY].show(with_failed_jobs(model.activity, self.view.upcoming))
        self._retitle()
        self._redraw(*self._texts)

    def _arrange(self, width: int, height: int) -> None:
        single = self._zoomed or width < _ROOMY_WIDTH or height < _ROOMY_HEIGHT
        wanted = {"single", f"on-{self.pane}"} if single else {"roomy"}
        if set(self.classes) != wanted:
            self.set_classes(wanted)
        if single and not self._tabs:
            self.call_after_refresh(self._show_tabs)

    def _redraw(self, *names: str) -> None:
        for name in names:
            self._texts[name].redraw()
        if self._tabs:
            counts = {pane: table.counted for pane, table in self.tables.items()}
            if not self.tables[Pane.PURGE].filter_text:  # what is kept is no decision
                counts[Pane.PURGE] = str(len([row for row in self.view.model.decisions if row.decision]))
            self._tabs.relabel(self.pane, counts)
        self.refresh_bindings()

    def _retitle(self) -> None:
        for number, (name, table) in enumerate(self.tables.items(), start=1):
            title = f"{number} {'Purge preview' if name is Pane.PURGE else name.label}"
            if table.filter_text:
                title += f" /{table.filter_text}"
            elif name is Pane.TASKS:
                title += f" · {self.view.growth_title}"
            below = text_of(self._totals(name))
            if self._titles.get(name) != (title, below):
                self._titles[name] = (title, below)
                table.border_title = literal_title(title)
                table.border_subtitle = literal_title(below) if below else None

    def _totals(self, pane: Pane) -> Line:
        view, model, upcoming = self.view, self.view.model, self.view.upcoming
        if pane is Pane.PURGE and view.chosen:
            frees = f"frees {purge_text.estimate(view.estimate)}" if view.estimate else "measuring…"
            return joined([(f"{len(view.chosen):,} marked", STRONG), (frees, ACCENT)])
        said = [""]
        if pane is Pane.PURGE:
            said = ["not confirmed yet" if view.snapshot.remembered else "nothing marked"]
        elif pane is Pane.TASKS and model.projects:
            said = [f"{words.size(sum(project.size for project in model.projects))} in all"]
            if self.has_class("single"):  # where a pane has no title
                said.append(f"growth: last {view.period}")
            if upcoming and self.has_class("single"):  # the top line may have no room for it
                said.append(upcoming.failure_text or upcoming.purge_text(view.due))
        elif pane is Pane.WORKTREES and model.worktrees:
            dirty = sum(worktree.git.dirty for worktree in model.worktrees)
            stale = sum(worktree.stale for worktree in model.worktrees)
            said = [words.count(len(model.worktrees), "worktree"), f"{dirty:,} dirty · {stale:,} stale"]
        elif pane is Pane.SESSIONS:
            said = [rows.session_totals(view.snapshot.sessions, view.snapshot.memory)]
            if upcoming:
                said.append(upcoming.hooks_text)
        return joined((part, DIM) for part in said)

    def _brief(self, width: int) -> list[Line]:
        """Return the short detail. It has three lines at least, so that the table does not jump."""
        lines = list(details.describe(self.row, self.view, width, brief=True))
        return lines + [[]] * (3 - len(lines))

    def _show_tabs(self) -> None:
        """Build them only for a small terminal, and after the first frame, which they would delay."""
        if not self._tabs and self.has_class("single") and self.is_attached:
            self._tabs = PaneTabs(self.pane, self.action_pane)
            self.query_one("#tabs").mount(self._tabs)
        self._redraw()


_UPCOMING_EVERY = 300  # seconds between readings of the schedule and the hooks


class LivePanes(Panes):
    """Takes each snapshot, and reads on threads what it lacks: the schedule, diffs and the estimate."""

    def __init__(self, parts: AppParts) -> None:
        super().__init__(parts.view)
        self._parts = parts
        self._background = parts.background
        self._cancel_estimate = threading.Event()
        self._cancel_estimate.set()
        self._levels: dict[str, Level] = {}
        self._upcoming_read = -math.inf
        self._is_reading_changes = False

    def show(self, model: ViewModel) -> None:
        scan_ended = model.snapshot.progress is None and self.view.snapshot.progress is not None
        changed = scan_ended or model.decisions is not self.view.model.decisions
        before, self.view.model = self.view.model, model
        if changed:
            self._recount()
            self._read_upcoming()
            self._read_changes()
        self._announce_crossings()
        self.draw(only_meters=not changed and model.cell_inputs == before.cell_inputs)

    def on_mount(self) -> None:
        self.set_interval(_UPCOMING_EVERY, self._read_upcoming)

    def _read_upcoming(self) -> None:
        view = self.view
        is_stale = time.monotonic() - self._upcoming_read >= _UPCOMING_EVERY - 1
        has_purge = bool(view.upcoming and view.upcoming.next_purge)  # what it frees follows each scan
        if view.snapshot.progress is not None or not (is_stale or has_purge):
            return
        known, items = view.upcoming, view.snapshot.found.items
        if is_stale:
            known, self._upcoming_read = None, time.monotonic()

        def read() -> None:
            from hygiene_tui.features.schedule.upcoming import read_upcoming

            upcoming = known or read_upcoming(self._parts.context.scope, view.now)
            view.upcoming, view.due = upcoming, upcoming.frees(items)

        self._background.run(read, lambda _: self.draw())

    def on_table_changed(self) -> None:
        self._read_changes()

    def action_pane(self, name: str) -> None:
        super().action_pane(name)
        self._read_changes()

    def _read_changes(self) -> None:
        """Ask git about the worktree under the cursor. One question at a time, however fast that moves."""
        tree, known = self.cursor.worktree, self.view.changes
        if not tree or tree.git.error or self._is_reading_changes or tree in known.get(tree.path, ()):
            return
        from hygiene_tui.features.worktree_changes import WorktreeSummary, summary

        def show(changes: WorktreeSummary) -> None:
            known[tree.path], self._is_reading_changes = (tree, changes), False
            self.draw()
            self._read_changes()

        self._is_reading_changes = True
        self._background.run(lambda: summary(tree.path), show)

    def _announce_crossings(self) -> None:
        for volume in self.view.snapshot.volumes:
            before = self._levels.get(volume.mount, volume.level)
            self._levels[volume.mount] = volume.level
            worse = volume.level.severity > before.severity
            if volume.level is not before:
                self._background.tell(
                    f"Now {volume.level.upper()}: {words.size(volume.free)} free on {volume.name}", worse
                )
            if worse:
                self.app.bell()

    def _recount(self) -> None:
        view = self.view
        if view.recount():
            self._cancel_estimate.set()
        # While the event is not set, this very selection has been measured or is being measured.
        if not view.chosen or view.snapshot.progress is not None or not self._cancel_estimate.is_set():
            return
        chosen, all_items, cancel = view.chosen, view.snapshot.found.items, threading.Event()
        self._cancel_estimate = cancel

        def measure() -> Plan:
            from hygiene_tui.engine import plans

            return plans.plan(self._parts.context, chosen, all_items, cancel)

        def measured(plan: Plan) -> None:
            if not cancel.is_set():
                view.estimate = plan.estimate
                self.draw()

        self._background.run(measure, measured)
