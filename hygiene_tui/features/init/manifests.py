"""Guess a project's commands from its manifests, without running anything."""

import glob
import json
import os
import re
import shlex
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from hygiene_tui.core.paths import join, relative, shallow_first, upwards, within
from hygiene_tui.core.tools import node
from hygiene_tui.core.tools.python import PYTHON, RUNNERS
from hygiene_tui.core.tools.table import ECOSYSTEMS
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
_INSTALLS = re.compile(
    r"(?<![a-z-])install(?![a-z])|\b(?:uv|pip|pdm|rye|pipenv|poetry)\)?[ -](?:sync|add|venv)\b|-m venv\b"
    r"|\b(?:p?npm|yarn|bun)\)? (?:ci|i|add|link)\b|\b(?:yarn|bundle)[ \t]*(?:$|&&|;|--frozen)|\bvirtualenv "
    r"|\b(?:setup\.py|maturin) develop|\bgo (?:get|mod)\b|(?:conda|mamba) (?:env )?(?:create|update)"
    r"|/(?:setup|bootstrap)(?:[-_]\w+)?(?:\.sh)?(?!\S)",
    re.IGNORECASE | re.MULTILINE,
)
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
_PYTHON_MANIFESTS = tuple(it.replace("*", "") for it in PYTHON.manifests)
MANIFESTS = (*_USUAL, *_PYTHON_MANIFESTS, node.MANIFEST, "Makefile", ".git")

Commands = dict[str, str]
_MOST_FOLDERS = 1500
_TEST_FOLDERS = ("tests", "test", "testing")


def guess_commands(top: str) -> Commands:
    """Return the `build`, `tests` and `startup` commands that the manifests suggest.

    Those of several languages or folders are joined. A Makefile has the last word: it is what people type.
    """
    at_top = _by_language(top, top)
    parts = list(at_top.values())
    for folder in sorted(_inner_folders(top)):
        inner = [
            commands for language, commands in _by_language(folder, top).items() if language not in at_top
        ]
        enter = f"cd {shlex.quote('./' * folder.startswith(f'{top}/-') + relative(folder, top))}"
        parts += ({key: f"({enter} && {command})" for key, command in each.items()} for each in inner)
    found = {key: [part[key] for part in parts[:_MOST_PARTS] if key in part] for key in _TARGETS}
    joined = {key: " && ".join(each[:1] if key == "startup" else each) for key, each in found.items() if each}
    targets = defaultdict[str, str](str)
    for names, recipe in _MAKE_RULE.findall(re.sub(r"\\\r?\n", " ", read_text(f"{top}/Makefile"))):
        for name in names.split():
            targets[name] += re.sub(r"#.*|\becho [^\n;&]*", "", recipe) + "\n"
    return joined | _among(targets, "make")


def guess_progress_file(top: str) -> str:
    """Return the name of the file that records progress, or nothing."""
    by_lower = {name.lower(): name for name in listing(top)}
    return next((by_lower[name] for name in _PROGRESS if name in by_lower), "")


def _inner_folders(top: str) -> Iterator[str]:
    """Yield the folders that may be parts of a mixed repository, such as `web` or `services/api`."""
    for folder, depth, enter in shallow_first(top, _MOST_FOLDERS):
        names = listing(folder)
        if depth and not set(names).isdisjoint(MANIFESTS):
            yield from [] if ".git" in names else [folder]
        elif depth < 2:
            parts = (name for name in sorted(names) if name.isprintable() and not _NOT_PARTS.fullmatch(name))
            paths = (join(folder, name) for name in parts)
            enter += (path for path in paths if os.path.isdir(path) and not os.path.islink(path))


def _by_language(folder: str, top: str) -> dict[str, Commands]:
    names = listing(folder)
    found = {manifest: commands for manifest, commands in _USUAL.items() if manifest in names}
    if len(found) > 1:  # CMake is then part of the other build
        found.pop("CMakeLists.txt", None)
    found |= {"python": _python_commands(folder, top), "node": _node_commands(folder, top)}
    return {language: commands for language, commands in found.items() if commands}


def _node_commands(folder: str, top: str) -> Commands:
    with suppress(ValueError, AttributeError, KeyError, TypeError, RecursionError):
        package = json.loads(read_text(f"{folder}/package.json").lstrip("\ufeff"))
        scripts = package["scripts"].items()  # the manager runs `predev` before `dev`
        usable = {name: f"{it}\npre{name}" for name, it in scripts if not _NO_CHECK.search(it)}
        return _among(usable, f"{_node_manager(package, folder, top)} run")
    return {}


def _node_manager(package: Mapping[str, object], folder: str, top: str) -> str:
    declared = str(package.get("packageManager")).partition("@")[0]
    if declared in _NODE_MANAGERS.values():
        return declared
    places = (each for each in upwards(folder) if within(each, top))
    files = ((join(place, name), manager) for place in places for name, manager in _NODE_MANAGERS.items())
    return next((manager for path, manager in files if os.path.exists(path)), "npm")


def _among(scripts: Mapping[str, str], runner: str) -> Commands:
    """Return the script for each check. One that installs is no start command: `dev` often means that."""
    usable = [(key, name) for key, names in _TARGETS.items() for name in reversed(names) if name in scripts]
    return {
        key: f"{runner} {name}" for key, name in usable if key != "startup" or not _installs(name, scripts)
    }


def _installs(name: str, scripts: Mapping[str, str]) -> bool:
    """Return whether the script, or one that it names, installs packages."""
    reached = [name]
    for each in reached:
        reached += {word for word in re.split(r"[\s;&|]+", scripts[each]) if word in scripts} - {*reached}
    return any(_INSTALLS.search(scripts[each]) for each in reached)


def _python_commands(folder: str, top: str) -> dict[str, str]:
    """Return its `build` and `tests` commands, to be run in `folder`. Empty if it is no Python project."""
    names = listing(folder)
    if set(names).isdisjoint(_PYTHON_MANIFESTS):
        return {}
    settings = read_text(join(folder, "pyproject.toml"))
    tests, sources = _test_files(folder), _sources(folder, names)
    if not (tests or sources or re.search(r"^\[(?:project|tool\.poetry)\]", settings, re.MULTILINE)):
        return {}  # it only configures a linter
    runner = next((runner for name, runner in RUNNERS.items() if name in names), "")
    environment = "" if runner else _environment(folder, top)
    runner = runner or ("uv run" if not environment and "[tool.uv" in settings else "")
    python = f"{runner} python" if runner else f"{environment}/bin/python" if environment else "python3"
    commands = {"build": f"{python} -m compileall -q {shlex.join(sources)}"} if sources else {}
    installed = glob.glob(f"{environment}/lib/*/site-packages/pytest", root_dir=folder) if environment else ()
    if "manage.py" in names and "pytest" not in settings and not installed:
        return commands | {"tests": f"{python} manage.py test"}
    if tests and not installed and "pytest" not in settings and _only_unittest(folder, tests):
        start = tests[0].partition("/")[0]
        inside = f" -s {start}" if start in _TEST_FOLDERS and f"{start}/__init__.py" not in tests else ""
        return commands | {"tests": f"{python} -m unittest discover{inside}"}
    uv_pytest = f"uv run {_uv_options(settings)}python -m pytest"
    return commands | {"tests": uv_pytest if runner == "uv run" else f"{python} -m pytest"}


def _environment(folder: str, top: str) -> str:
    """Return its virtual environment, or the repository's, as seen from the folder."""
    places = (join(place, name) for place in (folder, top) for name in (".venv", "venv", "env"))
    return next((os.path.relpath(it, folder) for it in places if os.path.lexists(f"{it}/bin/python")), "")


def _sources(folder: str, names: list[str]) -> list[str]:
    """Return the packages, else the loose modules. Test data that does not compile is left out."""
    if glob.glob("src/*.py", root_dir=folder) or glob.glob("src/*/*.py", root_dir=folder):
        return ["src"]
    plain = sorted(name for name in names if re.fullmatch(r"\w[\w.-]*", name) and name not in _TEST_FOLDERS)
    packages = [name for name in plain if os.path.isfile(f"{folder}/{name}/__init__.py")]
    return packages or [name for name in plain if name.endswith(".py") and name != "setup.py"][:20]


def _test_files(folder: str) -> list[str]:
    patterns = (*(f"{name}/*.py" for name in _TEST_FOLDERS), "test*.py", "*/tests/*.py")
    return [name for pattern in patterns for name in sorted(glob.glob(pattern, root_dir=folder))]


def _only_unittest(folder: str, tests: list[str]) -> bool:
    text = "\n".join(read_text(join(folder, name)) for name in tests[:50])
    return "unittest" in text and not re.search(r"pytest|^def test", text, re.MULTILINE)


def _uv_options(settings: str) -> str:
    """Return what makes uv install pytest, which it does by itself only from the default groups."""
    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        data = tomllib.loads(settings)
        project, uv = data.get("project", {}), data.get("tool", {}).get("uv", {})
        groups, defaults = data.get("dependency-groups", {}), uv.get("default-groups", ["dev"])
        usual = [groups.get(name) for name in (groups if defaults == "all" else defaults)]
        if _has_pytest([project.get("dependencies"), uv.get("dev-dependencies"), usual]):
            return ""
        for option, choices in (("--group", groups), ("--extra", project.get("optional-dependencies", {}))):
            if names := [name for name, wanted in choices.items() if _has_pytest(wanted)]:
                return f"{option} {shlex.quote(min(names, key=lambda name: 'test' not in name))} "
    return "--with pytest "


def _has_pytest(requirements: Any) -> bool:
    return "'pytest" in str(requirements)
