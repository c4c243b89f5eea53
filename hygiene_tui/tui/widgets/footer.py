"""Keys, and a screen that tells Textual's footer which of them to show."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from textual.binding import ActiveBinding, Binding
from textual.screen import Screen
from textual.widgets import Footer

from hygiene_tui.tui.widgets.lines import TONE_CLASSES

T = TypeVar("T")
_KEY_NAMES = {"?": "question_mark", "/": "slash", "esc": "escape", "←": "left", "↑↓": "down"}


def bind(keys: str, action: str) -> Binding:
    """With priority each key is finished before the next is routed, so typing ahead lands where it should."""
    return Binding(keys, action, show=False, priority=True)


def hint(key: str, label: str) -> Binding:
    """Return an entry for the footer. A click on it presses the key."""
    return Binding(_KEY_NAMES.get(key, key), f"hint({key!r})", label, key_display=key)


class HintFooter(Footer):
    """Rebuilding costs 20 ms, so it happens only when the keys have changed."""

    def __init__(self) -> None:
        super().__init__(show_command_palette=False, compact=True)
        self._shown: object = None

    def on_mount(self) -> None:
        self.bindings_changed(self.screen)

    def bindings_changed(self, screen: Screen[object]) -> None:
        if screen.active_bindings != self._shown:
            self._shown = screen.active_bindings if self.app.app_focus else None
            # Each key watches `compact`, and Textual drops a removed watcher only when that changes.
            self.mutate_reactive(Footer.compact)
            super().bindings_changed(screen)


class HintedScreen(Screen[T]):
    """Its footer shows `hints()`, not every key that is bound."""

    COMPONENT_CLASSES = TONE_CLASSES

    def on_screen_resume(self) -> None:
        """Free the dialog that has just closed: this cache of Textual's holds every line that it drew."""
        with suppress(ImportError, AttributeError):  # it is private, so a later Textual may lack it
            from textual._styles_cache import StylesCache

            StylesCache.get_inner_outer.cache_clear()

    def hints(self) -> Sequence[Binding]:
        return ()

    @property
    def active_bindings(self) -> dict[str, ActiveBinding]:
        return {each.key: ActiveBinding(self, each, True) for each in self.hints()}
