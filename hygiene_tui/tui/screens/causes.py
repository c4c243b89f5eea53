"""What grew most, inside and outside the roots."""

from collections.abc import Iterable, Sequence

from textual.widget import Widget

from hygiene_tui.core import words
from hygiene_tui.features.usage import usage_text
from hygiene_tui.features.usage.cause_rows import CauseRow, cause_rows
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.browse import Browser
from hygiene_tui.tui.screens.dialogs import Dialog
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.lines import Lines
from hygiene_tui.tui.widgets.table import Column, Table, TableLayout
from hygiene_tui.tui.widgets.text import ACCENT, DIM, PLAIN, STRONG, Line


class CausesScreen(Dialog[None]):
    """It follows the snapshot, since the first look outside the roots may still be running."""

    BINDINGS = [bind("y", "copy")]

    def __init__(self, parts: AppParts) -> None:
        super().__init__("What grew most", classes="tall picture")
        self._parts, self._view = parts, parts.view
        self._shown: object = None
        self.table = Table(self._table_layout())
        self._detail = Lines(self._detail_lines, "cause-detail")

    def body(self) -> Iterable[Widget]:
        return self.table, self._detail

    def hints(self) -> Sequence[Hint]:
        return [Hint("enter", "Open"), Hint("s", "Sort"), Hint("y", "Copy path"), Hint("esc", "Close")]

    def on_mount(self) -> None:
        self._follow()
        self.set_interval(1, self._follow)

    def _follow(self) -> None:
        snapshot = self._view.snapshot
        if self._shown != (shown := (snapshot.causes, snapshot.found.tasks)):
            self._shown = shown
            self.table.show(cause_rows(snapshot))
        self._detail.redraw()

    def on_table_changed(self) -> None:
        self._detail.redraw()

    def on_table_opened(self, event: Table.Opened) -> None:
        self.app.push_screen(Browser(self._parts, event.row.folder, event.row.path))

    def action_copy(self) -> None:
        if row := self.table.current:
            self._parts.background.copy(
                row.folder if row.finding and row.finding.branch.is_group else row.path
            )

    def _detail_lines(self, width: int) -> list[Line]:
        snapshot, row = self._view.snapshot, self.table.current
        lines: list[Line] = []
        if row:
            where = "in a root" if row.is_in_root else "outside the roots"
            lines += [
                [(row.path, STRONG)],
                text.joined([(row.count, PLAIN), (row.change, PLAIN), (where, PLAIN)]),
            ]
        if row and row.finding:
            lines.append([(usage_text.advice(snapshot, row.finding.branch), ACCENT)])
            surveys = (it for it in snapshot.surveys if it.mount == row.finding.mount)
            lines += ([(usage_text.coverage(it, snapshot.now), DIM)] for it in surveys)
        lines.append([("Looking outside the roots…" if snapshot.surveying else "", ACCENT)])
        return [each for line in lines if text.width_of(line) for each in text.wrap(line, width)]

    def _table_layout(self) -> TableLayout[CauseRow]:
        return TableLayout(
            (
                Column("SIZE", 9, lambda it: [(words.size(it.size), STRONG)], right=True),
                Column("PATH", 24, lambda it: text.path_line(self._view.short(it.path)), grow=3, path=True),
                Column("HOLDS", 21, lambda it: [(it.count, DIM)], right=True, drop=1),
                Column("CHANGE", 23, lambda it: [(it.change, ACCENT if _grew(it) else DIM)]),
            ),
            key=lambda row: row.path,
            empty=lambda: "Nothing big has been found yet.",
            sorts={"growth": None, "size": lambda it: -it.size, "name": lambda it: it.path},
        )


def _grew(row: CauseRow) -> bool:
    return bool(row.finding and row.finding.branch.grown)
