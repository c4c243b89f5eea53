"""A treemap of a disk, to drill into and to mark from. It deletes nothing."""

from collections.abc import Callable, Iterable, Sequence

from textual import events
from textual.widget import Widget

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.item import Item
from hygiene_tui.core.paths import parent
from hygiene_tui.features.usage import usage_text
from hygiene_tui.features.usage.account import survey_of
from hygiene_tui.features.usage.tiles import Tile, disk_tile
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.browse import Browser
from hygiene_tui.tui.screens.dialogs import Dialog
from hygiene_tui.tui.widgets import text, treemap
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.lines import Lines
from hygiene_tui.tui.widgets.text import ACCENT, DIM, OK, PLAIN, STRONG, WARN, Line
from hygiene_tui.tui.widgets.treemap import Box


class UsageScreen(Dialog[bool]):
    """`toggle_marks` marks or unmarks items. It returns True if the person asks to delete the marked."""

    BINDINGS = [
        bind("left,h", "move(-1, 0)"),
        bind("right,l", "move(1, 0)"),
        bind("up,k", "move(0, -1)"),
        bind("down,j", "move(0, 1)"),
        bind("tab", "next(1)"),
        bind("shift+tab", "next(-1)"),
        bind("enter", "open"),
        bind("backspace,u", "up"),
        bind("space", "mark"),
        bind("d", "delete"),
        bind("y", "copy"),
        bind("n", "next_disk"),
    ]

    def __init__(self, parts: AppParts, toggle_marks: Callable[[Sequence[Item]], object]) -> None:
        super().__init__("Disk map", classes="tall picture")
        self._parts, self._view, self._toggle_marks = parts, parts.view, toggle_marks
        self._mount = ""
        self._disk = Tile(key="", name="", size=0)
        self._built_from: object = None
        self._is_building = False
        self._opened: list[str] = []  # the keys of the tiles that were drilled into
        self._trail: list[Tile] = []
        self._selected = ""
        self.boxes: list[Box] = []
        self.map = Lines(self._map_lines, "map")
        self._heading_lines, self._detail = Lines(self._heading_line, "trail"), Lines(self._details, "tile")

    def body(self) -> Iterable[Widget]:
        return self._heading_lines, self.map, self._detail

    def hints(self) -> Sequence[Hint]:
        keys = [("enter", "Open"), ("u", "Up"), ("space", "Mark"), ("d", "Delete marked")]
        keys += [("n", "Next disk")] if len(self._view.snapshot.volumes) > 1 else []
        return [Hint(*each) for each in (*keys, ("esc", "Close"))]

    @property
    def current(self) -> Box | None:
        return next((box for box in self.boxes if box.tile.key == self._selected), None)

    @property
    def _volume(self) -> Volume | None:
        volumes = self._view.snapshot.volumes
        return next((it for it in volumes if it.mount == self._mount), volumes[0] if volumes else None)

    def on_mount(self) -> None:
        self._follow()
        self.set_interval(1, self._follow)

    def _follow(self) -> None:
        """Build the tiles again, off the screen's thread, if what they show has changed."""
        snapshot, volume = self._view.snapshot, self._volume
        self._detail.redraw()
        if volume is None or self._is_building:
            return
        source = (volume.mount, words.size(volume.usage.used), snapshot.found, snapshot.surveys)
        if source != self._built_from:
            self._mount, self._built_from, self._is_building = volume.mount, source, True
            self._parts.background.run(lambda: disk_tile(snapshot, volume, self._view.home), self._built)

    def _built(self, disk: Tile) -> None:
        self._disk, self._is_building = disk, False
        self._redraw()

    def _redraw(self) -> None:
        for lines in (self.map, self._heading_lines, self._detail):
            lines.redraw()

    def _map_lines(self, width: int) -> list[Line]:
        """Lay out each level down to the open one, since which tiles are gathered depends on the room."""
        height, self._trail = self.map.size.height, [self._disk]
        self.boxes = treemap.lay_out(self._disk.children, width, height)
        for key in self._opened:
            tile = next((box.tile for box in self.boxes if box.tile.key == key and box.tile.children), None)
            if tile is None:
                break
            self._trail.append(tile)
            self.boxes = treemap.lay_out(tile.children, width, height)
        if self.boxes and self.current is None:
            self._selected = max(
                (box.tile for box in self.boxes), key=lambda it: (it.ready, it.review, it.is_read)
            ).key
        return treemap.draw(self.boxes, height, self._selected, self._mark_of)

    def _mark_of(self, tile: Tile) -> str:
        marked = [item.size for item in tile.items if self._view.marks.has(item)]
        is_whole = len(marked) == len(tile.items) and sum(marked) >= tile.ready + tile.review
        return "" if not marked else "[x] " if is_whole else "[-] "

    def _heading_line(self, width: int) -> list[Line]:
        legend: Line = []
        for fill, meaning in ((treemap.READY, "purge"), (treemap.REVIEW, "review"), (treemap.STAYS, "stays")):
            legend += [("  ", PLAIN), (fill[0] * 2, fill[1]), (f" {meaning}", DIM)]
        trail = text.joined(((tile.name, STRONG) for tile in self._trail), " › ")
        trail += [(f"  {words.size(tile.size)}", PLAIN) for tile in self._trail[-1:]]
        return [[*text.fit(trail, width - text.width_of(legend), middle=True), *legend]]

    def _details(self, width: int) -> list[Line]:
        box, view, volume = self.current, self._view, self._volume
        if box is None or volume is None:
            return [[("Reading the disks…", DIM)]]
        tile, survey = box.tile, survey_of(view.snapshot, volume)
        sums = text.joined(
            [
                (words.size(tile.size), STRONG),
                (f"{words.size(tile.ready)} purge" if tile.ready else "", OK),
                (f"{words.size(tile.review)} review" if tile.review else "", WARN),
            ]
        )
        name = [(view.short(tile.path) or tile.name, STRONG)]
        is_looking = view.snapshot.surveying or survey is None
        state = usage_text.coverage(survey, view.now) if survey else ""
        marked = f"{words.size(view.chosen_size)} marked" if view.chosen else ""
        notes = [
            (marked, ACCENT),
            ("Looking outside the roots…" if is_looking else state, DIM),
            (usage_text.ram(volume), DIM),
        ]
        return [
            [*text.fit(name, width - text.width_of(sums) - 1, middle=True), (" ", PLAIN), *sums],
            text.fit([(tile.note, PLAIN)], width),
            text.fit(text.joined(notes), width),
        ]

    def _select(self, box: Box) -> None:
        self._selected = box.tile.key
        self._redraw()

    def action_move(self, across: int, down: int) -> None:
        if self.current:
            self._select(treemap.neighbour(self.boxes, self.current, across, down))

    def action_next(self, step: int) -> None:
        if self.current:
            self._select(self.boxes[(self.boxes.index(self.current) + step) % len(self.boxes)])

    def action_open(self) -> None:
        if not self.current:
            return
        tile = self.current.tile
        if tile.children:
            self._opened = [*(each.key for each in self._trail[1:]), tile.key]
            self._selected = ""
            self._redraw()
        elif tile.path:
            folder = tile.path if tile.is_folder else parent(tile.path)
            self.app.push_screen(Browser(self._parts, folder, tile.path))
        elif not tile.is_read:
            self.app.push_screen(Browser(self._parts, self._parts.context.scope.confined_to or self._mount))

    def action_up(self) -> None:
        if len(self._trail) > 1:
            self._opened, self._selected = [tile.key for tile in self._trail[1:-1]], self._trail[-1].key
            self._redraw()

    def action_mark(self) -> None:
        if not self.current:
            return
        tile = self.current.tile
        if tile.items:
            self._toggle_marks(tile.items)
            self._redraw()
        else:
            advice = "Open it, and mark each part." if tile.review else "Nothing in it can be marked."
            self._parts.background.tell(advice)

    def action_delete(self) -> None:
        if not self._view.chosen:
            self._parts.background.tell("Nothing is marked. Space marks a box.")
        elif self.is_active:
            self.dismiss(True)

    def action_copy(self) -> None:
        if self.current and self.current.tile.path:
            self._parts.background.copy(self.current.tile.path)

    def action_next_disk(self) -> None:
        mounts = sorted(volume.mount for volume in self._view.snapshot.volumes)
        if len(mounts) > 1:
            self._mount, self._opened = next((it for it in mounts if it > self._mount), mounts[0]), []
            self._follow()

    def on_click(self, event: events.Click) -> None:
        """A click selects and a double click opens. The right button marks. The top line goes up."""
        if event.widget is self._heading_lines:
            self.action_up()
        at = event.screen_offset - self.map.region.offset
        if box := next((box for box in self.boxes if box.region.contains_point(at)), None):
            was_selected = box.tile.key == self._selected
            self._select(box)
            if event.button == 3:
                self.action_mark()
            elif event.chain == 2 and was_selected:
                self.action_open()

    def on_resize(self) -> None:
        self.call_after_refresh(self._redraw)
