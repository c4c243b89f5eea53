"""Every key once: the bindings, the help page and the command palette all come from here."""

from collections.abc import Iterator
from dataclasses import dataclass

from textual.binding import Binding

from hygiene_tui.tui.widgets.text import ACCENT, DIM, OK, PLAIN, STRONG, WARN, Line


@dataclass(frozen=True, slots=True)
class Key:
    shown: str
    action: str  # empty when a table handles it
    meaning: str
    bound: str = ""


KEYS = {
    "Purge": (
        Key("p", "pane('purge')", "Preview what can go"),
        Key("space", "mark", "Mark or unmark; on a task, go to its candidates"),
        Key("a", "mark_all", "Mark all `purge` rows, or none; with a filter, all that match"),
        Key("g", "green", "Back to green: mark the least disruptive plan"),
        Key("d", "delete", "Delete what is marked, after confirmation"),
        Key("K", "protect", "Keep the row for good, or undo that"),
        Key("l", "log", "Past purges"),
    ),
    "Look": (
        Key("enter", "", "Drill down by size"),
        Key("c", "lately", "Biggest folders changed in the last two days"),
        Key("o", "outside", "Look outside the roots, read-only"),
        Key("/", "filter", "Filter the table", "slash"),
        Key("s", "", "Sort by the next column"),
        Key("y", "copy", "Copy the path"),
        Key("r", "rescan", "Scan again"),
        Key("n", "add_root", "Add a root", "n,plus"),
    ),
    "Sessions": (
        Key("h", "handoff", "Handoff: each project's last result, and its checks"),
        Key("u", "audit", "Audit: what would still be here in a month"),
        Key("x", "stop_run", "Stop an abandoned run's processes"),
    ),
    "Move": (
        Key("↑↓ j k", "", "Move the cursor; the mouse works too"),
        Key("tab 1-5", "", "Change pane"),
        Key("z", "zoom", "Show one pane, or all"),
        Key("t", "theme", "Switch between light and dark"),
        Key("ctrl+p", "", "The command palette"),
        Key("?", "help", "Help", "question_mark"),
        Key("q", "app.quit", "Quit"),
    ),
}


def bind(keys: str, action: str) -> Binding:
    """With priority each key is finished before the next is routed, so typing ahead lands where it should."""
    return Binding(keys, action, show=False, priority=True)


BOUND = [key for keys in KEYS.values() for key in keys if key.action]


def help_lines() -> Iterator[Line]:
    yield [("purge   ", OK), ("Owned, rebuildable, idle and expired. Marked for you.", PLAIN)]
    yield [("review  ", WARN), ("Probably scratch, but you decide. Never deleted unattended.", PLAIN)]
    yield [("keep    ", DIM), ("Evidence, dirty, in use, protected or unknown. Never deleted.", PLAIN)]
    for title, keys in KEYS.items():
        yield from ([], [(title, STRONG)])
        yield from ([(f"  {key.shown:<9}", ACCENT), (key.meaning, PLAIN)] for key in keys)
    yield from ([], [("Signs", STRONG)])
    for sign, meaning in (
        ("■ □", "Scratch, and what stays"),
        ("DB", "A database copy"),
        ("~1GB", "The last known size, until the scan reaches it"),
        ("+ ~ ? !", "Staged, modified, untracked, hidden from git status"),
        ("AHEAD", "Commits that are on no remote"),
    ):
        yield [(f"  {sign:<9}", ACCENT), (meaning, PLAIN)]
