"""Add a root from the screen."""

from collections.abc import Iterable, Sequence

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input

from hygiene_tui.core.config.values import DECLARABLE, RootKind
from hygiene_tui.engine.context import Context
from hygiene_tui.features.settings import edits
from hygiene_tui.tui.background import Background
from hygiene_tui.tui.screens.dialogs import Dialog
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.lines import Lines, hint
from hygiene_tui.tui.widgets.text import ACCENT, BAD, DIM, PLAIN, STRONG, Line

_MEANING = {
    RootKind.TASKS: "scratch in each child folder goes after 7 d; evidence stays",
    RootKind.TEMP: "each child goes WHOLE after 2 d",
    RootKind.LOGS: "EVERY file goes after 30 d",
    RootKind.REPOS: "only clean worktrees go, after 14 d; branches stay",
}


class AddRoot(Dialog[str]):
    BINDINGS = [Binding("down,tab", "kind(1)", show=False), Binding("up,shift+tab", "kind(-1)", show=False)]

    def __init__(self, context: Context, background: Background) -> None:
        super().__init__("Add a root")
        self._engine_context, self._background = context, background
        self._kind, self._problem = RootKind.TASKS, ""
        self._lines = Lines(self._draw, "kinds")

    def body(self) -> Iterable[Widget]:
        return Input(placeholder="A folder, such as ~/agent-output"), self._lines

    def hints(self) -> Sequence[tuple[Line, str]]:
        return [hint("enter", "Save"), hint("tab", "Kind"), hint("esc", "Cancel")]

    def action_kind(self, step: int) -> None:
        self._kind = DECLARABLE[(DECLARABLE.index(self._kind) + step) % len(DECLARABLE)]
        self._lines.redraw()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._background.run(
            lambda: edits.add_root(self._engine_context, event.value, self._kind), self._saved, self._refused
        )

    def _saved(self, path: str) -> None:
        if self.is_active:
            self.dismiss(path)

    def _refused(self, reason: str) -> None:
        self._problem = reason
        self._lines.redraw()

    def _draw(self, width: int) -> Iterable[Line]:
        for kind in DECLARABLE:
            chosen = kind is self._kind
            yield [
                ("(•) " if chosen else "( ) ", ACCENT),
                (f"{kind:<7}", STRONG if chosen else PLAIN),
                (_MEANING[kind], DIM),
            ]
        yield []
        yield from text.wrap(
            [
                (self._problem, BAD)
                if self._problem
                else (f"It is saved in {self._engine_context.scope.config_file}", DIM)
            ],
            width,
        )
