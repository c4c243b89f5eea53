"""The JSON of `status`, `purge` and `log`. It is released: add fields, and never remove or rename one."""

from collections.abc import Sequence
from typing import Any, Protocol

from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import Cause, CauseKind, DiskUsage, Measure
from hygiene_tui.core.item import Item
from hygiene_tui.core.ledger import bytes_by_verdict
from hygiene_tui.core.objection import Objection
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.policy.decisions import decisions
from hygiene_tui.core.report import Estimate, ItemResult, Plan, Report
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.snapshot import Growth, Snapshot, Task, Worktree
from hygiene_tui.engine.projects import Project, owners
from hygiene_tui.reports.disk_text import changed_lately
from hygiene_tui.reports.usage_text import account

Json = dict[str, Any]


class JobStatus(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def state(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def last_run(self) -> float | None: ...
    @property
    def log(self) -> str: ...


class ScheduleStatus(Protocol):
    """What `status` needs to know of the schedule, which a layer above this one reads."""

    @property
    def next_purge(self) -> float | None: ...
    @property
    def hooked(self) -> Sequence[str]: ...
    @property
    def jobs(self) -> Sequence[JobStatus]: ...
    def frees(self, items: Sequence[Item]) -> int | None: ...


def status(snapshot: Snapshot, schedule: ScheduleStatus) -> Json:
    found = snapshot.found
    usages = [usage for volume in snapshot.volumes if (usage := snapshot.usage_of(volume))]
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
            "next_purge": schedule.next_purge,
            "frees_bytes": schedule.frees(found.items),
            "hooks": schedule.hooked,
            "jobs": [
                {
                    "name": job.name,
                    "state": job.state,
                    "detail": job.text,
                    "last_run": job.last_run,
                    "log": job.log or None,
                }
                for job in schedule.jobs
            ],
        },
        "roots": [
            {"path": root.path, "kind": root.kind, "preset": root.preset or None} for root in snapshot.roots
        ],
        "volumes": [_volume(volume) for volume in snapshot.volumes],
        "tasks": [
            _task(task, snapshot.growth_of_task(task))
            for task in sorted(found.tasks, key=lambda task: (-task.size, task.path))
            if not task.scan_unit.top_level_only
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
            {"pid": file.pid, "process": file.name, "path": file.path, "size_bytes": file.size}
            for file in snapshot.held_open
        ],
        "containers": [_item(item) for item in found.items if item.kind == "containers"],
        "sessions": [_session(session) for session in (*snapshot.sessions, *snapshot.past_sessions)],
        "warnings": snapshot.warnings,
        "outside": [_cause(cause, usage) for usage in usages for cause in _outside(usage)],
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
            "title": decision.title,
            "loses": decision.loses,
            "frees_bytes": decision.frees,
            "paths": [item.path for item in decision.items],
        }
        for decision in decisions(snapshot.found.items, snapshot.found.items)
    ]
    if short is not None:
        missing = [{"mount": mount, "short_bytes": count} for mount, count in short.items()]
        document |= {"enough": not short, "shortfall": missing}
    return document | (measured_json(report) if report else {}) | {"warnings": snapshot.warnings}


def log_json(deletions: Sequence[Report], others: Sequence[Report]) -> Json:
    """`purges` has only what frees space. Signals and restores are `actions`."""
    return {
        "purges": [
            _journal_entry(report) | estimate_json(report) | measured_json(report) for report in deletions
        ],
        "actions": [_journal_entry(report) | {"notes": report.notes} for report in others],
    }


def estimate_json(report: Report) -> Json:
    return {"estimate": _estimate(report.estimate)}


def _journal_entry(report: Report) -> Json:
    return {
        "id": report.id,
        "time": report.started,
        "by": report.by,
        "act": report.act,
        "finished": report.finished,
        "items": [_result(result) for result in report.results],
    }


def _result(result: ItemResult) -> Json:
    common = {
        "path": result.path,
        "rule": result.rule,
        "size_bytes": result.size,
        "outcome": result.outcome,
        "detail": result.detail,
        "kind": result.kind or None,
        "way_back": result.way_back,
        "lockfile": result.lockfile or None,
        "lockfile_sha256": result.lockfile_sha256 or None,
        "ignored_files": result.ignored,
        "shelf": result.shelf or None,
        "shelf_bytes": result.shelf_size,
        "recipes": recipes_json(result.recipes),
    }
    checkout = {
        "branch": result.branch,
        "commit": result.commit,
        "repository": result.git_dir.removesuffix("/.git") or None,
        "remote": result.remote or None,
    }
    return common | (checkout if result.commit is not None else {})


def recipes_json(recipes: Sequence[Recipe]) -> list[Json]:
    return [{"path": recipe.path, "folder": recipe.folder, "commands": recipe.commands} for recipe in recipes]


def measured_json(report: Report) -> Json:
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


def objections_json(objections: Sequence[Objection]) -> list[Json]:
    return [
        {"code": objection.code, "verdict": objection.verdict, "text": objection.text}
        for objection in objections
    ]


def _item(item: Item) -> Json:
    return {
        "path": item.path,
        "kind": item.kind,
        "rule": item.rule,
        "verdict": item.verdict,
        "reason": item.reason,
        "objections": objections_json(item.objections),
        "size_bytes": item.size,
        "last_activity": item.newest,
        "frees_bytes": item.frees,
        "saves_bytes": item.saving.size,
        "way_back": item.way_back,
        "risk": item.display.risk or None,
    } | ({"tags": item.container.tags} if item.container.tags else {})


def _volume(volume: Volume) -> Json:
    return {
        "mount": volume.mount,
        "total_bytes": volume.usage.total,
        "used_bytes": volume.usage.used,
        "free_bytes": volume.usage.free,
        "purgeable_bytes": volume.usage.purgeable,
        "low_bytes": volume.low,
        "critical_bytes": volume.critical,
        "level": volume.level,
        "thresholds_scaled": volume.scaled,
        "out_of_inodes": volume.out_of_inodes,
        "free_bytes_per_second": None if volume.rate is None else round(volume.rate),
        "seconds_until_critical": volume.seconds_until(volume.critical),
        "outside_roots_bytes": volume.outside_roots,
        "ready_bytes": volume.ready,
        "lossless_bytes": volume.lossless,
    }


def _growth(growth: Growth | None) -> Json | None:
    return {"bytes": growth.change, "seconds": growth.seconds} if growth else None


def _project(project: Project) -> Json:
    return {
        "name": project.name,
        "path": project.path or None,
        "size_bytes": project.size,
        "frees_bytes": project.frees,
        "growth": _growth(project.growth),
        "worktrees": project.worktrees,
        "sessions": len(project.sessions),
        "memory_bytes": project.memory,
    }


def _task(task: Task, growth: Growth | None) -> Json:
    return {
        "path": task.path,
        "root": task.scan_unit.root.path,
        "kind": task.scan_unit.root.kind,
        "size_bytes": task.size,
        "scratch_bytes": task.scratch,
        "files": task.files,
        "last_activity": task.newest,
        "expires": task.expires,
        "growth": _growth(growth),
        "users": [{"pid": use.pid, "process": use.name} for use in task.users],
        "risk": task.risk or None,
        "problem": task.problem or None,
    }


def _worktree(tree: Worktree) -> Json:
    git = tree.git
    counts = {
        "staged": git.work.staged,
        "modified": git.work.modified,
        "untracked": git.work.untracked,
        "unpushed": git.commits.unpushed,
    }
    return {
        "path": tree.path,
        "repository": git.repository,
        "branch": git.branch,
        "commit": git.commit or None,
        "dirty": None if git.error else git.dirty,
        **(dict.fromkeys(counts) if git.error else counts),
        "merged": git.commits.merged,
        "standing": git.commits.merge_status,
        "dirty_files": git.work.files,
        "stale": tree.stale,
        "size_bytes": tree.size,
        "verdict": tree.verdict,
        "reason": tree.reason,
        "objections": objections_json(tree.objections),
    }


def _session(session: Session) -> Json:
    return {
        "id": session.key,
        "kind": session.kind,
        "name": session.name,
        "state": session.state,
        "path": session.folder,
        "owner": session.run.user if session.run else None,
        "started": session.started,
        "cpu_percent": round(session.cpu, 1),
        "memory_bytes": session.memory,
        "write_bytes_per_second": None if session.write_rate is None else round(session.write_rate),
        "ports": session.ports,
        "evidence": session.evidence,
        "scratch_bytes": session.left.scratch_size if session.left else None,
        "cost_bytes": session.cost,
        "worktrees": [{"path": path, "size_bytes": size} for path, size in session.left.worktrees]
        if session.left
        else [],
        "processes": [
            {"pid": member.id.pid, "name": member.name, "depth": member.depth} for member in session.members
        ],
    }


def _usage(snapshot: Snapshot, volume: Volume) -> Json:
    usage = snapshot.usage_of(volume)
    return {
        "mount": volume.mount,
        "in_memory": volume.in_memory,
        "parts": [
            {"category": part.category, "path": part.path or None, "size_bytes": part.size}
            for part in account(snapshot, volume)
        ],
        "causes": [_cause(cause, usage) for cause in _on_disk(usage)] if usage else [],
        "looked": usage.scan.time if usage else None,
        "partial": bool(usage.scan.gaps or usage.scan.unreadable or usage.scan.private) if usage else None,
    }


def _on_disk(usage: DiskUsage) -> list[Cause]:
    """Return the causes that are a file, a folder, or a group of files in a folder."""
    kinds = (CauseKind.FILE, CauseKind.FOLDER, CauseKind.WORKTREES)
    return [cause for cause in usage.findings if cause.kind in kinds and (cause.alike or not cause.is_rest)]


def _outside(usage: DiskUsage) -> list[Cause]:
    return [cause for cause in _on_disk(usage) if usage.scan.whole and not cause.is_in_root]


def _cause(cause: Cause, usage: DiskUsage) -> Json:
    """A group's `path` is its folder, so that every path exists."""
    alike, change, node = cause.alike, usage.change, cause.node
    are_files = alike and not alike.are_folders
    grew = cause.bytes if cause.measure is Measure.GROWTH else 0
    return {
        "path": cause.path,
        "size_bytes": alike.size if alike else node.size,
        "files": alike.count if alike and are_files else node.files,
        "entries": alike.count if alike and are_files else node.entries,
        "pattern": alike.pattern if alike else None,
        "match": alike.glob if alike else None,
        "count": alike.count if alike else None,
        "growth": {"bytes": grew, "seconds": usage.scan.time - change.since} if change else None,
        "last_activity": node.newest or None,
        "in_roots": cause.is_in_root,
        "mount": usage.scan.mount,
    }


def _change(usage: DiskUsage) -> Json:
    change = usage.change
    return {
        "mount": usage.scan.mount,
        "since": change.since if change else None,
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
