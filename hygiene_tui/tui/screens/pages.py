"""The pages that only tell: the help and the audit."""

from collections.abc import Iterator

from hygiene_tui.features.audit import gather
from hygiene_tui.tui import keys
from hygiene_tui.tui.cursor import Cursor
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import WaitingPage
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.text import ACCENT, DIM, OK, PLAIN, STRONG, WARN, Line

_MOVING = (
    ("↑↓ j k", "Move the cursor; the mouse works too"),
    ("tab 1-5", "Change pane"),
    ("ctrl+p", "The command palette"),
)
_SIGNS = (
    ("■ □", "Scratch, and what stays"),
    ("DB", "A database copy"),
    ("~1GB", "The last known size, until the scan reaches it"),
    ("+ ~ ? !", "Staged, modified, untracked, hidden from git status"),
    ("FREES", "What comes back if this row alone goes, when that is less than its size"),
)


def help_lines(cursor: Cursor) -> Iterator[Line]:
    """Yield the page. Actions that do not apply to this row are dim."""
    yield [("purge   ", OK), ("Owned, rebuildable, idle and expired. Marked for you.", PLAIN)]
    yield [("review  ", WARN), ("Probably scratch, but you decide. Never deleted unattended.", PLAIN)]
    yield [("keep    ", DIM), ("Evidence, dirty, in use, protected or unknown. Never purged.", PLAIN)]
    for title, actions in keys.SECTIONS.items():
        yield from ([], [(title, STRONG)])
        for action in actions:
            key_tone, tone = (ACCENT, PLAIN) if action.applies(cursor) else (DIM, DIM)
            yield [(f"  {action.shown_key:<9}", key_tone), (action.meaning, tone)]
    for title, pairs in (("Move", _MOVING), ("Signs", _SIGNS)):
        yield from ([], [(title, STRONG)])
        yield from ([(f"  {sign:<9}", ACCENT), (meaning, PLAIN)] for sign, meaning in pairs)


def show_audit(parts: AppParts) -> None:
    page, context = WaitingPage("Audit"), parts.context
    parts.app.push_screen(page)
    parts.background.run(
        lambda: list(gather.lines(gather.audit(context, None, page.stop), context.scope.places.home)),
        lambda lines: page.pager.show([[(lines[0], STRONG)], *map(text.result_line, lines[1:])]),
        page.fail,
    )
