"""A table that draws only the rows in view, so ten thousand cost the same as ten; and its `/` filter.

Textual's `DataTable` is slow to fill with 10,000 rows, and reads `[slug]` as markup.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from hygiene_tui.reports.lines import ACCENT, DIM, PLAIN, Line, Span
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, HintedScreen, bind
from hygiene_tui.tui.widgets.lines import ToneWidget

T = TypeVar("T")
_GAP = 2
_FEW = 12  # headings start open if that makes no more rows than this


@dataclass(frozen=True, slots=True)
class Column(Generic[T]):
    title: str
    width: int  # the least that it needs
    cell: Callable[[T], Line]
    right: bool = False
    grow: int = 0  # its share of the spare width
    path: bool = False  # shortened in the middle
    tree: bool = False  # indented, with the sign of a row that opens
    drop: int = 0  # when room is short the highest goes first; 0 never goes
    wanted: Callable[[], bool] = lambda: True  # false while it would be blank in every row


@dataclass(frozen=True, slots=True)
class TableLayout(Generic[T]):
    columns: Sequence[Column[T]]
    key: Callable[[T], str]
    empty: Callable[[], str]  # names the next step
    sorts: Mapping[str, Callable[[T], Any] | None] = field(default_factory=lambda: {"": None})
    searched: Callable[[T], str] | None = None  # what a filter searches, if more than the key
    keywords: Mapping[str, Callable[[T], bool]] = field(default_factory=dict)  # filters with an exact meaning
    has_children: Callable[[T], object] = lambda row: False
    children: Callable[[T], Sequence[T]] = lambda row: ()  # the rows that it opens into
    is_heading: Callable[[T], bool] = lambda row: False  # a filter searches its children, and drops it
    starts_inside: bool = False  # the cursor starts below a lone heading, where Enter would only hide it all


class Table(ToneWidget, ScrollView, Generic[T], can_focus=True):
    COMPONENT_CLASSES = {"table--cursor"}
    BINDINGS = [
        bind("down,j", "move(1)"),
        bind("up,k", "move(-1)"),
        bind("pagedown", "page(1)"),
        bind("pageup", "page(-1)"),
        bind("home", "move(-1000000000)"),
        bind("end,G", "move(1000000000)"),
        bind("enter,right", "open"),
        bind("s", "sort"),
    ]

    class Changed(Message):
        """The cursor, the order or the filter."""

    class Opened(Message):
        def __init__(self, row: Any) -> None:
            super().__init__()
            self.row = row

    class BoxClicked(Message):
        """A click on the first cells of the row under the cursor."""

    def __init__(self, table_layout: TableLayout[T], id: str | None = None) -> None:
        super().__init__(id=id)
        self.table_layout = table_layout
        self.rows: Sequence[T] = ()
        self.order = next(iter(table_layout.sorts))
        self.filter_text = ""
        self._unfiltered: Sequence[T] = ()
        self._cursor = self._fitted_to = 0
        self._following: str | None = None  # the key that the cursor stays on, once a person has put it there
        self._widths: list[tuple[Column[T], int]] = []
        self._drawn: dict[int, Line] = {}
        self._if_empty = ""
        self._opened: dict[str, bool] = {}  # what a person has opened or closed, by key
        self._depths: list[int] = []

    @property
    def current(self) -> T | None:
        return self.rows[self._cursor] if self._cursor < len(self.rows) else None

    @property
    def counted(self) -> str:
        """How many rows it has, apart from those inside others; with a filter, how many of all match."""
        if not self.filter_text:
            return f"{len(self._unfiltered):,}"
        layout = self.table_layout
        total = sum(len(layout.children(row)) if layout.is_heading(row) else 1 for row in self._unfiltered)
        return f"{self._depths.count(0):,}/{total:,}"

    @property
    def is_following(self) -> bool:
        """Whether a person has put the cursor on a row."""
        return self._following is not None

    def show(self, rows: Sequence[T], reorder: bool = False, same_cells: bool = False) -> None:
        """Repaint only what has changed. `same_cells` promises that equal rows still look the same."""
        if reorder or (rows is not self._unfiltered and rows != self._unfiltered):
            self._unfiltered = rows
            self._arrange()
        elif not same_cells and self._looks_different():
            self._repaint()

    def _looks_different(self) -> bool:
        if not self.rows:
            return self._if_empty != self.table_layout.empty()
        return any(self._row(index) != line for index, line in self._drawn.items())

    def filter_by(self, filter_text: str) -> None:
        self.filter_text = filter_text
        self._arrange()
        self.post_message(self.Changed())

    def follow_row(self) -> None:
        """Stay on this row, wherever it moves."""
        self._following = None if self.current is None else self.table_layout.key(self.current)

    def reset(self, key: str) -> None:
        """For other rows altogether: start at this key if it turns up, else at the top."""
        self._cursor, self._following = 0, key or None
        self.scroll_to(y=0, animate=False, immediate=True)

    def toggle(self) -> bool:
        """Open or close the row under the cursor. Return False if it has no children."""
        if self.current is None or not self.table_layout.has_children(self.current):
            return False
        key = self.table_layout.key(self.current)
        self._opened[key] = not self._is_open(self._cursor)
        self.go_to(key)
        return True

    def close_group(self) -> None:
        """Close the row under the cursor, or else the one that it lies in."""
        if self.rows and not self._is_open(self._cursor):
            depth = self._depths[self._cursor]
            parents = (index for index in range(self._cursor, -1, -1) if self._depths[index] < depth)
            self._cursor = next(parents, self._cursor)
        if self.rows and self._is_open(self._cursor):
            self.toggle()

    def _is_open(self, index: int) -> bool:
        return index + 1 < len(self._depths) and self._depths[index + 1] > self._depths[index]

    def go_to(self, key: str, *inside: str) -> None:
        """`inside` has the keys of the rows to open for that."""
        self._opened |= dict.fromkeys(inside, True)
        self._following = key
        self._arrange()
        self.action_move(0)

    def action_move(self, by: int) -> None:
        before = self._cursor
        self._cursor = max(0, min(len(self.rows) - 1, self._cursor + by))
        self.follow_row()
        if not self._reveal():
            for index in (before, self._cursor):
                self.refresh_line(index + 1)
        self.post_message(self.Changed())

    def action_page(self, by: int) -> None:
        self.action_move(by * max(1, self.size.height - 2))

    def action_open(self) -> None:
        if self.current is not None:
            self.follow_row()
            self.post_message(self.Opened(self.current))

    def action_sort(self) -> None:
        names = list(self.table_layout.sorts)
        self.order = names[(names.index(self.order) + 1) % len(names)]
        self._arrange()
        self.post_message(self.Changed())

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None:
            return
        if offset.y == 0:
            self.action_sort()
        elif (index := offset.y - 1 + self.scroll_offset.y) < len(self.rows):
            self.action_move(index - self._cursor)
            if offset.x <= 4:
                self.post_message(self.BoxClicked())
            elif event.chain == 2:
                self.action_open()

    def on_resize(self) -> None:
        self._fit_columns()
        self._reveal()
        self._repaint()

    def _fit_columns(self) -> None:
        self._fitted_to, self._drawn = self.size.width, {}
        room = self.size.width - 2  # the cursor's edge, and the scrollbar
        columns = [column for column in self.table_layout.columns if column.wanted()]

        def spare() -> int:
            return room - sum(column.width + _GAP for column in columns) + _GAP

        while spare() < 0 and (worst := max(columns, key=lambda column: column.drop)).drop:
            columns.remove(worst)
        shares = sum(column.grow for column in columns) or 1
        self._widths = [
            (column, max(1, column.width + spare() * column.grow // shares)) for column in columns
        ]

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._repaint()

    def _matching(self, rows: Sequence[T]) -> Sequence[T]:
        layout, wanted = self.table_layout, self.filter_text.lower()
        if wanted in layout.keywords:
            return list(filter(layout.keywords[wanted], rows))
        candidates: list[T] = []
        for row in rows:
            candidates += layout.children(row) if layout.is_heading(row) else [row]
        text_to_search = layout.searched or layout.key
        return [row for row in candidates if wanted in text_to_search(row).lower()]

    def _unfolded(self, rows: Sequence[T], depth: int, opens: bool) -> Iterator[tuple[T, int]]:
        """Yield each visible row with its depth. With `opens`, headings start open."""
        layout = self.table_layout
        if order := layout.sorts[self.order]:
            rows = sorted(rows, key=order)
        for row in rows:
            yield row, depth
            if not layout.has_children(row):
                continue
            if self._opened.get(layout.key(row), opens and layout.is_heading(row)):
                yield from self._unfolded(layout.children(row), depth + 1, opens)

    def _arrange(self) -> None:
        table_layout = self.table_layout
        tops = self._matching(self._unfiltered) if self.filter_text else self._unfiltered
        inside = sum(len(table_layout.children(row)) for row in tops if table_layout.is_heading(row))
        unfolded = list(self._unfolded(tops, 0, opens=len(tops) == 1 or len(tops) + inside <= _FEW))
        rows, self._depths = [row for row, _ in unfolded], [depth for _, depth in unfolded]
        self.rows, before = rows, self._cursor
        if table_layout.starts_inside and self._following is None:
            self._cursor = 1 if len(tops) == 1 else 0
        self._cursor = max(0, min(self._cursor, len(rows) - 1))
        if rows and self._following not in (None, table_layout.key(rows[self._cursor])):
            followed = (index for index, row in enumerate(rows) if table_layout.key(row) == self._following)
            self._cursor = next(followed, self._cursor)
        self._fit_columns()
        self.virtual_size = Size(0, len(rows) + 1)
        if self._cursor != before:
            self._reveal()
        self._repaint()

    def _reveal(self) -> bool:
        """Scroll the cursor into view. Return whether that moved."""
        top, height = self.scroll_offset.y, self.size.height - 1
        wanted = max(min(top, self._cursor), self._cursor - height + 1) if height > 0 else 0
        if wanted != top:
            self.scroll_to(y=wanted, animate=False, immediate=True, force=True)
        return wanted != top

    def _repaint(self) -> None:
        self._drawn, self._if_empty = {}, self.table_layout.empty()
        self.refresh()

    def _row(self, index: int) -> Line:
        row, line = self.rows[index], list[Span]()
        for column, width in self._widths:
            if column.tree:
                prefix = self._tree_prefix(index)
                line.append((prefix, ACCENT))
                width = max(1, width - len(prefix))
            line += [*text.fit(column.cell(row), width, column.right, column.path), (" " * _GAP, PLAIN)]
        return line

    def _tree_prefix(self, index: int) -> str:
        indent = " " * self._depths[index]
        if self._is_open(index):
            return f"{indent}▾ "
        return f"{indent}▸ " if self.table_layout.has_children(self.rows[index]) else f"{indent}  "

    def _header(self) -> Line:
        line: Line = [(" ", PLAIN)]
        for column, width in self._widths:
            tone = ACCENT if column.title.lower() == self.order else DIM
            line += [*text.fit([(column.title, tone)], width, column.right), (" " * _GAP, PLAIN)]
        return line

    def render_line(self, y: int) -> Strip:
        if not self.rows:
            message = (
                f'Nothing matches "{self.filter_text}". Esc clears the filter.'
                if self.filter_text
                else self.table_layout.empty()
            )
            lines = [[], *text.wrap([(f"  {message}", DIM)], max(10, self.size.width - 2))]
            return self.strip(lines[y] if y < len(lines) else [])
        if self._fitted_to != self.size.width:  # a frame is painted before the resize event comes
            self._fit_columns()
        if y == 0:
            return self.strip(self._header())
        if (index := y - 1 + self.scroll_offset.y) >= len(self.rows):
            return self.strip([])
        line = self._drawn[index] = self._drawn.get(index) or self._row(index)
        if index == self._cursor and self.has_focus:
            return self.strip(
                [("▌", ACCENT), *line], self.get_component_rich_style("table--cursor").background_style
            )
        return self.strip([(" ", PLAIN), *line])


if TYPE_CHECKING:
    from textual.widgets import Input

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
