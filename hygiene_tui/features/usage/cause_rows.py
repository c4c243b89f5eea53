"""The likely causes as rows for the dashboard."""

from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.facts.usage import BranchKind, DiskFinding
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.features.status import disk_text
from hygiene_tui.features.usage import usage_text
from hygiene_tui.features.usage.account import causes_on


@dataclass(frozen=True, slots=True, kw_only=True)
class CauseRow:
    path: str  # a group's ends in its pattern
    size: int
    count: str  # "12 files"
    change: str  # "+3 GB in 20 min"
    is_in_root: bool
    folder: str  # where to drill down
    finding: DiskFinding | None = None


def cause_rows(snapshot: Snapshot) -> list[CauseRow]:
    """Return every disk's findings, the worst disk first, and then the other tasks that changed lately."""
    found = [
        CauseRow(
            path=it.branch.path,
            size=it.branch.size,
            count=usage_text.count(it.branch, volume.out_of_inodes),
            change=usage_text.change(it),
            is_in_root=it.branch.is_in_root,
            folder=it.branch.path if it.branch.kind is BranchKind.FOLDER else parent(it.branch.path),
            finding=it,
        )
        for volume in snapshot.volumes
        for it in causes_on(snapshot, volume)
    ]
    named, growth = PathSet(row.path for row in found), dict(snapshot.growth)
    return found + [
        CauseRow(
            path=task.path,
            size=task.size,
            count=words.count(task.files, "file"),
            change=disk_text.growth(growth.get(task.path))
            or f"written {words.span(snapshot.now - task.newest)} ago",
            is_in_root=True,
            folder=task.path,
        )
        for task in disk_text.changed_lately(snapshot, 200)
        if not named.touching(task.path)
    ]
