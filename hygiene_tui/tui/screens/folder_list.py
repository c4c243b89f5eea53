"""The explorer's list: the entries of one folder by size, or what grew most."""

from hygiene_tui.core import words
from hygiene_tui.core.facts.usage import Measure
from hygiene_tui.core.paths import PathSet, name_of
from hygiene_tui.features.browse import FolderEntry
from hygiene_tui.reports import rows
from hygiene_tui.reports.lines import ACCENT, DIM, PLAIN, STRONG, WARN, Line, joined, state_span
from hygiene_tui.tui.view_model import ViewState
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.table import Column, Table, TableLayout


class FolderList(Table[FolderEntry]):
    def __init__(self, view: ViewState, folder: str) -> None:
        super().__init__(self._table_layout())
        self._view, self.folder, self.message = view, folder, ""
        self._roots = PathSet(root.path for root in view.snapshot.roots if not root.pattern)
        self.entries: list[FolderEntry] = []
        self.marked: set[str] = set()  # plain files, which no purge takes
        self.total = self._unmeasured = self._biggest = 0

    def show_entries(self, entries: list[FolderEntry]) -> None:
        self.entries, self._biggest = entries, max((entry.size or 1 for entry in entries), default=1)
        self.total = sum(entry.size or 0 for entry in entries)
        self._unmeasured = sum(entry.size is None for entry in entries)
        self.show(entries)

    def heading(self, width: int) -> Line:
        if not self.folder:
            return [("What grew most", STRONG), (", then what was written lately, and what is biggest", DIM)]
        measuring = f"measuring {self._unmeasured:,}" if self._unmeasured else ""
        sums = joined([(measuring, ACCENT), (words.size(self.total), STRONG)])
        name = text.fit([(self.folder, STRONG)], width - text.width_of(sums) - 1, middle=True)
        return [*name, (" ", PLAIN), *sums]

    def _growth(self, entry: FolderEntry) -> int:
        if entry.finding:
            return entry.finding.bytes if entry.finding.measure is Measure.GROWTH else 0
        growth = self._view.snapshot.growth_of_path(entry.path)
        return growth.change if growth else 0

    def _remark(self, entry: FolderEntry) -> Line:
        if self.folder and (item := self._view.model.by_path.get(entry.path)):
            return joined(
                [
                    ("[x]" * self._view.marks.has(item), ACCENT),
                    state_span(item.verdict),
                    ("DB" if item.risk else "", WARN),
                    (item.rule, DIM),
                ],
                " ",
            )
        if entry.remark:
            return [(entry.remark, WARN if "unreadable" in entry.remark else DIM)]
        if not self.folder or self._roots.above(self.folder):
            return []
        if self._roots.above(entry.path):
            return [("a root", ACCENT)]
        return [("holds a root" if self._roots.below(entry.path) else "", ACCENT)]

    def _table_layout(self) -> TableLayout[FolderEntry]:
        def share(entry: FolderEntry) -> Line:
            return text.bar((entry.size or 0) / self._biggest, 12)

        return TableLayout(
            (
                Column(
                    "SIZE",
                    9,
                    lambda it: [("…", DIM) if it.size is None else (words.size(it.size), STRONG)],
                    right=True,
                ),
                Column("GROWTH", 8, lambda it: text.growth(self._growth(it)), right=True),
                Column("", 12, share, drop=2, wanted=lambda: bool(self.folder)),
                Column(
                    "NAME",
                    20,
                    lambda it: [
                        ("[x] " * (it.path in self.marked), ACCENT),
                        *text.path_line(name_of(it.path) if self.folder else self._view.short(it.path)),
                        ("/" * it.is_folder, DIM),
                    ],
                    grow=3,
                    path=True,
                ),
                Column(
                    "FILES",
                    9,
                    lambda it: [(f"{it.files:,}" if it.is_folder else "", DIM)],
                    right=True,
                    drop=3,
                    wanted=lambda: bool(self.folder),
                ),
                Column(
                    "IDLE",
                    6,
                    lambda it: [(rows.idle(it.newest, self._view.now), DIM)],
                    right=True,
                    wanted=lambda: bool(self.folder),
                ),
                Column("", 23, self._remark, grow=1, drop=1),
            ),
            key=lambda entry: entry.path,
            empty=lambda: self.message,
            sorts={
                "size": None,
                "growth": lambda it: -self._growth(it),
                "idle": lambda it: -it.newest,
                "files": lambda it: -it.files,
                "name": lambda it: it.path,
            },
        )
