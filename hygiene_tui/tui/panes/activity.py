"""The rows of the activity pane: what no table of folders shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.facts.usage import BranchKind
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.features.status import disk_text
from hygiene_tui.features.usage import usage_text
from hygiene_tui.features.usage.account import causes_on
from hygiene_tui.features.usage.culprit import culprit, deletable

if TYPE_CHECKING:
    from hygiene_tui.features.schedule.upcoming import Upcoming

_MOST_HELD_OPEN, _MOST_CAUSES = 50, 3


class ActivityKind(StrEnum):
    GROWING = "growing"
    STOPPED = "stopped"  # a file that was growing
    PAUSED = "paused"
    WARNING = "warning"
    DELETED = "deleted"
    CAUSE = "cause"
    GUARD = "guard"
    GREW = "grew"  # like the next, it explains too little to be the cause
    BIG = "big"
    OUTSIDE = "outside"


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
    path: str = ""
    advice: str = ""
    process: ListedProcess | None = None
    is_file: bool = False  # one that still has its name
    folder: str = ""  # of a cause, if one stands for it

    @property
    def deletable(self) -> str:
        return self.path if self.is_file else self.folder

    @property
    def key(self) -> str:
        """A file keeps its key when it stops growing, so the cursor stays on it."""
        return self.path if self.is_file else f"{self.kind} {self.path or self.detail}"


def activity_rows(snapshot: Snapshot, paused: Sequence[ListedProcess], home: str) -> list[ActivityRow]:
    """Return the rows, the most urgent first."""
    rows = [*_files(snapshot)]
    rows += (
        ActivityRow(
            kind=ActivityKind.PAUSED,
            detail=f"{it.name}, pid {it.pid}",
            advice="P resumes it, and x stops it.",
            process=it,
        )
        for it in paused
    )
    rows += (ActivityRow(kind=ActivityKind.WARNING, detail=warning) for warning in snapshot.warnings)
    rows += (
        ActivityRow(
            kind=ActivityKind.DELETED,
            size=it.size,
            path=it.path,
            detail=f"still open in {disk_text.holder(it)}",
            advice="Its space comes back when that process closes it, or ends.",
            process=ListedProcess(it.pid, it.name),
        )
        for it in snapshot.held_open[:_MOST_HELD_OPEN]
    )
    if did := disk_text.guard_text(snapshot):
        advice = "Each was proven to come back. l shows them, and restores one."
        rows.append(ActivityRow(kind=ActivityKind.GUARD, detail=did, advice=advice))
    listed = {row.path for row in rows}
    return [*rows, *(row for row in _causes(snapshot) if row.path not in listed), *_outside(snapshot, home)]


def with_failed_jobs(rows: Sequence[ActivityRow], upcoming: "Upcoming | None") -> Sequence[ActivityRow]:
    """Add a warning for each scheduled job that failed, below the files that are filling the disk."""
    failed = [
        ActivityRow(kind=ActivityKind.WARNING, detail=it.sentence[:-1], advice=f"Fix: {it.fix}")
        for it in (upcoming.failures if upcoming else ())
    ]
    urgent = sum(it.kind in (ActivityKind.GROWING, ActivityKind.STOPPED) for it in rows)
    return [*rows[:urgent], *failed, *rows[urgent:]] if failed else rows


def _files(snapshot: Snapshot) -> Iterator[ActivityRow]:
    for it in snapshot.writers:
        yield ActivityRow(
            kind=ActivityKind.GROWING,
            size=it.size,
            path=it.path,
            detail=f"{words.rate(it.rate)} by {disk_text.writer(it)}",
            advice="No age rule reaches a file that is being written.",
            process=ListedProcess(it.pid, it.name) if it.pid else None,
            is_file=not it.deleted,
        )
    for runaway in snapshot.stopped_writers:
        yield ActivityRow(
            kind=ActivityKind.STOPPED,
            size=runaway.size,
            path=runaway.path,
            detail=usage_text.stopped(runaway, snapshot.now),
            advice="It no longer grows, but its space is still taken.",
            is_file=True,
        )


def _causes(snapshot: Snapshot) -> Iterator[ActivityRow]:
    """While a disk is green, only what was seen to grow."""
    for volume in snapshot.volumes:
        blamed = (it := culprit(snapshot, volume)) and it.finding
        for found in sorted(causes_on(snapshot, volume), key=lambda it: it is not blamed)[:_MOST_CAUSES]:
            if found.branch.grown or volume.level is not Level.OK:
                yield ActivityRow(
                    kind=ActivityKind.CAUSE
                    if found is blamed
                    else ActivityKind.GREW
                    if found.branch.grown
                    else ActivityKind.BIG,
                    size=found.branch.size,
                    path=deletable(snapshot, found) or found.branch.path,
                    folder=deletable(snapshot, found),
                    detail=usage_text.remarks(found, volume),
                    advice=usage_text.advice(snapshot, found.branch),
                    is_file=found.branch.kind is BranchKind.FILE,
                )


def _outside(snapshot: Snapshot, home: str) -> Iterator[ActivityRow]:
    for it in snapshot.volumes:
        if it.outside_roots:
            yield ActivityRow(
                kind=ActivityKind.OUTSIDE,
                size=it.outside_roots,
                path=it.mount,
                detail="in no root; Enter maps the disk",
                advice=usage_text.account_line(snapshot, it, home),
            )
