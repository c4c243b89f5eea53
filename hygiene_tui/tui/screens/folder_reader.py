"""Fill the explorer's list off the screen's thread, and measure again when the disk changes."""

import math
import threading
import time
from collections.abc import Callable, Iterable

from hygiene_tui.core.units import MB
from hygiene_tui.features.browse import FolderEntry, browse, grown
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.folder_list import FolderList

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
