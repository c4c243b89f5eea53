"""What the guard deleted in the last day, and who made it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from hygiene_tui.store.files import JsonFile


@dataclass(frozen=True, slots=True)
class Taken:
    times: tuple[float, ...] = ()
    maker: str = ""


@dataclass(frozen=True, slots=True)
class GuardLog:
    taken: Mapping[str, Taken] = field(default_factory=dict)  # by path
    # Of the last time that it deleted anything:
    time: float = 0
    freed: int = 0
    items: int = 0


def guard_file(state: str) -> JsonFile[GuardLog]:
    def decode(data: dict[str, Any]) -> GuardLog:
        taken = {
            str(path): Taken(tuple(map(float, it["times"])), str(it["maker"]))
            for path, it in data.get("taken", {}).items()
        }
        return GuardLog(
            taken, float(data.get("time", 0)), int(data.get("freed", 0)), int(data.get("items", 0))
        )

    return JsonFile(f"{state}/guard.json", decode, asdict)
