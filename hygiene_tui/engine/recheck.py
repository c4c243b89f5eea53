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
from hygiene_tui.core.facts.walk import Area, Facts, Part, Role
from hygiene_tui.core.facts.world import Claims, World
from hygiene_tui.core.item import Form, Item
from hygiene_tui.core.objection import keep
from hygiene_tui.core.paths import PathSet, parent, upwards
from hygiene_tui.core.policy import overlap
from hygiene_tui.engine.containers import container_items
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.judge import judge
from hygiene_tui.engine.survey import Survey
from hygiene_tui.system.git.git_files import checkout_around
from hygiene_tui.system.processes.agent_activity import read_agent_activity
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.trees import walk_tree

T = TypeVar("T")

# Reading everything again for each of ten thousand logs would take hours. What is costly to read
# serves for a quarter of a second, or four times as long as it took. The target is always read anew.
SHELF_LIFE = 0.25
_COST_FACTOR = 4


class _Perishable(Generic[T]):
    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._value: T | None = None
        self._until = 0.0

    @property
    def is_stale(self) -> bool:
        return time.monotonic() >= self._until

    def get(self, anew: bool = False) -> T:
        if anew or self._value is None or self.is_stale:
            started = time.monotonic()
            self._value = self._read()
            ended = time.monotonic()
            self._until = ended + max(SHELF_LIFE, _COST_FACTOR * (ended - started))
        return self._value


@dataclass(frozen=True, slots=True)
class _Indexed:
    facts: Facts
    parts: dict[str, list[Part]]
    paths: PathSet

    def around(self, path: str) -> Facts:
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
        areas: Sequence[Area],
        claims: Claims,
        ending: Run | None = None,
    ) -> None:
        """`ending` is the caller's own run, whose record a full disk may have kept from being updated."""
        self._context, self._roots, self._leftovers, self._ending = context, roots, claims.leftovers, ending
        self._areas: dict[str, list[Area]] = {}
        for area in areas:
            if not area.loose and not area.root.watched:
                self._areas.setdefault(area.path, []).append(area)
        self._area_paths = PathSet(self._areas)
        self._surveys: dict[Area, _Perishable[_Indexed]] = {}
        self._uses = _Perishable(read_uses)
        self._agents = _Perishable(partial(read_agent_activity, context.scope.places))
        self._mounts = _Perishable(read_mounts)
        self._claims = _Perishable(self._read_claims)

    def candidate(self, area: Area, path: str) -> Item | None:
        found = judge(next(self._survey().facts([area])), self._world(), self._context.scope.config)
        return next((item for item in found.items if item.path == path), None)

    def fresh(self, item: Item) -> Item | None:
        if item.area is None:
            try:
                found = container_items(self._context, images_only=item.form is Form.IMAGE)
            except HygieneError as error:
                return item.objected_to(keep("probe-failed", str(error)))
            return next((each for each in found if each.path == item.path), None)
        areas = self._areas_around(item)
        self._surveys = {area: survey for area, survey in self._surveys.items() if area in areas}
        every = [self._facts(area, item) for area in areas]
        world = self._world()
        judged = overlap.combine(
            [judge(facts, world, self._context.scope.config) for facts in every], self._roots
        )
        return next(
            (each for each in judged.items if each.path == item.path and each.form is item.form), None
        )

    def sees(self, item: Item, path: str) -> bool:
        """Could a change at `path` show in the facts about the item?"""
        tops = [area.path for area in self._areas_around(item)]
        return any(paths.overlap(top, path) or checkout_around(parent(top)) for top in tops)

    def _areas_around(self, item: Item) -> list[Area]:
        near = (*upwards(item.path), *self._area_paths.below(item.path))
        others = (area for path in near for area in self._areas.get(path, ()))
        return list(dict.fromkeys(filter(None, [item.area, *others])))

    def _read_claims(self) -> Claims:
        claims = self._context.claims(self._leftovers)
        if not self._ending:
            return claims
        return replace(
            claims, runs=(*(run for run in claims.runs if run.id != self._ending.id), self._ending)
        )

    def _world(self) -> World:
        return World(
            self._context.clock(),
            self._uses.get(),
            self._mounts.get().paths,
            self._claims.get(),
            self._agents.get(),
        )

    def _survey(self) -> Survey:
        return Survey(self._context, self._claims.get(), self._mounts.get(), arrivals=False)

    def _facts(self, area: Area, item: Item) -> Facts:
        def read() -> _Indexed:
            facts = next(self._survey().facts([area]))
            parts: dict[str, list[Part]] = {}
            for part in facts.tree.parts:
                parts.setdefault(part.path, []).append(part)
            return _Indexed(facts, parts, PathSet(parts))

        survey = self._surveys.setdefault(area, _Perishable(read))
        reusable = not survey.is_stale and self._is_unchanged(area, item, survey.get())
        return survey.get(anew=not reusable).around(item.path)

    def _is_unchanged(self, area: Area, item: Item, earlier: _Indexed) -> bool:
        """Only plain scratch and logs qualify: a repository can change while its files do not."""
        inside = [part for path in earlier.paths.below(item.path) for part in earlier.parts[path]]
        if item.form not in (Form.SCRATCH, Form.LOG) or len(inside) != 1 or inside[0].role is Role.CHECKOUT:
            return False
        spec = replace(self._survey().spec(area), top=item.path, finds_scratch=False, lists_files=False)
        tree = walk_tree(spec, self._context.workers)
        was, now = inside[0], tree.top
        same = _measures(now) == _measures(was)
        return same and not (tree.protected or tree.parts or now.notes)


def _measures(part: Part) -> tuple[object, ...]:
    return part.identity, part.is_folder, part.size, part.linked, part.files, part.newest, part.newest_file
