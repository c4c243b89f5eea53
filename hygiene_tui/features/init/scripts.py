"""Choose a project's checks among its named scripts: package.json's, a Makefile's or pixi's."""

import re
import shlex
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hygiene_tui.core.paths import join
from hygiene_tui.system.host import read_text

PIXI_MANIFEST = "pixi.toml"
_MALFORMED = (ValueError, AttributeError, KeyError, TypeError, RecursionError)

_Table = dict[str, Any]


Commands = dict[str, str]
Scripts = Mapping[str, str]  # each one's text, with the names of those that run before it

# For each check, the likeliest first.
NAMES = {
    "build": ("build", "all"),
    "tests": (
        "test",
        "tests",
        "test:all",
        "test-all",
        "test:ci",
        "test:run",
        "test:once",
        "test:unit",
        "check",
    ),
    "startup": ("start", "dev", "serve", "run"),
}
_PLACEHOLDER = "no test specified"
# It never ends, and never listens.
_WATCHER = re.compile(
    r"\b(?:tsc|rollup|tsup|tsdown|esbuild|babel|webpack|vite build)\b.* (?:-\w*w|--watch)\b"
    r"|\b(?:jest|vitest|mocha|ava|test)\b[^&;\n]* --watch(?:All)?(?![\w-]|[= ]false)"
    r"|\bvitest (?:watch|dev)\b|\b(?:ptw|pytest-watch(?:er)?)\b"
)
_ALIAS = re.compile(r"(?:p?npm|yarn|bun)(?: run)? (\S+)")
_TEST_RUNNER = re.compile(
    r"(?<![\w.-])(?:vitest|jest|mocha|ava|karma|pytest|ptw|(?:bun|deno|playwright|cargo|go) test|node --test)"
    r"(?![\w./-])"
)
# A site that is the project itself, such as a bare `docusaurus start`, does not match.
_DOCS_SITE = re.compile(
    r"\b(?:mkdocs|sphinx-autobuild|storybook|typedoc)\b|\bcd (?:\./)?(?:site|www)\b"
    r"|(?<!--ignore)(?<!--watch)[\s=](?:[\w.@-]+/)*(?:docs?|documentation|website)(?:[:/]\S*)?(?![^\s;&)])"
)
_INSTALLS = re.compile(
    r"(?<![a-z-])install(?![a-z])|\b(?:uv|pip|pdm|rye|pipenv|poetry)\)?[ -](?:sync|add|venv)\b|-m venv\b"
    r"|\b(?:p?npm|yarn|bun)\)? (?:ci|i|add|link)\b|\b(?:yarn|bundle)[ \t]*(?:$|&&|;|--frozen)|\bvirtualenv "
    r"|\b(?:setup\.py|maturin) develop|\bgo (?:get|mod)\b|(?:conda|mamba) (?:env )?(?:create|update)"
    r"|/(?:setup|bootstrap)(?:[-_]\w+)?(?:\.sh)?(?!\S)",
    re.IGNORECASE | re.MULTILINE,
)


def choose(scripts: Scripts) -> dict[str, str]:
    """Return the name of the script for each check that has one."""
    chosen = {}
    for check, names in NAMES.items():
        usable = [name for name in names if name in scripts and _can_finish(name, scripts)]
        if check == "startup":
            usable = [name for name in usable if _starts_the_project(name, scripts)]
        if usable:
            chosen[check] = usable[0]
    return chosen


def commands(scripts: Scripts, runner: str) -> Commands:
    return {check: f"{runner} {name}" for check, name in choose(scripts).items()}


def _can_finish(name: str, scripts: Scripts) -> bool:
    """Return whether it is neither a placeholder nor a watcher, nor another name for one."""
    texts = [scripts[name]]
    if alias := _ALIAS.fullmatch(texts[0].partition("\n")[0]):
        texts.append(scripts.get(alias[1], ""))
    return not any(_PLACEHOLDER in text or _WATCHER.search(text) for text in texts)


def _starts_the_project(name: str, scripts: Scripts) -> bool:
    """`dev` and `start` often install packages, run the tests or serve the documentation instead."""
    if any(map(_INSTALLS.search, _reached(name, scripts))):
        return False
    # A build that comes first may well run the tests, or write the documentation.
    texts = _reached(name, {other: text for other, text in scripts.items() if other not in NAMES["build"]})
    return not any(_TEST_RUNNER.search(text) or _DOCS_SITE.search(text) for text in texts)


def _reached(name: str, scripts: Scripts) -> list[str]:
    """Return the text of the script, and of each one that it names, at any depth."""
    names = [name]
    for reached in names:
        names += {word for word in re.split(r"[\s;&|]+", scripts[reached]) if word in scripts} - {*names}
    return [scripts[reached] for reached in names]


def pixi_commands(folder: str) -> Commands:
    """Return the checks that a pixi workspace has tasks for, each in the first environment that has one."""
    found: Commands = {}
    with suppress(*_MALFORMED):
        for runner, features in _pixi_environments(folder).items():
            tasks = {name: task for feature in features for name, task in feature.get("tasks", {}).items()}
            found = commands({name: _pixi_task_text(task) for name, task in tasks.items()}, runner) | found
    return found


def pixi_python_runner(folder: str) -> str:
    """Return what runs a program in the environment that has pytest, or else the default one, if any."""
    with suppress(*_MALFORMED):
        environments = _pixi_environments(folder)
        for runner, features in environments.items():
            tables = (
                feature.get(key, {}) for feature in features for key in ("dependencies", "pypi-dependencies")
            )
            if any("pytest" in table for table in tables):
                return runner
        return next(iter(environments), "")
    return ""


def _pixi_environments(folder: str) -> dict[str, list[_Table]]:
    """Return each environment's features, by the command that runs a program in it. The default is first."""
    workspace = tomllib.loads(read_text(join(folder, PIXI_MANIFEST)))
    if not workspace:
        workspace = tomllib.loads(read_text(join(folder, "pyproject.toml")))["tool"]["pixi"]
    found = {}
    for name, environment in ({"default": []} | workspace.get("environments", {})).items():
        table = environment if isinstance(environment, dict) else {"features": environment}
        features = [] if table.get("no-default-feature") else [workspace]
        features += (workspace.get("feature", {}).get(feature, {}) for feature in table.get("features", ()))
        # Unless it is named, pixi asks which environment is meant when several have the task.
        found[f"pixi run -e {shlex.quote(name)}"] = features
    return found


def _pixi_task_text(task: Any) -> str:
    """Return a task's command and the names of those that it depends on, from any of its forms."""
    if isinstance(task, dict):
        return " ".join(_pixi_task_text(task.get(key, "")) for key in ("cmd", "task", "depends-on", "cwd"))
    return " ".join(map(_pixi_task_text, task)) if isinstance(task, list) else str(task)
