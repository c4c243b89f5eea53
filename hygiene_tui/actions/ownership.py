"""When hygiene runs as root in a user's folders, give the files that it makes to that user.

`store/files.py` does this for one entry. This does whole trees, as git, a job and a restore write many.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.paths import join, parent, upwards, within
from hygiene_tui.store.files import hand_over, hand_over_in, other_owner
from hygiene_tui.system import host
from hygiene_tui.system.volumes import read_mounts

Entry = tuple[str, int]  # a path and its inode


@contextmanager
def handing_over(*tops: str) -> Iterator[Callable[[], None]]:
    """Hand over what root makes in these trees during the block. What root had there before stays root's.

    The block gets a function that hands over what has been made so far.
    """
    foreign_tops = [os.path.realpath(top) for top in tops if top and other_owner(top)]
    before = {entry for top in foreign_tops for entry, _, _ in _owned_by_root(top)}

    def hand_over_new() -> None:
        for top in foreign_tops:
            hand_over_tree(top, but=before)

    try:
        yield hand_over_new
    finally:
        hand_over_new()


def hand_over_tree(top: str, but: Collection[Entry] = ()) -> None:
    """Hand over the real path `top` and all below it, but for mounts."""
    if other_owner(top) or other_owner(parent(top)):
        for entry, folder_fd, name in _owned_by_root(top):
            if entry not in but:
                hand_over_in(folder_fd, name)


def repair_own_folders(places: Places) -> None:
    """Hand over what root has left in our folders, and close the runs folder to other users."""

    def repair() -> None:
        if other_owner(places.home):
            _hand_over_own(places)
        with suppress(OSError):
            mode = stat.S_IMODE(os.stat(places.runs).st_mode)
            # Under another name it is a link's target, which may be shared.
            if mode & 0o077 and places.runs.endswith("/hygiene/runs"):
                os.chmod(places.runs, mode & ~0o077)

    with suppress(TimeoutError):
        host.call_with_timeout(repair, places.runs)


def _hand_over_own(places: Places) -> None:
    for folder in (places.state, places.config, join(places.cache, "hygiene"), places.runs):
        if not os.path.isdir(folder):
            continue
        if not other_owner(folder):  # root made it, and perhaps the folders above it
            for above in reversed([path for path in upwards(folder) if within(parent(path), places.home)]):
                hand_over(above)
            hand_over_tree(folder)
        elif folder == places.state:
            hand_over_tree(folder)


def _owned_by_root(top: str) -> Iterator[tuple[Entry, int, str]]:
    """Yield each with its open folder and its name, a folder before what it holds."""
    mounts = set(read_mounts().paths.below(top))
    with suppress(OSError, RecursionError):
        for folder, folders, files, fd in os.fwalk(parent(top)):
            if folder == parent(top):
                folders[:] = [name for name in folders if join(folder, name) == top]
                files = [name for name in files if join(folder, name) == top]
            folders[:] = [name for name in folders if join(folder, name) not in mounts]
            for name in (*folders, *files):
                with suppress(OSError):
                    path, info = join(folder, name), os.stat(name, dir_fd=fd, follow_symlinks=False)
                    if info.st_uid == 0 and path not in mounts:
                        yield (path, info.st_ino), fd, name
