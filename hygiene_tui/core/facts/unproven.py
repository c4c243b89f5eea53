"""The files of a folder that nothing proves to come back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from hygiene_tui.core.units import MB

SMALL_FILE = MB
ENTRY_BYTES = 512  # what a name takes in a shelf's archive, besides its content


class Valuable(StrEnum):
    """What a file's name or first bytes suggest. Each value is also the code of an objection."""

    UNEXPLAINED = "unexplained"  # it suggests that the whole folder is a person's
    DUMP = "dump"
    KEY = "secret"
    DATABASE = "database"  # or a tool's state
    PRECIOUS = "precious"  # a model, a data set, a notebook or results


class UnprovenFile(NamedTuple):
    size: int
    path: str
    mtime: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Unproven:
    size: int = 0
    count: int = 0
    small: int = 0  # of `size`, the bytes in files under SMALL_FILE
    strays: int = 0  # of `count`, those that are not their tool's own records
    largest: tuple[int, str] = (0, "")
    valuables: Mapping[Valuable, str] = field(default_factory=dict)  # the first example of each
    files: tuple[UnprovenFile, ...] = field(default=(), repr=False)  # only a recheck lists them

    @staticmethod
    def of(
        files: Iterable[UnprovenFile], valuables: Mapping[Valuable, str], listed: bool, records: int = 0
    ) -> "Unproven":
        every = tuple(files)
        return Unproven(
            size=sum(each.size for each in every),
            count=len(every),
            strays=len(every) - records,
            small=sum(each.size for each in every if each.size < SMALL_FILE),
            largest=max(every)[:2] if every else (0, ""),
            valuables=valuables,
            files=every if listed else (),
        )


ALL_PROVEN = Unproven()


def together(parts: Iterable[Unproven]) -> Unproven:
    """Return the sum. It does not depend on the order of the parts."""
    every = list(parts)
    if len(every) < 2:
        return every[0] if every else ALL_PROVEN
    examples = sorted((pair for each in every for pair in each.valuables.items()), reverse=True)
    return Unproven(
        size=sum(each.size for each in every),
        count=sum(each.count for each in every),
        strays=sum(each.strays for each in every),
        small=sum(each.small for each in every),
        largest=max(each.largest for each in every),
        valuables=dict(examples),
        files=tuple(file for each in every for file in each.files),
    )
