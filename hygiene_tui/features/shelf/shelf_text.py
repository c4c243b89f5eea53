"""Shelves in words and in JSON. Paths are not escaped here."""

from collections.abc import Sequence
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.core.saving import Shelf
from hygiene_tui.features.shelf.shelving import ShelvePreview
from hygiene_tui.reports import purge_text

MOST_LISTED = 20


def facts(it: ShelvePreview) -> list[tuple[str, str]]:
    """Return labels and values for the confirmation. Empty ones are left out."""
    files = f"{words.count(len(it.files), 'file')}, {words.size(it.size)} before compression"
    size = it.item.saving.unchecked
    unchecked = [f"{words.size(size)} of packages is not checked for edits, and not saved"] if size else []
    rows = (
        ("Worktree", it.item.path),
        ("Branch", f"{it.git.branch or 'detached'} at {it.git.commit[:10]}"),
        ("Changes", changes(it.git) or "none"),
        ("Saves", f"{files}: {words.some(it.files)}" if it.files else "its commit and index"),
        (
            "Not saved",
            f"{words.some(it.left_out)} (scratch that is proven to come back)" if it.left_out else "",
        ),
        ("Frees", purge_text.estimate(it.estimate)),
        ("Warning", "; ".join((*(objection.text for objection in it.item.objections), *unchecked))),
    )
    return [(label, value) for label, value in rows if value]


def refusal(it: ShelvePreview) -> str:
    return f"cannot shelve {it.item.path}: {it.refusal}"


def outcome(report: Report) -> str:
    """Return one sentence on what happened, with the df delta."""
    (result,) = report.results
    if result.outcome is Outcome.DELETED:
        return f"Shelved {result.path}: {words.signed_size(report.freed)} free; {result.detail}."
    return f"{'Saved, but not removed' if result.shelf else 'Not shelved'}: {result.detail}."


def holds(shelf: Shelf) -> str:
    files = words.count(shelf.files, "ignored file" if shelf.commit and not shelf.whole else "file")
    if shelf.clones and not shelf.commit:
        return f"{files}, {words.count(shelf.clones, 'clone')}"
    return files if shelf.files or not shelf.commit else "its commit"


def drop_question(shelf: Shelf) -> str:
    return f"Drop the shelf of {shelf.path} ({holds(shelf)}, {words.size(shelf.size)}) for good?"


def list_lines(shelves: Sequence[Shelf]) -> list[str]:
    if not shelves:
        return ["Nothing is shelved."]
    # A purge leaves a tiny shelf for nearly every item, and those must not bury a person's own.
    unlisted = sorted((shelf for shelf in shelves if not shelf.whole), key=lambda it: -it.size)[MOST_LISTED:]
    hidden = {it.id for it in unlisted}
    rows = [
        (shelf.id, purge_text.when(shelf.created), words.size(shelf.size), holds(shelf), shelf.path)
        for shelf in shelves
        if shelf.id not in hidden
    ]
    rest = [f"  and {_total(unlisted)}, that purges made; --json lists them all"] if unlisted else []
    return [f"{_total(shelves)}:", *words.table(rows, "<<><<"), *rest]


def _total(shelves: Sequence[Shelf]) -> str:
    return (
        f"{words.count(len(shelves), 'shelf', 'shelves')}, {words.size(sum(shelf.size for shelf in shelves))}"
    )


def shelf_json(it: Shelf) -> dict[str, Any]:
    return {
        "id": it.id,
        "path": it.path,
        "time": it.created,
        "holds": "work" if it.whole else "ignored files" if it.commit else "unproven files",
        "files": it.files,
        "size_bytes": it.size,
        "folder": it.folder,
        "branch": it.branch,
        "commit": it.commit or None,
    }


def preview_json(it: ShelvePreview) -> dict[str, Any]:
    return {
        "path": it.item.path,
        "repository": it.git.repository,
        "branch": it.git.branch,
        "commit": it.git.commit or None,
        "refusal": it.refusal or None,
        "objections": [{"code": o.code, "verdict": o.verdict, "text": o.text} for o in it.item.objections],
        "size_bytes": it.item.size,
        "saves": it.files,
        "saves_bytes": it.size,
        "left_out": it.left_out,
    }
