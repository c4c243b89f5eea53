"""Turn the places in a `Cache` entry, such as `$PIP_CACHE_DIR` or `%cache/pip`, into paths."""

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
            if start == "$GOPATH":  # Go uses the first of a list
                value = value.partition(":")[0]
            if value.startswith("~/"):
                value = places.home + value[1:]
            if value.startswith("/"):
                yield from _below(value, rest)
    yield from usual_places(cache, places.home)


def usual_places(cache: Cache, home: str) -> Iterator[str]:
    """Yield where the cache is when no variable moves it."""
    places, cache_folders = list(cache.places), [".cache"]
    if host.MACOS and cache.macos_places:
        # Not `Library/Caches` too: `yarn` and `Yarn` are one folder, with the spelling of the macOS place.
        places += cache.macos_places
    elif host.MACOS:
        cache_folders.append("Library/Caches")
    for place in places:
        start, _, rest = place.partition("/")
        if start == "~":
            yield from _below(home, rest)
        elif start == "%cache":
            for folder in cache_folders:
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
