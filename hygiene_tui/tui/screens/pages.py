"""The read-only pages: the help, the audit and a diff."""

from collections.abc import Iterator

from hygiene_tui.features import audit, worktree_changes
from hygiene_tui.reports.lines import ACCENT, BAD, DIM, OK, PLAIN, STRONG, WARN, Line
from hygiene_tui.tui import keys
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import WaitingPage
from hygiene_tui.tui.view_model import Cursor

_WORDS = (
    ("root", "A folder that hygiene scans: one that you named, or a tool's."),
    ("proven", "Known to come back: it matches its package, its build or a commit."),
    ("shelf", "What was not proven, saved before a deletion. R restores it."),
    ("guard", "If on, it deletes idle, proven scratch unattended on a low disk."),
)
_MOVING = (
    ("↑↓ j k", "Move the cursor; the mouse works too"),
    ("tab 1-5", "Change pane"),
    ("ctrl+p", "The command palette"),
)
_SIGNS = (
    ("■ □", "What can go, and what stays"),
    ("[x] [-]", "Marked; marked in part"),
    ("↑ ↓", "Memory that has risen or fallen in the last five minutes"),
    ("DB", "A database copy"),
    ("~1GB [~]", "As last known. Nothing deletes it until the scan has confirmed it"),
    ("+ ~ ? !", "Staged, modified, untracked, hidden from git status"),
    ("FREES", "What comes back if this row alone goes"),
)
_DIFF_TONES = {"+": OK, "-": BAD, "@": ACCENT, "d": STRONG}  # by the first character of a line


def help_lines(cursor: Cursor) -> Iterator[Line]:
    """Yield the page. Actions that do not apply to this row are dim."""
    yield [("purge   ", OK), ("Owned, rebuildable, idle and expired. Marked for you.", PLAIN)]
    yield [("review  ", WARN), ("You decide; or the guard, if it is on and only age objects.", PLAIN)]
    yield [("keep    ", DIM), ("Evidence, dirty, in use, protected or unknown. Never purged.", PLAIN)]
    yield from ([(f"{word:<8}", STRONG), (meaning, PLAIN)] for word, meaning in _WORDS)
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
        lambda: list(audit.lines(audit.audit(context, None, page.stop), context.scope.places.home)),
        page.pager.show,
        page.fail,
    )


def show_diff(parts: AppParts, path: str) -> None:
    page = WaitingPage(f"Diff of {parts.view.short(path)}")
    parts.app.push_screen(page)

    def show(lines: list[str]) -> None:
        toned = [[(line.expandtabs(4), _DIFF_TONES.get(line[:1], PLAIN))] for line in lines]
        page.pager.show(toned or [[("It has nothing that the default branch lacks.", PLAIN)]])

    parts.background.run(lambda: worktree_changes.diff(path), show, page.fail)
