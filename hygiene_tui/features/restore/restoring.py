"""Bring back what was removed, and say what differs from before. The caller asks before `restore`."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.shelving import bring_back
from hygiene_tui.actions.shelving import rebuild as rebuilding
from hygiene_tui.actions.shelving.staging import RestoreSource
from hygiene_tui.actions.worktrees import unregister
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import inner
from hygiene_tui.core.report import Act, Authority, ItemResult, Outcome
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.journalled import journalled
from hygiene_tui.engine.named_paths import finish_removal
from hygiene_tui.features.restore.removals import RestoreSelection
from hygiene_tui.features.restore.restore_plan import (
    RestoreStep,
    branch_notes,
    closing_notes,
    is_lock_changed,
    plan_step,
    preview,
)
from hygiene_tui.store import shelves
from hygiene_tui.system.git import git_files


@dataclass(frozen=True, slots=True, kw_only=True)
class Restored:
    path: str
    branch: str | None = None  # the one that it is on now
    commit: str | None = None
    notes: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()  # what failed, or is not as it was
    is_partial: bool = False  # it is scratch, and at most its saved files are back
    is_empty: bool = False  # and none of those was a person's
    is_compared: bool = True  # false if packages were installed, and there is no list to compare them with


def restore(
    context: Context,
    selection: RestoreSelection,
    rebuild: bool = False,
    tell: Callable[[str], object] = lambda _: None,
    is_stopped: Callable[[], bool] = lambda: False,
) -> Restored:
    """Make the checkouts again, put the saved files back, and journal that. The shelves stay.

    With `rebuild` the recipes run too. `tell` hears each step and each command first. Raises HygieneError if
    it is refused now, or if the path itself cannot be made; any other failure is among the differences.
    """
    plan = preview(context, selection, rebuild)
    if not plan.acts:
        raise HygieneError(f"cannot restore {selection.path}: {plan.refusal or 'nothing of it was saved'}")
    restorer = _Restorer(context, selection, [step for step in plan.steps if step.acts], tell, is_stopped)
    journalled(
        context, Act.RESTORE, [_result(step) for step in restorer.steps], restorer.run, Authority.PERSON
    )
    notes = list(restorer.notes)
    for trash in restorer.trash_folders:
        with suppress(HygieneError):  # another purge is running, and the note says what is left
            finish_removal(context, trash, Authority.PERSON)
        if os.path.lexists(trash):
            notes.append(f"what its interrupted removal left is at {trash}")
    for step in plan.steps:
        notes += closing_notes(selection, step.removal, step.rebuilds)
    commit = selection.own.record.commit if selection.own else None
    is_partial = not plan.rebuilds and all(step.only_scratch or _is_scratch(step) for step in restorer.steps)
    return Restored(
        path=selection.path,
        branch=git_files.branch_in(git_files.git_dirs(selection.path)[0]) if commit else None,
        commit=commit,
        notes=tuple(dict.fromkeys((*notes, *plan.remarks))),
        differences=(*plan.obstacles, *(line for lines in restorer.problems.values() for line in lines)),
        is_partial=is_partial,
        is_empty=is_partial and not any(os.path.lexists(step.removal.path) for step in restorer.steps),
        is_compared=restorer.is_compared,
    )


class _Restorer:
    """Puts everything back, outermost first, and then runs the recipes of all of it."""

    def __init__(
        self,
        context: Context,
        selection: RestoreSelection,
        steps: Sequence[RestoreStep],
        tell: Callable[[str], object],
        is_stopped: Callable[[], bool],
    ) -> None:
        self._context, self._selection, self._tell, self._is_stopped = context, selection, tell, is_stopped
        self.steps = steps
        self.notes: list[str] = []
        self.trash_folders: list[str] = []  # of the paths that are back, so these can go
        self.problems: dict[str, list[str]] = {step.removal.path: [] for step in steps}
        self.is_compared = True
        self._number = self._total = 0

    def run(self) -> list[ItemResult]:
        sources = [self._source(step) for step in self.steps]
        pairs = list(zip(self.steps, sources, strict=True))
        to_rebuild = [source for step, source in pairs if step.rebuilds]
        to_put_back = [(step, source) for step, source in pairs if _has_more_than_a_recipe(step, source)]
        self._total = len(to_put_back) + len(rebuilding.group_recipes(to_rebuild))
        for step, source in to_put_back:
            if self._begin([source.path], [source.path]):
                self._put_back(step, source)
        # A checkout brings its lockfile, so only now is it known whether that has changed.
        records = {step.removal.path: step.removal.record for step in self.steps}
        ready = [
            replace(source, is_lock_changed=is_lock_changed(records[source.path]))
            for source in to_rebuild
            if not self.problems[source.path]
        ]
        for group in rebuilding.group_recipes(ready):
            if self._begin([source.path for source, _ in group], [recipe.path for _, recipe in group]):
                self._rebuild(group)
        return [_result(step, self.problems[step.removal.path]) for step in self.steps]

    def _begin(self, removals: Sequence[str], paths: Sequence[str]) -> bool:
        """Announce the step that makes `paths`, and return whether it may start."""
        if self._is_stopped():
            for removal, path in zip(removals, paths, strict=True):
                self.problems[removal].append(f"{path}: the restore was stopped before it")
            return False
        self._number += 1
        if self._total > 1:
            names = words.some([inner(path, self._selection.path) for path in paths])
            self._tell(f"Step {self._number} of {self._total}: {names}")
        return True

    def _put_back(self, step: RestoreStep, source: RestoreSource) -> None:
        try:
            if step.only_scratch:
                self.notes += bring_back.lay_scratch(source, source.recipes)
                return
            if step.removal.record.git_dir and not step.git_dir:
                source = replace(
                    source, git_dir=plan_step(self._context, self._selection, step.removal, False).git_dir
                )
            if source.trash_folders and source.git_dir:
                unregister(source.path, source.git_dir)
            branch, notes = bring_back.bring_back(source, with_scratch=not step.rebuilds)
        except HygieneError as error:
            if source.path == self._selection.path:
                raise
            self.problems[source.path].append(f"{source.path}: {error}")
        else:
            self.notes += (*branch_notes(step.removal.record, branch), *notes)
            self.trash_folders += source.trash_folders

    def _rebuild(self, group: rebuilding.RecipeGroup) -> None:
        results = rebuilding.rebuild(group, lambda command: self._tell(f"$ {command}"), self._is_stopped)
        for (source, _), result in zip(group, results, strict=True):
            self.notes += result.notes
            if not result.is_compared:
                self.is_compared = False
            if result.problem:
                self.problems[source.path].append(f"{result.path}: {result.problem}")
            else:
                self.trash_folders += (
                    trash for trash in source.trash_folders if trash not in self.trash_folders
                )

    def _source(self, step: RestoreStep) -> RestoreSource:
        removal, record = step.removal, step.removal.record
        contents = shelves.read_contents(removal.shelf.folder) if removal.shelf else None
        packages = dict(contents.packages) if contents else {}
        for shelf in removal.earlier_shelves:
            with suppress(HygieneError):
                packages |= shelves.read_contents(shelf.folder).packages
        return RestoreSource(
            path=removal.path,
            removed_at=removal.time,
            git_dir=step.git_dir,
            remote=record.remote,
            branch=record.branch,
            commit=record.commit or "",
            shelf=removal.shelf,
            contents=contents,
            recipes=tuple(
                replace(recipe, packages=packages.get(recipe.path, {})) for recipe in record.recipes
            ),
            is_lock_changed=is_lock_changed(record),
            trash_folders=self._selection.trash_folders_of(removal.path),
        )


def _has_more_than_a_recipe(step: RestoreStep, source: RestoreSource) -> bool:
    """Whether something is to be put back that no rebuild lays by itself."""
    has_checkouts = bool(source.contents and source.contents.checkouts)
    return step.puts_back and (has_checkouts or not (step.rebuilds and source.path in source.tool_folders))


def _is_scratch(step: RestoreStep) -> bool:
    shelf, path = step.removal.shelf, step.removal.path
    return bool(shelf and "" in shelf.left_out) or any(
        recipe.path == path for recipe in step.removal.record.recipes
    )


def _result(step: RestoreStep, problems: Sequence[str] = ()) -> ItemResult:
    """Return the journal's line. It has a way back while a rebuild is still due."""
    record = step.removal.record
    rest = words.command(("hygiene", "restore", record.path, "--rebuild"))
    return replace(
        record,
        outcome=Outcome.FAILED if problems else Outcome.RESTORED,
        detail="; ".join(problems),
        way_back=rest if record.recipes and not step.rebuilds else None,
        ignored=(),
        recipes=(),
    )
