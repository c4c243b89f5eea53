"""Plan a purge, confirm it, and delete with progress."""

import threading
from collections.abc import Iterable, Iterator, Sequence

from textual.widget import Widget
from textual.widgets import ProgressBar

from hygiene_tui.core import words
from hygiene_tui.core.item import Item
from hygiene_tui.core.ledger import total
from hygiene_tui.core.policy import planning
from hygiene_tui.core.policy.decisions import decisions
from hygiene_tui.core.report import Approval, Authority, Estimate, Plan, Report
from hygiene_tui.engine import apply, plans
from hygiene_tui.engine.plans import Choice
from hygiene_tui.reports import preview, purge_text
from hygiene_tui.reports.lines import DIM, OK, PLAIN, STRONG, WARN, Line
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Dialog, Page, TypedConfirmation
from hygiene_tui.tui.screens.history import ReportPage
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint
from hygiene_tui.tui.widgets.lines import Lines


class Confirmation(ConfirmDialog):
    """What is listed is what is approved, whatever a scan finds meanwhile."""

    def __init__(self, choice: Choice, estimate: Estimate | None, home: str) -> None:
        all_items = choice.among
        items = planning.in_order(choice.items, all_items)
        self.plan = Plan(items, estimate or Estimate(high=total(items, all_items), up_to=True))
        self._at_any_age = choice.at_any_age
        self._remarks: Sequence[Line] = ()
        found = decisions(items, all_items, together=True)
        listing = [*preview.decision_lines(found), *preview.planned_items(found, home)]
        count = words.count(len(items), "item")
        instead = "Leave out ignored files…" if any(item.saving.reduced for item in items) else ""
        super().__init__(f"Delete {count} for good?", self._summary, listing, f"Delete {count}", instead)

    def measured(self, estimate: Estimate, remarks: Sequence[Line]) -> None:
        self.plan, self._remarks = Plan(self.plan.items, estimate), remarks
        self.summary.redraw()

    def _summary(self) -> Iterator[Line]:
        yield [
            ("This frees ", PLAIN),
            (purge_text.estimate(self.plan.estimate), STRONG),
            (". Each item is checked again first.", DIM),
        ]
        yield from preview.consequences(self.plan)
        if self._at_any_age:
            yield [("They are new, and go before their time. No process or session stands in them.", WARN)]
        yield from self._remarks


def _left_out(plan: Plan) -> Iterator[Line]:
    yield [("The big ignored files of these are not saved, and have no way back:", WARN)]
    for item in plan.items:
        if item.saving.declined:
            yield [(f"{words.size(item.saving.lost):>9}  ", STRONG), (item.path, PLAIN)]
    yield [(f"The purge then frees {purge_text.estimate(plan.estimate)}.", PLAIN)]


class Progress(Dialog[None]):
    def __init__(self, items: Sequence[Item]) -> None:
        super().__init__("Purging")
        self.stop = threading.Event()
        self.done, self.path, self._count = 0, "", len(items)
        self._lines = Lines(self._draw, "summary")
        self._bar = ProgressBar(len(items), show_percentage=False, show_eta=False)

    def body(self) -> Iterable[Widget]:
        return self._lines, self._bar

    def hints(self) -> Sequence[Hint]:
        return [Hint("esc", "Stop after this item")]

    def on_mount(self) -> None:
        self.set_interval(0.1, self._redraw)

    def _redraw(self) -> None:
        self._lines.redraw()
        self._bar.update(progress=self.done)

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
        yield text.fit(text.path_line(self.path), width, middle=True)


def confirm_and_purge(
    parts: AppParts, choice: Choice, to_green: bool = False, estimate: Estimate | None = None
) -> None:
    """Without an `estimate` it measures one. The marks change only if the purge runs."""
    app, background, view = parts.app, parts.background, parts.view
    snapshot, cancel = view.snapshot, threading.Event()
    question = Confirmation(choice, estimate, view.home)

    def measure() -> tuple[Estimate, list[Line]]:
        plan = plans.plan(parts.context, choice.items, choice.among, cancel)
        short = plans.shortfalls(snapshot, plan.items, plan.estimate, None) if to_green else {}
        if to_green and not short:
            return plan.estimate, [[("This gets back to green.", OK)]]
        return plan.estimate, [[(line, WARN)] for line in purge_text.shortfall(short, "green")]

    def answered(agreed: bool | None) -> None:
        cancel.set()
        if agreed:
            purge(question.plan)
        elif agreed is False:
            plan = plans.saving_less(question.plan)
            dialog = TypedConfirmation("Delete without saving?", _left_out(plan), "Delete")
            app.push_screen(dialog, lambda typed: purge(plan) if typed else None)

    def purge(plan: Plan) -> None:
        progress = Progress(plan.items)

        def work() -> Report:
            approval = Approval(plan, Authority.PERSON, choice.age_limit)
            return apply.apply(parts.context, approval, progress.step, progress.stop)

        def ended() -> None:
            view.marks.drop_marks_by_hand(plan.items)
            parts.changed([item.path for item in plan.items])

        def finished(report: Report) -> None:
            progress.remove_from_stack()
            app.push_screen(ReportPage(parts, report))
            ended()

        def refused(reason: str) -> None:
            progress.remove_from_stack()
            app.push_screen(Page("The purge could not run", [[(reason, WARN)]]))
            ended()

        app.push_screen(progress)
        background.run(work, finished, refused, progress.stop)

    app.push_screen(question, answered)
    if not estimate:
        background.run(measure, lambda measured: None if cancel.is_set() else question.measured(*measured))
