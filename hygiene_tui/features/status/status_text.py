"""A snapshot as the lines of `hygiene status`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from hygiene_tui.core import words
from hygiene_tui.core.causes import culprit
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.item import bytes_by_verdict
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.snapshot import Snapshot, Task
from hygiene_tui.engine.projects import Owners, owners
from hygiene_tui.features.schedule.upcoming import Upcoming
from hygiene_tui.features.status import columns, disk_text, rows
from hygiene_tui.features.status.columns import TextColumn
from hygiene_tui.features.usage import usage_text

_MOST_ROWS = 15
T = TypeVar("T")


def _section(title: str, header: Sequence[str], align: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield from ("", title)
        yield from words.table([header, *rows[:_MOST_ROWS]], align)
    if len(rows) > _MOST_ROWS:
        yield f"  and {len(rows) - _MOST_ROWS:,} more; --json lists them all"


def _table(title: str, found: Sequence[T], now: float, *shown: TextColumn[T]) -> Iterator[str]:
    align = "".join(">" if column.right else "<" for column in shown)
    cells = [[column.cell(row, now) for column in shown] for row in found]
    return _section(title, [column.title for column in shown], align, cells)


def _owned(snapshot: Snapshot, known: Owners, home: str) -> Iterator[str]:
    """Yield the tables of tasks, worktrees and sessions."""

    def about_task(task: Task, now: float) -> str:
        users = f"(in use: {rows.users(task)})" if task.users else ""
        return "  ".join(filter(None, (rows.task_name(task, home), task.risk.upper(), users, task.problem)))

    def about_session(session: Session, now: float) -> str:
        return rows.tilde(session.folder, home) + (
            f": {rows.session_advice(session)}" if session.left else ""
        )

    yield from _table(
        "Tasks",
        sorted(snapshot.found.tasks, key=lambda task: -task.size),
        snapshot.now,
        *(columns.SIZE, columns.SCRATCH, columns.IDLE, columns.EXPIRES),
        TextColumn("PATH", about_task),
    )
    yield from _table(
        "Worktrees",
        sorted(snapshot.found.worktrees, key=lambda tree: (tree.verdict.strictness, -tree.size)),
        snapshot.now,
        *(columns.VERDICT, columns.SIZE, columns.BRANCH, columns.COMMITS),
        TextColumn("PATH AND REASON", lambda tree, _: f"{rows.tilde(tree.path, home)}: {tree.reason}"),
    )
    yield from _table(
        f"Sessions: {rows.session_totals(snapshot.sessions, snapshot.memory)}",
        [
            replace(it, name=it.name[:30], title=it.title[:40])
            for it in (*snapshot.sessions, *snapshot.past_sessions)
        ],
        snapshot.now,
        *(columns.STATE, columns.WHAT, columns.AGE),
        TextColumn("DISK", lambda it, _: columns.size_or_dash(known.owned_by(it)), right=True),
        *(columns.COST, columns.CPU, columns.MEMORY, columns.PORTS),
        TextColumn("WHERE", about_session),
    )


def _projects(snapshot: Snapshot, known: Owners, home: str) -> Iterator[str]:
    projects = known.projects(snapshot)
    cells = [
        (
            it.name,
            words.size(it.size),
            words.signed_size(it.growth.change) if it.growth else "-",
            columns.size_or_dash(it.frees),
            *(str(count or "-") for count in (it.worktrees, it.agents)),
            rows.tilde(it.path, home),
        )
        for it in projects
    ]
    title = f"Projects: {words.size(sum(it.size for it in projects))} in all"
    if snapshot.since:
        title += f"; growth {usage_text.since(snapshot.since, snapshot.now)}"
    return _section(title, ("", "SIZE", "GROWTH", "CAN GO", "WORKTREES", "AGENTS", ""), "<>>>>><", cells)


def lines(snapshot: Snapshot, upcoming: Upcoming, home: str) -> Iterator[str]:
    now, found, size = snapshot.now, snapshot.found, words.size
    yield " · ".join(disk_text.headline(snapshot))
    known = owners(found)
    yield from _projects(snapshot, known, home)
    for volume in snapshot.volumes:
        state = (volume.level.upper(), f"{size(volume.free)} free of {size(volume.usage.total)}")
        yield ""
        yield f"{volume.name}  " + " · ".join(
            filter(None, (*state, disk_text.trend(volume), disk_text.forecast(volume)))
        )
        notes = [disk_text.thresholds(volume), usage_text.what_it_is(volume), disk_text.outside(volume)]
        notes += usage_text.cause_lines(snapshot, volume, most=5, home=home)
        if (blamed := culprit(snapshot.usage_of(volume), volume)) and blamed.git_dir:
            from hygiene_tui.features.usage.triage import about_git  # it brings in all that deletes

            notes += about_git(blamed.git_dir)
        if volume.level is not Level.OK and any(usage.scan.whole for usage in snapshot.usage):
            notes += ["Used by:", *usage_text.account_lines(snapshot, volume, home)]
        yield from (f"  {words.printable(note)}" for note in notes if note)
    budgets = [(rows.tilde(it.path, home), disk_text.budget_text(it)) for it in found.budgets]
    yield from ("", "Budgets", *words.table(budgets, "<<")) if budgets else ()
    yield from ("", f"The guard {did}.") if (did := disk_text.guard_text(snapshot)) else ()
    writers = [(words.rate(it.rate), size(it.size), disk_text.writer(it), it.path) for it in snapshot.writers]
    yield from _section("Growing now", ("RATE", "SIZE", "WRITER", "FILE"), ">><<", writers)
    held = [(size(it.size), disk_text.holder(it), it.path) for it in snapshot.held_open]
    yield from _section("Deleted, but still open", ("SIZE", "HELD BY", "FILE"), "><<", held)
    lately = [
        (
            size(it.size),
            rows.idle(it.newest, now),
            disk_text.growth(snapshot.growth_of_task(it)),
            rows.task_name(it, home),
        )
        for it in disk_text.changed_lately(snapshot, 5)
    ]
    yield from _section(
        "Biggest changed in the last two days", ("SIZE", "IDLE", "", "FOLDER"), ">>><", lately
    )
    yield from _owned(snapshot, known, home)
    sums = bytes_by_verdict(found.items)
    if not snapshot.roots:
        yield from ("", "No roots yet. Name one (`hygiene status DIR`), or let `hygiene init` find them.")
    elif sums[Verdict.PURGE] or sums[Verdict.REVIEW]:
        amounts = f"{size(sums[Verdict.PURGE])} has expired and {size(sums[Verdict.REVIEW])} needs review"
        yield from ("", f"{amounts}; `hygiene purge` shows what and why.")
    yield from upcoming.sentences(found.items)
