"""The text and JSON of `hygiene restore`: its list, confirmation and result. Paths are not escaped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from hygiene_tui.actions.shelving.rebuild import is_install
from hygiene_tui.core import words
from hygiene_tui.core.paths import parent
from hygiene_tui.core.saving import Recipe
from hygiene_tui.features import shelving
from hygiene_tui.features.restore.removals import Removal, RestoreSelection
from hygiene_tui.features.restore.restore_plan import RestorePreview, RestoreStep, as_command
from hygiene_tui.features.restore.restoring import Restored
from hygiene_tui.features.shelving import MOST_LISTED
from hygiene_tui.reports import purge_text
from hygiene_tui.reports.documents import recipes_json
from hygiene_tui.system.recipes import node


def source(removal: Removal) -> str:
    """Return in a few words what brings it back."""
    record, shelf = removal.record, removal.shelf
    if not removal.is_restorable:
        return record.way_back or ("its recipe" if record.recipes else "none")
    commit = f"{record.branch or 'detached'} at {record.commit[:10]}" if record.commit else ""
    saved = f"shelf {shelf.id} ({words.size(shelf.size)})" if shelf else ""
    return " + ".join(filter(None, (commit, saved)))


def facts(preview: RestorePreview) -> list[tuple[str, str]]:
    """Return labels and values for the confirmation, or for showing a command. Empty ones are left out."""
    own = preview.selection.own
    steps = preview.steps
    if own and not steps:
        steps = (RestoreStep(removal=own),)
    rows = [row for step in steps for row in _facts_of(step)]
    rows += (("Note", note) for note in (*preview.obstacles, *preview.remarks))
    return [(label, value) for label, value in rows if value]


def _facts_of(step: RestoreStep) -> Iterator[tuple[str, str]]:
    removal, record = step.removal, step.removal.record
    yield "Path", removal.path
    yield "Removed", purge_text.when(removal.time)
    yield "From", record.remote or step.git_dir.removesuffix("/.git")
    yield "Way back", source(removal)
    if record.lockfile and not removal.is_restorable:
        yield "Project", parent(record.lockfile)
    if removal.shelf:
        yield "Saved", shelving.holds(removal.shelf)
    recipes = sorted(record.recipes, key=lambda recipe: not is_install(recipe)) if step.rebuilds else []
    yield from dict.fromkeys(row for recipe in recipes for row in _recipe_facts(recipe))
    yield from (("Note", note) for note in step.notes)


def _recipe_facts(recipe: Recipe) -> Iterator[tuple[str, str]]:
    yield "Runs", as_command(recipe)
    if recipe.version:
        runner = words.command(node.pinned_runner(recipe))
        yield "With", f"{recipe.tool} {recipe.version}; if PATH has another, `{runner}`"
    if recipe.fallback:
        yield "If that fails", as_command(replace(recipe, commands=recipe.fallback))
    if recipe.tool in node.PROGRAMS:
        yield "Then", "the install scripts of any package that lacks files without them"


def refusal(preview: RestorePreview) -> str:
    return f"cannot restore {preview.selection.path}: {preview.refusal}"


def outcome(restored: Restored) -> str:
    """Return one sentence, which says "Restored" only if nothing differs."""
    path, commit = restored.path, restored.commit
    if restored.differences:
        return f"{path} is not as it was: {'; '.join(restored.differences)}"
    if restored.is_empty:
        return f"Nothing was put back in {path}: only its tool's own records were saved."
    if restored.is_partial:
        return f"Put the saved files back in {path}."
    branch = f"on {restored.branch}" if restored.branch else "detached"
    where = f", {branch} at {commit[:10]}" if commit else ""
    return (
        f"Restored {path}{where}." if restored.is_compared else f"Rebuilt {path}{where}, with no comparison."
    )


def list_lines(removals: Sequence[Removal]) -> Iterator[str]:
    def table(heading: str, listed: Sequence[Removal]) -> Iterator[str]:
        # What a person shelved is always shown. A purge can leave hundreds of rows.
        own = [removal for removal in listed if removal.shelf and removal.shelf.whole]
        others = [removal for removal in listed if not (removal.shelf and removal.shelf.whole)]
        rows = [
            (purge_text.when(removal.time), source(removal), removal.path)
            for removal in (*own, *others[:MOST_LISTED])
        ]
        if rows:
            yield heading
            yield from words.table(rows, "<<<")
        if len(others) > MOST_LISTED:
            yield f"  and {len(others) - MOST_LISTED:,} more; --json lists them all"

    if not removals:
        yield "Nothing that was removed is waiting to come back."
    gone = [removal for removal in removals if removal.is_restorable and not removal.occupied]
    yield from table(
        "`hygiene restore PATH` brings these back:", [removal for removal in gone if removal.record.commit]
    )
    heading = "`hygiene restore PATH` puts back the saved files of these; --rebuild runs any recipe first:"
    yield from table(heading, [removal for removal in gone if not removal.record.commit])
    yield from table(
        "Shelves whose path is occupied, as after a restore:",
        [removal for removal in removals if removal.occupied],
    )
    yield from table(
        "These come back by other means:", [removal for removal in removals if not removal.is_restorable]
    )


def removal_json(removal: Removal) -> dict[str, Any]:
    record = removal.record
    return {
        "path": removal.path,
        "time": removal.time,
        "kind": record.kind or None,
        "restorable": removal.is_restorable,
        "way_back": record.way_back,
        "repository": record.git_dir.removesuffix("/.git") or None,
        "remote": record.remote or None,
        "branch": record.branch,
        "commit": record.commit,
        "shelf": shelving.shelf_json(removal.shelf) if removal.shelf else None,
        "recipes": recipes_json(record.recipes),
    }


def selection_json(selection: RestoreSelection) -> dict[str, Any]:
    """Return the fields of the path's own removal, which are empty for a folder that never went."""
    below = [removal_json(removal) for removal in selection.below]
    if selection.own:
        return removal_json(selection.own) | {"below": below}
    is_restorable = any(removal.is_restorable for removal in selection.below)
    known = {"path": selection.path, "restorable": is_restorable, "recipes": [], "below": below}
    return dict.fromkeys(below[0]) | known
