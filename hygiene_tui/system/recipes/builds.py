"""The recipes of CMake, Meson and Cargo builds, with the options that each was last configured with."""

import os
import re
from collections.abc import Callable, Collection, Iterator

from hygiene_tui.core.paths import join, parent, relative, within
from hygiene_tui.core.saving import Recipe
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.builds import NOT_OPTIONS, cmake_cache, cmake_inputs
from hygiene_tui.system.recipes.files import LONGEST, list_at, matching, read_table, table_at

_CARGO_UNITS = (".fingerprint/*", "build/*/*/fingerprint")
_CARGO_RECORDS = (
    ".rustc_info.json",
    *(
        f"{profile}/{name}"
        for profile in ("*", "*/*")
        for name in ("*.d", *(f"{unit}/*" for unit in _CARGO_UNITS))
    ),
)
_PROFILES = {"debug": (), "release": ("--release",)}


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


def cargo_recipe(target: str, command: str) -> Recipe:
    """Return a build for each profile and platform that the folder holds, with the features last used."""
    project, builds, products = parent(target), [], list[str]()
    members = _cargo_members(project)
    for folder in _profile_folders(target) or ["debug"]:
        platform, _, profile = folder.rpartition("/")
        build = [*command.split(), *_PROFILES.get(profile, (f"--profile={profile}",))]
        if platform:
            build.append(f"--target={platform}")
        builds.append((*build, *_package_options(join(target, folder), members)))
        products += (f"{folder}/{name}" for name in _cargo_products(join(target, folder)))
    packages = dict.fromkeys(products, "")
    return Recipe(target, project, tuple(builds), _CARGO_RECORDS, packages=packages, tool="cargo", top=target)


def _profile_folders(target: str) -> list[str]:
    units = matching(target, (f"{profile}/{unit}" for profile in ("*", "*/*") for unit in _CARGO_UNITS))
    folders = {re.sub(r"/(?:\.fingerprint/[^/]+|build/[^/]+/[^/]+/fingerprint)$", "", unit) for unit in units}
    # An editor's own builds lie in a folder that is no platform's.
    return sorted(
        folder for folder in folders if "/" not in folder or re.match(r"\w+-[\w.-]*(?<!analyzer)/", folder)
    )


def _cargo_products(profile: str) -> Iterator[str]:
    """Cargo writes a `.d` file beside each."""
    for name in matching(profile, ["*"]):
        stem, ending = os.path.splitext(name)
        if ending in ("", ".rlib", ".so", ".dylib", ".a", ".wasm") and os.path.exists(f"{profile}/{stem}.d"):
            yield name


def _cargo_members(project: str) -> list[str]:
    """Return the names of the project's own packages."""
    patterns = list_at(table_at(read_table(f"{project}/Cargo.toml"), "workspace"), "members")
    manifests = matching(project, ["Cargo.toml", *(f"{pattern}/Cargo.toml" for pattern in patterns)])
    names = (table_at(read_table(join(project, name)), "package").get("name") for name in manifests)
    return sorted({str(name) for name in names if name})


def _package_options(profile: str, members: list[str]) -> list[str]:
    """Return the options that choose the members that were built, and their features."""
    chosen, features, has_defaults = [], list[str](), True
    for member in members:
        units = (f".fingerprint/{member}-{'?' * 16}", f"build/{member}/*/fingerprint")
        found = matching(profile, (f"{unit}/{kind}-*.json" for unit in units for kind in ("bin", "lib")))
        if not found:
            continue
        newest = max((join(profile, name) for name in found), key=lambda path: os.lstat(path).st_mtime)
        lists = dict(re.findall(r'"((?:declared_)?features)":"\[(.*?)\]"', read_text(newest)))
        used, declared = (
            re.findall(r"[\w+.-]+", lists.get(key, "")) for key in ("features", "declared_features")
        )
        if "default" in declared and "default" not in used:
            has_defaults = False
        features += (f"{member}/{name}" if len(members) > 1 else name for name in used)
        chosen.append(f"--package={member}")
    options = chosen if len(members) > 1 else []
    if has_defaults:
        features = [name for name in features if name.rpartition("/")[2] != "default"]
    else:
        options.append("--no-default-features")
    if features:
        options.append(f"--features={','.join(features)}")
    return options
