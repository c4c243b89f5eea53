"""One file can have several paths: through links, in other letter case, and through bind mounts."""

import glob
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from hygiene_tui.core import paths
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.paths import PathSet, join, literal_prefix, name_of, parent
from hygiene_tui.system import host


class PathAliases:
    """Finds a path's real name, and its other names through links and bind mounts.

    It remembers what it read, so it serves one look. It touches nothing in the `private` folders.
    """

    def __init__(self, mounts: Mounts, private: Iterable[str] = ()) -> None:
        self._mounts, self._private = mounts, PathSet(private)
        self._disk = _Disk(self._private)

    def real(self, wanted: Iterable[str]) -> dict[str, str | None]:
        """Each path without links and in the disk's letter case; None if it is absent.

        A path that cannot be looked at, as on a hung mount, stays as it is.
        """
        found: dict[str, str | None] = {path: path for path in wanted}
        by_mount: dict[str, list[str]] = {}
        for path in found:
            if path.startswith("/") and not path.startswith(("/proc/", "/sys/", "/dev/fd/")):
                by_mount.setdefault(self._mounts.holding(path).path, []).append(path)
        for mount, group in by_mount.items():
            with suppress(OSError):
                found |= host.in_time(partial(self._disk.existing, group), key=f"spell {mount}")
        return found

    def of_folders(self, folders: Iterable[str]) -> tuple[str, ...]:
        """The folders, and every other path that shows one of them or a part of one."""
        named = [name for pair in self.real(folders).items() for name in pair if name]
        elsewhere = (there for name in named for _, there in self._mounts.shown_elsewhere(name))
        return tuple(dict.fromkeys((*named, *elsewhere)))

    def of_globs(self, globs: Iterable[str]) -> tuple[str, ...]:
        """The globs, and others that match the same files under their other paths."""
        named = list(dict.fromkeys(each for pattern in globs for each in self._on_disk(pattern)))
        elsewhere = (
            glob.escape(there.rstrip("/")) + rest
            for pattern in named
            for here, there in self._mounts.shown_elsewhere(_fixed_folder(pattern))
            for rest in paths.rest_of_glob(pattern, here)
        )
        return tuple(dict.fromkeys((*named, *elsewhere)))

    def _on_disk(self, pattern: str) -> Iterator[str]:
        yield pattern
        folder = _fixed_folder(pattern)
        with suppress(OSError):
            real, any_case = host.in_time(partial(self._disk.locate, folder), key=f"resolve {folder}")
            for reading in paths.readings_of_glob(pattern) if any_case else [pattern]:
                rest = reading[len(folder.rstrip("/")) :]
                yield real.rstrip("/") + (paths.in_any_case(rest) if any_case else rest) or "/"


def real_path(path: str) -> str:
    """`os.path.realpath`, in the letter case that the disk stores. It waits for a hung mount."""
    return _Disk(PathSet()).real(os.path.realpath(path))


def folded(name: str) -> str:
    """Return a form that is equal for names that a case-insensitive disk takes for one."""
    return unicodedata.normalize("NFD", name).casefold()


def _fixed_folder(pattern: str) -> str:
    prefix = literal_prefix(pattern)
    return pattern if prefix == pattern else parent(prefix)


class _Disk:
    def __init__(self, private: PathSet) -> None:
        self._private = private
        self._real = {"/": "/"}
        self._listings: dict[str, frozenset[str]] = {}

    def existing(self, wanted: list[str]) -> dict[str, str | None]:
        return {
            path: real if self._private.above(real := self.real(path)) or os.path.lexists(real) else None
            for path in wanted
        }

    def locate(self, folder: str) -> tuple[str, bool]:
        """Its real path, and whether letter case is ignored there."""
        real = self.real(folder)
        if self._private.above(real):
            return real, True
        lettered = next((name for name in self._names(real) if name != name.swapcase()), None)
        around, name = (real, lettered) if lettered else (parent(real), name_of(real))
        return real, _answers_swapped(around, name) and name.swapcase() not in self._names(around)

    def real(self, path: str) -> str:
        unknown = []
        for each in paths.upwards(path):
            if each in self._real:
                break
            unknown.append(each)
        for each in reversed(unknown):
            self._real[each] = self._child(self._real.get(parent(each), "/"), name_of(each))
        return self._real.get(path, path)

    def _child(self, folder: str, name: str) -> str:
        path = join(folder, name)
        if name in (".", ".."):
            return os.path.normpath(path)
        if self._private.above(folder):
            return path
        if os.path.islink(path):
            self._real[path] = path  # ends a loop of links
            with suppress(OSError):
                path = self.real(os.path.join(folder, os.readlink(path)).rstrip("/") or "/")
            return path
        if (name.isascii() and not _answers_swapped(folder, name)) or name in (names := self._names(folder)):
            return path
        stored = next((each for each in names if folded(each) == folded(name)), name)
        return join(folder, stored) if os.path.lexists(path) else path

    def _names(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            self._listings[folder] = frozenset()
            with suppress(OSError):
                self._listings[folder] = frozenset(os.listdir(folder))
        return self._listings[folder]


def _answers_swapped(folder: str, name: str) -> bool:
    """Is the name there in the opposite case? Inodes cannot tell: some drivers give each spelling its own."""
    return name != name.swapcase() and os.path.lexists(join(folder, name.swapcase()))
