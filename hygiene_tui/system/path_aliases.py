"""Find the other paths of a file: through links, in other letter case, and through bind mounts."""

import glob
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from hygiene_tui.core import paths
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.paths import PathSet, join, literal_prefix, name_of, parent
from hygiene_tui.system import host


class PathAliases:
    """Finds a path's real name, and its other names through links and bind mounts.

    It remembers what it read, so it serves one scan. It touches nothing in the `private` folders.
    A path on a hung mount stays as it is spelt. Any other lack of an answer raises TimeoutError.
    """

    def __init__(self, mounts: Mounts, private: Iterable[str] = ()) -> None:
        self._mounts, self._resolver = mounts, PathResolver(PathSet(private), mounts)

    def real(self, wanted: Iterable[str]) -> dict[str, str | None]:
        """Return each path without links and in the disk's letter case; None if it is absent."""
        found: dict[str, str | None] = {path: path for path in wanted}
        by_mount: dict[str, list[str]] = {}
        for path in found:
            if path.startswith("/") and not path.startswith(("/proc/", "/sys/", "/dev/fd/")):
                by_mount.setdefault(self._mounts.holding(path).path, []).append(path)
        for mount, group in by_mount.items():
            found |= host.call_with_timeout(
                partial(self._resolver.existing, group), f"spell {mount}", 4 * host.PATIENCE
            )
        return found

    def of_folders(self, folders: Iterable[str]) -> tuple[str, ...]:
        """Return the folders, and every other path that shows one of them or a part of one."""
        named = [name for pair in self.real(folders).items() for name in pair if name]
        elsewhere = (there for name in named for _, there in self._mounts.shown_elsewhere(name))
        return tuple(dict.fromkeys((*named, *elsewhere)))

    def of_globs(self, globs: Iterable[str]) -> tuple[str, ...]:
        """Return the globs, and others that match the same files under their other paths."""
        named = list(dict.fromkeys(spelling for pattern in globs for spelling in self._on_disk(pattern)))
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
        locate = partial(self._resolver.locate, folder)
        real, any_case = host.call_with_timeout(locate, f"locate {folder}", 4 * host.PATIENCE)
        for reading in paths.readings_of_glob(pattern) if any_case else [pattern]:
            rest = reading[len(folder.rstrip("/")) :]
            yield real.rstrip("/") + (paths.in_any_case(rest) if any_case else rest) or "/"


def real_path(path: str) -> str:
    """`os.path.realpath`, in the letter case that the disk stores. It waits for a hung mount."""
    return PathResolver(PathSet(), Mounts({})).real(os.path.realpath(path))


def real_unless_hung(mounts: Mounts) -> Callable[[str], str]:
    """Return a `real_path` for absolute paths that leaves the part on a hung mount as it is spelt."""
    resolver = PathResolver(PathSet(), mounts)

    def resolve(path: str) -> str:
        real = resolver.real(path)
        return real if resolver.is_hung(real) else real_path(path)

    return resolve


def folded(name: str) -> str:
    """Return a form that is equal for names that a case-insensitive disk takes for one."""
    return unicodedata.normalize("NFD", name).casefold()


def _fixed_folder(pattern: str) -> str:
    prefix = literal_prefix(pattern)
    return pattern if prefix == pattern else parent(prefix)


class PathResolver:
    """Resolves paths name by name. It asks each mount for a sign of life before it steps on it."""

    def __init__(self, private: PathSet, mounts: Mounts) -> None:
        self._closed, self._mounts = private, mounts
        self._private, self._hung = private, PathSet()
        self._real = {"/": "/"}
        self._links: dict[str, tuple[str, ...]] = {}
        self._listings: dict[str, frozenset[str]] = {}

    def is_closed(self, real: str) -> bool:
        """Whether a path that `real` returned must not be touched."""
        return bool(self._closed.above(real))

    def is_hung(self, real: str) -> bool:
        return bool(self._hung.above(real))

    def existing(self, wanted: list[str]) -> dict[str, str | None]:
        """Return each path's real name; None if it is absent."""
        found: dict[str, str | None] = {}
        for path in wanted:
            real = self.real(path)
            found[path] = real if self.is_closed(real) or os.path.lexists(real) else None
        return found

    def locate(self, folder: str) -> tuple[str, bool]:
        """Return its real path, and whether letter case is ignored there."""
        real = self.real(folder)
        if self.is_closed(real):
            return real, True
        lettered = next((name for name in self.names(real) if name != name.swapcase()), None)
        around, name = (real, lettered) if lettered else (parent(real), name_of(real))
        return real, _answers_swapped(around, name) and name.swapcase() not in self.names(around)

    def real(self, path: str) -> str:
        if path in self._real:
            return self._real[path]
        path, unknown = _tidy(path), []
        for step in paths.upwards(path):
            if step in self._real:
                break
            unknown.append(step)
        for step in reversed(unknown):
            above, name = parent(step), name_of(step)
            folder = self._real.get(above, "/")
            self._real[step] = self._child(folder, name)
            if links := self._links.get(above, ()) + self._links.get(join(folder, name), ()):
                self._links[step] = links
        return self._real.get(path, path)

    def note_real(self, listed: Iterable[str]) -> None:
        """Take these for real paths, as a listing has just shown, and save asking the disk."""
        self._real.update((path, path) for path in listed)

    def links_on(self, path: str) -> tuple[str, ...]:
        """Return where each link lies that is followed on the way to the path's real name."""
        self.real(path)
        return self._links.get(_tidy(path), ())

    def names(self, folder: str) -> frozenset[str]:
        """Return the names in a real folder; none if it is closed or cannot be read."""
        if folder not in self._listings:
            self._listings[folder] = frozenset()
            with suppress(OSError, ValueError):
                self._listings[folder] = frozenset(() if self.is_closed(folder) else os.listdir(folder))
        return self._listings[folder]

    def _child(self, folder: str, name: str) -> str:
        path = join(folder, name)
        if name in (".", ".."):
            return os.path.normpath(path)
        if path in self._real:
            return self._real[path]
        if self.is_closed(folder) or (path in self._mounts.by_path and not self._answers(path)):
            return path
        if os.path.islink(path):
            self._real[path] = path  # ends a loop of links
            if target := host.read_link(path):
                target = os.path.join(folder, target)
                self._real[path], self._links[path] = self.real(target), (path, *self.links_on(target))
            return self._real[path]
        if name.isascii() and not _answers_swapped(folder, name):
            return path
        names = self.names(folder)
        if name in names:
            return path
        stored = next((other for other in names if folded(other) == folded(name)), name)
        return join(folder, stored) if os.path.lexists(path) else path

    def _answers(self, mount: str) -> bool:
        """Return whether the mount may be entered, and close it if not. An automounter is never woken."""
        if self._mounts.by_path[mount].fstype != "autofs" and not self._private.above(mount):
            try:
                host.call_with_timeout(partial(os.statvfs, mount), key=mount)
                return True
            except TimeoutError:
                self._hung = PathSet([*self._hung.below("/"), mount])
            except OSError:
                return True
        self._closed = PathSet([*self._closed.below("/"), mount])
        return False


def _tidy(path: str) -> str:
    """Return it without doubled or trailing slashes."""
    if "//" in path:
        path = re.sub("//+", "/", path)
    return path.rstrip("/") or path[:1]


def _answers_swapped(folder: str, name: str) -> bool:
    """Is the name there in the opposite case? Inodes cannot tell: some drivers give each spelling its own."""
    return name != name.swapcase() and os.path.lexists(join(folder, name.swapcase()))
