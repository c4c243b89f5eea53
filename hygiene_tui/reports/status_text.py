"""A snapshot as the lines of `hygiene status`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from hygiene_tui.core import words
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.snapshot import Snapshot, Task
from hygiene_tui.core.units import MB
from hygiene_tui.engine.projects import Owners, owners
from hygiene_tui.reports import disk_text, rows, usage_text
from hygiene_tui.reports.lines import join_present
from hygiene_tui.reports.rows import TextColumn

_SCREEN_LINES = 40
_FRAME = 3  # a blank line, the title and the header, above the rows of each table
_MOST_DISKS = 3
_REMEDY_LINES, _REMEDY_LINES_OF_OTHER_DISKS = 8, 3
T = TypeVar("T")


class _TextTable(NamedTuple):
    title: str
    header: Sequence[str]
    align: str
    rows: Sequence[Sequence[str]]

    def lines(self, most: int) -> list[str]:
        part = f" ({most:,} of {len(self.rows):,})" if most < len(self.rows) else ""
        name, colon, rest = self.title.partition(":")
        return ["", f"{name}{part}{colon}{rest}", *words.table([self.header, *self.rows[:most]], self.align)]


def lines(
    snapshot: Snapshot,
    schedule: Sequence[str],
    home: str,
    remedies: Mapping[str, Sequence[str]],
    in_full: bool,
) -> list[str]:
    """Unless `in_full`, they fit one screen.

    `schedule` has the sentences on the next purge and the hooks. `remedies` has more lines on each disk's
    cause, by mount.
    """
    start = [" · ".join(disk_text.headline(snapshot))]
    for volume in snapshot.volumes[: None if in_full else _MOST_DISKS]:
        start += _disk(snapshot, volume, home, remedies.get(volume.mount, ()), in_full)
    end = ["", *_ending(snapshot, schedule, in_full)]
    tables = [table for table in _tables(snapshot, home, in_full) if table.rows]
    counts = [len(table.rows) for table in tables]
    if not in_full:
        room = _SCREEN_LINES - len(start) - len(end)
        while tables and sum(_FRAME + min(2, len(table.rows)) for table in tables) > room:
            tables.pop()
        counts = words.deal_lines(counts[: len(tables)], room - _FRAME * len(tables))
    shown = (line for table, count in zip(tables, counts, strict=True) for line in table.lines(count))
    return [*start, *shown, *end]


def _disk(snapshot: Snapshot, volume: Volume, home: str, remedy: Sequence[str], in_full: bool) -> list[str]:
    purgeable = f" ({words.size(size)} of it purgeable)" if (size := volume.usage.purgeable) else ""
    free = f"{words.size(volume.free)} free{purgeable} of {words.size(volume.usage.total)}"
    title = join_present(
        " · ", volume.level.upper(), free, disk_text.trend(volume), disk_text.forecast(volume)
    )
    causes = list(usage_text.cause_lines(snapshot, volume, most=10 if in_full else 3, home=home))
    if not in_full and volume is not snapshot.volumes[0]:
        if causes and volume.level is not Level.OK:
            notes = [causes[0], *remedy[:_REMEDY_LINES_OF_OTHER_DISKS]]
            return [f"{volume.name}  {title}", *(f"  {words.printable(note)}" for note in notes)]
        return [f"{volume.name}  {title}"]
    notes = [disk_text.thresholds(volume), usage_text.what_it_is(volume), *causes]
    notes += remedy if in_full else remedy[:_REMEDY_LINES]
    is_accounted = volume.level is not Level.OK and any(usage.scan.whole for usage in snapshot.usage)
    if in_full:
        notes.append(disk_text.outside(volume))
        if is_accounted:
            notes += ["Used by:", *usage_text.account_lines(snapshot, volume, home)]
    elif is_accounted:
        notes.append(usage_text.account_line(snapshot, volume, home))
    else:
        notes.append(disk_text.outside(volume))
    return ["", f"{volume.name}  {title}", *(f"  {words.printable(note)}" for note in notes if note)]


def _ending(snapshot: Snapshot, schedule: Sequence[str], in_full: bool) -> Iterator[str]:
    if did := disk_text.guard_text(snapshot):
        yield f"The guard {did}."
    more = "" if in_full else " `hygiene status --all` has every table."
    if snapshot.roots:
        yield f"`hygiene purge` shows what can go, and why.{more}"
    else:
        yield "No roots yet. Name one (`hygiene status DIR`), or let `hygiene init` find them."
    yield from schedule
    if snapshot.hint:
        yield snapshot.hint


def _tables(snapshot: Snapshot, home: str, in_full: bool) -> Iterator[_TextTable]:
    """Yield the tables, the most important first: the last ones are left out of a full screen."""
    known, size = owners(snapshot.found), words.size
    least = 0 if in_full else MB
    yield _projects(snapshot, known, home)
    writers = [
        (words.rate(file.rate), size(file.size), disk_text.writer(file), file.path)
        for file in snapshot.writers
        if file.size >= least
    ]
    yield _TextTable("Growing now", ("RATE", "SIZE", "WRITER", "FILE"), ">><<", writers)
    held = [
        (size(file.size), disk_text.holder(file), file.path)
        for file in snapshot.held_open
        if file.size >= least
    ]
    yield _TextTable("Deleted, but still open", ("SIZE", "HELD BY", "FILE"), "><<", held)
    budgets = [
        (rows.tilde(budget.path, home), disk_text.budget_text(budget)) for budget in snapshot.found.budgets
    ]
    yield _TextTable("Budgets", ("ROOT", ""), "<<", budgets)
    yield from _sessions_worktrees_and_tasks(snapshot, known, home)
    if in_full:
        lately = [
            (
                size(task.size),
                rows.idle(task.newest, snapshot.now),
                disk_text.growth(snapshot.growth_of_task(task)),
                rows.task_name(task, home),
            )
            for task in disk_text.changed_lately(snapshot, 5)
        ]
        yield _TextTable(
            "Biggest changed in the last two days", ("SIZE", "IDLE", "", "FOLDER"), ">>><", lately
        )


def _table(title: str, found: Sequence[T], now: float, *shown: TextColumn[T]) -> _TextTable:
    align = "".join(">" if column.right else "<" for column in shown)
    cells = [[column.cell(row, now) for column in shown] for row in found]
    return _TextTable(title, [column.title for column in shown], align, cells)


def _sessions_worktrees_and_tasks(snapshot: Snapshot, known: Owners, home: str) -> Iterator[_TextTable]:
    def about_task(task: Task, now: float) -> str:
        users = f"(in use: {rows.users(task)})" if task.users else ""
        return join_present("  ", rows.task_name(task, home), task.risk.upper(), users, task.problem)

    def about_session(session: Session, now: float) -> str:
        remark = rows.session_advice(session) if session.left else "; ".join(session.evidence[:1])
        return join_present(": ", rows.tilde(session.folder, home), remark)

    yield _table(
        f"Sessions: {rows.session_totals(snapshot.sessions, snapshot.memory)}",
        [
            replace(session, name=session.name[:30], title=session.title[:40])
            for session in (*snapshot.sessions, *snapshot.past_sessions)
        ],
        snapshot.now,
        rows.STATE,
        rows.WHAT,
        rows.AGE,
        TextColumn("DISK", lambda session, _: rows.size_or_dash(known.owned_by(session)), right=True),
        rows.COST,
        rows.CPU,
        rows.MEMORY,
        rows.PORTS,
        TextColumn("WHERE", about_session),
    )
    yield _table(
        "Worktrees",
        sorted(snapshot.found.worktrees, key=lambda tree: (tree.verdict.strictness, -tree.size)),
        snapshot.now,
        rows.VERDICT,
        rows.SIZE,
        rows.BRANCH,
        rows.COMMITS,
        TextColumn("PATH AND REASON", lambda tree, _: f"{rows.tilde(tree.path, home)}: {tree.reason}"),
    )
    yield _table(
        "Tasks",
        sorted(snapshot.found.tasks, key=lambda task: -task.size),
        snapshot.now,
        rows.SIZE,
        rows.SCRATCH,
        rows.IDLE,
        rows.EXPIRES,
        TextColumn("PATH", about_task),
    )


def _projects(snapshot: Snapshot, known: Owners, home: str) -> _TextTable:
    projects = known.projects(snapshot)
    cells = [
        (
            project.name,
            words.size(project.size),
            words.signed_size(project.growth.change) if project.growth else "-",
            rows.size_or_dash(project.frees),
            *(str(count or "-") for count in (project.worktrees, project.agents)),
            rows.tilde(project.path, home),
        )
        for project in projects
    ]
    title = f"Projects: {words.size(sum(project.size for project in projects))} in all"
    if snapshot.since:
        title += f"; growth {usage_text.since(snapshot.since, snapshot.now)}"
    return _TextTable(title, ("", "SIZE", "GROWTH", "CAN GO", "WORKTREES", "AGENTS", ""), "<>>>>><", cells)
