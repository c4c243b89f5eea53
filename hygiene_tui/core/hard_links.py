"""The files that several folders share through hard links, so that each counts once in a sum."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from hygiene_tui.core.facts.usage import BIG_LINKED_FILE


class Holder(Protocol):
    """A `MeasuredPath`, or an `Item`."""

    @property
    def path(self) -> str: ...
    @property
    def identity(self) -> tuple[int, int]: ...
    @property
    def hard_links(self) -> bytes: ...


@dataclass(frozen=True, slots=True, eq=False)
class SharedFiles:
    """Files whose links lie in the same holders. They are freed once every link has gone."""

    size: int
    links: int  # of each file, in all
    held_by: tuple[tuple[str, int], ...]  # a holder's path, and how many of the links it holds
    are_big: bool


def _records(hard_links: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Return each file's inode, bytes, links here and links in all."""
    numbers = iter(array("Q", hard_links))
    return zip(numbers, numbers, numbers, numbers, strict=True)


def shared_files(holders: Iterable[Holder]) -> list[SharedFiles]:
    """The first answer takes a step for each file, so ask about many subsets with the same holders."""
    return _grouped(frozenset((it.path, it.identity[0], it.hard_links) for it in holders if it.hard_links))


@lru_cache(maxsize=8)
def _grouped(holders: frozenset[tuple[str, int, bytes]]) -> list[SharedFiles]:
    held: dict[tuple[int, int, int, int], tuple[tuple[str, int], ...]] = {}
    for path, device, hard_links in holders:
        for inode, size, here, links in _records(hard_links):
            key = (inode, size, links, device)
            held[key] = (*held.get(key, ()), (path, here))
    sizes = Counter[tuple[int, tuple[tuple[str, int], ...], bool]]()
    for (_, size, links, _), held_by in held.items():
        sizes[links, held_by, size >= BIG_LINKED_FILE] += size
    return [SharedFiles(size, *alike) for alike, size in sizes.items()]
