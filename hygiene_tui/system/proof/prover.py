"""The base prover: the rules that every tool's folder shares, such as its layout and its build time."""

import glob
import math
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from hygiene_tui.core.facts.unproven import FileStatus
from hygiene_tui.core.paths import join, name_of, parent, relative, within
from hygiene_tui.core.tools.ecosystem import Proof
from hygiene_tui.core.units import MINUTE
from hygiene_tui.system import host

Entry = tuple[str, os.stat_result]
Unproved = tuple[str, os.stat_result, FileStatus]

# ELF but for a core dump, Mach-O, class, ar, wasm, a jar, PE and its symbols, BEAM, dex, rustc's metadata,
# LLVM's bitcode, and precompiled headers.
_COMPILED = re.compile(
    rb"\x7fELF.{12}[\x01-\x03]|[\xce\xcf]\xfa\xed\xfe.{8}[^\x04]|\xca\xfe\xba\xbe|!<(?:arch|thin)>\n|\0asm|PK\x03\x04.{26}META-INF/"
    rb"|MZ\x90\0|BSJB|FOR1....BEAM|dex\n0|rust\0\0\0|BC\xc0\xde|gpch|CPCH",
    re.DOTALL,
)
_LIKELY_COMPILED = (".o", ".a", ".so", ".class", ".jar", ".rlib", ".rmeta", ".dll", ".pdb", ".beam", ".wasm")
_WORTH_READING = 100_000  # bytes; a scan judges a smaller file by its name and mode, and the recheck reads it
_BYTECODE = re.compile(r"(.+?)\.[a-z]+-?\d[\w.-]*\.pyc")
# Where the end of an install is only estimated, a file that is this much later is not proven.
CLEARLY_LATER = MINUTE


class ProofOptions(NamedTuple):
    exact: bool  # hash and read files; otherwise estimate from stat data
    walk: float  # the key of cached records, which serve one walk
    purge_started: float  # the key of cached hashes, which serve one purge
    caches: Mapping[str, Sequence[str]]  # where each package manager's cache may be, by its name


class Prover:
    """The proof for one folder and all below it."""

    def __init__(self, top: str, proof: Proof, options: ProofOptions) -> None:
        self.top, self.proof, self.options = top, proof, options
        self.exact, self.walk = options.exact, options.walk
        self._layout = _matcher(proof.layout)
        self._is_record, self._may_be_compiled = _matcher(proof.records), _matcher(proof.compiled)
        self.built_at, self._build_marker = math.inf, ""
        if proof.written_last:
            self.built_at, self._build_marker = _newest_build_marker(top, proof.written_last, self.walk)
        if proof.marker:
            time = mtime_of(join(parent(top), proof.marker.format(name_of(top))))
            self.built_at = time if time < math.inf else -math.inf

    def inputs(self) -> Sequence[str]:
        """Return the paths on this machine that the folder was made from."""
        return ()

    def checked_against(self) -> Sequence[str]:
        """Return some of the paths in a cache that its packages are compared with."""
        return ()

    def fits(self, name: str) -> bool:
        """Whether the relative path is one that only the tool writes."""
        return bool(self._layout.fullmatch(name))

    def is_in_package(self, folder: str) -> bool:
        """Whether the folder is part of an installed package, where a name says nothing about a file."""
        return False

    def proof_of(self, folder: str) -> Proof | None:
        """Return the proof that a folder in this one has of its own, if any."""
        name = relative(folder, self.top)
        found = next((proof for pattern, proof in self.proof.inner if re.fullmatch(pattern, name)), None)
        if found and self.proof.listed_in and name not in listed(self.top, self.proof.listed_in, self.walk):
            return None
        return found

    def unproven(self, fd: int, folder: str, files: Sequence[Entry]) -> Iterator[Unproved]:
        """Yield those of the open folder's files and links that are not proven."""
        inside = relative(join(folder, ""), self.top)
        if folder.endswith("/__pycache__"):
            files = [
                file
                for file in files
                if not (stat.S_ISREG(file[1].st_mode) and self._is_bytecode(fd, file[0]))
            ]
        for name, info, finding in self._check_packages(fd, folder, files):
            if finding is not FileStatus.UNKNOWN:
                yield name, info, finding
            elif not self._is_output(fd, folder, inside + name, (name, info)):
                yield name, info, FileStatus.RECORD if self._is_record.fullmatch(inside + name) else finding

    def _check_packages(self, fd: int, folder: str, files: Sequence[Entry]) -> Iterator[Unproved]:
        """Yield the files that no installed package proves."""
        return ((name, info, FileStatus.UNKNOWN) for name, info in files)

    def _is_output(self, fd: int, folder: str, path: str, entry: Entry) -> bool:
        """Whether the tool wrote the file at this relative path, and nobody has since."""
        name, info = entry
        # The marker of the build's end may be newest because somebody edited it.
        if info.st_mtime > self.built_at or path == self._build_marker:
            return False
        if self._layout.fullmatch(path) or self._is_listed(fd, path, entry):
            return True
        if stat.S_ISLNK(info.st_mode):
            return self.proof.own_links and within(link_target(folder, name), self.top)
        return bool(self._may_be_compiled.fullmatch(path)) and self.is_compiled(fd, entry)

    def _is_listed(self, fd: int, path: str, entry: Entry) -> bool:
        """Whether the build's own record lists the file at this relative path."""
        return False

    def is_compiled(self, fd: int, entry: Entry) -> bool:
        name, info = entry
        if self.exact or info.st_size > _WORTH_READING:
            return bool(_COMPILED.match(first_bytes(fd, name, 64)))
        return bool(info.st_mode & stat.S_IXUSR) or name.endswith(_LIKELY_COMPILED)

    def _is_bytecode(self, fd: int, name: str) -> bool:
        """Whether Python compiled it from a source that is still there."""
        if not (module := _BYTECODE.fullmatch(name)):
            return False
        if not self.exact:
            return True
        return os.access(f"../{module[1]}.py", os.F_OK, dir_fd=fd) and first_bytes(fd, name, 4)[2:] == b"\r\n"

    def hash_of(self, fd: int, entry: Entry, algorithm: str = "sha256") -> bytes:
        from hygiene_tui.system.proof import hashes  # here, as a scan hashes nothing

        return hashes.of_file(fd, *entry, algorithm, self.options.purge_started)


class UnpackedProver(Prover):
    """One downloaded package, with no hashes. In a cache its place proves it; in a project nothing does."""

    def is_in_package(self, folder: str) -> bool:
        return self.proof.is_vendored

    def _check_packages(self, fd: int, folder: str, files: Sequence[Entry]) -> Iterator[Unproved]:
        unpacked = self.built_at if self._build_marker else _unpacked_at(self.top, self.walk) + CLEARLY_LATER
        for name, info in files:
            if info.st_mtime > unpacked:
                yield name, info, FileStatus.EDITED if self.proof.is_vendored else FileStatus.UNKNOWN
            elif self.proof.is_vendored:
                yield name, info, FileStatus.UNCHECKED


def first_bytes(fd: int, name: str, count: int) -> bytes:
    """Return the start of a file in the open folder, or nothing. It follows no link, and never waits."""
    with suppress(OSError):
        file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd)
        try:
            return os.read(file, count)
        finally:
            os.close(file)
    return b""


def link_target(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, host.read_link(join(folder, name))))


def mtime_of(path: str) -> float:
    """Return its modification time. A missing file gives infinity, so that nothing is newer than it."""
    with suppress(OSError):
        return os.lstat(path).st_mtime
    return math.inf


@lru_cache(maxsize=8)
def listed(top: str, where: tuple[str, str], walk: float) -> frozenset[str]:
    """Return what a regular expression finds in the files that a glob names."""
    files, pattern = where
    texts = (
        host.read_text(join(top, name), 10**8) for name in glob.iglob(files, root_dir=top, recursive=True)
    )
    return frozenset(name for text in texts for name in re.findall(pattern, text.replace("\\/", "/")))


def _matcher(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern or "(?!)", re.DOTALL)


@lru_cache(maxsize=32)
def _newest_build_marker(top: str, globs: tuple[str, ...], walk: float) -> tuple[float, str]:
    names = (name for pattern in globs for name in glob.iglob(pattern, root_dir=top))
    return max(((mtime_of(join(top, name)), name) for name in names), default=(math.inf, ""))


@lru_cache(maxsize=32)
def _unpacked_at(top: str, walk: float) -> float:
    """Estimate it. A folder's own time moves with each new name, and any one file may have been edited."""
    times = [mtime_of(top)]
    with suppress(OSError):
        times += (mtime_of(join(top, name)) for name in os.listdir(top))
    return sorted(times)[(len(times) - 1) // 3]
