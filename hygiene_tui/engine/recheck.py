"""Judge an item again, on fresh facts, just before it goes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

from hygiene_tui.core import paths
from hygiene_tui.core.config.values import Root
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.core.facts.walk import MeasuredPath, PathRole, ScanUnit, UnitFacts
from hygiene_tui.core.facts.world import OwnRecords, World
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import keep
from hygiene_tui.core.paths import PathSet, parent, upwards
from hygiene_tui.core.policy import overlap
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.fact_reader import FactReader
from hygiene_tui.engine.judge import judge
from hygiene_tui.system.git.git_files import checkout_around
from hygiene_tui.system.processes.agent_activity import read_agent_activity
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.trees import walk_tree

T = TypeVar("T")

# Reading everything again for each of ten thousand logs would take hours. What is costly to read
# serves for a quarter of a second, or four times as long as it took. The target is always read anew.
REUSE_SECONDS = 0.25
_COST_FACTOR = 4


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


@dataclass(frozen=True, slots=True)
class _Indexed:
    facts: UnitFacts
    parts: dict[str, list[MeasuredPath]]
    paths: PathSet

    def around(self, path: str) -> UnitFacts:
        """Only the parts that bear on the path."""
        links = tuple(link for link in self.facts.links if paths.within(link.target, path))
        sources = (each for link in links for each in upwards(link.source))
        near = dict.fromkeys([*upwards(path), *self.paths.below(path), *sources])
        parts = tuple(part for each in near for part in self.parts.get(each, ()))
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
        self._scan_units: dict[str, list[ScanUnit]] = {}
        for scan_unit in scan_units:
            if not scan_unit.loose and not scan_unit.root.watched:
                self._scan_units.setdefault(scan_unit.path, []).append(scan_unit)
        self._scan_unit_paths = PathSet(self._scan_units)
        self._facts_read: dict[ScanUnit, _Cached[_Indexed]] = {}
        self._uses = _Cached(read_uses)
        self._agents = _Cached(partial(read_agent_activity, context.scope.places))
        self._mounts = _Cached(read_mounts)
        self._records = _Cached(self._read_records)

    def candidate(self, scan_unit: ScanUnit, path: str) -> Item | None:
        found = judge(next(self._reader(path).facts([scan_unit])), self._world(), self._context.scope.config)
        return next((item for item in found.items if item.path == path), None)

    def fresh(self, item: Item) -> Item | None:
        """Return the item as it is judged now, or None if it is no longer a candidate."""
        scan_units = self._scan_units_around(item)
        self._facts_read = {
            scan_unit: facts for scan_unit, facts in self._facts_read.items() if scan_unit in scan_units
        }
        try:
            every = [self._facts(scan_unit, item) for scan_unit in scan_units]
        except HygieneError as error:
            return item.objected_to(keep("probe-failed", str(error)))
        world = self._world()
        judged = overlap.combine(
            [judge(facts, world, self._context.scope.config) for facts in every], self._roots
        )
        return next(
            (each for each in judged.items if each.path == item.path and each.kind == item.kind), None
        )

    def sees(self, item: Item, path: str) -> bool:
        """Could a change at `path` show in the facts about the item?"""
        tops = [scan_unit.path for scan_unit in self._scan_units_around(item)]
        return any(paths.overlap(top, path) or checkout_around(parent(top)) for top in tops)

    def _scan_units_around(self, item: Item) -> list[ScanUnit]:
        near = (*upwards(item.path), *self._scan_unit_paths.below(item.path))
        others = (scan_unit for path in near for scan_unit in self._scan_units.get(path, ()))
        return list(dict.fromkeys([item.scan_unit, *others]))

    def _read_records(self) -> OwnRecords:
        records = self._context.records(self._leftovers)
        if not self._ending:
            return records
        return replace(
            records, runs=(*(run for run in records.runs if run.id != self._ending.id), self._ending)
        )

    def _world(self) -> World:
        return World(
            self._context.clock(),
            self._uses.get(),
            self._mounts.get(),
            self._records.get(),
            self._agents.get(),
        )

    def _reader(self, path: str) -> FactReader:
        return FactReader(self._context, self._records.get(), self._mounts.get(), only=path)

    def _facts(self, scan_unit: ScanUnit, item: Item) -> UnitFacts:
        def read() -> _Indexed:
            facts = next(self._reader(item.path).facts([scan_unit]))
            parts: dict[str, list[MeasuredPath]] = {}
            for part in facts.tree.parts:
                parts.setdefault(part.path, []).append(part)
            return _Indexed(facts, parts, PathSet(parts))

        earlier = self._facts_read.get(scan_unit)
        if not earlier or earlier.is_stale or not self._is_unchanged(scan_unit, item, earlier.get()):
            self._facts_read[scan_unit] = _Cached(read)
        return self._facts_read[scan_unit].get().around(item.path)

    def _is_unchanged(self, scan_unit: ScanUnit, item: Item, earlier: _Indexed) -> bool:
        """Only plain scratch and logs qualify: a repository can change while its files do not."""
        inside = [part for path in earlier.paths.below(item.path) for part in earlier.parts[path]]
        if (
            item.shape not in (Shape.SCRATCH, Shape.LOG)
            or len(inside) != 1
            or inside[0].role is PathRole.CHECKOUT
        ):
            return False
        request = replace(
            self._reader(item.path).request(scan_unit),
            top=item.path,
            finds_scratch=False,
            lists_files=False,
            only_names="",
        )
        tree = walk_tree(request, self._context.workers)
        was, now = inside[0], tree.top
        same = _measures(now) == _measures(was)
        return same and not (tree.protected or tree.parts or now.hazards)


def _measures(part: MeasuredPath) -> tuple[object, ...]:
    return part.identity, part.is_folder, part.size, part.linked, part.files, part.newest, part.newest_file
