"""The columns of the dashboard's five tables."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import MergeStatus
from hygiene_tui.core.facts.sessions import Session, SessionKind
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.snapshot import Task, Worktree
from hygiene_tui.core.units import MB
from hygiene_tui.engine.projects import Project
from hygiene_tui.reports import purge_text, rows
from hygiene_tui.reports.lines import ACCENT, BAD, DIM, OK, PLAIN, STRONG, WARN, Line, tone_of
from hygiene_tui.reports.rows import ItemRow, TextColumn
from hygiene_tui.tui.panes.activity import ActivityKind, ActivityRow
from hygiene_tui.tui.view_model import DecisionRow, ViewState, frees_if_less
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.table import Column, TableLayout

_BAR = 10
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
        if said == "-":
            return [(said, DIM)]
        return [(said, tone if isinstance(tone, str) else tone(said))]

    return Column(column.title, width, cell, right=column.right, drop=drop)


def _size_cell(count: int | None, tone: str = PLAIN) -> Line:
    if not count:
        return [("" if count is None else "-", DIM)]
    return [(words.size(count), tone)]


def _checkbox(view: ViewState, items: Sequence[Item], inner: Sequence[Item] = ()) -> Line:
    if not items or items[0].verdict is Verdict.KEEP:
        return []
    if all(item.path in view.snapshot.remembered for item in items):
        return [("[~]", DIM)]
    if not inner and len(items) == 1:
        inner = view.model.inner.get(items[0].path, ())
    return _box(purge_text.checkbox(items, inner, view.marks.has))


def _box(sign: str) -> Line:
    return [("[", DIM), (sign, ACCENT), ("]", DIM)]


def _frees_cell(items: Sequence[Item]) -> Line:
    frees = frees_if_less([item for item in items if item.verdict is not Verdict.KEEP])
    return [] if frees is None else [(words.size(frees), PLAIN)]


def _while_scanning(view: ViewState, otherwise: str) -> str:
    return otherwise if view.snapshot.progress is None else "Scanning…"


def projects(view: ViewState) -> TableLayout[Project | Task]:
    def budget(project: Project) -> Line:
        for budget in view.snapshot.found.budgets:
            if budget.path == project.path:
                tone = DIM
                if budget.size > budget.limit:
                    tone = WARN if budget.can_be_met else BAD
                return [(f" {budget.size / max(1, budget.limit):.0%} of budget", tone)]
        return []

    def name(row: Project | Task) -> Line:
        if isinstance(row, Project):
            return [(row.name, STRONG), *budget(row)]
        return [(rows.name_in_project(row, view.home), PLAIN), (" DB" if row.risk else "", WARN)]

    def size_of(row: Project | Task) -> int:
        return row.size if isinstance(row, Project) else view.model.owners.sizes.get(row.key, row.size)

    def frees(row: Project | Task) -> int:
        return row.frees if isinstance(row, Project) else view.model.owners.frees.get(row.key, 0)

    def size(row: Project | Task) -> Line:
        if (row if isinstance(row, Task) else row.tasks[0]).path in view.snapshot.remembered:
            return [("~" + words.size(size_of(row)).replace(" ", ""), DIM)]
        return _size_cell(size_of(row), STRONG if isinstance(row, Project) else PLAIN)

    def mix(row: Project | Task) -> Line:
        most = view.model.projects[0].size or 1
        return text.mix(size_of(row) / most, min(frees(row), size_of(row)) / most, _BAR)

    def grew_by(row: Project | Task) -> int:
        growth = row.growth if isinstance(row, Project) else view.snapshot.growth_of_task(row)
        return growth.change if growth else 0

    def expires(row: Project | Task) -> Line:
        return [(rows.EXPIRES.cell(row, view.now), DIM)] if isinstance(row, Task) else []

    def user(row: Project | Task) -> Line:
        if isinstance(row, Project):
            return [(words.count(row.agents, "agent") if row.agents else "", ACCENT)]
        if row.path in view.snapshot.remembered:
            return [("last known", DIM)]
        return [("unreadable", WARN)] if row.problem else [(rows.users(row), ACCENT)]

    def searched(row: Project | Task) -> str:
        if isinstance(row, Project):
            return row.name
        owner = view.model.owners.of(row.owner or row.path)
        return f"{owner.name if owner else ''} {view.short(row.path)} {rows.users(row)} {row.risk}"

    def empty() -> str:
        if not view.snapshot.roots:
            return _while_scanning(
                view, "No roots yet. Press n to add a folder where agents leave their work."
            )
        return _while_scanning(view, "The roots are empty. New tasks appear here; n adds another root.")

    return TableLayout(
        (
            Column("PROJECT", 22, name, grow=4, path=True, tree=True),
            Column("SIZE", 8, size, right=True),
            Column("", _BAR, mix, drop=4),
            Column("GROWTH", 8, lambda row: text.growth(grew_by(row)), right=True, drop=2),
            Column("CAN GO", 8, lambda row: _size_cell(frees(row), OK), right=True),
            Column("IDLE", 6, lambda row: [(rows.idle(row.newest, view.now), DIM)], right=True, drop=3),
            Column("EXPIRES", 7, expires, right=True, drop=5),
            Column("IN USE", 10, user, grow=1, drop=1),
        ),
        key=lambda row: row.key,
        empty=empty,
        sorts={
            "size": None,
            "growth": lambda row: -grew_by(row),
            "can go": lambda row: -frees(row),
            "idle": lambda row: row.newest,
            "project": lambda row: name(row)[0][0].lower(),
        },
        searched=searched,
        has_children=lambda row: isinstance(row, Project),
        children=lambda row: row.tasks if isinstance(row, Project) else (),
        is_heading=lambda row: isinstance(row, Project),
        starts_inside=True,
    )


def worktrees(view: ViewState) -> TableLayout[Worktree]:
    def changes(tree: Worktree) -> Line:
        if (counts := rows.change_counts(tree.git)) != "clean":
            return [(counts, WARN)]
        return [("stale", PLAIN)] if tree.stale else [(counts, DIM)]

    def items(tree: Worktree) -> list[Item]:
        return [view.model.by_path[tree.path]] if tree.path in view.model.by_path else []

    def branch(tree: Worktree) -> Line:
        return [(f"{rows.repository(tree.git)}/", DIM), (tree.git.branch_label, PLAIN)]

    def commits_tone(said: str) -> str:
        if said == MergeStatus.MERGED:
            return OK
        has_count = " " in said  # as in "unpushed 3"
        return PLAIN if has_count else DIM

    def has_merge_status(wanted: MergeStatus) -> Callable[[Worktree], bool]:
        return lambda tree: tree.git.commits.merge_status is wanted

    def idle(tree: Worktree) -> Line:
        return [(rows.idle(tree.newest, view.now), PLAIN if tree.stale else DIM)]

    return TableLayout(
        (
            Column("", 3, lambda tree: _checkbox(view, items(tree))),
            _shared(view, rows.VERDICT, 7, tone_of),
            Column("BRANCH", 14, branch, grow=2, path=True),
            _shared(view, rows.COMMITS, 11, commits_tone, drop=2),
            Column("STATE", 8, changes),
            Column("IDLE", 6, idle, right=True, drop=1),
            _shared(view, rows.SIZE, 8, STRONG),
            Column(
                "FREES",
                8,
                lambda tree: _frees_cell(items(tree)),
                right=True,
                drop=3,
                wanted=lambda: any(_frees_cell(items(tree)) for tree in view.model.worktrees),
            ),
            Column("WHY", 20, lambda tree: [(tree.reason, DIM)], grow=5),
        ),
        key=lambda tree: tree.path,
        empty=lambda: _while_scanning(
            view, "No linked worktrees. Start in a repository, or press n and add your code folder."
        ),
        sorts={
            "commits": None,
            "size": lambda tree: -tree.size,
            "idle": lambda tree: tree.newest,
            "branch": lambda tree: (tree.git.repository, tree.git.branch or ""),
        },
        searched=lambda tree: " ".join(
            (
                view.short(tree.path),
                tree.git.branch_label,
                tree.git.commits.merge_status,
                tree.verdict,
                tree.reason,
            )
        ),
        keywords={state.value: has_merge_status(state) for state in MergeStatus},
    )


def preview(view: ViewState) -> TableLayout[DecisionRow | ItemRow]:
    def box(row: DecisionRow | ItemRow) -> Line:
        if isinstance(row, ItemRow):
            return _checkbox(view, row.items)
        return _checkbox(view, row.decision.items, row.decision.inner) if row.decision else []

    def name(row: DecisionRow | ItemRow) -> Line:
        if isinstance(row, ItemRow):
            flags = [(" DB", WARN)] if row.first.display.risk else []
            return [*view.path_line(row.path), (row.suffix, DIM), *flags]
        count = sum(len(item_row.items) for item_row in row.rows)
        return [(row.decision.title, STRONG) if row.decision else (f"{count:,} kept", DIM)]

    def frees(row: DecisionRow | ItemRow) -> int:
        if isinstance(row, ItemRow):
            return 0 if row.first.verdict is Verdict.KEEP else row.frees
        return row.decision.frees if row.decision else 0

    def size(row: DecisionRow | ItemRow) -> Line:
        return _size_cell(row.size, DIM) if isinstance(row, ItemRow) else []

    def loses(row: DecisionRow | ItemRow) -> Line:
        if isinstance(row, ItemRow):
            lost = sum(item.saving.lost for item in row.items if item.verdict is not Verdict.KEEP)
            return [(f"{words.size(lost)} for good; " if lost >= MB else "", BAD), (row.reason, DIM)]
        if not row.decision:
            return [("work, or in use", DIM)]
        return [(row.decision.loses, BAD if row.decision.is_a_loss else PLAIN)]

    def newest(row: DecisionRow | ItemRow) -> float:
        return row.newest if isinstance(row, ItemRow) else 0

    def children(row: DecisionRow | ItemRow) -> Sequence[ItemRow]:
        if isinstance(row, DecisionRow):
            return row.rows
        inside = row.items if row.is_group else view.model.inner.get(row.key, ())
        return [rows.alone(item) for item in sorted(inside, key=lambda item: (-item.size, item.path))]

    def searched(row: DecisionRow | ItemRow) -> str:
        if isinstance(row, DecisionRow):
            return ""
        item = row.first
        return " ".join((view.short(row.path), item.kind, item.rule, item.verdict, rows.reason(item)))

    return TableLayout(
        (
            Column("", 3, box),
            Column("DECISION", 34, name, grow=2, path=True, tree=True),
            Column(
                "FREES",
                8,
                lambda row: _size_cell(frees(row), STRONG if isinstance(row, DecisionRow) else PLAIN),
                right=True,
            ),
            Column("YOU LOSE", 24, loses, grow=3),
            Column("SIZE", 8, size, right=True, drop=2),
            Column(
                "IDLE",
                6,
                lambda row: [(rows.idle(newest(row), view.now), DIM)] if newest(row) else [],
                right=True,
                drop=1,
            ),
        ),
        key=lambda row: row.key,
        empty=lambda: _while_scanning(
            view, "No scratch in the roots. Press v to see what else is on the disk."
        ),
        sorts={
            "you lose": None,
            "frees": lambda row: -frees(row),
            "idle": newest,
            "decision": lambda row: row.path if isinstance(row, ItemRow) else "",
        },
        searched=searched,
        has_children=lambda row: isinstance(row, DecisionRow) or row.is_group or row.key in view.model.inner,
        children=children,
        is_heading=lambda row: isinstance(row, DecisionRow),
    )


def sessions(view: ViewState) -> TableLayout[Session]:
    def state(session: Session) -> Line:
        paused = {process.identity for process in view.model.paused}
        said = "paused" if any(member.id in paused for member in session.members) else session.state
        if session.kind is SessionKind.SUSPECT and (session.key, session.started) in view.suspects:
            return [*_box("x"), (" stop", WARN)]
        return [(said, tone_of(said))]

    def project(session: Session) -> str:
        owner = view.model.owners.of(session.folder)
        return owner.name if owner else name_of(view.short(session.folder))

    def what(session: Session) -> Line:
        return (
            [(session.title, PLAIN), (f"  {session.name}", DIM)] if session.title else [(session.name, PLAIN)]
        )

    def disk(session: Session) -> int:
        return view.model.owners.owned_by(session)

    def searched(session: Session) -> str:
        name, ports = rows.session_name(session), rows.ports(session)
        return f"{name} {session.state} {project(session)} {session.folder} {ports}"

    return TableLayout(
        (
            Column("STATE", 9, state),
            Column("PROJECT", 10, lambda session: [(project(session), DIM)], grow=1),
            Column("WHAT", 14, what, grow=6),
            _shared(view, rows.AGE, 6, DIM, drop=4),
            Column("DISK", 8, lambda session: _size_cell(disk(session)), right=True, drop=5),
            Column("COST", 8, lambda session: text.growth(session.cost or 0), right=True),
            _shared(view, rows.WRITING, 10, ACCENT),
            _shared(view, rows.MEMORY, 9),
            _shared(view, rows.CPU, 4, drop=2),
            _shared(view, rows.PORTS, 6, ACCENT, drop=3),
        ),
        key=lambda session: session.key,
        empty=lambda: "No agents are running. A job started with `hygiene run -- CMD` shows here.",
        sorts={
            "state": lambda session: (
                session.state != "abandoned",
                session.state != "running",
                session.state,
                session.started,
            ),
            "cost": lambda session: -(session.cost or 0),
            "writing": lambda session: -(session.write_rate or 0),
            "memory": lambda session: -session.memory,
            "disk": lambda session: -disk(session),
            "cpu": lambda session: -session.cpu,
        },
        searched=searched,
    )


def activity(view: ViewState) -> TableLayout[ActivityRow]:
    tones = dict.fromkeys((ActivityKind.DELETED, ActivityKind.WARNING, ActivityKind.PAUSED), WARN)
    tones |= {ActivityKind.GROWING: BAD, ActivityKind.CAUSE: WARN}

    def size(row: ActivityRow) -> Line:
        return text.growth(row.growth, STRONG) or _size_cell(row.size, STRONG)

    def what(row: ActivityRow) -> Line:
        if not row.path:
            return [(row.detail, PLAIN)]
        if row.process:  # its name needs the room
            rate = f", {words.rate(row.rate)}" if row.rate else ""
            return [(name_of(row.path), PLAIN), (f"  {row.process.name}, pid {row.process.pid}{rate}", DIM)]
        return view.path_line(row.path)

    return TableLayout(
        (
            Column("", 7, lambda row: [(row.kind, tones.get(row.kind, DIM))]),
            Column("SIZE", 8, size, right=True),
            Column("WHAT", 20, what, grow=1),
        ),
        key=lambda row: row.key,
        empty=lambda: "Nothing is growing fast. Press c for what grew most.",
    )
