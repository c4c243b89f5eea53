"""The columns of the dashboard's five tables."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Holding
from hygiene_tui.core.facts.git import Standing
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import name_of, relative
from hygiene_tui.core.snapshot import Task, Worktree
from hygiene_tui.features.status import columns, rows
from hygiene_tui.features.status.columns import TextColumn
from hygiene_tui.features.status.rows import ItemRow
from hygiene_tui.tui.panes.activity import ActivityKind, ActivityRow
from hygiene_tui.tui.view_model import ViewState, frees_if_less, section_of
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.table import Column, TableLayout
from hygiene_tui.tui.widgets.text import ACCENT, BAD, DIM, OK, PLAIN, STRONG, WARN, Line

_BAR, _SHORT_PATH = 10, 24
T = TypeVar("T")


def _shared(
    view: ViewState,
    column: TextColumn[T],
    width: int,
    tone: str | Callable[[str], str] = PLAIN,
    drop: int = 0,
) -> Column[T]:
    """Return a column of `status` with a width and a tone, which may depend on what a cell says."""

    def cell(row: T) -> Line:
        said = column.cell(row, view.now)
        return [(said, DIM if said == "-" else tone if isinstance(tone, str) else tone(said))]

    return Column(column.title, width, cell, right=column.right, drop=drop)


def _size_cell(count: int | None, tone: str = PLAIN) -> Line:
    if not count:
        return [("" if count is None else "-", DIM)]
    return [(words.size(count), tone)]


def _checkbox(view: ViewState, items: Sequence[Item]) -> Line:
    if not items or items[0].verdict is Verdict.KEEP:
        return []
    marked = sum(map(view.marks.has, items))
    return [("[", DIM), ("x" if marked == len(items) else "-" if marked else " ", ACCENT), ("]", DIM)]


def _frees_cell(items: Sequence[Item]) -> Line:
    frees = frees_if_less(items)
    return [] if frees is None else [(words.size(frees), PLAIN)]


def _while_scanning(view: ViewState, otherwise: str) -> str:
    return otherwise if view.snapshot.progress is None else "Scanning…"


def tasks(view: ViewState) -> TableLayout[Task]:
    def name(task: Task) -> Line:
        flags = [(" DB", WARN)] if task.risk else []
        root = task.scan_unit.root
        if task.path == root.path:
            return [
                (
                    root.preset
                    if root.preset and root.holds is not Holding.ONE_TASK and not task.scan_unit.loose
                    else rows.task_name(task, view.home),
                    PLAIN,
                ),
                *flags,
            ]
        return [*text.path_line(relative(task.path, root.path)), *flags]

    def root_name(task: Task) -> Line:
        root = task.scan_unit.root
        return [(name_of(view.short(root.path)) if not root.preset else root.preset, DIM)]

    def size(task: Task) -> Line:
        old = task.path in view.snapshot.remembered
        return [("~" + words.size(task.size).replace(" ", ""), DIM)] if old else _size_cell(task.size, STRONG)

    def mix(task: Task) -> Line:
        most = view.model.tasks[0].size or 1
        return text.mix(task.size / most, task.scratch / most, _BAR)

    def rate(task: Task) -> float:
        growth = view.model.growth.get(task.path)
        return growth.rate if growth else 0

    def growth(task: Task) -> Line:
        change = view.model.growth.get(task.path)
        return (
            [
                (
                    re.sub(r"(?<=\d{3})\.\d", "", words.signed_size(change.change)),
                    ACCENT if change.change > 0 else DIM,
                )
            ]
            if change
            else []
        )

    def user(task: Task) -> Line:
        if task.path in view.snapshot.remembered:
            return [("last known", DIM)]
        return [("unreadable", WARN)] if task.problem else [(rows.users(task), ACCENT)]

    def empty() -> str:
        if not view.snapshot.roots:
            return _while_scanning(
                view, "No roots yet. Press n to add a folder where agents leave their work."
            )
        return _while_scanning(view, "The roots are empty. New tasks appear here; n adds another root.")

    return TableLayout(
        (
            Column("TASK", 20, name, grow=3, path=True),
            Column("ROOT", 12, root_name, grow=1, drop=6),
            Column("SIZE", 8, size, right=True),
            Column("", _BAR, mix, drop=5),
            _shared(view, columns.SCRATCH, 8, ACCENT),
            Column("GROWTH", 8, growth, right=True, drop=2),
            _shared(view, columns.IDLE, 6),
            _shared(view, columns.EXPIRES, 7, lambda said: PLAIN if said == "expired" else DIM, drop=3),
            Column("IN USE", 9, user, grow=1, drop=1),
        ),
        key=lambda task: f"{task.path}\0{task.scan_unit.loose}\0{task.scan_unit.root.pattern}",
        empty=empty,
        sorts={
            "size": None,
            "growth": lambda task: -rate(task),
            "scratch": lambda task: -task.scratch,
            "idle": lambda task: task.newest,
            "task": lambda task: task.path,
        },
        searched=lambda task: f"{view.short(task.path)} {rows.users(task)} {task.risk}",
    )


def worktrees(view: ViewState) -> TableLayout[Worktree]:
    def changes(tree: Worktree) -> Line:
        return [(said := rows.change_counts(tree.git), DIM if said == "clean" else WARN)]

    def items(tree: Worktree) -> list[Item]:
        return [view.model.by_path[tree.path]] if tree.path in view.model.by_path else []

    def commits_tone(said: str) -> str:
        return PLAIN if " " in said else OK if said == Standing.MERGED else DIM

    def has_standing(wanted: Standing) -> Callable[[Worktree], bool]:
        return lambda tree: tree.git.standing is wanted

    def idle(tree: Worktree) -> Line:
        return [("stale " if tree.stale else "", PLAIN), (rows.idle(tree.newest, view.now), DIM)]

    return TableLayout(
        (
            Column("", 3, lambda tree: _checkbox(view, items(tree))),
            _shared(view, columns.VERDICT, 7, text.tone_of),
            Column("REPO", 10, lambda tree: [(rows.repository(tree.git), DIM)], drop=3),
            replace(_shared(view, columns.BRANCH, 16), grow=1, path=True),
            _shared(view, columns.COMMITS, 11, commits_tone),
            Column("DIRTY", 8, changes),
            Column("IDLE", 11, idle, right=True, drop=2),
            _shared(view, columns.SIZE, 8, STRONG),
            Column(
                "FREES",
                8,
                lambda tree: _frees_cell(items(tree)),
                right=True,
                drop=1,
                wanted=lambda: any(_frees_cell(items(tree)) for tree in view.model.worktrees),
            ),
            Column("WHY", 22, lambda tree: [(tree.reason, DIM)], grow=6, drop=4),
        ),
        key=lambda tree: tree.path,
        empty=lambda: _while_scanning(
            view, "No linked worktrees. Start in a repository, or press n and add your code folder."
        ),
        sorts={
            "commits": None,
            "size": lambda tree: -tree.size,
            "idle": lambda tree: tree.newest,
            "repo": lambda tree: (tree.git.repository, tree.git.branch or ""),
        },
        searched=lambda tree: " ".join(
            (view.short(tree.path), tree.git.branch_label, tree.git.standing, tree.verdict, tree.reason)
        ),
        keywords={state.value: has_standing(state) for state in Standing},
    )


def candidates(view: ViewState) -> TableLayout[ItemRow]:
    def heading(group: ItemRow) -> Line:
        verdict, kind = section = section_of(group.first)
        size, count = view.model.sections[section]
        to_do = "ready to purge" if verdict is Verdict.PURGE else "to review"
        title = f"{kind.capitalize()} {to_do}" if kind else "Kept"
        return [(title, STRONG), (f"  {words.size(size)} in {words.count(count, 'item')}", DIM)]

    def name(group: ItemRow) -> Line:
        fold = ("▾ " if group.key in view.opened else "▸ ") if group.is_crowd else ""
        flags = [(" DB", WARN)] if group.first.risk else []
        return [(fold, ACCENT), *text.path_line(view.short(group.path)), (group.suffix, DIM), *flags]

    def members(group: ItemRow) -> list[ItemRow]:
        if group.key not in view.opened:
            return []
        return [rows.alone(item) for item in sorted(group.items, key=lambda item: (-item.size, item.path))]

    return TableLayout(
        (
            Column("", 3, lambda group: _checkbox(view, group.items)),
            Column("VERDICT", 7, lambda group: [text.word(group.first.verdict)]),
            Column("SIZE", 8, lambda group: _size_cell(group.size, STRONG), right=True),
            Column(
                "FREES",
                8,
                lambda group: _frees_cell(group.items),
                right=True,
                wanted=lambda: view.model.has_shared_bytes,
            ),
            Column("IDLE", 6, lambda group: [(rows.idle(group.newest, view.now), PLAIN)], right=True),
            Column("RULE", 13, lambda group: [(group.first.rule, DIM)], drop=1),
            Column("PATH", 29, name, grow=1, path=True),
            Column("WHY", 30, lambda group: [(group.reason, DIM)], grow=1, drop=2),
        ),
        key=lambda group: group.key,
        empty=lambda: _while_scanning(
            view, "No scratch in the roots. Press v to see what else is on the disk."
        ),
        sorts={
            "verdict": None,
            "size": lambda group: -group.size,
            "idle": lambda group: group.newest,
            "path": lambda group: group.path,
        },
        searched=lambda it: " ".join(
            (view.short(it.path), it.first.kind, it.first.rule, it.first.verdict, rows.reason(it.first))
        ),
        children=members,
        section=lambda group: section_of(group.first),
        heading=heading,
    )


def sessions(view: ViewState) -> TableLayout[Session]:
    def state(session: Session) -> Line:
        paused = {each.identity for each in view.model.paused}
        said = "paused" if any(member.id in paused for member in session.members) else session.state
        return [(said, text.tone_of(said, OK))]

    def writing(session: Session) -> Line:
        return [(f"{words.size(session.write_rate)}/s", ACCENT)] if session.write_rate else [("-", DIM)]

    return TableLayout(
        (
            Column("STATE", 9, state),
            replace(_shared(view, columns.WHAT, 12), grow=1),
            Column("FOLDER", 11, lambda it: [(name_of(view.short(it.folder)), DIM)], grow=2, path=True),
            _shared(view, columns.AGE, 6, DIM),
            _shared(view, columns.PROCS, 5, DIM, drop=5),
            Column("CPU", 4, lambda it: [(f"{it.cpu:.0f}%", PLAIN)], right=True, drop=1),
            _shared(view, columns.MEMORY, 8, drop=3),
            Column("WRITING", 10, writing, right=True, drop=4),
            _shared(view, columns.PORTS, 6, ACCENT, drop=2),
        ),
        key=lambda it: it.key,
        empty=lambda: "No agents are running. A job started with `hygiene run -- CMD` shows here.",
        sorts={
            "state": lambda it: (it.state != "abandoned", it.state, it.started),
            "cpu": lambda it: -it.cpu,
            "memory": lambda it: -it.memory,
            "writing": lambda it: -(it.write_rate or 0),
        },
        searched=lambda it: f"{it.name} {it.state} {it.folder} {rows.ports(it)}",
    )


def activity(view: ViewState) -> TableLayout[ActivityRow]:
    tones = dict.fromkeys((ActivityKind.DELETED, ActivityKind.WARNING, ActivityKind.PAUSED), WARN)
    tones[ActivityKind.GROWING] = BAD

    def what(row: ActivityRow) -> Line:
        name = view.short(row.path)
        if row.kind not in (ActivityKind.CAUSE, ActivityKind.OUTSIDE):
            name = name_of(name)  # the writer's name and pid need the room
        elif len(name) > _SHORT_PATH:
            start = "/".join(name.split("/")[:2])[: _SHORT_PATH // 2]
            name = f"{start}…/{name_of(name)}"
        return text.joined([(name, PLAIN), (row.detail, DIM if name else PLAIN)], "  ")

    return TableLayout(
        (
            Column("", 7, lambda row: [(row.kind, tones.get(row.kind, DIM))]),
            Column("SIZE", 8, lambda row: _size_cell(row.size, STRONG), right=True),
            Column("WHAT", 20, what, grow=1),
        ),
        key=lambda row: row.key,
        empty=lambda: "Nothing is growing fast. Press c for what grew most.",
    )
