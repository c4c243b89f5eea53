"""What bears on a scan unit from outside it: the folders above, when it arrived, and links into it."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.walk import Surroundings
from hygiene_tui.core.paths import PathSet, join, name_of, parent, upwards, within
from hygiene_tui.core.rules import locations
from hygiene_tui.core.rules.file_rules import KEEP_MARKER
from hygiene_tui.system.host import call_with_timeout, read_bytes, read_text
from hygiene_tui.system.path_aliases import PathResolver
from hygiene_tui.system.walk.request import Protection


def read_surroundings(folder: str) -> Surroundings:
    """Return what the folders above say. If they hang they may be evidence, so nothing below is offered."""
    try:
        return call_with_timeout(lambda: _read_surroundings(folder), key=f"around {folder}")
    except TimeoutError:
        return Surroundings(in_evidence=True)


def _read_surroundings(folder: str) -> Surroundings:
    above = list(upwards(folder))
    other_checkout = next(filter(_is_other_checkout, above), "")
    return Surroundings(other_checkout, in_evidence=any(map(is_run_evidence, above)))


def _is_other_checkout(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in locations.OTHER_VCS)


def is_run_evidence(path: str) -> bool:
    """Whether it is the evidence folder of a `hygiene run`, which left its receipt beside it."""
    return path.endswith("/evidence") and '"scratch_kept"' in read_text(f"{parent(path)}/receipt.json")


def may_be_tracked(path: str) -> bool:
    """Whether the records of a checkout around it that is not git hold its name."""
    for folder in upwards(parent(path)):
        for store, records in locations.TRACKED_NAMES_IN.items():
            if os.path.lexists(join(folder, store)):
                files = glob.glob(glob.escape(join(folder, store)) + records)
                return any(os.fsencode(name_of(path)) in read_bytes(file, 10**9) for file in files)
    return False


def protections(top: str, protection: Protection) -> Iterator[str]:
    """Yield what protects the folder from above, also by way of a bind mount."""
    pattern = protection.pattern
    for path in upwards(top):
        if os.path.lexists(join(path, KEEP_MARKER)) or (pattern and re.match(pattern, path)):
            yield path
    for here, there in protection.other_paths:
        if any(os.path.lexists(join(path, KEEP_MARKER)) for path in upwards(there)):
            yield here


class ArrivalTimes:
    """When things were moved or copied into a root. Their own times can be any age."""

    def __init__(self, root: str, undisturbed: Mapping[str, float]) -> None:
        self._root, self._undisturbed = root, undisturbed
        self._folders: dict[str, tuple[float, float]] = {}  # its mtime, and its arrival

    def of(self, path: str, changed: float) -> float:
        """Return when the path arrived, at the latest. `changed` is its ctime."""
        mtime, folder_arrived = self._folder(parent(path))
        return max(min(changed, mtime), folder_arrived)

    def of_child(self, path: str) -> float:
        with suppress(OSError):
            return self.of(path, os.lstat(path).st_ctime)
        return 0

    def _folder(self, path: str) -> tuple[float, float]:
        if path not in self._folders:
            self._folders[path] = (0, 0)
            with suppress(OSError):
                info = os.lstat(path)
                # A new file in a folder moves both of its times, and says nothing about the old files.
                moved = path != self._root and within(path, self._root) and info.st_ctime > info.st_mtime + 1
                above = self._folder(parent(path))[1] if within(parent(path), self._root) else 0
                arrived = self.of(path, info.st_ctime) if moved else above
                self._folders[path] = (self._undisturbed.get(path, info.st_mtime), arrived)
        return self._folders[path]


def resolved(links: Iterable[Link], top: str, mounts: Mounts) -> Iterator[Link]:
    """Spell each target as a walk would. What lies on a hung mount stays as it is."""
    resolver = PathResolver(PathSet(), mounts)
    for link in links:
        folder = parent(link.target)
        real = folder if within(folder, top) else resolver.real(folder)
        yield link if real == folder else replace(link, target=os.path.join(real, name_of(link.target)))


def editable_installs(site_packages: str, names: Sequence[str]) -> Iterator[Link]:
    """Yield a link for each project that `pip install -e` has named in a file here."""
    for name in names:
        if name.endswith((".pth", ".egg-link")) or (name.startswith("__editable__") and name.endswith(".py")):
            path = join(site_packages, name)
            pieces = read_text(path, 100_000).split("'" if name.endswith(".py") else "\n")
            yield from (
                Link(path, os.path.normpath(piece), True)
                for piece in pieces
                if piece.startswith("/") and "\0" not in piece
            )
