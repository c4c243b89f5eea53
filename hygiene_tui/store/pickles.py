"""Pickle hygiene's own values for its caches.

A pickle names classes by their paths, so it is read only by the build that wrote it. One from another build,
or a damaged one, reads as None.
"""

import io
import os
import pickle
import sys
import zlib
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import Any

import hygiene_tui
from hygiene_tui.store.files import make_folder, write_atomically

_VERSION = 3
# Agents may write in the cache folder, so nothing in the file can name code to run.
_VALUES = "hygiene_tui.core."


class _OnlyValues(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("builtins", "getattr"):  # how Python 3.11.0 to 3.11.3 write an enum's member
            return lambda kind, member: kind[member] if issubclass(kind, Enum) else None
        if module.startswith(_VALUES) and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is no value of ours")


def pack(value: object) -> bytes:
    return head() + zlib.compress(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), 1)


def unpack(packed: bytes) -> Any:
    """Return the value, or None. Whatever damage raises, it only means that nothing is known."""
    with suppress(Exception):
        if packed.startswith(head()):
            return _OnlyValues(io.BytesIO(zlib.decompress(packed.removeprefix(head())))).load()
    return None


def read(path: str) -> Any:
    """Return what was written, or None."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        if os.fstat(file.fileno()).st_uid == os.geteuid():
            return unpack(file.read() or b"")
    return None


def write(path: str, value: object) -> None:
    """A failure is ignored. Nothing is written to a disk that is nearly full."""
    packed = pack(value)
    with suppress(OSError):
        make_folder(folder := os.path.dirname(path))
        disk = os.statvfs(folder)
        if disk.f_bavail * disk.f_frsize > 20 * len(packed):
            write_atomically(path, packed, follow=False)


@cache
def head() -> bytes:
    """Return a pickle's first line: the format's version, and a number that changes with any source file."""
    build = sys.hexversion
    for folder, folders, names in os.walk(hygiene_tui.__path__[0]):
        folders[:] = set(folders) - {"__pycache__"}
        for name in names:
            info = os.stat(f"{folder}/{name}")
            # The time is not enough: some packagers, such as Nix, give every file the same one.
            build += info.st_mtime_ns + info.st_size
    return b"hygiene cache %d %d\n" % (_VERSION, build)
