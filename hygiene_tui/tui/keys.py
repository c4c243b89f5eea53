"""The table of the main screen's keys.

Its bindings, footer, help page and command palette all come from it, and so does the manual's table.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from hygiene_tui.tui.view_model import Cursor, Pane

_NARROW_FOOTER, _WIDE_FOOTER = 6, 13  # keys
_NO_PROCESS = "This row names no process. Sessions (4) and Activity (5) list them."
_NO_MARKS = "Rows are marked in Worktrees (2) and in the preview (p), and suspects in Sessions (4)."
_NO_FILE = "This acts on one file, in Activity (5) or in the explorer (Enter)."


@dataclass(frozen=True, slots=True)
class Action:
    key: str  # several are joined by commas; the first is the one shown
    name: str  # the dashboard's method `action_NAME` does it
    label: str  # for the footer
    meaning: str  # for the help page, the palette and the manual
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
        "Stop the process that the row names, or the marked suspects",
        applies=lambda cursor: (
            cursor.processes or (cursor.pane is Pane.SESSIONS and cursor.view.marked_suspects)
        ),
        otherwise=_NO_PROCESS,
    ),
    Action(
        "C",
        "clean_up",
        "Clean up",
        "Clean up all that an ended session left",
        applies=lambda cursor: cursor.ended_session,
        otherwise="Only an ended session is cleaned up. Sessions (4) lists them.",
    ),
    Action(
        "P",
        "pause",
        "Pause/resume",
        "Pause the process that the row names, or resume it",
        applies=lambda cursor: cursor.processes,
        otherwise=_NO_PROCESS,
        footer=[Pane.SESSIONS, Pane.ACTIVITY],
    ),
    Action(
        "e",
        "empty_file",
        "Empty",
        "Empty a log, keeping its last megabyte",
        applies=lambda cursor: cursor.file,
        otherwise=_NO_FILE,
    ),
    Action(
        "D",
        "delete_this",
        "Delete this",
        "Delete this one file or folder",
        applies=lambda cursor: cursor.deletable,
        otherwise="This deletes a file or a folder in Activity (5) or in the explorer (Enter, c).",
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
        "Mark or unmark the row, to be deleted or stopped",
        applies=lambda cursor: cursor.can_mark,
        otherwise=_NO_MARKS,
    ),
    Action(
        "enter,right",
        "open",
        "Open",
        "Open a group, or explore a folder by size",
        lambda cursor: cursor.can_open,
    ),
    Action("left", "close_group", "Close", "Close the group", footer=()),
    Action(
        "i",
        "diff",
        "Diff",
        "Show a worktree's diff",
        footer=[Pane.WORKTREES],
        applies=lambda cursor: cursor.worktree,
        otherwise="Only a worktree has a diff. Worktrees (2) lists them.",
    ),
    Action(
        "K",
        "protect",
        "Keep",
        "Protect the row from every purge, or undo that",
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
    Action("g", "green", "To green", "Back to green: the cause, then the least disruptive plan"),
    Action("p", "preview", "Preview", "Preview what can go", footer=[Pane.TASKS, Pane.SESSIONS]),
    Action(
        "a",
        "mark_all",
        "Mark all",
        "Mark all `purge` rows or suspects, or none; with a filter, all that match",
        applies=lambda cursor: cursor.pane in (Pane.WORKTREES, Pane.PURGE, Pane.SESSIONS),
        otherwise=_NO_MARKS,
        footer=[Pane.PURGE],
    ),
    Action("l", "log", "History", "History: past purges, and what can come back", footer=[Pane.PURGE]),
    Action(
        "R", "restore", "Restore", "Show the history, with only what can come back", footer=[Pane.WORKTREES]
    ),
)
_VIEW = (
    Action("c", "causes", "Explore", "Explore the disk, starting from what grew most"),
    Action("v", "map", "Map", "Explore the disk as a map"),
    Action("o", "outside", "Outside", "Explore the disk from its top", footer=()),
    Action("f", "chart", "Chart", "Chart free space and the biggest projects over time"),
    Action(
        "b", "period", "Period", "Show growth over an hour, a day, a week or a month", footer=[Pane.TASKS]
    ),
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
    Action("?", "help", "Help", "Show the help", footer=()),
    Action("q", "quit", "Quit", "Quit", footer=()),
)
SECTIONS = {"On a row": ROW_ACTIONS, "Purge": _PURGE, "View": _VIEW, "Screen": _SCREEN}
ACTIONS = {action.name: action for section in SECTIONS.values() for action in section}


def available(cursor: Cursor) -> list[Action]:
    """Return the actions that would do something now, the row's own first."""
    return [action for action in ACTIONS.values() if action.applies(cursor)]


def for_footer(cursor: Cursor, wide: bool) -> list[Action]:
    """Return as many as the footer holds. Help is always there, and `g` is while a disk is low."""
    offered = [action for action in available(cursor) if cursor.pane in action.footer]
    room = (_WIDE_FOOTER if wide else _NARROW_FOOTER) - 1
    by_priority = offered
    if cursor.view.is_low:
        by_priority = sorted(offered, key=lambda action: action.name != "green")
    kept = by_priority[:room]
    last = ["help", "quit"] if wide or len(kept) < room else ["help"]
    return [action for action in offered if action in kept] + [ACTIONS[name] for name in last]
