"""Judge an item again on fresh facts, just before it is removed.

The item itself is always read anew. Reading all else again for each of ten thousand logs would take hours, so
the rest of its scan unit, the processes and the index of references are kept for a moment.
"""

import os
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Generic, TypeVar

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.references import References
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.core.facts.walk import MeasuredPath, PathRole, ScanUnit, UnitFacts, identity_of
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit, AgentActivity, OwnRecords, World
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.objection import Code, keep
from hygiene_tui.core.paths import PathSet, join, parent, upwards, within
from hygiene_tui.core.policy import overlap
from hygiene_tui.core.policy.dependents import may_be_needed
from hygiene_tui.core.policy.planning import BATCH
from hygiene_tui.core.roots import Root
from hygiene_tui.core.rules.file_rules import KEEP_MARKER
from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.discovery import project_folders
from hygiene_tui.engine.fact_reader import FactReader
from hygiene_tui.engine.judge import judge
from hygiene_tui.system.processes.agent_activity import read_agent_activity
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.references.index import ReferenceIndex

T = TypeVar("T")

# A reading serves for this long, or for so many times as long as it took, whichever is more.
REUSE_SECONDS = 0.25
_COST_FACTOR, _INDEX_COST_FACTOR = 4, 20
_NO_REFERENCES = References()


class _Cached(Generic[T]):
    """A reading that is repeated once it is stale."""

    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._value: T | None = None
        self._until = 0.0

    @property
    def is_stale(self) -> bool:
        return time.monotonic() >= self._until

    def get(self) -> T:
        if self._value is None or self.is_stale:
            started = time.monotonic()
            self._value = self._read()
            ended = time.monotonic()
            self._until = ended + max(REUSE_SECONDS, _COST_FACTOR * (ended - started))
        return self._value


class _IndexedFacts:
    """The facts of one scan unit, with its measured parts by path."""

    def __init__(self, facts: UnitFacts) -> None:
        self.facts = facts
        self.parts: dict[str, list[MeasuredPath]] = {}
        for part in facts.tree.parts:
            self.parts.setdefault(part.path, []).append(part)
        self.paths = PathSet(self.parts)
        self._in_order = sorted(self.parts)

    def files_after(self, path: str, count: int) -> list[str]:
        """Return up to `count` files that come after the path in a plan."""
        start = bisect_left(self._in_order, path) + 1
        return [
            later for later in self._in_order[start : start + count] if not self.parts[later][0].is_folder
        ]

    def narrowed_to(self, wanted: Sequence[str], sources: Iterable[str]) -> UnitFacts:
        """Return the facts with only the parts that bear on these paths, which the `sources` name."""
        targets = PathSet(wanted)
        links = tuple(link for link in self.facts.links if targets.above(link.target))
        folders = {parent(path) for path in wanted} | {link.source for link in links} | {*sources}
        near = {above for folder in folders for above in upwards(folder)}
        near.update(inside for path in wanted for inside in self.paths.below(path))
        parts = tuple(part for path in sorted(near) for part in self.parts.get(path, ()))
        return replace(self.facts, tree=replace(self.facts.tree, parts=parts), links=links)


class Recheck:
    """Judges the items of one removal again, one after another. `fresh` is the entry point."""

    def __init__(
        self,
        context: Context,
        roots: Sequence[Root],
        scan_units: Sequence[ScanUnit],
        records: OwnRecords,
        age_limit: AgeLimit = AS_CONFIGURED,
        ending: Run | None = None,
    ) -> None:
        """`ending` is the caller's own run, whose record a full disk may have kept from being updated."""
        self._context, self._roots, self._age_limit, self._ending = context, roots, age_limit, ending
        self._first_records, self._started = records, time.monotonic()
        self._projects = project_folders(context.checkouts, scan_units)
        self._owned_units: dict[str, list[ScanUnit]] = {}  # by path
        for scan_unit in scan_units:
            if not scan_unit.top_level_only and not scan_unit.root.watched:
                self._owned_units.setdefault(scan_unit.path, []).append(scan_unit)
        self._owned_paths = PathSet(self._owned_units)
        # What is kept for a moment
        self._world = _Cached(self._read_world)
        self._index: ReferenceIndex | None = None
        self._unit_facts: dict[ScanUnit, _Cached[_IndexedFacts]] = {}
        self._units_by_folder: dict[tuple[ScanUnit, str], list[ScanUnit]] = {}
        self._judged_ahead: dict[str, Item] = {}  # the logs that are next in the plan
        self._judged_from: list[object] = []  # the readings that those verdicts rest on

    def item_at(self, scan_unit: ScanUnit, path: str) -> Item | None:
        """Return the item at the path, for a caller that has made no scan."""
        (found,) = self._judge(list(self._reader(path).facts([scan_unit])))
        return next((item for item in found.items if item.path == path), None)

    def fresh(self, item: Item) -> Item | None:
        """Return the item as it is judged now, or None if it is no longer a candidate."""
        try:
            facts, index = self._read_all_about(item)
        except HygieneError as error:
            return item.objected_to(keep(Code.PROBE_FAILED, str(error)))
        world = self._world.get()
        readings = [*facts, world, index]
        if item.path not in self._judged_ahead or not _are_same_objects(readings, self._judged_from):
            wanted = [item.path]
            if item.item_type is ItemType.LOG:  # a batch costs little more to judge than one
                wanted += facts[0].files_after(item.path, BATCH)
            sources = _sources(index, wanted)
            results = self._judge(unit.narrowed_to(wanted, sources) for unit in facts)
            failed = (*self._first_records.failed, *world.failed)
            judged = overlap.combine(results, self._roots, index, failed)
            complete = set(wanted)  # only these were judged with all that bears on them
            self._judged_ahead = {found.path: found for found in judged.items if found.path in complete}
            self._judged_from = readings
        return self._judged_ahead.pop(item.path, None)

    def _read_all_about(self, item: Item) -> tuple[list[_IndexedFacts], References]:
        """Return the facts of each scan unit that has a say, the item's own first, and the references."""
        scan_units = self._units_around(item)
        self._unit_facts = {unit: read for unit, read in self._unit_facts.items() if unit in scan_units}
        worktree_alone = self._read_worktree_alone(item, scan_units)
        facts = worktree_alone or [self._read_unit(unit, item) for unit in scan_units]
        index = self._references(item, facts) if may_be_needed(item) else _NO_REFERENCES
        if sources := _sources(index, [item.path]):
            if worktree_alone:
                facts = [self._read_unit(unit, item) for unit in scan_units]
            # What names it from another scan unit does not count if that goes too, so judge that as well.
            others = dict.fromkeys(self._units_holding(sources))
            facts += [self._read_unit(unit, item) for unit in others if unit not in scan_units]
        return facts, index

    def _judge(self, units: Iterable[UnitFacts]) -> list[ScanResult]:
        world = replace(self._world.get(), now=self._context.clock())
        return [judge(facts, world, self._context.scope.config) for facts in units]

    # Which scan units have a say

    def _units_around(self, item: Item) -> list[ScanUnit]:
        """Return its own scan unit first, then those of other roots that overlap it."""
        folder = parent(item.path)
        key = (item.scan_unit, folder)
        if not (around := self._units_by_folder.get(key)):
            around = list(dict.fromkeys([item.scan_unit, *self._units_holding([folder])]))
            self._units_by_folder[key] = around
        inside = [unit for path in self._owned_paths.below(item.path) for unit in self._owned_units[path]]
        return list(dict.fromkeys([*around, *inside])) if inside else around

    def _units_holding(self, held: Iterable[str]) -> list[ScanUnit]:
        return [unit for path in held for top in upwards(path) for unit in self._owned_units.get(top, ())]

    # Reading

    def _reader(self, path: str) -> FactReader:
        world = self._world.get()
        return FactReader(self._context, world.records, world.mounts, only=path, purge_started=self._started)

    def _read_unit(self, scan_unit: ScanUnit, item: Item) -> _IndexedFacts:
        """Walk the scan unit, unless that was done a moment ago and the item has not changed since."""
        cached = self._unit_facts.get(scan_unit)
        if (
            cached
            and not cached.is_stale
            and (reused := self._read_item_alone(scan_unit, item, cached.get()))
        ):
            return reused

        def read() -> _IndexedFacts:
            return _IndexedFacts(next(self._reader(item.path).facts([scan_unit])))

        self._unit_facts[scan_unit] = _Cached(read)
        return self._unit_facts[scan_unit].get()

    def _read_item_alone(
        self, scan_unit: ScanUnit, item: Item, earlier: _IndexedFacts
    ) -> _IndexedFacts | None:
        """Read only the item, and return the earlier facts with its proof. None if it has changed.

        A repository always counts as changed, since it can change while its files do not.
        """
        if item.item_type is ItemType.LOG:
            return earlier if _is_unchanged_file(item.path, earlier.parts.get(item.path, ())) else None
        inside = [part for path in earlier.paths.below(item.path) for part in earlier.parts[path]]
        if item.item_type is not ItemType.SCRATCH or len(inside) != 1 or inside[0].role is PathRole.CHECKOUT:
            return None
        before = inside[0]
        rule_to_prove = before.rule if before.unproven.is_estimate else None
        if rule_to_prove and rule_to_prove.keeps_reports:  # its proof begins in the folder above
            return None
        tree = self._reader(item.path).walk_part(scan_unit, item.path, rule_to_prove)
        now = tree.top
        if _measures(now) != _measures(before) or tree.protected or tree.parts or now.hazards:
            return None
        if not rule_to_prove:
            return earlier
        proven = replace(before, unproven=now.unproven, recipes=now.recipes)
        parts = tuple(proven if part is before else part for part in earlier.facts.tree.parts)
        return _IndexedFacts(replace(earlier.facts, tree=replace(earlier.facts.tree, parts=parts)))

    def _read_worktree_alone(self, item: Item, scan_units: Sequence[ScanUnit]) -> list[_IndexedFacts]:
        """Return the facts of a worktree that only `repos` roots hold, without its repository and siblings.

        There their activity does not count for it, and the index has what in them names it. For any other
        item, return nothing.
        """
        if item.item_type is not ItemType.WORKTREE:
            return []
        if not all(
            unit.root.behaviour.holds_repositories and within(item.path, unit.path) for unit in scan_units
        ):
            return []
        facts = next(self._reader(item.path).facts([replace(item.scan_unit, path=item.path)]))
        return [_IndexedFacts(replace(facts, scan_unit=replace(unit, path=item.path))) for unit in scan_units]

    def _references(self, item: Item, units: Sequence[_IndexedFacts]) -> References:
        """Return the index of references, less the links into the item whose source has gone since."""
        scope, index = self._context.scope, self._index
        if not index or index.age > max(REUSE_SECONDS, _INDEX_COST_FACTOR * index.seconds):
            index = self._index = ReferenceIndex(scope.places, self._world.get().mounts, scope.private)
            index.read(self._projects)
        worktrees = [git for unit in units for git in unit.facts.git.values() if git.linked]
        if worktrees:
            index.read(closely=[git.repository for git in worktrees if git.repository])
        return index.without_gone_sources(item.path)

    def _read_world(self) -> World:
        context, ending = self._context, self._ending
        mounts, records = (
            context.scope.machine.read_mounts(),
            context.records(self._first_records.unfinished_removals),
        )
        if ending:  # a run's own clean-up goes by its record alone
            records = replace(records, runs=(*(run for run in records.runs if run.id != ending.id), ending))
            agents = AgentActivity()
        else:
            agents = read_agent_activity(context.scope.places, mounts)
        return World(context.clock(), read_uses(), mounts, records, agents, self._age_limit)


def _are_same_objects(these: Sequence[object], those: Sequence[object]) -> bool:
    return list(map(id, these)) == list(map(id, those))


def _sources(index: References, wanted: Iterable[str]) -> set[str]:
    """Return what names these paths from outside them."""
    return {link.source for path in wanted for link in index.into(path) if not within(link.source, path)}


def _is_unchanged_file(path: str, earlier: Sequence[MeasuredPath]) -> bool:
    """Whether it is as it was measured, and still unprotected. Any write, rename or chown moves its ctime."""
    try:
        info = os.lstat(path)
    except OSError:
        return False
    now = (identity_of(info), info.st_ctime, info.st_mtime)
    if not earlier or any((part.identity, part.changed, part.newest) != now for part in earlier):
        return False
    markers = _keep_markers_for(parent(path))
    return not any(os.access(marker, os.F_OK, follow_symlinks=False) for marker in markers)


@lru_cache(maxsize=16)
def _keep_markers_for(folder: str) -> list[str]:
    """Return each path at which a marker would protect the folder."""
    return [join(above, KEEP_MARKER) for above in upwards(folder)]


def _measures(part: MeasuredPath) -> tuple[object, ...]:
    return part.identity, part.is_folder, part.size, part.linked, part.files, part.newest, part.newest_file
