"""Delete one file, or empty one log, after a typed confirmation."""

import threading
from collections.abc import Callable

from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.features.one_file import files
from hygiene_tui.features.one_file.files import FileAction, FileDescription
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import Page, TypedConfirmation
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.text import DIM, WARN

_OTHER_KEY = {
    FileAction.EMPTY: "Close this and press e to empty it.",
    FileAction.DELETE: "Close this and press D to delete it.",
}


def ask_to_empty(parts: AppParts, path: str, ended: Callable[[], object] = lambda: None) -> None:
    _ask(parts, path, FileAction.EMPTY, ended)


def ask_to_delete(parts: AppParts, path: str, ended: Callable[[], object] = lambda: None) -> None:
    _ask(parts, path, FileAction.DELETE, ended)


def _ask(parts: AppParts, path: str, action: FileAction, ended: Callable[[], object]) -> None:
    context, background, screen = parts.context, parts.background, parts.app.screen

    def done(report: Report) -> None:
        worked = report.having(Outcome.EMPTIED) or report.having(Outcome.DELETED)
        background.tell(files.outcome(report), trouble=not worked)
        parts.changed([path])
        ended()

    def show(it: FileDescription) -> None:
        offer = it.offer(action)
        lines = [
            *text.fields(files.facts(it, context.clock())),
            [],
            [(files.consequence(it, offer), WARN)],
        ]
        if offer.refusal:
            lines += ([(_OTHER_KEY[other.action], DIM)] for other in it.offers)
            parts.app.push_screen(Page("This file stays", lines))
            return

        def answered(agreed: bool | None) -> None:
            if agreed:
                background.run(lambda: files.carry_out(context, offer), done, stop=threading.Event())

        title = "Empty this log?" if action is FileAction.EMPTY else "Delete this file for good?"
        parts.app.push_screen(TypedConfirmation(title, lines, action.capitalize()), answered)

    background.run(lambda: files.describe(context, path), lambda it: show(it) if screen.is_active else None)
