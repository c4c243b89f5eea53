"""A container engine's images, build cache and volumes as a kind. No folder is walked for them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hygiene_tui.core.config.values import Config, Origin, Places, Root, RootKind
from hygiene_tui.core.facts.containers import EngineObject, ObjectType
from hygiene_tui.core.item import Item
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.steps import RemoveBuildCache, RemoveImage, Step
from hygiene_tui.kinds.containers import policy
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.store.history import times_file

_ROOT = Root("containers", RootKind.SERVICE, Origin.TOOL, preset="containers")


@dataclass(frozen=True, slots=True)
class EngineFacts:
    objects: Sequence[EngineObject]
    last_seen_in_use: Mapping[str, float]
    disk: str  # empty when its storage is not on this machine


class Containers(Kind[EngineFacts]):
    name = policy.KIND

    def roots(self, places: Places, config: Config, discovers: bool) -> Iterable[Root]:
        return [_ROOT] if config.containers else []

    def read(self, request: ReadRequest) -> EngineFacts | None:
        if request.walked.scan_unit.root != _ROOT:
            return None
        from hygiene_tui.system.containers import container_engine

        # Sizing volumes and build cache is slow, and says nothing about an image.
        only_an_image = (request.only or "").startswith(f"{ObjectType.IMAGE}:")
        objects = container_engine.read_objects(sizes=not only_an_image)
        seen = times_file(request.places.state, "images").try_update(
            lambda before: policy.last_seen_in_use(objects, before, request.now)
        )
        folder = container_engine.storage_folder()
        return EngineFacts(objects, seen, request.mounts.filesystem(folder).path if folder else "")

    def judge(self, unit: IndexedUnit, own: EngineFacts | None, earlier: Sequence[Item]) -> Iterable[Item]:
        if own:
            for each in own.objects:
                yield policy.judge_object(
                    unit, each, each.last_used or own.last_seen_in_use[each.path], own.disk
                )

    def steps(self, item: Item) -> Sequence[Step]:
        object_type, _, identifier = item.path.partition(":")
        if object_type == ObjectType.IMAGE:
            return [RemoveImage(name) for name in item.names or (identifier,)]
        if object_type == ObjectType.BUILD_CACHE:
            return [RemoveBuildCache(identifier)]
        raise ValueError(f"a {object_type} is never removed")

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        return [("Tags", ", ".join(item.names))]
