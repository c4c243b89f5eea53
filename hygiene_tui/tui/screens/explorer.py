"""The explorer: what grew most, and any folder by size, as a list or as a map."""

import os
from collections.abc import Callable, Iterable, Sequence

from textual import events
from textual.widget import Widget

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import parent, upwards
from hygiene_tui.features.explorer import FolderEntry, Tile, disk_tile, folder_tile
from hygiene_tui.reports import usage_text
from hygiene_tui.reports.lines import DIM, OK, PLAIN, STRONG, WARN, Line, joined
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens import pointed_at
from hygiene_tui.tui.screens.dialogs import Dialog
from hygiene_tui.tui.screens.folder_list import FolderList, FolderReader
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.lines import Lines, literal_title
from hygiene_tui.tui.widgets.treemap import DiskMap

_ARROWS = {"left,h": "-1, 0", "right,l": "1, 0", "up,k": "0, -1", "down,j": "0, 1"}


class Explorer(Dialog[bool]):
    """With no folder it shows the whole disk. It returns True if the person asks to delete what is marked."""

    BINDINGS = [
        *(bind(keys, f"move({way})") for keys, way in _ARROWS.items()),
        bind("tab", "next(1)"),
        bind("shift+tab", "next(-1)"),
        bind("enter", "open"),
        bind("backspace,u", "up"),
        bind("v", "switch"),
        bind("c", "go('')"),
        bind("o", "outside"),
        bind("n", "next_disk"),
        bind("b", "period"),
        bind("r", "measure"),
        bind("y", "copy"),
        bind("space", "mark"),
        bind("d", "delete_marked"),
        bind("e", "empty"),
        bind("D", "delete"),
    ]

    def __init__(
        self,
        parts: AppParts,
        toggle_marks: Callable[[Sequence[Item]], object],
        folder: str = "",
        start_on: str = "",
        as_map: bool = False,
    ) -> None:
        super().__init__("Explorer", classes="tall picture as-map" if as_map else "tall picture")
        self._parts, self._background, self._view = parts, parts.background, parts.view
        self._start_on, self._toggle_marks = start_on, toggle_marks
        self._mount = ""
        self._entered_at = ""  # going up from this folder returns to the view of the whole disk
        self._built_from: object = None
        self._is_building = False
        self.table, self.map = FolderList(parts.view, folder), DiskMap(self._mark_of)
        self._reader = FolderReader(parts, self.table, self._used_bytes, self._show)
        self._top_line, self._detail = Lines(self._heading_line, "trail"), Lines(self._details, "tile")

    @property
    def folder(self) -> str:
        return self.table.folder

    @property
    def is_map(self) -> bool:
        return self.has_class("as-map")

    @property
    def _volume(self) -> Volume | None:
        return self._view.volume(self._mount)

    def _used_bytes(self) -> int:
        return self._volume.usage.used if self._volume else 0

    @property
    def _selected(self) -> tuple[str, bool]:
        """The path under the cursor, if there is one, and whether it is a folder."""
        if self.is_map:
            box = self.map.current
            return (
                (box.tile.path, box.tile.is_folder) if box and box.tile.key == box.tile.path else ("", False)
            )
        row = self.table.current
        return (row.path, row.is_folder) if row and row.exists else ("", False)

    def body(self) -> Iterable[Widget]:
        return self._top_line, self.table, self.map, self._detail

    def hints(self) -> Sequence[Hint]:
        path, is_folder = self._selected
        is_file, marked_files = bool(path) and not is_folder, self.table.marked
        hints = [Hint("e", "Empty") if is_file else Hint("enter", "Open"), Hint("u", "Up")]
        if marked_files:
            hints.append(Hint("d", f"Delete {words.count(len(marked_files), 'file')}"))
        elif path:
            hints.append(Hint("D", "Delete this"))
        if self._markable or is_file:
            hints.append(Hint("space", "Mark"))
        hints += [Hint("v", "List" if self.is_map else "Map"), Hint("esc", "Close")]
        if self._view.chosen and not marked_files:
            hints.append(Hint("d", "Delete marked"))
        if self.is_map and len(self._view.snapshot.volumes) > 1:
            hints.append(Hint("n", "Next disk"))
        return [
            *hints,
            Hint("b", "Period"),
            Hint("c", "What grew"),
            Hint("o", "Whole disk"),
            Hint("y", "Copy path"),
        ]

    def on_mount(self) -> None:
        self.action_go(self.folder, self._start_on)
        self.set_interval(1, self._reader.follow)

    def on_unmount(self) -> None:
        self._reader.cancel()

    def on_resize(self) -> None:
        self.call_after_refresh(self._redraw)

    def on_table_changed(self) -> None:
        self._redraw()

    def on_table_opened(self) -> None:
        self.action_open()

    def on_click(self, event: events.Click) -> None:
        """On the map, a click selects and a double click opens. The right button marks."""
        if event.widget is self._top_line:
            self.action_up()
        if not self.is_map:
            return
        point = event.screen_offset - self.map.region.offset
        if box := next((box for box in self.map.boxes if box.region.contains_point(point)), None):
            was_selected, self.map.selected = box.tile.key == self.map.selected, box.tile.key
            self._redraw()
            if event.button == 3:
                self.action_mark()
            elif event.chain == 2 and was_selected:
                self.action_open()

    def action_move(self, across: int, down: int) -> None:
        if self.is_map:
            self.map.move(across, down)
            self._redraw()
        elif down:
            self.table.action_move(down)
        elif across > 0:
            self.action_open()
        else:
            self.action_up()

    def action_next(self, by: int) -> None:
        self.map.step(by)
        self._redraw()

    def action_open(self) -> None:
        """Go into a folder. From the view of the whole disk, a file opens the folder that it lies in."""
        if self.is_map and self.map.enter():
            self._redraw()
            return
        row: Tile | FolderEntry | None = self.table.current
        if self.is_map:
            row = self.map.current.tile if self.map.current else None
        if row is None or not row.path.startswith("/") or (self.folder and not row.is_folder):
            return
        folder = row.path if row.is_folder else parent(row.path)
        if not self.folder:
            self._entered_at = folder
        self.action_go(folder, row.path)

    def action_up(self) -> None:
        top = self._parts.context.scope.machine.top
        if self.is_map and self.map.leave():
            self._redraw()
        elif self.folder:
            is_done = self.folder in (top, self._entered_at)
            self.action_go("" if is_done else parent(self.folder), self.folder)

    def action_switch(self) -> None:
        inside = self.map.trail[-1].path if self.is_map and self.map.trail else ""
        start_on = self._selected[0]
        self.toggle_class("as-map")
        self.set_focus(None if self.is_map else self.table)
        self.action_go(inside or self.folder, start_on)

    def action_outside(self) -> None:
        if self._volume:
            self.action_go(self._volume.mount)

    def action_next_disk(self) -> None:
        if volume := self._volume:
            self._mount = self._view.mount_after(volume)
            self.action_go("")

    def action_period(self) -> None:
        self._parts.next_period()

    def action_measure(self) -> None:
        self._reader.forget()
        self.action_go(self.folder, self._selected[0])

    def action_copy(self) -> None:
        if path := self._selected[0] or self.folder:
            self._background.copy(path)

    @property
    def _markable(self) -> Sequence[Item]:
        if self.is_map:
            return self.map.current.tile.items if self.map.current else ()
        item = self._view.model.by_path.get(self._selected[0])
        return [item] if item and item.verdict is not Verdict.KEEP else []

    def action_mark(self) -> None:
        path, is_folder = self._selected
        if self._markable and path not in self.table.marked:
            self._toggle_marks(self._markable)
        elif path and not is_folder:
            self.table.marked ^= {path}
        else:
            self._background.tell("No purge takes this as a whole. Open it to mark a part, or D deletes it.")
        self.table.show(self.table.entries)
        self._redraw()

    def action_delete_marked(self) -> None:
        """Marked files come first. What is marked for a purge stays marked, for the next `d`."""
        if self.table.marked:
            pointed_at.ask_to_delete_all(self._parts, frozenset(self.table.marked), self._deleted_marked)
        elif not self._view.chosen:
            self._background.tell("Nothing is marked. Space marks a file, or what a purge may take.")
        elif self.is_active:
            self.dismiss(True)

    def _deleted_marked(self) -> None:
        self.table.marked.clear()
        self._deleted()

    def _deleted(self) -> None:
        """The folder that is shown may have gone too, as a part of a model."""
        folder = self.folder
        self.action_measure()
        self._background.run(
            lambda: next(filter(os.path.isdir, upwards(folder)), folder),
            lambda nearest: self.action_go(nearest) if self.folder == folder != nearest else None,
        )

    def action_empty(self) -> None:
        path, is_folder = self._selected
        if path and not is_folder:
            pointed_at.ask_to_empty(self._parts, path, self.action_measure)
        else:
            self._background.tell("Only a log file can be emptied.")

    def action_delete(self) -> None:
        if self.table.marked:
            self.action_delete_marked()
        elif path := self._selected[0]:
            pointed_at.ask_to_delete(self._parts, path, self._deleted)
        else:
            self._background.tell("This is no one file or folder. Open it, and point at one.")

    def action_go(self, folder: str, start_on: str = "") -> None:
        self.table.reset(start_on)
        self.map.selected = start_on
        self._reader.go(folder)

    def _build_map(self) -> None:
        """Build the tiles again, off the screen's thread, if what they show has changed."""
        snapshot, volume, folder, entries = self._view.snapshot, self._volume, self.folder, self.table.entries
        if not self.is_map or volume is None or self._is_building:
            return
        shown = entries if folder else (volume.mount, words.size(volume.usage.used))
        if self._built_from != (source := (folder, shown, snapshot.found, snapshot.usage)):
            self._built_from, self._is_building, home = source, True, self._view.home
            self._background.run(
                lambda: (
                    folder_tile(snapshot, folder, entries, home)
                    if folder
                    else disk_tile(snapshot, volume, home)
                ),
                self._built,
            )

    def _built(self, top: Tile) -> None:
        self._is_building = False
        self.map.show(top)
        self._redraw()
        self._build_map()

    def _redraw(self) -> None:
        self.query_one("#frame").border_title = literal_title(f"Explorer · {self._view.growth_title}")
        for lines in (self.map, self._top_line, self._detail):
            lines.redraw()
        self.refresh_bindings()

    def _mark_of(self, tile: Tile) -> str:
        if tile.key in self.table.marked:
            return "[x] "
        marked = [item.size for item in tile.items if self._view.marks.has(item)]
        is_whole = len(marked) == len(tile.items) and sum(marked) >= tile.ready + tile.review
        if not marked:
            return ""
        return "[x] " if is_whole else "[-] "

    def _show(self) -> None:
        self._build_map()
        self._redraw()

    def _details(self, width: int) -> list[Line]:
        view, volume, box, row = self._view, self._volume, self.map.current, self.table.current
        lines: list[Line] = []
        if self.is_map and box:
            tile = box.tile
            sums = [(words.size(tile.size), STRONG)]
            if tile.ready:
                sums.append((f"{words.size(tile.ready)} purge", OK))
            sums += text.growth(tile.growth)
            if tile.review:
                sums.append((f"{words.size(tile.review)} review", WARN))
            lines += [
                joined([(view.short(tile.path) or tile.name, STRONG), *sums]),
                [(tile.note, PLAIN)],
            ]
        elif not self.is_map and row:
            item = view.model.by_path.get(row.path)
            lines += [[(row.path, STRONG)], [(item.reason if item else "", PLAIN)]]
            if row.cause:
                lines += [[(row.remark, PLAIN)]]
        if volume and not self.folder:
            usage = view.snapshot.usage_of(volume)
            state = (
                usage_text.coverage(usage.scan) if usage and not view.snapshot.is_rescanning else "Scanning…"
            )
            lines.append(joined([(state, DIM), (usage_text.what_it_is(volume), DIM)]))
        return text.wrap_all(filter(text.width_of, lines), width)

    def _heading_line(self, width: int) -> list[Line]:
        return [(self.map if self.is_map else self.table).heading(width)]
