"""The explorer's list: the entries of one folder by size, or what grew most, and what fills that list."""

import math
import threading
import time
from collections.abc import Callable, Iterable

from hygiene_tui.core import words
from hygiene_tui.core.facts.usage import Measure
from hygiene_tui.core.paths import PathSet, name_of
from hygiene_tui.core.units import MB
from hygiene_tui.features.explorer import FolderEntry, browse, grown
from hygiene_tui.reports import rows
from hygiene_tui.reports.lines import ACCENT, DIM, PLAIN, STRONG, WARN, Line, joined, state_span
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.view_model import ViewState
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.table import Column, Table, TableLayout


class FolderList(Table[FolderEntry]):
    def __init__(self, view: ViewState, folder: str) -> None:
        super().__init__(self._table_layout())
        self._view, self.folder, self.message = view, folder, ""
        self._roots = PathSet(root.path for root in view.snapshot.roots if not root.pattern)
        self.entries: list[FolderEntry] = []
        self.marked: set[str] = set()  # plain files, which no purge takes
        self.total = self._unmeasured = self._biggest = 0

    def show_entries(self, entries: list[FolderEntry]) -> None:
        self.entries, self._biggest = entries, max((entry.size or 1 for entry in entries), default=1)
        self.total = sum(entry.size or 0 for entry in entries)
        self._unmeasured = len([entry for entry in entries if entry.size is None])
        self.show(entries)

    def heading(self, width: int) -> Line:
        if not self.folder:
            return [("What grew most", STRONG), (", then what was written lately, and what is biggest", DIM)]
        measuring = f"measuring {self._unmeasured:,}" if self._unmeasured else ""
        sums = joined([(measuring, ACCENT), (words.size(self.total), STRONG)])
        name = text.fit([(self.folder, STRONG)], width - text.width_of(sums) - 1, middle=True)
        return [*name, (" ", PLAIN), *sums]

    def _growth(self, entry: FolderEntry) -> int:
        if entry.cause:
            return entry.cause.bytes if entry.cause.measure is Measure.GROWTH else 0
        growth = self._view.snapshot.growth_of_path(entry.path)
        return growth.change if growth else 0

    def _remark(self, entry: FolderEntry) -> Line:
        if self.folder and (item := self._view.model.by_path.get(entry.path)):
            return joined(
                [
                    ("[x]" if self._view.marks.has(item) else "", ACCENT),
                    state_span(item.verdict),
                    ("DB" if item.display.risk else "", WARN),
                    (item.rule, DIM),
                ],
                " ",
            )
        if entry.remark:
            return [(entry.remark, WARN if "unreadable" in entry.remark else DIM)]
        if not self.folder or self._roots.above(self.folder):
            return []
        if self._roots.above(entry.path):
            return [("a root", ACCENT)]
        return [("holds a root" if self._roots.below(entry.path) else "", ACCENT)]

    def _table_layout(self) -> TableLayout[FolderEntry]:
        def share(entry: FolderEntry) -> Line:
            return text.bar((entry.size or 0) / self._biggest, 12)

        def size(entry: FolderEntry) -> Line:
            return [("…", DIM)] if entry.size is None else [(words.size(entry.size), STRONG)]

        def name(entry: FolderEntry) -> Line:
            mark = "[x] " if entry.path in self.marked else ""
            path = name_of(entry.path) if self.folder else self._view.short(entry.path)
            return [(mark, ACCENT), *text.path_line(path), ("/" if entry.is_folder else "", DIM)]

        def files(entry: FolderEntry) -> Line:
            return [(f"{entry.files:,}" if entry.is_folder else "", DIM)]

        def idle(entry: FolderEntry) -> Line:
            return [(rows.idle(entry.newest, self._view.now), DIM)]

        def is_in_folder() -> bool:
            return bool(self.folder)

        return TableLayout(
            (
                Column("SIZE", 9, size, right=True),
                Column("GROWTH", 8, lambda entry: text.growth(self._growth(entry)), right=True),
                Column("", 12, share, drop=2, wanted=is_in_folder),
                Column("NAME", 20, name, grow=3, path=True),
                Column("FILES", 9, files, right=True, drop=3, wanted=is_in_folder),
                Column("IDLE", 6, idle, right=True, wanted=is_in_folder),
                Column("", 23, self._remark, grow=1, drop=1),
            ),
            key=lambda entry: entry.path,
            empty=lambda: self.message,
            sorts={
                "size": None,
                "growth": lambda entry: -self._growth(entry),
                "idle": lambda entry: -entry.newest,
                "files": lambda entry: -entry.files,
                "name": lambda entry: entry.path,
            },
        )


_REST = 10  # times as long as a folder took, before it is measured again


class FolderReader:
    """Fills the list off the screen's thread, and measures its folder again when the disk changes.

    `used` returns the disk's used bytes, and `shown` is called each time the list has been filled.
    """

    def __init__(
        self, parts: AppParts, table: FolderList, used: Callable[[], int], shown: Callable[[], None]
    ) -> None:
        self._parts, self._table, self._used, self._shown = parts, table, used, shown
        self._measured: dict[str, list[FolderEntry]] = {}
        self._measured_at = (0, 0.0)  # the disk's used bytes, and when it may be measured again
        self._cancel = threading.Event()

    def cancel(self) -> None:
        self._cancel.set()

    def forget(self) -> None:
        self._measured.clear()

    def go(self, folder: str) -> None:
        """Show the folder; with none, what grew most."""
        self.cancel()
        self._cancel = threading.Event()
        self._table.folder = folder
        self._table.message = "Reading…" if folder else "Nothing big has been found yet."
        entries = self._measured.get(folder, []) if folder else grown(self._parts.view.snapshot)
        self._show(self._cancel, entries)
        if folder and folder not in self._measured:
            self._read(quietly=False)

    def follow(self) -> None:
        """Keep up with the snapshot. A folder is measured again when the disk has changed under it."""
        if not self._table.folder:
            self._show(self._cancel, grown(self._parts.view.snapshot))
        elif self._table.folder in self._measured and self._is_stale():
            self.forget()
            self._read(quietly=True)
        else:
            self._show(self._cancel, self._table.entries)

    def _is_stale(self) -> bool:
        was_used, due = self._measured_at
        return abs(self._used() - was_used) > max(MB, self._table.total // 100) and time.monotonic() > due

    def _read(self, quietly: bool) -> None:
        folder, cancel = self._table.folder, self._cancel
        self._parts.background.run(
            lambda: self._measure(folder, cancel, quietly),
            lambda entries: self._finish(cancel, entries, "This folder is empty."),
            lambda reason: self._finish(cancel, [], f"Cannot read it: {reason}. Press u to go up."),
        )

    def _measure(self, folder: str, cancel: threading.Event, quietly: bool) -> list[FolderEntry]:
        found: dict[str, FolderEntry] = {}
        used, started = self._used(), time.monotonic()
        due = math.inf if quietly else 0.0
        for entries in browse(self._parts.context, folder, cancel):
            found |= {entry.path: entry for entry in entries}
            if time.monotonic() > due:
                self._parts.background.later(self._show, cancel, _biggest_first(found.values()))
                due = time.monotonic() + 0.2 + len(found) / 20_000
        self._measured_at = (used, started + (1 + _REST) * (time.monotonic() - started))
        return _biggest_first(found.values())

    def _finish(self, cancel: threading.Event, entries: list[FolderEntry], if_empty: str) -> None:
        if not cancel.is_set():
            self._table.message = if_empty
            if entries:
                self._measured[self._table.folder] = entries
            self._show(cancel, entries)

    def _show(self, cancel: threading.Event, entries: list[FolderEntry]) -> None:
        if not cancel.is_set():
            self._table.show_entries(entries)
            self._shown()


def _biggest_first(entries: Iterable[FolderEntry]) -> list[FolderEntry]:
    return sorted(entries, key=lambda entry: (-(entry.size or 0), entry.path))
