"""Free space and task sizes over time, and the last sizes seen. All of it is bounded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from typing import Any

from hygiene_tui.core.config.values import Root, RootKind
from hygiene_tui.core.facts.space import Sample, thinned
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.snapshot import Growth, Task
from hygiene_tui.core.units import DAY, HOUR
from hygiene_tui.store.files import JsonFile

MOST_TASKS = 500
_MOST_MOUNTS = 32

Series = Mapping[str, Sequence[Sample]]


@dataclass(frozen=True, slots=True)
class History:
    free: Series = field(default_factory=dict)
    sizes: Series = field(default_factory=dict)

    def with_free(self, now: float, free: Mapping[str, int]) -> "History":
        return History(_merged(self.free, _at(now, free), now, 12, _MOST_MOUNTS), self.sizes)

    def with_sizes(self, now: float, tasks: Iterable[Task]) -> "History":
        sizes = {task.path: task.size for task in tasks if not task.problem}
        return History(self.free, _merged(self.sizes, _at(now, sizes), now, 2, MOST_TASKS))

    def merged(self, other: "History", now: float) -> "History":
        """Return the samples of both, since another hygiene may have written after we read."""
        free = _merged(self.free, other.free, now, 12, _MOST_MOUNTS)
        return History(free, _merged(self.sizes, other.sizes, now, 2, MOST_TASKS))

    def growth(self, task: Task, now: float) -> Growth | None:
        """Return the change since the sample nearest an hour ago, if there is one within two days."""
        samples = [sample for sample in self.sizes.get(task.path, ()) if 1 <= now - sample[0] <= 2 * DAY]
        if not samples or task.problem:
            return None
        then, size = min(samples, key=lambda sample: abs(now - HOUR - sample[0]))
        return Growth(task.size - size, now - then) if task.size != size else None


def _at(now: float, values: Mapping[str, int]) -> Series:
    return {key: [(round(now - 0.05, 1), value)] for key, value in values.items()}


def _merged(old: Series, new: Series, now: float, per_age: int, most: int) -> Series:
    both = {**old, **{key: sorted({*old.get(key, ()), *samples}) for key, samples in new.items()}}
    # What was seen lately comes first, then what is big.
    ranked = nlargest(most, both, key=lambda key: (now - both[key][-1][0] < DAY, both[key][-1][1]))
    return {key: samples for key in ranked if (samples := thinned(both[key], now, per_age))}


def _series(data: Mapping[str, Any]) -> Series:
    return {
        key: [(float(when), int(value)) for when, value in samples]
        for key, samples in data.items()
        if samples
    }


def history_file(state: str) -> JsonFile[History]:
    return JsonFile(
        f"{state}/history.json",
        lambda data: History(_series(data.get("free", {})), _series(data.get("sizes", {}))),
        lambda history: {"free": history.free, "sizes": history.sizes},
    )


def last_seen_file(state: str) -> JsonFile[list[Task]]:
    """Return the file of last known task sizes, which the dashboard shows until its scan catches up."""

    def decode(data: dict[str, Any]) -> list[Task]:
        return [
            Task(
                path=str(path),
                scan_unit=ScanUnit(Root(str(root), RootKind(kind)), str(path)),
                size=int(size),
                scratch=int(scratch),
                files=0,
                newest=float(newest),
                owner=str(data.get("owners", {}).get(path, "")),
            )
            for path, root, kind, size, scratch, newest in data.get("tasks", ())
        ]

    def encode(tasks: list[Task]) -> dict[str, Any]:
        biggest = nlargest(
            MOST_TASKS, (task for task in tasks if not task.scan_unit.loose), key=lambda task: task.size
        )
        return {
            "tasks": [
                (it.path, it.scan_unit.root.path, it.scan_unit.root.kind, it.size, it.scratch, it.newest)
                for it in biggest
            ],
            "owners": {it.path: it.owner for it in biggest},
        }

    return JsonFile(f"{state}/sizes.json", decode, encode)


def times_file(state: str, name: str) -> JsonFile[dict[str, float]]:
    """Return a file that maps names to the time at which each last happened."""
    return JsonFile(
        f"{state}/{name}.json",
        lambda data: {key: float(when) for key, when in data.get("times", {}).items()},
        lambda times: {"times": times},
    )


def compose_file(state: str) -> JsonFile[dict[str, str]]:
    """Return the file that maps each Compose project with a volume to its folder."""
    return JsonFile(
        f"{state}/compose.json",
        lambda data: {name: str(folder) for name, folder in data.get("folders", {}).items()},
        lambda folders: {"folders": folders},
    )
