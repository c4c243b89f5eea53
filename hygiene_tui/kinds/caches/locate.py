"""Find the caches that exist on this machine, and list what is directly in each. No tool is run."""

import fnmatch
import glob
import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.paths import join, parent
from hygiene_tui.core.roots import Root, RootKind, tool_root
from hygiene_tui.core.tools.ecosystem import Cache
from hygiene_tui.core.tools.installs import OLD_VERSION, WORKTREE_TRASH
from hygiene_tui.core.tools.node import BUN_CACHE
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.places import possible_places, shared_folders, usual_places

TRASH_PREFIX = ".hygiene-trash-"
_TRASH_GLOB = f"{TRASH_PREFIX}*"
_OF_NO_TOOL = r"\.DS_Store|\.hygiene-.*"


@dataclass(frozen=True, slots=True)
class CacheFolder:
    cache: Cache
    path: str
    names: tuple[str, ...]  # what is directly in it; a folder's name ends in a slash
    foreign: tuple[str, ...]  # those of them that its tool does not make

    @property
    def staying(self) -> tuple[str, ...]:
        """The foreign names that stay while the rest goes. A tool's own command would not spare them."""
        if self.cache.command or self.cache.children or ".git/" in self.foreign:
            return ()
        return self.foreign

    @property
    def children(self) -> list[str]:
        """The paths of the tool's own entries that are each an item."""
        own = (name.rstrip("/") for name in self.names if name not in self.foreign)
        return [join(self.path, name) for name in fnmatch.filter(own, self.cache.children)]


def cache_folders(places: Places) -> list[CacheFolder]:
    """Return every cache folder of this user's."""
    shared = shared_folders(places)
    found = (
        read_folder(cache, path, places)
        for cache in CACHES.values()
        for path in dict.fromkeys(map(real_path, filter(os.path.isdir, possible_places(cache, places))))
        if path not in shared
    )
    return [folder for folder in found if folder]


def folders_with_unfinished_removals(places: Places) -> list[str]:
    """Return the folders where an interrupted purge left a cache, renamed and so outside every root."""
    holders = {
        path if cache.children else parent(path)
        for cache in CACHES.values()
        for path in possible_places(cache, places)
    }
    return sorted({real_path(path) for path in holders if glob.glob(_TRASH_GLOB, root_dir=path)})


def unfinished_removals_root(folder: str) -> Root:
    root = tool_root(folder, RootKind.TEMP, "caches")
    return replace(root, pattern=_TRASH_GLOB, review_reason="mark it to finish deleting it")


def read_folder(cache: Cache, path: str, places: Places) -> CacheFolder | None:
    """Return the folder, or None if it is unreadable, another user's, or not plainly this cache.

    A variable or a link can lead anywhere, so outside its usual place it must show the tool's signs, and
    hold nothing else but a few folders that stay.
    """
    with suppress(OSError), os.scandir(path) as entries:
        names = sorted(_name_with_slash(entry) for entry in entries)
        folder = CacheFolder(cache, path, tuple(names), _foreign_names(cache, names))
        if os.lstat(path).st_uid != os.geteuid():
            return None
        is_in_usual_place = cache in (WORKTREE_TRASH, OLD_VERSION) or path in usual_places(cache, places.home)
        if is_in_usual_place or (_is_mostly_the_tools(folder) and _shows_signs(cache, path)):
            return folder
    return None


def _name_with_slash(entry: os.DirEntry[str]) -> str:
    return f"{entry.name}/" if entry.is_dir(follow_symlinks=False) else entry.name


def _foreign_names(cache: Cache, names: list[str]) -> tuple[str, ...]:
    explained = {name for name in names if re.fullmatch(f"{cache.holds}|{_OF_NO_TOOL}", name)}
    if cache is BUN_CACHE:  # beside `name@version`, bun keeps a folder of links called `name`
        explained |= {name.partition("@")[0] + "/" for name in names if "@" in name}
    return tuple(name for name in names if name == ".git/" or name not in explained)


def _is_mostly_the_tools(folder: CacheFolder) -> bool:
    """Whether the foreign names are fewer than half, and all are folders that would stay."""
    are_few = 2 * len(folder.foreign) < len(folder.names)
    return are_few and all(name.endswith("/") and name in folder.staying for name in folder.foreign)


def _shows_signs(cache: Cache, path: str) -> bool:
    return any(next(glob.iglob(pattern, root_dir=path), None) for pattern in cache.signs)
