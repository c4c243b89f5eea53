"""What is shown before a purge: the table of a dry run, and the list that a person confirms."""

from collections.abc import Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.item import Item
from hygiene_tui.core.loss import LossCategory
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.policy.decisions import Decision, decisions
from hygiene_tui.core.report import Plan
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB
from hygiene_tui.reports import purge_text, rows
from hygiene_tui.reports.lines import BAD, DIM, PLAIN, STRONG, WARN, Line, plain
from hygiene_tui.reports.rows import ItemRow

_ROOM = 15  # lines for the decisions and their items, so that all fits on one screen
_LINES_PER_EXPLAINED_ITEM = 3


def lines(snapshot: Snapshot, plan: Plan, home: str, every_item: bool, to_confirm: bool) -> Iterator[Line]:
    """Yield what `hygiene purge` prints first. With `to_confirm`, every path in the plan is named."""
    count = words.count(len(plan.items), "item")
    if to_confirm and not every_item:
        found = decisions(plan.items, snapshot.found.items, together=True)
        explains = _fit_with_reasons(len(plan.items), len(found))
        yield from planned_items(found, home, explains)
        yield []
        # Last, so that a long list does not scroll them away.
        yield from decision_lines(found, loss_prefix="you lose ")
    else:
        yield from _table(snapshot.found.items, plan, home, every_item)
        if not plan.items:
            yield plain(_nothing_to_purge(snapshot))
            return
        yield []
        count += ", marked x"
    yield plain(f"To delete: {count}. This will free {purge_text.estimate(plan.estimate)}.")
    yield from consequences(plan)


def decision_lines(found: Sequence[Decision], loss_prefix: str = "") -> Iterator[Line]:
    for decision in found:
        yield purge_text.decision_line(
            decision.title, decision.frees, decision.loses, decision.is_a_loss, loss_prefix
        )


def planned_items(found: Sequence[Decision], home: str, explains: bool = False) -> Iterator[Line]:
    """Yield every path under its decision, starting with what is lost for good.

    An item's reason is given if a person must read it, or if `explains`.
    """

    def urgency(decision: Decision) -> tuple[bool, bool]:
        return not decision.is_a_loss, decision.category is not LossCategory.DOUBTFUL

    for decision in sorted(found, key=urgency):
        yield []
        yield [(decision.title, STRONG)]
        for item in decision.items:
            yield [(f"{words.size(item.size):>9}  ", DIM), (rows.tilde(rows.label(item), home), PLAIN)]
            if item.display.risk or (item.verdict is Verdict.REVIEW and not item.may_be_planned):
                yield [(f"{'':11}{rows.reason(item)}", WARN)]
            elif explains:
                yield [(f"{'':11}{item.verdict}: {item.reason}", DIM)]
            if item.way_back:
                yield [(f"{'':11}way back: {item.way_back}", DIM)]
            saving = item.saving
            if saving.lost >= MB or saving.size >= MB or saving.unchecked:
                yield [(f"{'':11}unproven: {purge_text.saving([item])}", BAD if saving.lost >= MB else DIM)]


def consequences(plan: Plan) -> Iterator[Line]:
    """Yield what the plan saves and loses, and why it frees less than its items' sizes."""
    yield from purge_text.saved_and_lost(plan.items)
    for sentence in purge_text.why_it_frees_less(plan.estimate):
        yield [(sentence, DIM)]
    if databases := [item for item in plan.items if item.display.risk]:
        yield [(words.count(len(databases), "database copy", "database copies"), BAD)]


def _fit_with_reasons(items: int, headings: int) -> bool:
    return _LINES_PER_EXPLAINED_ITEM * items + headings <= _ROOM


def _table(items: Sequence[Item], plan: Plan, home: str, every_item: bool) -> Iterator[Line]:
    """Yield every decision and what is kept, each with as many of its rows as fit. An x marks the plan."""
    planned = PathSet(item.path for item in plan.items)
    found = decisions(items, items)
    kept = [item for item in items if item.verdict is Verdict.KEEP]

    def is_planned(item: Item) -> bool:
        return bool(planned.above(item.path))

    def rows_of(members: Sequence[Item]) -> list[ItemRow]:
        listed = list(map(rows.alone, members)) if every_item else rows.grouped(members)
        return sorted(listed, key=lambda row: (not is_planned(row.first), -row.size))

    cells, groups = [("", "", "FREES", "YOU LOSE")], []
    for decision in found:
        checkbox = purge_text.checkbox(decision.items, decision.inner, is_planned)
        cells.append((f"[{checkbox}]", decision.title, words.size(decision.frees), decision.loses))
        # What goes from inside an item that stays is named too.
        from_inside = [item for item in decision.inner if planned.above(item.path) == item.path]
        groups.append(rows_of([*decision.items, *from_inside]))
    header, *headings = words.table(cells, "<<><")
    if found:
        yield plain(header)
    if kept:
        headings.append(f"  Kept: {words.count(len(kept), 'item')}")
        groups.append(rows_of(kept))

    lengths = [len(group) for group in groups]
    explains = every_item or _fit_with_reasons(sum(lengths), len(found))
    if not explains:
        lengths = words.deal_lines(lengths, _ROOM - len(found))
    for heading, group, length in zip(headings, groups, lengths, strict=True):
        yield plain(heading)
        for row in group[:length]:
            mark = "x" if is_planned(row.first) else " "
            yield plain(f"    {mark} {words.size(row.size):>9}  {rows.tilde(row.path, home)}{row.suffix}")
            if explains:
                yield from _explanation(row)
    if not explains:
        yield plain("  `--all` lists every item with its reason.")


def _explanation(row: ItemRow) -> Iterator[Line]:
    alone = f" (alone frees {words.size(row.frees)})" if row.frees_less else ""
    yield plain(f"{'':17}{row.first.verdict}: {row.reason}{alone}")
    if row.first.verdict is not Verdict.KEEP:
        way_back = f"{'':17}way back: {purge_text.way_back(row.first)}"
        if any(item.saving.lost or item.saving.unchecked or item.saving.size >= MB for item in row.items):
            way_back += f"; unproven: {purge_text.saving(row.items)}"
        yield plain(way_back)


def _nothing_to_purge(snapshot: Snapshot) -> str:
    if any(item.verdict is Verdict.REVIEW for item in snapshot.found.items):
        return "Nothing to purge. Mark what may go in the dashboard."
    if not snapshot.roots:
        return "Nothing to purge. There are no roots; `hygiene init` finds them."
    return "Nothing to purge."
