"""Compare an installed Node package's files with the published package. Only a recheck imports this."""

import os
import re
from abc import ABC, abstractmethod
from binascii import a2b_base64
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from hygiene_tui.system.proof import hashes
from hygiene_tui.system.proof.node_sources import Source, SourceForm, pnpm_index
from hygiene_tui.system.proof.prover import Entry, Prover, mtime_of

_ARCHIVE_TOP = re.compile(r"node_modules/(?:@[^/]+/)?[^/]+/|[^/]+/")  # of Yarn's zip, or of a tarball
_SHA512 = re.compile(rb"\xd9\x80([0-9a-f]{128})|sha512-([\w+/]{86}==)")


class Published(ABC):
    @abstractmethod
    def matches(self, prover: Prover, fd: int, path: str, entry: Entry) -> bool | None:
        """Whether the file is as the package has it at this relative path. None if the package has none."""


@lru_cache(maxsize=32)  # a big package is read over many slices of a walk
def open_source(source: Source, walk: float) -> Published | None:
    """Return None if it cannot be read."""
    if source.form is SourceForm.FOLDER:
        return _Folder(source)
    if source.form is SourceForm.INDEX:
        return _Index(index) if (index := pnpm_index(source)) else None
    members = hashes.of_archive(source.path) if source.path else None
    return None if members is None else _Archive(members)


class _Archive(Published):
    def __init__(self, members: Mapping[str, bytes]) -> None:
        self._members = members
        top = _ARCHIVE_TOP.match(next(iter(members), ""))
        self._top = top[0] if top else ""

    def matches(self, prover: Prover, fd: int, path: str, entry: Entry) -> bool | None:
        # npm renames a `.gitignore` as it unpacks it.
        names = (path, path.replace(".npmignore", ".gitignore"))
        published = next(filter(None, (self._members.get(self._top + name) for name in names)), None)
        return None if published is None else published == prover.hash_of(fd, entry)


class _Index(Published):
    """In JSON and in MessagePack alike, each hash follows the name of its file."""

    def __init__(self, index: bytes) -> None:
        self._index, self._before, start = index, defaultdict[bytes, bytes](bytes), 0
        for found in _SHA512.finditer(index):
            digest = bytes.fromhex(found[1].decode()) if found[1] else a2b_base64(found[2])
            self._before[digest] += index[start : found.start()]
            start = found.end()

    def matches(self, prover: Prover, fd: int, path: str, entry: Entry) -> bool | None:
        name = os.fsencode(path)
        if name in self._before.get(prover.hash_of(fd, entry, "sha512"), b""):
            return True
        return False if name in self._index else None


class _Folder(Published):
    """bun keeps no hashes, and links to its copy. So an edit in place is in the copy too, at a later time."""

    def __init__(self, source: Source) -> None:
        self._folder, self._unpacked = source.path, mtime_of(source.key)

    def matches(self, prover: Prover, fd: int, path: str, entry: Entry) -> bool | None:
        copy = f"{self._folder}/{path}"
        try:
            info = os.lstat(copy)
        except OSError:
            return None
        if info.st_mtime > self._unpacked:
            return False
        if os.path.samestat(info, entry[1]):
            return True
        digest = prover.hash_of(fd, entry)
        return bool(digest) and digest == prover.hash_of(fd, (copy, info))
