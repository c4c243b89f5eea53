"""Shelve a worktree, list what can come back, bring one back, and drop a shelf."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from hygiene_tui.core import words
from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.core.saving import Shelf
from hygiene_tui.features.purge import purge_text
from hygiene_tui.features.restore import restore_text, restoring
from hygiene_tui.features.restore.removals import Removal
from hygiene_tui.features.restore.restoring import Restored, RestorePreview
from hygiene_tui.features.shelf import shelf_text, shelving
from hygiene_tui.features.shelf.shelving import ShelvePreview
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Page, Picker, TypedConfirmation, while_waiting
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.table import Column, TableLayout
from hygiene_tui.tui.widgets.text import DIM, OK, PLAIN, STRONG, WARN, Line


class RestoreList(Picker[Removal]):
    """Everything that can come back, or only what one purge removed."""

    BINDINGS = [bind("D", "drop")]

    def __init__(self, parts: AppParts, of_purge: Report | None = None) -> None:
        super().__init__("What can come back", self._table_layout(parts), (), "Restore", self._restore)
        self._parts, self._of_purge, self._if_empty = parts, of_purge, "Reading…"

    def hints(self) -> Sequence[Hint]:
        row = self.table.current
        verb = (
            [Hint("enter", "Restore" if row.is_restorable or row.record.recipes else "Show how")]
            if row
            else []
        )
        return [*verb, *([Hint("D", "Drop the shelf")] if row and row.shelf else ()), Hint("esc", "Close")]

    def on_mount(self) -> None:
        self._load()

    def action_drop(self) -> None:
        if (row := self.table.current) and row.shelf:
            ask_to_drop(self._parts, row.shelf, self._load)

    def _restore(self, removal: Removal) -> None:
        ask_to_restore(self._parts, removal, self._load)

    def _load(self) -> None:
        context, purge = self._parts.context, self._of_purge

        def read() -> list[Removal]:
            for problem in shelving.list_shelves(context).problems:
                self._parts.background.tell(problem, trouble=True)
            found = [it for it in restoring.restorable(context) if not purge or it.time == purge.started]
            return sorted(
                found, key=lambda it: (not (it.shelf and it.shelf.whole), not it.record.commit, not it.shelf)
            )

        def show(found: list[Removal]) -> None:
            self._if_empty = "Nothing here is waiting to come back."
            self.table.show(found)
            self.refresh_bindings()

        self._parts.background.run(read, show)

    def _table_layout(self, parts: AppParts) -> TableLayout[Removal]:
        def shelf_size(it: Removal) -> Line:
            return [(words.size(it.shelf.size), STRONG)] if it.shelf else []

        return TableLayout(
            (
                Column("REMOVED", 16, lambda it: [(purge_text.when(it.time), DIM)], drop=1),
                Column("PATH", 30, lambda it: text.path_line(parts.view.short(it.path)), grow=1, path=True),
                Column("SHELF", 8, shelf_size, right=True),
                Column("WAY BACK", 22, lambda it: [(restore_text.source(it), DIM)], grow=1),
            ),
            key=lambda it: f"{it.time} {it.record.shelf} {it.path}",
            empty=lambda: self._if_empty,
        )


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
