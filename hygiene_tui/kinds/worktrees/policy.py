"""The verdicts for linked worktrees."""

from collections.abc import Iterator

from hygiene_tui.core.config.values import RootKind
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Objection, keep, review
from hygiene_tui.core.paths import inner
from hygiene_tui.core.policy import git_objections
from hygiene_tui.core.policy.unit import IndexedUnit

KIND = "worktrees"


def judge_worktrees(unit: IndexedUnit) -> Iterator[Item]:
    for path, folder in unit.checkouts.items():
        if unit.git[path].linked and not unit.is_spoken_for(path):
            yield unit.item(
                kind=KIND,
                shape=Shape.WORKTREE,
                rule="worktree",
                target=folder,
                task=folder,
                objections=_objections(unit, folder),
                newest=unit.last_activity(folder),
                limit=unit.config.worktree_limit(unit.root),
            )


def _objections(unit: IndexedUnit, folder: MeasuredPath) -> Iterator[Objection]:
    yield from git_objections.of_worktree(unit.git[folder.path])
    for path in unit.repositories.below(folder.path):
        if path == folder.path:
            continue
        git = unit.git[path]
        is_dependency = unit.is_in_scratch(path) and not git.linked  # cloned by a build tool
        work = list(git_objections.of_inner_repository(git, folder.path, in_scratch=True))
        if work or not is_dependency:
            yield keep("holds-repository", f"holds another repository ({inner(path, folder.path)})")
            yield from work
    if folder.path == unit.root.path and unit.root.kind is not RootKind.WORKTREE:
        yield review("is-root", "it is the root itself")
    yield from unit.of_scratch_inside(folder)
