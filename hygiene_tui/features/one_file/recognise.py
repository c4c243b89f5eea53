"""Tell from a file's name, bytes and neighbours what it is, and from its users how it is held."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

import psutil

from hygiene_tui.core.facts.unproven import Valuable
from hygiene_tui.core.paths import name_of, parent, relative, upwards
from hygiene_tui.core.rules import file_rules
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS

_DATABASE_NAME = re.compile(
    r"\.(?:wal|rdb|mdb|ldb|sst|ibd|wt)$|-(?:wal|shm)$|^ib_logfile\d|bin(?:log)?\.\d{6}$"
)
# SQLite's database, its WAL in both byte orders, and its rollback journal.
_DATABASE_STARTS = (b"SQLite format 3\0", b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9")
_TEXT_LOG_IN_DATA_FOLDER = re.compile(r"(?:pg_)?log/[^/]+|[^/]+\.err|(?:mongod|server|postmaster)\.log")
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".Z")
_SAMPLE = 4096


def is_database(path: str) -> bool:
    """Return whether the file is a database, a part of one, or its write-ahead log. Raises OSError."""
    name, folder = name_of(path), parent(path)
    by_name = file_rules.DATABASE_FILE.search(name) or _DATABASE_NAME.search(name)
    if (
        by_name
        or file_rules.valuable(name) is Valuable.DATABASE
        or _sample(path, 0).startswith(_DATABASE_STARTS)
    ):
        return True
    # LevelDB, RocksDB and Kafka call their data `000003.log`.
    beside = ("CURRENT", f"{name.removesuffix('.log')}.index")
    if re.fullmatch(r"\d{6,}\.log|MANIFEST-\d+|CURRENT", name) and _holds_any(folder, beside):
        return True
    data = next((each for each in upwards(folder) if _holds_any(each, file_rules.DATA_FOLDER_MARKERS)), None)
    return data is not None and not _TEXT_LOG_IN_DATA_FOLDER.fullmatch(relative(path, data))


def is_in_bare_repository(path: str) -> bool:
    return any(
        all(os.path.lexists(f"{folder}/{name}") for name in ("HEAD", "objects", "refs"))
        for folder in upwards(parent(path))
    )


def is_log(path: str, is_being_written: bool) -> bool:
    """Return whether its end makes sense alone: it is named like a log, or is text that is being written.

    A table, a dump or a key is text too, but no log.
    """
    if path.endswith(_PACKED):
        return False
    name = name_of(path)
    if file_rules.is_log(name):
        return True
    if not is_being_written or file_rules.valuable(name) or file_rules.is_source(name):
        return False
    return b"\0" not in _sample(path, max(0, os.lstat(path).st_size - _SAMPLE))


def is_mapped(path: str, pids: Iterable[int]) -> bool:
    """Return whether one of the processes maps the file. Only Linux says."""
    for pid in pids:
        with suppress(*PROCESS_ERRORS, AttributeError):
            if any(each.path == path for each in getattr(psutil.Process(pid), "memory_maps")()):  # noqa: B009
                return True
    return False


def all_append(path: str, pids: Iterable[int]) -> bool:
    """Return whether each of these writers is known to write at the end, wherever that is."""
    try:
        held = [each for pid in pids for each in psutil.Process(pid).open_files() if each.path == path]
    except PROCESS_ERRORS:
        return False
    flags = (getattr(each, "flags", os.O_WRONLY) for each in held)
    return all(each & os.O_APPEND or not each & (os.O_WRONLY | os.O_RDWR) for each in flags)


def _holds_any(folder: str, names: Iterable[str]) -> bool:
    return any(os.path.isfile(f"{folder}/{name}") for name in names)


def _sample(path: str, offset: int) -> bytes:
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        return os.pread(fd, _SAMPLE, offset)
    finally:
        os.close(fd)
