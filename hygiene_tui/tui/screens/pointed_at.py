"""Delete one file or folder, or empty one log, after a typed confirmation."""

import os
import threading
from collections.abc import Callable
from functools import partial

from hygiene_tui.core import words
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.features.pointed_at import files, folders
from hygiene_tui.features.pointed_at.files import FileAction, FileDescription
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import Page, TypedConfirmation, while_waiting
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.text import BAD, DIM, PLAIN, WARN

_MOST_LISTED = 500
_OTHER_KEY = {
    FileAction.EMPTY: "Close this and press e to empty it.",
    FileAction.DELETE: "Close this and press D to delete it.",
}


def ask_to_empty(parts: AppParts, path: str, ended: Callable[[], object] = lambda: None) -> None:
    _ask(parts, path, FileAction.EMPTY, ended)


def ask_to_delete(parts: AppParts, path: str, ended: Callable[[], object] = lambda: None) -> None:
    """Whether it is a file or a folder is found off the screen's thread, as its disk may hang."""

    def ask(is_folder: bool) -> None:
        if is_folder:
            _ask_about_folder(parts, path, ended)
        else:
            _ask(parts, path, FileAction.DELETE, ended)

    parts.background.run(lambda: os.path.isdir(path) and not os.path.islink(path), ask)


def _done(parts: AppParts, path: str, ended: Callable[[], object], report: Report) -> None:
    worked = report.having(Outcome.EMPTIED) or report.having(Outcome.DELETED)
    parts.background.tell(files.outcome(report, parts.view.home), trouble=not worked)
    parts.changed([path])
    if worked:
        ended()


def _ask_about_folder(parts: AppParts, path: str, ended: Callable[[], object]) -> None:
    def show(it: folders.FolderOffer) -> None:
        lines = text.fields(folders.facts(it, parts.context.clock()))
        if it.refusal:
            parts.app.push_screen(
                Page("This folder stays", [*lines, [], [(f"Refused: {it.refusal}.", WARN)]])
            )
            return
        lines += [[(folders.consequence(it), BAD if it.item.saving.lost else PLAIN)]]
        lines += [*([(f"Careful: {warning}.", WARN)] for warning in it.warnings), []]
        for entry in it.entries[:_MOST_LISTED]:
            lines.append(
                [
                    (f"{words.size(entry.size or 0):>9}  ", DIM),
                    (name_of(entry.path) + "/" * entry.is_folder, PLAIN),
                ]
            )
        if unlisted := len(it.entries[_MOST_LISTED:]):
            lines.append([(f"and {unlisted:,} more", DIM)])

        def answered(agreed: bool | None) -> None:
            if agreed:
                work = partial(folders.carry_out, parts.context, it)
                while_waiting(parts, "Deleting", work, partial(_done, parts, path, ended), changes=True)

        parts.app.push_screen(TypedConfirmation("Delete this folder for good?", lines, "Delete"), answered)

    while_waiting(parts, "Reading the folder", lambda: folders.describe(parts.context, path), show)


def _ask(parts: AppParts, path: str, action: FileAction, ended: Callable[[], object]) -> None:
    context, background, screen = parts.context, parts.background, parts.app.screen

    done = partial(_done, parts, path, ended)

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
