"""The output of Cargo and CMake: which compiled files the build itself makes, and how it was configured."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from hygiene_tui.core.paths import join, parent, within
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.tools import native
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.prover import Prover, mtime_of

_CACHE_ENTRY = re.compile(r'^"?([^#/\n"][^:"\n]*)"?:(\w+)=(.*)$', re.MULTILINE)
_NOT_OPTIONS = ("INTERNAL", "STATIC")
# What CMake finds again by itself, from the compiler.
_FOUND_TOOL = re.compile(
    r"CMAKE_(?:\w+_COMPILER_)?(?:AR|RANLIB|ADDR2LINE|LINKER|NM|OBJCOPY|OBJDUMP|READELF|STRIP|MAKE_PROGRAM)"
)


class CargoProver(Prover):
    def _is_built(self, fd: int, folder: str, name: str) -> bool:
        """Cargo writes a `.d` file beside each product. A copy that somebody kept has none."""
        return not self._stamped or os.access(f"{os.path.splitext(name)[0]}.d", os.F_OK, dir_fd=fd)


class CMakeProver(Prover):
    def inputs(self) -> Sequence[str]:
        return _cmake_inputs(self.top)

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


def cargo_builds(target: str, command: str) -> Iterator[tuple[str, ...]]:
    """Yield a build for each profile and platform that the folder holds, with the features last used."""
    patterns = ("*/.fingerprint", "*/*/.fingerprint")
    folders = sorted(parent(name) for each in patterns for name in glob.iglob(each, root_dir=target))
    # An editor's own builds lie in a folder that is no platform's.
    for folder in [each for each in folders if "/" not in each or each.count("-") > 1] or ["debug"]:
        platform, _, profile = folder.rpartition("/")
        yield (
            *command.split(),
            *{"debug": (), "release": ("--release",)}.get(profile, (f"--profile={profile}",)),
            *([f"--target={platform}"] if platform else []),
            *_features(target, folder),
        )


def _features(target: str, profile: str) -> list[str]:
    package = re.search(
        r'\[package\][^\[]*?\bname\s*=\s*"([\w-]+)"', read_text(f"{parent(target)}/Cargo.toml")
    )
    units = f"{glob.escape(join(target, profile))}/.fingerprint/{package and package[1]}-{'?' * 16}"
    newest = max(glob.glob(f"{units}/[bl]i[nb]-*.json"), key=mtime_of, default="")
    lists = dict(re.findall(r'"((?:declared_)?features)":"\[(.*?)\]"', read_text(newest)))
    used, declared = (
        re.findall(r"[\w+.-]+", lists.get(key, "")) for key in ("features", "declared_features")
    )
    named = [name for name in used if name != "default"]
    without_default = ["--no-default-features"] if "default" in set(declared) - set(used) else []
    return without_default + ([f"--features={','.join(named)}"] if named else [])


def cmake_recipe(build: str) -> Recipe:
    entries = _cache_entries(build)
    known = {name: value for name, _, value in entries}
    options = (
        f"-D{name}{'' if kind == 'UNINITIALIZED' else f':{kind}'}={value}"
        for name, kind, value in entries
        if kind not in _NOT_OPTIONS and not value.endswith("-NOTFOUND")
        if not (name.startswith("CMAKE_") and (not value or _FOUND_TOOL.fullmatch(name)))
    )
    generator = ("-G", known["CMAKE_GENERATOR"]) if known.get("CMAKE_GENERATOR") else ()
    # If the project has moved since, all that CMake generated names the old place.
    was_at = known.get("CMAKE_CACHEFILE_DIR") or build
    way_to_source = os.path.relpath(known.get("CMAKE_HOME_DIRECTORY") or parent(was_at), was_at)
    records = native.CMAKE_RECORDS + (() if was_at == build else native.CMAKE_GENERATED)
    configure = (
        "cmake",
        "-S",
        os.path.normpath(join(build, way_to_source)),
        "-B",
        build,
        *generator,
        *options,
    )
    return Recipe(
        build, parent(build), (configure, ("cmake", "--build", build)), records, _cmake_inputs(build)
    )


def _cmake_inputs(build: str) -> tuple[str, ...]:
    """Return the files and folders outside the build that its options name."""
    options = (
        value
        for name, kind, value in _cache_entries(build)
        if kind not in _NOT_OPTIONS and "INSTALL" not in name
    )
    named = {os.path.normpath(each) for value in options for each in value.split(";") if each.startswith("/")}
    return tuple(sorted(each for each in named if not within(each, build) and not within(each, "/usr")))


def _cache_entries(build: str) -> list[tuple[str, str, str]]:
    return _CACHE_ENTRY.findall(read_text(join(build, "CMakeCache.txt"), 10**8))
