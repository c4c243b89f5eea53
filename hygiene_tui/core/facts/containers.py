"""What a container engine holds, as values: its images with their layers, build cache and volumes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class ObjectType(StrEnum):
    IMAGE = "image"
    BUILD_CACHE = "build-cache"
    VOLUME = "volume"


@dataclass(frozen=True, slots=True)
class Layer:
    key: int  # the same in every image that shares it
    size: int
    created: int = field(compare=False)


@dataclass(frozen=True, slots=True)
class EngineObject:
    """One thing that the engine holds."""

    type: ObjectType
    id: str
    size: int
    names: tuple[str, ...] = ()  # an image's tags, and the digests that it was pulled by
    user: str = ""  # what is using it
    last_used: float | None = None  # the engine knows this only for build cache
    created: int = 0  # of build cache
    sources: tuple[str, ...] = ()  # the repositories that an image is proven to have been in
    parents: tuple[str, ...] = ()  # the ids of what it was built on, which cannot go before it
    layers: tuple[Layer, ...] = ()  # of an image
    may_hold_work: bool = False  # a nameless image that no builder is known to have made
    is_in_an_image: bool = False  # build cache whose bytes are an image's layer
    project: str = ""  # the Compose project that made a volume

    @property
    def path(self) -> str:
        return f"{self.type}:{self.id}"


@dataclass(frozen=True, slots=True)
class EngineContents:
    objects: tuple[EngineObject, ...]
    project_folders: Mapping[str, str]  # of the Compose projects that have a container
    storage: str  # the folder with its data; empty unless that is on this machine
    is_local: bool  # it was reached through a socket here

    @property
    def is_in_a_vm(self) -> bool:
        return self.is_local and not self.storage


def repository_of(name: str) -> str:
    """Return the repository that a tag or a digest names."""
    return name.partition("@")[0] if "@" in name else name.rpartition(":")[0]
