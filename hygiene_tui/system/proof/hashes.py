"""Hash files and the members of archives, with a cache so that a purge reads each of them once."""

import hashlib
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO

_MOST_CACHED = 100_000  # hashes of each sort; that is about 20 MB
_CHUNK = 2**18
_READ, _USER = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, os.geteuid()
_NO_ACCESS_TIME = getattr(os, "O_NOATIME", 0)  # else reading a file writes its inode; only its owner may ask
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error)

_inode_cache: dict[tuple[object, ...], bytes] = {}
_archive_cache: dict[tuple[object, ...], Mapping[str, bytes] | None] = {}


def of_file(fd: int, name: str, info: os.stat_result, algorithm: str, purge_started: float) -> bytes:
    """Return the hash of a file in the open folder, or nothing. It follows no link, and never waits."""
    # Not by its ctime, which moves as the purge removes its other links.
    key = (purge_started, algorithm, info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns)
    if key in _inode_cache:
        return _inode_cache[key]
    try:
        flags = _READ | _NO_ACCESS_TIME if _USER in (0, info.st_uid) else _READ
        file = os.open(name, flags, dir_fd=fd)
        try:
            digest = hashlib.new(algorithm)
            while piece := os.read(file, min(info.st_size + 1, _CHUNK)):
                digest.update(piece)
        finally:
            os.close(file)
    except (OSError, ValueError):
        return b""
    if info.st_nlink > 1:
        if len(_inode_cache) > _MOST_CACHED:
            _inode_cache.clear()
        _inode_cache[key] = digest.digest()
    return digest.digest()


def of_archive(path: str) -> Mapping[str, bytes] | None:
    """Return the SHA-256 of each file in a zip or a tarball, by name. None if it is gone or damaged."""
    try:
        info = os.stat(path)
    except OSError:
        return None
    key = (path, info.st_ino, info.st_size, info.st_ctime_ns)
    if key not in _archive_cache:
        if sum(len(members or ()) for members in _archive_cache.values()) > _MOST_CACHED:
            _archive_cache.clear()
        try:
            _archive_cache[key] = {name: _sha256(file) for name, file in _members(path)}
        except _DAMAGE:
            _archive_cache[key] = None
    return _archive_cache[key]


def _members(path: str) -> Iterator[tuple[str, IO[bytes]]]:
    if not os.path.isfile(path):
        raise OSError("not a file")
    if path.endswith((".zip", ".whl")):
        with zipfile.ZipFile(path) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    with zipped.open(entry) as file:
                        yield entry.filename, file
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isreg() and (content := archive.extractfile(member)):
                yield os.path.normpath(member.name), content


def _sha256(file: IO[bytes]) -> bytes:
    digest = hashlib.sha256()
    while piece := file.read(_CHUNK):
        digest.update(piece)
    return digest.digest()
