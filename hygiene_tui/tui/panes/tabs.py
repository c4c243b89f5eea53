"""The numbered tabs of a small terminal."""

from collections.abc import Callable, Mapping

from textual.content import Content
from textual.widgets import Tab, Tabs

from hygiene_tui.tui.view_model import Pane


class PaneTabs(Tabs, can_focus=False):
    def __init__(self, pane: Pane, chosen: Callable[[Pane], None]) -> None:
        self._by_pane = {each: Tab("", id=f"tab-{each}") for each in Pane}
        super().__init__(*self._by_pane.values(), active=f"tab-{pane}")
        self._pane, self._chosen = pane, chosen

    def relabel(self, pane: Pane, counts: Mapping[Pane, str]) -> None:
        for number, (each, tab) in enumerate(self._by_pane.items(), start=1):
            label = f"{number} {each.title()} {counts[each]}"
            if label != tab.label_text:
                tab.label = Content(label)
        self._pane = pane
        if self.is_mounted:
            self.active = f"tab-{pane}"

    def on_tabs_tab_activated(self) -> None:
        if self.active != f"tab-{self._pane}":
            self._chosen(Pane(self.active.removeprefix("tab-")))
