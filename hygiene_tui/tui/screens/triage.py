"""The triage screen (`g`): what filled a disk, an action for each cause, and a plan to free enough."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from textual.widget import Widget

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import Cause, CauseKind, Measure
from hygiene_tui.core.paths import parent
from hygiene_tui.core.policy.decisions import loses_nothing
from hygiene_tui.core.report import Estimate, Outcome
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB
from hygiene_tui.engine import plans
from hygiene_tui.engine.plans import Choice
from hygiene_tui.features.triage import advice_text
from hygiene_tui.features.triage.advice import Advice, advise
from hygiene_tui.features.triage.advice_text import KeyAdvice
from hygiene_tui.features.triage.remedies import Remedy
from hygiene_tui.reports import purge_text, usage_text
from hygiene_tui.reports.lines import ACCENT, BAD, DIM, OK, PLAIN, STRONG, WARN, Line, joined, state_span
from hygiene_tui.tui.panes.activity import ListedProcess
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens import pointed_at, processes, purge
from hygiene_tui.tui.screens.dialogs import Dialog, Page
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.lines import Lines, Pager
from hygiene_tui.tui.widgets.table import Column, Table, TableLayout

_MOST_CAUSES = 6
_OUTDATED_AFTER = 15  # seconds, for the dry runs of a cause that has changed in size


@dataclass(frozen=True, slots=True)
class _CauseRow:
    cause: Cause
    advice: Advice | None = None  # None until its dry runs have ended

    @property
    def key(self) -> str:
        return f"{self.cause.kind} {self.cause.path}"

    @property
    def steps(self) -> list[KeyAdvice]:
        return advice_text.steps(self.cause, self.advice) if self.advice else []


@dataclass(frozen=True, slots=True)
class _GreenPlan:
    purge: Choice
    summary: str
    obstacles: Sequence[str]  # empty if it gets back to green


class Triage(Dialog[None]):
    """`explore` opens the explorer on a folder, starting at a path in it."""

    BINDINGS = [
        bind("x", "stop"),
        bind("D", "delete"),
        bind("e", "empty"),
        bind("g", "plan"),
        bind("y", "copy"),
        bind("c", "explore"),
    ]

    def __init__(self, parts: AppParts, explore: Callable[[str, str], None]) -> None:
        super().__init__("What filled the disk", classes="triage")
        self._parts, self._view, self._explore = parts, parts.view, explore
        volumes = parts.view.snapshot.volumes
        self._mount = next(volume.mount for volume in volumes if volume.free < volume.low)
        self._advised: dict[
            str, tuple[float, _CauseRow]
        ] = {}  # each row's last dry runs, and when they began
        self._plan: _GreenPlan | None = None
        self._planned_from: object = None
        self._is_advising = self._is_planning = self._plan_is_awaited = False
        self._table = Table(self._table_layout())
        self._heading_lines = Lines(self._draw_heading, "summary")
        self._plan_lines = Lines(self._draw_plan, "plan")
        self._detail = Pager(())

    def body(self) -> Iterable[Widget]:
        return self._heading_lines, self._table, self._detail, self._plan_lines

    def hints(self) -> Sequence[Hint]:
        row = self._table.current
        hints = [Hint(step.key, step.label) for step in row.steps] if row else []
        if self._plan:
            hints.append(Hint("g", "What is in the way" if self._plan.obstacles else "The plan"))
        hints.append(Hint("esc", "Close"))
        if row and row.cause.path:
            hints.append(Hint("c", "Explore"))
        return hints

    def on_mount(self) -> None:
        self._parts.monitor.catch_up()
        self._update()
        self.set_interval(0.25, self._update)

    def on_table_changed(self) -> None:
        self._update()

    def on_table_opened(self) -> None:
        row = self._table.current
        if row and row.advice and row.advice.purge:
            purge.confirm_and_purge(self._parts, row.advice.purge)
        elif not row or row.advice:  # until its dry runs end, Enter may yet mean the row's own purge
            self.action_plan()

    def action_plan(self) -> None:
        """Pressed before the plan is ready, it waits for it."""
        plan, self._plan_is_awaited = self._plan, self._plan is None
        if not plan:
            return

        def confirm(goes_on: bool | None) -> None:
            if goes_on and plan.purge.items:
                purge.confirm_and_purge(self._parts, plan.purge, to_green=True)

        if plan.obstacles:
            lines = ([(line, PLAIN)] for line in plan.obstacles)
            onward = "The plan" if plan.purge.items else ""
            self.app.push_screen(Page("A purge alone cannot reach green", lines, onward), confirm)
        else:
            confirm(True)

    def action_stop(self) -> None:
        if (row := self._row_to_act_on()) and row.advice and (found := row.advice.stoppable):
            listed = [ListedProcess(process.pid, process.name, process.id) for process in found]
            processes.ask_to_signal(self._parts, listed, row.cause.path, Outcome.STOPPED)

    def action_delete(self) -> None:
        if (row := self._row_to_act_on()) and row.cause.deletable:
            pointed_at.ask_to_delete(self._parts, row.cause.deletable)

    def action_empty(self) -> None:
        if (row := self._row_to_act_on()) and row.cause.kind is CauseKind.FILE:
            pointed_at.ask_to_empty(self._parts, row.cause.path)

    def action_copy(self) -> None:
        if (row := self._table.current) and row.advice and row.advice.remedy.command:
            self._parts.background.copy(row.advice.remedy.command)

    def action_explore(self) -> None:
        if (row := self._row_to_act_on()) and (path := row.cause.path):
            is_file = row.cause.kind in (CauseKind.FILE, CauseKind.DELETED)
            self._explore(parent(path) if is_file else path, path if is_file else "")

    def _row_to_act_on(self) -> _CauseRow | None:
        """The cursor stays on it from now on, since the next key is most often meant for it too."""
        self._plan_is_awaited = False
        self._table.follow_row()
        return self._table.current

    @property
    def _volume(self) -> Volume:
        volume = self._view.volume(self._mount)
        assert volume
        return volume

    def _update(self) -> None:
        if not self.is_active:
            return
        snapshot, volume = self._view.snapshot, self._volume
        if volume.free >= volume.low:
            self.dismiss()
            return
        usage = snapshot.usage_of(volume)
        rows = [_CauseRow(cause) for cause in usage_text.for_triage(usage, _MOST_CAUSES)] if usage else []
        rows = [replace(row, advice=self._advice_for(row)) for row in rows]
        self._table.show(rows)
        self._table.styles.height = max(2, len(rows) + 1)
        current = self._table.current
        self._detail.show(self._describe(current) if current else ())
        self._heading_lines.redraw()
        self._plan_lines.redraw()
        self.refresh_bindings()
        if current and (due := next(filter(self._is_due, [current, *rows]), None)):
            self._advise(due, snapshot)
        self._make_plan(snapshot)
        if self._plan_is_awaited:
            self.action_plan()

    def _advice_for(self, row: _CauseRow) -> Advice | None:
        """Return its last advice, unless we have changed something since."""
        began, advised = self._advised.get(row.key, (0, row))
        return advised.advice if began > self._view.changed_at else None

    def _is_due(self, row: _CauseRow) -> bool:
        """Whether its dry runs must be made, or made again."""
        if not row.advice:
            return True
        began, advised = self._advised[row.key]
        before, now = advised.cause, row.cause
        if before.processes != now.processes or before.worktrees != now.worktrees:
            return True
        if bool(before.rate) != bool(now.rate):  # it has started or stopped growing
            return True
        is_moving = (
            before.node.size != now.node.size or row.advice.writing.writers or row.advice.live_sessions
        )
        return bool(is_moving) and time.monotonic() - began > _OUTDATED_AFTER

    def _advise(self, row: _CauseRow, snapshot: Snapshot) -> None:
        usage, began = snapshot.usage_of(self._volume), time.monotonic()
        if self._is_advising or not usage:
            return

        def done(advice: Advice) -> None:
            self._advised[row.key], self._is_advising = (began, _CauseRow(row.cause, advice)), False
            self._update()

        self._is_advising = True
        self._parts.background.run(
            lambda: advise(self._parts.context, snapshot, usage.scan, row.cause),
            done,
            lambda reason: done(Advice(remedy=Remedy((reason,)))),
        )

    def _make_plan(self, snapshot: Snapshot) -> None:
        if self._view.is_settling:  # until the gauges are read again, a plan would delete too much
            self._plan = self._planned_from = None
            return
        inputs = (snapshot.found, [volume.free // MB for volume in snapshot.volumes], snapshot.progress)
        if self._is_planning or inputs == self._planned_from:
            return

        def done(plan: _GreenPlan) -> None:
            self._plan = plan if self._planned_from is inputs else None
            self._is_planning = False

        self._is_planning, self._planned_from = True, inputs
        self._parts.background.run(
            lambda: _plan(self._parts, snapshot),
            done,
            lambda reason: done(_GreenPlan(Choice((), ()), reason, ())),
        )

    def _draw_heading(self, width: int) -> Iterator[Line]:
        snapshot, volume = self._view.snapshot, self._volume
        short = (
            f"  {self._view.short(volume.name)} is {words.size(volume.low - volume.free)} short of green. "
        )
        line = [state_span(volume.level.upper()), (short, STRONG)]
        if usage := snapshot.usage_of(volume):
            line.append((usage_text.grew_by(usage, snapshot.now), PLAIN))
        if snapshot.is_rescanning or snapshot.progress:
            line.append((" Still scanning…" if usage else "Still scanning…", ACCENT))
        return text.wrap(line, width)

    def _draw_plan(self, width: int) -> Iterator[Line]:
        if not (plan := self._plan):
            return iter([[(f"{'g':<7}working out the plan…", DIM)]])
        is_safe = not plan.obstacles and all(map(loses_nothing, plan.purge.items))
        return text.wrap([(f"{'g':<7}", ACCENT), (plan.summary, OK if is_safe else WARN)], width)

    def _describe(self, row: _CauseRow) -> Iterator[Line]:
        cause, view = row.cause, self._view
        yield joined(
            [(usage_text.place(cause, view.home), STRONG), (usage_text.remarks(cause, view.now), DIM)]
        )
        if row.advice:
            yield from ([(line, DIM)] for line in advice_text.about_writers(row.advice, view.snapshot))
            for step in row.steps:
                yield [(f"{step.key:<7}", ACCENT), (step.sentence, BAD if step.is_for_good else PLAIN)]
            yield from ([(line, PLAIN)] for line in advice_text.notes(row.advice))

    def _table_layout(self) -> TableLayout[_CauseRow]:
        view = self._view

        def is_growth() -> bool:
            return all(row.cause.measure is Measure.GROWTH for row in self._table.rows)

        def amount(row: _CauseRow) -> Line:
            return [(usage_text.amount(row.cause), STRONG)]

        def where(row: _CauseRow) -> Line:
            cause = row.cause
            if cause.kind is CauseKind.WORKTREES:
                return [(usage_text.what(cause), PLAIN)]
            if not cause.path:
                return [("unexplained" if cause.kind is CauseKind.UNEXPLAINED else "containers", DIM)]
            note = " (the rest)" if cause.is_rest else ""
            if cause.kind is CauseKind.DELETED:
                note = " (deleted)"
            return [*view.path_line(cause.path), (note, DIM)]

        def actions(row: _CauseRow) -> Line:
            if not row.advice:
                return [("checking…", DIM)]
            line: Line = []
            for step in row.steps:
                line += [(" · " if line else "", DIM), (f"{step.key} ", ACCENT), (step.brief, PLAIN)]
            return line or [(advice_text.why_nothing(row.cause, row.advice), DIM)]

        return TableLayout(
            (
                Column("GREW", 9, amount, right=True, wanted=is_growth),
                Column("SIZE", 9, amount, right=True, wanted=lambda: not is_growth()),
                Column("WHERE", 24, where, grow=3, path=True),
                Column(
                    "WHO",
                    18,
                    lambda row: [(advice_text.who(row.cause, row.advice, view.snapshot), DIM)],
                    grow=2,
                    drop=1,
                ),
                Column("WHAT YOU CAN DO", 36, actions, grow=1),
            ),
            key=lambda row: row.key,
            empty=lambda: "Scanning for the cause…",
        )


def _plan(parts: AppParts, snapshot: Snapshot) -> _GreenPlan:
    """Plan with what the scan has confirmed so far."""
    confirmed = tuple(item for item in snapshot.found.items if item.path not in snapshot.remembered)
    snapshot = replace(snapshot, found=replace(snapshot.found, items=confirmed))
    chosen = Choice(plans.to_reach(parts.context, snapshot, None), confirmed)
    short = plans.shortfalls(snapshot, chosen.items, Estimate(up_to=True), None)
    obstacles = purge_text.out_of_reach(snapshot, chosen.items, short, "green", parts.view.home, by_keys=True)
    return _GreenPlan(chosen, advice_text.plan(chosen, sum(short.values()), snapshot), obstacles)
