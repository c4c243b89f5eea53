"""Guess how a Python project is built and tested, in an environment that has its dependencies."""

import ast
import glob
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from hygiene_tui.core.paths import join
from hygiene_tui.core.tools.python import PYTHON, RUNNERS
from hygiene_tui.features.init import scripts
from hygiene_tui.features.init.scripts import Commands
from hygiene_tui.system.host import read_text
from hygiene_tui.system.walk.recognise import listing

MANIFESTS = (*(pattern.replace("*", "") for pattern in PYTHON.manifests), "noxfile.py", "tox.ini")
_TEST_FOLDERS = ("tests", "test", "testing")
_TEST_SESSIONS = ("tests", "test", "pytest", "unit", "unit_tests", "unit-tests")


def python_commands(folder: str, top: str) -> Commands:
    """Return its `build` and `tests` commands, to be run in `folder`. Empty if it is no Python project."""
    names = listing(folder)
    if set(names).isdisjoint(MANIFESTS):
        return {}
    settings = read_text(join(folder, "pyproject.toml"))
    tests, sources = _test_files(folder), _sources(folder, names)
    if not (tests or sources or re.search(r"^\[(?:project|tool\.poetry)\]", settings, re.MULTILINE)):
        return {}  # it only configures a linter
    runner = next((runner for name, runner in RUNNERS.items() if name in names), "")
    runner = scripts.pixi_python_runner(folder) or runner
    environment = "" if runner else _environment(folder, top)
    if not (runner or environment) and "[tool.uv" in settings:
        runner = "uv run"
    python = "python3"
    if runner:
        python = f"{runner} python"
    elif environment:
        python = f"{environment}/bin/python"
    commands = {"build": f"{python} -m compileall -q {shlex.join(sources)}"} if sources else {}
    installed = glob.glob(f"{environment}/lib/*/site-packages/pytest", root_dir=folder) if environment else ()
    if not (runner or installed) and (isolated := _nox_command(folder) or _tox_command(folder, settings)):
        return commands | {"tests": isolated}
    if sources == ["src"] and not (runner or environment):
        python = f"PYTHONPATH=src {python}"  # nothing says that the package is installed
    if "manage.py" in names and "pytest" not in settings and not installed:
        return commands | {"tests": f"{python} manage.py test"}
    if tests and not installed and "pytest" not in settings and _only_unittest(folder, tests):
        start = tests[0].partition("/")[0]
        inside = f" -s {start}" if start in _TEST_FOLDERS and f"{start}/__init__.py" not in tests else ""
        return commands | {"tests": f"{python} -m unittest discover{inside}"}
    uv_pytest = f"uv run {_uv_options(settings)}python -m pytest"
    return commands | {"tests": uv_pytest if runner == "uv run" else f"{python} -m pytest"}


def _nox_command(folder: str) -> str:
    """Return the command for its test session, with one Python: a missing one would be skipped, and pass."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        sessions = set(_nox_sessions(ast.parse(read_text(join(folder, "noxfile.py")))))
        for name in _TEST_SESSIONS:
            if name in sessions:
                return f"nox -s {name} --force-python python3"
    return ""


def _nox_sessions(noxfile: ast.Module) -> Iterator[object]:
    for function in noxfile.body:
        if not isinstance(function, ast.FunctionDef):
            continue
        for decorator in function.decorator_list:
            if re.match(r"(?:\w+\.)?session\b", ast.unparse(decorator)):
                options = decorator.keywords if isinstance(decorator, ast.Call) else []
                names = (option.value for option in options if option.arg == "name")
                yield next((name.value for name in names if isinstance(name, ast.Constant)), function.name)


def _tox_command(folder: str, settings: str) -> str:
    """Return the command for its default environment, if that has commands. Without any, tox passes."""
    ini = "\n".join(read_text(join(folder, name)) for name in ("tox.ini", "setup.cfg"))
    toml = f"{read_text(join(folder, 'tox.toml'))}\n{settings}"
    section = re.search(
        r"^\[(?:testenv|(?:tool\.tox\.)?env_run_base)\]\s*$((?:\n(?!\[).*)*)", f"{ini}\n{toml}", re.MULTILINE
    )
    # A line such as `test: pytest` runs only in the environments with that word in their name.
    has_commands = section and re.search(r"^commands\s*=\s*+(?![\w!,{}-]+:\s)", section[1], re.MULTILINE)
    return "tox -e py" if has_commands else ""


def _environment(folder: str, top: str) -> str:
    """Return its virtual environment, or the repository's, as seen from the folder."""
    places = (join(place, name) for place in (folder, top) for name in (".venv", "venv", "env"))
    return next(
        (os.path.relpath(place, folder) for place in places if os.path.lexists(f"{place}/bin/python")), ""
    )


def _sources(folder: str, names: list[str]) -> list[str]:
    """Return the packages, else the top-level modules. Test data that does not compile is left out."""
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
