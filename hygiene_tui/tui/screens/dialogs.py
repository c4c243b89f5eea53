"""The frame that every dialog shares, and the small dialogs: a page, a question, a list, a new root."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Input, RadioButton, RadioSet

from hygiene_tui.core.roots import BEHAVIOURS, DECLARABLE, RootKind
from hygiene_tui.features import settings
from hygiene_tui.reports.lines import ACCENT, BAD, DIM, WARN, Line
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, HintedScreen, HintFooter, bind
from hygiene_tui.tui.widgets.lines import Lines, Pager, literal_title
from hygiene_tui.tui.widgets.table import Table, TableLayout

T = TypeVar("T")
PAUSE = 0.4  # seconds without typing before a `y` counts as an answer


class Dialog(ModalScreen[T], HintedScreen[T]):
    COMPONENT_CLASSES = HintedScreen.COMPONENT_CLASSES  # Textual inherits them from the first base only
    BINDINGS = [bind("escape", "close"), Binding("q", "close", show=False), *Pager.KEYS]

    def __init__(self, title: str, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._heading = title

    def body(self) -> Iterable[Widget]:
        return ()

    def hints(self) -> Sequence[Hint]:
        return [Hint("esc", "Close")]

    def compose(self) -> ComposeResult:
        frame = Vertical(*self.body(), HintFooter(self), id="frame")
        frame.border_title = literal_title(self._heading)
        yield frame

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss(None)

    def remove_from_stack(self) -> None:
        """Close it, and any dialog over it, such as the question before quitting."""
        app = self.app
        while self in app.screen_stack:
            app.pop_screen()

    def action_page(self, where: str) -> None:
        for pager in self.query(Pager):
            getattr(pager, f"scroll_{where}")(animate=False)


class Page(Dialog[bool]):
    """Text to read. It returns True after Enter, which `onward` names if that leads somewhere."""

    BINDINGS = [Binding("enter", "onward", show=False)]

    def __init__(self, title: str, lines: Iterable[Line], onward: str = "") -> None:
        super().__init__(title)
        self.pager, self._onward = Pager(lines), onward

    def hints(self) -> Sequence[Hint]:
        if self._onward:
            return [Hint("enter", self._onward), Hint("esc", "Close")]
        return [Hint("esc", "Close")]

    def action_onward(self) -> None:
        if self.is_active:
            self.dismiss(True)

    def body(self) -> Iterable[Widget]:
        yield self.pager


class WaitingPage(Page):
    """A page that slow work fills in. Closing it sets `stop`."""

    def __init__(self, title: str) -> None:
        super().__init__(title, [[("Working… Esc stops.", ACCENT)]])
        self.stop = threading.Event()

    def on_unmount(self) -> None:
        self.stop.set()

    def fail(self, reason: str) -> None:
        self.pager.show([[(reason, WARN)]])


class ConfirmDialog(Dialog[bool]):
    """Returns True for `verb`, False for `instead`, and None for Cancel, which has the focus."""

    AUTO_FOCUS = "#cancel"
    BINDINGS = [
        Binding("n", "close", show=False),
        Binding("left", "app.focus_previous", show=False),
        Binding("right", "app.focus_next", show=False),
    ]

    def __init__(
        self,
        title: str,
        summary: Callable[[], Iterable[Line]],
        lines: Iterable[Line],
        verb: str,
        instead: str = "",
    ) -> None:
        super().__init__(title, classes="question")
        self._last_typed, self._instead = time.monotonic(), instead
        self.summary = Lines(lambda width: text.wrap_all(summary(), width), "summary")
        self.pager, self._verb = Pager(lines, lambda: 7 + len(self.summary.lines)), verb

    def ask(self, app: App[Any], agreed: Callable[[], object]) -> None:
        def answered(answer: bool | None) -> None:
            if answer:
                agreed()

        app.push_screen(self, answered)

    def body(self) -> Iterable[Widget]:
        yield from (self.summary, self.pager)
        buttons = [Button("Cancel", id="cancel", compact=True)]
        if self._instead:
            buttons.append(Button(self._instead, id="instead", compact=True))
        buttons.append(Button(self._verb, id="agree", compact=True))
        yield Horizontal(*buttons, id="buttons")

    def hints(self) -> Sequence[Hint]:
        return [Hint("esc", "Cancel"), Hint("y", self._verb), Hint("↑↓", "Scroll")]

    def on_button_pressed(self, event: Button.Pressed) -> None:
        if self.is_active:
            self.dismiss({"agree": True, "instead": False}.get(event.button.id or ""))

    def on_key(self, event: events.Key) -> None:
        """A word typed at the wrong screen, such as "ready", must not open this and agree to it."""
        if event.key == "y" and event.time - self._last_typed > PAUSE and self.is_active:
            event.stop()
            self.dismiss(True)
        elif event.is_printable and event.key != "y":
            self._last_typed = event.time


class TypedConfirmation(Dialog[bool]):
    """Returns True only after `yes` and Enter."""

    def __init__(self, title: str, lines: Iterable[Line], verb: str) -> None:
        super().__init__(title, classes="question")
        self._pager, self._verb = Pager(lines, lambda: 8), verb

    def body(self) -> Iterable[Widget]:
        return self._pager, Input(placeholder="Type yes, then Enter", id="typed")

    def hints(self) -> Sequence[Hint]:
        return [Hint("esc", "Cancel"), Hint("enter", self._verb)]

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip().lower() != "yes":
            event.input.clear()
        elif self.is_active:
            self.dismiss(True)


class Picker(Dialog[None], Generic[T]):
    """A list to pick from. It stays open behind whatever a row opens."""

    def __init__(
        self,
        title: str,
        table_layout: TableLayout[T],
        rows: Sequence[T],
        verb: str,
        opened: Callable[[T], object],
    ) -> None:
        super().__init__(title, classes="tall")
        self._table, self._rows, self._verb, self._opened = Table(table_layout), rows, verb, opened

    @property
    def table(self) -> Table[T]:
        return self._table

    def body(self) -> Iterable[Widget]:
        yield self.table

    def hints(self) -> Sequence[Hint]:
        return [Hint("enter", self._verb), Hint("esc", "Close")]

    def on_mount(self) -> None:
        self.table.show(self._rows)

    def on_table_changed(self) -> None:
        self.refresh_bindings()

    def on_table_opened(self, event: Table.Opened) -> None:
        self._opened(event.row)


class _Unstoppable(Dialog[None]):
    def body(self) -> Iterable[Widget]:
        yield Pager([[("Working…", ACCENT)]])

    def hints(self) -> Sequence[Hint]:
        return ()

    def action_close(self) -> None:
        """Do nothing: the work's result must be seen first."""


def while_waiting(
    parts: AppParts, title: str, work: Callable[[], T], done: Callable[[T], object], changes: bool = False
) -> None:
    """Do slow work behind a dialog, then call `done`, or show why it failed.

    Esc abandons work that only reads. Work that `changes` things is waited for, even by quitting.
    """
    dialog = _Unstoppable(title) if changes else WaitingPage(title)

    def close_then(call: Callable[[], object]) -> None:
        if dialog in parts.app.screen_stack:
            dialog.remove_from_stack()
            call()

    def show_failure(reason: str) -> None:
        parts.app.push_screen(Page(f"{title} failed", [[(reason, WARN)]]))

    parts.app.push_screen(dialog)
    parts.background.run(
        work,
        lambda result: close_then(lambda: done(result)),
        lambda reason: close_then(lambda: show_failure(reason)),
        threading.Event() if changes else None,
    )


class AddRoot(Dialog[str]):
    BINDINGS = [Binding("down,tab", "kind(1)", show=False), Binding("up,shift+tab", "kind(-1)", show=False)]

    def __init__(self, parts: AppParts) -> None:
        super().__init__("Add a root")
        self._parts = parts
        self._problem = ""
        self._buttons = [
            RadioButton(
                Content(f"{kind:<7}{BEHAVIOURS[kind].description}"),
                value=kind is RootKind.TASKS,
                compact=True,
            )
            for kind in DECLARABLE
        ]
        self._kinds = RadioSet(*self._buttons, compact=True)
        self._kinds.can_focus = False  # the path keeps the keys
        self._lines = Lines(self._draw, "note")

    def body(self) -> Iterable[Widget]:
        return Input(placeholder="A folder, such as ~/agent-output"), self._kinds, self._lines

    def hints(self) -> Sequence[Hint]:
        return [Hint("enter", "Save"), Hint("tab", "Kind"), Hint("esc", "Cancel")]

    def action_kind(self, step: int) -> None:
        self._buttons[(self._kinds.pressed_index + step) % len(DECLARABLE)].value = True

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        kind = DECLARABLE[self._kinds.pressed_index]
        self._parts.background.run(
            lambda: settings.add_root(self._parts.context, event.value, kind), self._saved, self._refused
        )

    def _saved(self, path: str) -> None:
        if self.is_active:
            self.dismiss(path)

    def _refused(self, reason: str) -> None:
        self._problem = reason
        self._lines.redraw()

    def _draw(self, width: int) -> Iterable[Line]:
        if self._problem:
            return text.wrap([(self._problem, BAD)], width)
        return text.wrap([(f"It is saved in {self._parts.context.scope.config_file}", DIM)], width)
