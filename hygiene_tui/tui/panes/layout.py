"""The main screen's layout, and drawing a Board on it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Input

from hygiene_tui.core import words
from hygiene_tui.core.objection import Verdict
from hygiene_tui.features.purge import purge_text
from hygiene_tui.tui.keys import bind
from hygiene_tui.tui.panes import columns, details, gauges
from hygiene_tui.tui.view_model import ViewState
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.lines import TONE_CLASSES, Keys, Lines, hint, plain
from hygiene_tui.tui.widgets.table import Table, TableLayout
from hygiene_tui.tui.widgets.text import ACCENT, DIM, PLAIN, STRONG, Line

PANES = ("tasks", "worktrees", "purge", "sessions", "activity")
_ROOMY = (130, 38)
_HINTS = {
    "tasks": (("enter", "Open"), ("p", "Preview"), ("g", "To green"), ("n", "Add root")),
    "worktrees": (("enter", "Open"), ("p", "Preview"), ("h", "Handoff"), ("K", "Keep")),
    "purge": (("space", "Mark"), ("d", "Delete"), ("g", "To green"), ("K", "Keep")),
    "sessions": (("x", "Stop"), ("h", "Handoff"), ("u", "Audit"), ("p", "Preview")),
    "activity": (("enter", "Open"), ("c", "Changed lately"), ("o", "Outside"), ("p", "Preview")),
}
_MORE_HINTS = (
    ("c", "Changed lately"),
    ("l", "Log"),
    ("/", "Filter"),
    ("s", "Sort"),
    ("y", "Copy"),
    ("z", "Zoom"),
)


class Panes(Screen[None]):
    """With room, all five tables at once. Without, one of them under a row of tabs."""

    AUTO_FOCUS = "#tasks"
    COMPONENT_CLASSES = TONE_CLASSES
    BINDINGS = [
        *(bind(str(number), f"pane('{name}')") for number, name in enumerate(PANES, start=1)),
        bind("tab", "step(1)"),
        bind("shift+tab", "step(-1)"),
        bind("escape", "end_filter"),
    ]

    def __init__(self, view: ViewState) -> None:
        super().__init__()
        self.view, self.pane, self._zoomed = view, PANES[0], False
        made: tuple[Callable[[ViewState], TableLayout[Any]], ...] = (
            columns.tasks,
            columns.worktrees,
            columns.candidates,
            columns.sessions,
            columns.activity,
        )
        self.tables: dict[str, Table[Any]] = {
            name: Table[Any](table_layout(view), name) for name, table_layout in zip(PANES, made, strict=True)
        }
        self._texts = {
            "verdict": Lines(partial(gauges.verdict, view), "verdict"),
            "gauge": Lines(partial(gauges.one_gauge, view), "gauge"),
            "disks": Lines(partial(gauges.all_gauges, view), "disks"),
            "tabs": Keys(self._tabs, "tabs"),
            "detail": Lines(lambda width: details.describe(self.row, view, width, brief=False), "detail"),
            "brief": Lines(self._brief, "brief"),
            "total": Lines(lambda width: [self._total(width)], "total"),
            "keys": Keys(self._hints, "keys"),
        }
        self._titles: dict[str, tuple[str, str]] = {}
        self._filter: Input | None = None

    @property
    def table(self) -> Table[Any]:
        return self.tables[self.pane]

    @property
    def row(self) -> object:
        return self.table.current

    def compose(self) -> ComposeResult:
        texts, tables = self._texts, self.tables
        self._arrange(self.app.size.width, self.app.size.height)
        texts["disks"].border_title, texts["detail"].border_title = "Disks", "Detail"
        yield from (texts["verdict"], texts["gauge"], texts["tabs"])
        yield Horizontal(texts["disks"], tables["activity"], id="top")
        yield Horizontal(
            tables["tasks"], Vertical(texts["detail"], tables["sessions"], id="side"), id="middle"
        )
        yield from (tables["worktrees"], tables["purge"], texts["total"], texts["brief"], texts["keys"])

    def on_resize(self, event: events.Resize) -> None:
        self._arrange(*event.size)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget.id in PANES and event.widget.id != self.pane and event.widget.has_focus:
            self.action_pane(str(event.widget.id))

    def on_table_changed(self) -> None:
        self._retitle()
        self._redraw("detail", "brief", "tabs")

    def on_input_changed(self, event: Input.Changed) -> None:
        self.table.narrow(event.value)

    def on_input_submitted(self) -> None:
        self._close_filter()

    def action_pane(self, name: str) -> None:
        self.pane = name
        self._arrange(*self.size)
        self._close_filter()
        self._redraw(*self._texts)

    def action_step(self, by: int) -> None:
        self.action_pane(PANES[(PANES.index(self.pane) + by) % len(PANES)])

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed
        self.action_pane(self.pane)

    async def action_filter(self) -> None:
        if not self._filter:
            self._filter = Input(
                self.table.needle, placeholder="Filter: Enter keeps it, Esc clears it", compact=True
            )
            await self.mount(self._filter, before=self._texts["keys"])
        self.set_focus(self._filter)

    def action_end_filter(self) -> None:
        self.table.narrow("")
        self._close_filter()

    def draw(self, regrouped: bool = False, quiet: bool = False) -> None:
        """`quiet` means that only the gauges and the meters have been read again."""
        model, tables = self.view.model, self.tables
        tables["tasks"].show(
            model.tasks, reorder=tables["tasks"].order == "growth" and not quiet, same_cells=quiet
        )
        tables["worktrees"].show(model.worktrees, same_cells=quiet)
        tables["purge"].show(model.groups, reorder=regrouped, same_cells=quiet)
        tables["sessions"].show(model.snapshot.sessions)
        tables["activity"].show(model.activity)
        self._retitle()
        self._redraw(*self._texts)

    def _close_filter(self) -> None:
        self.set_focus(self.table, scroll_visible=False)
        if self._filter:
            self._filter.remove()
            self._filter = None

    def _arrange(self, width: int, height: int) -> None:
        single = self._zoomed or width < _ROOMY[0] or height < _ROOMY[1]
        wanted = {"single", f"on-{self.pane}"} if single else {"roomy"}
        if set(self.classes) != wanted:
            self.set_classes(wanted)

    def _redraw(self, *names: str) -> None:
        for name in names:
            self._texts[name].redraw()

    def _retitle(self) -> None:
        for number, (name, table) in enumerate(self.tables.items(), start=1):
            title = f"{number} {'Purge preview' if name == 'purge' else name.title()}" + (
                f" /{table.needle}" if table.needle else ""
            )
            below = (
                "".join(piece for piece, _ in self._marked())
                if name == "purge"
                else f"{len(table.rows):,}" * (len(table.rows) > 3)
            )
            if self._titles.get(name) != (title, below):
                self._titles[name] = (title, below)
                table.border_title, table.border_subtitle = plain(title), plain(below) if below else None

    def _marked(self) -> Line:
        view, sums = self.view, self.view.model.sums
        frees = f"frees {purge_text.estimate(view.estimate)}" if view.estimate else "measuring…"
        marked = [(f"{len(view.chosen):,} marked, {words.size(view.chosen_size)}", STRONG), (frees, ACCENT)]
        rest = [
            (f"{words.size(sums[each])} {each}", DIM) for each in (Verdict.REVIEW, Verdict.KEEP) if sums[each]
        ]
        return text.joined([*(marked if view.chosen else [("nothing marked", DIM)]), *rest])

    def _brief(self, width: int) -> list[Line]:
        """Three lines at least, so that the table does not jump as the cursor moves."""
        lines = list(details.describe(self.row, self.view, width, brief=True))
        return lines + [[]] * (3 - len(lines))

    def _total(self, width: int) -> Line:
        return text.fit(self._marked(), width)

    def _tabs(self) -> Sequence[tuple[Line, str]]:
        def label(number: int, name: str) -> Line:
            table = self.tables[name]
            count = f"{len(table.rows):,}" + ("/" if table.needle else "")
            if name == self.pane:
                return [(f" {number} {name.title()} {count} ", text.TAB)]
            return [(f" {number} ", ACCENT), (f"{name.title()} ", PLAIN), (f"{count} ", DIM)]

        return [(label(number, name), str(number)) for number, name in enumerate(PANES, start=1)]

    def _hints(self) -> list[tuple[Line, str]]:
        def pairs() -> Iterator[tuple[str, str]]:
            yield from _HINTS[self.pane]
            yield from (
                each for each in _MORE_HINTS if each not in _HINTS[self.pane] and self.size.width >= _ROOMY[0]
            )
            yield from (("?", "Help"), ("q", "Quit"))

        return [hint(*pair) for pair in pairs()]
