"""A filesystem's free space: its df reading, its thresholds and level, its trend, and what writes to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from hygiene_tui.core.facts.usage import Category
from hygiene_tui.core.units import DAY, GB, HOUR, MB, MINUTE

LOW = 100 * GB
CRITICAL = 50 * GB
SMALL_DISK = 200 * GB

HISTORY = 90 * DAY  # for which samples and scans are kept

Sample = tuple[float, int]  # a time, and bytes


class Level(StrEnum):
    OK = "ok"
    LOW = "low"
    CRITICAL = "critical"

    @property
    def severity(self) -> int:
        return list(Level).index(self)


@dataclass(frozen=True, slots=True)
class DfReading:
    """One reading of a filesystem, as `df` gives it."""

    mount: str
    fstype: str
    total: int
    used: int
    free: int
    inodes: int = 0
    free_inodes: int = 0
    is_windows_drive: bool = False
    purgeable: int | None = 0  # of `used`: what macOS removes when it needs room. None if it did not say
    label: str = ""  # shown in place of the mount point


@dataclass(frozen=True, slots=True)
class Volume:
    """A filesystem's `DfReading`, with its thresholds, its trend and what the scan found on it."""

    usage: DfReading
    low: int
    critical: int
    scaled: bool = False  # the thresholds are fractions of a small disk
    rate: float | None = None  # change of free bytes per second, when the samples agree on one
    samples: tuple[Sample, ...] = ()
    in_roots: int | None = None
    ready: int = 0  # bytes that the `purge` items free
    can_go: int = 0  # bytes that a bulk selection frees
    lossless: int = 0  # those of them with nothing lost
    categories: tuple[tuple[Category, int], ...] = ()  # the bytes of the roots and of containers

    @property
    def mount(self) -> str:
        return self.usage.mount

    @property
    def free(self) -> int:
        """The room to write in. `usage.free` is df's figure, which leaves out what is purgeable."""
        return self.usage.free + (self.usage.purgeable or 0)

    @property
    def in_memory(self) -> bool:
        return self.usage.fstype in ("tmpfs", "ramfs", "devtmpfs")

    @property
    def out_of_inodes(self) -> bool:
        return self.usage.free_inodes < self.least_inodes

    @property
    def least_inodes(self) -> int:
        return min(math.ceil(self.usage.inodes / 100), 100_000)

    @property
    def level(self) -> Level:
        if self.free < self.critical or self.out_of_inodes:
            return Level.CRITICAL
        return Level.LOW if self.free < self.low else Level.OK

    @property
    def outside_roots(self) -> int | None:
        return None if self.in_roots is None else max(0, self.usage.used - self.in_roots)

    @property
    def name(self) -> str:
        return self.usage.label or self.mount

    def seconds_until(self, floor: int) -> float | None:
        if self.rate is None or self.rate >= 0 or self.free <= floor:
            return None
        seconds = (self.free - floor) / -self.rate
        return seconds if seconds < 30 * DAY else None


@dataclass(frozen=True, slots=True)
class HeldOpen:
    """A deleted file whose space stays taken until its process closes it."""

    path: str
    size: int
    pid: int
    name: str
    mount: str = ""  # of its filesystem


@dataclass(frozen=True, slots=True)
class Writer:
    """A growing file. The pid is None when no process was caught holding it."""

    path: str
    size: int
    rate: float
    pid: int | None = None
    name: str = ""
    deleted: bool = False


@dataclass(frozen=True, slots=True)
class StoppedWriter:
    """A big file that was seen growing, and no longer is."""

    path: str
    size: int
    last_grew: float
    name: str  # of the process


def with_thresholds(usage: DfReading, low: int | None, critical: int | None) -> Volume:
    """Return the volume with its thresholds. Given ones hold, and a default never puts critical above low."""
    small = usage.total < SMALL_DISK
    usual_low, usual_critical = (usage.total // 2, usage.total // 4) if small else (LOW, CRITICAL)
    scaled = small and (low is None or critical is None)
    if low is None:
        low = max(usual_low, critical or 0)
    if critical is None:
        critical = usual_critical if usual_critical <= low else low // 2
    return Volume(usage, low, critical, scaled)


def worst_first(volumes: Sequence[Volume]) -> list[Volume]:
    return sorted(volumes, key=lambda volume: (-volume.level.severity, volume.free / max(1, volume.low)))


def trend(samples: Sequence[Sample]) -> float | None:
    """Return bytes per second over the shortest recent window that shows a steady change, else None."""
    for window in (15, 2 * MINUTE, 20 * MINUTE, 3 * HOUR, DAY):
        recent = [sample for sample in samples if 0 <= samples[-1][0] - sample[0] <= window]
        if len(recent) < 3 or recent[-1][0] - recent[0][0] < window / 4:
            continue
        slope = _steady_slope(recent)
        # A window with enough samples has the last word: an older fall has since stopped.
        if slope is not None or window > 15:
            return slope
    return None


def _steady_slope(samples: Sequence[Sample]) -> float | None:
    """Return bytes per second if both halves move the same way. One jump, such as a purge, gives None."""
    (start, first), (_, middle), (end, last) = samples[0], samples[len(samples) // 2], samples[-1]
    change = last - first
    if abs(change) < 5 * MB or min((middle - first) / change, (last - middle) / change) < 0.15:
        return None
    biggest_rise = max(later[1] - earlier[1] for earlier, later in pairwise(samples))
    if 0 < change < 3 * biggest_rise:  # a few deletions in a row are no trend either
        return None
    return change / (end - start)


def thinned(samples: Sequence[Sample], now: float, per_age: int = 12, keep: float = HISTORY) -> list[Sample]:
    """Return fewer samples, dense near now and sparse long ago. Three months fit in about two hundred."""
    kept: list[Sample] = []
    for sample in samples:
        age = now - sample[0]
        if 0 <= age <= keep and (not kept or sample[0] - kept[-1][0] >= age / per_age):
            kept.append(sample)
    return kept
