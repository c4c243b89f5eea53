"""What can come back, in words and in JSON. Paths are not escaped here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hygiene_tui.core import words
from hygiene_tui.core.paths import parent
from hygiene_tui.features.purge import purge_text
from hygiene_tui.features.restore.log_text import recipes_json
from hygiene_tui.features.restore.removals import Removal
from hygiene_tui.features.restore.restoring import Restored, RestorePreview, as_command
from hygiene_tui.features.shelf import shelf_text
from hygiene_tui.features.shelf.shelf_text import MOST_LISTED


def source(it: Removal) -> str:
    """Return in a few words what brings it back."""
    record, shelf = it.record, it.shelf
    if not it.is_restorable:
        return record.way_back or ("its recipe" if record.recipes else "none")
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
        *(("Runs", as_command(recipe)) for recipe in record.recipes if it.rebuilds),
        *(
            ("If that fails", as_command(replace(recipe, commands=recipe.fallback)))
            for recipe in record.recipes
            if it.rebuilds and recipe.fallback
        ),
        *(("Note", note) for note in it.notes),
    )
    return [(label, value) for label, value in rows if value]


def refusal(it: RestorePreview) -> str:
    return f"cannot restore {it.removal.path}: {it.refusal}"


def outcome(it: Restored) -> str:
    """Return one sentence. `it.notes` says what differs from before."""
    if it.is_partial:
        return f"Put the saved files back in {it.path}."
    where = f", {f'on {it.branch}' if it.branch else 'detached'} at {it.commit[:10]}" if it.commit else ""
    return f"Restored {it.path}{where}."


def list_lines(removals: Sequence[Removal]) -> Iterator[str]:
    def table(heading: str, some: Sequence[Removal]) -> Iterator[str]:
        # What a person shelved is always shown. A purge can leave hundreds of rows.
        own = [it for it in some if it.shelf and it.shelf.whole]
        others = [it for it in some if not (it.shelf and it.shelf.whole)]
        rows = [(purge_text.when(it.time), source(it), it.path) for it in (*own, *others[:MOST_LISTED])]
        yield from (heading, *words.table(rows, "<<<")) if some else ()
        if len(others) > MOST_LISTED:
            yield f"  and {len(others) - MOST_LISTED:,} more; --json lists them all"

    if not removals:
        yield "Nothing that was removed is waiting to come back."
    gone = [each for each in removals if each.is_restorable and not each.occupied]
    yield from table("`hygiene restore PATH` brings these back:", [it for it in gone if it.record.commit])
    heading = "`hygiene restore PATH` puts back the saved files of these; --rebuild runs any recipe first:"
    yield from table(heading, [it for it in gone if not it.record.commit])
    yield from table(
        "Shelves whose path is occupied, as after a restore:", [it for it in removals if it.occupied]
    )
    yield from table("These come back by other means:", [it for it in removals if not it.is_restorable])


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
        "recipes": recipes_json(record.recipes),
    }
