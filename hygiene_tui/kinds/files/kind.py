"""Files and folders as a kind, with the verdicts for what an agent tool leaks."""

from collections.abc import Iterable, Iterator, Sequence

from hygiene_tui.core.facts.walk import MeasuredPath, PathRole
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import inner, parent, within
from hygiene_tui.core.policy import guards
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.steps import FinishLeftover, RemoveTree, Step
from hygiene_tui.core.units import HOUR
from hygiene_tui.kinds.files import policy
from hygiene_tui.kinds.files.policy import KIND
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table

_BY_HAND = review(Code.NOT_OWNED, "a leak that no tool documents, so it goes only if you mark it")


class Files(Kind[str]):
    name = policy.KIND

    def read(self, request: ReadRequest) -> str | None:
        """Return the live process that holds a test run's folder. Pytest writes its pid in a lock file."""
        unit = request.walked.scan_unit
        pid = host.read_text(f"{unit.path}/.lock", 9).strip() if unit.root.behaviour.holds_test_runs else ""
        if pid.isdecimal() and process_table.identify(int(pid)):
            return f"{process_table.name_of(int(pid))}, pid {pid}"
        return None

    def judge(self, unit: IndexedUnit, own: str | None, earlier: Sequence[Item]) -> Iterable[Item]:
        yield from policy.judge_files(unit, [item for item in earlier if item.shape is Shape.WORKTREE])
        yield from judge_leaks(unit, locked_by=own)

    def steps(self, item: Item) -> Sequence[Step]:
        tree = RemoveTree.of(item)
        return [FinishLeftover(tree) if item.shape is Shape.LEFTOVER else tree]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        return [("Worktree", git.path) for git in item.worktrees]


def judge_leaks(unit: IndexedUnit, locked_by: str | None) -> Iterator[Item]:
    """Yield an item for each leak. `locked_by` is the live process that locks a test run's folder."""
    for part in unit.parts:
        if part.role is PathRole.UNFINISHED_PACK and not unit.is_spoken_for(part.path):
            yield _unfinished_pack(unit, part)
        elif part.role is PathRole.TEST_OUTPUT:
            yield _test_output(unit, part, locked_by)


def _unfinished_pack(unit: IndexedUnit, file: MeasuredPath) -> Item:
    store = parent(parent(parent(file.path))).removesuffix("/.git")
    # Git closes a pack for a moment before it renames it.
    gits = [use for use in unit.world.uses.inside(store) if use.name.startswith("git")]
    return unit.item(
        kind=KIND,
        shape=Shape.LOG,
        rule="unfinished pack",
        target=file,
        task=file,
        objections=[
            keep(Code.IN_USE, f"git is running in its repository, pid {use.pid}") for use in gits[:1]
        ],
        newest=file.newest,
        limit=HOUR,
        timing=guards.of_age(file.newest, HOUR, unit.world.now),
        doubt=_BY_HAND,
        loss=Loss.LEAK,
        row_group=unit.root.path,
    )


def _test_output(unit: IndexedUnit, folder: MeasuredPath, locked_by: str | None) -> Item:
    """Return the item for a test run's folder. Only a live run, or git state outside it, objects."""

    def objections() -> Iterator[Objection]:
        if locked_by:
            yield keep(Code.IN_USE, f"its test run is in progress: {locked_by}")
        for path in unit.repositories.below(folder.path):
            git = unit.git[path]
            if not all(within(each, folder.path) for each in (*git.worktrees, git.common_dir or path)):
                yield keep(Code.HAS_WORKTREE, f"repository {inner(path, folder.path)} reaches outside it")

    return unit.item(
        kind=KIND,
        shape=Shape.RUN,
        rule="test output",
        target=folder,
        task=folder,
        objections=objections(),
        newest=folder.newest,
        limit=unit.limit,
        doubt=_BY_HAND,
        way_back="run the tests again",
        loss=Loss.LEAK,
        row_group=unit.root.path,
    )
