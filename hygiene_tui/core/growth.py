"""Subtract one scan of a disk from another. A move, a hard link and a rewrite in place are no growth."""

from collections import Counter
from collections.abc import Container, Mapping

from hygiene_tui.core.facts.usage import DiskScan
from hygiene_tui.core.paths import PathSet, join, name_of, parent


class ScanDifference:
    """What changed between two scans, where both could see it."""

    def __init__(self, then: DiskScan, now: DiskScan) -> None:
        self._then, self._now = then, now
        self._before = _at_present_paths(then, now)
        self.known = self._before.keys() | now.nodes.keys()
        self.own = self._own_changes()  # by path, without the paths inside it; no zeros

    def is_new_or_gone(self, path: str) -> bool:
        return (path in self._before) != (path in self._now.nodes)

    def _own_changes(self) -> dict[str, int]:
        then, now = self._then, self._now
        changes = Counter({path: node.size for path, node in now.nodes.items()})
        changes.subtract(self._before)
        changed = {path: change for path, change in changes.items() if change}
        if then.tops != now.tops or then.gaps or now.gaps:
            changed = self._where_both_saw(changed)
        own = Counter[str]()
        for path, change in changed.items():
            while self._may_have_been_unnamed(path) and parent(path) in self.known and path != "/":
                path = parent(path)
            own[path] += change
        return {path: change for path, change in own.items() if change}

    def _where_both_saw(self, changes: Mapping[str, int]) -> dict[str, int]:
        """Where this scan has a gap, what it saw grow did grow, and what it missed may still be there."""
        saw_then, saw_now = PathSet(self._then.tops), PathSet(self._now.tops)
        missed_then, missed_now = PathSet(self._then.gaps), PathSet(self._now.gaps)
        return {
            path: change
            for path, change in changes.items()
            if saw_then.above(path)
            and saw_now.above(path)
            and not missed_then.above(path)
            and (change > 0 or not missed_now.above(path))
        }

    def _may_have_been_unnamed(self, path: str) -> bool:
        """Whether one scan may lack it only for being small. Its folder then answers for it."""
        then, now = self._then, self._now
        if path not in self._before:
            return now.totals[path].size < then.floor and now.nodes[path].born <= then.time
        if path not in now.nodes and path in then.nodes:
            return then.totals[path].size < now.floor
        return False


def _at_present_paths(then: DiskScan, now: DiskScan) -> Counter[str]:
    """Return the earlier sizes, each under the path to which its file or folder has since been moved."""
    # Of the names of one file, the one that counts it comes last.
    by_size = sorted(now.nodes.items(), key=lambda pair: pair[1].size)
    present = {(node.inode, node.born): path for path, node in by_size if node.born}
    moved: dict[str, str] = {}
    sizes = Counter[str]()
    for path in sorted(then.nodes):
        node, folder = then.nodes[path], parent(path)
        with_folder = join(moved[folder], name_of(path)) if folder in moved else path
        target = present.get((node.inode, node.born), with_folder)
        if target != path:
            moved[path] = target
        sizes[target] += node.size
    return sizes


def summed(own: Mapping[str, int], known: Container[str]) -> Counter[str]:
    """Return the amount at each path and each `known` folder above it, with all that is inside."""
    sums = Counter[str]()
    for path, amount in own.items():
        sums[path] += amount
        while path != "/" and (path := parent(path)) in known:
            sums[path] += amount
    return sums
