"""What a container engine holds."""

from dataclasses import dataclass
from enum import StrEnum


class ObjectType(StrEnum):
    IMAGE = "image"
    BUILD_CACHE = "build-cache"
    VOLUME = "volume"


@dataclass(frozen=True, slots=True)
class EngineObject:
    """One thing that the engine holds."""

    type: ObjectType
    id: str
    size: int
    names: tuple[str, ...] = ()
    user: str = ""  # what is using it
    last_used: float | None = None  # the engine does not know this for images
    sources: tuple[str, ...] = ()  # the repositories that an image is proven to have been in

    @property
    def path(self) -> str:
        return f"{self.type}:{self.id}"
