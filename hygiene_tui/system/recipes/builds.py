"""The recipes of CMake and Meson builds."""

import os
import re
from collections.abc import Callable, Collection, Iterator

from hygiene_tui.core.paths import join, parent, relative, within
from hygiene_tui.core.saving import Recipe
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.builds import NOT_OPTIONS, cmake_cache, cmake_inputs
from hygiene_tui.system.recipes.files import LONGEST, matching, read_table, table_at

_CMAKE_RECORDS = ("CMakeCache.txt", ".ninja_log", "CMakeFiles/TargetDirectories.txt")
_MESON_RECORDS = ("meson-private/cmd_line.txt", "meson-info/meson-info.json", ".ninja_log")
_BETWEEN_PATHS = r"""[\s=;:,'"]"""
# What CMake finds again by itself, from the compiler.
_FOUND_TOOL = re.compile(
    r"CMAKE_(?:\w+_COMPILER_)?(?:AR|RANLIB|ADDR2LINE|LINKER|NM|OBJCOPY|OBJDUMP|READELF|STRIP|MAKE_PROGRAM)"
)


def cmake_recipe(build: str) -> Recipe:
    known = {name: value for name, _, value in cmake_cache(build)}
    generator = ("-G", known["CMAKE_GENERATOR"]) if known.get("CMAKE_GENERATOR") else ()
    source, moved = _places(build, known.get("CMAKE_CACHEFILE_DIR"), known.get("CMAKE_HOME_DIRECTORY"))
    configure = ("cmake", "-S", source, "-B", build, *generator, *map(moved, cmake_options(build)))
    folders = {part for name in _ninja_outputs(build) for part in name.split("/")[:-1]}
    configurations = [
        name for name in known.get("CMAKE_CONFIGURATION_TYPES", "").split(";") if name in folders
    ]
    builds: list[tuple[str, ...]] = [("cmake", "--build", build, "--config", name) for name in configurations]
    return Recipe(
        build,
        parent(build),
        (configure, *(builds or [("cmake", "--build", build)])),
        _CMAKE_RECORDS,
        tuple(path for path in map(moved, cmake_inputs(build)) if not within(path, build)),
        packages=_products(build),
        tool="cmake",
    )


def cmake_options(build: str) -> Iterator[str]:
    for name, kind, value in cmake_cache(build):
        is_found_again = name.startswith("CMAKE_") and (not value or _FOUND_TOOL.fullmatch(name))
        if not (kind in NOT_OPTIONS or value.endswith("-NOTFOUND") or is_found_again):
            yield f"-D{name}{'' if kind == 'UNINITIALIZED' else f':{kind}'}={value}"


def meson_recipe(build: str) -> Recipe:
    places = table_at(read_table(f"{build}/meson-info/meson-info.json"), "directories")
    source, moved = _places(build, places.get("build"), places.get("source"))
    machines = [
        (f"--{key.replace('_', '-')}", moved(path))
        for key, value in _meson_section(build, "properties")
        for path in re.findall(r"'([^']+)'", value)
    ]
    setup = ("meson", "setup", *map(moved, meson_options(build)), *map("=".join, machines), build, source)
    return Recipe(
        build,
        parent(build),
        (setup, ("meson", "compile", "-C", build)),
        _MESON_RECORDS,
        tuple(path for _, path in machines if path.startswith("/") and not within(path, build)),
        packages=_products(build),
        tool="meson",
    )


def meson_options(build: str) -> Iterator[str]:
    return (f"-D{name}={value}" for name, value in _meson_section(build, "options"))


def target_commands(recipe: Recipe, missing: Collection[str]) -> Iterator[tuple[str, ...]]:
    """Yield a build of the products that are not among the default ones."""
    if os.path.exists(f"{recipe.path}/build.ninja"):
        by_file: dict[str, list[str]] = {}
        for name in missing:  # each of several configurations has its own file
            files = matching(recipe.path, (f"build-{part}.ninja" for part in name.split("/")))
            by_file.setdefault(files[0] if files else "build.ninja", []).append(name)
        yield from (("ninja", "-C", recipe.path, "-f", file, "--", *names) for file, names in by_file.items())
    elif os.path.exists(f"{recipe.path}/Makefile"):
        names = (re.sub(r"^lib(.*?)\.(?:a|so|dylib)\b.*", r"\1", os.path.basename(name)) for name in missing)
        yield ("cmake", "--build", recipe.path, "--target", *sorted(set(names)))


def _meson_section(build: str, name: str) -> list[tuple[str, str]]:
    text = read_text(f"{build}/meson-private/cmd_line.txt")
    section = re.search(rf"(?ms)^\[{name}\]$(.*?)(?=^\[|\Z)", text)
    return re.findall(r"(?m)^(\S+) = ?(.*)$", section[1]) if section else []


def _places(build: str, old_build: str | None, old_source: str | None) -> tuple[str, Callable[[str], str]]:
    """Return the source folder, and what rebases the paths in an option.

    If the project has moved since, the build's records name the old places.
    """
    old_build = old_build or build
    old_source = old_source or parent(old_build)
    source = os.path.normpath(join(build, os.path.relpath(old_source, old_build)))
    now = {old_source: source, old_build: build}
    folders = "|".join(map(re.escape, sorted(now, key=len, reverse=True)))
    path = re.compile(rf"(^|{_BETWEEN_PATHS}|-[IL])({folders})(?=/|{_BETWEEN_PATHS}|$)")
    return source, lambda option: path.sub(lambda found: found[1] + now[found[2]], option)


def _ninja_outputs(build: str) -> list[str]:
    rows = (line.split("\t") for line in read_text(f"{build}/.ninja_log", LONGEST).splitlines())
    return [row[3] for row in rows if len(row) > 3]


def _products(build: str) -> dict[str, str]:
    """Return the programs and libraries that Ninja has built, or that `make clean` would remove."""
    paths = [os.path.join(build, name) for name in _ninja_outputs(build)]
    for target in read_text(f"{build}/CMakeFiles/TargetDirectories.txt", LONGEST).splitlines():
        names = re.findall(r'"([^"\n]+)"', read_text(f"{target}/cmake_clean.cmake", LONGEST))
        paths += (os.path.join(parent(parent(target)), name) for name in names)
    return {
        relative(path, build): ""
        for path in map(os.path.normpath, paths)
        if within(path, build) and os.path.isfile(path) and (path.endswith(".a") or os.access(path, os.X_OK))
    }
