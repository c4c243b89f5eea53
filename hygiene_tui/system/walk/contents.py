"""Look at the files of one folder for what speaks against deleting it."""

import filecmp
import glob
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from hygiene_tui.core.paths import join, name_of, parent, relative, upwards, within
from hygiene_tui.core.rules.locations import TRACKED_NAMES_IN
from hygiene_tui.system.host import read_bytes, read_text

_MOST_MEMBERS = 2000
_MOST_UNPACKED = 4_000_000  # bytes of a compressed tar that are read for its first names
_MOST_COMPARED = 20_000_000
_COPIED_FROM = ("", "/src", "/src/main/resources", "/src/test/resources", "/public", "/assets")


def is_only_copy(path: str, scratch: str) -> bool:
    """Whether the project has no identical copy of the file.

    Builds copy a project's own files, such as its `.env` or its test keys.
    """
    if not _is_file(path):
        return False
    project = parent(scratch)
    project = parent(project) if project.endswith(("/target", "/build")) else project
    names = relative(path, project).split("/")[1:]
    for start in range(len(names)):
        for base in _COPIED_FROM:
            twin = "/".join((project + base, *names[start:]))
            with suppress(OSError):
                is_apart = not within(os.path.realpath(twin), scratch)
                if is_apart and _is_file(twin) and _is_same(path, twin):
                    return False
    return True


def _is_same(path: str, twin: str) -> bool:
    return os.path.getsize(path) < _MOST_COMPARED and filecmp.cmp(path, twin, shallow=False)


def _is_file(path: str) -> bool:
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


def archive_members(path: str) -> Iterator[str]:
    """Yield the names that are cheap to read: a zip's index, a tar's headers, the start of a packed tar."""
    import tarfile
    import zipfile

    # Whatever a damaged archive raises, it only means that its path alone must speak for it.
    with suppress(Exception):
        if path.lower().endswith(".zip"):
            with zipfile.ZipFile(path) as zipped:
                yield from zipped.namelist()
            return
        is_plain = path.lower().endswith(".tar")
        with tarfile.open(path, "r:") if is_plain else tarfile.open(path, "r|*") as archive:
            for member in islice(archive, _MOST_MEMBERS):
                yield member.name
                if not is_plain and member.offset_data + member.size > _MOST_UNPACKED:
                    return


def is_run_folder(path: str) -> bool:
    """Whether `hygiene run` left its receipt there."""
    return '"scratch_kept"' in read_text(f"{path}/receipt.json")


def may_be_tracked(path: str) -> bool:
    """Whether the records of a checkout around it that is not git hold its name."""
    for folder in upwards(parent(path)):
        for store, records in TRACKED_NAMES_IN.items():
            if os.path.lexists(join(folder, store)):
                files = glob.glob(glob.escape(join(folder, store)) + records)
                return any(os.fsencode(name_of(path)) in read_bytes(file, 10**9) for file in files)
    return False
