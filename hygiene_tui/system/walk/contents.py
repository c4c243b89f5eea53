"""Look at the files of one folder for what speaks against deleting it."""

import filecmp
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from hygiene_tui.core.facts.walk import Hazard
from hygiene_tui.core.paths import join, parent, relative, within
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.rules.folders import Zone
from hygiene_tui.system.host import read_text

_MOST_MEMBERS = 2000
_MOST_UNPACKED = 4_000_000  # bytes of a compressed tar that are read for its first names
_MOST_COMPARED = 20_000_000
_COPIED_FROM = ("", "/src", "/src/main/resources", "/src/test/resources", "/public", "/assets")
_BUNDLES = (".xcresult", ".xcarchive")  # folders that stand for one file


def unexplained(
    folder: str, names: Sequence[str], zone: Zone, scratch: str, at_top: bool = False
) -> dict[Hazard, str]:
    """Return the first example of each kind of file that the zone does not explain.

    People drop things directly in a scratch folder, so with `at_top` no zone explains a document.
    """
    found: dict[Hazard, str] = {}
    if zone is Zone.STRANGER and names:
        found[Hazard.UNEXPLAINED] = join(folder, min(names))
    if file_rules.may_hold_valuables("\0" + "\0".join(names)):
        for name in sorted(names):
            hazard = file_rules.valuable(name)
            if (
                hazard
                and hazard not in found
                and (name.endswith(_BUNDLES) or _is_only_copy(join(folder, name), scratch))
            ):
                found[hazard] = join(folder, name)
    if at_top or zone in (Zone.MIXED, Zone.STRAY):
        handmade = (join(folder, name) for name in sorted(names) if file_rules.is_handmade(name, zone))
        if path := next(filter(_is_file, handmade), None):
            found.setdefault(Hazard.UNEXPLAINED, path)
    return found


def _is_only_copy(path: str, scratch: str) -> bool:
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
