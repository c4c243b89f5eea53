"""The rows of the Activity pane: what is growing, deleted but open, paused or failing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from hygiene_tui.core import words
from hygiene_tui.core.causes import culprit
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.facts.usage import Cause, CauseKind, Measure
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB
from hygiene_tui.reports import disk_text, usage_text

if TYPE_CHECKING:
    from hygiene_tui.features.schedule.upcoming import Upcoming

_MOST_HELD_OPEN, _MOST_CAUSES = 50, 8


class ActivityKind(StrEnum):
    GROWING = "growing"
    PAUSED = "paused"
    WARNING = "warning"
    DELETED = "deleted"
    CAUSE = "cause"
    GUARD = "guard"
    GREW = "grew"


@dataclass(frozen=True, slots=True)
class ListedProcess:
    """A process as a row knows it. It is identified again before any signal."""

    pid: int
    name: str
    identity: ProcessId | None = None
    depth: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class ActivityRow:
    kind: ActivityKind
    detail: str
    size: int | None = None
    growth: int = 0  # over the period
    rate: float = 0  # bytes a second
    path: str = ""
    advice: str = ""
    process: ListedProcess | None = None
    is_file: bool = False  # one that still has its name
    folder: str = ""  # of a cause, if one stands for it
    opens: bool = False  # the explorer starts inside its path, and not beside it

    @property
    def deletable(self) -> str:
        return self.path if self.is_file else self.folder

    @property
    def key(self) -> str:
        """A place keeps its key whatever is said of it, so the cursor stays on it."""
        return self.path or f"{self.kind} {self.detail}"


def activity_rows(snapshot: Snapshot, paused: Sequence[ListedProcess]) -> list[ActivityRow]:
    """Return the rows, the most urgent first."""
    rows = [*_causes(snapshot), *_files(snapshot)]
    rows += (
        ActivityRow(
            kind=ActivityKind.PAUSED,
            detail=f"{process.name}, pid {process.pid}",
            advice="P resumes it, and x stops it.",
            process=process,
        )
        for process in paused
    )
    rows += (ActivityRow(kind=ActivityKind.WARNING, detail=warning) for warning in snapshot.warnings)
    rows += (
        ActivityRow(
            kind=ActivityKind.DELETED,
            size=file.size,
            path=file.path,
            detail=f"still open in {disk_text.holder(file)}",
            advice="Its space comes back when that process closes it, or ends.",
            process=ListedProcess(file.pid, file.name),
        )
        for file in snapshot.held_open[:_MOST_HELD_OPEN]
    )
    if did := disk_text.guard_text(snapshot):
        advice = "Each was proven to come back. l shows them, and restores one."
        rows.append(ActivityRow(kind=ActivityKind.GUARD, detail=did, advice=advice))
    by_key: dict[str, ActivityRow] = {}
    for row in (*rows, *_grown(snapshot)):
        if row.size is None or row.size >= MB:
            by_key.setdefault(row.key, row)
    return list(by_key.values())


def with_failed_jobs(rows: Sequence[ActivityRow], upcoming: "Upcoming | None") -> Sequence[ActivityRow]:
    """Add a warning for each scheduled job that failed, below the files that are filling the disk."""
    if not upcoming or not upcoming.failures:
        return rows
    failed = [
        ActivityRow(
            kind=ActivityKind.WARNING, detail=job.sentence.removesuffix("."), advice=f"Fix: {job.fix}"
        )
        for job in upcoming.failures
    ]
    urgent = len([row for row in rows if row.kind in (ActivityKind.CAUSE, ActivityKind.GROWING)])
    return [*rows[:urgent], *failed, *rows[urgent:]]


def _files(snapshot: Snapshot) -> Iterator[ActivityRow]:
    for writer in snapshot.writers:
        yield ActivityRow(
            kind=ActivityKind.GROWING,
            size=writer.size,
            rate=writer.rate,
            path=writer.path,
            detail=f"{words.rate(writer.rate)} by {disk_text.writer(writer)}",
            advice="No age rule reaches a file that is being written.",
            process=ListedProcess(writer.pid, writer.name) if writer.pid else None,
            is_file=not writer.deleted,
        )


def _causes(snapshot: Snapshot) -> Iterator[ActivityRow]:
    if snapshot.is_rescanning:
        return
    for volume in snapshot.volumes:
        if cause := culprit(snapshot.usage_of(volume), volume):
            yield _cause_row(ActivityKind.CAUSE, cause, snapshot)


def _grown(snapshot: Snapshot) -> Iterator[ActivityRow]:
    for usage in snapshot.usage:
        grown = [
            cause
            for cause in usage.findings
            if cause.measure is Measure.GROWTH and cause.bytes and cause.path
        ]
        yield from (_cause_row(ActivityKind.GREW, cause, snapshot) for cause in grown[:_MOST_CAUSES])


def _cause_row(kind: ActivityKind, cause: Cause, snapshot: Snapshot) -> ActivityRow:
    remarks = usage_text.remarks(cause, snapshot.now)
    return ActivityRow(
        kind=kind,
        size=usage_text.size(cause),
        growth=cause.bytes if cause.measure is Measure.GROWTH else 0,
        rate=cause.rate,
        path=cause.path,
        detail=remarks if cause.path else usage_text.place(cause),
        advice="g shows what can be done." if kind is ActivityKind.CAUSE else "",
        process=next((ListedProcess(*process) for process in cause.processes), None),
        is_file=cause.kind is CauseKind.FILE,
        folder=cause.deletable,
        opens=cause.kind in (CauseKind.FOLDER, CauseKind.WORKTREES) and not cause.deletable,
    )
