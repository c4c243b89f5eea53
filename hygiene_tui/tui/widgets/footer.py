"""Keys, and the footer that shows those that matter now."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from textual import events
from textual.binding import Binding
from textual.screen import Screen

from hygiene_tui.reports.lines import ACCENT, DIM, Line
from hygiene_tui.tui.widgets.lines import TONE_CLASSES, Lines
from hygiene_tui.tui.widgets.text import width_of

T = TypeVar("T")
_KEY_NAMES = {"?": "question_mark", "/": "slash", "esc": "escape", "←": "left", "↑↓": "down"}


def bind(keys: str, action: str) -> Binding:
    """With priority each key is finished before the next is routed, so typing ahead lands where it should."""
    return Binding(keys, action, show=False, priority=True)


class Hint(NamedTuple):
    """An entry of the footer. A click on it presses the key."""

    key: str  # as it is shown
    label: str


class HintFooter(Lines):
    """One line of keys that can be clicked.

    Textual's `Footer` rebuilds a widget for each key, which takes 90 ms, and our keys change with the row.
    """

    def __init__(self, screen: "HintedScreen[Any]") -> None:
        super().__init__(self._draw_keys)
        self._hints = screen.hints
        self._ends: list[tuple[int, str]] = []  # the column at which each key's label ends

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def on_click(self, event: events.Click) -> None:
        if key := next((key for end, key in self._ends if event.x < end), None):
            self.app.simulate_key(_KEY_NAMES.get(key, key))

    def _draw_keys(self, width: int) -> list[Line]:
        line: Line = []
        self._ends = []
        for key, label in self._hints():
            entry = [(f" {key}", ACCENT), (f" {label} ", DIM)]
            if width_of(line + entry) <= width:
                line += entry
                self._ends.append((width_of(line), key))
        return [line]


class HintedScreen(Screen[T]):
    """Its footer shows `hints()`. `refresh_bindings()` says that they may have changed."""

    COMPONENT_CLASSES = TONE_CLASSES

    def on_screen_resume(self) -> None:
        """Free the dialog that has just closed: this cache of Textual's holds every line that it drew."""
        with suppress(ImportError, AttributeError):  # it is private, so a later Textual may lack it
            from textual._styles_cache import StylesCache

            StylesCache.get_inner_outer.cache_clear()

    def hints(self) -> Sequence[Hint]:
        return ()
