"""Shelve a worktree that holds work, and drop a shelf."""

import threading
from collections.abc import Callable

from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.core.saving import Shelf
from hygiene_tui.features.shelf import shelf_text, shelving
from hygiene_tui.features.shelf.shelving import ShelvePreview
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Page, TypedConfirmation, while_waiting
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.text import DIM, OK, PLAIN, WARN


def ask_to_shelve(parts: AppParts, path: str) -> None:
    app, context = parts.app, parts.context

    def ask(preview: ShelvePreview) -> None:
        if preview.refusal:
            app.push_screen(Page("This worktree stays", [[(path, PLAIN)], [(preview.refusal, WARN)]]))
            return
        summary = [[("Its work is saved and verified first. Then the worktree is removed.", PLAIN)]]
        facts = text.fields(shelf_text.facts(preview))
        ConfirmDialog("Shelve this worktree?", lambda: summary, facts, "Shelve").ask(
            app, lambda: shelve(preview)
        )

    def shelve(preview: ShelvePreview) -> None:
        while_waiting(parts, "Shelving", lambda: shelving.shelve(context, preview), shelved, changes=True)

    def shelved(report: Report) -> None:
        parts.changed([path])
        went = bool(report.having(Outcome.DELETED))
        lines = [[(shelf_text.outcome(report), OK if went else WARN)]]
        lines += [[("R lists the shelves, and restores one.", DIM)]] if report.results[0].shelf else []
        app.push_screen(Page("Shelved" if went else "This worktree stays", lines))

    while_waiting(parts, "Reading the worktree", lambda: shelving.preview(context, path), ask)


def ask_to_drop(parts: AppParts, shelf: Shelf, dropped: Callable[[], object]) -> None:
    def answered(agreed: bool | None) -> None:
        if agreed:
            parts.background.run(
                lambda: shelving.drop(parts.context, shelf), lambda _: dropped(), stop=threading.Event()
            )

    lines = [[(shelf_text.drop_question(shelf), PLAIN)], [("Work that is only there is lost.", WARN)]]
    parts.app.push_screen(TypedConfirmation("Drop this shelf?", lines, "Drop"), answered)
