"""Relate a scan's tasks to the disks: the category that each counts under, and its size in the tree."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.usage import Category
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.ledger import bytes_by_task, total
from hygiene_tui.core.paths import PathSet, within
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.core.sizes import WalkedSizes, combined, totals
from hygiene_tui.core.snapshot import ScanResult, Task

_SHELVES = "shelves"  # the name of that kind, whose import would delay the first frame


def category_of(root: Root) -> Category:
    if root.behaviour.is_cache:
        return Category.SHELVES if root.preset == _SHELVES else Category.CACHES
    if root.is_agent_data:
        return Category.AGENT_DATA
    return Category.TASKS


def by_category(found: ScanResult, mounts: Mounts) -> Mapping[str, Counter[Category]]:
    """Return, for each mount, the bytes that the tasks, worktrees and containers take there."""
    sums: dict[str, Counter[Category]] = defaultdict(Counter)
    tasks, worktrees = with_worktrees(found), {tree.path for tree in found.worktrees}
    sizes = bytes_by_task(tasks, found.sizes)
    for task in tasks:
        category = Category.WORKTREES if task.path in worktrees else category_of(task.scan_unit.root)
        sums[mounts.filesystem(task.path).path][category] += sizes[task.key]
    in_containers = [item for item in found.items if item.disk and item.root.behaviour.is_service]
    for disk in {item.disk for item in in_containers}:
        sums[disk][Category.CONTAINERS] = total(item for item in in_containers if item.disk == disk)
    return sums


def tree_sizes(walks: Mapping[str, WalkedSizes], paths: Iterable[str], mounts: Mounts) -> dict[str, int]:
    """Return the bytes at those paths in the tree of these walks, where a hard-linked file counts once."""
    by_disk = defaultdict[str, dict[str, WalkedSizes]](dict)
    for top, walk in walks.items():
        by_disk[mounts.filesystem(top).path][top] = walk
    sizes: dict[str, int] = {}
    for walks_on_disk in by_disk.values():
        sizes |= {path: node.size for path, node in totals(combined(walks_on_disk)).items()}
    return {path: sizes[path] for path in paths if path in sizes}


def paths_in_roots(found: ScanResult) -> PathSet:
    """Return the folders and files that are counted under a root."""
    whole = [task.path for task in found.tasks if not task.scan_unit.root.match or task.is_whole_folder]
    return PathSet([*whole, *(tree.path for tree in found.worktrees), *(item.path for item in found.items)])


def with_worktrees(found: ScanResult) -> list[Task]:
    """Return the tasks, and one for each worktree that is not a task itself."""
    tasks = list(found.tasks)
    listed, items = {task.path for task in tasks}, {item.path: item for item in found.items}
    uses = [use for task in tasks for use in task.users]
    for tree in found.worktrees:
        if tree.path not in listed and (item := items.get(tree.path)):
            tasks.append(
                Task(
                    path=tree.path,
                    scan_unit=ScanUnit(Root(item.root.path, RootKind.REPOS), tree.path),
                    size=tree.size,
                    scratch=0,
                    files=item.footprint.files,
                    newest=tree.newest,
                    expires=item.expires,
                    users=tuple(use for use in uses if within(use.path, tree.path)),
                    checkouts=(tree.git,),
                    measured=tree.measured,
                )
            )
    return tasks
