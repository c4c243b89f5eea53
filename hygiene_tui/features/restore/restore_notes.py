"""What a restore will not bring back, or brings back differently, in sentences."""

import os
from collections.abc import Iterator, Sequence

from hygiene_tui.actions.records import LockfileHashes
from hygiene_tui.actions.shelving.bring_back import BranchState
from hygiene_tui.actions.shelving.rebuild import job_key
from hygiene_tui.core import words
from hygiene_tui.core.paths import inner, parent, relative, within
from hygiene_tui.core.report import ItemResult
from hygiene_tui.core.saving import Recipe
from hygiene_tui.features.restore.removals import Removal, Selection


def closing_notes(selection: Selection, removal: Removal, rebuilt: bool) -> tuple[str, ...]:
    same_path = [other for other in selection.history if other.path == removal.path]
    is_earlier = bool(same_path) and same_path[0].record != removal.record
    name = removal.record.shelf if is_earlier and removal.shelf else selection.path
    return (
        *_missing_notes(removal, rebuilt, name),
        *_input_notes(removal.record),
        *_other_shelf_notes(removal, same_path),
        *(_workspace_notes(selection, removal) if rebuilt else ()),
    )


def as_command(recipe: Recipe) -> str:
    """Return the recipe as one line that can be pasted."""
    return " && ".join(map(words.command, (("cd", recipe.folder), *recipe.commands)))


def branch_notes(record: ItemResult, found: BranchState | None) -> tuple[str, ...]:
    if not record.branch or not found:
        return ()
    branch, commit = f"branch {record.branch}", (record.commit or "")[:10]
    if found.refusal:
        return (f"{branch} cannot be used, so the worktree is detached at {commit}; {found.refusal}",)
    if not found.tip:
        return (f"{branch} {'is not on the remote' if record.remote else 'was deleted'}; it is made again",)
    reasons = [f"has moved to {found.tip[:10]}"] if found.tip != record.commit else []
    reasons += [f"is checked out at {found.checked_out_at}"] if found.checked_out_at else []
    result = f"the clone is at {commit}" if record.remote else f"the worktree is detached at {commit}"
    return (f"{branch} {' and '.join(reasons)}; {result}",) if reasons else ()


def is_lock_changed(record: ItemResult) -> bool:
    return bool(record.lockfile_sha256) and LockfileHashes().of(record.lockfile) != record.lockfile_sha256


def _missing_notes(removal: Removal, rebuilt: bool, name: str) -> Iterator[str]:
    """Yield what the restore does not bring back, and how to get it. `name` finds the removal again."""
    record, shelf = removal.record, removal.shelf
    if shelf is None and record.shelf:
        rest = "only the commit comes back" if record.commit else "its saved files are gone"
        yield f"its shelf {record.shelf} was dropped, so {rest}"
    elif shelf is None and (lost := [relative(path, record.path) for path in record.ignored]):
        yield f"its ignored files were not saved: {words.some(lost)}"
    if record.lost:
        yield f"{words.size(record.lost)} of {record.path} was not saved"
    if record.unchecked:
        yield f"{words.size(record.unchecked)} of packages in {record.path} was not checked for edits"
    if record.recipes and not rebuilt:
        names = [inner(recipe.path, record.path) for recipe in record.recipes]
        command = words.command(("hygiene", "restore", name, "--rebuild"))
        yield f"still missing: the rest of {words.some(names)}; `{command}` runs:"
        yield from (f"  {as_command(recipe)}" for recipe in record.recipes)
        if shelf and shelf.files:
            yield f"a tool's own records wait for that, in {shelf.archive}"
    # The folder of tox, nox or pixi is made by the recipes of the environments in it.
    known = {recipe.path for recipe in record.recipes}
    known |= {
        parent(recipe.path)
        for recipe in record.recipes
        if recipe.folder != parent(recipe.path) and recipe.tool in ("python", "conda")
    }
    if shelf and (rest_of := [path for path in map(shelf.path_of, shelf.left_out) if path not in known]):
        if record.path not in rest_of:
            names = [relative(path, record.path) for path in rest_of]
            yield f"still missing: the rest of {words.some(names)}, which has no recipe; build it again"
        elif (way_back := record.way_back) and way_back != words.command(("hygiene", "restore", record.path)):
            yield f"still missing: all that was not saved; the way back is: {way_back}"
        elif not (record.lost or record.unchecked):
            yield "only its saved files come back"


def _input_notes(record: ItemResult) -> Iterator[str]:
    """Yield what a rebuild reads and is no longer as it was. What went with the item is yet to come back."""

    def is_due(path: str) -> bool:
        return os.path.lexists(record.path) or not within(path, record.path)

    inputs = {path for recipe in record.recipes for path in recipe.inputs if is_due(path)}
    gone = {path for path in inputs if not os.path.exists(path)}
    yield from (f"{path} is gone, and the recipe reads it" for path in sorted(gone))
    if is_due(record.lockfile) and record.lockfile not in gone and is_lock_changed(record):
        what = "has changed" if os.path.exists(record.lockfile) else "is gone"
        yield f"{record.lockfile} {what}, so the result may differ"


def _workspace_notes(selection: Selection, removal: Removal) -> Iterator[str]:
    """Yield the folders outside the selection that the same install makes, without their saved files."""
    installs = set(map(job_key, removal.record.recipes))
    others = {
        other.path
        for other in selection.history
        if other.shelf and other.shelf.files and not within(other.path, selection.path)
        if any(job_key(recipe) in installs for recipe in other.record.recipes)
    }
    if others:
        yield f"the same commands make {words.some(sorted(others))}; restore those too for their saved files"


def _other_shelf_notes(removal: Removal, same_path: Sequence[Removal]) -> Iterator[str]:
    shelves = (other.shelf for other in same_path if other.shelf != removal.shelf)
    if ids := [shelf.id for shelf in shelves if shelf and shelf.files]:
        yield f"other removals of it have shelves too, which `hygiene restore ID` takes: {words.some(ids)}"
