"""Find out whether a folder that grew is mostly files or folders with look-alike names, and size those."""

import os
import re
import stat
from contextlib import suppress

from hygiene_tui.core.facts.usage import LookAlikes
from hygiene_tui.core.look_alikes import FEWEST, look_alikes
from hygiene_tui.core.paths import join, name_pattern
from hygiene_tui.core.sizes import Nodes
from hygiene_tui.core.units import BLOCK

_SAMPLE = 1000  # names in which a pattern is looked for


def look_alikes_in(folder: str, totals: Nodes) -> LookAlikes | None:
    """Return the folder's biggest family by count. `totals` are the scan's. Raises OSError."""
    names = os.listdir(folder)
    groups = look_alikes(names[:_SAMPLE])
    if not groups:
        return None
    pattern, glob, members = max(groups, key=lambda group: len(group[2]))
    if len(names) > _SAMPLE:
        members = list(filter(re.compile(name_pattern([glob])).match, names))
    are_folders = stat.S_ISDIR(os.lstat(join(folder, members[0])).st_mode)
    if not are_folders:
        size = _size_of(folder, members, totals)
    elif len(names) - len(members) < FEWEST:  # a small folder has no node, so the others are taken off
        size = totals[folder].size - _size_of(folder, list(set(names).difference(members)), totals)
    else:
        return None
    return LookAlikes(pattern, glob, len(members), size, are_folders)


def _size_of(folder: str, names: list[str], totals: Nodes) -> int:
    size = 0
    for name in names:
        path = join(folder, name)
        with suppress(FileNotFoundError):
            size += totals[path].size if path in totals else os.lstat(path).st_blocks * BLOCK
    return size
