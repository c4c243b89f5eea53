"""A container engine's images, build cache and volumes as a kind."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.facts.containers import EngineContents, ObjectType
from hygiene_tui.core.item import Item
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Origin, Root, RootKind
from hygiene_tui.core.steps import RemoveBuildCache, RemoveImage, Step
from hygiene_tui.kinds.containers.candidates import last_seen_in_use
from hygiene_tui.kinds.containers.policy import KIND, EngineFacts, judge_engine
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.store.times import compose_file, times_file
from hygiene_tui.system import container_engine, host

_ROOT = Root("containers", RootKind.SERVICE, Origin.TOOL, preset="containers")


class Containers(Kind[EngineFacts]):
    name = KIND

    def roots(self, places: Places, config: Config, discovers: bool) -> Iterable[Root]:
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
        gone = filter(_is_gone, projects.values() if contents.is_local else ())
        return EngineFacts(contents, seen, folder, disk, projects, frozenset(gone))

    def judge(self, unit: IndexedUnit, own: EngineFacts | None, earlier: Sequence[Item]) -> Iterable[Item]:
        return judge_engine(unit, own) if own else ()

    def steps(self, item: Item) -> Sequence[Step]:
        object_type = item.path.partition(":")[0]
        if object_type == ObjectType.IMAGE:
            return [RemoveImage(item.names or item.members[:1], item.members[1:])]
        if object_type == ObjectType.BUILD_CACHE:
            return [RemoveBuildCache(item.members)]
        raise ValueError(f"a {object_type} is never removed")

    def describe(self, item: Item) -> Iterator[tuple[str, str]]:
        if item.names:
            yield "Tags", ", ".join(item.names)
        if item.path.startswith(ObjectType.BUILD_CACHE):
            yield "Holds", words.count(len(item.members), "record")
        elif steps := item.members[1:]:
            yield "With it", words.count(len(steps), "untagged parent")
        if item.frees_late:
            yield "Disk", "in a virtual machine, whose file shrinks a little after a deletion"


def _project_folders(contents: EngineContents, state: str) -> dict[str, str]:
    """Return the folder of each Compose project that has a volume, where it is known.

    Only a container names the folder, and `docker compose down` removes those, so it is remembered.
    """
    wanted = {each.project for each in contents.objects if each.project}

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
