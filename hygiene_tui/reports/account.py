"""Split a disk's used space into categories and folders that add up to what `df` says."""

from collections import Counter
from dataclasses import dataclass

from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import Category, DiskScan
from hygiene_tui.core.growth import summed
from hygiene_tui.core.paths import upwards
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.projects import owners

_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class AccountPart:
    category: Category
    size: int
    path: str = ""  # of a folder outside the roots


def account(snapshot: Snapshot, volume: Volume, most_named: int = _MOST_NAMED) -> list[AccountPart]:
    """Return parts whose sizes add up to the used bytes exactly. No part is empty."""
    usage, sizes = snapshot.usage_of(volume), dict(volume.categories)
    if usage and usage.scan.containers is None:  # the engine's files are among the folders
        sizes.pop(Category.CONTAINERS, None)
    parts = [AccountPart(category, size) for category, size in sizes.items()]
    if usage and usage.scan.whole:
        parts += _folders_outside_roots(snapshot, usage.scan, most_named)
    held_open = sum(file.size for file in snapshot.held_open if file.mount == volume.mount)
    parts.append(AccountPart(Category.DELETED, held_open))
    rest = volume.usage.used - sum(part.size for part in parts)
    parts.append(AccountPart(Category.UNREAD if rest > 0 else Category.SHARED, rest))
    return [part for part in parts if part.size]


def _folders_outside_roots(snapshot: Snapshot, scan: DiskScan, most_named: int) -> list[AccountPart]:
    """Return the biggest folders by name, and one part for all the others."""
    outside = outside_roots(snapshot, scan)
    tops = scan.children.get("", ())
    below_tops = (path for top in tops for path in scan.children.get(top, ()))
    # A folder that is nearly all roots is not worth a line.
    notable = [path for path in below_tops if 100 * outside[path] > scan.totals[path].size]
    named = sorted(notable, key=lambda path: -outside[path])[:most_named]
    rest = sum(outside[top] for top in tops) - sum(outside[path] for path in named)
    parts = [AccountPart(Category.OTHER, outside[path], path) for path in named]
    return [*parts, AccountPart(Category.OTHER, max(0, rest))]


def outside_roots(snapshot: Snapshot, scan: DiskScan) -> Counter[str]:
    """Return the bytes at each node, with all inside it, that no task or worktree counts."""
    known = owners(snapshot.found)
    own = Counter({path: node.size for path, node in scan.nodes.items()})
    for task in (task for project in known.found for task in project.tasks):
        if snapshot.disk_of(task.path) == scan.mount:
            nearest_node = next((path for path in upwards(task.path) if path in own), task.path)
            own[nearest_node] -= known.sizes[task.key]
    return summed(own, scan.nodes)
