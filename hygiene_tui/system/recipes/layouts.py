"""Each tool's own bookkeeping files, which a restore must not bring back without what they list."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from hygiene_tui.core.paths import join, matches_parts, name_of, name_pattern, upwards
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.tools.node import RECORDS
from hygiene_tui.system.host import read_bytes
from hygiene_tui.system.recipes import builds, node, python


@dataclass(frozen=True, slots=True)
class Packages:
    """The packages in a folder, which may hold only some of their files."""

    versions: Mapping[str, str] = field(default_factory=dict)
    whole: Collection[str] = ()
    owner: Callable[[str], str] = lambda _: ""  # the package that has a file, by the file's relative name


@dataclass(frozen=True, slots=True, kw_only=True)
class Layout:
    """The strings are regular expressions for relative names."""

    # For an install. It gets the folder, and the names of packages that may have left files in it.
    read: Callable[[str, Collection[str]], Packages] | None = None
    ledgers: str = ""  # these say that all is installed, so they come back only once that is so
    remade: str = ""  # the tool writes these again; they come back only as part of a whole package
    frame: str = (
        r"\.(?:git|hg)ignore|CACHEDIR\.TAG"  # these list nothing, and are no reason to make the folder
    )
    inside: str = ""  # these would pass for a package, so they go only into one that is installed
    settings: tuple[str, ...] = ()  # plain names: the installer reads these, once the first command has run
    builds_in_place: bool = False  # the tool may read what lies in its folder, and removes none of it
    options: Callable[[str], Iterable[str]] = lambda _: ()  # read from a build's records, secrets and all
    complete: Callable[[Recipe, Collection[str]], Iterable[tuple[str, ...]]] = lambda *_: ()  # makes files


def _read_node(top: str, known: Collection[str]) -> Packages:
    versions = node.installed(top)
    # A saved `package.json` means that its package was saved whole, where the shelf has a list of them.
    return Packages(versions, versions.keys() & known, node.owners({*versions, *known}))


def _read_python(top: str, known: Collection[str]) -> Packages:
    files = python.files_of(top)
    owners = {file: name for name, listed in files.items() for file in listed}
    whole = {
        name for name, listed in files.items() if all(os.path.lexists(join(top, file)) for file in listed)
    }

    def owner(name: str) -> str:
        dist_info = next((path for path in upwards(name) if path.endswith(".dist-info")), "")
        return owners.get(name) or (python.name_in(dist_info) if dist_info.count("/") == 3 else "")

    return Packages(python.installed(top), whole, owner)


_UNKNOWN_TOOL = Layout()
_NODE = Layout(
    read=_read_node,
    ledgers=name_pattern((*RECORDS, "*/node_modules/*/.ready")),
    complete=node.script_commands,
)
_SITE = r"lib/[^/]+/site-packages"
_PYTHON = Layout(
    read=_read_python,
    ledgers=r"\.tox-info\.json|conda-meta/(?:history|created_at|pixi\w*|\.pixi[\w-]*)",
    remade=rf"{_SITE}/[^/]+\.dist-info/(?:RECORD|INSTALLER|REQUESTED|direct_url\.json|uv_\w+\.json)"
    r"|conda-meta/[^/]+-[^/]+-[^/]+\.json",
    frame=rf"{_UNKNOWN_TOOL.frame}|pyvenv\.cfg|\.lock|lib64|{_SITE}/(?:_virtualenv\.(?:py|pth)|[^/]+\.virtualenv)"
    r"|bin/(?:(?:de)?[aA]ctivate(?:_this\.py|\.\w+)?|python[\d.t]*|pip[-\d.]*|pydoc\.bat|𝜋thon)"
    r"|file\.lock|log/\d+-[^/]+\.log",
    inside=rf"{_SITE}/[^/]+\.dist-info/.*",
    settings=("pip.conf",),
)
_CARGO = Layout(
    remade=r"\.rustc_info\.json|(?:[^/]+/){1,3}(?:\.cargo[\w-]*lock|[^/]+\.d"
    r"|(?:\.fingerprint/[^/]+|build/[^/]+/[^/]+/fingerprint)/(?:[a-z]+-[^/]+|invoked\.timestamp))",
    builds_in_place=True,
)
_NINJA = r"\.ninja_(?:log|deps)|build(?:-\w+)?\.ninja|compile_commands\.json"
_CMAKE = Layout(
    remade=rf"(?:.*/)?(?:{_NINJA}|CMakeCache\.txt|Makefile|cmake_install\.cmake|CTestTestfile\.cmake"
    r"|CMakeFiles/(?:.*/)?(?:[^/]+\.(?:cmake|make|ninja|ts|marks|check_cache|internal|o\.d)|Makefile2"
    r"|CMake[\w.]+|InstallScripts\.json|a\.out|link\.(?:txt|d)|TargetDirectories\.txt)|[\w-]+-stamp/[^/]+)",
    builds_in_place=True,
    options=builds.cmake_options,
    complete=builds.target_commands,
)
_MESON = replace(
    _CMAKE,
    remade=rf"{_NINJA}|meson-(?:private|info|uninstalled)/.*|meson-logs/meson-(?:log|setup)\.txt",
    options=builds.meson_options,
)
_BY_TOOL = {"python": _PYTHON, "conda": _PYTHON, "cargo": _CARGO, "cmake": _CMAKE, "meson": _MESON}
_BY_TOOL |= dict.fromkeys(node.PROGRAMS, _NODE)


def layout_of(recipe: Recipe) -> Layout:
    if recipe.tool:
        return _BY_TOOL.get(recipe.tool, _UNKNOWN_TOOL)
    # An earlier release recorded no tool.
    if name_of(recipe.path) == "node_modules":
        return _NODE
    if "pyvenv.cfg" in recipe.records:
        return _PYTHON
    is_cmake_or_cargo = recipe.commands and recipe.commands[0][0] in ("cmake", "cargo")
    return _BY_TOOL[recipe.commands[0][0]] if is_cmake_or_cargo else _UNKNOWN_TOOL


def is_remade(recipe: Recipe, name: str, path: str) -> bool:
    """Whether the file at `path`, which belongs at `name`, is one that the tool writes again by itself."""
    layout = layout_of(recipe)
    if os.path.islink(path):
        return False
    if layout is _NODE and "/.bin/" in f"/{name}":  # pnpm's scripts in place of links
        return read_bytes(path, 18) == b"#!/bin/sh\nbasedir="
    if layout is _CARGO and name.endswith(".d") and b": " not in read_bytes(path, 4096):
        return False
    if layout.remade:
        return bool(re.fullmatch(layout.remade, name))
    return not recipe.tool and any(matches_parts(name, glob) for glob in recipe.records)
