"""The `/` filter of a screen that shows a table."""

from typing import TYPE_CHECKING, Any, TypeVar

from hygiene_tui.tui.widgets.footer import Hint, HintedScreen
from hygiene_tui.tui.widgets.table import Table

if TYPE_CHECKING:
    from textual.widgets import Input

T = TypeVar("T")
FILTER_HINTS = (Hint("enter", "Keep the filter"), Hint("esc", "Clear it"))


class FilteredScreen(HintedScreen[T]):
    _filter: "Input | None" = None

    @property
    def table(self) -> Table[Any]:
        raise NotImplementedError

    @property
    def is_filtering(self) -> bool:
        return self._filter is not None and self.focused is self._filter

    def on_input_changed(self, event: "Input.Changed") -> None:
        self.table.filter_by(event.value)

    def on_input_submitted(self) -> None:
        self.close_filter()

    async def action_filter(self) -> None:
        from textual.widgets import Input

        if not self._filter:
            self._filter = Input(self.table.filter_text, placeholder="Filter", compact=True)
            await self.mount(self._filter, before="HintFooter")
        self.set_focus(self._filter)

    def action_end_filter(self) -> None:
        self.table.filter_by("")
        self.close_filter()

    def close_filter(self) -> None:
        self.set_focus(self.table, scroll_visible=False)
        if self._filter:
            self._filter.remove()
            self._filter = None
