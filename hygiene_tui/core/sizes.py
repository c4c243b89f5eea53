"""The tree of sizes: a node for each big file or folder, and the sums that walks and scans make of them.

A node's own figures leave out the nodes inside it. What is too small for a node counts for its folder.
"""

from array import array
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from hygiene_tui.core.paths import PathSet, parent, upwards
from hygiene_tui.core.units import DAY, MB

LEAST_SIZE = MB  # of a node, and of a change that is worth a word
RECENTLY = 2 * DAY
_MANY_ENTRIES = 500  # a folder with as many is a node at any size, since it takes inodes
_RESOLUTION = 20_000


class Node(NamedTuple):
    size: int = 0
    files: int = 0
    entries: int = 0  # files and folders
    fresh: int = 0  # bytes in the files that were written lately
    newest: float = 0
    links: bytes = b""  # inode, bytes and link count of each hard link, until `combined` has counted them
    is_file: bool = False
    inode: int = 0
    born: float = 0  # 0 where the filesystem does not tell. With the inode, it follows a move

    def plus(self, other: "Node") -> "Node":
        return Node(
            self.size + other.size,
            self.files + other.files,
            self.entries + other.entries,
            self.fresh + other.fresh,
            max(self.newest, other.newest),
            self.links + other.links,
            self.is_file,
            self.inode,
            self.born,
        )


Nodes = Mapping[str, Node]  # by path


class WalkedSizes(NamedTuple):
    """What one walk measured. Each name of a hard-linked file still counts in full."""

    nodes: Nodes = {}
    is_partial: bool = False  # it was stopped, or its helper failed
    unreadable: int = 0  # folders


def floor_for(total: int) -> int:
    """Return the size from which a path is a node, in a tree of that many bytes. It bounds their number."""
    return max(LEAST_SIZE, total // _RESOLUTION)


def folded(nodes: Nodes, floor: int, kept: Container[str] = ()) -> dict[str, Node]:
    """Return the nodes, with each small one added to its folder. What holds a node stays one."""
    left, holders = dict(nodes), set[str]()
    for path in sorted(nodes, reverse=True):
        node, folder = left[path], parent(path)
        is_big = node.size >= floor or node.entries >= _MANY_ENTRIES
        if is_big or path in holders or path in kept or folder not in left or folder == path:
            holders.add(folder)
        else:
            left[folder] = left[folder].plus(left.pop(path))
    return left


def totals(nodes: Nodes) -> dict[str, Node]:
    """Return each node with all that is inside it."""
    sums = dict(nodes)
    for path in sorted(nodes, reverse=True):
        folder = parent(path)
        if folder in sums and folder != path:
            sums[folder] = sums[folder].plus(sums[path])
    return sums


def children_of(paths: Iterable[str]) -> dict[str, list[str]]:
    """Return the paths by their folder. Those whose folder is not among them are under the empty string."""
    known, children = dict.fromkeys(paths), dict[str, list[str]]()
    for path in known:
        folder = parent(path)
        children.setdefault(folder if folder in known and folder != path else "", []).append(path)
    return children


def combined(walks: Mapping[str, WalkedSizes], outside: Container[str] = ()) -> dict[str, Node]:
    """Return one tree of the walks of one filesystem, which are given by their tops. Each byte counts once.

    Of two walks, the inner one answers for its folder, even if that is gone.
    `outside` are the tops that lie in no root.
    """
    tops = PathSet(top for top, walk in walks.items() if walk.nodes or not walk.is_partial)
    present = PathSet(top for top, walk in walks.items() if walk.nodes)
    nodes: dict[str, Node] = {}
    linked: list[tuple[bool, float, str]] = []
    for top, walk in walks.items():
        own = walk.nodes
        if len(tops.below(top)) > 1:
            own = {path: node for path, node in own.items() if tops.above(path) == top}
        nodes |= own
        linked += ((top in outside, node.born, path) for path, node in own.items() if node.links)
    for top, walk in walks.items():
        if walk.nodes and not present.is_outermost(top):
            for folder in upwards(parent(top)):
                if folder in nodes or present.is_outermost(folder):
                    break
                nodes[folder] = Node()
    _count_links_once(nodes, (path for _, _, path in sorted(linked)))
    return nodes


def _count_links_once(nodes: dict[str, Node], in_order: Iterable[str]) -> None:
    """Leave each hard-linked file with the first node that has it.

    The oldest nodes come first, so that a new link to an old file is no growth.
    """
    counted: set[int] = set()
    for path in in_order:
        node, numbers = nodes[path], array("Q", nodes[path].links)
        inodes, sizes = numbers[::3], numbers[1::3]
        size = node.size - sum(sizes)
        if not counted.issuperset(inodes):
            by_inode = dict(zip(inodes, sizes, strict=True))
            size += sum(by_inode[inode] for inode in by_inode.keys() - counted)
            counted.update(by_inode)
        nodes[path] = node._replace(size=size, fresh=min(size, node.fresh), links=b"")
