"""What rebuilds a scratch folder: a line for the preview, and the recipe read from the folder itself."""

import os
import re
from collections.abc import Iterator

from hygiene_tui.core.paths import join, parent, upwards, within
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.tools import native, node, python
from hygiene_tui.core.tools.ecosystem import Contents, Rule
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof import node_packages, python_packages

_CACHE_ENTRY = re.compile(r'^"?([^#/\n"][^:"\n]*)"?:(\w+)=(.*)$', re.MULTILINE)
# What CMake finds again by itself, from the compiler.
_FOUND_TOOL = re.compile(
    r"CMAKE_(?:\w+_COMPILER_)?(?:AR|RANLIB|ADDR2LINE|LINKER|NM|OBJCOPY|OBJDUMP|READELF|STRIP|MAKE_PROGRAM)"
)


def way_back(rule: Rule, path: str, top: str) -> tuple[str | None, str]:
    """Return what rebuilds the folder, and the lockfile that chose it. A workspace has its lockfile above."""
    for folder in upwards(parent(path)) if rule.command_by_lockfile else ():
        for name, command in rule.command_by_lockfile:
            if os.path.lexists(join(folder, name)):
                return command, join(folder, name)
        if not within(parent(folder), top) or os.path.lexists(f"{folder}/.git"):
            break
    return rule.command or rule.way_back, ""


def read_recipe(rule: Rule, path: str, top: str, walk: float) -> Recipe | None:
    """Return the recipe, or None if no command is known. `top` limits the search for a lockfile."""
    beside, contents = parent(path), rule.proof.contents
    if contents is Contents.PYTHON_PACKAGES:
        origins = tuple(filter(None, (each.origin for each in python_packages.distributions(path, walk))))
        return Recipe(path, beside, tuple(python_packages.commands(path, walk)), python.RECORDS, origins)
    if contents is Contents.CMAKE_OUTPUT:
        return _of_cmake(path)
    if contents is Contents.NODE_PACKAGES and (ledger := node_packages.read_ledger(path, walk)):
        return Recipe(path, ledger.project, tuple(node_packages.commands(ledger)), node.RECORDS, ledger.local)
    command, lockfile = way_back(rule, path, top)
    if not command or not (lockfile or rule.command):
        return None
    if contents is Contents.CARGO_OUTPUT:
        return Recipe(path, beside, tuple(_cargo_builds(path, command)), native.CARGO_RECORDS)
    program, *arguments = command.split()
    # A build runs beside its output, even where the wrapper that starts it lies further up.
    program = lockfile if program.startswith("./") and parent(lockfile) != beside else program
    return Recipe(path, beside, ((program, *arguments),))


def _cargo_builds(path: str, command: str) -> Iterator[tuple[str, ...]]:
    """Yield a build for each profile that the folder holds."""
    profiles = [name for name in ("debug", "release") if os.path.isdir(join(path, name))]
    for name in profiles or ["debug"]:
        yield *command.split(), *(["--release"] if name == "release" else [])


def _of_cmake(path: str) -> Recipe:
    entries = _CACHE_ENTRY.findall(read_text(join(path, "CMakeCache.txt"), 10**8))
    known = {name: value for name, _, value in entries}
    options = {
        f"-D{name}{'' if kind == 'UNINITIALIZED' else f':{kind}'}={value}": value
        for name, kind, value in entries
        if kind not in ("INTERNAL", "STATIC") and not value.endswith("-NOTFOUND")
        if not (name.startswith("CMAKE_") and (not value or _FOUND_TOOL.fullmatch(name)))
    }
    generator = ("-G", known["CMAKE_GENERATOR"]) if known.get("CMAKE_GENERATOR") else ()
    configure = (
        "cmake",
        "-S",
        known.get("CMAKE_HOME_DIRECTORY", parent(path)),
        "-B",
        path,
        *generator,
        *options,
    )
    build = ("cmake", "--build", path)
    return Recipe(path, parent(path), (configure, build), native.CMAKE_RECORDS, cmake_inputs(path))


def cmake_inputs(path: str) -> tuple[str, ...]:
    """Return the files and folders outside a CMake build that its options name."""
    entries = _CACHE_ENTRY.findall(read_text(join(path, "CMakeCache.txt"), 10**8))
    settings = (
        value for name, kind, value in entries if kind not in ("INTERNAL", "STATIC") and "INSTALL" not in name
    )
    named = {
        os.path.normpath(each) for value in settings for each in value.split(";") if each.startswith("/")
    }
    return tuple(sorted(each for each in named if not within(each, path) and not each.startswith("/usr/")))
