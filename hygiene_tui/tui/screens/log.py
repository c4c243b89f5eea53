"""Past purges, and the report of one."""

import posixpath
from collections.abc import Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.report import ItemResult, Outcome, Report
from hygiene_tui.core.units import MB
from hygiene_tui.features.purge import purge_text
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import Page, Picker
from hygiene_tui.tui.screens.restore import RestoreList
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.table import Column, TableLayout
from hygiene_tui.tui.widgets.text import DIM, OK, PLAIN, STRONG, WARN, Line

_GROUP_FROM, _GROUP_UNDER = 6, 100 * MB


class ReportPage(Page):
    BINDINGS = [bind("r,R", "restore")]

    def __init__(self, parts: AppParts, report: Report) -> None:
        super().__init__(f"{report.act.capitalize()} of {purge_text.when(report.started)}", _report(report))
        self._parts, self.report = parts, report

    def hints(self) -> Sequence[Hint]:
        can_return = any(it.commit or it.way_back or it.shelf or it.recipes for it in self.report.results)
        return [*([Hint("r", "Restore")] if can_return else ()), Hint("esc", "Close")]

    def action_restore(self) -> None:
        self.app.push_screen(RestoreList(self._parts, self.report))


class PastPurges(Picker[Report]):
    BINDINGS = [bind("r", "restore"), bind("R", "restore_any")]

    def __init__(self, parts: AppParts, reports: Sequence[Report]) -> None:
        super().__init__("Past purges", _table_layout(), reports, "Report", self._show_report)
        self._parts = parts

    def hints(self) -> Sequence[Hint]:
        on_row = [Hint("enter", "Report"), Hint("r", "Restore")] if self.table.current else []
        return [*on_row, Hint("R", "Shelves, and all that can come back"), Hint("esc", "Close")]

    def _show_report(self, report: Report) -> None:
        self.app.push_screen(ReportPage(self._parts, report))

    def action_restore(self) -> None:
        self.app.push_screen(RestoreList(self._parts, self.table.current))

    def action_restore_any(self) -> None:
        self.app.push_screen(RestoreList(self._parts))


def _report(report: Report) -> Iterator[Line]:
    for delta in report.deltas:
        change = f" {words.signed_size(delta.freed)} "
        span = f"  free: {words.size(delta.before)} → {words.size(delta.after)}"
        yield [
            (change, text.OK_BADGE if delta.freed > 0 else text.WARN_BADGE),
            (f" on {delta.mount}, measured by df", STRONG),
            (span, DIM),
        ]
    if not report.finished:
        yield [("This purge did not finish, so nothing was measured.", WARN)]
    yield from ([], [("Estimated: ", DIM), (purge_text.estimate(report.estimate), PLAIN)])
    yield from ([(f"  {note}", DIM)] for note in report.notes)
    yield from ([], [(purge_text.tally(report), STRONG)])
    yield from _results(report)


def _results(report: Report) -> Iterator[Line]:
    """Yield troubles first. Many small files that went under one rule, such as logs, share a line."""
    results = purge_text.troubles_first(report)
    alike: dict[str, list[ItemResult]] = {}
    for result in filter(_is_routine, results):
        alike.setdefault(result.rule, []).append(result)
    for result in results:
        group = alike[result.rule] if _is_routine(result) else []
        if len(group) < _GROUP_FROM:
            yield _result_line(result.outcome, result.size, result.path)
            if detail := purge_text.result_detail(result):
                yield [(f"{'':19}{detail}", PLAIN)]
        elif result is group[0]:
            folder = posixpath.commonpath([each.path for each in group]).rstrip("/")
            name = f"{folder}/… ({len(group):,} × {result.rule})"
            yield _result_line(result.outcome, sum(each.size for each in group), name)


def _is_routine(result: ItemResult) -> bool:
    small = result.size < _GROUP_UNDER and result.path.startswith("/")
    return small and result.outcome is Outcome.DELETED and not (result.detail or result.commit)


def _result_line(outcome: Outcome, size: int, name: str) -> Line:
    return [(f"{outcome:<8}", text.tone_of(outcome)), (f"{words.size(size):>9}  ", PLAIN), (name, DIM)]


def _table_layout() -> TableLayout[Report]:
    return TableLayout(
        (
            Column("WHEN", 16, lambda it: [(purge_text.when(it.started), PLAIN)]),
            Column("WHAT", 6, lambda it: [(it.act, DIM)]),
            Column("BY", 10, lambda it: [(it.by, DIM)], drop=2),
            Column(
                "FREED",
                10,
                lambda it: [(words.signed_size(it.freed), OK) if it.finished else ("unfinished", WARN)],
                right=True,
            ),
            Column("ESTIMATE", 18, lambda it: [(purge_text.estimate(it.estimate), DIM)], right=True, drop=1),
            Column("ITEMS", 20, lambda it: [(purge_text.tally(it), PLAIN)], grow=1),
        ),
        key=lambda it: it.id,
        empty=lambda: "Nothing has been purged yet. Close this, and press p for the preview.",
        sorts={"when": lambda it: -it.started, "freed": lambda it: -it.freed},
    )
