"""The journal in words and in JSON. JSON fields may be added here, and never removed or renamed."""

from collections.abc import Iterator, Sequence
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.report import Act, ItemResult, Report
from hygiene_tui.core.saving import Recipe
from hygiene_tui.reports import purge_text

Json = dict[str, Any]
_MEASURED = (Act.PURGE, Act.SHELVE, Act.FILE, Act.FOLDER)


def entry_lines(report: Report) -> Iterator[str]:
    act = "" if report.act is Act.PURGE else f" {report.act}"
    yield f"{purge_text.when(report.started)} ({report.by}){act}"
    if report.act in _MEASURED:
        yield from purge_text.report_lines(report, every_result=True)
        return
    rows = [
        (result.outcome, result.rule, ": ".join(filter(None, (result.path, result.detail))))
        for result in report.results
    ]
    yield from (*report.notes, *words.table(rows, "<<<"))


def log_json(deletions: Sequence[Report], others: Sequence[Report]) -> Json:
    """`purges` has only what frees space, as in the first release. Signals and restores are `actions`."""
    return {
        "purges": [
            _entry(deletion) | estimate_json(deletion) | measured_json(deletion) for deletion in deletions
        ],
        "actions": [_entry(it) | {"notes": it.notes} for it in others],
    }


def estimate_json(report: Report) -> Json:
    it = report.estimate
    return {"estimate": {"low_bytes": it.low, "high_bytes": it.high, "up_to": it.up_to}}


def measured_json(report: Report) -> Json:
    volumes = [
        {
            "mount": delta.mount,
            "free_before": delta.before,
            "free_after": delta.after,
            "freed_bytes": delta.freed,
        }
        for delta in report.deltas
    ]
    return {"volumes": volumes, "notes": report.notes}


def recipes_json(recipes: Sequence[Recipe]) -> list[Json]:
    return [{"path": recipe.path, "folder": recipe.folder, "commands": recipe.commands} for recipe in recipes]


def _entry(it: Report) -> Json:
    items = [_result(result) for result in it.results]
    return {
        "id": it.id,
        "time": it.started,
        "by": it.by,
        "act": it.act,
        "finished": it.finished,
        "items": items,
    }


def _result(it: ItemResult) -> Json:
    common = {
        "path": it.path,
        "rule": it.rule,
        "size_bytes": it.size,
        "outcome": it.outcome,
        "detail": it.detail,
        "kind": it.kind or None,
        "way_back": it.way_back,
        "lockfile": it.lockfile or None,
        "lockfile_sha256": it.lockfile_sha256 or None,
        "ignored_files": it.ignored,
        "shelf": it.shelf or None,
        "shelf_bytes": it.shelf_size,
        "recipes": recipes_json(it.recipes),
    }
    checkout = {
        "branch": it.branch,
        "commit": it.commit,
        "repository": it.git_dir.removesuffix("/.git") or None,
        "remote": it.remote or None,
    }
    return common | (checkout if it.commit is not None else {})
