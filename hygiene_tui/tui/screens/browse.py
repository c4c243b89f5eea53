"""Drill into any folder by size."""

import threading
import time
from collections.abc import Iterable, Sequence

from textual.widget import Widget

from hygiene_tui.core import words
from hygiene_tui.core.paths import PathSet, name_of, parent, within
from hygiene_tui.features.browse import FolderEntry, browse
from hygiene_tui.features.status import rows
from hygiene_tui.tui.keys import ACTIONS
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens import one_file
from hygiene_tui.tui.screens.dialogs import Dialog
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.lines import Lines
from hygiene_tui.tui.widgets.table import Column, Table, TableLayout
from hygiene_tui.tui.widgets.text import ACCENT, DIM, PLAIN, STRONG, WARN, Line

_FILE_ACTIONS = (ACTIONS["empty_file"], ACTIONS["delete_file"])


class Browser(Dialog[None]):
    BINDINGS = [
        bind("left,backspace,h", "up"),
        bind("y", "copy"),
        bind("r", "measure"),
        *(bind(action.key, action.name) for action in _FILE_ACTIONS),
    ]

    def __init__(self, parts: AppParts, folder: str, start_on: str = "") -> None:
        super().__init__("By size", classes="tall")
        self._parts, self._background, self._view = parts, parts.background, parts.view
        self.folder, self._start_on = folder, start_on
        self._roots = PathSet(root.path for root in parts.view.snapshot.roots if not root.pattern)
        self._entries: list[FolderEntry] = []
        self._measured: dict[str, list[FolderEntry]] = {}
        self._cancel = threading.Event()
        self._message, self._bytes, self._unmeasured = "", 0, 0
        self.table = Table(self._table_layout())
        self._top_line = Lines(self._heading_line, "summary")

    def body(self) -> Iterable[Widget]:
        return self._top_line, self.table

    def hints(self) -> Sequence[Hint]:
        for_file = [(action.shown_key, action.label) for action in _FILE_ACTIONS]
        own = for_file if self._file else [("enter", "Open"), ("r", "Measure again")]
        keys = (*own, ("←", "Up"), ("s", "Sort"), ("y", "Copy path"), ("esc", "Close"))
        return [Hint(*each) for each in keys]

    @property
    def _file(self) -> str:
        entry = self.table.current
        return entry.path if entry and not entry.is_folder else ""

    def on_table_changed(self) -> None:
        self.refresh_bindings()

    def action_empty_file(self) -> None:
        if self._file:
            one_file.ask_to_empty(self._parts, self._file, self.action_measure)

    def action_delete_file(self) -> None:
        if self._file:
            one_file.ask_to_delete(self._parts, self._file, self.action_measure)

    def on_mount(self) -> None:
        self._enter(self.folder, self._start_on)

    def on_unmount(self) -> None:
        self._cancel.set()

    def on_table_opened(self, event: Table.Opened) -> None:
        if event.row.is_folder:
            self._enter(event.row.path)

    def action_up(self) -> None:
        if self.folder != "/" and within(parent(self.folder), self._parts.context.scope.confined_to or "/"):
            self._enter(parent(self.folder), start_on=self.folder)

    def action_measure(self) -> None:
        self._measured.clear()
        self._enter(self.folder, start_on=self._file)

    def action_copy(self) -> None:
        path = self.table.current.path if self.table.current else self.folder
        self._background.copy(path)

    def _enter(self, folder: str, start_on: str = "") -> None:
        self._cancel.set()
        cancel = self._cancel = threading.Event()
        self.folder, self._message = folder, "Reading…"
        self.table.reset(start_on)
        self._show(cancel, self._measured.get(folder, []))
        if folder not in self._measured:
            self._background.run(
                lambda: self._measure(folder, cancel),
                lambda entries: self._finish(cancel, entries, "This folder is empty."),
                lambda reason: self._finish(cancel, [], f"Cannot read it: {reason}."),
            )

    def _measure(self, folder: str, cancel: threading.Event) -> list[FolderEntry]:
        found: dict[str, FolderEntry] = {}
        due = 0.0
        for entries in browse(self._parts.context, folder, cancel):
            found |= {entry.path: entry for entry in entries}
            if time.monotonic() > due:
                self._background.later(self._show, cancel, _biggest_first(found.values()))
                due = time.monotonic() + 0.2 + len(found) / 20_000
        return _biggest_first(found.values())

    def _finish(self, cancel: threading.Event, entries: list[FolderEntry], if_empty: str) -> None:
        if not cancel.is_set():
            self._message = if_empty
            self._measured |= {self.folder: entries} if entries else {}
            self._show(cancel, entries)

    def _show(self, cancel: threading.Event, entries: list[FolderEntry]) -> None:
        if not cancel.is_set():
            self._entries = entries
            self._bytes, self._unmeasured = (
                sum(it.size or 0 for it in entries),
                sum(it.size is None for it in entries),
            )
            self.table.show(entries)
            self._top_line.redraw()
            self.refresh_bindings()

    def _heading_line(self, width: int) -> list[Line]:
        sums = text.joined(
            [
                (f"measuring {self._unmeasured:,}" if self._unmeasured else "", ACCENT),
                (words.size(self._bytes), STRONG),
            ]
        )
        return [
            [
                *text.fit([(self.folder, STRONG)], width - text.width_of(sums) - 1, middle=True),
                (" ", PLAIN),
                *sums,
            ]
        ]

    def _remark(self, entry: FolderEntry) -> Line:
        if item := self._view.model.by_path.get(entry.path):
            return text.joined(
                [text.word(item.verdict), ("DB" if item.risk else "", WARN), (item.rule, DIM)], " "
            )
        if entry.remark:
            return [(entry.remark, WARN if "unreadable" in entry.remark else DIM)]
        if self._roots.above(self.folder):
            return []
        return [
            (
                "a root"
                if self._roots.above(entry.path)
                else "holds a root"
                if self._roots.below(entry.path)
                else "",
                ACCENT,
            )
        ]

    def _table_layout(self) -> TableLayout[FolderEntry]:
        def share(entry: FolderEntry) -> Line:
            return text.bar((entry.size or 0) / (self._entries[0].size or 1), 12)

        return TableLayout(
            (
                Column(
                    "SIZE",
                    9,
                    lambda it: [("…", DIM) if it.size is None else (words.size(it.size), STRONG)],
                    right=True,
                ),
                Column("", 12, share, drop=2),
                Column(
                    "NAME",
                    20,
                    lambda it: [(name_of(it.path), PLAIN), ("/" * it.is_folder, DIM)],
                    grow=3,
                    path=True,
                ),
                Column(
                    "FILES",
                    9,
                    lambda it: [(f"{it.files:,}" if it.is_folder else "", DIM)],
                    right=True,
                    drop=3,
                ),
                Column("IDLE", 6, lambda it: [(rows.idle(it.newest, self._view.now), DIM)], right=True),
                Column("", 19, self._remark, grow=1, drop=1),
            ),
            key=lambda entry: entry.path,
            empty=lambda: self._message,
            sorts={
                "size": None,
                "idle": lambda it: -it.newest,
                "files": lambda it: -it.files,
                "name": lambda it: it.path,
            },
        )


def _biggest_first(entries: Iterable[FolderEntry]) -> list[FolderEntry]:
    return sorted(entries, key=lambda entry: (-(entry.size or 0), entry.path))
