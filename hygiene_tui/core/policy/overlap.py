"""Roots that repeat or nest: every byte counts once, and the stricter verdict wins."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hygiene_tui.core.facts.references import FailedProbe, References
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import Code, Verdict, keep
from hygiene_tui.core.paths import PathSet, parent, upwards, within
from hygiene_tui.core.policy.dependents import with_dependents, with_failed_probes
from hygiene_tui.core.roots import Root, with_stricter_kind
from hygiene_tui.core.snapshot import ScanResult, Task, Worktree


def distinct(roots: Iterable[Root]) -> tuple[Root, ...]:
    """Return one root for each path, with the stricter kind and the longer limit."""
    found: dict[tuple[object, ...], Root] = {}
    for root in roots:
        key = (root.path, root.pattern, root.match, root.is_shared_temp)
        first = found.setdefault(key, root)
        if first.watched != root.watched:
            found[key] = root if first.watched else first
        elif first != root:
            strict = with_stricter_kind(first, root)
            unset = first.max_age is None and root.max_age is None and first.kind is root.kind
            limit = None if unset else max(first.age_limit, root.age_limit)
            if limit == strict.age_limit:
                limit = strict.max_age
            budget = first.max_size if root.max_size is None else root.max_size
            doubt, archives = first.doubt or root.doubt, first.archives and root.archives
            found[key] = replace(strict, max_age=limit, max_size=budget, doubt=doubt, archives=archives)
    return tuple(found.values())


def combine(
    each: Sequence[ScanResult], roots: Sequence[Root], index: References, failed: Sequence[FailedProbe]
) -> ScanResult:
    """Merge the findings of all scan units, settling overlapping roots, references and failed probes."""
    tasks = [task for found in each for task in found.tasks]
    items = [item for found in each for item in found.items]
    worktrees = {tree.path: tree for found in each for tree in found.worktrees}
    paths = PathSet(root.path for root in roots)
    if len({root.path for root in roots}) < len(roots) or not all(
        paths.is_outermost(root.path) for root in roots
    ):
        with_git = [task for task in tasks if not task.without_git]
        items = _strictest(_yielding(items, tasks), with_git, roots)
        tasks = _counted_once(tasks)
    elif any(task.without_git and task.checkouts for task in tasks):
        tasks = _counted_once(tasks)
    links = (link for found in each for link in found.links)
    items = with_dependents(with_failed_probes(items, failed), links, index)
    verdicts = {item.path: item for item in items if item.shape is Shape.WORKTREE}
    rows = (_as_judged(tree, verdicts.get(path)) for path, tree in worktrees.items())
    return ScanResult(tuple(tasks), tuple(items), tuple(rows))


def without_covered(found: ScanResult) -> ScanResult:
    """Drop the items that will go anyway, inside a bigger one."""
    holders = (item for item in found.items if item.shape in (Shape.WORKTREE, Shape.FOLDER))
    going = PathSet(item.path for item in holders if item.verdict is Verdict.PURGE)
    items = (item for item in found.items if item.shape is Shape.WORKTREE or going.is_outermost(item.path))
    return replace(found, items=tuple(items))


def _as_judged(tree: Worktree, item: Item | None) -> Worktree:
    return tree if item is None else replace(tree, objections=item.objections)


def _yielding(items: list[Item], tasks: list[Task]) -> list[Item]:
    """Return the items, less the scratch of a project without git that another root has its own rule for."""
    projects = {(task.scan_unit, task.path) for task in tasks if task.without_git}
    yields = [(item.scan_unit, item.task) in projects for item in items]
    others = PathSet(item.path for item, gives_way in zip(items, yields, strict=True) if not gives_way)
    return [
        it for it, gives_way in zip(items, yields, strict=True) if not (gives_way and others.above(it.path))
    ]


def _strictest(items: list[Item], tasks: list[Task], roots: Sequence[Root]) -> list[Item]:
    owners = [root for root in roots if not root.watched]
    by_root: dict[Root, dict[str, Item]] = {root: {} for root in owners}
    for item in items:
        if item.root in by_root:
            by_root[item.root][item.path] = item
    candidates = {root: PathSet(found) for root, found in by_root.items()}
    folders: dict[Root, list[str]] = {}
    for task in tasks:
        folders.setdefault(task.scan_unit.root, []).extend([] if task.scan_unit.loose else [task.path])
    units = {root: PathSet(folders.get(root, ())) for root in owners}

    def with_objections_of_root(item: Item, own: Root, root: Root) -> Item:
        if within(root.path, item.path) and not root.behaviour.is_one_task and root.path != own.path:
            return item.objected_to(keep(Code.HOLDS_ROOT, f"holds the root {root.path}"))
        if same := candidates[root].above(item.path):
            other = by_root[root][same]
            # Every root lets scratch go before the worktree around it.
            if same == item.path or other.shape is not Shape.WORKTREE:
                own_codes = {(objection.code, objection.verdict) for objection in item.objections}
                new = (
                    objection
                    for objection in other.objections
                    if (objection.code, objection.verdict) not in own_codes
                )
                return item.objected_to(
                    *(replace(each, text=f"under the root {root.path}: {each.text}") for each in new)
                )
        if (
            units[root].above(item.path)
            and not root.pattern
            and item.shape is not Shape.RUN
            and item.loss is not Loss.LEAK
        ):
            return item.objected_to(
                keep(Code.OUTER_ROOT, f"the {root.kind} root {root.path} holds it too, and keeps it")
            )
        return item

    owners_at: dict[str, list[Root]] = {}
    for root in owners:
        owners_at.setdefault(root.path, []).append(root)
    owner_paths = PathSet(owners_at)
    settled: dict[str, Item] = {}
    # An owner's item takes the place of a mere watcher's.
    for item in sorted(items, key=lambda each: each.root.watched):
        if item.path not in settled:
            own = item.root
            for path in dict.fromkeys((*upwards(item.path), *owner_paths.below(item.path))):
                for root in owners_at.get(path, ()):
                    item = item if root == own else with_objections_of_root(item, own, root)
        settled.setdefault(item.path, item)
    return list(settled.values())


def _counted_once(tasks: list[Task]) -> list[Task]:
    """Return the tasks, with each inner task's bytes subtracted from the task around it."""
    folders: dict[str, Task] = {}
    shares: list[Task] = []  # rows that stand for only some of a folder's files
    for task in sorted(tasks, key=lambda each: each.scan_unit.root.watched):
        if not task.is_whole_folder:
            shares.append(task)
        else:
            folders.setdefault(task.path, task)
    paths = PathSet(folders)
    counted = dict(folders)
    for task in (*folders.values(), *shares):
        start = task.path if folders.get(task.path) is not task else parent(task.path)
        outer = paths.above(start)
        if (
            outer
            and task.scan_unit.root.holds_versions
            and folders[outer].scan_unit.root.behaviour.is_agent_home
        ):
            outer = paths.above(parent(outer))  # the home's own walk has left it out
        if task.path != "/" and outer:
            around = counted[outer]
            size = max(0, around.size - task.size)
            scratch = min(size, max(0, around.scratch - task.scratch))
            counted[outer] = replace(
                around, size=size, scratch=scratch, files=max(0, around.files - task.files)
            )
    emptied = {path for path, task in counted.items() if not task.files and folders[path].files}
    return [task for path, task in counted.items() if path not in emptied] + shares
