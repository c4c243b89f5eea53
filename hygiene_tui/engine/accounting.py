"""Split the bytes inside the roots by category, counting a hard-linked file once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from hygiene_tui.core.config.values import Origin, Root, RootKind
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.usage import BIG_LINKED_FILE, Category
from hygiene_tui.core.facts.walk import MeasuredPath, UnitFacts
from hygiene_tui.core.hard_links import records
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.kinds.shelves import Shelves

_AGENT_KINDS = (RootKind.TOOL, RootKind.LOGS, RootKind.TEMP)


def category_of(root: Root) -> Category:
    if root.kind is RootKind.CACHE:
        return Category.SHELVES if root.preset == Shelves.name else Category.CACHES
    if root.kind in _AGENT_KINDS and root.origin is Origin.AGENT:
        return Category.AGENT_DATA
    return Category.TASKS


def by_category(
    found: ScanResult, facts: Iterable[UnitFacts], mounts: Mounts
) -> Mapping[str, Counter[Category]]:
    """Return, for each mount, the bytes that the tasks, worktrees and containers take there."""
    sums: dict[str, Counter[Category]] = defaultdict(Counter)
    repeated = _repeated_bytes(facts)
    folders = PathSet(task.path for task in found.tasks if not task.scan_unit.loose)
    trees = PathSet(tree.path for tree in found.worktrees)
    in_worktrees: Counter[str] = Counter()
    for tree in found.worktrees:
        if trees.is_outermost(tree.path):
            in_worktrees[folders.above(tree.path) or tree.path] += tree.size
    for task in found.tasks:
        disk, loose = sums[mounts.filesystem(task.path).path], task.scan_unit.loose
        size = max(0, task.size - repeated.pop((task.path, loose), 0))
        worktrees = 0 if loose else min(in_worktrees.pop(task.path, 0), task.size)
        worktrees = worktrees * size // max(1, task.size)
        disk[Category.WORKTREES] += worktrees
        disk[category_of(task.scan_unit.root)] += size - worktrees
    for path, size in in_worktrees.items():  # those that lie in no task
        sums[mounts.filesystem(path).path][Category.WORKTREES] += max(
            0, size - repeated.get((path, False), 0)
        )
    for item in found.items:
        if item.disk and item.root.kind is RootKind.SERVICE:
            sums[item.disk][Category.CONTAINERS] += item.frees
    return sums


def _repeated_bytes(facts: Iterable[UnitFacts]) -> dict[tuple[str, bool], int]:
    """Return each scan unit's hard-linked bytes that are counted in another, by its `path` and `loose`."""
    tops: dict[tuple[str, bool], MeasuredPath] = {
        (each.scan_unit.path, each.scan_unit.loose): each.tree.top for each in facts
    }
    folders = PathSet(path for path, loose in tops if not loose)
    seen: set[tuple[int, int]] = set()
    repeated: dict[tuple[str, bool], int] = {}
    for (path, loose), top in sorted(each for each in tops.items() if each[1].hard_links):
        if folders.is_outermost(path):  # an outer unit's figures include the inner ones
            small, big = _split_links(top.hard_links)
            device = top.identity[0]
            repeated[path, loose] = small + sum(size for inode, size in big if (device, inode) in seen)
            seen.update((device, inode) for inode, _ in big)
    return repeated


@lru_cache(maxsize=1024)
def _split_links(hard_links: bytes) -> tuple[int, list[tuple[int, int]]]:
    """Return the small files' bytes that fall to links elsewhere, and the big ones' inodes and sizes."""
    small, big = 0, []
    for inode, size, here, in_all in records(hard_links):
        if size >= BIG_LINKED_FILE:
            big.append((inode, size))
        else:
            small += size - size * here // in_all
    return small, big
