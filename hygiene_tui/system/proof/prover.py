"""Which files of a tool's folder are proven to come back, by their place, first bytes and times."""

import glob
import math
import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from hygiene_tui.core.paths import join, name_of, parent, relative, within
from hygiene_tui.core.rules.folders import RESTORED
from hygiene_tui.core.tools.ecosystem import Contents, Proof
from hygiene_tui.core.units import MINUTE
from hygiene_tui.system import host

Entry = tuple[str, os.stat_result]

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
SETTLING = 5  # seconds for which a tool may go on writing after it has recorded its work


class Written(NamedTuple):
    """When a tool wrote something, and so which times its files can have."""

    about: float  # they are no later than a minute after this
    ended: float = math.inf  # the tool had finished; this is only as exact as a file's own time is
    earliest: float = -math.inf
    changed: float = math.inf  # no file was moved in after this
    least_size: int = 0  # a smaller file is not covered

    def covers(self, info: os.stat_result) -> bool:
        mtime, ctime = info.st_mtime, info.st_ctime
        return (
            self.earliest <= mtime <= self.about + MINUTE
            and info.st_size >= self.least_size
            and (mtime <= self.ended + SETTLING or ctime - mtime > 1)  # else its time was set by hand
            and (ctime <= self.changed + MINUTE or info.st_nlink > 1)  # each new link moves the ctime
        )


class Prover:
    """The proof for one folder and all below it. Readings are shared within one `walk`.

    With `exact` off it estimates from stat data where reading files would be slow.
    """

    def __init__(self, top: str, proof: Proof, exact: bool, walk: float) -> None:
        self.top, self.proof, self.exact, self.walk = top, proof, exact, walk
        self._layout = re.compile(proof.layout or "(?!)", re.DOTALL).fullmatch
        self._restored = set(host.read_text(join(top, RESTORED), 10**8).split("\0")) - {""}
        self._stamp, self._stamped = (
            _newest_stamp(top, proof.stamps, walk) if proof.stamps else (math.inf, "")
        )
        if proof.marker:
            time = mtime_of(join(parent(top), proof.marker.format(name_of(top))))
            self._stamp = time if time < math.inf else -math.inf

    def inputs(self) -> Sequence[str]:
        """Return the paths on this machine that the folder was made from."""
        return ()

    def consulted(self) -> Sequence[str]:
        """Return the files outside the folder, present or not, that its proof rests on."""
        return self.inputs()

    def fits(self, name: str) -> bool:
        """Whether the relative path is one that only the tool writes."""
        return bool(self._layout(name))

    def records_among(self, folder: str, files: Sequence[Entry]) -> int:
        """Count those that are the tool's own records."""
        names = (relative(join(folder, name), self.top) for name, _ in files if self.proof.records)
        return sum(bool(re.fullmatch(self.proof.records, name)) for name in names)

    def proof_of(self, folder: str) -> Proof | None:
        """Return the proof that a folder in this one has of its own, if any."""
        name = relative(folder, self.top)
        found = next((proof for pattern, proof in self.proof.inner if re.fullmatch(pattern, name)), None)
        if found and self.proof.listed_in and name not in _listed(self.top, self.proof.listed_in, self.walk):
            return None
        return found

    def written(
        self, folder: str, info: os.stat_result, entries: Sequence[Entry], around: Written | None
    ) -> Written | None:
        """Return when the package that holds the folder was written. `around` is that of the folder above."""
        if self.proof.contents is not Contents.ONE_PACKAGE or folder != self.top:
            return around
        # A folder's own time moves with each new name, and any one file may have been edited.
        times = sorted([info.st_mtime, *(each.st_mtime for _, each in entries)])
        return Written(self._stamp if self._stamped else times[(len(times) - 1) // 3])

    def unproven(self, fd: int, folder: str, files: Sequence[Entry], written: Written | None) -> list[Entry]:
        """Return those of the open folder's files and links that are not proven."""
        rest = self._not_installed(fd, folder, files, written)
        inside = relative(join(folder, ""), self.top) if rest or self._restored else ""
        rest = [(name, info) for name, info in rest if not self._is_remade(fd, folder, inside, name, info)]
        if self._restored:
            rest = list(
                {**dict(rest), **{n: info for n, info in files if inside + n in self._restored}}.items()
            )
        return rest

    def _not_installed(
        self, fd: int, folder: str, files: Sequence[Entry], written: Written | None
    ) -> Sequence[Entry]:
        return [each for each in files if not written.covers(each[1])] if written else files

    def _is_remade(self, fd: int, folder: str, inside: str, name: str, info: os.stat_result) -> bool:
        is_link = stat.S_ISLNK(info.st_mode)
        if not is_link and folder.endswith("/__pycache__") and self._is_bytecode(fd, name):
            return True
        # The stamp itself may be newest because somebody edited it.
        if info.st_mtime > self._stamp + MINUTE or inside + name == self._stamped:
            return False
        if self._layout(inside + name):
            return True
        if is_link:
            return self.proof.own_links and within(link_target(folder, name), self.top)
        if not (self.proof.compiled and self._is_built(fd, folder, name)):
            return False
        if self.exact or info.st_size > _WORTH_READING:
            return bool(_COMPILED.match(first_bytes(fd, name, 64)))
        return bool(info.st_mode & stat.S_IXUSR) or name.endswith(_LIKELY_COMPILED)

    def _is_built(self, fd: int, folder: str, name: str) -> bool:
        """Whether this build would make a compiled file of that name, as far as its records tell."""
        return True

    def _is_bytecode(self, fd: int, name: str) -> bool:
        """Whether Python compiled it from a source that is still there."""
        module = _BYTECODE.fullmatch(name)
        return bool(
            module
            and (
                not self.exact
                or (
                    os.access(f"../{module[1]}.py", os.F_OK, dir_fd=fd)
                    and first_bytes(fd, name, 4)[2:] == b"\r\n"
                )
            )
        )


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
    """Return its time; one that is missing limits nothing."""
    with suppress(OSError):
        return os.lstat(path).st_mtime
    return math.inf


def comes_from(origin: str, top: str) -> bool:
    """Whether a package's local origin gives the same again once `top` is gone. A folder may have changed."""
    return os.path.isfile(origin) and not within(origin, top)


@lru_cache(maxsize=32)
def _newest_stamp(top: str, globs: tuple[str, ...], walk: float) -> tuple[float, str]:
    names = (name for each in globs for name in glob.iglob(each, root_dir=top))
    return max(((mtime_of(join(top, name)), name) for name in names), default=(math.inf, ""))


@lru_cache(maxsize=8)
def _listed(top: str, where: tuple[str, str], walk: float) -> frozenset[str]:
    text = host.read_text(join(top, where[0]), 10**8)
    return frozenset(re.findall(where[1], text.replace("\\/", "/")))
