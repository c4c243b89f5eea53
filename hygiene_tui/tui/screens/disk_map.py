"""The explorer's other view: a treemap to move in, drill into and mark from."""

from collections.abc import Callable

from hygiene_tui.core import words
from hygiene_tui.features.usage.tiles import Tile
from hygiene_tui.reports.lines import DIM, FAINT, PLAIN, STRONG, Line, joined
from hygiene_tui.tui.widgets import text, treemap
from hygiene_tui.tui.widgets.lines import Lines
from hygiene_tui.tui.widgets.treemap import Box


class DiskMap(Lines):
    """`mark_of` gives the sign that stands before a tile's size."""

    def __init__(self, mark_of: Callable[[Tile], str]) -> None:
        super().__init__(self._lines, "map")
        self._mark_of, self._top = mark_of, Tile(key="", name="", size=0)
        self._opened: list[str] = []  # the keys of the tiles that were drilled into
        self.trail: list[Tile] = []
        self.selected = ""
        self.boxes: list[Box] = []

    @property
    def current(self) -> Box | None:
        return next((box for box in self.boxes if box.tile.key == self.selected), None)

    def show(self, top: Tile) -> None:
        if top.key != self._top.key:
            self._opened = []
        self._top = top
        self.redraw()

    def heading(self, width: int) -> Line:
        legend: Line = []
        for (char, tone), meaning in (
            (treemap.READY, "purge"),
            (treemap.REVIEW, "review"),
            (treemap.STAYS, "stays"),
        ):
            legend += [("  ", PLAIN), (char * 2, tone), (f" {meaning}", DIM)]
        trail = joined(((tile.name, STRONG) for tile in self.trail), " › ")
        if self.trail:
            trail.append((f"  {words.size(self.trail[-1].size)}", PLAIN))
        return [*text.fit(trail, width - text.width_of(legend), middle=True), *legend]

    def move(self, across: int, down: int) -> None:
        if self.current:
            self.selected = treemap.neighbour(self.boxes, self.current, across, down).tile.key

    def step(self, by: int) -> None:
        if self.current:
            self.selected = self.boxes[(self.boxes.index(self.current) + by) % len(self.boxes)].tile.key

    def enter(self) -> bool:
        """Return False if the selected box has nothing to open into."""
        if not (self.current and self.current.tile.children):
            return False
        self._opened, self.selected = [*(tile.key for tile in self.trail[1:]), self.selected], ""
        return True

    def leave(self) -> bool:
        """Return False at the top."""
        if len(self.trail) < 2:
            return False
        self._opened, self.selected = [tile.key for tile in self.trail[1:-1]], self.trail[-1].key
        return True

    def _lines(self, width: int) -> list[Line]:
        """Lay out each level down to the open one, since which tiles are gathered depends on the room."""
        unread = [tile for tile in self._top.children if not tile.is_read]
        height, self.trail = self.size.height - len(unread), [self._top]
        self.boxes = treemap.lay_out([tile for tile in self._top.children if tile.is_read], width, height)
        for key in self._opened:
            tile = next((box.tile for box in self.boxes if box.tile.key == key and box.tile.children), None)
            if tile is None:
                break
            self.trail.append(tile)
            self.boxes = treemap.lay_out(tile.children, width, height)
        if self.boxes and self.current is None:
            self.selected = max(
                (box.tile for box in self.boxes), key=lambda tile: (tile.ready, tile.review)
            ).key
        strips = (
            text.fit(
                [("░░ ", FAINT), (f"{words.size(tile.size)} {tile.name}", PLAIN), (f": {tile.note}", DIM)],
                width,
            )
            for tile in unread
        )
        return [*treemap.draw(self.boxes, height, self.selected, self._mark_of), *strips]
