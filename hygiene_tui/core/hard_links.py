"""Record which hard-linked files a folder holds, and match those records between folders.

A listing packs four numbers for each file with a link elsewhere: its inode, its bytes, its links here, and
its links in all. It is sorted by inode, so installs of one lockfile have equal listings, and the caches here
do the work on each file once for them all. `core/ledger.py` makes the sums.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

_Record = tuple[int, int, int, int]  # inode, bytes, links here, links in all
_DeviceListing = tuple[int, bytes]
_LinksByListing = tuple[tuple[int, int], ...]  # the index of a listing, and the links that it holds


class Holder(NamedTuple):
    """A folder, or a container image, that holds links to shared files."""

    path: str
    device: int
    listing: bytes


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
    """Return the sum of several folders."""
    own = sum(part.own for part in parts)
    listed = [part for part in parts if part.listing]
    if not listed:
        return Linked(own=own)
    if len(listed) == 1:
        return listed[0]._replace(own=own)
    merged = _merged(tuple(sorted(part.listing for part in listed)))
    return merged._replace(own=own + merged.own)


@lru_cache(maxsize=32)
def _merged(listings: tuple[bytes, ...]) -> Linked:
    return _listed(
        (inode, size, here * copies, links)
        for listing, copies in Counter(listings).items()
        for inode, size, here, links in _records(listing)
    )


def _listed(records: Iterable[_Record]) -> Linked:
    """Add up each inode's links here. Its other figures are the first seen, as a file may be changing."""
    by_inode: dict[int, _Record] = {}
    for record in records:
        first = by_inode.setdefault(record[0], record)
        if first is not record:
            inode, size, here, links = first
            by_inode[inode] = (inode, size, here + record[2], links)
    listing, listed_size, own_size = array("Q"), 0, 0
    for record in sorted(by_inode.values()):
        _, size, here, links = record
        if here < links:
            listing.extend(record)
            listed_size += size
        else:
            own_size += size
    return Linked(_interned(listing.tobytes()), listed_size, own_size)


@lru_cache(maxsize=128)
def _interned(listing: bytes) -> bytes:
    """Return an equal listing that was seen lately, so that it is held and stored once."""
    return listing


def _records(listing: bytes) -> Iterator[_Record]:
    numbers = iter(array("Q", listing))
    return zip(numbers, numbers, numbers, numbers, strict=True)


def shared_files(holders: Iterable[Holder]) -> list[SharedFiles]:
    """Return the holders' hard-linked files, grouped by who holds them.

    The first call for a set of holders reads every record, and later ones are cached.
    """
    paths: dict[_DeviceListing, dict[str, None]] = {}
    for holder in holders:
        paths.setdefault((holder.device, holder.listing), {})[holder.path] = None
    listings = tuple(sorted(paths))
    paths_by_index = [paths[listing] for listing in listings]
    return [
        SharedFiles(
            size, links, tuple((path, here) for index, here in held for path in paths_by_index[index])
        )
        for (links, held), size in _grouped(listings).items()
    ]


@lru_cache(maxsize=8)
def _grouped(listings: tuple[_DeviceListing, ...]) -> dict[tuple[int, _LinksByListing], int]:
    """Return the bytes of the files that have the same link count, and the same links in each listing."""
    held: dict[tuple[int, int, int, int], _LinksByListing] = {}
    for index, (device, listing) in enumerate(listings):
        for inode, size, here, links in _records(listing):
            file = (inode, size, links, device)
            held[file] = (*held.get(file, ()), (index, here))
    sizes = Counter[tuple[int, _LinksByListing]]()
    for (_, size, links, _), held_by in held.items():
        sizes[links, held_by] += size
    return sizes
