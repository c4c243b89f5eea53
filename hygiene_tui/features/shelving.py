"""Shelve a worktree: save all its work, and then remove it. Also list, describe and drop shelves.

The caller asks the person before each change, and escapes the paths in the text.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.actions.shelving import save
from hygiene_tui.actions.shelving.saver import step_to_save_all
from hygiene_tui.actions.shelving.work_to_save import find_work_to_save
from hygiene_tui.actions.writing_git import git
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError, cause, cause_and_file
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.objection import Code, Objection, Verdict, keep
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.core.report import Act, Authority, ItemResult, Outcome, Report
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.core.saving import NOTHING_TO_SAVE, Shelf
from hygiene_tui.core.steps import RemoveTree, SaveShelf
from hygiene_tui.engine import plans
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.journalled import journalled
from hygiene_tui.engine.named_paths import Preview, items_in, read_unit, remove_previewed
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.kinds.worktrees import steps_to_unlock
from hygiene_tui.reports import purge_text
from hygiene_tui.store.shelves import read_shelves

# The `keep` objections that saving the work lifts. Any other refuses it, and so will one that is added later.
_LIFTED_BY_A_SHELF = frozenset(
    (Code.DIRTY, Code.COMMITS_ONLY_HERE, Code.FILTERED, Code.LFS_MISSING, Code.ACTIVE)
)
# The `review` objections that still hold, and are shown as warnings.
_STILL_WARNED_OF = frozenset((Code.LINKED_TO,))
_TAR_HEADER = 512


@dataclass(frozen=True, slots=True, kw_only=True)
class ShelvePreview(Preview):
    """Its item has only the objections that a shelf does not lift. Its estimate is net of the shelf."""

    files: tuple[str, ...] = ()  # whose content will be saved
    size: int = 0  # of those, before compression
    left_out: tuple[str, ...] = ()  # scratch

    @property
    def git(self) -> GitState:
        return self.item.worktrees[0]


@dataclass(frozen=True, slots=True)
class ShelfList:
    shelves: tuple[Shelf, ...]  # oldest first
    problems: tuple[str, ...]  # one line for each that cannot be read


def preview(context: Context, path: str) -> ShelvePreview:
    """Return what shelving would save and free. It reads every tracked file, so call it off the screen.

    Raises UsageError unless the path is the top of a linked worktree.
    """
    item, step = _judged(context, existing_folder(path))
    if item.verdict is Verdict.KEEP:
        return ShelvePreview(item=item)
    try:
        to_save = find_work_to_save(step).to_save
    except (OSError, HygieneError) as error:
        refused = item.objected_to(keep(Code.CANNOT_SAVE, cause_and_file(error)))
        return ShelvePreview(item=refused)
    size = sum(min(info.st_size, info.st_blocks * 512) + _TAR_HEADER for info in to_save.values())
    gross = replace(item, saving=NOTHING_TO_SAVE)
    estimate = plans.plan(context, [gross], [gross]).estimate
    if context.scope.machine.read_mounts().filesystem(context.scope.places.state).path == item.disk:
        estimate = estimate.plus(-size)
    return ShelvePreview(
        item=item, estimate=estimate, files=tuple(sorted(to_save)), size=size, left_out=step.shelf.left_out
    )


def shelve(context: Context, previewed: ShelvePreview) -> Report:
    """Judge it again, save, verify and remove. The one result names the shelf, unless the worktree stays.

    Raises HygieneError, with nothing changed, when a purge is running or the journal cannot be kept.
    """

    def preview_again(path: str) -> Preview:
        item, save_all = _judged(context, path)
        if item.verdict is Verdict.KEEP:
            return Preview(item=item)
        # Git would refuse a dirty worktree, so it goes as a plain folder and is then unregistered.
        return Preview(item=item, steps=(save_all, *steps_to_unlock(item), RemoveTree.of(item)))

    return remove_previewed(context, [previewed], preview_again, Act.SHELVE, Authority.PERSON)


def list_shelves(context: Context) -> ShelfList:
    shelves, problems = read_shelves(context.scope.places.state)
    return ShelfList(tuple(shelves), tuple(problems))


def drop(context: Context, shelf: Shelf) -> Report:
    """Delete a shelf and its pins for good, and journal that. Raises HygieneError."""
    result = ItemResult(shelf.folder, "shelf", shelf.size, Outcome.DELETED, f"of {shelf.path}", kind="shelf")

    def remove() -> list[ItemResult]:
        try:
            save.drop(shelf)
        except OSError as error:
            raise HygieneError(f"cannot drop {shelf.folder}: {cause(error)}") from None
        return [result]

    with purge_lock(context.scope.places.state, ()):  # its worktree may be on the way out just now
        return journalled(context, Act.DROP, [result], remove, Authority.PERSON)


def _judged(context: Context, path: str) -> tuple[Item, SaveShelf]:
    """Return the worktree as it is judged for shelving, and the step that saves its work."""
    if not os.path.isfile(f"{path}/.git"):
        raise UsageError(f"{path} is not a linked worktree; `git worktree list` names them")
    unit = read_unit(context, ScanUnit(Root(path, RootKind.WORKTREE), path))
    found = items_in(context, unit)
    item = next((item for item in found if item.path == path and item.item_type is ItemType.WORKTREE), None)
    if item is None:
        raise UsageError(f"{path} is not a linked worktree that can be shelved; is it a submodule?")
    remaining = tuple(filter(_holds_despite_a_shelf, item.objections))
    item = replace(item, objections=remaining, why_it_may_go="you chose it")
    if not item.worktrees[0].commit:
        item = item.objected_to(keep(Code.CANNOT_SAVE, "its branch has no commit yet; commit once first"))
    item = item.objected_to(*context.scope.machine.objections_to(path))
    step = step_to_save_all(item, context.scope.places.state, context.clock())
    return item, replace(step, shelf=replace(step.shelf, left_out=_wholly_ignored(path, step.shelf.left_out)))


def _holds_despite_a_shelf(objection: Objection) -> bool:
    if objection.verdict is Verdict.KEEP:
        return objection.code not in _LIFTED_BY_A_SHELF
    return objection.code in _STILL_WARNED_OF


def _wholly_ignored(top: str, folders: tuple[str, ...]) -> tuple[str, ...]:
    """Return the folders in which git sees nothing. A `node_modules` that it shows may be a new fixture."""
    try:
        untracked = git(top, "ls-files", "-z", "--others", "--exclude-standard") if folders else ""
    except HygieneError:
        return ()
    return tuple(folder for folder in folders if f"\0{folder}/" not in f"\0{untracked}")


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
