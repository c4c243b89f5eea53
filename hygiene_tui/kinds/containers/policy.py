"""Judge an engine's images, build cache and volumes."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.facts.containers import EngineContents, EngineObject, Layer, ObjectType, repository_of
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.kinds.containers.candidates import Candidate, candidates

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


def judge_engine(unit: IndexedUnit, facts: EngineFacts) -> list[Item]:
    objects, idle_since = facts.contents.objects, unit.world.now - unit.config.container_limit()
    found = candidates(objects, facts.last_seen_in_use, unit.world.records.protected, idle_since)
    holders = Counter(layer for each in found for layer in each.layers)
    return [_item(unit, facts, each, holders) for each in found]


def _item(unit: IndexedUnit, facts: EngineFacts, it: Candidate, holders: Mapping[Layer, int]) -> Item:
    first, limit, idle = it.objects[0], unit.config.container_limit(), unit.world.now - it.newest
    way_back = _way_back(first)
    # A shared layer is like a file with a hard link in each holder: it is freed with the last.
    shared = sorted((layer.key, layer.size, 1, holders[layer]) for layer in it.layers if holders[layer] > 1)
    return Item(
        path=it.path,
        kind=KIND,
        shape=Shape.STORE,
        rule=first.type.replace("-", " "),
        scan_unit=unit.scan_unit,
        disk=facts.disk,
        stored_in=facts.folder,
        frees_late=facts.contents.is_in_a_vm,
        way_back=way_back,
        objections=tuple(_objections(unit, facts, it)),
        why_it_may_go=f"idle {words.span(idle)}, past the {words.span(limit)} limit",
        size=it.size,
        linked=sum(size for _, size, _, _ in shared),
        hard_links=array("Q", (number for layer in shared for number in layer)).tobytes(),
        newest=it.newest,
        expires=it.newest + limit,
        loss=Loss.CACHE if way_back else None,
        row_group="build cache"
        if first.type is ObjectType.BUILD_CACHE
        else "",  # for records protected singly
        names=first.names,
        members=tuple(each.id for each in it.objects),
        depth=it.depth,
    )


def _objections(unit: IndexedUnit, facts: EngineFacts, it: Candidate) -> Iterator[Objection]:
    first, records = it.objects[0], unit.world.records
    limit, idle = unit.config.container_limit(), unit.world.now - it.newest
    if first.type is ObjectType.VOLUME:
        yield from _volume_objections(first, facts)
    elif user := next((each.user for each in it.objects if each.user), ""):
        yield keep(Code.IN_USE, f"used by {user}")
    if records.error:
        yield keep(Code.PROBE_FAILED, records.error)
    if it.path in records.protected:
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
    project = volume.project and f"the Compose project {volume.project}"
    if folder := facts.project_folders.get(volume.project):
        project += f", whose folder {folder} is gone" if folder in facts.gone_folders else f" in {folder}"
    advice = "a volume holds data, so only you remove it"
    command = words.command(("docker", "volume", "rm", volume.id))
    if volume.user:
        yield keep(Code.IN_USE, f"used by {volume.user}" + (project and f", for {project}"))
        yield keep(Code.VOLUME, f"{advice}, after its containers: {command}")
    else:
        origin = f"left by {project}" if project else "no container uses it"
        yield keep(Code.VOLUME, f"{origin}; {advice}: {command}")


def _way_back(each: EngineObject) -> str | None:
    if each.type is ObjectType.BUILD_CACHE:
        return "the next build makes it again"
    proven = (name for name in each.names if _can_be_pulled(name, each))
    return " && ".join(words.command(("docker", "pull", name)) for name in proven) or None


def _can_be_pulled(name: str, image: EngineObject) -> bool:
    """Whether it names one of the image's sources. A registry on this machine may be scratch itself."""
    remote = {_short_name(source) for source in image.sources if not _ON_THIS_MACHINE.match(source)}
    return _short_name(repository_of(name)) in remote


def _short_name(repository: str) -> str:
    return repository.removeprefix("docker.io/").removeprefix("library/")
