"""What the explorer shows: a folder's entries by size, and a disk as a tree of tiles. It only reads."""

import os
import stat
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import Category, Cause, CauseKind, DiskScan
from hygiene_tui.core.facts.walk import Hazard
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.ledger import ByteLedger, bytes_by_task, bytes_by_verdict
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import PathSet, inner, join, name_of
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import BLOCK
from hygiene_tui.engine.accounting import category_of, with_worktrees
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.projects import owners
from hygiene_tui.reports import rows, usage_text
from hygiene_tui.reports.lines import join_present
from hygiene_tui.reports.usage_text import account, outside_roots
from hygiene_tui.system import host
from hygiene_tui.system.descriptors import open_folder
from hygiene_tui.system.walk.request import WalkRequest
from hygiene_tui.system.walk.trees import walk_trees


@dataclass(frozen=True, slots=True)
class FolderEntry:
    path: str
    is_folder: bool
    size: int | None = None  # None until it is measured
    files: int = 0
    newest: float = 0
    remark: str = ""
    cause: Cause | None = None  # in the list of what grew most
    exists: bool = True  # False for a cause that is no one file or folder


def grown(snapshot: Snapshot) -> list[FolderEntry]:
    """Return every disk's causes, those of the worst disk first."""
    usages = (usage for volume in snapshot.volumes if (usage := snapshot.usage_of(volume)))
    return [
        FolderEntry(
            path=cause.path or usage_text.place(cause),
            is_folder=cause.kind in (CauseKind.FOLDER, CauseKind.WORKTREES),
            size=usage_text.size(cause),
            files=cause.node.files,
            newest=cause.node.newest,
            remark=usage_text.remarks(cause, snapshot.now),
            cause=cause,
            exists=bool(cause.deletable),
        )
        for usage in usages
        for cause in usage.findings
    ]


def browse(context: Context, folder: str, cancel: threading.Event) -> Iterator[list[FolderEntry]]:
    """Yield the whole listing at once, then each folder again as it is measured. Raises HygieneError."""
    mounts = context.scope.machine.read_mounts()
    try:
        entries = host.call_with_timeout(
            partial(_list, folder, mounts), f"browse {folder}", 5 * host.PATIENCE
        )
    except OSError as error:
        raise HygieneError("it is gone" if isinstance(error, FileNotFoundError) else cause(error)) from None
    yield entries
    folders = [entry for entry in entries if entry.size is None]
    requests = [
        WalkRequest(entry.path, mounts=frozenset(mounts.paths.below(entry.path))) for entry in folders
    ]
    for index, tree in walk_trees(requests, context.workers, cancel.is_set):
        if cancel.is_set():
            return
        top = tree.top
        remark = "partly unreadable" if Hazard.UNREADABLE in top.hazards else ""
        yield [replace(folders[index], size=top.size, files=top.files, newest=top.newest, remark=remark)]


def _list(folder: str, mounts: Mounts) -> list[FolderEntry]:
    info = os.lstat(folder)
    if not stat.S_ISDIR(info.st_mode):
        return [FolderEntry(folder, False, info.st_blocks * BLOCK, 1, info.st_mtime)]
    fd = open_folder(folder)
    try:
        return [_entry(child, join(folder, child.name), mounts) for child in os.scandir(fd)]
    finally:
        os.close(fd)


def _entry(child: os.DirEntry[str], path: str, mounts: Mounts) -> FolderEntry:
    """Return a file with its size, or a folder that has yet to be measured."""
    if path in mounts.by_path:
        return FolderEntry(path, is_folder=True, size=0, remark="another mount")
    try:
        if child.is_dir(follow_symlinks=False):
            return FolderEntry(path, is_folder=True)
        info = child.stat(follow_symlinks=False)
        remark = "link" if child.is_symlink() else ""
    except OSError:
        return FolderEntry(path, is_folder=False, size=0, remark="unreadable")
    size = info.st_blocks * BLOCK
    return FolderEntry(path, is_folder=False, size=size, files=1, newest=info.st_mtime, remark=remark)


_DEEPEST = 30
_NEGLIGIBLE_SHARE = 0.002  # of a tile and its siblings
_NO_RULE = "no rule offers it, so it stays"
_OUTSIDE = "outside the roots, so it stays"
_NOTES = {
    Category.UNREAD: usage_text.UNREAD,
    Category.DELETED: "it comes back when the processes close it",
    Category.OTHER: _OUTSIDE,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Tile:
    """One box of the map: a category, a folder, a file, or a group of them."""

    key: str  # the same after a rescan, and unique among its siblings
    name: str
    size: int
    path: str = ""
    is_folder: bool = False
    note: str = ""
    is_read: bool = True
    ready: int = 0  # bytes whose verdict is `purge`
    review: int = 0
    growth: int = 0  # over the period
    items: tuple[Item, ...] = ()  # what marking it marks
    children: tuple["Tile", ...] = ()  # the biggest first


def gathered(key: str, name: str, tiles: Iterable[Tile], size: int | None = None) -> Tile:
    """Return a tile that holds the others. Marking it marks only what a plan might select."""
    children = tuple(
        sorted((tile for tile in tiles if tile.size > 0), key=lambda tile: (-tile.size, tile.key))
    )
    size = sum(tile.size for tile in children) if size is None else size
    ready = min(size, sum(tile.ready for tile in children))
    return Tile(
        key=key,
        name=name,
        size=size,
        ready=ready,
        review=min(size - ready, sum(tile.review for tile in children)),
        items=tuple(item for tile in children for item in tile.items if item.may_be_planned),
        children=children,
    )


def disk_tile(snapshot: Snapshot, volume: Volume, home: str) -> Tile:
    """Return the used space of the volume, split as its account is."""
    usage = snapshot.usage_of(volume)
    scan = usage.scan if usage else None
    inside = _inside_tiles(snapshot, volume, scan)
    tops = []
    if scan:
        outside = outside_roots(snapshot, scan)
        tops = _node_tiles(scan, "", lambda path: outside[path], _OUTSIDE)
    others = {tile.key: tile for top in tops for tile in top.children or [top]}
    parts = account(snapshot, volume)
    named = [
        replace(others.pop(part.path), name=rows.tilde(part.path, home), size=part.size)
        for part in parts
        if part.path in others
    ]
    inside[Category.OTHER] = list(others.values())
    inside[Category.DELETED] = [
        Tile(
            key=f"{file.pid} {file.path}",
            name=name_of(file.path),
            size=file.size,
            note=f"{file.name}, pid {file.pid}",
        )
        for file in snapshot.held_open
        if file.mount == volume.mount
    ]
    categories = (
        replace(
            gathered(part.category, part.category, inside.get(part.category, ()), part.size),
            note=_NOTES.get(part.category, ""),
            is_read=part.category is not Category.UNREAD,
        )
        for part in parts
        if not part.path
    )
    return _with_growth(
        gathered(volume.mount, volume.name, [*named, *categories], volume.usage.used),
        snapshot,
        tasks_apart=True,
    )


def folder_tile(snapshot: Snapshot, folder: str, entries: Sequence[FolderEntry], home: str) -> Tile:
    """Return a folder's children, each opening on its candidates, or else on its nodes."""
    scan = next((usage.scan for usage in snapshot.usage if folder in usage.scan.nodes), None)
    items = {item.path: item for item in snapshot.found.items}
    paths, tiles = PathSet(items), []
    for entry in entries:
        held = [items[path] for path in paths.below(entry.path)]
        scanned = (
            _node_tiles(scan, entry.path, lambda path: scan.totals[path].size, "")
            if scan and not held
            else []
        )
        tile = _holder_tile(entry.path, entry.size or 0, held, scanned)
        tiles.append(replace(tile, is_folder=entry.is_folder))
    return _with_growth(gathered(folder, rows.tilde(folder, home), tiles), snapshot)


def _with_growth(tile: Tile, snapshot: Snapshot, tasks_apart: bool = False) -> Tile:
    """Return the tiles with their growth. With `tasks_apart`, a folder leaves out the tasks inside it."""
    changes = [usage.change for usage in snapshot.usage if usage.change]
    known = owners(snapshot.found)
    by_task = Counter[str]()
    for task in (task for project in known.found for task in project.tasks):
        by_task[task.path] += sum(change.by_task.get(task.key, 0) for change in changes)
    tasks = PathSet(path for path, growth in by_task.items() if growth)

    def grown(tile: Tile) -> Tile:
        children = tuple(map(grown, tile.children))
        if tile.key != tile.path:
            return replace(tile, children=children, growth=sum(child.growth for child in children))
        growth = sum(change.by_path.get(tile.path, 0) for change in changes)
        if tasks_apart:
            growth -= sum(by_task[path] for path in tasks.below(tile.path) if path != tile.path)
        return replace(tile, children=children, growth=growth)

    return grown(tile)


def _inside_tiles(snapshot: Snapshot, volume: Volume, scan: DiskScan | None) -> dict[Category, list[Tile]]:
    """Return a tile for each task, worktree and container object on the volume."""
    found = snapshot.found
    here = [task for task in with_worktrees(found) if snapshot.disk_of(task.path) == volume.mount]
    sizes, trees = bytes_by_task(here, found.sizes), {tree.path for tree in found.worktrees}
    categories: dict[str, Category] = {}
    task_sizes = Counter[str]()
    for task in here:
        categories[task.path] = Category.WORKTREES if task.path in trees else category_of(task.scan_unit.root)
        task_sizes[task.path] += sizes[task.key]
    paths = PathSet(categories)
    held: dict[str, list[Item]] = {}  # by task; those of a container engine under ""
    for item in found.items:
        if item.disk == volume.mount:
            is_service = item.root.behaviour.is_service
            held.setdefault("" if is_service else paths.above(item.path) or item.path, []).append(item)
    tiles = {Category.CONTAINERS: list(_container_tiles(held.get("", ())))}

    names = {
        worktree.path: f"{rows.repository(worktree.git)}/{worktree.git.branch_label}"
        for worktree in found.worktrees
    }

    def own_size(path: str) -> int:
        return (scan.totals[path].size if scan else 0) - sum(task_sizes[task] for task in paths.below(path))

    for path, category in categories.items():
        scanned = _node_tiles(scan, path, own_size, _NO_RULE) if scan and path not in held else []
        tile = _holder_tile(path, task_sizes[path], held.get(path, ()), scanned)
        tiles.setdefault(category, []).append(replace(tile, name=names.get(path, tile.name)))
    return tiles


def _holder_tile(path: str, size: int, items: Sequence[Item], scanned: list[Tile]) -> Tile:
    """Return a task or a worktree. It opens on its candidates, or else on its nodes in the tree of sizes."""
    own = next((item for item in items if item.path == path), None)
    children = [_row_tile(row, path) for row in rows.grouped(item for item in items if item is not own)]
    children = _with_the_rest(children or scanned, path, size, rows.reason(own) if own else _NO_RULE)
    tile = replace(gathered(path, name_of(path), children, size), path=path, is_folder=True)
    if own is None:
        return tile if items else replace(tile, note=_NO_RULE)
    tile = replace(tile, note=f"{own.verdict}: {rows.reason(own)}")
    if own.verdict is Verdict.KEEP:
        return tile
    ready = size if own.verdict is Verdict.PURGE else tile.ready
    return replace(tile, ready=ready, review=size - ready, items=(own,))


def _container_tiles(items: Sequence[Item]) -> Iterator[Tile]:
    """Yield a tile for each. A shared layer counts for the holder that would go last."""
    selection = ByteLedger(items)
    for row in rows.grouped(items):
        tile, size = _row_tile(row, ""), sum(map(selection.add, row.items))
        yield replace(tile, size=size, ready=min(size, tile.ready), review=min(size, tile.review))


def _row_tile(row: rows.ItemRow, folder: str) -> Tile:
    first, sums = row.first, bytes_by_verdict(row.items)
    is_path = row.path.startswith("/")
    name = first.rule + row.suffix.removeprefix("/…") if row.is_group else inner(row.path, folder or "/")
    return Tile(
        key=row.key,
        name=name,
        size=row.size,
        path=row.path if is_path else "",
        is_folder=is_path and (row.is_group or first.item_type is not ItemType.LOG),
        note=f"{first.verdict}: {row.reason}",
        ready=sums[Verdict.PURGE],
        review=sums[Verdict.REVIEW],
        items=() if first.verdict is Verdict.KEEP else row.items,
    )


def _node_tiles(
    scan: DiskScan, folder: str, size_of: Callable[[str], int], note: str, depth: int = 0
) -> list[Tile]:
    """Return the nodes in the folder. `size_of` leaves out the bytes that other tiles show."""
    if depth >= _DEEPEST:
        return []
    tiles = []
    for path in scan.children.get(folder, ()):
        if (size := size_of(path)) > 0:
            node = scan.totals[path]
            below = _with_the_rest(_node_tiles(scan, path, size_of, note, depth + 1), path, size, note)
            files = "" if node.is_file else words.count(node.files, "file")
            tiles.append(
                replace(
                    gathered(path, name_of(path), below, size),
                    path=path,
                    is_folder=not node.is_file,
                    note=join_present(", ", files, note),
                )
            )
    return tiles


def _with_the_rest(tiles: list[Tile], folder: str, size: int, note: str) -> list[Tile]:
    """Return the tiles and one for all else in the folder; none if there were none."""
    if not tiles:
        return []
    rest = size - sum(tile.size for tile in tiles)
    return [
        *tiles,
        Tile(key=f"{folder}/…", name="the rest", size=rest, path=folder, is_folder=True, note=note),
    ]


def fitted(tiles: Sequence[Tile], least_share: float, spare: int) -> list[Tile]:
    """Return the tiles with the small ones gathered in one. Up to `spare` stay, unless tiny."""
    total = sum(tile.size for tile in tiles)
    big = len([tile for tile in tiles if tile.size >= least_share * total])
    notable = len([tile for tile in tiles if tile.size >= _NEGLIGIBLE_SHARE * total])
    # When all are small, the biggest are drawn all the same, so that drilling down gets somewhere.
    shown = max(big, notable) if 0 < notable <= big + spare else max(big, spare)
    if len(tiles) - shown < 2:
        return list(tiles)
    return [*tiles[:shown], gathered("\0more", f"{len(tiles) - shown:,} more", tiles[shown:])]
