"""Small state files: when things last happened, the folders of Compose projects, and what the guard did."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hygiene_tui.store.json_files import JsonFile


def times_file(state: str, name: str) -> JsonFile[dict[str, float]]:
    """Return a file that maps names to the time at which each last happened."""
    return JsonFile(f"{state}/{name}.json", dict[str, float], key="times", empty={})


def compose_file(state: str) -> JsonFile[dict[str, str]]:
    """Return the file that maps each Compose project with a volume to its folder."""
    return JsonFile(f"{state}/compose.json", dict[str, str], key="folders", empty={})


@dataclass(frozen=True, slots=True)
class GuardedPath:
    """When the guard deleted one path, and who had made it."""

    times: tuple[float, ...] = ()
    maker: str = ""


@dataclass(frozen=True, slots=True)
class SnapshotHold:
    """Bytes that the guard deleted, and that a local snapshot kept from coming back."""

    mount: str
    size: int
    time: float
    purgeable: int  # the disk's, before the deletion
    snapshots: tuple[str, ...] | None  # those of that time; None if they could not be listed


@dataclass(frozen=True, slots=True)
class GuardLog:
    taken: Mapping[str, GuardedPath] = field(default_factory=dict)  # by path
    # Of the last time that it deleted anything:
    time: float = 0
    freed: int = 0
    items: int = 0
    refused: Mapping[str, float] = field(default_factory=dict)  # when each path was chosen and stayed
    held: tuple[SnapshotHold, ...] = ()


def guard_file(state: str) -> JsonFile[GuardLog]:
    return JsonFile(f"{state}/guard.json", GuardLog, empty=GuardLog())
