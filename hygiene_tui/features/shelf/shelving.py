"""Preview and shelve a worktree; list and drop shelves. The caller asks the person before each change."""

import os
from dataclasses import dataclass, replace

from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.actions.shelving import save
from hygiene_tui.actions.shelving.saver import step_to_save_all
from hygiene_tui.actions.shelving.work_to_save import find_work_to_save
from hygiene_tui.actions.writing_git import git
from hygiene_tui.core.errors import HygieneError, UsageError, cause, cause_and_file
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Code, Verdict, keep
from hygiene_tui.core.paths import within
from hygiene_tui.core.report import Act, Estimate, ItemResult, Outcome, Plan, Report
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.core.saving import NOTHING_TO_SAVE, Shelf
from hygiene_tui.core.steps import RemoveTree, SaveShelf, Step
from hygiene_tui.engine import plans
from hygiene_tui.engine.apply import RemovalMethod, apply_named
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.journalled import journalled
from hygiene_tui.engine.recheck import items_in, read_unit
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.kinds.worktrees import steps_to_unlock
from hygiene_tui.store.shelves import read_shelves
from hygiene_tui.system.volumes import read_mounts

# The `keep` objections that a shelf answers. Any other refuses it, and so will one that is added later.
_ANSWERED = frozenset((Code.DIRTY, Code.COMMITS_ONLY_HERE, Code.FILTERED, Code.LFS_MISSING, Code.ACTIVE))
_NOT_ANSWERED_REVIEWS = frozenset((Code.LINKED_TO,))
_TAR_HEADER = 512


@dataclass(frozen=True, slots=True, kw_only=True)
class ShelvePreview:
    item: Item  # with only the objections that a shelf does not answer
    estimate: Estimate  # what removing the worktree frees, net of the shelf before compression
    files: tuple[str, ...] = ()  # whose content will be saved
    size: int = 0  # of those, before compression
    left_out: tuple[str, ...] = ()  # scratch

    @property
    def git(self) -> GitState:
        return self.item.worktrees[0]

    @property
    def refusal(self) -> str:
        """Why it cannot be shelved; empty if it can."""
        return self.item.reason if self.item.verdict is Verdict.KEEP else ""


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
        return ShelvePreview(item=item, estimate=Estimate())
    try:
        to_save = find_work_to_save(step).to_save
    except (OSError, HygieneError) as error:
        refused = item.objected_to(keep(Code.CANNOT_SAVE, cause_and_file(error)))
        return ShelvePreview(item=refused, estimate=Estimate())
    size = sum(min(info.st_size, info.st_blocks * 512) + _TAR_HEADER for info in to_save.values())
    gross = replace(item, saving=NOTHING_TO_SAVE)
    estimate = plans.plan(context, [gross], [gross]).estimate
    if read_mounts().filesystem(context.scope.places.state).path == item.disk:
        estimate = replace(estimate, low=max(0, estimate.low - size), high=max(0, estimate.high - size))
    return ShelvePreview(
        item=item, estimate=estimate, files=tuple(sorted(to_save)), size=size, left_out=step.shelf.left_out
    )


def shelve(context: Context, previewed: ShelvePreview) -> Report:
    """Judge it again, save, verify and remove. The one result names the shelf, unless the worktree stays.

    Raises HygieneError, with nothing changed, when a purge is running or the journal cannot be kept.
    """
    saving: list[Step] = []

    def fresh(item: Item) -> Item:
        now, step = _judged(context, item.path)
        saving.append(step)
        return now

    # Git would refuse a dirty worktree, so it goes as a plain folder and is then unregistered.
    method = RemovalMethod(
        Act.SHELVE, fresh, lambda item: [*saving, *steps_to_unlock(item), RemoveTree.of(item)]
    )
    return apply_named(context, Plan((previewed.item,), previewed.estimate), method)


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
        return journalled(context, Act.DROP, [result], remove)


def _judged(context: Context, path: str) -> tuple[Item, SaveShelf]:
    if not os.path.isfile(f"{path}/.git"):
        raise UsageError(f"{path} is not a linked worktree; `git worktree list` names them")
    unit = read_unit(context, ScanUnit(Root(path, RootKind.WORKTREE), path))
    found = items_in(context, unit)
    item = next((each for each in found if each.path == path and each.shape is Shape.WORKTREE), None)
    if item is None:
        raise UsageError(f"{path} is not a linked worktree that can be shelved; is it a submodule?")
    standing = tuple(
        objection
        for objection in item.objections
        if (
            objection.code not in _ANSWERED
            if objection.verdict is Verdict.KEEP
            else objection.code in _NOT_ANSWERED_REVIEWS
        )
    )
    item = replace(item, objections=standing, why_it_may_go="you chose it")
    if not item.worktrees[0].commit:
        item = item.objected_to(keep(Code.CANNOT_SAVE, "its branch has no commit yet; commit once first"))
    if context.scope.confined_to and not within(path, context.scope.confined_to):
        item = item.objected_to(keep(Code.PROTECTED, "it is not part of the demo"))
    step = step_to_save_all(item, context.scope.places.state, context.clock())
    return item, replace(step, shelf=replace(step.shelf, left_out=_wholly_ignored(path, step.shelf.left_out)))


def _wholly_ignored(top: str, folders: tuple[str, ...]) -> tuple[str, ...]:
    """Return the folders in which git sees nothing. A `node_modules` that it shows may be a new fixture."""
    try:
        untracked = git(top, "ls-files", "-z", "--others", "--exclude-standard") if folders else ""
    except HygieneError:
        return ()
    return tuple(folder for folder in folders if f"\0{folder}/" not in f"\0{untracked}")
