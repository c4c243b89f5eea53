"""What `pnpm store prune` takes: the files in the store's `files` that have no other hard link."""

import os
from collections.abc import Sequence
from contextlib import suppress

from hygiene_tui.core.paths import join, name_of
from hygiene_tui.system.walk.recognise import listing
from hygiene_tui.system.walk.tally import BLOCK


def is_superseded(store: str, siblings: Sequence[str]) -> bool:
    """Whether a newer pnpm has begun a store beside it. That pnpm would prune nothing here.

    One with `links` never counts: a project that we cannot see may run from it.
    """
    versions = {int(name[1:-1]): name[:-1] for name in siblings if name[1:-1].isdecimal()}
    return bool(versions) and name_of(store) != versions[max(versions)] and not listing(join(store, "links"))


def bytes_never_pruned(store: str) -> int:
    """Return the size of its folders, its index and its `links`, as an upper bound on what they keep."""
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
