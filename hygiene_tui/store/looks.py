"""The cache of what the last look found. It may be deleted at any time, and a damaged one is ignored.

It holds our own values as they are, so it serves only the build that wrote it.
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

_VERSION = 1
# Agents may write in the cache folder, so nothing in the file can name code to run.
_VALUES = ("hygiene_tui.core.", *(f"hygiene_tui.system.walk.{it}" for it in ("tally", "kept", "witnesses")))


class _OnlyValues(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("builtins", "getattr"):  # how Python 3.11.0 to 3.11.3 write an enum's member
            return lambda kind, member: kind[member] if issubclass(kind, Enum) else None
        found = super().find_class(module, name) if module.startswith(_VALUES) and "." not in name else None
        if isinstance(found, type) and found.__module__ == module:
            return found
        raise pickle.UnpicklingError(f"{module}.{name} is no value of ours")


def read_look(path: str) -> Any:
    """Return what was stored, or None."""
    # Whatever a damaged file raises, it only means a fresh look.
    with suppress(Exception), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        line = file.readline(200) if os.fstat(file.fileno()).st_uid == os.geteuid() else b""
        if line.startswith(head()) and line == b"%s%d\n" % (head(), zlib.crc32(body := file.read())):
            return _OnlyValues(io.BytesIO(body)).load()
    return None


def write_look(path: str, value: object) -> None:
    """A failure is ignored. Nothing is written to a disk that is nearly full."""
    body = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    with suppress(OSError):
        make_folder(folder := os.path.dirname(path))
        disk = os.statvfs(folder)
        if disk.f_bavail * disk.f_frsize > 20 * len(body):
            write_atomically(path, b"%s%d\n%s" % (head(), zlib.crc32(body), body), follow=False)


@cache
def head() -> bytes:
    """Return the format's version, and a number that changes with any of our source files."""
    build = sys.hexversion
    for folder, folders, names in os.walk(hygiene_tui.__path__[0]):
        folders[:] = set(folders) - {"__pycache__"}
        # Some packagers, such as Nix, give every file the same time.
        build += sum(it.st_mtime_ns + it.st_size for it in (os.stat(f"{folder}/{name}") for name in names))
    return b"hygiene look %d %d " % (_VERSION, build)
