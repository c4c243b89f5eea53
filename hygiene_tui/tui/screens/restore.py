"""Shelve a worktree, bring something back, and drop a shelf."""

import threading
from collections.abc import Callable
from functools import partial

from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.core.saving import Shelf
from hygiene_tui.features.restore import restore_text, restoring
from hygiene_tui.features.restore.removals import Removal
from hygiene_tui.features.restore.restoring import Restored, RestorePreview
from hygiene_tui.features.shelf import shelf_text, shelving
from hygiene_tui.features.shelf.shelving import ShelvePreview
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Page, TypedConfirmation, while_waiting
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.text import DIM, OK, PLAIN, WARN


def ask_to_restore(parts: AppParts, removal: Removal, ended: Callable[[], object]) -> None:
    """No recipe runs before a dialog has shown its commands, and the person has chosen to rebuild."""
    app, context = parts.app, parts.context

    def read() -> tuple[RestorePreview, RestorePreview]:
        plain = restoring.preview(context, removal)
        return plain, restoring.preview(context, removal, rebuild=True) if removal.record.recipes else plain

    def ask(previews: tuple[RestorePreview, RestorePreview]) -> None:
        plain, full = previews
        facts = text.fields(restore_text.facts(full if full.acts else plain))
        if full.rebuilds:
            summary = [[("Rebuild runs the commands below, then puts the saved files back.", PLAIN)]]
            instead = "Without rebuilding" if plain.acts else ""
            app.push_screen(
                ConfirmDialog("Restore this?", lambda: summary, facts, "Rebuild", instead), restore
            )
        elif plain.acts:
            summary = [[("It is made again at the same path. No file of yours is lost.", PLAIN)]]
            ConfirmDialog("Restore this?", lambda: summary, facts, "Restore").ask(app, lambda: restore(False))
        elif plain.refusal:
            app.push_screen(Page("It cannot be restored", [[(plain.refusal, WARN)], [], *facts]))
        else:
            app.push_screen(Page("How to get it back", [*facts, [], [("This is not run for you.", DIM)]]))

    def restore(rebuild: bool | None) -> None:
        if rebuild is not None:
            work = partial(restoring.restore, context, removal, rebuild)
            while_waiting(parts, "Rebuilding" if rebuild else "Restoring", work, restored, changes=True)

    def restored(it: Restored) -> None:
        parts.monitor.rescan()
        ended()
        notes = (*it.notes, *(["its shelf stays until you drop it"] if removal.shelf else ()))
        app.push_screen(
            Page("Restored", [[(restore_text.outcome(it), OK)], *([(note, DIM)] for note in notes)])
        )

    while_waiting(parts, "Reading the journal", read, ask)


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
