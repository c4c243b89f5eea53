"""Store the rows of the last scan. The dashboard shows them, marked as old, until its own scan is there."""

import os
from dataclasses import replace

from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import Scope
from hygiene_tui.store import pickles
from hygiene_tui.store.sizes import SizeStore

_MOST_ROWS, _MOST_TASKS = 3000, 500  # more would hold up the frame that they are for


def save(context: Context, found: ScanResult) -> None:
    """Hard links are left out: they would be most of it, and only a plan needs them."""
    tasks = [replace(task, measured=None) for task in sorted(found.tasks, key=lambda task: -task.size)]
    items = [
        replace(item, footprint=replace(item.footprint, hard_links=b""))
        for item in found.items
        if not item.root.behaviour.is_service
    ]
    if len(tasks) + len(items) > _MOST_ROWS:
        rows = ScanResult(tuple(tasks[:_MOST_TASKS]))
    else:
        worktrees = tuple(replace(tree, measured=None) for tree in found.worktrees)
        rows = ScanResult(tuple(tasks), tuple(items), worktrees, sizes=found.sizes)
    scope = context.scope
    SizeStore(scope.places.state).set_last_rows(pickles.pack((_roots_of(scope), rows)), context.clock())


def read(scope: Scope) -> ScanResult:
    """If the last scan was of other roots, return only the tasks that lie in these."""
    roots, rows = pickles.unpack(SizeStore(scope.places.state).last_rows()) or (None, ScanResult())
    if roots == _roots_of(scope):
        return ScanResult(rows.tasks, rows.items, rows.worktrees, sizes=rows.sizes)
    named = {os.path.abspath(root.path) for root in scope.config.roots}
    is_any = scope.discovers and roots is None
    return ScanResult(tuple(task for task in rows.tasks if is_any or task.scan_unit.root.path in named))


def unconfirmed(last: ScanResult, found: ScanResult) -> ScanResult:
    """Return the last rows for what the scan has yet to reach."""
    judged, paths = {task.scan_unit for task in found.tasks}, paths_of(found)
    items = tuple(item for item in last.items if item.path not in paths and item.scan_unit not in judged)
    waiting = {item.path for item in items}
    return ScanResult(
        tuple(task for task in last.tasks if task.path not in paths),
        items,
        tuple(tree for tree in last.worktrees if tree.path in waiting),
        sizes=last.sizes,
    )


def paths_of(found: ScanResult) -> set[str]:
    return {task.path for task in found.tasks} | {item.path for item in found.items}


def _roots_of(scope: Scope) -> tuple[object, ...]:
    return scope.discovers, *(root.path for root in scope.config.roots)
