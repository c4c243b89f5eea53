"""Shelve a worktree, bring something back, and drop a shelf."""

import threading
from collections.abc import Callable
from functools import partial

from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.core.saving import Shelf
from hygiene_tui.features import shelving
from hygiene_tui.features.restore import restore_plan, restore_text, restoring
from hygiene_tui.features.restore.removals import RestoreSelection
from hygiene_tui.features.restore.restore_plan import RestorePreview
from hygiene_tui.features.restore.restoring import Restored
from hygiene_tui.features.shelving import ShelvePreview
from hygiene_tui.reports.lines import ACCENT, DIM, OK, PLAIN, WARN, fields
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Page, TypedConfirmation, while_waiting


class _RestoreProgress(Page):
    """The steps of a restore. It stays until the work has ended, which Esc asks for."""

    def __init__(self, title: str) -> None:
        super().__init__(title, [[("Working… Esc stops.", ACCENT)]])
        self.stop, self._step = threading.Event(), ""

    def show(self, line: str) -> None:
        is_command = line.startswith("$ ")
        if not is_command:
            self._step = line
        state = "Stopping…" if self.stop.is_set() else "Working… Esc stops."
        self.pager.show([[(state, ACCENT)], [(self._step, PLAIN)], [(line if is_command else "", DIM)]])

    def action_close(self) -> None:
        self.stop.set()
        self.show(self._step)


def ask_to_restore(
    parts: AppParts, select: Callable[[], RestoreSelection], ended: Callable[[], object]
) -> None:
    """No recipe runs before a dialog has shown its commands, and the person has chosen to rebuild."""
    app, context = parts.app, parts.context

    def read() -> tuple[RestorePreview, RestorePreview]:
        selection = select()
        return restore_plan.preview(context, selection), restore_plan.preview(
            context, selection, rebuild=True
        )

    def ask(previews: tuple[RestorePreview, RestorePreview]) -> None:
        plain, full = previews
        facts = fields(restore_text.facts(full if full.acts else plain))

        def answered(rebuild: bool | None) -> None:
            if rebuild is not None:
                _restore(parts, full if rebuild else plain, ended)

        if full.rebuilds:
            summary = [[("Rebuild runs the commands below, then puts the saved files back.", PLAIN)]]
            instead = "Without rebuilding" if plain.acts else ""
            app.push_screen(
                ConfirmDialog("Restore this?", lambda: summary, facts, "Rebuild", instead), answered
            )
        elif plain.acts:
            summary = [[("It is made again at the same path. No file of yours is lost.", PLAIN)]]
            ConfirmDialog("Restore this?", lambda: summary, facts, "Restore").ask(
                app, lambda: answered(False)
            )
        elif plain.refusal:
            app.push_screen(Page("It cannot be restored", [[(plain.refusal, WARN)], [], *facts]))
        else:
            app.push_screen(Page("How to get it back", [*facts, [], [("This is not run for you.", DIM)]]))

    while_waiting(parts, "Reading the journal", read, ask)


def _restore(parts: AppParts, preview: RestorePreview, ended: Callable[[], object]) -> None:
    title = "Rebuilding" if preview.rebuilds else "Restoring"
    progress = _RestoreProgress(title)

    def work() -> Restored:
        tell = partial(parts.background.later, progress.show)
        return restoring.restore(
            parts.context, preview.selection, preview.rebuilds, tell, progress.stop.is_set
        )

    def failed(reason: str) -> None:
        progress.remove_from_stack()
        parts.app.push_screen(Page(f"{title} failed", [[(reason, WARN)]]))

    def done(restored: Restored) -> None:
        progress.remove_from_stack()
        parts.monitor.rescan()
        ended()
        notes = list(restored.notes)
        if any(step.removal.shelf for step in preview.steps):
            notes.append("its shelf stays until you drop it")
        is_whole = restored.is_compared and not (restored.differences or restored.is_partial)
        outcome = (restore_text.outcome(restored), WARN if restored.differences else OK)
        lines = [[outcome], *([(note, DIM)] for note in notes)]
        parts.app.push_screen(Page("Restored" if is_whole else "What came back", lines))

    parts.app.push_screen(progress)
    parts.background.run(work, done, failed, progress.stop)


def ask_to_shelve(parts: AppParts, path: str) -> None:
    app, context = parts.app, parts.context

    def ask(preview: ShelvePreview) -> None:
        if preview.refusal:
            app.push_screen(Page("This worktree stays", [[(path, PLAIN)], [(preview.refusal, WARN)]]))
            return
        summary = [[("Its work is saved and verified first. Then the worktree is removed.", PLAIN)]]
        facts = fields(shelving.facts(preview))
        ConfirmDialog("Shelve this worktree?", lambda: summary, facts, "Shelve").ask(
            app, lambda: shelve(preview)
        )

    def shelve(preview: ShelvePreview) -> None:
        while_waiting(parts, "Shelving", lambda: shelving.shelve(context, preview), shelved, changes=True)

    def shelved(report: Report) -> None:
        parts.changed([path])
        went = bool(report.having(Outcome.DELETED))
        lines = [[(shelving.outcome(report), OK if went else WARN)]]
        if report.results[0].shelf:
            lines.append([("R lists the shelves, and restores one.", DIM)])
        app.push_screen(Page("Shelved" if went else "This worktree stays", lines))

    while_waiting(parts, "Reading the worktree", lambda: shelving.preview(context, path), ask)


def ask_to_drop(parts: AppParts, shelf: Shelf, dropped: Callable[[], object]) -> None:
    def answered(agreed: bool | None) -> None:
        if agreed:
            parts.background.run(
                lambda: shelving.drop(parts.context, shelf), lambda _: dropped(), stop=threading.Event()
            )

    lines = [[(shelving.drop_question(shelf), PLAIN)], [("Work that is only there is lost.", WARN)]]
    parts.app.push_screen(TypedConfirmation("Drop this shelf?", lines, "Drop"), answered)
