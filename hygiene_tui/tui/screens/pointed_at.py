"""Delete a file, a folder or the marked files, or empty one log, after a typed confirmation."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from hygiene_tui.core import words
from hygiene_tui.core.paths import inner, name_of
from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.features.pointed_at import files, offers
from hygiene_tui.features.pointed_at.files import FileDescription
from hygiene_tui.features.pointed_at.judgement import Offer
from hygiene_tui.reports.lines import BAD, DIM, PLAIN, STRONG, WARN, Line, fields
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import Page, TypedConfirmation, while_waiting

_MOST_LISTED = 500
_Ended = Callable[[], object]  # called once something has gone


def ask_to_delete(parts: AppParts, path: str, ended: _Ended = lambda: None) -> None:
    def read() -> tuple[Offer, bool]:
        offer = offers.preview(parts.context, path)
        is_refused_file = bool(offer.refusal) and offers.noun(offer) == "file"
        return offer, is_refused_file and not files.describe(parts.context, path).empty.refusal

    def show(offer: Offer, can_be_emptied: bool) -> None:
        lines = fields(offers.facts(offer, parts.context.clock()))
        if scope := offers.scope(offer):
            lines.append([(scope, WARN)])
        if offer.refusal:
            lines += [[], [(f"Refused: {offer.refusal}.", WARN)], *_staying(offer)]
            if can_be_emptied:
                lines.append([("Close this and press e to empty it.", DIM)])
            parts.app.push_screen(Page(offers.title(offer), lines))
        else:
            lines += [*_consequences([offer]), *_staying(offer), *_going(offer)]
            _confirm(parts, offers.title(offer), lines, [offer], ended)

    while_waiting(parts, "Reading it", read, lambda found: show(*found))


def ask_to_delete_all(parts: AppParts, paths: Collection[str], ended: _Ended) -> None:
    def show(found: list[Offer]) -> None:
        going = [offer for offer in found if not offer.refusal]
        refused = [(name_of(offer.path), offer.refusal) for offer in found if offer.refusal]
        staying = [_reason_line(name, why) for name, why in refused]
        if not going:
            parts.app.push_screen(Page("The marked files stay", _capped(staying)))
            return
        rows = [_size_line(offer.item.size, _with_members(offer, parts)) for offer in going]
        lines = [*_consequences(going), *_section("Stays", staying), *_section("Goes", rows)]
        _confirm(parts, f"Delete {words.count(len(going), 'marked item')} for good?", lines, going, ended)

    while_waiting(parts, "Reading the files", partial(offers.preview_all, parts.context, paths), show)


def ask_to_empty(parts: AppParts, path: str, ended: _Ended = lambda: None) -> None:
    context, background, screen = parts.context, parts.background, parts.app.screen

    def read() -> tuple[FileDescription, bool]:
        file = files.describe(context, path)
        return file, bool(file.empty.refusal) and not offers.preview(context, path).refusal

    def show(file: FileDescription, can_be_deleted: bool) -> None:
        if not screen.is_active:
            return
        lines = [*fields(files.facts(file, context.clock())), [], [(files.consequence(file), WARN)]]
        if file.empty.refusal:
            if can_be_deleted:
                lines.append([("Close this and press D to delete it.", DIM)])
            parts.app.push_screen(Page("This file stays", lines))
            return

        def answered(agreed: bool | None) -> None:
            if agreed:
                work = partial(files.empty, context, file.empty)
                background.run(work, partial(_done, parts, ended), stop=threading.Event())

        parts.app.push_screen(TypedConfirmation("Empty this log?", lines, "Empty"), answered)

    background.run(read, lambda found: show(*found))


def _confirm(parts: AppParts, title: str, lines: list[Line], going: Sequence[Offer], ended: _Ended) -> None:
    def answered(agreed: bool | None) -> None:
        if agreed:
            work = partial(offers.carry_out, parts.context, *going)
            while_waiting(parts, "Deleting", work, partial(_done, parts, ended), changes=True)

    parts.app.push_screen(TypedConfirmation(title, lines, "Delete"), answered)


def _done(parts: AppParts, ended: _Ended, report: Report) -> None:
    worked = report.having(Outcome.EMPTIED) or report.having(Outcome.DELETED)
    parts.background.tell(offers.outcome(report, parts.view.home), trouble=len(worked) < len(report.results))
    parts.changed([result.path for result in report.results])
    if worked:
        ended()


def _consequences(going: Sequence[Offer]) -> Iterator[Line]:
    yield [(offers.consequence(going), BAD if any(offer.lost for offer in going) else PLAIN)]
    for offer in going:
        about = f"{name_of(offer.path)}: " if len(going) > 1 else ""
        yield from ([(f"Careful: {about}{warning}.", WARN)] for warning in offer.warnings)


def _staying(offer: Offer) -> list[Line]:
    return _section("Stays", [_reason_line(inner(path, offer.path), why) for path, why in offer.stays])


def _going(offer: Offer) -> list[Line]:
    rows = [
        _size_line(part.size, inner(part.path, offer.path) + ("/" if part.is_folder else ""))
        for part in offers.listing(offer)
    ]
    return _section("Goes", rows)


def _section(heading: str, rows: list[Line]) -> list[Line]:
    return [[], [(heading, STRONG)], *_capped(rows)] if rows else []


def _capped(rows: list[Line]) -> list[Line]:
    if len(rows) <= _MOST_LISTED:
        return rows
    return [*rows[:_MOST_LISTED], [(f"  and {len(rows) - _MOST_LISTED:,} more", DIM)]]


def _reason_line(name: str, why: str) -> Line:
    return [(f"  {name}", PLAIN), (f": {why}", DIM)]


def _size_line(size: int, name: str) -> Line:
    return [(f"{words.size(size):>9}  ", DIM), (name, PLAIN)]


def _with_members(offer: Offer, parts: AppParts) -> str:
    """Return its path, and what goes with it that nobody marked."""
    name = parts.view.short(offer.path)
    if offers.scope(offer):
        name += f", the whole {offers.noun(offer)}"
    members = [name_of(path) for path in offer.item.members]
    return f"{name}, with {words.some(members)}" if members else name
