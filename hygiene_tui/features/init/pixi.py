"""A pixi workspace's tasks, and the environments that have them."""

import shlex
import tomllib
from contextlib import suppress
from typing import Any

from hygiene_tui.core.paths import join
from hygiene_tui.features.init import scripts
from hygiene_tui.system.host import read_text

MANIFEST = "pixi.toml"
_MALFORMED = (ValueError, AttributeError, KeyError, TypeError, RecursionError)

_Table = dict[str, Any]


def task_commands(folder: str) -> scripts.Commands:
    """Return the checks that it has tasks for, each in the first environment that has one."""
    found: scripts.Commands = {}
    with suppress(*_MALFORMED):
        for runner, features in _environments(folder).items():
            tasks = {name: task for feature in features for name, task in feature.get("tasks", {}).items()}
            found = scripts.commands({name: _text(task) for name, task in tasks.items()}, runner) | found
    return found


def python_runner(folder: str) -> str:
    """Return what runs a program in the environment that has pytest, or else the default one, if any."""
    with suppress(*_MALFORMED):
        environments = _environments(folder)
        for runner, features in environments.items():
            tables = (
                feature.get(key, {}) for feature in features for key in ("dependencies", "pypi-dependencies")
            )
            if any("pytest" in table for table in tables):
                return runner
        return next(iter(environments), "")
    return ""


def _environments(folder: str) -> dict[str, list[_Table]]:
    """Return each environment's features, by the command that runs a program in it. The default is first."""
    workspace = tomllib.loads(read_text(join(folder, MANIFEST)))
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


def _text(task: Any) -> str:
    """Return a task's command and the names of those that it depends on, from any of its forms."""
    if isinstance(task, dict):
        return " ".join(_text(task.get(key, "")) for key in ("cmd", "task", "depends-on", "cwd"))
    return " ".join(map(_text, task)) if isinstance(task, list) else str(task)
