"""Measure a file that is a candidate on its own: a log, an archive, a dump or an unfinished pack."""

import os
import stat
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from hygiene_tui.core.facts.unproven import ALL_PROVEN, Unproven, Valuable
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath, PathRole
from hygiene_tui.core.paths import join, relative
from hygiene_tui.core.rules import file_rules
from hygiene_tui.system.classifier import Classifier
from hygiene_tui.core.units import BLOCK

_MOST_MEMBERS = 2000
_MOST_UNPACKED = 4_000_000  # bytes of a compressed tar that are read for its first names


def measure_file(
    fd: int, folder: str, name: str, role: PathRole, top: str, classifier: Classifier | None = None
) -> MeasuredPath | None:
    """Return the regular file of that name in the open folder. As scratch, it must also meet a file rule.

    With the folder's `classifier`, it is tested for being a log.
    """
    try:
        info = os.lstat(name, dir_fd=fd)
    except OSError:
        return None
    path = join(folder, name)
    inside, rule = name, None
    if role is PathRole.SCRATCH:
        inside = name if path == top else relative(path, top)
        rule = file_rules.file_rule(inside, info.st_size)
    if not stat.S_ISREG(info.st_mode) or (role is PathRole.SCRATCH and not rule):
        return None
    size = info.st_blocks * BLOCK
    hazards = {Hazard.FOREIGN: path} if os.geteuid() not in (0, info.st_uid) else {}
    unproven = ALL_PROVEN
    if rule is file_rules.DUMP:
        unproven = Unproven(valuables={Valuable.DUMP: path})
    elif rule and file_rules.archive_is_precious(inside, _archive_members(path)):
        unproven = Unproven(valuables={Valuable.PRECIOUS: path})
    try:
        why_no_log = classifier.why_no_log(name, info.st_size) if classifier else ""
    except OSError:
        why_no_log = "it cannot be read"
    return MeasuredPath(
        path=path,
        role=role,
        rule=rule,
        identity=(info.st_dev, info.st_ino),
        size=size,
        linked=size if info.st_nlink > 1 else 0,
        hard_links=array("Q", (info.st_ino, size, 1, info.st_nlink)).tobytes() if info.st_nlink > 1 else b"",
        files=1,
        newest=info.st_mtime,
        newest_file=info.st_mtime,
        changed=info.st_ctime,
        hazards=hazards,
        unproven=unproven,
        why_no_log=why_no_log,
    )


def _archive_members(path: str) -> Iterator[str]:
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


