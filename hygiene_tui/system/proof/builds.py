"""Provers for build output. A file is proven if the build tool's own record lists it."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from hygiene_tui.core.paths import join, parent, relative, within
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.prover import Entry, Prover, listed

_CACHE_ENTRY = re.compile(r'^"?([^#/\n"][^:"\n]*)"?:(\w+)=(.*)$', re.MULTILINE)
NOT_OPTIONS = ("INTERNAL", "STATIC")
_NINJA_OUTPUT = re.compile(r"^\d+\t\d+\t\d+\t([^\t\n]+)\t", re.MULTILINE)
_CLEANED = re.compile(r'^  "(.+)"$', re.MULTILINE)
_DOTNET_RECORD = ("../obj/**/*.FileListAbsolute.txt", r"(?m)[/\\](?:bin|obj)[/\\]([^\r\n]+)")
_MAVEN_RECORD = ("maven-archiver/pom.properties", r"(?m)^(?:artifactId|version)=(\S+)")


class CargoProver(Prover):
    def _is_listed(self, fd: int, path: str, entry: Entry) -> bool:
        """Cargo writes a `.d` file beside each product, which names it. A kept copy has none."""
        stem = os.path.splitext(join(self.top, path))[0]
        product = read_text(f"{stem}.d", 4096).partition(": ")[0].replace("\\ ", " ")
        is_named = os.path.splitext(os.path.basename(product))[0] == os.path.basename(stem)
        return is_named and self.is_compiled(fd, entry)


class NinjaProver(Prover):
    def _is_listed(self, fd: int, path: str, entry: Entry) -> bool:
        return path in _ninja_outputs(self.top, self.walk)


class CMakeProver(NinjaProver):
    def inputs(self) -> Sequence[str]:
        return cmake_inputs(self.top)

    def _is_listed(self, fd: int, path: str, entry: Entry) -> bool:
        return super()._is_listed(fd, path, entry) or path in _make_outputs(self.top, self.walk)


class DotnetProver(Prover):
    def _is_listed(self, fd: int, path: str, entry: Entry) -> bool:
        return path in listed(self.top, _DOTNET_RECORD, self.walk) and self.is_compiled(fd, entry)


class MavenProver(Prover):
    def _is_listed(self, fd: int, path: str, entry: Entry) -> bool:
        """The record gives the name and the version that the package is called by."""
        words = listed(self.top, _MAVEN_RECORD, self.walk)
        package = re.fullmatch(r"(?:original-)?([^/]+)\.[jwe]ar(?:\.original)?", path)
        names = {f"{word}-{other}" for word in words for other in words}
        return bool(package and package[1] in names) and self.is_compiled(fd, entry)


@lru_cache(maxsize=16)
def _ninja_outputs(top: str, walk: float) -> frozenset[str]:
    outputs = _NINJA_OUTPUT.findall(read_text(f"{top}/.ninja_log", 10**8))
    return frozenset(relative(path, top) for path in outputs)


@lru_cache(maxsize=16)
def _make_outputs(top: str, walk: float) -> frozenset[str]:
    """Return the relative paths of what `make clean` would remove. The build may have moved since."""
    built_in = next((value for name, _, value in cmake_cache(top) if name == "CMAKE_CACHEFILE_DIR"), top)
    outputs: set[str] = set()
    for target in read_text(f"{top}/CMakeFiles/TargetDirectories.txt", 10**8).splitlines():
        if within(target, built_in):
            script = read_text(f"{top}/{relative(target, built_in)}/cmake_clean.cmake", 10**8)
            paths = (os.path.join(parent(parent(target)), name) for name in _CLEANED.findall(script))
            outputs.update(relative(os.path.normpath(path), built_in) for path in paths)
    return frozenset(outputs)


def cmake_inputs(build: str) -> tuple[str, ...]:
    """Return the files and folders outside the build that its options name."""
    options = (
        value for name, kind, value in cmake_cache(build) if kind not in NOT_OPTIONS and "INSTALL" not in name
    )
    named = {os.path.normpath(part) for value in options for part in value.split(";") if part.startswith("/")}
    return tuple(sorted(path for path in named if not within(path, build) and not within(path, "/usr")))


def cmake_cache(build: str) -> list[tuple[str, str, str]]:
    return _CACHE_ENTRY.findall(read_text(join(build, "CMakeCache.txt"), 10**8))
