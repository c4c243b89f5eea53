"""Split a root into the scan units that are walked and judged one by one."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.paths import name_pattern, parent, within
from hygiene_tui.core.roots import Root, Split
from hygiene_tui.core.rules.file_rules import BARE_REPOSITORY, KEEP_MARKER
from hygiene_tui.core.rules.locations import VCS_STORES
from hygiene_tui.core.units import HOUR
from hygiene_tui.system import host, places
from hygiene_tui.system.git import git_files
from hygiene_tui.system.walk.recognise import recogniser


def list_scan_units(root: Root, mounts: Mounts) -> list[ScanUnit]:
    """Return the root's scan units. Raises OSError when it is absent, unreadable or hung."""
    if host.is_known_hung(root.path):
        raise TimeoutError("no answer; is its mount hung?")
    found = host.call_with_timeout(partial(_list, root), key=f"list {root.path}", seconds=2 * host.PATIENCE)
    if closed := places.off_limits(root):
        found = [piece for scan_unit in found for piece in _around(scan_unit, closed)]
    # Someone who scans / does not want /proc, or every other disk.
    return [
        scan_unit
        for scan_unit in found
        if not root.watched or scan_unit.path == root.path or scan_unit.path not in mounts.by_path
    ]


def _around(scan_unit: ScanUnit, closed: tuple[str, ...]) -> list[ScanUnit]:
    """Return the scan unit, split so that no walk enters a closed folder."""
    if scan_unit.top_level_only or not any(within(folder, scan_unit.path) for folder in closed):
        return [scan_unit]
    children = [] if scan_unit.path in closed else _children(scan_unit.path, must_exist=False)
    inner = (ScanUnit(scan_unit.root, path) for path, _, is_folder in children if is_folder)
    return [piece for child in inner for piece in _around(child, closed)]


def _list(root: Root) -> list[ScanUnit]:
    if root.match:
        return _matching(root)
    if root.split is Split.RECOGNISED_CHILDREN:
        return [
            ScanUnit(root, path)
            for path, _, is_folder in _children(root.path, must_exist=True)
            if is_folder and _is_recognised(path)
        ]
    if root.split is Split.CHILDREN:
        return [ScanUnit(root, path) for path in _by_pattern(root)]
    children = _children(root.path, must_exist=True)
    if root.split is Split.WHOLE or BARE_REPOSITORY.issubset(name for _, name, _ in children):
        return [ScanUnit(root, root.path)]
    if git_files.is_checkout(root.path) and not (root.watched and root.behaviour.holds_tasks):
        return [ScanUnit(root, root.path)]
    scan_units = [
        ScanUnit(root, path) for path, name, is_folder in children if is_folder and name != "lost+found"
    ]
    if root.behaviour.holds_tasks and not all(is_folder for _, _, is_folder in children):
        scan_units.append(ScanUnit(root, root.path, top_level_only=True))
    return scan_units


def _by_pattern(root: Root) -> Iterator[str]:
    """Yield the children that the root's pattern names.

    A pattern of two levels is for a folder that a tool shares with people. There every child is listed,
    and only one that the first level names, and that is no repository, is split into its own children.
    """
    first, _, second = (root.pattern or "*").partition("/")
    for path, name, is_folder in _children(root.path, must_exist=True):
        is_named = fnmatch.fnmatchcase(name, first)
        inside = _children(path, must_exist=False) if second and is_named and is_folder else []
        names = {name for _, name, _ in inside}
        if fnmatch.filter(names, second) and not (names & VCS_STORES or names >= BARE_REPOSITORY):
            yield from (path for path, name, _ in inside if name != KEEP_MARKER)
        elif (is_named or second) and name not in (KEEP_MARKER, "lost+found"):
            yield path


def _matching(root: Root) -> list[ScanUnit]:
    """Return the scan units for the children that the root's `match` names.

    Matching files are walked together, as there can be a hundred thousand.
    """
    is_match = re.compile(name_pattern(root.match)).match
    children = [
        (path, is_folder) for path, name, is_folder in _children(root.path, must_exist=True) if is_match(name)
    ]
    scan_units = [ScanUnit(root, path) for path, is_folder in children if is_folder]
    if len(scan_units) < len(children):
        scan_units.append(ScanUnit(root, root.path, top_level_only=True))
    return scan_units


def _is_recognised(path: str) -> bool:
    """Whether the folder is ours, and is a checkout or is plainly scratch."""
    with suppress(OSError):
        if os.lstat(path).st_uid == os.geteuid():
            names, rules = os.listdir(path), recogniser(())
            rule = rules.rule_for(path, names, rules.markers.intersection(names))
            return ".git" in names or bool(rule and not rule.has_common_name)
    return False


def _children(folder: str, must_exist: bool) -> list[tuple[str, str, bool]]:
    """Return each child's path and name, and whether it is a folder."""
    try:
        with os.scandir(folder) as entries:
            return sorted((entry.path, entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
    except OSError:
        if must_exist:
            raise
        return []


def undisturbed_times(removals: Iterable[UnfinishedRemoval]) -> dict[str, float]:
    """Return the mtimes that an interrupted purge would have put back, unless they changed again later."""
    times = {}
    for removal in removals:
        folder = parent(removal.trash)
        with suppress(OSError):
            info = host.call_with_timeout(partial(os.lstat, folder), removal.trash)
            if info.st_mtime < removal.begun + HOUR:
                times[folder] = removal.parent_mtime_ns / 1e9
    return times
