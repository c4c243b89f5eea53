"""Guess a project's commands from its manifests, without running anything."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from hygiene_tui.core.paths import join, relative, upwards, within
from hygiene_tui.core.tools import node
from hygiene_tui.core.tools.table import ECOSYSTEMS
from hygiene_tui.features.init.python_project import PYTHON_MANIFESTS, python_commands
from hygiene_tui.system.host import read_text
from hygiene_tui.system.walk.recognise import listing

_USUAL = {
    each.checks[0]: {"build": each.checks[1], "tests": each.checks[2]} for each in ECOSYSTEMS if each.checks
}
_TARGETS = {
    "build": ("build", "all"),
    "tests": ("test", "tests", "check"),
    "startup": ("start", "dev", "serve", "run"),
}
_NODE_MANAGERS = {"pnpm-workspace.yaml": "pnpm"} | {
    name: each.program for each in node.MANAGERS for name in each.lockfiles
}
# A placeholder, or a compiler that watches for changes: that never ends, and never listens.
_NO_CHECK = re.compile(
    r"no test specified|\b(?:tsc|rollup|tsup|esbuild|babel|webpack)\b.* (?:-\w*w|--watch)\b"
)
_PROGRESS = (
    *("progress.md", "claude-progress.md", "claude-progress.txt", "progress.txt"),
    *("feature_list.json", "feature-list.json"),
)
_NOT_PARTS = re.compile(
    r"[._].*|node_modules|venv|env|vendor|third_party|dist|build|target|docs?|website"
    r"|tests?|testing|e2e|examples?|samples?|demos?|fixtures?|templates?|bench(?:marks?|es)?|fuzz"
)
_MOST_PARTS = 12
MANIFESTS = (*_USUAL, *PYTHON_MANIFESTS, node.MANIFEST, "Makefile", ".git")

Commands = dict[str, str]


def guess_commands(top: str) -> Commands:
    """Return the `build`, `tests` and `startup` commands that the manifests suggest.

    Those of several languages or folders are joined. A Makefile has the last word: it is what people type.
    """
    at_top = _by_language(top, top)
    parts = list(at_top.values())
    for folder in _inner_folders(top):
        inner = [
            commands for language, commands in _by_language(folder, top).items() if language not in at_top
        ]
        enter = f"cd {shlex.quote('./' * folder.startswith(f'{top}/-') + relative(folder, top))}"
        parts += ({key: f"({enter} && {command})" for key, command in each.items()} for each in inner)
    found = {key: [part[key] for part in parts[:_MOST_PARTS] if key in part] for key in _TARGETS}
    joined = {key: " && ".join(each[:1] if key == "startup" else each) for key, each in found.items() if each}
    targets = re.findall(r"^([\w-]+)\s*:(?!=)", read_text(f"{top}/Makefile"), re.MULTILINE)
    return joined | _among(targets, "make")


def guess_progress_file(top: str) -> str:
    """Return the name of the file that records progress, or nothing."""
    by_lower = {name.lower(): name for name in listing(top)}
    return next((by_lower[name] for name in _PROGRESS if name in by_lower), "")


def _inner_folders(top: str, depth: int = 2) -> Iterator[str]:
    """Yield the folders that may be parts of a mixed repository, such as `web` or `services/api`."""
    for name in sorted(listing(top)):
        folder = join(top, name)
        if _NOT_PARTS.fullmatch(name) or not name.isprintable() or os.path.islink(folder):
            continue
        names = set(listing(folder))
        if names.isdisjoint(MANIFESTS):
            yield from _inner_folders(folder, depth - 1) if depth > 1 else ()
        elif ".git" not in names:
            yield folder


def _by_language(folder: str, top: str) -> dict[str, Commands]:
    names = listing(folder)
    found = {manifest: commands for manifest, commands in _USUAL.items() if manifest in names}
    if len(found) > 1:  # CMake is then part of the other build
        found.pop("CMakeLists.txt", None)
    found |= {"python": python_commands(folder, top), "node": _node_commands(folder, top)}
    return {language: commands for language, commands in found.items() if commands}


def _node_commands(folder: str, top: str) -> Commands:
    with suppress(ValueError, AttributeError, KeyError, TypeError, RecursionError):
        package = json.loads(read_text(f"{folder}/package.json").lstrip("\ufeff"))
        usable = [name for name, script in package["scripts"].items() if not _NO_CHECK.search(script)]
        return _among(usable, f"{_node_manager(package, folder, top)} run")
    return {}


def _node_manager(package: Mapping[str, object], folder: str, top: str) -> str:
    declared = str(package.get("packageManager")).partition("@")[0]
    if declared in _NODE_MANAGERS.values():
        return declared
    places = (each for each in upwards(folder) if within(each, top))
    files = ((join(place, name), manager) for place in places for name, manager in _NODE_MANAGERS.items())
    return next((manager for path, manager in files if os.path.exists(path)), "npm")


def _among(targets: Sequence[str], runner: str) -> Commands:
    chosen = {key: next((name for name in names if name in targets), None) for key, names in _TARGETS.items()}
    return {key: f"{runner} {name}" for key, name in chosen.items() if name}
