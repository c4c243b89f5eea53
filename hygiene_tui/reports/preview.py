"""The preview that `hygiene purge` prints: the decisions, each with as many of its items as fit."""

from collections.abc import Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.policy.decisions import Decision, decisions
from hygiene_tui.core.report import Plan
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB
from hygiene_tui.reports import purge_text, rows
from hygiene_tui.reports.rows import ItemRow

_ROOM = 15  # lines for the decisions and their items, so that all fits on one screen


def lines(snapshot: Snapshot, plan: Plan, home: str, every_item: bool, to_confirm: bool) -> Iterator[str]:
    """`to_confirm` shows only the plan, with every path in it."""
    every, paths = snapshot.found.items, {item.path for item in plan.items}
    planned = PathSet(paths)
    found = decisions(plan.items, every, together=True) if to_confirm else decisions(every, every)
    kept = [] if to_confirm and not every_item else [it for it in every if it.verdict is Verdict.KEEP]

    def is_planned(item: Item) -> bool:
        return item.path in paths or bool(planned.above(item.path))

    def rows_of(items: Sequence[Item]) -> list[ItemRow]:
        listed = list(map(rows.alone, items)) if every_item or to_confirm else rows.grouped(items)
        return sorted(listed, key=lambda row: (not is_planned(row.first), -row.size))

    # What goes from inside an item that stays is named too.
    groups = [
        rows_of([*it.items, *(each for each in it.inner if planned.above(each.path) == each.path)])
        for it in found
    ] + [rows_of(kept)]
    explains = every_item or 3 * sum(map(len, groups)) + len(found) <= _ROOM
    shown = words.deal_lines(list(map(len, groups)), _ROOM - len(found))
    heads = [(f"[{purge_text.checkbox(it.items, it.inner, is_planned)}]", *_cells(it)) for it in found]
    header, *table = words.table([("", "", "FREES", "YOU LOSE"), *heads], "<<><")
    yield from [header] if found else []
    if kept:
        table.append(f"  Kept: {words.count(len(kept), 'item')}")
    for head, group, count in zip(table, groups, shown, strict=False):
        yield head
        for row in group if explains or to_confirm else group[:count]:
            mark = "x" if is_planned(row.first) else " "
            yield f"    {mark} {words.size(row.size):>9}  {rows.tilde(row.path, home)}{row.suffix}"
            if explains or (to_confirm and (row.first.risk or not row.first.may_be_planned)):
                yield from (f"{'':17}{line}" for line in _about(row))
    if to_confirm and len(plan.items) > _ROOM:  # the first decisions have scrolled away
        yield from ("", header, *table[: len(found)])
    if not (explains or to_confirm):
        yield "  `--all` lists every item with its reason."
    yield from _ending(snapshot, plan)


def _cells(it: Decision) -> tuple[str, str, str]:
    return it.title, words.size(it.frees), it.loses


def _about(row: ItemRow) -> Iterator[str]:
    alone = f" (alone frees {words.size(row.frees)})" if row.frees_less else ""
    yield f"{row.first.verdict}: {row.reason}{alone}"
    if row.first.verdict is not Verdict.KEEP:
        notable = any(
            item.saving.lost or item.saving.unchecked or item.saving.size >= MB for item in row.items
        )
        unproven = f"; unproven: {purge_text.saving(row.items)}" if notable else ""
        yield f"way back: {purge_text.way_back(row.first)}{unproven}"


def _ending(snapshot: Snapshot, plan: Plan) -> Iterator[str]:
    if not plan.items:
        advice = "" if snapshot.roots else " There are no roots; `hygiene init` finds them."
        offers = any(item.verdict is Verdict.REVIEW for item in snapshot.found.items)
        yield "Nothing to purge." + (" Mark what may go in the dashboard." if offers else advice)
        return
    count = words.count(len(plan.items), "item")
    yield from ("", f"To delete: {count}, marked x. This will free {purge_text.estimate(plan.estimate)}.")
    yield from filter(None, (*purge_text.saved_and_lost(plan.items), *purge_text.gap(plan.estimate)))
