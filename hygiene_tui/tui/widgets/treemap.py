"""The explorer's map: tiles laid out as boxes, to move between, open and mark."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import squarify  # type: ignore[import-untyped]
from textual.geometry import Region

from hygiene_tui.core import words
from hygiene_tui.core.sizes import LEAST_SIZE
from hygiene_tui.features.explorer import Tile, fitted
from hygiene_tui.reports.lines import ACCENT, DIM, FAINT, OK, PLAIN, STRONG, WARN, Line, Span, joined
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.lines import Lines

# The three fills differ without colour too.
READY, REVIEW, STAYS = ("█", OK), ("▒", WARN), ("·", DIM)
_LEAST_CELLS = 60  # a smaller box has no room for its name, so it is drawn at this size
_ASPECT = 3.5  # boxes are made this many times wider than high, in cells, to give names room


@dataclass(frozen=True, slots=True)
class Box:
    tile: Tile
    region: Region


def lay_out(tiles: Sequence[Tile], width: int, height: int) -> list[Box]:
    """Return boxes that fill the area without overlap, the biggest first."""
    area = width * height
    if not tiles or area < _LEAST_CELLS:
        return []
    least = _LEAST_CELLS / area
    shown = fitted(tiles, least, spare=max(1, min(8, int(0.3 / least))))
    total = sum(tile.size for tile in shown)
    sizes = squarify.normalize_sizes(
        [max(tile.size, least * total) for tile in shown], width / _ASPECT, height
    )
    boxes = []
    for tile, rectangle in zip(shown, squarify.squarify(sizes, 0, 0, width / _ASPECT, height), strict=True):
        left, right = (round(x * _ASPECT + 1e-6) for x in (rectangle["x"], rectangle["x"] + rectangle["dx"]))
        top, bottom = (round(y + 1e-6) for y in (rectangle["y"], rectangle["y"] + rectangle["dy"]))
        boxes.append(Box(tile, Region.from_corners(left, top, right, bottom)))
    return boxes


def neighbour(boxes: Sequence[Box], start: Box, across: int, down: int) -> Box:
    """Return the nearest box in that direction, or `start` at the edge."""
    here = start.region

    def distance(box: Box) -> tuple[int, int]:
        there = box.region
        if across:
            gap = there.x - here.right if across > 0 else here.x - there.right
            shared = min(here.bottom, there.bottom) - max(here.y, there.y)
        else:
            gap = there.y - here.bottom if down > 0 else here.y - there.bottom
            shared = min(here.right, there.right) - max(here.x, there.x)
        return (gap if shared > 0 else -1), -shared

    return min((box for box in boxes if box != start and distance(box)[0] >= 0), key=distance, default=start)


def draw(
    boxes: Sequence[Box], height: int, selected: str, mark: Callable[[Tile], str], nested: bool = True
) -> list[Line]:
    """Return `height` lines. `mark` gives the sign that stands before a tile's size.

    With `nested`, a box that has the room shows its own boxes.
    """
    lines: list[Line] = [[] for _ in range(height)]
    for box in sorted((box for box in boxes if box.region.area), key=lambda box: box.region.x):
        for y, line in enumerate(_box_lines(box, box.tile.key == selected, mark, nested), box.region.y):
            lines[y] += line
    return lines


def _box_lines(box: Box, is_selected: bool, mark_of: Callable[[Tile], str], nested: bool) -> list[Line]:
    mark = mark_of(box.tile)
    tile, (width, height) = box.tile, box.region.size
    corners, across, side = ("┏┓┗┛", "━", "┃") if is_selected else ("╭╮╰╯", "─", "│")
    edge, inner = ACCENT if is_selected else FAINT, width - 2
    if inner < 1:
        return [[(side * width, edge)]] * height

    def border(label: Line, left: str, right: str) -> Line:
        label = text.shortened(label, inner)
        return [(left, edge), *label, (across * (inner - text.width_of(label)) + right, edge)]

    name: Line = [(tile.name, STRONG if nested else PLAIN)]
    size = words.size(tile.size)
    if height == 1:
        return [border([(mark, ACCENT), *name, (f" {size}", DIM)], corners[0], corners[1])]
    if nested and inner >= 16 and height >= 6 and (inside := lay_out(tile.children, inner, height - 2)):
        filling = draw(inside, height - 2, "", mark_of, nested=False)
    else:
        cells = _fill(tile, inner * (height - 2))
        filling = [_runs(cells[start : start + inner]) for start in range(0, len(cells), inner)]
    body = [[(side, edge), *line, (side, edge)] for line in filling]
    footing = [(mark, ACCENT), (size if len(mark + size) <= inner else "", PLAIN if is_selected else DIM)]
    grew = [(" ", PLAIN), *text.growth(tile.growth)]
    if abs(tile.growth) >= LEAST_SIZE and text.width_of([*footing, *grew]) <= inner:
        footing += grew
    return [border(name, corners[0], corners[1]), *body, border(footing, corners[2], corners[3])]


def _fill(tile: Tile, count: int) -> list[Span]:
    """Return the cells in reading order. What can go is at the bottom, and never rounds to nothing."""
    ready = text.cells_for(tile.ready / tile.size, count)
    review = min(count - ready, text.cells_for(tile.review / tile.size, count))
    return [STAYS] * (count - ready - review) + [REVIEW] * review + [READY] * ready


def _runs(cells: Sequence[Span]) -> Line:
    return [(char * len(list(run)), tone) for (char, tone), run in groupby(cells)]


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
            (READY, "purge"),
            (REVIEW, "review"),
            (STAYS, "stays"),
        ):
            legend += [("  ", PLAIN), (char * 2, tone), (f" {meaning}", DIM)]
        trail = joined(((tile.name, STRONG) for tile in self.trail), " › ")
        if self.trail:
            trail.append((f"  {words.size(self.trail[-1].size)}", PLAIN))
        return [*text.fit(trail, width - text.width_of(legend), middle=True), *legend]

    def move(self, across: int, down: int) -> None:
        if self.current:
            self.selected = neighbour(self.boxes, self.current, across, down).tile.key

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
        self.boxes = lay_out([tile for tile in self._top.children if tile.is_read], width, height)
        for key in self._opened:
            tile = next((box.tile for box in self.boxes if box.tile.key == key and box.tile.children), None)
            if tile is None:
                break
            self.trail.append(tile)
            self.boxes = lay_out(tile.children, width, height)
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
        return [*draw(self.boxes, height, self.selected, self._mark_of), *strips]
