"""Where each cache of the catalogue may be."""

import glob
import os
import pwd
from collections.abc import Iterator
from contextlib import suppress

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.paths import join
from hygiene_tui.core.tools.ecosystem import Cache
from hygiene_tui.system import host


def possible_places(cache: Cache, places: Places) -> Iterator[str]:
    """Yield where the cache may be. Its usual place counts too: it may have been filled before a move."""
    for place in cache.places:
        start, _, rest = place.partition("/")
        if start == "%cache":
            yield from _below(places.cache, rest)
        elif start.startswith("$"):
            value = places.env.get(start[1:], "")
            # Go uses the first of a list.
            value = value.partition(":")[0] if start == "$GOPATH" else value
            value = places.home + value[1:] if value.startswith("~/") else value
            if value.startswith("/"):
                yield from _below(value, rest)
    yield from usual_places(cache, places.home)


def usual_places(cache: Cache, home: str) -> Iterator[str]:
    cache_folders = (".cache", "Library/Caches") if host.MACOS else (".cache",)
    for place in (*cache.places, *(cache.macos_places if host.MACOS else ())):
        start, _, rest = place.partition("/")
        if start == "~":
            yield from _below(home, rest)
        # On macOS `yarn` and `Yarn` are one folder, which has the spelling of the macOS place.
        elif start == "%cache":
            for folder in cache_folders[:1] if cache.macos_places else cache_folders:
                yield from _below(join(home, folder), rest)
        elif not start and is_the_accounts(home):
            yield from _below("/", rest)


def is_the_accounts(home: str) -> bool:
    """Whether it is the account's own home folder. Whoever sets another HOME means only what is in that."""
    with suppress(KeyError):
        return os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir) == home
    return False


def _below(folder: str, pattern: str) -> list[str]:
    if "*" not in pattern:
        return [join(folder, pattern) if pattern else folder]
    return [join(folder, name) for name in sorted(glob.glob(pattern, root_dir=folder))]
