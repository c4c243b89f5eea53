"""Give every candidate in one scan unit its verdict. Previews and purges both call `judge`."""

from hygiene_tui.core.config.values import Config
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath, UnitFacts
from hygiene_tui.core.facts.world import World
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.objection import Code
from hygiene_tui.core.paths import inner, name_of, within
from hygiene_tui.core.policy import common_objections
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.snapshot import ScanResult, Task, Worktree
from hygiene_tui.core.tools.agents import SUBAGENTS
from hygiene_tui.core.tools.table import CACHES


def judge(facts: UnitFacts, world: World, config: Config) -> ScanResult:
    from hygiene_tui.kinds.table import KINDS  # not needed for the first frame

    if facts.tree.missing:
        return ScanResult()
    unit = IndexedUnit(facts, world, config)
    items: list[Item] = []
    for kind in KINDS:
        items += list(kind.judge(unit, facts.by_kind.get(kind.name), items))
    if unit.root.behaviour.goes_whole:
        items = _with_objections_of_top(items, unit.top.path)
    rows = tuple(
        Worktree(
            git=item.worktrees[0],
            size=item.size,
            newest=item.newest,
            stale=item.expires <= world.now,
            objections=item.objections,
            why_it_may_go=item.why_it_may_go,
            measured=unit.checkouts[item.path],
        )
        for item in items
        if item.item_type is ItemType.WORKTREE
    )
    may_be_empty = unit.root.behaviour.is_agent_home or unit.scan_unit.top_level_only
    tasks = [task for task in unit.tasks() if task.files or not may_be_empty]
    if SUBAGENTS in unit.root.pattern and not items:
        tasks = []
    return ScanResult(tuple(_task(unit, task, items) for task in tasks), tuple(items), rows, facts.links)


def _with_objections_of_top(items: list[Item], top: str) -> list[Item]:
    """Return the items, each with the objections to the temp folder around it. That is judged as one."""
    around = [objection for item in items if item.path == top for objection in item.objections]

    def inheriting(item: Item) -> Item:
        return item.objected_to(*common_objections.inherited(item, around, f"in {name_of(top)}"))

    return [
        inheriting(item) if item.item_type in (ItemType.WORKTREE, ItemType.FOLDER) else item for item in items
    ]


def _task(unit: IndexedUnit, task: MeasuredPath, items: list[Item]) -> Task:
    """Return the task's row: its size, how much of that is scratch, and when the first item expires."""
    size, files, newest, behaviour = task.size, task.files, unit.last_activity(task), unit.root.behaviour
    items = [item for item in items if within(item.path, task.path)]
    if behaviour.goes_whole:
        scratch = size
    elif behaviour.holds_logs:
        scratch = sum(item.size for item in items if item.item_type is ItemType.LOG)
        if unit.root.pattern:
            size, files, newest = scratch, len(items), max((item.newest for item in items), default=0)
    else:
        scratch = sum(
            item.size
            for item in items
            if item.item_type not in (ItemType.WORKTREE, ItemType.FOLDER)
            and not item.has_objection(Code.INSTALLED)
        )
    cache = CACHES.get(unit.root.preset)
    may_expire = not behaviour.is_cache or (
        unit.config.cache_age is not None and (not cache or cache.expires)
    )
    expiries = [
        item.expires for item in items if may_expire and (item.task == task.path or behaviour.holds_logs)
    ]
    unreadable = task.hazards.get(Hazard.UNREADABLE)
    users = () if unit.scan_unit.top_level_only else unit.world.uses.inside(task.path)
    # Git is asked in an agent's home only for the sake of a build there, which makes the home no project.
    checkouts = () if behaviour.is_agent_home else unit.checkouts
    return Task(
        path=task.path,
        scan_unit=unit.scan_unit,
        size=size,
        scratch=min(scratch, size),
        files=files,
        newest=newest,
        expires=min(expiries, default=None),
        users=tuple({use.pid: use for use in users if not use.ours}.values()),
        risk=unit.risk_of(task),
        problem=f"cannot read {inner(unreadable, task.path)}" if unreadable else "",
        checkouts=tuple(unit.git[path] for path in checkouts if within(path, task.path)),
        measured=task,
        without_git=task is unit.top and unit.is_project_without_git,
    )
