"""Measure how much space deleting some paths gives back, where files may share blocks or be compressed.

Linux says so through the FIEMAP ioctl, and macOS through APFS's clone attributes.
"""

import fcntl
import os
import stat
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hygiene_tui.core.facts.mounts import Mount
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.report import Estimate
from hygiene_tui.core.units import BLOCK
from hygiene_tui.system import host, macos
from hygiene_tui.system.descriptors import open_folder
from hygiene_tui.system.walk.slices import CHUNK, SLICE
from hygiene_tui.system.walk.workers import Workers

NEVER_SHARES = ("ext2", "ext3", "ext4", "tmpfs", "ramfs", "vfat", "exfat", "hfs")

_FIEMAP = 0xC020660B
_HEADER, _EXTENT = struct.Struct("=QQIIII"), struct.Struct("=QQQ16xI12x")
_AT_ONCE = 128  # extents in one answer
_FLUSH_FIRST = 0x1
_LAST, _ENCODED, _INLINE, _SHARED = 0x1, 0x8, 0x200, 0x2000

_Range = tuple[int, int]
_Todo = tuple[str, list[str] | None]  # a folder, and the names to read in it; None for all
_FOLDERS_PER_CALL = 200


@dataclass(slots=True)
class _Space:
    """The bytes of some files, by whether deleting them frees those."""

    own: int = 0  # certainly freed
    uncertain: int = 0  # compressed, inline, or held by a snapshot or by a clone that has changed since
    unknown: int = 0  # the filesystem does not say
    shared: list[_Range] = field(default_factory=list)  # on Linux: places on the disk
    clones: list[tuple[int, int, int]] = field(default_factory=list)  # on APFS: id, count, bytes

    def add(self, other: "_Space") -> None:
        self.own += other.own
        self.uncertain += other.uncertain
        self.unknown += other.unknown
        self.shared += other.shared
        self.clones += other.clones


_Link = tuple[int, int, int, _Space]  # one name of a hard-linked file: inode, link count, bytes, space
_Ask = Callable[[int, str, int], _Space]  # about a file: its open folder, its name, and its bytes


def measure(paths: Sequence[str], mount: Mount, workers: Workers, cancel: threading.Event | None) -> Estimate:
    """Return what deleting the paths, all on one filesystem, frees. Raises OSError if cancelled or hung."""
    stack: list[_Todo] = [(parent(path), [name_of(path)]) for path in paths]
    ask: _Ask | None = None
    if mount.fstype not in NEVER_SHARES:
        ask = _extents if host.LINUX else _clones
    whole, links_seen = _Space(), Counter[int]()
    linked: dict[int, _Link] = {}
    while stack:
        if cancel and cancel.is_set():
            raise InterruptedError("cancelled")
        space, links, unread = workers.call(_measure_slice, stack[-_FOLDERS_PER_CALL:], ask)
        stack[-_FOLDERS_PER_CALL:] = unread
        whole.add(space)
        for link in links:
            inode = link[0]
            links_seen[inode] += 1
            linked[inode] = link
    stays = 0
    for inode, count, size, space in linked.values():
        if links_seen[inode] >= count:
            whole.add(space)
        else:
            stays += size
    # A clone's blocks are freed only if every clone of it goes, and no snapshot holds them.
    chosen = Counter(whole.clones)
    last_copies = sum(size for (_, count, size), found in chosen.items() if found >= count)
    stays += sum(size for _, _, size in chosen) - last_copies
    if last_copies and macos.local_snapshots(mount.path) == ():
        whole.own += last_copies
    else:
        whole.uncertain += last_copies
    maybe = whole.uncertain + _union(whole.shared)
    return Estimate(
        low=whole.own,
        high=whole.own + maybe + whole.unknown,
        up_to=bool(whole.unknown),
        linked=stays,
        shared=maybe,
    )


def _measure_slice(stack: list[_Todo], ask: _Ask | None) -> tuple[_Space, list[_Link], list[_Todo]]:
    """Read for a short time, in a helper process. Return the sums, and what is still to be read."""
    deadline = time.monotonic() + SLICE
    total, links = _Space(), []
    while stack and time.monotonic() < deadline:
        for fd, name, info in _entries(stack):
            size = info.st_blocks * BLOCK
            space = ask(fd, name, size) if ask and size and stat.S_ISREG(info.st_mode) else _Space(size)
            if info.st_nlink > 1 and not stat.S_ISDIR(info.st_mode):
                links.append((info.st_ino, info.st_nlink, size, space))
            else:
                total.add(space)
    return total, links, stack


def _entries(stack: list[_Todo]) -> Iterator[tuple[int, str, os.stat_result]]:
    path, names = stack.pop()
    with suppress(OSError):
        fd = open_folder(path)
        try:
            device = os.fstat(fd).st_dev
            names = os.listdir(fd) if names is None else names
            stack += [(path, names[start : start + CHUNK]) for start in range(CHUNK, len(names), CHUNK)]
            for name in names[:CHUNK]:
                with suppress(OSError):
                    info = os.lstat(name, dir_fd=fd)
                    if stat.S_ISDIR(info.st_mode) and info.st_dev == device:
                        stack.append((join(path, name), None))
                    yield fd, name, info
        finally:
            os.close(fd)


def _clones(folder: int, name: str, size: int) -> _Space:
    found = macos.sharing(folder, name)
    if not found or found.private < 0:
        return _Space(unknown=size)
    if found.clones > 1 and not found.private:
        return _Space(clones=[(found.clone_id, found.clones, size)])
    own = min(size, found.private)
    return _Space(own, uncertain=size - own)


def _extents(folder: int, name: str, size: int) -> _Space:
    space = _Space()
    try:
        for physical, length, flags in _fiemap(folder, name):
            if flags & (_ENCODED | _INLINE):
                space.uncertain += size if flags & _INLINE else length
            elif flags & _SHARED:
                space.shared.append((physical, physical + length))
    except OSError:
        return _Space(unknown=size)
    space.own = max(0, size - space.uncertain - sum(end - start for start, end in space.shared))
    return space


def _fiemap(folder: int, name: str) -> Iterator[tuple[int, int, int]]:
    """Yield each extent of the file: its place on the disk, its length and its flags. Raises OSError."""
    fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        start = flags = 0
        while not flags & _LAST:
            buffer = bytearray(_HEADER.size + _AT_ONCE * _EXTENT.size)
            _HEADER.pack_into(buffer, 0, start, 2**63, _FLUSH_FIRST, 0, _AT_ONCE, 0)
            fcntl.ioctl(fd, _FIEMAP, buffer)
            count = _HEADER.unpack_from(buffer)[3]
            if not count:
                return
            for number in range(count):
                logical, physical, length, flags = _EXTENT.unpack_from(
                    buffer, _HEADER.size + number * _EXTENT.size
                )
                start = logical + length
                yield physical, length, flags
    finally:
        os.close(fd)


def _union(ranges: list[_Range]) -> int:
    """Return the bytes that lie in any of the ranges."""
    total = reached = 0
    for start, end in sorted(ranges):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
