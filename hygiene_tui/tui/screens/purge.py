"""Confirm, delete with progress, and report."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from textual.app import App
from textual.widget import Widget

from hygiene_tui.core import words
from hygiene_tui.core.item import Item, total
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.policy import planning
from hygiene_tui.core.report import Approval, Estimate, Plan, Report
from hygiene_tui.engine import apply, plans
from hygiene_tui.engine.context import Context
from hygiene_tui.features.purge import purge_text
from hygiene_tui.features.status import rows
from hygiene_tui.tui.background import Background
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Dialog, Page, Picker
from hygiene_tui.tui.view_model import ViewState
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.lines import Lines, hint
from hygiene_tui.tui.widgets.table import Column, TableLayout
from hygiene_tui.tui.widgets.text import DIM, OK, PLAIN, STRONG, WARN, Line


class Confirmation(ConfirmDialog):
    """What is listed is what is approved, whatever a scan finds meanwhile."""

    def __init__(self, items: tuple[Item, ...], estimate: Estimate | None, remarks: Sequence[str]) -> None:
        self.plan = Plan(items, estimate or Estimate(high=total(items), up_to=True))
        self._remarks = remarks
        count = words.count(len(items), "item")
        super().__init__(f"Delete {count} for good?", self._summary, _listing(items), f"Delete {count}")

    def measured(self, estimate: Estimate, remarks: Sequence[str]) -> None:
        self.plan, self._remarks = Plan(self.plan.items, estimate), remarks
        self.summary.redraw()

    def _summary(self) -> Iterator[Line]:
        items = self.plan.items
        yield [
            ("This frees ", PLAIN),
            (purge_text.estimate(self.plan.estimate), STRONG),
            (". Each item is checked again first.", DIM),
        ]
        doubtful, risky = (
            sum(it.verdict is Verdict.REVIEW for it in items),
            sum(bool(it.risk) for it in items),
        )
        flags = (
            f"{doubtful:,} for your review" if doubtful else "",
            words.count(risky, "database copy", "database copies") if risky else "",
        )
        if any(flags):
            yield [("Listed first: ", DIM), *text.joined((flag, WARN) for flag in flags)]
        yield from ([(remark, WARN if remark.startswith("Not") else OK)] for remark in self._remarks)


def _listing(items: Sequence[Item]) -> Iterator[Line]:
    for item in sorted(items, key=lambda it: (it.verdict is Verdict.PURGE, not it.risk, -it.size, it.path)):
        yield [(f"{words.size(item.size):>9}  ", STRONG), (rows.label(item), PLAIN)]
        if item.verdict is Verdict.REVIEW or item.risk:
            yield [(f"{'':11}{item.verdict}: {rows.reason(item)}", WARN)]


class Progress(Dialog[None]):
    def __init__(self, items: Sequence[Item]) -> None:
        super().__init__("Purging")
        self.stop = threading.Event()
        self.done, self.path, self._count = 0, "", len(items)
        self._lines = Lines(self._draw, "summary")

    def body(self) -> Iterable[Widget]:
        yield self._lines

    def hints(self) -> Sequence[tuple[Line, str]]:
        return [hint("esc", "Stop after this item")]

    def on_mount(self) -> None:
        self.set_interval(0.1, self._lines.redraw)

    def step(self, done: int, item: Item) -> None:
        self.done, self.path = done, item.path

    def action_close(self) -> None:
        self.stop.set()

    def _draw(self, width: int) -> Iterator[Line]:
        state = (
            ("Stopping after this item", WARN)
            if self.stop.is_set()
            else ("Checking again, then deleting", PLAIN)
        )
        yield text.spread([state], [(f"{self.done + 1:,} of {self._count:,}", STRONG)], width)
        yield text.bar(self.done / self._count, width)
        yield text.fit(text.path_line(self.path), width, middle=True)


class ReportPage(Page):
    def __init__(self, report: Report) -> None:
        super().__init__(f"Purge of {purge_text.when(report.started)}", _report(report))
        self.report = report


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
    for result in purge_text.troubles_first(report):
        yield [
            (f"{result.outcome:<8}", text.tone_of(result.outcome)),
            (f"{words.size(result.size):>9}  ", PLAIN),
            (result.path, DIM),
        ]
        if detail := purge_text.result_detail(result):
            yield [(f"{'':19}{detail}", PLAIN)]


def confirm_and_purge(
    app: App[Any],
    context: Context,
    background: Background,
    view: ViewState,
    ended: Callable[[Sequence[Item]], None],
    to_green: bool,
) -> None:
    snapshot, chosen, cancel = view.snapshot, view.chosen, threading.Event()
    question = Confirmation(planning.in_order(chosen, snapshot.found.items), view.estimate, ())

    def measure() -> tuple[Estimate, list[str]]:
        plan = plans.plan(context, chosen, snapshot.found.items, cancel)
        short = plans.shortfalls(snapshot, plan.items, plan.estimate, None) if to_green else {}
        return plan.estimate, purge_text.shortfall(short, "green") or (
            ["This gets back to green."] if to_green else []
        )

    def answered(agreed: bool | None) -> None:
        cancel.set()
        if not agreed:
            if to_green:
                background.tell("The plan stays marked, its review items too. Space unmarks a row.")
            return
        plan, progress = question.plan, Progress(question.plan.items)

        def finished(report: Report) -> None:
            app.switch_screen(ReportPage(report))
            ended(plan.items)

        def refused(reason: str) -> None:
            app.switch_screen(Page("The purge could not run", [[(reason, WARN)]]))
            ended(plan.items)

        app.push_screen(progress)
        background.run(
            lambda: apply.apply(context, Approval(plan, "person"), progress.step, progress.stop),
            finished,
            refused,
            progress.stop,
        )

    app.push_screen(question, answered)
    if to_green or not view.estimate:
        background.run(measure, lambda measured: None if cancel.is_set() else question.measured(*measured))


def past_purges(app: App[Any], reports: Sequence[Report]) -> None:
    table_layout: TableLayout[Report] = TableLayout(
        (
            Column("WHEN", 16, lambda it: [(purge_text.when(it.started), PLAIN)]),
            Column("BY", 10, lambda it: [(it.by, DIM)]),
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
    app.push_screen(
        Picker(
            "Past purges", table_layout, reports, "Report", lambda report: app.push_screen(ReportPage(report))
        )
    )
