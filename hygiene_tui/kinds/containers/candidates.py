"""Group an engine's objects into what is removed in one piece, and find the layers that these share."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from hygiene_tui.core.facts.containers import EngineObject, Layer, ObjectType

_IDLE = f"{ObjectType.BUILD_CACHE}:idle"
_RECENT = f"{ObjectType.BUILD_CACHE}:recent"
_IN_USE = f"{ObjectType.BUILD_CACHE}:in-use"
# The items of the build cache. A record joins the item of one that rests on it, if that is later here.
_CACHE_PATHS = (_IDLE, _RECENT, _IN_USE)


@dataclass(frozen=True, slots=True)
class Candidate:
    """The objects that make one item: an image with its build steps, some build cache, or a volume."""

    path: str
    objects: tuple[EngineObject, ...]  # each before those that it was built on
    newest: float
    size: int
    layers: frozenset[Layer] = frozenset()  # the part of `size` that others may hold too
    depth: int = 0  # how many images it was built on


def of_type(objects: Iterable[EngineObject], wanted: ObjectType) -> list[EngineObject]:
    return [held for held in objects if held.type is wanted]


def held_bytes(objects: Sequence[EngineObject]) -> int:
    """Return the bytes that the objects take together."""
    steps = _build_steps(objects)
    counted = (held for held in objects if not held.is_in_an_image and held.id not in steps)
    outside_layers = sum(held.size - _bytes(held.layers) for held in counted)
    return _bytes({layer for held in objects for layer in held.layers}) + outside_layers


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
    seen = {}
    for held in objects:
        if held.last_used is not None:  # the engine keeps that time itself
            continue
        if held.user:
            seen[held.path] = now
        elif held.path in before:
            seen[held.path] = before[held.path]
        elif held.id not in steps:
            seen[held.path] = now
    return seen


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
    images = {image.id: image for image in of_type(objects, ObjectType.IMAGE)}
    steps = _build_steps(objects)
    for image in images.values():
        if image.id in steps:
            continue
        ancestors = list(_ancestors(image, images))
        newest = seen[image.path]
        going = [image]
        for step in ancestors:
            is_held = step.user or step.may_hold_work or step.path in protected
            if step.id not in steps or is_held or seen.get(step.path, 0) > newest:
                break
            going.append(step)
        yield Candidate(image.path, tuple(going), newest, image.size, frozenset(image.layers), len(ancestors))


def _ancestors(image: EngineObject, images: Mapping[str, EngineObject]) -> Iterator[EngineObject]:
    while image.parents and image.parents[0] in images:
        image = images[image.parents[0]]
        yield image


def _build_cache(
    objects: Sequence[EngineObject], protected: Collection[str], idle_since: float
) -> Iterator[Candidate]:
    by_size = defaultdict[int, list[Layer]](list)
    for image in objects:
        for layer in image.layers:
            by_size[layer.size].append(layer)

    def layers_like(record: EngineObject) -> list[Layer]:
        """The engine does not say which layer a record is. One that was built here has the record's time."""
        alike = by_size[record.size]
        return [layer for layer in alike if layer.created == record.created] or alike

    groups = _group_records(of_type(objects, ObjectType.BUILD_CACHE), protected, idle_since)
    for path, records in groups.items():
        shared = frozenset(
            layer for record in records if record.is_in_an_image for layer in layers_like(record)
        )
        size = _bytes(shared) + sum(record.size for record in records if not record.is_in_an_image)
        yield Candidate(path, tuple(records), max(record.last_used or 0 for record in records), size, shared)


def _group_records(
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

    groups = defaultdict[str, list[EngineObject]](list)
    paths_of_children = defaultdict[str, list[str]](list)
    for record in children_first:
        if record.path in protected:
            own_path = record.path
        elif record.user:
            own_path = _IN_USE
        elif (record.last_used or 0) > idle_since:
            own_path = _RECENT
        else:
            own_path = _IDLE
        path = max([own_path, *paths_of_children[record.id]], key=rank)
        groups[path].append(record)
        for parent in record.parents:
            paths_of_children[parent].append(path)
    return groups
