"""Count bytes: what some items or tasks take on disk, and what deleting them would free.

Every sum here counts a byte once, although items lie inside each other and share hard-linked files.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from hygiene_tui.core.hard_links import Holder, SharedFiles, shared_files
from hygiene_tui.core.item import Item, outermost, ready
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import PathSet, parent, upwards
from hygiene_tui.core.snapshot import Task

# What items take


def total(items: Iterable[Item], among: Iterable[Item] | None = None) -> int:
    """Return the bytes that the items take together.

    For many sums over parts of one list, pass that list as `among`: its hard links are then matched once.
    """
    counted = {item.path: item for item in outermost(items)}
    size = sum(item.size for item in counted.values())
    for files in _shared_files(counted.values() if among is None else among):
        times_counted = sum(path in counted for path, _ in files.held_by)
        if times_counted > 1:
            size -= files.size * (times_counted - 1)
    return size


def bytes_by_verdict(items: Iterable[Item]) -> dict[Verdict, int]:
    """Return the total for each verdict. A byte in two items counts under the milder one."""
    items = list(items)
    purge = total(ready(items), items)
    deletable = total((item for item in items if item.verdict is not Verdict.KEEP), items)
    kept = total(items, items) - deletable
    return {Verdict.PURGE: purge, Verdict.REVIEW: deletable - purge, Verdict.KEEP: kept}


def lost_with(items: Iterable[Item]) -> int:
    """Return the bytes of the items that nothing brings back."""
    losing = [item for item in outermost(items) if item.lost]
    return min(total(losing), sum(item.lost for item in losing))


# What items free


def freed_by(items: Sequence[Item]) -> int:
    """Return the bytes that deleting all the items frees, net of what is saved."""
    return ByteLedger(items).freed_with(items)


def held_elsewhere(items: Sequence[Item]) -> int:
    """Return the bytes of the items that stay, because of a hard link outside all of them."""
    return sum(files.size for files in _shared_files(outermost(items)) if not _has_all_links(files))


class ByteLedger:
    """A changing choice among some items. `freed` is what deleting the `chosen` ones would free."""

    def __init__(self, items: Sequence[Item], ignore_outside_links: bool = False) -> None:
        """With `ignore_outside_links`, a file counts as freed with its last link among these items."""
        self.chosen: dict[str, Item] = {}
        self.freed = 0
        self._paths = PathSet(item.path for item in items)
        self._links_chosen = Counter[SharedFiles]()
        # By an item's path: the files that it shares, each with the number of links that it holds.
        self._shared: dict[str, list[tuple[SharedFiles, int]]] = {}
        shared = _shared_files(items)
        if ignore_outside_links:
            tops = {item.path for item in outermost(items)}
            shared = [
                replace(files, links=sum(links for path, links in files.held_by if path in tops))
                for files in shared
            ]
        for files in shared:
            if files.links and _has_all_links(files):
                for path, links in files.held_by:
                    self._shared.setdefault(path, []).append((files, links))

    def add(self, item: Item) -> int:
        """Choose the item, and return the bytes that this adds."""
        before = self.freed
        self._count(item, +1)
        self.chosen[item.path] = item
        return self.freed - before

    def remove(self, item: Item) -> None:
        del self.chosen[item.path]
        self._count(item, -1)

    def freed_with(self, items: Iterable[Item]) -> int:
        """Return what these items free together. Call it only while nothing is chosen."""
        for item in outermost(items):
            self._count_alone(item, +1)
        freed, self.freed = self.freed, 0
        self._links_chosen.clear()
        return max(0, freed)

    def is_covered(self, item: Item) -> bool:
        """Whether it lies inside a chosen item."""
        return not self.chosen.keys().isdisjoint(_folder_and_parents(parent(item.path)))

    def potential(self, item: Item) -> int:
        """Return the bytes that it frees if all that shares files with it goes too."""
        return item.frees + sum(files.size for files, _ in self._shared.get(item.path, ()))

    def _count(self, item: Item, sign: int) -> None:
        """Add the item's bytes to `freed`, or subtract them. It replaces the chosen items inside it."""
        if self.is_covered(item):
            return
        if inside := [self.chosen[path] for path in self._paths.below(item.path) if path in self.chosen]:
            for inner in outermost(inside):
                self._count_alone(inner, -sign)
        self._count_alone(item, sign)

    def _count_alone(self, item: Item, sign: int) -> None:
        self.freed += sign * (item.size - item.footprint.linked - item.saving.cost)
        for files, links in self._shared.get(item.path, ()):
            was_freed = self._links_chosen[files] >= files.links
            self._links_chosen[files] += sign * links
            is_freed = self._links_chosen[files] >= files.links
            if is_freed != was_freed:
                self.freed += sign * files.size


@lru_cache(maxsize=16)  # thousands of logs lie in one folder
def _folder_and_parents(folder: str) -> tuple[str, ...]:
    return tuple(upwards(folder))


def _shared_files(items: Iterable[Item]) -> list[SharedFiles]:
    return shared_files(
        Holder(item.path, item.footprint.identity[0], item.footprint.hard_links)
        for item in items
        if item.footprint.hard_links
    )


def _has_all_links(files: SharedFiles) -> bool:
    """Whether the items that were asked about hold every link to these files."""
    return sum(links for _, links in files.held_by) >= files.links


# What tasks take


def bytes_by_task(tasks: Sequence[Task], sizes: Mapping[str, int]) -> dict[str, int]:
    """Return each task's bytes by its key, less those of the tasks in it.

    `sizes` are by path, from the scan's tree of sizes, in which a hard-linked file counts once.
    """
    own = {task.path: sizes[task.path] for task in tasks if task.is_whole_folder and task.path in sizes}
    folders = PathSet(own)
    for path in own:
        if path != "/" and (outer := folders.above(parent(path))):
            own[outer] -= sizes[path]
    for task in tasks:
        if not task.is_whole_folder and (outer := folders.above(task.path)):
            own[outer] -= task.size
    return {
        task.key: max(0, own[task.path]) if task.is_whole_folder and task.path in own else task.size
        for task in tasks
    }


def without_double_counting(tasks: Iterable[Task]) -> list[Task]:
    """Return one task for each folder, with each inner task's figures subtracted from the one around it."""
    whole: dict[str, Task] = {}
    partial: list[Task] = []  # those that stand for only some of a folder's files
    for task in sorted(tasks, key=lambda task: task.scan_unit.root.watched):  # an owner's comes first
        if task.is_whole_folder:
            whole.setdefault(task.path, task)
        else:
            partial.append(task)
    folders, counted = PathSet(whole), dict(whole)
    for task in (*whole.values(), *partial):
        outer = folders.above(parent(task.path) if task.is_whole_folder else task.path)
        if (
            outer
            and task.scan_unit.root.holds_versions
            and whole[outer].scan_unit.root.behaviour.is_agent_home
        ):
            outer = folders.above(parent(outer))  # the walk of that home has left it out already
        if outer and task.path != "/":
            counted[outer] = _less(counted[outer], task)
    emptied = {path for path, task in counted.items() if whole[path].files and not task.files}
    return [task for path, task in counted.items() if path not in emptied] + partial


def _less(outer: Task, inner: Task) -> Task:
    size = max(0, outer.size - inner.size)
    scratch = min(size, max(0, outer.scratch - inner.scratch))
    return replace(outer, size=size, scratch=scratch, files=max(0, outer.files - inner.files))
