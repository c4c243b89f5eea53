"""Gather an engine's objects into what goes in one piece, and find the layers that these share."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from hygiene_tui.core.facts.containers import EngineObject, Layer, ObjectType

# A record that another rests on shares that one's fate, if it is later in this list.
_IDLE, _RECENT, _IN_USE = _CACHE_PATHS = tuple(
    f"{ObjectType.BUILD_CACHE}:{state}" for state in ("idle", "recent", "in-use")
)


@dataclass(frozen=True, slots=True)
class Candidate:
    path: str
    objects: tuple[EngineObject, ...]  # each before those that it was built on
    newest: float
    size: int
    layers: frozenset[Layer] = frozenset()  # the part of `size` that others may hold too
    depth: int = 0  # how many images it was built on


def of_type(objects: Iterable[EngineObject], wanted: ObjectType) -> list[EngineObject]:
    return [each for each in objects if each.type is wanted]


def held_bytes(objects: Sequence[EngineObject]) -> int:
    """Return the bytes that the objects take together."""
    steps = _build_steps(objects)
    own = (it.size - _bytes(it.layers) for it in objects if not it.is_in_an_image and it.id not in steps)
    return _bytes({layer for each in objects for layer in each.layers}) + sum(own)


def _bytes(layers: Iterable[Layer]) -> int:
    return sum(layer.size for layer in layers)


def _build_steps(objects: Iterable[EngineObject]) -> dict[str, EngineObject]:
    """Return, by id, the nameless images that another was built on. The old builder leaves one a step."""
    images = of_type(objects, ObjectType.IMAGE)
    parents = {parent for image in images for parent in image.parents}
    return {image.id: image for image in images if image.id in parents and not image.names}


def last_seen_in_use(
    objects: Sequence[EngineObject], before: Mapping[str, float], now: float
) -> dict[str, float]:
    """Return, by path, when each image and volume was last seen in use, or else first seen.

    An image's creation time is no guide: an old one may have been pulled today. A build step that was
    never seen by itself has no time of its own.
    """
    steps = _build_steps(objects)
    return {
        each.path: now if each.user else before.get(each.path, now)
        for each in objects
        if each.last_used is None and (each.id not in steps or each.user or each.path in before)
    }


def candidates(
    objects: Sequence[EngineObject], seen: Mapping[str, float], protected: Collection[str], idle_since: float
) -> list[Candidate]:
    volumes = of_type(objects, ObjectType.VOLUME)
    return [
        *_images(objects, seen, protected),
        *_build_cache(objects, protected, idle_since),
        *(Candidate(volume.path, (volume,), seen[volume.path], volume.size) for volume in volumes),
    ]


def _images(
    objects: Sequence[EngineObject], seen: Mapping[str, float], protected: Collection[str]
) -> Iterator[Candidate]:
    """Yield each image with its build steps, down to one that is held or less idle than it."""
    images, steps = {each.id: each for each in of_type(objects, ObjectType.IMAGE)}, _build_steps(objects)
    for image in (image for image in images.values() if image.id not in steps):
        line, newest = [image], seen[image.path]
        while line[-1].parents and line[-1].parents[0] in images:
            line.append(images[line[-1].parents[0]])
        going = [image]
        for step in line[1:]:
            is_held = step.user or step.may_hold_work or step.path in protected
            if step.id not in steps or is_held or seen.get(step.path, 0) > newest:
                break
            going.append(step)
        yield Candidate(image.path, tuple(going), newest, image.size, frozenset(image.layers), len(line) - 1)


def _build_cache(
    objects: Sequence[EngineObject], protected: Collection[str], idle_since: float
) -> Iterator[Candidate]:
    by_size = defaultdict[int, list[Layer]](list)
    for layer in (layer for each in objects for layer in each.layers):
        by_size[layer.size].append(layer)

    def layers_like(record: EngineObject) -> list[Layer]:
        """The engine does not say which layer a record is. One that was built here has the record's time."""
        alike = by_size[record.size]
        return [layer for layer in alike if layer.created == record.created] or alike

    for path, records in _by_fate(of_type(objects, ObjectType.BUILD_CACHE), protected, idle_since).items():
        shared = frozenset(
            layer for record in records if record.is_in_an_image for layer in layers_like(record)
        )
        size = _bytes(shared) + sum(record.size for record in records if not record.is_in_an_image)
        yield Candidate(path, tuple(records), max(record.last_used or 0 for record in records), size, shared)


def _by_fate(
    records: Sequence[EngineObject], protected: Collection[str], idle_since: float
) -> dict[str, list[EngineObject]]:
    """Group the records under their items' paths. BuildKit keeps a record until its children have gone."""
    by_id = {record.id: record for record in records}
    order = TopologicalSorter({record.id: record.parents for record in records}).static_order()
    children_first = [by_id[key] for key in order if key in by_id][::-1]
    # Records move from row to row as they age, so a protection of one row has to cover them all.
    if whole := next((path for path in _CACHE_PATHS if path in protected), None):
        return {whole: children_first} if records else {}

    def rank(path: str) -> int:
        return _CACHE_PATHS.index(path) if path in _CACHE_PATHS else len(_CACHE_PATHS)

    groups, inherited = defaultdict[str, list[EngineObject]](list), defaultdict[str, list[str]](list)
    for each in children_first:
        own = _IN_USE if each.user else _RECENT if (each.last_used or 0) > idle_since else _IDLE
        path = max(each.path if each.path in protected else own, *inherited[each.id], _IDLE, key=rank)
        groups[path].append(each)
        for parent in each.parents:
            inherited[parent].append(path)
    return groups
