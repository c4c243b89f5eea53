"""The recipes of Cargo and CMake builds."""

import glob
import os
import re
from collections.abc import Iterator

from hygiene_tui.core.paths import join, parent
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.tools import native
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.builds import NOT_OPTIONS, cmake_cache, cmake_inputs
from hygiene_tui.system.proof.prover import mtime_of

# What CMake finds again by itself, from the compiler.
_FOUND_TOOL = re.compile(
    r"CMAKE_(?:\w+_COMPILER_)?(?:AR|RANLIB|ADDR2LINE|LINKER|NM|OBJCOPY|OBJDUMP|READELF|STRIP|MAKE_PROGRAM)"
)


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
    entries = cmake_cache(build)
    known = {name: value for name, _, value in entries}
    options = (
        f"-D{name}{'' if kind == 'UNINITIALIZED' else f':{kind}'}={value}"
        for name, kind, value in entries
        if kind not in NOT_OPTIONS and not value.endswith("-NOTFOUND")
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
        build, parent(build), (configure, ("cmake", "--build", build)), records, cmake_inputs(build)
    )
