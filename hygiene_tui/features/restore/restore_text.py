"""What can come back, in words and in JSON. Paths are not escaped here."""

from collections.abc import Iterator, Sequence
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.paths import parent
from hygiene_tui.features.purge import purge_text
from hygiene_tui.features.restore.restoring import Removal, Restored, RestorePreview
from hygiene_tui.features.shelf import shelf_text

_MOST_COMMANDS = 20


def source(it: Removal) -> str:
    """Return in a few words what brings it back."""
    record, shelf = it.record, it.shelf
    if not it.is_restorable:
        return record.way_back or "none"
    commit = f"{record.branch or 'detached'} at {record.commit[:10]}" if record.commit else ""
    saved = f"shelf {shelf.id} ({words.size(shelf.size)})" if shelf else ""
    return " + ".join(filter(None, (commit, saved)))


def facts(it: RestorePreview) -> list[tuple[str, str]]:
    """Return labels and values for the confirmation, or for showing a command. Empty ones are left out."""
    removal, record = it.removal, it.removal.record
    rows = (
        ("Path", removal.path),
        ("Removed", purge_text.when(removal.time)),
        ("From", record.remote or it.git_dir.removesuffix("/.git")),
        ("Way back", source(removal)),
        ("Project", "" if removal.is_restorable or not record.lockfile else parent(record.lockfile)),
        ("Saved", shelf_text.holds(removal.shelf) if removal.shelf else ""),
        *(("Note", note) for note in it.notes),
    )
    return [(label, value) for label, value in rows if value]


def refusal(it: RestorePreview) -> str:
    return f"cannot restore {it.removal.path}: {it.refusal}"


def outcome(it: Restored) -> str:
    """Return one sentence. `it.notes` says what differs from before."""
    where = f", {f'on {it.branch}' if it.branch else 'detached'} at {it.commit[:10]}" if it.commit else ""
    return f"Restored {it.path}{where}."


def list_lines(removals: Sequence[Removal]) -> Iterator[str]:
    def table(some: Sequence[Removal]) -> list[str]:
        return words.table([(purge_text.when(it.time), source(it), it.path) for it in some], "<<<")

    if not removals:
        yield "Nothing that was removed is waiting to come back."
    if made := [each for each in removals if each.is_restorable and not each.occupied]:
        yield from ("`hygiene restore PATH` brings these back:", *table(made))
    if waiting := [each for each in removals if each.occupied]:
        yield from ("Shelves whose path is occupied, as after a restore:", *table(waiting))
    if rebuilt := [each for each in removals if not each.is_restorable]:
        yield from ("These come back by other means:", *table(rebuilt[:_MOST_COMMANDS]))
    if len(rebuilt) > _MOST_COMMANDS:
        yield f"  and {len(rebuilt) - _MOST_COMMANDS:,} more; --json lists them all"


def removal_json(it: Removal) -> dict[str, Any]:
    record = it.record
    return {
        "path": it.path,
        "time": it.time,
        "kind": record.kind or None,
        "restorable": it.is_restorable,
        "way_back": record.way_back,
        "repository": record.git_dir.removesuffix("/.git") or None,
        "remote": record.remote or None,
        "branch": record.branch,
        "commit": record.commit,
        "shelf": it.shelf and shelf_text.shelf_json(it.shelf),
    }
