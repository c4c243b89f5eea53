"""Turn links and text into references, without touching a hung mount or a private folder."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.paths import PathSet, join, name_of, name_pattern, parent, upwards, within
from hygiene_tui.core.rules import locations
from hygiene_tui.core.tools.agents import PROJECT_RECORDS
from hygiene_tui.core.tools.ecosystem import VersionPolicy
from hygiene_tui.core.tools.table import CACHES, DEPENDENCY_FOLDERS, MANIFESTS
from hygiene_tui.system import host
from hygiene_tui.system.path_aliases import PathResolver
from hygiene_tui.system.places import possible_places
from hygiene_tui.system.references import parsing
from hygiene_tui.system.references.parsing import Readings, spellings

is_manifest = re.compile(name_pattern(MANIFESTS)).match

_SHELL_SCRIPTS = (".sh", ".bash", ".zsh", ".fish")
_SCRIPTS = (*_SHELL_SCRIPTS, ".js", ".mjs", ".cjs", ".ts", ".mts", ".tsx", ".py", ".rb", ".php", ".exs")
_OF_THE_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/etc/", "/lib/", "/nix/", "/System/", "/opt/homebrew/")
_NO_FILES = re.compile(r"/(?:proc|sys|dev(?!/shm/))/")
_MOST_TEXT, _MOST_JSON, _HEAD, _MOST_BASES, _MOST_FOLLOWED = 500_000, 10**8, 512, 4, 30


class Search:
    """Gathers `links`. It caches what it reads, so it serves one scan."""

    def __init__(self, places: Places, mounts: Mounts, private: Iterable[str]) -> None:
        self._places, self.home, self.mounts = places, places.home, mounts
        self.links: set[Link] = set()
        self.unread: list[str] = []  # what it had to read, and found on a hung mount
        self._resolver = PathResolver(PathSet(private), mounts)
        self._dependencies: dict[str, list[str]] = {}
        self._followed: dict[str, set[str]] = {}  # scripts, by the source that runs them

    @cached_property
    def versions(self) -> dict[VersionPolicy, list[str]]:
        """The folders of the versions on the disk that a package may have downloaded."""
        found: dict[VersionPolicy, list[str]] = {}
        for cache in CACHES.values():
            if cache.versions and cache.versions.package:
                for place in set(possible_places(cache, self._places)):
                    for name in self._resolver.names(self._resolver.real(place)):
                        found.setdefault(cache.versions, []).append(join(place, name))
        return found

    def reach(self, path: str) -> str:
        """Return the real path of something that must be read, or nothing if it may not be touched."""
        real = self._resolver.real(path)
        if self._resolver.is_hung(real):
            self.unread.append(path)
        return "" if self._resolver.is_closed(real) else real

    def steps_to(self, path: str) -> list[str]:
        """Return the path, above link on the way, and its real path; nothing unless it may be touched."""
        real = self._resolver.real(path)
        return [] if self._resolver.is_closed(real) else [path, *self._resolver.links_on(path), real]

    def entries(self, folder: str) -> list[os.DirEntry[str]]:
        """Return what is in the folder by its real path, less mount points."""
        with suppress(OSError, ValueError), os.scandir(self.reach(folder)) as listing:
            found = [entry for entry in listing if entry.path not in self.mounts.by_path]
            self._resolver.note_real(entry.path for entry in found if entry.is_dir(follow_symlinks=False))
            return found
        return []

    def matching(self, folder: str, pattern: str) -> list[str]:
        """Return the paths below the folder that a glob may stand for. Its plain names may be absent."""
        found = [folder]
        for glob in pattern.split("/"):
            if "*" in glob:
                entries = [entry for path in found for entry in self.entries(path)]
                found = [entry.path for entry in entries if fnmatchcase(entry.name, glob)]
            else:
                found = [join(path, glob) for path in found]
        return found

    def read(self, path: str, most: int = _MOST_TEXT) -> str:
        real = self.reach(path)
        return host.read_text(real, most) if os.path.isfile(real) else ""

    def link(self, path: str, *, runs: bool = False, among_packages: bool = False) -> None:
        """Note where the path leads, if it is a link. With `runs`, a project that it leads to is run."""
        if not self._resolver.is_closed(self._resolver.real(parent(path))) and (
            target := host.read_link(path)
        ):
            self.add(Link(path, os.path.join(parent(path), target), among_packages), runs)

    def file(self, path: str, base: str, *, runs: bool = True, source: str = "") -> None:
        """Note the paths that the file names. Relative ones start at `base`, or beside the file."""
        real = self.reach(path)
        if (info := _lstat(real)) and stat.S_ISREG(info.st_mode):
            version = (info.st_ino, info.st_size, info.st_ctime_ns)
            found = _spellings_in(real, name_of(path), self.home, version)
            self._mentions(source or path, found, [base, parent(real)], runs)

    def text(self, source: str, text: str, base: str) -> None:
        self._mentions(source, spellings(text, self.home), [base], runs=True)

    def add(self, link: Link, runs: bool = False) -> str:
        """Note the link under every path that it passes through, and return its real target."""
        real = self._resolver.real(link.target)
        for path in (*self._resolver.links_on(link.target), real):
            for target in (path, *self.mounts.other_paths(path)):
                self.links.add(replace(link, target=target))
        if folder := self._folder_that_runs(real, runs):
            self.links.update(
                Link(link.source, needed, is_mention=True) for needed in self.dependencies(folder)
            )
        return real

    def dependencies(self, folder: str) -> list[str]:
        """Return the dependency folders that a program in the folder finds, the nearest first."""
        found: list[str] = []
        for above in upwards(folder):
            if within(self.home, above):
                break
            found += self._dependencies_in(above)
            if found and ".git" in self._resolver.names(above):
                break
        return found

    def is_in_dependencies(self, path: str) -> bool:
        return any(
            above in self._dependencies_in(parent(above)) for above in upwards(self._resolver.real(path))
        )

    def _dependencies_in(self, folder: str) -> list[str]:
        if folder not in self._dependencies:
            self._dependencies[folder] = [
                self._resolver.real(path)
                for name in self._resolver.names(folder)
                if (path := join(folder, name))
                if name in DEPENDENCY_FOLDERS or ("env" in name and self._lstat(f"{path}/pyvenv.cfg"))
            ]
        return self._dependencies[folder]

    def _folder_that_runs(self, real: str, runs: bool) -> str:
        """Return the folder of a script, or with `runs` a project itself. Any other path runs nothing."""
        if real.startswith(_OF_THE_SYSTEM) or not (info := self._lstat(real)):
            return ""
        if stat.S_ISDIR(info.st_mode):
            is_run = runs and (
                self._dependencies_in(real) or any(map(is_manifest, self._resolver.names(real)))
            )
            return real if is_run else ""
        return parent(real) if real.endswith(_SCRIPTS) or info.st_mode & stat.S_IXUSR else ""

    def _mentions(self, source: str, found: Sequence[Readings], bases: list[str], runs: bool) -> None:
        bases, entered = list(dict.fromkeys(map(self._resolver.real, bases))), list[str]()
        for readings in found:
            for path in self._paths_meant(readings, [*bases, *entered[-_MOST_BASES:]]):
                # `cd FOLDER && npm start` runs the project, and a bare `cd FOLDER` does not.
                goes_on = any(map(str.isalpha, readings[-1][len(path) :]))
                real = self.add(Link(source, path, is_mention=True), runs or goes_on)
                if (info := self._lstat(real)) and stat.S_ISDIR(info.st_mode):
                    if real != "/" and real not in entered[-1:]:
                        entered.append(real)  # as after `cd`
                elif info and real.endswith(_SHELL_SCRIPTS):
                    self._follow(source, real)

    def _follow(self, source: str, script: str) -> None:
        """A shell script that is run needs what it names in turn."""
        is_personal = not script.startswith(_OF_THE_SYSTEM) and not locations.is_installed(script)
        followed = self._followed.setdefault(source, set())
        if is_personal and script not in followed and len(followed) < _MOST_FOLLOWED:
            followed.add(script)
            self.file(script, parent(script), runs=False, source=source)

    def _paths_meant(self, readings: Readings, bases: Sequence[str]) -> Iterator[str]:
        """Yield the path that the readings stand for. A relative one must exist, or it is only a word."""
        if readings[0].startswith("/"):
            if not _NO_FILES.match(readings[0]) and (best := self._best_reading(readings)):
                yield best
            return
        first = readings[0].partition("/")[0]
        for base in bases:
            if first in (".", "..") or first in self._resolver.names(base):
                best = self._best_reading([join(base, reading) for reading in readings])
                if best and self._lstat(best) and self._resolver.real(best) != base:
                    yield best

    def _best_reading(self, readings: Sequence[str]) -> str:
        """Return the reading that goes deepest into folders that exist. Its last name may be yet to come."""
        ranked = []
        for path in (reading.rstrip("/") or "/" for reading in readings):
            if not self._lstat(parent(path)) and not self._resolver.is_closed(
                self._resolver.real(parent(path))
            ):
                break
            ranked.append((path.count("/"), bool(self._lstat(path)), path))
        return max(ranked)[2] if ranked else ""

    def _lstat(self, path: str) -> os.stat_result | None:
        real = self._resolver.real(path)
        return None if self._resolver.is_closed(real) else _lstat(real)


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=8192)
def _spellings_in(path: str, name: str, home: str, version: object) -> tuple[Readings, ...]:
    """`name` tells the format, and `version` is there to key the cache."""
    content = host.read_bytes(path, _HEAD)
    if len(content) == _HEAD and (b"\0" not in content or name.endswith(".plist")):
        content = host.read_bytes(path, _MOST_JSON if name in PROJECT_RECORDS else _MOST_TEXT)
    return spellings(parsing.text_of(name, content), home)
