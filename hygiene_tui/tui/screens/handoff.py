"""Each project's last handoff, and running its checks."""

from typing import NamedTuple

from hygiene_tui.core import words
from hygiene_tui.harness.handoff import checks, report
from hygiene_tui.harness.handoff.project import FILE, ProjectSettings, load_project
from hygiene_tui.harness.handoff.results import Handoff, HandoffRecord
from hygiene_tui.reports.lines import ACCENT, DIM, PLAIN, STRONG, Line
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Picker, WaitingPage
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.table import Column, TableLayout


class _HandoffRow(NamedTuple):
    folder: str
    last: HandoffRecord | None


class Handoffs:
    def __init__(self, parts: AppParts) -> None:
        self._app, self._context = parts.app, parts.context
        self._background, self._view = parts.background, parts.view
        self._picker = Picker(
            "Handoff: each project's last result", self._table_layout(), (), "Run the checks", self._ask
        )

    def open(self, near: str) -> None:
        """`near` is the path under the dashboard's cursor."""
        self._app.push_screen(self._picker)
        self._load(near)

    def _load(self, near: str) -> None:
        checkouts = [git.path for task in self._view.snapshot.found.tasks for git in task.checkouts]

        def show(found: dict[str, HandoffRecord | None]) -> None:
            projects = [_HandoffRow(folder, last) for folder, last in found.items()]
            projects.sort(key=lambda project: (-project.last.time if project.last else 0, project.folder))
            self._picker.table.show(projects)
            self._picker.table.go_to(near)

        self._background.run(lambda: checks.last_results(self._context, checkouts), show)

    def _table_layout(self) -> TableLayout[_HandoffRow]:
        def name(project: _HandoffRow) -> Line:
            return text.path_line(self._view.short(project.folder))

        def ago(project: _HandoffRow) -> Line:
            return [(words.span(self._view.now - project.last.time) if project.last else "", DIM)]

        def result(project: _HandoffRow) -> Line:
            return report.verdict_line(project.last) if project.last else [("never run", DIM)]

        return TableLayout(
            (
                Column("PROJECT", 24, name, grow=1, path=True),
                Column("AGO", 6, ago, right=True),
                Column("LAST RESULT", 34, result, grow=1),
            ),
            key=lambda project: project.folder,
            empty=lambda: (
                "No projects in the roots. `hygiene handoff DIR` checks one, and it then shows here."
            ),
        )

    def _ask(self, row: _HandoffRow) -> None:
        """The commands come from a file that an agent may have written, so a person reads them first."""
        folder = row.folder

        def ask(project: ProjectSettings) -> None:
            if not project.commands:
                self._run(folder, project)
                return
            lines: list[Line] = [
                [(f"{name:<9}", DIM), (command, STRONG)] for name, command in project.commands.items()
            ]
            summary = [[(f"From {folder}/{FILE}. They run as you, in that folder.", PLAIN)]]
            question = ConfirmDialog("Run this project's commands?", lambda: summary, lines, "Run")
            question.ask(self._app, lambda: self._run(folder, project))

        self._background.run(lambda: load_project(folder), ask)

    def _run(self, folder: str, project: ProjectSettings) -> None:
        page = WaitingPage(f"Handoff: {self._view.short(folder)}")
        self._app.push_screen(page)

        def step(name: str) -> None:
            self._background.later(page.pager.show, [[(f"Checking {name}… Esc stops.", ACCENT)]])

        def done(result: Handoff) -> None:
            page.pager.show(report.lines(result))
            self._load(folder)

        self._background.run(
            lambda: checks.run_handoff(self._context, folder, project, step, page.stop),
            done,
            page.fail,
            page.stop,
        )
