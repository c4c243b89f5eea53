"""The guard's memory: what it deleted in the last day, what it could not delete, and what snapshots hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hygiene_tui.store.json_files import JsonFile


@dataclass(frozen=True, slots=True)
class Taken:
    """When the guard deleted one path, and who had made it."""

    times: tuple[float, ...] = ()
    maker: str = ""


@dataclass(frozen=True, slots=True)
class Held:
    """Bytes that the guard deleted, and that a local snapshot kept from coming back."""

    mount: str
    size: int
    time: float
    purgeable: int  # the disk's, before the deletion
    snapshots: tuple[str, ...] | None  # those of that time; None if they could not be listed


@dataclass(frozen=True, slots=True)
class GuardLog:
    taken: Mapping[str, Taken] = field(default_factory=dict)  # by path
    # Of the last time that it deleted anything:
    time: float = 0
    freed: int = 0
    items: int = 0
    refused: Mapping[str, float] = field(default_factory=dict)  # when each path was chosen and stayed
    held: tuple[Held, ...] = ()


def guard_file(state: str) -> JsonFile[GuardLog]:
    return JsonFile(f"{state}/guard.json", GuardLog, empty=GuardLog())
