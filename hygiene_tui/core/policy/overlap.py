"""Join the results of all scan units. Where roots repeat or nest, the stricter verdict wins."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from hygiene_tui.core.facts.references import FailedProbe, References
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.ledger import without_double_counting
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Objection, Verdict, keep
from hygiene_tui.core.paths import PathSet, upwards, within
from hygiene_tui.core.policy.common_objections import inherited
from hygiene_tui.core.policy.dependents import with_dependents, with_failed_probes
from hygiene_tui.core.roots import Root, with_stricter_kind
from hygiene_tui.core.snapshot import ScanResult, Task


def distinct(roots: Iterable[Root]) -> tuple[Root, ...]:
    """Return one root for each path, with the stricter kind and the longer limit."""
    merged: dict[tuple[object, ...], Root] = {}
    for root in roots:
        key = (root.path, root.pattern, root.match, root.is_shared_temp)
        merged[key] = _merged(merged[key], root) if key in merged else root
    return tuple(merged.values())


def _merged(first: Root, second: Root) -> Root:
    if first == second:
        return first
    if first.watched != second.watched:
        return second if first.watched else first
    strict, longest = with_stricter_kind(first, second), max(first.age_limit, second.age_limit)
    return replace(
        strict,
        max_age=strict.max_age if longest == strict.age_limit else longest,
        max_size=first.max_size if second.max_size is None else second.max_size,
        review_reason=first.review_reason or second.review_reason,
        archives=first.archives and second.archives,
    )


def combine(
    results: Sequence[ScanResult], roots: Sequence[Root], index: References, failed: Sequence[FailedProbe]
) -> ScanResult:
    """Return one result, with the objections that follow from other roots, references and failed probes."""
    tasks = [task for result in results for task in result.tasks]
    items = [item for result in results for item in result.items]
    worktrees = {tree.path: tree for result in results for tree in result.worktrees}
    if _any_overlap(roots):
        items = _without_overruled_scratch(items, tasks)
        items = _with_strictest_verdicts(items, [task for task in tasks if not task.without_git], roots)
        tasks = without_double_counting(tasks)
    elif any(task.without_git and task.checkouts for task in tasks):
        tasks = without_double_counting(tasks)
    links = (link for result in results for link in result.links)
    items = with_dependents(with_failed_probes(items, failed), links, index)
    for item in items:
        if item.item_type is ItemType.WORKTREE and item.path in worktrees:
            worktrees[item.path] = replace(worktrees[item.path], objections=item.objections)
    return ScanResult(tuple(tasks), tuple(items), tuple(worktrees.values()))


def without_covered(found: ScanResult) -> ScanResult:
    """Drop the items that will go anyway, inside a bigger one."""
    holders = (item for item in found.items if item.item_type in (ItemType.WORKTREE, ItemType.FOLDER))
    going = PathSet(item.path for item in holders if item.verdict is Verdict.PURGE)
    items = (
        item for item in found.items if item.item_type is ItemType.WORKTREE or going.is_outermost(item.path)
    )
    return replace(found, items=tuple(items))


def _any_overlap(roots: Sequence[Root]) -> bool:
    paths = {root.path for root in roots}
    return len(paths) < len(roots) or not all(map(PathSet(paths).is_outermost, paths))


def _without_overruled_scratch(items: list[Item], tasks: list[Task]) -> list[Item]:
    """Return the items, less the scratch of a project without git that lies in another root's item."""
    projects = {(task.scan_unit, task.path) for task in tasks if task.without_git}

    def is_of_such_a_project(item: Item) -> bool:
        return (item.scan_unit, item.task) in projects

    others = PathSet(item.path for item in items if not is_of_such_a_project(item))
    return [item for item in items if not (is_of_such_a_project(item) and others.above(item.path))]


def _with_strictest_verdicts(items: list[Item], tasks: list[Task], roots: Sequence[Root]) -> list[Item]:
    """Return one item for each path, with the objections of every other owned root around it or in it."""
    root_items: dict[Root, list[Item]] = {root: [] for root in roots if not root.watched}
    root_tasks: dict[Root, list[str]] = {root: [] for root in root_items}
    for item in items:
        if item.root in root_items:
            root_items[item.root].append(item)
    for task in tasks:
        if task.scan_unit.root in root_tasks and not task.scan_unit.top_level_only:
            root_tasks[task.scan_unit.root].append(task.path)
    owners: dict[str, list[_OwnedRoot]] = {}
    for root in root_items:
        owners.setdefault(root.path, []).append(_OwnedRoot(root, root_items[root], root_tasks[root]))
    owner_paths = PathSet(owners)

    settled: dict[str, Item] = {}
    for item in sorted(items, key=lambda item: item.root.watched):  # an owned root's item comes first
        if item.path in settled:
            continue
        for path in dict.fromkeys((*upwards(item.path), *owner_paths.below(item.path))):
            for owner in owners.get(path, ()):
                if owner.root != item.root and (objections := list(owner.objections_to(item))):
                    item = item.objected_to(*objections)
        settled[item.path] = item
    return list(settled.values())


class _OwnedRoot:
    """An owned root with what was found in it, which has a say about the items of overlapping roots."""

    def __init__(self, root: Root, items: Sequence[Item], task_paths: Sequence[str]) -> None:
        self.root = root
        self._items = {item.path: item for item in items}
        self._item_paths, self._task_paths = PathSet(self._items), PathSet(task_paths)

    def objections_to(self, item: Item) -> Iterator[Objection]:
        root = self.root
        if within(root.path, item.path) and not root.behaviour.is_one_task and root.path != item.root.path:
            yield keep(Code.HOLDS_ROOT, f"holds the root {root.path}")
        elif own := self._own_item_for(item.path):
            yield from inherited(item, own.objections, f"under the root {root.path}")
        elif self._keeps(item):
            yield keep(Code.OUTER_ROOT, f"the {root.kind} root {root.path} holds it too, and keeps it")

    def _own_item_for(self, path: str) -> Item | None:
        """Return this root's item at the path or around it, if its objections count for the path."""
        own_path = self._item_paths.above(path)
        if not own_path:
            return None
        own = self._items[own_path]
        if own.item_type is ItemType.WORKTREE and own_path != path:
            return None  # every root lets scratch go before the worktree around it
        return own

    def _keeps(self, item: Item) -> bool:
        """Whether the item lies in one of this root's tasks, which does not offer it."""
        if self.root.pattern or item.item_type is ItemType.RUN or item.loss is Loss.LEAK:
            return False
        return bool(self._task_paths.above(item.path))
