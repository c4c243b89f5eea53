"""Guess a project's commands from its manifests, without running anything."""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from hygiene_tui.core.paths import join, relative, shallow_first, upwards, within
from hygiene_tui.core.tools import node
from hygiene_tui.core.tools.table import ECOSYSTEMS
from hygiene_tui.features.init import python_project, scripts
from hygiene_tui.features.init.scripts import Commands
from hygiene_tui.system.host import read_text
from hygiene_tui.system.walk.recognise import listing

_COMMANDS_BY_MANIFEST = {
    ecosystem.checks[0]: {"build": ecosystem.checks[1], "tests": ecosystem.checks[2]}
    for ecosystem in ECOSYSTEMS
    if ecosystem.checks
}
_COMMANDS_BY_MANIFEST["meson.build"] = {
    "build": "meson setup builddir && meson compile -C builddir",
    "tests": "meson test -C builddir",
}
_NODE_MANAGERS = {"pnpm-workspace.yaml": "pnpm"} | {
    name: manager.program for manager in node.MANAGERS for name in manager.lockfiles
}
# It fails unless an environment is active, and otherwise changes whichever one that is.
_BARE_PIP = re.compile(r"^\t@?(?:uv )?pip3? install\b", re.MULTILINE)
_MAKE_RULE = re.compile(r"^([^\s:=#][^:=#\n]*)::?(?!:?=)(.*(?:\n(?:\t.*|#.*|\r?$))*)", re.MULTILINE)
_PROGRESS = (
    *("progress.md", "claude-progress.md", "claude-progress.txt", "progress.txt"),
    *("feature_list.json", "feature-list.json"),
)
_NOT_PARTS = re.compile(
    r"[._].*|node_modules|venv|env|vendor|third_party|dist|build|target|docs?|website"
    r"|tests?|testing|e2e|examples?|samples?|demos?|fixtures?|templates?|bench(?:marks?|es)?|fuzz"
)
_MOST_PARTS = 12
_MOST_FOLDERS = 1500
MANIFESTS = (
    *_COMMANDS_BY_MANIFEST,
    *python_project.MANIFESTS,
    scripts.PIXI_MANIFEST,
    node.MANIFEST,
    "Makefile",
    ".git",
)


def guess_commands(top: str) -> Commands:
    """Return the `build`, `tests` and `startup` commands that the manifests suggest.

    Those of several languages or folders are joined. A Makefile's targets replace them, as they are what
    people type. Pixi's tasks have the last word, since nothing else runs in its environment.
    """
    at_top = _by_language(top, top)
    parts = list(at_top.values())
    for folder in sorted(_inner_folders(top)):
        inner = [
            commands for language, commands in _by_language(folder, top).items() if language not in at_top
        ]
        if tasks := scripts.pixi_commands(folder):
            inner = [_joined(inner) | tasks]
        name = relative(folder, top)
        if name.startswith("-"):  # `cd` would take it for an option
            name = f"./{name}"
        enter = f"cd {shlex.quote(name)}"
        parts += ({key: f"({enter} && {command})" for key, command in part.items()} for part in inner)
    joined, targets = _joined(parts[:_MOST_PARTS]), _make_targets(top)
    made = scripts.choose(targets)
    if "tests" in made and "tests" in joined and _BARE_PIP.search(targets[made["tests"]]):
        del made["tests"]
    return joined | {check: f"make {name}" for check, name in made.items()} | scripts.pixi_commands(top)


def _joined(parts: Sequence[Commands]) -> Commands:
    """Return every part's build and tests, and the first start command."""
    found = {check: [part[check] for part in parts if check in part] for check in scripts.NAMES}
    found["startup"] = found["startup"][:1]
    return {check: " && ".join(commands) for check, commands in found.items() if commands}


def _make_targets(folder: str) -> dict[str, str]:
    targets = defaultdict[str, str](str)
    for names, recipe in _MAKE_RULE.findall(re.sub(r"\\\r?\n", " ", read_text(f"{folder}/Makefile"))):
        for name in names.split():
            targets[name] += re.sub(r"#.*|\becho [^\n;&]*", "", recipe) + "\n"
    return targets


def guess_progress_file(top: str) -> str:
    """Return the name of the file that records progress, or nothing."""
    by_lower = {name.lower(): name for name in listing(top)}
    return next((by_lower[name] for name in _PROGRESS if name in by_lower), "")


def _inner_folders(top: str) -> Iterator[str]:
    """Yield the folders that may be parts of a mixed repository, such as `web` or `services/api`."""
    for folder, depth, enter in shallow_first(top, _MOST_FOLDERS):
        names = listing(folder)
        if depth and not set(names).isdisjoint(MANIFESTS):
            if ".git" not in names:
                yield folder
        elif depth < 2:
            parts = (name for name in sorted(names) if name.isprintable() and not _NOT_PARTS.fullmatch(name))
            paths = (join(folder, name) for name in parts)
            enter += (path for path in paths if os.path.isdir(path) and not os.path.islink(path))


def _by_language(folder: str, top: str) -> dict[str, Commands]:
    names = listing(folder)
    found = {manifest: commands for manifest, commands in _COMMANDS_BY_MANIFEST.items() if manifest in names}
    for manifest in ("meson.build", "CMakeLists.txt"):
        if len(found) > 1:  # it is then a part of the other build, or a second way to the same end
            found.pop(manifest, None)
    found |= {"python": python_project.python_commands(folder, top), "node": _node_commands(folder, top)}
    return {language: commands for language, commands in found.items() if commands}


def _node_commands(folder: str, top: str) -> Commands:
    with suppress(ValueError, AttributeError, KeyError, TypeError, RecursionError):
        package = json.loads(read_text(f"{folder}/package.json").lstrip("\ufeff"))
        # The manager runs `predev` before `dev`.
        texts = {name: text + f"\npre{name}" for name, text in package["scripts"].items()}
        return scripts.commands(texts, f"{_node_manager(package, folder, top)} run")
    return {}


def _node_manager(package: Mapping[str, object], folder: str, top: str) -> str:
    declared = str(package.get("packageManager")).partition("@")[0]
    if declared in _NODE_MANAGERS.values():
        return declared
    places = (place for place in upwards(folder) if within(place, top))
    files = ((join(place, name), manager) for place in places for name, manager in _NODE_MANAGERS.items())
    return next((manager for path, manager in files if os.path.exists(path)), "npm")
