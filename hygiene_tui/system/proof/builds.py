"""The output of Cargo and CMake: which compiled files the build itself makes, and how it was configured."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from hygiene_tui.core.paths import join, within
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.prover import Prover

_CACHE_ENTRY = re.compile(r'^"?([^#/\n"][^:"\n]*)"?:(\w+)=(.*)$', re.MULTILINE)
NOT_OPTIONS = ("INTERNAL", "STATIC")


class CargoProver(Prover):
    def _is_built(self, fd: int, folder: str, name: str) -> bool:
        """Cargo writes a `.d` file beside each product. A copy that somebody kept has none."""
        return not self._stamped or os.access(f"{os.path.splitext(name)[0]}.d", os.F_OK, dir_fd=fd)


class CMakeProver(Prover):
    def inputs(self) -> Sequence[str]:
        return cmake_inputs(self.top)

    def _is_built(self, fd: int, folder: str, name: str) -> bool:
        """People put libraries directly in a build. Deeper down, projects build and copy in many ways."""
        products = _cmake_products(self.top, self.walk) if folder == self.top else ()
        return not products or name in products


@lru_cache(maxsize=16)
def _cmake_products(top: str, walk: float) -> frozenset[str]:
    """Return the names of what Ninja has built, or of what `make clean` would remove."""
    targets = read_text(f"{top}/CMakeFiles/TargetDirectories.txt").splitlines()
    lists = (f"{top}/.ninja_log", *(f"{each}/cmake_clean.cmake" for each in targets if within(each, top)))
    return frozenset(name for path in lists for name in re.split(r'["/\t\n]', read_text(path, 10**8)) if name)


def cmake_inputs(build: str) -> tuple[str, ...]:
    """Return the files and folders outside the build that its options name."""
    options = (
        value for name, kind, value in cmake_cache(build) if kind not in NOT_OPTIONS and "INSTALL" not in name
    )
    named = {os.path.normpath(each) for value in options for each in value.split(";") if each.startswith("/")}
    return tuple(sorted(each for each in named if not within(each, build) and not within(each, "/usr")))


def cmake_cache(build: str) -> list[tuple[str, str, str]]:
    return _CACHE_ENTRY.findall(read_text(join(build, "CMakeCache.txt"), 10**8))
