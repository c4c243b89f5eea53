"""Judge on fresh facts: an item just before it goes, or a path that a person names, in a root or not."""

import os
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Generic, TypeVar

from hygiene_tui.core import paths
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.references import References
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.core.facts.uses import Uses
from hygiene_tui.core.facts.walk import MeasuredPath, PathRole, ScanUnit, UnitFacts
from hygiene_tui.core.facts.world import AgentActivity, OwnRecords, World
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Code, keep
from hygiene_tui.core.paths import PathSet, parent, upwards
from hygiene_tui.core.policy import overlap
from hygiene_tui.core.policy.dependents import may_be_needed, with_dependents, with_failed_probes
from hygiene_tui.core.policy.planning import BATCH
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Root
from hygiene_tui.core.rules.folders import KEEP_MARKER
from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.discovery import project_folders
from hygiene_tui.engine.fact_reader import FactReader
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.judge import judge
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_files import checkout_around
from hygiene_tui.system.processes.agent_activity import read_agent_activity
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.references.index import ReferenceIndex
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.tally import WalkRequest
from hygiene_tui.system.walk.trees import walk_tree

T = TypeVar("T")

# Reading everything again for each of ten thousand logs would take hours. What is costly to read
# serves for a quarter of a second, or four times as long as it took. The target is always read anew.
REUSE_SECONDS = 0.25
_COST_FACTOR, _INDEX_COST_FACTOR = 4, 20
_NO_REFERENCES = References()


class _Cached(Generic[T]):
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
    def __init__(self, facts: UnitFacts) -> None:
        self.facts = facts
        self.parts: dict[str, list[MeasuredPath]] = {}
        for part in facts.tree.parts:
            self.parts.setdefault(part.path, []).append(part)
        self.paths = PathSet(self.parts)
        self._in_order = sorted(self.parts)

    def following(self, path: str, count: int) -> list[str]:
        """Return the path, and the files that come after it in a plan."""
        start = bisect_left(self._in_order, path) + 1
        return [
            path,
            *(each for each in self._in_order[start : start + count] if not self.parts[each][0].is_folder),
        ]

    def around(self, wanted: Sequence[str], sources: Iterable[str]) -> UnitFacts:
        """Return the facts with only the parts that bear on these paths, which the `sources` name."""
        targets = PathSet(wanted)
        links = tuple(link for link in self.facts.links if targets.above(link.target))
        folders = {parent(path) for path in wanted} | {link.source for link in links} | {*sources}
        near = {each for folder in folders for each in upwards(folder)}
        near.update(each for path in wanted for each in self.paths.below(path))
        parts = tuple(part for each in sorted(near) for part in self.parts.get(each, ()))
        return replace(self.facts, tree=replace(self.facts.tree, parts=parts), links=links)


class Recheck:
    def __init__(
        self,
        context: Context,
        roots: Sequence[Root],
        scan_units: Sequence[ScanUnit],
        records: OwnRecords,
        ending: Run | None = None,
    ) -> None:
        """`ending` is the caller's own run, whose record a full disk may have kept from being updated."""
        self._context, self._roots, self._leftovers, self._ending = context, roots, records.leftovers, ending
        self._failed, self._started = records.failed, time.monotonic()
        self._projects = project_folders(context.checkouts, scan_units)
        self._index: ReferenceIndex | None = None
        self._scan_units: dict[str, list[ScanUnit]] = {}
        for scan_unit in scan_units:
            if not scan_unit.loose and not scan_unit.root.watched:
                self._scan_units.setdefault(scan_unit.path, []).append(scan_unit)
        self._scan_unit_paths = PathSet(self._scan_units)
        self._facts_read: dict[ScanUnit, _Cached[_IndexedFacts]] = {}
        self._judged: dict[str, Item] = {}
        self._judged_from: list[object] = []
        self._around: dict[tuple[ScanUnit, str], list[ScanUnit]] = {}
        self._world = _Cached(self._read_world)

    def candidate(self, scan_unit: ScanUnit, path: str) -> Item | None:
        (found,) = self._judge(list(self._reader(path).facts([scan_unit])))
        return next((item for item in found.items if item.path == path), None)

    def fresh(self, item: Item) -> Item | None:
        """Return the item as it is judged now, or None if it is no longer a candidate."""
        scan_units = self._scan_units_around(item)
        self._facts_read = {unit: read for unit, read in self._facts_read.items() if unit in scan_units}
        try:
            alone = self._worktree_alone(item, scan_units)
            every = alone or [self._facts(scan_unit, item) for scan_unit in scan_units]
            index = self._references(item, every) if may_be_needed(item) else _NO_REFERENCES
            if naming := _sources(index, [item.path]):
                if alone:
                    every = [self._facts(scan_unit, item) for scan_unit in scan_units]
                # What names it from another scan unit does not count if that goes too, so judge that as well.
                others = dict.fromkeys(self._scan_units_at(naming))
                every += [self._facts(each, item) for each in others if each not in scan_units]
        except HygieneError as error:
            return item.objected_to(keep(Code.PROBE_FAILED, str(error)))
        world = self._world.get()
        sources = [*every, world, index]
        if item.path not in self._judged or list(map(id, sources)) != list(map(id, self._judged_from)):
            wanted = every[0].following(item.path, BATCH if item.shape is Shape.LOG else 0)
            naming = _sources(index, wanted)
            results = self._judge(each.around(wanted, naming) for each in every)
            judged = overlap.combine(results, self._roots, index, (*self._failed, *world.failed))
            # Only these were judged with all that bears on them.
            complete = set(wanted)
            self._judged = {item.path: item for item in judged.items if item.path in complete}
            self._judged_from = sources
        return self._judged.pop(item.path, None)

    def sees(self, item: Item, path: str) -> bool:
        """Whether a change at `path` could show in the facts about the item."""
        tops = [scan_unit.path for scan_unit in self._scan_units_around(item)]
        return any(paths.overlap(top, path) or checkout_around(parent(top)) for top in tops)

    def _scan_units_around(self, item: Item) -> list[ScanUnit]:
        """Return its own scan unit first, then those of other roots that overlap it."""
        key = (item.scan_unit, parent(item.path))
        if not (around := self._around.get(key)):
            around = self._around[key] = list(dict.fromkeys([item.scan_unit, *self._scan_units_at([key[1]])]))
        inside = [each for path in self._scan_unit_paths.below(item.path) for each in self._scan_units[path]]
        return list(dict.fromkeys([*around, *inside])) if inside else around

    def _worktree_alone(self, item: Item, scan_units: Sequence[ScanUnit]) -> list[_IndexedFacts]:
        """Return the facts of a worktree that only `repos` roots hold, without its repository and siblings.

        There their activity does not count for it, and the index has what in them names it.
        """
        if item.shape is not Shape.WORKTREE or not all(
            unit.root.behaviour.holds_repositories and paths.within(item.path, unit.path)
            for unit in scan_units
        ):
            return []
        facts = next(self._reader(item.path).facts([replace(item.scan_unit, path=item.path)]))
        return [_IndexedFacts(replace(facts, scan_unit=replace(unit, path=item.path))) for unit in scan_units]

    def _scan_units_at(self, held: Iterable[str]) -> list[ScanUnit]:
        return [each for path in held for top in upwards(path) for each in self._scan_units.get(top, ())]

    def _references(self, item: Item, every: Sequence[_IndexedFacts]) -> References:
        """Return the index of references, less the links into the item whose source has gone since."""
        scope, index = self._context.scope, self._index
        if not index or index.age > max(REUSE_SECONDS, _INDEX_COST_FACTOR * index.seconds):
            index = self._index = ReferenceIndex(scope.places, self._world.get().mounts, scope.private)
            index.read(self._projects)
        if repositories := [git.repository for it in every for git in it.facts.git.values() if git.linked]:
            index.read(closely=filter(None, repositories))
        return index.without_gone_sources(item.path)

    def _read_records(self) -> OwnRecords:
        records = self._context.records(self._leftovers)
        if not self._ending:
            return records
        return replace(
            records, runs=(*(run for run in records.runs if run.id != self._ending.id), self._ending)
        )

    def _read_world(self) -> World:
        mounts = read_mounts()
        # A run's own clean-up goes by its record alone.
        agents = AgentActivity() if self._ending else read_agent_activity(self._context.scope.places, mounts)
        return World(self._context.clock(), read_uses(), mounts, self._read_records(), agents)

    def _reader(self, path: str) -> FactReader:
        world = self._world.get()
        return FactReader(self._context, world.records, world.mounts, only=path, purge=self._started)

    def _judge(self, every: Iterable[UnitFacts]) -> list[ScanResult]:
        world = replace(self._world.get(), now=self._context.clock())
        return [judge(facts, world, self._context.scope.config) for facts in every]

    def _facts(self, scan_unit: ScanUnit, item: Item) -> _IndexedFacts:
        def read() -> _IndexedFacts:
            return _IndexedFacts(next(self._reader(item.path).facts([scan_unit])))

        cached = self._facts_read.get(scan_unit)
        if cached and not cached.is_stale and (reused := self._read_again(scan_unit, item, cached.get())):
            return reused
        cached = self._facts_read[scan_unit] = _Cached(read)
        return cached.get()

    def _read_again(self, scan_unit: ScanUnit, item: Item, earlier: _IndexedFacts) -> _IndexedFacts | None:
        """Read only the item, and return the earlier facts with its proof. None if it has changed.

        A repository always counts as changed, since it can change while its files do not.
        """
        if item.shape is Shape.LOG:
            return earlier if _is_same_file(item.path, earlier.parts.get(item.path, ())) else None
        inside = [part for path in earlier.paths.below(item.path) for part in earlier.parts[path]]
        if item.shape is not Shape.SCRATCH or len(inside) != 1 or inside[0].role is PathRole.CHECKOUT:
            return None
        was = inside[0]
        rule = was.rule if was.unproven.is_estimate else None
        if rule and rule.keeps_reports:  # its proof begins in the folder above
            return None
        request = replace(
            self._reader(item.path).request(scan_unit),
            top=item.path,
            rule=rule,
            proof=rule.proof if rule else None,
            finds_scratch=False,
            lists_files=False,
            only_names="",
        )
        tree = walk_tree(request, self._context.workers)
        now = tree.top
        if _measures(now) != _measures(was) or tree.protected or tree.parts or now.hazards:
            return None
        if not rule:
            return earlier
        proven = replace(was, unproven=now.unproven, recipes=now.recipes)
        parts = tuple(proven if part is was else part for part in earlier.facts.tree.parts)
        return _IndexedFacts(replace(earlier.facts, tree=replace(earlier.facts.tree, parts=parts)))


class _ReaderLeavingOut(FactReader):
    left_out: frozenset[str] = frozenset()

    def request(self, scan_unit: ScanUnit) -> WalkRequest:
        request = super().request(scan_unit)
        return replace(request, closed=self.left_out, mounts=request.mounts - self.left_out)


def read_unit(context: Context, scan_unit: ScanUnit, leaving: Collection[str] = ()) -> IndexedUnit:
    """Walk the unit now, and return it ready for the shared guards. Nothing is cached.

    It is read as if the paths in `leaving` were not there, nor whatever uses or protects them.
    """
    records, mounts, left = context.records(), read_mounts(), PathSet(leaving)
    reader = _ReaderLeavingOut(context, records, mounts, only=scan_unit.path)
    reader.left_out = frozenset(leaving)
    facts = next(reader.facts([scan_unit]))
    parts = tuple(part for part in facts.tree.parts if not left.above(part.path))
    uses = read_uses()
    world = World(
        context.clock(),
        Uses((use for use in uses.every if not left.above(use.path)), uses.error),
        Mounts({path: mount for path, mount in mounts.by_path.items() if not left.above(path)}),
        replace(records, protected=tuple(path for path in records.protected if not left.above(path))),
    )
    return IndexedUnit(replace(facts, tree=replace(facts.tree, parts=parts)), world, context.scope.config)


def read_units(context: Context, scan_units: Sequence[ScanUnit]) -> list[IndexedUnit]:
    """As `read_unit`, for single files in one folder. They share one look at git and at the processes."""
    if not scan_units:
        return []
    records, mounts = context.records(), read_mounts()
    reader = FactReader(context, records, mounts, only=scan_units[0].path)
    found = {facts.scan_unit: facts for facts in reader.facts(scan_units)}
    world = World(context.clock(), read_uses(), mounts, records)
    return [IndexedUnit(found[scan_unit], world, context.scope.config) for scan_unit in scan_units]


def items_in(context: Context, unit: IndexedUnit) -> list[Item]:
    """Return the unit's items, each with its objections for whatever else names it."""
    return with_references(context, unit, judge(unit.facts, unit.world, unit.config).items)[0]


def with_references(
    context: Context, unit: IndexedUnit, items: Sequence[Item]
) -> tuple[list[Item], Sequence[Root]]:
    """Return the items with their objections for whatever else names them, and the roots as they are now."""
    inventory = Inventory(context)
    inventory.relist(read_mounts())
    # No walk has seen the other worktrees of its repository.
    stores = {git.common_dir for git in unit.git.values() if not git.error}
    siblings = [path for store in stores for path in git_files.registered_worktrees(store)]
    items = with_failed_probes(items, inventory.records.failed)
    index = inventory.references([unit.facts], siblings)
    return with_dependents(items, unit.facts.links, index), inventory.roots


def _sources(index: References, wanted: Iterable[str]) -> set[str]:
    """Return what names these paths from outside them."""
    return {
        link.source for path in wanted for link in index.into(path) if not paths.within(link.source, path)
    }


def _is_same_file(path: str, earlier: Sequence[MeasuredPath]) -> bool:
    """Any write, rename or change of owner moves a file's ctime."""
    try:
        info = os.lstat(path)
    except OSError:
        return False
    now = ((info.st_dev, info.st_ino), info.st_ctime, info.st_mtime)
    if not earlier or any((part.identity, part.changed, part.newest) != now for part in earlier):
        return False
    return not any(
        os.access(marker, os.F_OK, follow_symlinks=False) for marker in _markers_above(parent(path))
    )


@lru_cache(maxsize=16)
def _markers_above(folder: str) -> list[str]:
    return [paths.join(each, KEEP_MARKER) for each in upwards(folder)]


def _measures(part: MeasuredPath) -> tuple[object, ...]:
    return part.identity, part.is_folder, part.size, part.linked, part.files, part.newest, part.newest_file
