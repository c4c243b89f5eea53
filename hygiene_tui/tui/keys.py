"""The table of actions. The main screen's keys, footer, help page and command palette all come from it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from hygiene_tui.tui.cursor import Cursor
from hygiene_tui.tui.view_model import Pane

_NARROW_FOOTER, _WIDE_FOOTER = 6, 13
_NO_PROCESS = "This row names no process. Sessions (4) and Activity (5) list them."
_NO_FILE = "This acts on one file, in Activity (5) or in the drill-down (Enter)."


@dataclass(frozen=True, slots=True)
class Action:
    key: str  # several are joined by commas; the first is the one shown
    name: str  # the dashboard's method `action_NAME` does it
    label: str
    meaning: str
    applies: Callable[[Cursor], object] = lambda cursor: True
    otherwise: str = ""  # what the key says where it does not apply
    footer: Collection[Pane] = tuple(Pane)  # where the footer offers it, if there is room

    @property
    def shown_key(self) -> str:
        return self.key.partition(",")[0]


ROW_ACTIONS = (
    Action(
        "x",
        "stop",
        "Stop",
        "Stop the process that the row names",
        applies=lambda cursor: cursor.processes,
        otherwise=_NO_PROCESS,
    ),
    Action(
        "P",
        "pause",
        "Pause/resume",
        "Pause that process, or resume it",
        applies=lambda cursor: cursor.processes,
        otherwise=_NO_PROCESS,
        footer=[Pane.SESSIONS, Pane.ACTIVITY],
    ),
    Action(
        key="e",
        name="empty_file",
        label="Empty",
        meaning="Empty a log, keeping its last megabyte",
        applies=lambda it: it.file,
        otherwise=_NO_FILE,
    ),
    Action(
        key="D",
        name="delete_file",
        label="Delete file",
        meaning="Delete this one file",
        applies=lambda it: it.file,
        otherwise=_NO_FILE,
    ),
    Action(
        "S",
        "shelve",
        "Shelve",
        "Save a worktree's own work, then remove it",
        applies=lambda cursor: cursor.can_shelve,
        otherwise="Only a worktree that holds work is shelved. Worktrees (2) lists them.",
    ),
    Action(
        "space",
        "mark",
        "Mark",
        "Mark or unmark for deletion",
        applies=lambda cursor: cursor.can_mark,
        otherwise="Rows are marked in Worktrees (2) and in the preview (p).",
    ),
    Action("enter,right", "open", "Open", "Drill down by size, or open a group", lambda it: it.can_open),
    Action(
        "K",
        "protect",
        "Keep",
        "Keep for good, or undo that",
        footer=[Pane.TASKS, Pane.PURGE],
        applies=lambda cursor: cursor.can_protect,
        otherwise="Only a task, a worktree or a row of the preview can be kept.",
    ),
    Action("y", "copy", "Copy", "Copy the path", lambda cursor: cursor.path, footer=()),
)
_PURGE = (
    Action(
        "m",
        "mark_merged",
        "Mark merged",
        "Mark every merged worktree that may go, or unmark them",
        applies=lambda cursor: cursor.view.model.merged,
        otherwise="No merged worktree may go.",
        footer=[Pane.WORKTREES],
    ),
    Action(
        "d",
        "delete",
        "Delete marked",
        "Delete what is marked, after confirmation",
        applies=lambda cursor: cursor.view.chosen,
        otherwise="Nothing is marked. Space marks a row.",
        footer=[Pane.WORKTREES, Pane.PURGE],
    ),
    Action("g", "green", "To green", "Back to green: mark the least disruptive plan"),
    Action("p", "preview", "Preview", "Preview what can go", footer=[Pane.TASKS, Pane.SESSIONS]),
    Action(
        "a",
        "mark_all",
        "Mark all",
        "Mark all `purge` rows, or none; with a filter, all that match",
        applies=lambda cursor: cursor.pane in (Pane.WORKTREES, Pane.PURGE),
        otherwise="Rows are marked in Worktrees (2) and in the preview (p).",
        footer=[Pane.PURGE],
    ),
    Action("l", "log", "Past purges", "Past purges", footer=[Pane.WORKTREES, Pane.PURGE]),
    Action("R", "restore", "Restore", "Shelves, and all that can come back", footer=[Pane.WORKTREES]),
)
_LOOK = (
    Action("c", "causes", "Cause", "What grew most, inside and outside the roots"),
    Action("v", "map", "Map", "A treemap of the disk: what can go and what stays"),
    Action("f", "chart", "Chart", "Free space over an hour, a day or a week"),
    Action("o", "outside", "Outside", "Drill down from the top of the disk", footer=()),
    Action("n,+", "add_root", "Add root", "Add a root", footer=[Pane.TASKS]),
    Action("h", "handoff", "Handoff", "Handoff: each project's last result", footer=[Pane.SESSIONS]),
    Action("u", "audit", "Audit", "Audit: what would still be here in a month", footer=[Pane.SESSIONS]),
    Action("/", "filter", "Filter", "Filter the table"),
    Action("s", "sort", "Sort", "Sort by the next column"),
    Action("r", "rescan", "Scan", "Scan again", footer=()),
)
_SCREEN = (
    Action("z", "zoom", "Zoom", "Show one pane, or all"),
    Action("t", "theme", "Theme", "Switch between light and dark", footer=()),
    Action("?", "help", "Help", "Help", footer=()),
    Action("q", "quit", "Quit", "Quit", footer=()),
)
SECTIONS = {"On a row": ROW_ACTIONS, "Purge": _PURGE, "Look": _LOOK, "Screen": _SCREEN}
ACTIONS = {action.name: action for section in SECTIONS.values() for action in section}


def available(cursor: Cursor) -> list[Action]:
    """Return the actions that would do something now, the row's own first."""
    return [action for action in ACTIONS.values() if action.applies(cursor)]


def for_footer(cursor: Cursor, wide: bool) -> list[Action]:
    """Return as many as the footer holds. Help is always there, and `g` is while a disk is low."""
    offered = [action for action in available(cursor) if cursor.pane in action.footer]
    room = (_WIDE_FOOTER if wide else _NARROW_FOOTER) - 1
    kept = sorted(offered, key=lambda action: not (action.name == "green" and cursor.view.is_low))[:room]
    last = ["help", "quit"] if wide or len(kept) < room else ["help"]
    return [action for action in offered if action in kept] + [ACTIONS[name] for name in last]
