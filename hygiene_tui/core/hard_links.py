"""The files that several folders share through hard links, so that each counts once in a sum.

A listing holds four numbers for each file with a link elsewhere: its inode, its bytes, its links here, and
its links in all. It is in the order of the inodes. So installs of one lockfile have equal listings, and work
that takes a step for each file is done once for them all.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import NamedTuple, Protocol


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


class Linked(NamedTuple):
    """The hard-linked files of a folder."""

    listing: bytes = b""
    size: int = 0  # of the listed files
    own: int = 0  # bytes in the files that have all their links here


def linked(files: Sequence[tuple[int, int, int]]) -> Linked:
    """Return the sum of these names, each given as its inode, its bytes and its link count."""
    return _listed((inode, size, here, links) for (inode, size, links), here in Counter(files).items())


def together(parts: Sequence[Linked]) -> Linked:
    listed, own = [part for part in parts if part.listing], sum(part.own for part in parts)
    whole = (
        _merged(tuple(sorted(it.listing for it in listed))) if listed[1:] else next(iter(listed), Linked())
    )
    return whole._replace(own=own + (whole.own if listed[1:] else 0))


@lru_cache(maxsize=32)
def _merged(listings: tuple[bytes, ...]) -> Linked:
    copies = Counter(listings).items()
    return _listed(
        (inode, size, here * times, links)
        for it, times in copies
        for inode, size, here, links in _records(it)
    )


def _listed(records: Iterable[tuple[int, int, int, int]]) -> Linked:
    """Of an inode's records the first counts, but for its links here: a file may change during a walk."""
    by_inode: dict[int, tuple[int, int, int, int]] = {}
    for record in records:
        if (first := by_inode.setdefault(record[0], record)) is not record:
            by_inode[record[0]] = (first[0], first[1], first[2] + record[2], first[3])
    outside = array("Q", chain.from_iterable(sorted(it for it in by_inode.values() if it[2] < it[3])))
    size = sum(outside[1::4])
    return Linked(_interned(outside.tobytes()), size, sum(it[1] for it in by_inode.values()) - size)


@lru_cache(maxsize=128)
def _interned(listing: bytes) -> bytes:
    """Return an equal one that was seen lately, so that it is held and stored once."""
    return listing


def _records(listing: bytes) -> Iterator[tuple[int, int, int, int]]:
    numbers = iter(array("Q", listing))
    return zip(numbers, numbers, numbers, numbers, strict=True)


def shared_files(holders: Iterable[Holder]) -> list[SharedFiles]:
    """The first answer takes a step for each file, so ask about many subsets with the same holders."""
    paths: dict[tuple[int, bytes], dict[str, None]] = {}
    for holder in holders:
        if holder.hard_links:
            paths.setdefault((holder.identity[0], holder.hard_links), {})[holder.path] = None
    listings = tuple(sorted(paths))
    alike = [paths[listing] for listing in listings]
    return [
        SharedFiles(size, links, tuple((path, here) for at, here in held for path in alike[at]))
        for (links, held), size in _grouped(listings).items()
    ]


@lru_cache(maxsize=8)
def _grouped(
    listings: tuple[tuple[int, bytes], ...],
) -> dict[tuple[int, tuple[tuple[int, int], ...]], int]:
    """Return bytes by link count, and by the place of each listing with its links there."""
    held: dict[tuple[int, int, int, int], tuple[tuple[int, int], ...]] = {}
    for at, (device, listing) in enumerate(listings):
        for inode, size, here, links in _records(listing):
            key = (inode, size, links, device)
            held[key] = (*held.get(key, ()), (at, here))
    sizes = Counter[tuple[int, tuple[tuple[int, int], ...]]]()
    for (_, size, links, _), held_by in held.items():
        sizes[links, held_by] += size
    return sizes
