"""The JSON that we promise. Fields may be added here, and never removed or renamed."""

from collections.abc import Sequence
from typing import Any

from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import Cause, CauseKind, DiskUsage, Measure
from hygiene_tui.core.item import Item, bytes_by_verdict
from hygiene_tui.core.objection import Objection
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.policy.decisions import decisions
from hygiene_tui.core.report import Estimate, Plan, Report
from hygiene_tui.core.snapshot import Growth, Snapshot, Task, Worktree
from hygiene_tui.engine.projects import Project, owners
from hygiene_tui.features.schedule.upcoming import Upcoming
from hygiene_tui.reports.account import account
from hygiene_tui.reports.disk_text import changed_lately

Json = dict[str, Any]


def status(snapshot: Snapshot, upcoming: Upcoming) -> Json:
    found, usages = snapshot.found, list(filter(None, map(snapshot.usage_of, snapshot.volumes)))
    return {
        "time": snapshot.now,
        "projects": [_project(project) for project in owners(found).projects(snapshot)],
        "budgets": [
            {
                "path": budget.path,
                "size_bytes": budget.size,
                "max_bytes": budget.limit,
                "can_be_met": budget.can_be_met,
            }
            for budget in found.budgets
        ],
        "schedule": {
            "next_purge": upcoming.next_purge,
            "frees_bytes": upcoming.frees(found.items),
            "hooks": upcoming.hooked,
            "jobs": [
                {
                    "name": job.name,
                    "state": job.state,
                    "detail": job.text,
                    "last_run": job.last_run,
                    "log": job.log or None,
                }
                for job in upcoming.jobs
            ],
        },
        "roots": [
            {"path": root.path, "kind": root.kind, "preset": root.preset or None} for root in snapshot.roots
        ],
        "volumes": [_volume(volume) for volume in snapshot.volumes],
        "tasks": [
            _task(task, snapshot.growth_of_task(task))
            for task in sorted(found.tasks, key=lambda task: (-task.size, task.path))
            if not task.scan_unit.loose
        ],
        "worktrees": [_worktree(tree) for tree in sorted(found.worktrees, key=lambda tree: tree.path)],
        "bytes_by_verdict": bytes_by_verdict(found.items),
        "recent": [{"path": task.path, "size_bytes": task.size} for task in changed_lately(snapshot, 10)],
        "writers": [
            {
                "path": writer.path,
                "size_bytes": writer.size,
                "bytes_per_second": round(writer.rate),
                "pid": writer.pid,
                "process": writer.name,
            }
            for writer in snapshot.writers
        ],
        "held_open": [
            {"pid": it.pid, "process": it.name, "path": it.path, "size_bytes": it.size}
            for it in snapshot.held_open
        ],
        "containers": [_item(item) for item in found.items if item.kind == "containers"],
        "sessions": [_session(session) for session in (*snapshot.sessions, *snapshot.past_sessions)],
        "warnings": snapshot.warnings,
        "outside": [_finding(cause, usage) for usage in usages for cause in _outside(usage)],
        "changes": [_change(usage) for usage in usages],
        "usage": [_usage(snapshot, volume) for volume in snapshot.volumes],
        "stopped_writers": [
            {
                "path": writer.path,
                "size_bytes": writer.size,
                "last_grew": writer.last_grew,
                "process": writer.name,
            }
            for writer in snapshot.stopped_writers
        ],
    }


def purge(snapshot: Snapshot, plan: Plan, report: Report | None, short: dict[str, int] | None) -> Json:
    selected = PathSet(item.path for item in plan.items)
    results = {result.path: result for result in report.results} if report else {}
    items = []
    for item in sorted(
        snapshot.found.items, key=lambda item: (item.verdict.strictness, -item.size, item.path)
    ):
        planned = selected.above(item.path)
        items.append(_item(item) | {"selected": planned is not None})
        if report:
            result = results.get(planned or "")
            items[-1] |= {
                "outcome": result.outcome if result else "kept",
                "detail": result.detail if result else "",
            }
    document = {"applied": report is not None, "items": items, "estimate": _estimate(plan.estimate)}
    document["decisions"] = [
        {
            "title": it.title,
            "loses": it.loses,
            "frees_bytes": it.frees,
            "paths": [item.path for item in it.items],
        }
        for it in decisions(snapshot.found.items, snapshot.found.items)
    ]
    if short is not None:
        missing = [{"mount": mount, "short_bytes": count} for mount, count in short.items()]
        document |= {"enough": not short, "shortfall": missing}
    return document | (_measured(report) if report else {}) | {"warnings": snapshot.warnings}


def _measured(report: Report) -> Json:
    return {
        "volumes": [
            {
                "mount": delta.mount,
                "free_before": delta.before,
                "free_after": delta.after,
                "freed_bytes": delta.freed,
            }
            for delta in report.deltas
        ],
        "notes": report.notes,
    }


def _estimate(estimate: Estimate) -> Json:
    return {"low_bytes": estimate.low, "high_bytes": estimate.high, "up_to": estimate.up_to}


def _objections(objections: Sequence[Objection]) -> list[Json]:
    return [
        {"code": objection.code, "verdict": objection.verdict, "text": objection.text}
        for objection in objections
    ]


def _item(it: Item) -> Json:
    return {
        "path": it.path,
        "kind": it.kind,
        "rule": it.rule,
        "verdict": it.verdict,
        "reason": it.reason,
        "objections": _objections(it.objections),
        "size_bytes": it.size,
        "last_activity": it.newest,
        "frees_bytes": it.frees,
        "saves_bytes": it.saving.size,
        "way_back": it.way_back,
        "risk": it.risk or None,
    } | ({"tags": it.names} if it.names else {})


def _volume(it: Volume) -> Json:
    return {
        "mount": it.mount,
        "total_bytes": it.usage.total,
        "used_bytes": it.usage.used,
        "free_bytes": it.usage.free,
        "purgeable_bytes": it.usage.purgeable,
        "low_bytes": it.low,
        "critical_bytes": it.critical,
        "level": it.level,
        "thresholds_scaled": it.scaled,
        "out_of_inodes": it.out_of_inodes,
        "free_bytes_per_second": None if it.rate is None else round(it.rate),
        "seconds_until_critical": it.seconds_until(it.critical),
        "outside_roots_bytes": it.outside_roots,
        "ready_bytes": it.ready,
        "lossless_bytes": it.lossless,
    }


def _project(it: Project) -> Json:
    return {
        "name": it.name,
        "path": it.path or None,
        "size_bytes": it.size,
        "frees_bytes": it.frees,
        "growth": it.growth and {"bytes": it.growth.change, "seconds": it.growth.seconds},
        "worktrees": it.worktrees,
        "sessions": len(it.sessions),
        "memory_bytes": it.memory,
    }


def _task(it: Task, growth: Growth | None) -> Json:
    return {
        "path": it.path,
        "root": it.scan_unit.root.path,
        "kind": it.scan_unit.root.kind,
        "size_bytes": it.size,
        "scratch_bytes": it.scratch,
        "files": it.files,
        "last_activity": it.newest,
        "expires": it.expires,
        "growth": growth and {"bytes": growth.change, "seconds": growth.seconds},
        "users": [{"pid": use.pid, "process": use.name} for use in it.users],
        "risk": it.risk or None,
        "problem": it.problem or None,
    }


def _worktree(it: Worktree) -> Json:
    git = it.git
    counts = {
        "staged": git.staged,
        "modified": git.modified,
        "untracked": git.untracked,
        "unpushed": git.unpushed,
    }
    return {
        "path": it.path,
        "repository": git.repository,
        "branch": git.branch,
        "commit": git.commit or None,
        "dirty": None if git.error else git.dirty,
        **(dict.fromkeys(counts) if git.error else counts),
        "merged": git.merged,
        "standing": git.standing,
        "dirty_files": git.dirty_files,
        "stale": it.stale,
        "size_bytes": it.size,
        "verdict": it.verdict,
        "reason": it.reason,
        "objections": _objections(it.objections),
    }


def _session(it: Session) -> Json:
    return {
        "id": it.key,
        "kind": it.kind,
        "name": it.name,
        "state": it.state,
        "path": it.folder,
        "owner": it.run.user if it.run else None,
        "started": it.started,
        "cpu_percent": round(it.cpu, 1),
        "memory_bytes": it.memory,
        "write_bytes_per_second": None if it.write_rate is None else round(it.write_rate),
        "ports": it.ports,
        "evidence": it.evidence,
        "scratch_bytes": it.left.scratch_size if it.left else None,
        "cost_bytes": it.cost,
        "worktrees": [{"path": path, "size_bytes": size} for path, size in it.left.worktrees]
        if it.left
        else [],
        "processes": [
            {"pid": member.id.pid, "name": member.name, "depth": member.depth} for member in it.members
        ],
    }


def _usage(snapshot: Snapshot, volume: Volume) -> Json:
    usage = snapshot.usage_of(volume)
    return {
        "mount": volume.mount,
        "in_memory": volume.in_memory,
        "parts": [
            {"category": it.category, "path": it.path or None, "size_bytes": it.size}
            for it in account(snapshot, volume)
        ],
        "causes": [_finding(cause, usage) for cause in _on_disk(usage)] if usage else [],
        "looked": usage and usage.scan.time,
        "partial": usage and bool(usage.scan.gaps or usage.scan.unreadable or usage.scan.private),
    }


def _on_disk(usage: DiskUsage) -> list[Cause]:
    """Return the findings that a file, a folder or a group in a folder stands for."""
    kinds = (CauseKind.FILE, CauseKind.FOLDER, CauseKind.WORKTREES)
    return [cause for cause in usage.findings if cause.kind in kinds and (cause.alike or not cause.is_rest)]


def _outside(usage: DiskUsage) -> list[Cause]:
    return [cause for cause in _on_disk(usage) if usage.scan.whole and not cause.is_in_root]


def _finding(cause: Cause, usage: DiskUsage) -> Json:
    """Return the finding as JSON. A group's `path` is its folder, so that every path exists."""
    alike, change, node = cause.alike, usage.change, cause.node
    are_files = alike and not alike.are_folders
    grew = cause.bytes if cause.measure is Measure.GROWTH else 0
    return {
        "path": cause.path,
        "size_bytes": alike.size if alike else node.size,
        "files": alike.count if alike and are_files else node.files,
        "entries": alike.count if alike and are_files else node.entries,
        "pattern": alike and alike.pattern,
        "match": alike and alike.glob,
        "count": alike and alike.count,
        "growth": change and {"bytes": grew, "seconds": usage.scan.time - change.since},
        "last_activity": node.newest or None,
        "in_roots": cause.is_in_root,
        "mount": usage.scan.mount,
    }


def _change(usage: DiskUsage) -> Json:
    change = usage.change
    return {
        "mount": usage.scan.mount,
        "since": change and change.since,
        "used_change_bytes": change.used_change if change else 0,
        "unexplained_bytes": change.unexplained if change else 0,
        "causes": [
            {
                "path": cause.path or None,
                "kind": cause.kind,
                "bytes": cause.bytes,
                "pids": [pid for pid, _ in cause.processes],
                "worktrees": cause.worktrees,
            }
            for cause in (change.causes if change else ())
        ],
    }
