"""Find the caches that exist, and read what each holds. No tool is run."""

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
from hygiene_tui.system.cache_places import possible_places, usual_places
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.places import shared_folders

TRASH_PREFIX = ".hygiene-trash-"
_TRASH_GLOB = f"{TRASH_PREFIX}*"
_OF_NO_TOOL = r"\.DS_Store|\.hygiene-.*"


@dataclass(frozen=True, slots=True)
class CacheFolder:
    cache: Cache
    path: str
    names: tuple[str, ...]  # what is directly in it; a folder's name ends in a slash
    strangers: tuple[str, ...]  # those of them that its tool does not make

    @property
    def staying(self) -> tuple[str, ...]:
        """The strangers that stay while the rest goes. A tool's own command would not spare them."""
        return (
            () if self.cache.command or self.cache.children or ".git/" in self.strangers else self.strangers
        )

    @property
    def children(self) -> list[str]:
        """The paths of the tool's own entries that are each an item."""
        own = (name.rstrip("/") for name in self.names if name not in self.strangers)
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
    return list(filter(None, found))


def folders_with_leftovers(places: Places) -> list[str]:
    """Return the folders where an interrupted purge left a cache, renamed and so outside every root."""
    holders = {
        path if cache.children else parent(path)
        for cache in CACHES.values()
        for path in possible_places(cache, places)
    }
    return sorted({real_path(path) for path in holders if glob.glob(_TRASH_GLOB, root_dir=path)})


def leftovers_root(folder: str) -> Root:
    root = tool_root(folder, RootKind.TEMP, "caches")
    return replace(root, pattern=_TRASH_GLOB, doubt="mark it to finish deleting it")


def read_folder(cache: Cache, path: str, places: Places) -> CacheFolder | None:
    """Return the folder, or None if it is unreadable, another user's, or not plainly this cache.

    A variable or a link can lead anywhere, so outside its usual place it must show the tool's signs, and
    hold nothing else but a few folders that stay.
    """
    with suppress(OSError), os.scandir(path) as entries:
        names = sorted(entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries)
        strangers = _strangers(cache, names)
        is_usual = cache in (WORKTREE_TRASH, OLD_VERSION) or path in usual_places(cache, places.home)
        folder = CacheFolder(cache, path, tuple(names), strangers)
        strangers_stay = all(name.endswith("/") and name in folder.staying for name in strangers)
        strangers_are_few = 2 * len(strangers) < len(names)
        is_tools = strangers_stay and strangers_are_few
        if os.lstat(path).st_uid == os.geteuid() and (is_usual or (is_tools and _shows_signs(cache, path))):
            return folder
    return None


def _strangers(cache: Cache, names: list[str]) -> tuple[str, ...]:
    is_explained = re.compile(f"{cache.holds}|{_OF_NO_TOOL}").fullmatch
    # Beside `name@version`, bun keeps a folder of links called `name`.
    indexes = {name.partition("@")[0] + "/" for name in names if "@" in name} if cache is BUN_CACHE else set()
    return tuple(name for name in names if name == ".git/" or not (is_explained(name) or name in indexes))


def _shows_signs(cache: Cache, path: str) -> bool:
    return any(next(glob.iglob(pattern, root_dir=path), None) for pattern in cache.signs)
