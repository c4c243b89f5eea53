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
        self._unmeasured = len([entry for entry in entries if entry.size is None])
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
                    ("[x]" if self._view.marks.has(item) else "", ACCENT),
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

        def size(entry: FolderEntry) -> Line:
            return [("…", DIM)] if entry.size is None else [(words.size(entry.size), STRONG)]

        def name(entry: FolderEntry) -> Line:
            mark = "[x] " if entry.path in self.marked else ""
            path = name_of(entry.path) if self.folder else self._view.short(entry.path)
            return [(mark, ACCENT), *text.path_line(path), ("/" if entry.is_folder else "", DIM)]

        def files(entry: FolderEntry) -> Line:
            return [(f"{entry.files:,}" if entry.is_folder else "", DIM)]

        def idle(entry: FolderEntry) -> Line:
            return [(rows.idle(entry.newest, self._view.now), DIM)]

        def is_in_folder() -> bool:
            return bool(self.folder)

        return TableLayout(
            (
                Column("SIZE", 9, size, right=True),
                Column("GROWTH", 8, lambda entry: text.growth(self._growth(entry)), right=True),
                Column("", 12, share, drop=2, wanted=is_in_folder),
                Column("NAME", 20, name, grow=3, path=True),
                Column("FILES", 9, files, right=True, drop=3, wanted=is_in_folder),
                Column("IDLE", 6, idle, right=True, wanted=is_in_folder),
                Column("", 23, self._remark, grow=1, drop=1),
            ),
            key=lambda entry: entry.path,
            empty=lambda: self.message,
            sorts={
                "size": None,
                "growth": lambda entry: -self._growth(entry),
                "idle": lambda entry: -entry.newest,
                "files": lambda entry: -entry.files,
                "name": lambda entry: entry.path,
            },
        )
