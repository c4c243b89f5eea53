"""A snapshot as the lines of `hygiene status`."""

from collections.abc import Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.item import bytes_by_verdict
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.features.status import disk_text, rows
from hygiene_tui.features.usage import usage_text
from hygiene_tui.features.usage.account import survey_of

_MOST_ROWS = 15


def _section(title: str, header: Sequence[str], align: str, rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield from ("", title)
        yield from words.table([header, *rows[:_MOST_ROWS]], align)
    if len(rows) > _MOST_ROWS:
        yield f"  and {len(rows) - _MOST_ROWS:,} more; --json lists them all"


def lines(snapshot: Snapshot, home: str) -> Iterator[str]:
    now, found, growth, size = snapshot.now, snapshot.found, dict(snapshot.growth), words.size
    yield " · ".join(disk_text.headline(snapshot))
    for volume in snapshot.volumes:
        state = (volume.level.upper(), f"{size(volume.free)} free of {size(volume.usage.total)}")
        yield ""
        yield f"{volume.mount}  " + " · ".join(
            filter(None, (*state, disk_text.trend(volume), disk_text.forecast(volume)))
        )
        notes = [disk_text.thresholds(volume), usage_text.ram(volume), disk_text.outside(volume)]
        if survey_of(snapshot, volume):
            notes += usage_text.cause_lines(snapshot, volume, most=5, home=home)
            notes += ["Used by:", *usage_text.account_lines(snapshot, volume, home)]
        yield from (f"  {words.printable(note)}" for note in notes if note)
    writers = [(words.rate(it.rate), size(it.size), disk_text.writer(it), it.path) for it in snapshot.writers]
    yield from _section("Growing now", ("RATE", "SIZE", "WRITER", "FILE"), ">><<", writers)
    stopped = [(size(it.size), usage_text.stopped(it, now), it.path) for it in snapshot.stopped_writers]
    yield from _section("Was growing", ("SIZE", "WRITER", "FILE"), "><<", stopped)
    held = [(size(it.size), disk_text.holder(it), it.path) for it in snapshot.held_open]
    yield from _section("Deleted, but still open", ("SIZE", "HELD BY", "FILE"), "><<", held)
    lately = [
        (
            size(it.size),
            rows.idle(it.newest, now),
            disk_text.growth(growth.get(it.path)),
            rows.task_name(it, home),
        )
        for it in disk_text.changed_lately(snapshot, 5)
    ]
    yield from _section(
        "Biggest changed in the last two days", ("SIZE", "IDLE", "", "FOLDER"), ">>><", lately
    )
    tasks = [
        (
            size(it.size),
            size(it.scratch),
            rows.idle(it.newest, now),
            rows.expiry(it, now),
            "  ".join(
                filter(
                    None,
                    (
                        rows.task_name(it, home),
                        it.risk.upper(),
                        f"(in use: {rows.users(it)})" if it.users else "",
                        it.problem,
                    ),
                )
            ),
        )
        for it in sorted(found.tasks, key=lambda task: -task.size)
    ]
    yield from _section("Tasks", ("SIZE", "SCRATCH", "IDLE", "EXPIRES", "PATH"), ">>>><", tasks)
    worktrees = [
        (
            it.verdict,
            size(it.size),
            it.git.branch_label,
            it.git.standing,
            f"{rows.tilde(it.path, home)}: {it.reason}",
        )
        for it in sorted(found.worktrees, key=lambda tree: (tree.verdict.strictness, -tree.size))
    ]
    yield from _section(
        "Worktrees", ("VERDICT", "SIZE", "BRANCH", "STANDING", "PATH AND REASON"), "<><<<", worktrees
    )
    sessions = [
        (
            it.state,
            it.name[:30],
            words.span(now - it.started),
            str(len(it.members)),
            size(it.memory),
            rows.ports(it),
            rows.tilde(it.folder, home) + (f": {rows.session_advice(it)}" if it.left else ""),
        )
        for it in snapshot.sessions
    ]
    yield from _section(
        "Sessions", ("STATE", "WHAT", "AGE", "PROCS", "MEMORY", "PORTS", "WHERE"), "<<>>><<", sessions
    )
    sums = bytes_by_verdict(found.items)
    if not snapshot.roots:
        yield from ("", "No roots yet. Name one (`hygiene status DIR`), or let `hygiene init` find them.")
    elif sums[Verdict.PURGE] or sums[Verdict.REVIEW]:
        amounts = f"{size(sums[Verdict.PURGE])} has expired and {size(sums[Verdict.REVIEW])} needs review"
        yield from ("", f"{amounts}; `hygiene purge` shows what and why.")
