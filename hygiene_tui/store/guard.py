"""What the guard deleted in the last day and who made it, what it was refused, and what snapshots hold."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from hygiene_tui.store.files import JsonFile


@dataclass(frozen=True, slots=True)
class Taken:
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
    def decode(data: dict[str, Any]) -> GuardLog:
        taken = {
            str(path): Taken(tuple(map(float, it["times"])), str(it["maker"]))
            for path, it in data.get("taken", {}).items()
        }
        return GuardLog(
            taken,
            float(data.get("time", 0)),
            int(data.get("freed", 0)),
            int(data.get("items", 0)),
            {str(path): float(time) for path, time in data.get("refused", {}).items()},
            tuple(map(_held, data.get("held", ()))),
        )

    return JsonFile(f"{state}/guard.json", decode, asdict)


def _held(data: dict[str, Any]) -> Held:
    snapshots = None if data["snapshots"] is None else tuple(map(str, data["snapshots"]))
    return Held(str(data["mount"]), int(data["size"]), float(data["time"]), int(data["purgeable"]), snapshots)
