"""Remember the files that were seen growing fast, so that one stays listed after its writer stops."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from heapq import nlargest

from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.space import Runaway, Volume, Writer
from hygiene_tui.core.units import DAY, MB
from hygiene_tui.system import host
from hygiene_tui.system.walk.tally import BLOCK

_LEAST, _MOST, _LISTED_FOR = 10 * MB, 5, 2 * DAY


def updated(known: Iterable[Runaway], writers: Iterable[Writer], now: float) -> tuple[Runaway, ...]:
    """Return the biggest of the known and the growing files, without those that are gone or small again."""
    files = {each.path: each for each in sorted(known, key=lambda each: each.last_grew)}
    for writer in writers:
        earlier = files[writer.path].writer if writer.path in files else ""
        files[writer.path] = Runaway(writer.path, writer.size, now, writer.name or earlier)
    lately = [each for each in files.values() if now - each.last_grew < _LISTED_FOR]
    with suppress(OSError):
        lately = host.in_time(lambda: list(map(_measured, lately)), "runaways") if lately else []
    return tuple(
        nlargest(_MOST, (each for each in lately if each.size >= _LEAST), key=lambda each: each.size)
    )


def stopped(
    known: Iterable[Runaway], writers: Iterable[Writer], volumes: Sequence[Volume], mounts: Mounts
) -> tuple[Runaway, ...]:
    """Return the known files on these disks that no longer grow."""
    growing, disks = {writer.path for writer in writers}, {volume.mount for volume in volumes}
    return tuple(it for it in known if it.path not in growing and mounts.filesystem(it.path).path in disks)


def _measured(file: Runaway) -> Runaway:
    try:
        return replace(file, size=os.lstat(file.path).st_blocks * BLOCK)
    except OSError:
        return replace(file, size=0)
