"""A container engine's images, build cache and volumes as a kind. No folder is walked for them."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config, Origin, Places, Root, RootKind
from hygiene_tui.core.facts.containers import EngineObject, ObjectType
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import IN_USE, TOO_YOUNG, Objection, keep, review
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.steps import RemoveBuildCache, RemoveImage, Step
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.store.history import times_file

KIND = "containers"
_ON_THIS_MACHINE = re.compile(r"(?:(?:[\w.-]+\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])(?::\d+)?/")
_ROOT = Root("containers", RootKind.SERVICE, Origin.TOOL, preset="containers")


def can_be_pulled(tags: Iterable[str], sources: Iterable[str]) -> bool:
    """Whether a tag names one of the sources. A registry on this machine may be scratch itself."""
    remote = {_short_name(source) for source in sources if not _ON_THIS_MACHINE.match(source)}
    return any(_short_name(tag.rpartition(":")[0]) in remote for tag in tags)


def _short_name(repository: str) -> str:
    return repository.removeprefix("docker.io/").removeprefix("library/")


def last_seen_in_use(
    objects: list[EngineObject], before: Mapping[str, float], now: float
) -> dict[str, float]:
    """Return, by path, when each object was last seen in use, or else first seen.

    An image's creation time is no guide: an old one may have been pulled today.
    """
    return {
        each.path: now if each.user else before.get(each.path, now)
        for each in objects
        if each.last_used is None
    }


def judge_object(unit: IndexedUnit, each: EngineObject, newest: float, disk: str) -> Item:
    limit, idle, records = unit.config.container_limit(), unit.world.now - newest, unit.world.records
    pullable = can_be_pulled(each.names, each.sources)
    ways_back = {
        ObjectType.IMAGE: f"docker pull {shlex.quote(each.names[0])}" if pullable else None,
        ObjectType.BUILD_CACHE: "the next build makes it again",
    }

    def objections() -> Iterator[Objection]:
        if each.type is ObjectType.VOLUME:
            yield keep("volume", "volumes hold data, and are never removed")
        if records.error:
            yield keep("probe-failed", records.error)
        if each.path in records.protected:
            yield keep("protected", "protected by you")
        if each.user:
            yield keep(IN_USE, f"used by {each.user}")
        if each.names and not pullable:
            yield review("not-pullable", "tagged, and nothing proves that it can be pulled again")
        if idle < limit:
            yield review(
                TOO_YOUNG, f"known to be idle {words.span(idle)}, under the {words.span(limit)} limit"
            )

    return Item(
        path=each.path,
        kind=KIND,
        shape=Shape.STORE,
        rule=each.type.replace("-", " "),
        scan_unit=unit.scan_unit,
        disk=disk,
        way_back=ways_back.get(each.type),
        objections=tuple(objections()),
        why_it_may_go=f"idle {words.span(idle)}, past the {words.span(limit)} limit",
        size=each.size,
        newest=newest,
        expires=newest + limit,
        loss=Loss.CACHE if ways_back.get(each.type) else None,
        names=each.names,
        crowd="build cache" if each.type is ObjectType.BUILD_CACHE else "",
    )


@dataclass(frozen=True, slots=True)
class EngineFacts:
    objects: Sequence[EngineObject]
    last_seen_in_use: Mapping[str, float]
    disk: str  # empty when its storage is not on this machine


class Containers(Kind[EngineFacts]):
    name = KIND

    def roots(self, places: Places, config: Config, discovers: bool) -> Iterable[Root]:
        return [_ROOT] if config.containers else []

    def read(self, request: ReadRequest) -> EngineFacts | None:
        if request.walked.scan_unit.root != _ROOT:
            return None
        from hygiene_tui.system import container_engine

        # Sizing volumes and build cache is slow, and says nothing about an image.
        only_an_image = (request.only or "").startswith(f"{ObjectType.IMAGE}:")
        objects = container_engine.read_objects(sizes=not only_an_image)
        seen = times_file(request.places.state, "images").try_update(
            lambda before: last_seen_in_use(objects, before, request.now)
        )
        folder = container_engine.storage_folder()
        return EngineFacts(objects, seen, request.mounts.filesystem(folder).path if folder else "")

    def judge(self, unit: IndexedUnit, own: EngineFacts | None, earlier: Sequence[Item]) -> Iterable[Item]:
        if own:
            for each in own.objects:
                yield judge_object(unit, each, each.last_used or own.last_seen_in_use[each.path], own.disk)

    def steps(self, item: Item) -> Sequence[Step]:
        object_type, _, identifier = item.path.partition(":")
        if object_type == ObjectType.IMAGE:
            return [RemoveImage(name) for name in item.names or (identifier,)]
        if object_type == ObjectType.BUILD_CACHE:
            return [RemoveBuildCache(identifier)]
        raise ValueError(f"a {object_type} is never removed")

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        return [("Tags", ", ".join(item.names))]
