"""The account and the causes in `status --json`. Fields may be added, and never removed or renamed."""

from typing import Any

from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import DiskFinding
from hygiene_tui.core.paths import name_of, parent
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.features.usage.account import account, causes_on, outside_findings, survey_of

Json = dict[str, Any]


def fields(snapshot: Snapshot) -> Json:
    return {
        "outside": [_finding(finding) for finding in outside_findings(snapshot)],
        "usage": [_usage(snapshot, volume) for volume in snapshot.volumes],
        "stopped_writers": [
            {"path": it.path, "size_bytes": it.size, "last_grew": it.last_grew, "process": it.writer}
            for it in snapshot.stopped_writers
        ],
    }


def _usage(snapshot: Snapshot, volume: Volume) -> Json:
    survey = survey_of(snapshot, volume)
    return {
        "mount": volume.mount,
        "in_memory": volume.in_memory,
        "parts": [
            {"category": it.category, "path": it.path or None, "size_bytes": it.size}
            for it in account(snapshot, volume)
        ],
        "causes": [_finding(finding) for finding in causes_on(snapshot, volume)],
        "looked": survey and survey.time,
        "partial": survey and bool(survey.timed_out or survey.unreadable or survey.private),
    }


def _finding(finding: DiskFinding) -> Json:
    """Return the finding as JSON. A group's `path` is its folder, so that every path exists."""
    it = finding.branch
    return {
        "path": parent(it.path) if it.is_group else it.path,
        "size_bytes": it.size,
        "files": it.files,
        "entries": it.entries,
        "pattern": name_of(it.path) if it.is_group else None,
        "match": it.glob or None,
        "count": it.members or None,
        "growth": {"bytes": it.grown, "seconds": finding.seen - it.earlier[0][0]} if it.earlier else None,
        "last_activity": it.newest or None,
        "in_roots": it.is_in_root,
        "mount": finding.mount,
    }
