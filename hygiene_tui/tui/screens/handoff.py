"""Each project's last handoff, and running its checks."""

from hygiene_tui.core import words
from hygiene_tui.harness.handoff import checks, handoff_text
from hygiene_tui.harness.handoff.project_file import FILE, ProjectSettings, load_project
from hygiene_tui.harness.handoff.results import Handoff, HandoffRecord
from hygiene_tui.reports.lines import ACCENT, DIM, PLAIN, STRONG, Line
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Picker, WaitingPage
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.table import Column, TableLayout

_Row = tuple[str, HandoffRecord | None]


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
            self._picker.table.show(
                sorted(found.items(), key=lambda row: (-row[1].time if row[1] else 0, row[0]))
            )
            self._picker.table.go_to(near)

        self._background.run(lambda: checks.last_results(self._context, checkouts), show)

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
                    lambda row: (
                        text.result_line(handoff_text.verdict(row[1])) if row[1] else [("never run", DIM)]
                    ),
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
            page.pager.show(map(text.result_line, handoff_text.lines(result)))
            self._load(folder)

        self._background.run(
            lambda: checks.run_handoff(self._context, folder, project, step, page.stop),
            done,
            page.fail,
            page.stop,
        )
