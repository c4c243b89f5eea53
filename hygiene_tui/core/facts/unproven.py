"""The files in a folder that nothing proves to come back: their sizes, and what is known about each."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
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


class FileStatus(Enum):
    """What the proof found out about a file that it could not prove."""

    UNKNOWN = auto()  # nothing accounts for it
    EVIDENCE = auto()  # the same, and it is a small document, image or log outside any package
    RECORD = auto()  # the tool's own description of its work
    EDITED = auto()  # it differs from the package that was installed
    UNCHECKED = auto()  # its package has nothing to check it against
    LOCAL = auto()  # only a copy on this machine proves it, such as a wheel, which may change or go


class UnprovenFile(NamedTuple):
    size: int
    path: str
    mtime: float
    status: FileStatus = FileStatus.UNKNOWN


@dataclass(frozen=True, slots=True, kw_only=True)
class Unproven:
    sizes: Mapping[FileStatus, int] = field(default_factory=dict)
    small: int = 0  # the bytes in UNKNOWN files under SMALL_FILE
    largest: tuple[int, str] = (0, "")  # of the files outside the packages that a record lists
    valuables: Mapping[Valuable, str] = field(default_factory=dict)  # the first example of each
    files: tuple[UnprovenFile, ...] = field(default=(), repr=False)  # only a recheck lists them
    is_estimate: bool = False  # a recheck of another item passed over its packages

    @staticmethod
    def of(files: Iterable[UnprovenFile], valuables: Mapping[Valuable, str], listed: bool) -> "Unproven":
        """Sum up the files. They are kept in the result only if `listed`."""
        files = tuple(files)
        sizes = Counter[FileStatus]()
        for file in files:
            sizes[file.status] += file.size
        unknown = (file.size for file in files if file.status is FileStatus.UNKNOWN)
        return Unproven(
            sizes=dict(sizes),
            small=sum(size for size in unknown if size < SMALL_FILE),
            largest=max(
                ((file.size, file.path) for file in files if file.status in OUTSIDE_PACKAGES), default=(0, "")
            ),
            valuables=valuables,
            files=files if listed else (),
        )

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    @property
    def largest_path(self) -> str:
        return self.largest[1]

    def size_of(self, *statuses: FileStatus) -> int:
        return sum(self.sizes.get(status, 0) for status in statuses)

    def files_of(self, *statuses: FileStatus) -> list[UnprovenFile]:
        return [file for file in self.files if file.status in statuses]


# The files that are no part of an installed package.
OUTSIDE_PACKAGES = (FileStatus.UNKNOWN, FileStatus.EVIDENCE, FileStatus.RECORD)
ALL_PROVEN = Unproven()


def together(parts: Iterable[Unproven]) -> Unproven:
    """Return the sum. It does not depend on the order of the parts."""
    parts = list(parts)
    if not parts:
        return ALL_PROVEN
    if len(parts) == 1:
        return parts[0]
    sizes = Counter[FileStatus]()
    for part in parts:
        sizes.update(part.sizes)
    examples = sorted((pair for part in parts for pair in part.valuables.items()), reverse=True)
    return Unproven(
        sizes=dict(sizes),
        small=sum(part.small for part in parts),
        largest=max(part.largest for part in parts),
        valuables=dict(examples),
        files=tuple(file for part in parts for file in part.files),
        is_estimate=any(part.is_estimate for part in parts),
    )
