"""A `node_modules` folder: what its manager's record proves, and what installs the same packages again."""

import math
import os
import re
import stat
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from hygiene_tui.core.paths import join, parent, relative, upwards, within
from hygiene_tui.core.tools.node import MANAGERS, MANIFEST, NPM, Manager
from hygiene_tui.core.units import MINUTE
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.prover import (
    SETTLING,
    Entry,
    Prover,
    Written,
    comes_from,
    first_bytes,
    link_target,
    mtime_of,
)

_PACKAGE = re.compile(r"/node_modules/((?:@[^/]+/)?[^/@.][^/]*)$")
_HOLDS_PACKAGES = re.compile(r"/node_modules(?:/@[^/]+|/\.bin)?$")
_LOCAL = re.compile(r"""[ /"']((?:@[\w.-]+/)?[\w.-]+)(?:@|": ?\{[^{}]*?"resolved": ?")file:([^"'\n#():]+)""")
_WORKSPACE_DEPTH = 5
_HANDWRITTEN = 100_000  # bytes; a bigger file in a package is a bundle or a binary


@dataclass(frozen=True, slots=True)
class Ledger:
    """A manager's record of what it installed."""

    manager: Manager
    project: str  # where the manager ran
    path: str
    packages: frozenset[str]  # those that it can install again
    local: tuple[str, ...]  # the tarballs and folders that packages came from
    time: float


class NodeProver(Prover):
    def inputs(self) -> Sequence[str]:
        ledger = read_ledger(self.top, self.walk)
        return ledger.local if ledger else ()

    def consulted(self) -> Sequence[str]:
        found = list(self.inputs())
        for project in _projects_around(self.top):
            ledgers = [join(project, name) for manager in MANAGERS for name, _ in manager.ledgers]
            found += (path for path in ledgers if not within(path, self.top))
            if any(map(os.path.lexists, ledgers)):
                break
        return found

    def written(
        self, folder: str, info: os.stat_result, entries: Sequence[Entry], around: Written | None
    ) -> Written | None:
        package = _PACKAGE.search(folder, max(0, len(folder) - 250))
        ledger = package and read_ledger(self.top, self.walk)
        manifest = next((each for name, each in entries if name == MANIFEST), None) if ledger else None
        if not (package and ledger and manifest and package[1] in ledger.packages):
            return around  # a package may ship a `node_modules` of its own
        # An edit of `package.json` must not vouch for itself, so the folder and its other entries count too.
        start, changed = min(manifest.st_mtime, info.st_mtime), manifest.st_ctime
        if "/.pnpm/" in folder:  # pnpm makes a folder around each package, and nobody else writes there
            own = os.lstat(folder[: package.start()])
            start = min(start, own.st_mtime)
            changed = own.st_ctime if manifest.st_nlink > 1 else changed
        others = sorted(each.st_mtime for name, each in entries if name != MANIFEST) or [start]
        # npm gives each file the time of the install. The others link or copy older files from a store.
        is_fresh = ledger.manager is NPM
        about = min(start, others[len(others) // 2 if is_fresh else -1])
        if about > ledger.time + MINUTE:
            return None
        earliest = start - MINUTE if is_fresh else -math.inf
        # One package that came alone, between two installs, may be a person's copy in its place.
        is_alone = is_fresh and _came_alone(about, ledger, self.walk)
        return Written(about, max(about, ledger.time), earliest, changed, _HANDWRITTEN if is_alone else 0)

    def _not_installed(
        self, fd: int, folder: str, files: Sequence[Entry], written: Written | None
    ) -> Sequence[Entry]:
        rest = super()._not_installed(fd, folder, files, written)
        if rest and _HOLDS_PACKAGES.search(folder) and (ledger := read_ledger(self.top, self.walk)):
            return [each for each in rest if not self._leads_to_a_package(fd, folder, each, ledger)]
        return rest

    def _leads_to_a_package(self, fd: int, folder: str, entry: Entry, ledger: Ledger) -> bool:
        """Whether it is one of the manager's links, or the script that pnpm writes in place of one."""
        name, info = entry
        if not Written(ledger.time, ledger.time).covers(info):
            return False
        if stat.S_ISLNK(info.st_mode):
            target = link_target(folder, name) if self.exact else self.top
            return within(target, self.top) or within(target, join(ledger.project, "node_modules"))
        return folder.endswith("/.bin") and first_bytes(fd, name, 18) == b"#!/bin/sh\nbasedir="


@lru_cache(maxsize=64)
def read_ledger(top: str, walk: float) -> Ledger | None:
    """Return the newest record that covers the folder. In a workspace it lies further up."""
    for project in _projects_around(top):
        found = [
            (name.startswith("node_modules/"), time, join(project, name), pattern, manager)
            for manager in MANAGERS
            for name, pattern in manager.ledgers
            if (time := mtime_of(join(project, name))) < math.inf
        ]
        if found:
            is_inside, time, path, pattern, manager = max(found)
            text = read_text(path, 10**8)
            if project != parent(top) and relative(parent(top), project) not in text:
                return None
            named = _LOCAL.findall(text) if '"file:' in text or "@file:" in text else []
            local = {name: os.path.normpath(os.path.join(project, place)) for name, place in named}
            gone = {name for name, place in local.items() if not comes_from(place, top)}
            packages = frozenset(re.findall(pattern, text)) - gone
            # A lockfile's time says nothing about the install.
            return Ledger(
                manager, project, path, packages, (*local.values(),), time if is_inside else math.inf
            )
    return None


def _projects_around(top: str) -> Iterator[str]:
    for project in islice(upwards(parent(top)), _WORKSPACE_DEPTH):
        yield project
        if os.path.lexists(f"{project}/.git"):
            break


def _came_alone(time: float, ledger: Ledger, walk: float) -> bool:
    if ledger.time - time < SETTLING:
        return False
    times = _package_times(ledger.path, walk)
    return bisect_right(times, time + SETTLING) - bisect_left(times, time - SETTLING) < 2


@lru_cache(maxsize=64)
def _package_times(ledger: str, walk: float) -> list[float]:
    """Return when each package that npm's record lists was written, in order."""
    project, names = (
        parent(parent(ledger)),
        re.findall(r'"([^"\n]*node_modules/[^"]+)": ?\{', read_text(ledger, 10**8)),
    )
    return sorted(mtime_of(f"{project}/{name}/{MANIFEST}") for name in names)
