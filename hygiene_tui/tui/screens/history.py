"""The history: all that was done, what can come back from it, and the report of one purge."""

from collections.abc import Sequence
from functools import partial

from hygiene_tui.core import words
from hygiene_tui.core.report import Act, Report
from hygiene_tui.features import shelving
from hygiene_tui.features.restore import removals, restore_text
from hygiene_tui.features.restore.removals import Removal
from hygiene_tui.reports import purge_text
from hygiene_tui.reports.lines import DIM, OK, PLAIN, WARN, Line
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import Page, Picker
from hygiene_tui.tui.screens.restore import ask_to_drop, ask_to_restore
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.table import FILTER_HINTS, Column, FilteredScreen, TableLayout


class ReportPage(Page):
    BINDINGS = [bind("r,R", "restore")]

    def __init__(self, parts: AppParts, report: Report) -> None:
        super().__init__(
            f"{report.act.capitalize()} of {purge_text.when(report.started)}",
            purge_text.report_page(report, parts.view.home),
        )
        self._parts, self.report = parts, report

    def hints(self) -> Sequence[Hint]:
        can_return = any(
            result.commit or result.way_back or result.shelf or result.recipes
            for result in self.report.results
        )
        if can_return:
            return [Hint("r", "Restore"), Hint("esc", "Close")]
        return [Hint("esc", "Close")]

    def action_restore(self) -> None:
        self.app.push_screen(HistoryScreen(self._parts, only_returnable=True, of=self.report))


class HistoryScreen(Picker[Report | Removal], FilteredScreen[None]):
    """Each entry of the journal opens into what can come back from it. Its other view lists only that."""

    BINDINGS = [
        bind("l", "show(False)"),
        bind("R", "show(True)"),
        bind("r", "open"),
        bind("left", "fold"),
        bind("D", "drop"),
        bind("a", "project"),
        bind("slash", "filter"),
    ]

    def __init__(self, parts: AppParts, only_returnable: bool, of: Report | None = None) -> None:
        self._parts, self._only_returnable, self._of = parts, only_returnable, of
        self._reports: list[Report] | None = None
        self._removals: list[Removal] = []
        self._is_searched = False
        self._by_time: dict[float, list[Removal]] = {}
        super().__init__("History", self._table_layout(), (), "", self._choose)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the filter is open, every character is its own."""
        return not self.is_filtering or action == "close"

    def action_close(self) -> None:
        if self.is_filtering or self.table.filter_text:
            self.action_end_filter()
        else:
            super().action_close()

    def on_table_changed(self) -> None:
        if self._is_searched != bool(self.table.filter_text):
            self._show()

    def hints(self) -> Sequence[Hint]:
        if self.is_filtering:
            return FILTER_HINTS
        row, own = self.table.current, []
        if isinstance(row, Removal):
            own = [Hint("enter", "Restore" if row.is_restorable or row.record.recipes else "Show how")]
            if row.record.recipes and not row.record.commit:
                own.append(Hint("a", "Its project"))
            if row.shelf:
                own.append(Hint("D", "Drop the shelf"))
        elif row:
            own = [Hint("enter", "Report")]
            if row.started in self._by_time:
                own.append(Hint("r", "Restore"))
        other = Hint("l", "All") if self._only_returnable else Hint("R", "Only what can come back")
        return [*own, Hint("/", "Find"), other, Hint("esc", "Close")]

    def on_mount(self) -> None:
        self._load()

    def action_show(self, only_returnable: bool) -> None:
        self._only_returnable, self._of = only_returnable, None
        self.table.reset("")
        self._show()

    def action_open(self) -> None:
        if self.table.toggle():
            self.table.action_move(1)

    def action_fold(self) -> None:
        self.table.close_group()

    def action_drop(self) -> None:
        if isinstance(row := self.table.current, Removal) and row.shelf:
            ask_to_drop(self._parts, row.shelf, self._load)

    def action_project(self) -> None:
        if isinstance(row := self.table.current, Removal):
            ask_to_restore(
                self._parts, partial(removals.select_project, self._parts.context, row), self._load
            )

    def _choose(self, row: Report | Removal) -> None:
        if isinstance(row, Removal):
            ask_to_restore(self._parts, partial(removals.select, self._parts.context, row), self._load)
        else:
            self.app.push_screen(ReportPage(self._parts, row))

    def _load(self) -> None:
        context = self._parts.context

        def read() -> tuple[list[Report], list[Removal]]:
            for problem in shelving.list_shelves(context).problems:
                self._parts.background.tell(problem, trouble=True)
            return context.journal.entries()[::-1], sorted(removals.restorable(context), key=_newest_first)

        def loaded(found: tuple[list[Report], list[Removal]]) -> None:
            self._reports, self._removals = found
            self._by_time = {}
            for removal in self._removals:
                self._by_time.setdefault(removal.time, []).append(removal)
            self._show()

        self._parts.background.run(read, loaded)

    def _show(self) -> None:
        rows = self._by_time.get(self._of.started, []) if self._of else self._removals
        self._is_searched = bool(self.table.filter_text)
        reports = self._reports or []
        if self._only_returnable:
            self.table.show(rows, reorder=True)
        else:  # a search finds what can come back without opening its entry
            self.table.show([*rows, *reports] if self._is_searched else reports, reorder=True)
        self.refresh_bindings()

    def _if_empty(self) -> str:
        if self._reports is None:
            return "Reading…"
        nothing_done = "Nothing has been purged yet. Close this, and press p for the preview."
        return "Nothing here is waiting to come back." if self._only_returnable else nothing_done

    def _table_layout(self) -> TableLayout[Report | Removal]:
        def when(row: Report | Removal) -> float:
            return row.time if isinstance(row, Removal) else row.started

        def what(row: Report | Removal) -> Line:
            if isinstance(row, Removal):
                return self._parts.view.path_line(row.path)
            if row.act is Act.PURGE or not row.results:
                return [(row.act, PLAIN), (f" ({row.by})", DIM)]
            return self._parts.view.path_line(row.results[0].path)

        def size(row: Report | Removal) -> Line:
            if isinstance(row, Removal):
                return [(words.size(row.record.size), PLAIN)]
            if not row.act.frees_space:
                return []
            return [(words.signed_size(row.freed), OK) if row.finished else ("unfinished", WARN)]

        def result(row: Report | Removal) -> Line:
            return [
                (
                    restore_text.source(row) if isinstance(row, Removal) else purge_text.outcome_counts(row),
                    DIM,
                )
            ]

        def searched(row: Report | Removal) -> str:
            records = [row.record] if isinstance(row, Removal) else row.results
            return " ".join(f"{self._parts.view.short(record.path)} {record.branch}" for record in records)

        return TableLayout(
            (
                Column("WHEN", 11, lambda row: [(purge_text.when(when(row))[5:], DIM)], drop=1),
                Column("WHAT", 30, what, grow=2, path=True, tree=True),
                Column("SIZE", 10, size, right=True),
                Column("", 16, result, grow=1),
            ),
            key=lambda row: (
                row.id if isinstance(row, Report) else f"{row.time} {row.record.shelf} {row.path}"
            ),
            empty=self._if_empty,
            sorts={
                "when": None,
                "size": lambda row: -(row.freed if isinstance(row, Report) else row.record.size),
            },
            searched=searched,
            has_children=lambda row: isinstance(row, Report) and row.started in self._by_time,
            children=lambda row: self._by_time[when(row)],
        )


def _newest_first(removal: Removal) -> tuple[float, bool, bool, int]:
    """Within one purge, work comes first, and then the biggest."""
    is_shelved = bool(removal.shelf and removal.shelf.whole)
    return -removal.time, not is_shelved, not removal.record.commit, -removal.record.size
