"""Widgets that draw lines of text: a fixed block, and a pager."""

from collections.abc import Callable, Iterable

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from hygiene_tui.core import words
from hygiene_tui.reports.lines import PLAIN, TONES, Line
from hygiene_tui.tui.widgets import text

# They belong to each screen: resolving them for every widget would slow the first frame.
TONE_CLASSES = {f"tone--{tone}" for tone in TONES}


class ToneWidget(Widget):
    """Turns tones into the styles that the stylesheet gives them."""

    ALLOW_SELECT = False
    _tones: dict[str, Style] | None = None

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._tones = None

    def strip(self, line: Line, background: Style | None = None) -> Strip:
        tones = self._tones = self._tones or {tone: self._resolve(tone) for tone in TONES}
        segments = [Segment(piece, tones[tone] + background) for piece, tone in text.safe(line) if piece]
        return Strip(segments).adjust_cell_length(self.size.width, tones[PLAIN] + background).simplify()

    def _resolve(self, tone: str) -> Style:
        styles, under = self.screen.get_component_styles(f"tone--{tone}"), self.background_colors[1]
        return Style(color=(under + styles.color).rich_color, bgcolor=under.rich_color) + styles.text_style


def literal_title(title: str) -> Content:
    """Return a border title that is never read as markup."""
    return Content(words.printable(title))


class Lines(ToneWidget):
    """Repaints only when its text has changed, which keeps an idle dashboard idle."""

    def __init__(self, draw: Callable[[int], Iterable[Line]], id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._drawn_at = Size(0, 0)
        self.lines: list[Line] = []

    def redraw(self) -> None:
        lines = list(self._draw(self.size.width)) if self.size.width else []
        before, self.lines, self._drawn_at = self.lines, lines, self.size
        if len(lines) != len(before):
            self.refresh(layout=self.styles.is_auto_height)
            return
        for y, line in enumerate(lines[: self.size.height]):
            if line != before[y]:
                self.refresh(Region(0, y, self.size.width, 1))

    def on_resize(self) -> None:
        self.redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(list(self._draw(width)))

    def render_line(self, y: int) -> Strip:
        if not self._drawn_at.width:  # the first frame is painted before the resize event comes
            self.lines, self._drawn_at = list(self._draw(self.size.width)), self.size
        return self.strip(self.lines[y] if y < len(self.lines) else [])


class Pager(ToneWidget, ScrollView, can_focus=False):
    """Any number of lines, wrapped and never cut."""

    KEYS = [
        Binding("down,j", "page('down')", show=False),
        Binding("up,k", "page('up')", show=False),
        Binding("pagedown", "page('page_down')", show=False),
        Binding("pageup", "page('page_up')", show=False),
        Binding("home", "page('home')", show=False),
        Binding("end", "page('end')", show=False),
    ]

    def __init__(self, lines: Iterable[Line], other_rows: Callable[[], int] = lambda: 6) -> None:
        """`other_rows` is how many rows of the screen the rest of its dialog needs."""
        super().__init__()
        self._other_rows = other_rows
        self._source = list(lines)
        self.lines: list[Line] = []
        self._wrapped_at = 0

    def show(self, lines: Iterable[Line]) -> None:
        if (source := list(lines)) != self._source:
            self._source, self._wrapped_at = source, 0
            self.on_resize()
            self.refresh(layout=True)

    def _wrap(self, width: int) -> None:
        if width != self._wrapped_at and width > 1:
            # One cell is left for the scrollbar.
            self.lines = text.wrap_all(self._source, width - 1)
            self._wrapped_at = width

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._wrap(self._wrapped_at or width)
        return max(1, min(len(self.lines), viewport.height - self._other_rows()))

    def on_resize(self) -> None:
        self._wrap(self.size.width)
        self.virtual_size = Size(0, len(self.lines))

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        return self.strip(self.lines[index] if index < len(self.lines) else [])
