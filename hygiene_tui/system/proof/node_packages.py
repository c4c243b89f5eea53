"""The prover for `node_modules`: which files are still as the package manager installed them."""

import glob
import math
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import TYPE_CHECKING

from hygiene_tui.core.facts.unproven import FileStatus
from hygiene_tui.core.paths import join, parent, relative, upwards, within
from hygiene_tui.core.tools.ecosystem import Proof
from hygiene_tui.core.tools.node import MANAGERS, MANIFEST, Manager
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.node_sources import Source, SourceForm, Sources, berry_zips, read_sources
from hygiene_tui.system.proof.prover import (
    CLEARLY_LATER,
    Entry,
    ProofOptions,
    Prover,
    UnpackedProver,
    Unproved,
    first_bytes,
    link_target,
    mtime_of,
)

if TYPE_CHECKING:
    from hygiene_tui.system.proof.node_published import Published

_PACKAGE = re.compile(r"/node_modules/((?:@[^/]+/)?[^/@.][^/]*)(?=/|$)")
_HOLDS_LINKS = re.compile(r"/node_modules(?:/@[^/]+|/\.bin)?$")
_LOCAL = re.compile(r"""(?:@|"resolved": ?")file:([^"'\n#():]+)""")
_INSTALL_SCRIPT = re.compile(r'"(?:(?:pre|post)?install|gypfile)" *:')
_CODE = re.compile(r"\.(?:[cm]?[jt]sx?|json|map|css|wasm|node)$")
_ONLY_SCRIPTS_WRITE = re.compile(r"/build/(?:Release|Debug)/|/node_modules/electron/dist/")
_WORKSPACE_DEPTH = 5
_SAMPLES = 8
_MOST_CACHED = 8  # lists of sources

_sources_read: dict[tuple[str, float], Sources] = {}


@dataclass(frozen=True, slots=True)
class InstallRecord:
    """A manager's record of what it installed."""

    manager: Manager
    project: str  # where the manager ran
    path: str
    text: str
    local: tuple[str, ...]  # the tarballs and folders that packages came from
    time: float  # when the install ended


@dataclass(frozen=True, slots=True)
class _Package:
    folder: str
    finding: FileStatus | None = None  # for each of its files, unless that is found to be edited
    published: "Published | None" = None  # only a recheck opens it


class NodeProver(Prover):
    def __init__(self, top: str, proof: Proof, options: ProofOptions) -> None:
        super().__init__(top, proof, options)
        self._record = read_install_record(top, self.walk)
        self._packages: dict[str, _Package | None] = {}  # by folder

    @cached_property
    def _sources(self) -> Sources:
        if not (record := self._record):
            return {}
        if (key := (record.path, self.walk)) not in _sources_read:
            if len(_sources_read) > _MOST_CACHED:
                _sources_read.clear()
            _sources_read[key] = read_sources(
                record.manager, record.project, record.text, self.options.caches
            )
        return _sources_read[key]

    def inputs(self) -> Sequence[str]:
        return self._record.local if self._record else ()

    def checked_against(self) -> Sequence[str]:
        # A cache is cleaned as a whole, so a few of its files stand for all.
        sources = chain.from_iterable(self._sources.values())
        cached = (source.path for source in sources if source.path and source.form is not SourceForm.LOCAL)
        return list(islice(cached, _SAMPLES))

    def is_in_package(self, folder: str) -> bool:
        return bool(_PACKAGE.search(folder, len(parent(self.top))))

    def _check_packages(self, fd: int, folder: str, files: Sequence[Entry]) -> Iterator[Unproved]:
        if not (record := self._record):
            yield from self._check_unlisted(folder, files)
            return
        if _HOLDS_LINKS.search(folder):
            files = [entry for entry in files if not self._is_managers_link(fd, folder, entry, record)]
        package = self._package_of(folder) if files else None
        if not package:
            yield from self._check_unlisted(folder, files)
        elif package.published:
            findings = ((entry, self._compare(fd, folder, entry, package)) for entry in files)
            yield from ((*entry, finding) for entry, finding in findings if finding)
        elif package.finding is FileStatus.UNCHECKED:
            installed = self._installed_at(package.folder)
            for name, info in files:
                yield name, info, FileStatus.EDITED if info.st_mtime > installed else FileStatus.UNCHECKED
        elif package.finding:
            yield from ((name, info, package.finding) for name, info in files)
        else:  # a scan expects the package to be intact
            too_late = record.time + CLEARLY_LATER
            yield from ((name, info, FileStatus.UNKNOWN) for name, info in files if info.st_mtime > too_late)

    def _compare(self, fd: int, folder: str, entry: Entry, package: _Package) -> FileStatus | None:
        """Compare the file with the published package. Returns None if it is proven."""
        assert package.published and self._record
        name, info = entry
        path = relative(join(folder, name), package.folder)
        is_same = package.published.matches(self, fd, path, entry)
        if is_same:
            return package.finding
        if info.st_mtime <= self._record.time and _has_install_script(package.folder, self.walk):
            if is_same is None and _ONLY_SCRIPTS_WRITE.search(f"{folder}/") and not name.endswith(".node"):
                return None
            # A later install vouches for an addon that was built by hand, so it is saved if it fits.
            if is_same is None and self.is_compiled(fd, entry):
                return FileStatus.LOCAL
            if _is_a_neighbours_program(package.folder, info):
                return None
        # What a program has put in its package since may be bulk, and a scan has shown it as that.
        is_bulk = (
            is_same is None and info.st_mtime > self._record.time + CLEARLY_LATER and not _CODE.search(name)
        )
        return FileStatus.UNKNOWN if is_bulk else FileStatus.EDITED

    def _check_unlisted(self, folder: str, files: Sequence[Entry]) -> Iterator[Unproved]:
        """In a package that no record lists, code that is newer than the install is somebody's work."""
        installed = math.inf
        if found := _PACKAGE.search(folder, len(parent(self.top))):
            installed = self._installed_at(folder[: found.end()])
        for name, info in files:
            is_work = info.st_mtime > installed and _CODE.search(name)
            yield name, info, FileStatus.EDITED if is_work else FileStatus.UNKNOWN

    def _installed_at(self, package: str) -> float:
        """A later install of another package moves the record's time, but not that of this manifest."""
        ended = self._record.time if self._record else math.inf
        return min(ended, mtime_of(f"{package}/{MANIFEST}") + CLEARLY_LATER)

    def _package_of(self, folder: str) -> _Package | None:
        """Return the innermost listed package that holds the folder."""
        around: list[_Package] = []
        for found in _PACKAGE.finditer(folder, len(parent(self.top))):
            path = folder[: found.end()]
            if path not in self._packages:
                self._packages[path] = self._read_package(path, found[1], around)
            if package := self._packages[path]:
                around.append(package)
        return around[-1] if around else None

    def _read_package(self, folder: str, name: str, around: Sequence[_Package]) -> _Package | None:
        """Return None if the record does not list it, or if it is shipped inside another package."""
        if not (sources := self._sources_of(folder, name)):
            return None
        forms = {source.form for source in sources}
        if SourceForm.LOCAL in forms and not all(
            _is_file_outside(source.path, self.top) for source in sources
        ):
            return _Package(folder, FileStatus.UNKNOWN)
        # A file that is linked to bun's cache equals it whatever was done to it.
        is_local = SourceForm.LOCAL in forms or (
            SourceForm.FOLDER in forms and _is_linked(f"{folder}/{MANIFEST}")
        )
        intact = FileStatus.LOCAL if is_local else None
        if not self.exact:
            return _Package(folder, FileStatus.UNCHECKED if SourceForm.MISSING in forms else intact)
        from hygiene_tui.system.proof.node_published import open_source  # here, as a scan opens none

        try:
            manifest = (f"{folder}/{MANIFEST}", os.lstat(f"{folder}/{MANIFEST}"))
        except OSError:
            return None
        for outer in around:
            if outer.published and outer.published.matches(
                self, -1, relative(manifest[0], outer.folder), manifest
            ):
                return None
        # Of several versions, the installed one has the same manifest.
        is_complete = True
        for source in sources:
            if not (published := open_source(source, self.walk)):
                is_complete = False
            elif published.matches(self, -1, MANIFEST, manifest):
                return _Package(folder, intact, published)
        # An edited manifest must not come back without its package, so all of that is saved.
        return _Package(folder, FileStatus.EDITED if is_complete else FileStatus.UNCHECKED)

    def _sources_of(self, folder: str, name: str) -> Sequence[Source]:
        assert self._record
        sources, record = self._sources, self._record
        if found := sources.get(relative(folder, record.project)) or sources.get(name):
            return found
        if name not in record.text:
            return ()
        # An alias has another name than its package.
        published = re.search(r'"name" *: *"([^"]+)"', read_text(f"{folder}/{MANIFEST}"))
        if published and published[1] != name and published[1] in record.text:
            return sources.get(published[1], ())
        return [Source(SourceForm.MISSING)] if record.path.endswith(".lockb") else ()

    def _is_managers_link(self, fd: int, folder: str, entry: Entry, record: InstallRecord) -> bool:
        """Whether it is one of the manager's links, or the script that pnpm writes in place of one."""
        name, info = entry
        if info.st_mtime > record.time + CLEARLY_LATER:
            return False
        if not stat.S_ISLNK(info.st_mode):
            is_as_installed = info.st_mtime <= record.time or not self.exact
            return is_as_installed and folder.endswith("/.bin") and b"basedir" in first_bytes(fd, name, 256)
        if not self.exact:
            return True
        target = link_target(folder, name)
        in_project = relative(target, record.project)
        if within(target, self.top) or within(in_project, "node_modules"):
            return True
        return within(target, record.project) and in_project in record.text  # a member of its workspace


class UnpluggedProver(UnpackedProver):
    """A package in `.yarn/unplugged`, whose folder ends in the same hash as its zip."""

    @cached_property
    def _zip(self) -> str:
        project = parent(parent(parent(self.top)))
        return berry_zips(project, self.options.caches).get(self.top.rpartition("-")[2], "")

    def _check_packages(self, fd: int, folder: str, files: Sequence[Entry]) -> Iterator[Unproved]:
        members = None
        if self._zip and self.exact:
            from hygiene_tui.system.proof import hashes  # here, as a scan hashes nothing

            members = hashes.of_archive(self._zip)
        for name, info, finding in super()._check_packages(fd, folder, files):
            published = (members or {}).get(relative(join(folder, name), self.top))
            if published:
                if published != self.hash_of(fd, (name, info)):
                    yield name, info, FileStatus.EDITED
            elif name == ".ready":
                yield name, info, FileStatus.UNKNOWN
            elif self.exact or not self._zip or finding is FileStatus.EDITED:
                yield name, info, finding


def _is_a_neighbours_program(package: str, info: os.stat_result) -> bool:
    """Whether a script has linked the platform's package here, in place of a stub, as esbuild's does."""
    if info.st_nlink == 1 or not info.st_mode & stat.S_IXUSR:
        return False
    beside = parent(package)
    for pattern in ("@*/*/bin/*", "@*/*/*"):
        for other in glob.iglob(f"{glob.escape(beside)}/{pattern}"):
            with suppress(OSError):
                if not within(other, package) and os.path.samestat(os.stat(other), info):
                    return True
    return False


def _is_linked(path: str) -> bool:
    with suppress(OSError):
        return os.lstat(path).st_nlink > 1
    return False


def _is_file_outside(source: str, top: str) -> bool:
    """Whether a local source can be compared, and stays when `top` goes. A folder may have changed."""
    return os.path.isfile(source) and not within(source, top)


@lru_cache(maxsize=16)
def _has_install_script(package: str, walk: float) -> bool:
    manifest = read_text(f"{package}/{MANIFEST}")
    return bool(_INSTALL_SCRIPT.search(manifest)) or os.path.exists(f"{package}/binding.gyp")


@lru_cache(maxsize=16)
def read_install_record(top: str, walk: float) -> InstallRecord | None:
    """Return the newest record that covers the folder. In a workspace it lies further up."""
    for project in _projects_around(top):
        found = [
            (name.startswith("node_modules/"), time, join(project, name), manager)
            for manager in MANAGERS
            for name in manager.install_records
            if (time := mtime_of(join(project, name))) < math.inf
        ]
        if found:
            is_inside, time, path, manager = max(found)
            text = read_text(path, 10**8).lstrip("\ufeff")
            if project != parent(top) and relative(parent(top), project) not in text:
                return None
            places = _LOCAL.findall(text) if "file:" in text else []
            local = dict.fromkeys(os.path.normpath(os.path.join(project, place)) for place in places)
            if not is_inside:  # bun keeps no record, and makes these last
                times = (mtime_of(folder) for folder in (top, f"{top}/.bin"))
                time = max((made for made in times if made < math.inf), default=math.inf)
            return InstallRecord(manager, project, path, text, tuple(local), time)
    return None


def _projects_around(top: str) -> Iterator[str]:
    for project in islice(upwards(parent(top)), _WORKSPACE_DEPTH):
        yield project
        if os.path.lexists(f"{project}/.git"):
            break
