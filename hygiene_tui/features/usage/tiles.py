"""A disk as a tree of tiles for the treemap: categories, then folders, then what can go."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.config.values import RootKind
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import Branch, BranchKind, Category, children_of
from hygiene_tui.core.item import Item, Shape, bytes_by_verdict
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import PathSet, inner, name_of, parent
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.accounting import category_of
from hygiene_tui.features.status import rows
from hygiene_tui.features.usage import usage_text
from hygiene_tui.features.usage.account import account, survey_of

_DEEPEST = 30
_NO_RULE = "no rule offers it, so it stays"
_NOTES = {
    Category.UNREAD: usage_text.UNREAD,
    Category.DELETED: "it comes back when the processes close it",
    Category.OTHER: "outside the roots",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Tile:
    key: str  # the same after a rescan, and unique among its siblings
    name: str
    size: int
    path: str = ""
    is_folder: bool = False
    note: str = ""
    is_read: bool = True
    ready: int = 0  # bytes whose verdict is `purge`
    review: int = 0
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
    inside = _inside_tiles(snapshot, volume, home)
    survey = survey_of(snapshot, volume)
    branches = children_of(survey.branches if survey else ())
    sizes: dict[Category, int] = {}
    for part in account(snapshot, volume):
        sizes[part.category] = sizes.get(part.category, 0) + part.size
    inside[Category.OTHER] = [
        replace(tile, name=rows.tilde(tile.key, home))
        for top in _outside_tiles(branches, "", 0)
        for tile in top.children or [top]
    ]
    inside[Category.DELETED] = [
        Tile(key=f"{it.pid} {it.path}", name=name_of(it.path), size=it.size, note=f"{it.name}, pid {it.pid}")
        for it in snapshot.held_open
        if it.mount == volume.mount
    ]
    tiles = (
        replace(
            gathered(category, category, inside.get(category, ()), size),
            note=_NOTES.get(category, ""),
            is_read=category is not Category.UNREAD,
        )
        for category, size in sizes.items()
    )
    return gathered(volume.mount, volume.mount, tiles, volume.usage.used)


def _inside_tiles(snapshot: Snapshot, volume: Volume, home: str) -> dict[Category, list[Tile]]:
    found = snapshot.found
    here = [task for task in found.tasks if snapshot.disk_of(task.path) == volume.mount]
    holders: dict[str, tuple[Category, int]] = {}
    for task in here:
        size = task.size + holders.get(task.path, (None, 0))[1]
        holders[task.path] = (category_of(task.scan_unit.root), size)
    folders, trees = PathSet(holders), PathSet(tree.path for tree in found.worktrees)
    for tree in found.worktrees:
        if snapshot.disk_of(tree.path) == volume.mount and trees.is_outermost(tree.path):
            if around := folders.above(tree.path):
                holders[around] = (holders[around][0], holders[around][1] - tree.size)
            holders[tree.path] = (Category.WORKTREES, tree.size)
    paths, held = PathSet(holders), dict[str, list[Item]]()
    for item in found.items:
        if item.disk == volume.mount:
            is_service = item.root.kind is RootKind.SERVICE
            held.setdefault("" if is_service else paths.above(item.path) or item.path, []).append(item)
    tiles = {Category.CONTAINERS: [_row_tile(row, "") for row in rows.grouped(held.get("", ()))]}
    for path, (category, size) in holders.items():
        tiles.setdefault(category, []).append(_holder_tile(path, size, held.get(path, ()), home))
    return tiles


def _holder_tile(path: str, size: int, items: Sequence[Item], home: str) -> Tile:
    """Return a task or a worktree. It may be a candidate itself, and may hold others."""
    own = next((item for item in items if item.path == path), None)
    children = [_row_tile(row, path) for row in rows.grouped(item for item in items if item is not own)]
    if children:
        rest = Tile(key="", name="the rest", size=size - sum(it.size for it in children), note=_NO_RULE)
        children.append(replace(rest, path=path, is_folder=True, note=rows.reason(own) if own else rest.note))
    tile = replace(gathered(path, rows.tilde(path, home), children, size), path=path, is_folder=True)
    if own is None:
        return tile if children else replace(tile, note=_NO_RULE)
    tile = replace(tile, note=f"{own.verdict}: {rows.reason(own)}")
    if own.verdict is Verdict.KEEP:
        return tile
    ready = size if own.verdict is Verdict.PURGE else tile.ready
    return replace(tile, ready=ready, review=size - ready, items=(own,))


def _row_tile(row: rows.ItemRow, folder: str) -> Tile:
    first, sums = row.first, bytes_by_verdict(row.items)
    is_path = row.path.startswith("/")
    return Tile(
        key=row.key,
        name=f"{first.rule}{row.suffix.removeprefix('/…')}"
        if row.is_crowd
        else inner(row.path, folder or "/"),
        size=row.size,
        path=row.path if is_path else "",
        is_folder=is_path and (row.is_crowd or first.shape is not Shape.LOG),
        note=f"{first.verdict}: {row.reason}",
        ready=sums[Verdict.PURGE],
        review=sums[Verdict.REVIEW],
        items=() if first.verdict is Verdict.KEEP else row.items,
    )


def _outside_tiles(branches: Mapping[str, Sequence[Branch]], holder: str, depth: int) -> list[Tile]:
    tiles = []
    for branch in branches.get(holder, ()) if depth < _DEEPEST else ():
        if (size := branch.size - branch.in_roots) <= 0:
            continue
        below = _outside_tiles(branches, branch.path, depth + 1)
        path = parent(branch.path) if branch.is_group else branch.path
        if below:
            rest = size - sum(tile.size for tile in below)
            below.append(
                Tile(key=f"{branch.path}/…", name="smaller things", size=rest, path=path, is_folder=True)
            )
        tiles.append(
            replace(
                gathered(branch.path, name_of(branch.path), below, size),
                path=path,
                is_folder=branch.kind is not BranchKind.FILE,
                note=", ".join(filter(None, (usage_text.count(branch), "outside the roots, so it stays"))),
            )
        )
    return tiles


def fitted(tiles: Sequence[Tile], least_share: float, spare: int) -> list[Tile]:
    """Return the tiles, with those too small to draw gathered in one, unless there are at most `spare`."""
    total = sum(tile.size for tile in tiles)
    big = max(sum(tile.size >= least_share * total for tile in tiles), 1)
    if len(tiles) - big <= spare:
        return list(tiles)
    # When all are small, the biggest of them are drawn all the same, so that drilling down gets somewhere.
    shown = max(big, spare)
    return [
        *tiles[:shown],
        gathered("\0more", f"{words.count(len(tiles) - shown, 'smaller one')}", tiles[shown:]),
    ]
