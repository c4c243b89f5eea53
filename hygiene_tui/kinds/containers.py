"""A container engine's images, build cache and volumes as a kind.

No folder is walked for them: `system/container_engine.py` asks the engine. A volume is never removed.
"""

import os
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.facts.containers import EngineContents, EngineObject, Layer, ObjectType, repository_of
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit
from hygiene_tui.core.item import ContainerDetails, DisplayHints, Footprint, Item, ItemType
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Origin, Root, RootKind
from hygiene_tui.core.steps import RemoveBuildCache, RemoveImage, Step
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.store.state_files import compose_file, times_file
from hygiene_tui.system import container_engine, host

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


_ROOT = Root("containers", RootKind.SERVICE, Origin.TOOL, preset="containers")
KIND = "containers"
_ON_THIS_MACHINE = re.compile(r"(?:(?:[\w.-]+\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])(?::\d+)?/")


@dataclass(frozen=True, slots=True)
class EngineFacts:
    contents: EngineContents
    last_seen_in_use: Mapping[str, float]
    folder: str  # that holds its data; empty when that is on another machine
    disk: str
    project_folders: Mapping[str, str]  # where each Compose project was last seen
    gone_folders: frozenset[str]  # those of them that no longer exist


class Containers(Kind[EngineFacts]):
    name = KIND

    def roots(
        self, places: Places, config: Config, discovers: bool, age_limit: AgeLimit = AS_CONFIGURED
    ) -> Iterable[Root]:
        return [_ROOT] if config.containers else []

    def read(self, request: ReadRequest) -> EngineFacts | None:
        if request.walked.scan_unit.root != _ROOT:
            return None
        # Sizing is slow, and says nothing about whether an image may go.
        only_an_image = (request.only or "").startswith(f"{ObjectType.IMAGE}:")
        contents = container_engine.read_contents(sizes=not only_an_image)
        seen = times_file(request.places.state, "images").try_update(
            lambda before: last_seen_in_use(contents.objects, before, request.now)
        )
        # Docker Desktop, OrbStack and Colima keep their machine's disk in a file in the home folder.
        folder = request.places.home if contents.is_in_a_vm else contents.storage
        disk = request.mounts.filesystem(folder).path if folder else ""
        projects = {} if request.only else _project_folders(contents, request.places.state)
        gone = [path for path in projects.values() if contents.is_local and _is_gone(path)]
        return EngineFacts(contents, seen, folder, disk, projects, frozenset(gone))

    def judge(self, unit: IndexedUnit, own: EngineFacts | None, earlier: Sequence[Item]) -> Iterable[Item]:
        return _judge_engine(unit, own) if own else ()

    def steps(self, item: Item) -> Sequence[Step]:
        object_type = item.path.partition(":")[0]
        if object_type == ObjectType.IMAGE:
            return [RemoveImage(item.container.tags or item.members[:1], item.members[1:])]
        if object_type == ObjectType.BUILD_CACHE:
            return [RemoveBuildCache(item.members)]
        raise ValueError(f"a {object_type} is never removed")

    def describe(self, item: Item) -> Iterator[tuple[str, str]]:
        if item.container.tags:
            yield "Tags", ", ".join(item.container.tags)
        if item.path.startswith(ObjectType.BUILD_CACHE):
            yield "Holds", words.count(len(item.members), "record")
        elif steps := item.members[1:]:
            yield "With it", words.count(len(steps), "untagged parent")
        if item.container.is_in_a_vm:
            yield "Disk", "in a virtual machine, whose file shrinks a little after a deletion"


def _project_folders(contents: EngineContents, state: str) -> dict[str, str]:
    """Return the folder of each Compose project that has a volume, where it is known.

    Only a container names the folder, and `docker compose down` removes those, so it is remembered.
    """
    wanted = {volume.project for volume in contents.objects if volume.project}

    def updated(before: dict[str, str]) -> dict[str, str]:
        return {name: path for name, path in {**before, **contents.project_folders}.items() if name in wanted}

    return compose_file(state).try_update(updated)


def _is_gone(folder: str) -> bool:
    """False also when that cannot be told, as for a Windows path or a hung mount."""
    try:
        host.call_with_timeout(partial(os.lstat, folder), folder)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError) and os.path.isabs(folder)
    return False


# Verdicts


def _judge_engine(unit: IndexedUnit, facts: EngineFacts) -> list[Item]:
    idle_since = unit.world.now - unit.idle_limits.for_containers()
    found = candidates(
        facts.contents.objects, facts.last_seen_in_use, unit.world.records.protected, idle_since
    )
    holders = Counter(layer for candidate in found for layer in candidate.layers)
    return [_item(unit, facts, candidate, holders) for candidate in found]


def _item(unit: IndexedUnit, facts: EngineFacts, candidate: Candidate, holders: Mapping[Layer, int]) -> Item:
    first = candidate.objects[0]
    limit = unit.idle_limits.for_containers()
    idle = unit.world.now - candidate.newest
    way_back = _way_back(first)
    # A shared layer is like a file with a hard link in each holder: it is freed with the last.
    shared = sorted(
        (layer.key, layer.size, 1, holders[layer]) for layer in candidate.layers if holders[layer] > 1
    )
    return Item(
        path=candidate.path,
        kind=KIND,
        item_type=ItemType.STORE,
        rule=first.type.replace("-", " "),
        scan_unit=unit.scan_unit,
        disk=facts.disk,
        way_back=way_back,
        objections=tuple(_objections(unit, facts, candidate)),
        why_it_may_go=f"idle {words.span(idle)}, past the {words.span(limit)} limit",
        size=candidate.size,
        newest=candidate.newest,
        expires=candidate.newest + limit,
        loss=Loss.CACHE if way_back else None,
        members=tuple(held.id for held in candidate.objects),
        depth=candidate.depth,
        container=ContainerDetails(
            data_folder=facts.folder, is_in_a_vm=facts.contents.is_in_a_vm, tags=first.names
        ),
        footprint=Footprint(
            linked=sum(size for _, size, _, _ in shared),
            hard_links=array("Q", (number for layer in shared for number in layer)).tobytes(),
        ),
        display=DisplayHints(row_group="build cache" if first.type is ObjectType.BUILD_CACHE else ""),
    )


def _objections(unit: IndexedUnit, facts: EngineFacts, candidate: Candidate) -> Iterator[Objection]:
    first, records = candidate.objects[0], unit.world.records
    limit, idle = unit.idle_limits.for_containers(), unit.world.now - candidate.newest
    if first.type is ObjectType.VOLUME:
        yield from _volume_objections(first, facts)
    elif user := next((held.user for held in candidate.objects if held.user), ""):
        yield keep(Code.IN_USE, f"used by {user}")
    if records.error:
        yield keep(Code.PROBE_FAILED, records.error)
    if candidate.path in records.protected:
        yield keep(Code.PROTECTED, "protected by you")
    if local := [name for name in first.names if not _can_be_pulled(name, first)]:
        yield review(Code.NOT_PULLABLE, f"nothing proves that {words.some(local)} can be pulled again")
    if first.may_hold_work:
        yield review(Code.NOT_BUILT, "no build is known to have made it: it may be a committed container")
    if idle < limit and first.type is not ObjectType.VOLUME:
        yield review(
            Code.TOO_YOUNG, f"known to be idle {words.span(idle)}, under the {words.span(limit)} limit"
        )


def _volume_objections(volume: EngineObject, facts: EngineFacts) -> Iterator[Objection]:
    project = f"the Compose project {volume.project}" if volume.project else ""
    if folder := facts.project_folders.get(volume.project):
        project += f", whose folder {folder} is gone" if folder in facts.gone_folders else f" in {folder}"
    advice = "a volume holds data, so only you remove it"
    command = words.command(("docker", "volume", "rm", volume.id))
    if volume.user:
        users = f"{volume.user}, for {project}" if project else volume.user
        yield keep(Code.IN_USE, f"used by {users}")
        yield keep(Code.VOLUME, f"{advice}, after its containers: {command}")
    else:
        origin = f"left by {project}" if project else "no container uses it"
        yield keep(Code.VOLUME, f"{origin}; {advice}: {command}")


def _way_back(held: EngineObject) -> str | None:
    if held.type is ObjectType.BUILD_CACHE:
        return "the next build makes it again"
    proven = (name for name in held.names if _can_be_pulled(name, held))
    return " && ".join(words.command(("docker", "pull", name)) for name in proven) or None


def _can_be_pulled(name: str, image: EngineObject) -> bool:
    """Whether it names one of the image's sources. A registry on this machine may be scratch itself."""
    remote = {_short_name(source) for source in image.sources if not _ON_THIS_MACHINE.match(source)}
    return _short_name(repository_of(name)) in remote


def _short_name(repository: str) -> str:
    return repository.removeprefix("docker.io/").removeprefix("library/")
