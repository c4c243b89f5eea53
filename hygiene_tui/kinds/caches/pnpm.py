"""What `pnpm store prune` frees in a store."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress

from hygiene_tui.core.facts.mounts import Mount
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.paths import join, name_of
from hygiene_tui.system import extents
from hygiene_tui.system.walk.recognise import listing
from hygiene_tui.system.walk.tally import BLOCK
from hygiene_tui.system.walk.workers import Workers

_CLONING = ("apfs", "btrfs", "xfs", "bcachefs", "zfs")
_MOST_ASKED = 20_000  # files


def is_superseded(store: str, siblings: Sequence[str]) -> bool:
    """Whether a newer pnpm has begun a store beside it. That pnpm would prune nothing here.

    One with `links` never counts: a project that we cannot see may run from it.
    """
    versions = {int(name[1:-1]): name[:-1] for name in siblings if name[1:-1].isdecimal()}
    return bool(versions) and name_of(store) != versions[max(versions)] and not listing(join(store, "links"))


def bytes_never_pruned(store: str) -> int:
    """Return the size of a pnpm store's folders, index and `links`, which `pnpm store prune` may keep."""
    blocks: dict[int, int] = {}
    packages = join(store, "files")
    for folder, folders, files in os.walk(store):
        for name in (".", *folders, *files):
            with suppress(OSError):
                info = os.lstat(join(folder, name))
                blocks[info.st_ino] = info.st_blocks
        if folder == packages:
            folders.clear()
    return sum(blocks.values()) * BLOCK


def bytes_cloned(store: MeasuredPath, packages: int, mount: Mount) -> int:
    """Return how many of the bytes of its `packages` a project may hold as clones, so that they stay.

    A clone leaves no link count to go by. What the disk will not tell counts as cloned. A big store is
    judged by some of its folders, over which their hashes spread the files evenly.
    """
    top = join(store.path, "files")
    if mount.fstype not in _CLONING or not (names := sorted(listing(top))):
        return 0
    sample = [join(top, name) for name in names[:: 1 + store.files // _MOST_ASKED]]
    try:
        with closing(Workers(inline_seconds=1)) as workers:
            freed = extents.measure(sample, mount, workers, None).low
    except OSError:
        return packages
    return max(0, packages - freed * len(names) // len(sample))
