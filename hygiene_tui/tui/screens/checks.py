"""The handoff and the audit, and stopping an abandoned run."""

import threading
from collections.abc import Callable
from typing import Any

from textual.app import App

from hygiene_tui.core import words
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.engine.context import Context
from hygiene_tui.features.audit import audit_text, gather
from hygiene_tui.features.handoff import checks, handoff_text
from hygiene_tui.features.handoff.project_file import FILE, Project
from hygiene_tui.features.handoff.results import Handoff, HandoffRecord
from hygiene_tui.features.runs import jobs
from hygiene_tui.tui.background import Background
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Page, Picker
from hygiene_tui.tui.view_model import ViewState
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.table import Column, TableLayout
from hygiene_tui.tui.widgets.text import ACCENT, DIM, PLAIN, STRONG, WARN, Line

_Row = tuple[str, HandoffRecord | None]


class Handoffs:
    def __init__(self, app: App[Any], context: Context, background: Background, view: ViewState) -> None:
        self._app, self._engine_context, self._background, self._view = app, context, background, view
        self._picker = Picker(
            "Handoff: each project's last result", self._table_layout(), (), "Run the checks", self._ask
        )

    def open(self, near: str) -> None:
        """`near` is the path under the dashboard's cursor."""
        self._app.push_screen(self._picker)
        self._load(near)

    def _load(self, near: str) -> None:
        checkouts = [git.path for task in self._view.model.tasks for git in task.checkouts]

        def show(found: dict[str, HandoffRecord | None]) -> None:
            self._picker.table.show(
                sorted(found.items(), key=lambda row: (-row[1].time if row[1] else 0, row[0]))
            )
            self._picker.table.go_to(near)

        self._background.run(lambda: checks.last_results(self._engine_context, checkouts), show)

    def _table_layout(self) -> TableLayout[_Row]:
        view = self._view
        return TableLayout(
            (
                Column("PROJECT", 24, lambda row: text.path_line(view.short(row[0])), grow=1, path=True),
                Column(
                    "AGO",
                    6,
                    lambda row: [(words.span(view.now - row[1].time) if row[1] else "", DIM)],
                    right=True,
                ),
                Column(
                    "LAST RESULT",
                    34,
                    lambda row: text.toned(handoff_text.verdict(row[1])) if row[1] else [("never run", DIM)],
                    grow=1,
                ),
            ),
            key=lambda row: row[0],
            empty=lambda: (
                "No projects in the roots. `hygiene handoff DIR` checks one, and it then shows here."
            ),
        )

    def _ask(self, row: _Row) -> None:
        """The commands come from a file that an agent may have written, so a person reads them first."""
        folder = row[0]

        def ask(project: Project) -> None:
            if not project.commands:
                self._run(folder, project)
                return
            lines: list[Line] = [
                [(f"{name:<9}", DIM), (command, STRONG)] for name, command in project.commands.items()
            ]
            summary = [[(f"From {folder}/{FILE}. They run as you, in that folder.", PLAIN)]]
            question = ConfirmDialog("Run this project's commands?", lambda: summary, lines, "Run")
            self._app.push_screen(question, lambda agreed: self._run(folder, project) if agreed else None)

        self._background.run(lambda: checks.read_project(folder), ask)

    def _run(self, folder: str, project: Project) -> None:
        page, stop = _waiting(self._app, f"Handoff: {self._view.short(folder)}")

        def step(name: str) -> None:
            self._background.later(page.pager.show, [[(f"Checking {name}… Esc stops.", ACCENT)]])

        def done(result: Handoff) -> None:
            page.pager.show(map(text.toned, handoff_text.lines(result)))
            self._load(folder)

        self._background.run(
            lambda: checks.run_handoff(self._engine_context, folder, project, step, stop),
            done,
            _failing(page),
            stop,
        )


def _waiting(app: App[Any], title: str) -> tuple[Page, threading.Event]:
    page, stop = Page(title, [[("Working… Esc stops.", ACCENT)]]), threading.Event()
    app.push_screen(page, lambda _: stop.set())
    return page, stop


def _failing(page: Page) -> Callable[[str], None]:
    return lambda reason: page.pager.show([[(reason, WARN)]])


def show_audit(app: App[Any], context: Context, background: Background) -> None:
    page, stop = _waiting(app, "Audit")
    background.run(
        lambda: list(audit_text.lines(gather.audit(context, None, stop), context.scope.places.home)),
        lambda lines: page.pager.show([[(lines[0], STRONG)], *map(text.toned, lines[1:])]),
        _failing(page),
    )


def stop_session(
    app: App[Any], context: Context, background: Background, session: Session, ended: Callable[[], None]
) -> None:
    run, members = session.run, session.members
    if not run or session.state not in ("abandoned", "kept"):
        background.tell(
            "Only an abandoned run's processes can be stopped: we hold a record that they are ours."
        )
        return
    if not members:
        background.tell("It has no processes left. Its scratch is in the purge preview.")
        return

    def done(counts: tuple[int, int]) -> None:
        stopped, left = counts
        background.tell(
            f"Stopped {words.count(stopped, 'process', 'processes')}"
            + (f"; {left} would not end." if left else "."),
            bool(left),
        )
        ended()

    def answered(agreed: bool | None) -> None:
        if agreed:
            background.run(lambda: jobs.stop_abandoned(context, run, [member.id for member in members]), done)

    summary = [
        [
            ("Left by ", PLAIN),
            (session.name, STRONG),
            (". They are asked to end, then killed after 3 s.", PLAIN),
        ]
    ]
    lines: list[Line] = [[(f"{member.id.pid:>8}  ", DIM), (member.name, PLAIN)] for member in members]
    app.push_screen(
        ConfirmDialog(
            f"Stop {words.count(len(members), 'process', 'processes')}?", lambda: summary, lines, "Stop"
        ),
        answered,
    )
