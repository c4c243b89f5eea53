"""Files and folders as a kind. The walk finds all that it needs."""

from collections.abc import Iterable, Sequence

from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.steps import FinishLeftover, RemoveTree, Step
from hygiene_tui.kinds.files import policy
from hygiene_tui.kinds.kind import Kind


class Files(Kind[None]):
    name = policy.KIND

    def judge(self, unit: IndexedUnit, own: None, earlier: Sequence[Item]) -> Iterable[Item]:
        return policy.judge_files(unit, [item for item in earlier if item.shape is Shape.WORKTREE])

    def steps(self, item: Item) -> Sequence[Step]:
        tree = RemoveTree.of(item)
        return [FinishLeftover(tree) if item.shape is Shape.LEFTOVER else tree]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        return [("Worktree", git.path) for git in item.worktrees]
