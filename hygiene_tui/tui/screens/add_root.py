"""Add a root from the screen."""

from collections.abc import Iterable, Sequence

from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, RadioButton, RadioSet

from hygiene_tui.core.roots import BEHAVIOURS, DECLARABLE, RootKind
from hygiene_tui.features import settings
from hygiene_tui.reports.lines import BAD, DIM, Line
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import Dialog
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint
from hygiene_tui.tui.widgets.lines import Lines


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
