"""Files and folders as a kind."""

from collections.abc import Iterable, Sequence

from hygiene_tui.core.config.values import Holding
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.steps import FinishLeftover, RemoveTree, Step
from hygiene_tui.kinds.files import leaks, policy
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table


class Files(Kind[str]):
    name = policy.KIND

    def read(self, request: ReadRequest) -> str | None:
        """Return the live process that holds a test run's folder. Pytest writes its pid in a lock file."""
        unit = request.walked.scan_unit
        pid = host.read_text(f"{unit.path}/.lock", 9).strip() if unit.root.holds is Holding.TEST_RUNS else ""
        if pid.isdecimal() and process_table.identify(int(pid)):
            return f"{process_table.name_of(int(pid))}, pid {pid}"
        return None

    def judge(self, unit: IndexedUnit, own: str | None, earlier: Sequence[Item]) -> Iterable[Item]:
        yield from policy.judge_files(unit, [item for item in earlier if item.shape is Shape.WORKTREE])
        yield from leaks.judge_leaks(unit, locked_by=own)

    def steps(self, item: Item) -> Sequence[Step]:
        tree = RemoveTree.of(item)
        return [FinishLeftover(tree) if item.shape is Shape.LEFTOVER else tree]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        return [("Worktree", git.path) for git in item.worktrees]
