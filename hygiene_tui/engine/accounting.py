"""Split the bytes inside the roots by task and by category, so that each counts once."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from hygiene_tui.core.config.values import Origin, Root, RootKind
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.usage import Category
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.hard_links import shared_files
from hygiene_tui.core.item import total
from hygiene_tui.core.paths import PathSet, parent, within
from hygiene_tui.core.snapshot import ScanResult, Task
from hygiene_tui.kinds.shelves import Shelves

_AGENT_KINDS = (RootKind.TOOL, RootKind.LOGS, RootKind.TEMP)


def category_of(root: Root) -> Category:
    if root.kind is RootKind.CACHE:
        return Category.SHELVES if root.preset == Shelves.name else Category.CACHES
    if root.kind in _AGENT_KINDS and root.origin is Origin.AGENT:
        return Category.AGENT_DATA
    return Category.TASKS


def by_category(found: ScanResult, mounts: Mounts) -> Mapping[str, Counter[Category]]:
    """Return, for each mount, the bytes that the tasks, worktrees and containers take there."""
    sums: dict[str, Counter[Category]] = defaultdict(Counter)
    tasks, trees = with_worktrees(found), {tree.path for tree in found.worktrees}
    sizes = shares(tasks, as_a_survey=True)
    for task in tasks:
        category = Category.WORKTREES if task.path in trees else category_of(task.scan_unit.root)
        sums[mounts.filesystem(task.path).path][category] += sizes[task.key]
    served = [item for item in found.items if item.disk and item.root.kind is RootKind.SERVICE]
    for disk in {item.disk for item in served}:
        sums[disk][Category.CONTAINERS] = total(item for item in served if item.disk == disk)
    return sums


def shares(tasks: Sequence[Task], as_a_survey: bool = False) -> dict[str, int]:
    """Return each task's bytes by its key, less the tasks in it. Those that link to one file split it.

    `as_a_survey` leaves a part of each small file to its links outside the tasks.
    """
    walked = {task.path: task.measured for task in tasks if task.measured and task.is_whole_folder}
    paths = PathSet(walked)
    around = {path: paths.above(parent(path)) for path in walked if path != "/"}
    own = Counter({path: it.size for path, it in walked.items()})
    for path, outer in around.items():
        own[outer or ""] -= walked[path].size
    for task in tasks:
        if task.measured and not task.is_whole_folder:
            own[paths.above(task.path) or ""] -= task.size
    for files in shared_files(walked.values()):
        # A folder that holds all the links of a file does not list it.
        links = dict(files.held_by)
        for listed, _ in files.held_by:
            while (listed := around.get(listed) or "") and listed not in links:
                links[listed] = files.links
        here, counted = Counter(links), Counter(links.keys())
        for path, count in links.items():
            if outer := around.get(path):
                here[outer] -= count
                counted[outer] -= 1
        parts = files.links if as_a_survey and not files.are_big else here.total()
        left = files.size
        for path in sorted(links):
            share = left * here[path] // max(1, parts)
            own[path] += share - files.size * counted[path]
            left, parts = left - share, parts - here[path]
    return {it.key: max(0, own[it.path]) if it.measured and it.is_whole_folder else it.size for it in tasks}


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
                    files=item.files,
                    newest=tree.newest,
                    expires=item.expires,
                    users=tuple(use for use in uses if within(use.path, tree.path)),
                    checkouts=(tree.git,),
                    measured=tree.measured,
                )
            )
    return tasks
