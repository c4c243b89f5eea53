"""Find the caches that exist, and read what each holds. No tool is run."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.tools.ecosystem import Cache
from hygiene_tui.core.tools.node import BUN
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.system import host
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.places import shared_folders
from hygiene_tui.system.walk.recognise import listing
from hygiene_tui.system.walk.tally import BLOCK

TRASH_GLOB = ".hygiene-trash-*"
_OF_NO_TOOL = r"\.DS_Store|\.hygiene-.*"


@dataclass(frozen=True, slots=True)
class CacheFolder:
    cache: Cache
    path: str
    names: tuple[str, ...]  # what is directly in it; a folder's name ends in a slash
    strangers: tuple[str, ...]  # those of them that its tool does not make


def cache_folders(places: Places) -> list[CacheFolder]:
    """Return every cache folder of this user's."""
    shared = shared_folders(places)
    found = (
        read_folder(cache, path, places)
        for cache in CACHES.values()
        for path in dict.fromkeys(map(real_path, filter(os.path.isdir, _possible_places(cache, places))))
        if path not in shared
    )
    return list(filter(None, found))


def folders_with_leftovers(places: Places) -> list[str]:
    """Return the folders where an interrupted purge left a cache, renamed and so outside every root."""
    holders = {
        path if cache.children else parent(path)
        for cache in CACHES.values()
        for path in _possible_places(cache, places)
    }
    return sorted({real_path(path) for path in holders if glob.glob(TRASH_GLOB, root_dir=path)})


def read_folder(cache: Cache, path: str, places: Places) -> CacheFolder | None:
    """Return the folder, or None if it is unreadable, another user's, or not plainly this cache.

    A variable or a link can lead anywhere, so outside its usual place every name must be the tool's own.
    """
    with suppress(OSError), os.scandir(path) as entries:
        names = sorted(each.name + "/" * each.is_dir(follow_symlinks=False) for each in entries)
        strangers = _strangers(cache, names)
        is_usual = path in _usual_places(cache, places.home)
        if os.lstat(path).st_uid == os.geteuid() and (
            is_usual or (not strangers and _shows_signs(cache, path))
        ):
            return CacheFolder(cache, path, tuple(names), strangers)
    return None


def _possible_places(cache: Cache, places: Places) -> Iterator[str]:
    """Yield where the cache may be. Its usual place counts too: it may have been filled before a move."""
    for place in cache.places:
        start, slash, rest = place.partition("/")
        if start == "%cache":
            yield join(places.cache, rest)
        elif start.startswith("$"):
            value = places.env.get(start[1:], "")
            # Go uses the first of a list.
            value = value.partition(":")[0] if start == "$GOPATH" else value
            value = places.home + value[1:] if value.startswith("~/") else value
            if value.startswith("/"):
                yield value + slash + rest
    yield from _usual_places(cache, places.home)


def _usual_places(cache: Cache, home: str) -> Iterator[str]:
    cache_folders = (".cache", "Library/Caches") if host.MACOS else (".cache",)
    for place in (*cache.places, *(cache.macos_places if host.MACOS else ())):
        start, _, rest = place.partition("/")
        if start == "~":
            yield join(home, rest)
        # On macOS `yarn` and `Yarn` are one folder, which has the spelling of the macOS place.
        elif start == "%cache":
            spelled = cache_folders[:1] if cache.macos_places else cache_folders
            yield from (join(home, f"{folder}/{rest}") for folder in spelled)


def _strangers(cache: Cache, names: list[str]) -> tuple[str, ...]:
    is_explained = re.compile(f"{cache.holds}|{_OF_NO_TOOL}").fullmatch
    # Beside `name@version`, bun keeps a folder of links called `name`.
    indexes = {name.partition("@")[0] + "/" for name in names if "@" in name} if cache is BUN else set()
    return tuple(name for name in names if name == ".git/" or not (is_explained(name) or name in indexes))


def _shows_signs(cache: Cache, path: str) -> bool:
    return any(next(glob.iglob(pattern, root_dir=path), None) for pattern in cache.signs)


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
