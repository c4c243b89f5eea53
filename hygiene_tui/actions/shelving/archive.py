"""Write and read a shelf's `files.tar.gz`, checking each member against its hash.

It is a plain archive that `tar` can open, with `files/NAME` and `staged/BLOB`.
"""

import errno
import gzip
import hashlib
import os
import stat
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.store import shelves
from hygiene_tui.store.shelves import ShelfContents

FILES, STAGED = "files/", "staged/"
_CHUNK = 2**20
_LEAVE_FREE = 2 * _CHUNK  # saving must not be what fills a disk
_DESCRIPTIONS = 2**14  # the blocks of a shelf's folder and its two lists


class ArchiveWriter:
    def __init__(self, packed: gzip.GzipFile, fd: int) -> None:
        self._packed, self._fd = packed, fd
        self._written_since_check = 0

    def add(self, name: str, size: int, pieces: Iterable[bytes], info: os.stat_result | None = None) -> str:
        """Add a file and return its SHA-256. Raises OSError, and HygieneError if its size was another."""
        member = tarfile.TarInfo(name)
        member.size = size
        member.mode = stat.S_IMODE(info.st_mode) if info else 0o600
        member.mtime = int(info.st_mtime) if info else 0
        self._write(member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape"))
        digest, left = hashlib.sha256(), size
        for piece in pieces:
            left -= len(piece)
            if left < 0:
                break
            digest.update(piece)
            self._write(piece)
        if left:
            raise HygieneError(f"{name.partition('/')[2]} changed while it was being saved")
        self._write(bytes(-size % tarfile.BLOCKSIZE))
        return digest.hexdigest()

    def _write(self, data: bytes) -> None:
        self._packed.write(data)
        self._written_since_check += len(data)
        if self._written_since_check >= _CHUNK:
            self._written_since_check = 0
            if _room(self._fd) < _LEAVE_FREE:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def missing_room(size: int, place: str) -> int:
    """Return the bytes that the disk of `place` lacks for a shelf of files of that size, uncompressed."""
    overhead = _LEAVE_FREE if size >= _CHUNK else _DESCRIPTIONS
    return size + overhead - _room(place)


def _room(place: int | str) -> int:
    disk = os.statvfs(place)
    # Root may use the reserved blocks, and a full disk is when it needs them.
    return (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize


@contextmanager
def writing(path: str) -> Iterator[ArchiveWriter]:
    """Make a private archive, without syncing it. Raises OSError."""
    with shelves.create(path) as file, gzip.GzipFile("", "wb", 1, file) as packed:
        yield ArchiveWriter(packed, file.fileno())
        packed.write(bytes(2 * tarfile.BLOCKSIZE))


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, _CHUNK), b"")


def blob_digest(like: str, size: int) -> "hashlib._Hash":
    """Return a hash that ends as git's id of the content, of the same kind as the id `like`."""
    return hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % size)


def members(path: str, contents: ShelfContents) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Yield each member's name and pieces, which must all be taken.

    Raises HygieneError for a member that is missing, unexpected, or not what `contents` says.
    """
    expected = {FILES + entry.name: entry.sha256 for entry in contents.entries if entry.sha256}
    expected |= {STAGED + blob: blob for blob in contents.staged}
    with _damage_reported(path), tarfile.open(path, "r:gz", encoding="utf-8") as archive:
        for member in archive:
            wanted = expected.pop(member.name)
            file = archive.extractfile(member) if member.isreg() else None
            if file is None:
                raise tarfile.TarError
            yield member.name, _checked(path, member, file, wanted)
        if expected:
            raise tarfile.TarError


def _checked(path: str, member: tarfile.TarInfo, file: IO[bytes], wanted: str) -> Iterator[bytes]:
    digest = blob_digest(wanted, member.size) if member.name.startswith(STAGED) else hashlib.sha256()
    with _damage_reported(path):
        for piece in pieces_of(file):
            digest.update(piece)
            yield piece
        if digest.hexdigest() != wanted:
            raise tarfile.TarError


@contextmanager
def _damage_reported(path: str) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, KeyError):
        raise HygieneError(f"{path} does not read back as it was written") from None
