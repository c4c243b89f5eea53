"""Describe shelves and the shelving of a worktree, in words and in JSON. Paths are not escaped here."""

from collections.abc import Sequence
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.core.saving import Shelf
from hygiene_tui.features.shelf.shelving import ShelvePreview
from hygiene_tui.reports import purge_text

MOST_LISTED = 20


def facts(preview: ShelvePreview) -> list[tuple[str, str]]:
    """Return labels and values for the confirmation. Empty ones are left out."""
    item, git = preview.item, preview.git
    saves, not_saved = "its commit and index", ""
    if preview.files:
        count, size = words.count(len(preview.files), "file"), words.size(preview.size)
        saves = f"{count}, {size} before compression: {words.some(preview.files)}"
    if preview.left_out:
        not_saved = f"{words.some(preview.left_out)} (scratch that is proven to come back)"
    warnings = [objection.text for objection in item.objections]
    if item.saving.unchecked:
        warnings.append(
            f"{words.size(item.saving.unchecked)} of packages is not checked for edits, and not saved"
        )
    rows = (
        ("Worktree", item.path),
        ("Branch", f"{git.branch or 'detached'} at {git.commit[:10]}"),
        ("Changes", changes(git) or "none"),
        ("Saves", saves),
        ("Not saved", not_saved),
        ("Frees", purge_text.estimate(preview.estimate)),
        ("Warning", "; ".join(warnings)),
    )
    return [(label, value) for label, value in rows if value]


def refusal(preview: ShelvePreview) -> str:
    return f"cannot shelve {preview.item.path}: {preview.refusal}"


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
    unlisted = sorted((shelf for shelf in shelves if not shelf.whole), key=lambda shelf: -shelf.size)[
        MOST_LISTED:
    ]
    hidden = {shelf.id for shelf in unlisted}
    rows = [
        (shelf.id, purge_text.when(shelf.created), words.size(shelf.size), holds(shelf), shelf.path)
        for shelf in shelves
        if shelf.id not in hidden
    ]
    lines = [f"{_total(shelves)}:", *words.table(rows, "<<><<")]
    if unlisted:
        lines.append(f"  and {_total(unlisted)}, that purges made; --json lists them all")
    return lines


def _total(shelves: Sequence[Shelf]) -> str:
    return (
        f"{words.count(len(shelves), 'shelf', 'shelves')}, {words.size(sum(shelf.size for shelf in shelves))}"
    )


def _sort_of_content(shelf: Shelf) -> str:
    if shelf.whole:
        return "work"
    return "ignored files" if shelf.commit else "unproven files"


def shelf_json(shelf: Shelf) -> dict[str, Any]:
    return {
        "id": shelf.id,
        "path": shelf.path,
        "time": shelf.created,
        "holds": _sort_of_content(shelf),
        "files": shelf.files,
        "size_bytes": shelf.size,
        "folder": shelf.folder,
        "branch": shelf.branch,
        "commit": shelf.commit or None,
    }


def preview_json(preview: ShelvePreview) -> dict[str, Any]:
    return {
        "path": preview.item.path,
        "repository": preview.git.repository,
        "branch": preview.git.branch,
        "commit": preview.git.commit or None,
        "refusal": preview.refusal or None,
        "objections": [
            {"code": objection.code, "verdict": objection.verdict, "text": objection.text}
            for objection in preview.item.objections
        ],
        "size_bytes": preview.item.size,
        "saves": preview.files,
        "saves_bytes": preview.size,
        "left_out": preview.left_out,
    }
