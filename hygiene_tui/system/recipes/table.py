"""Choose the recipe reader for a scratch folder, and the one-line way back that the preview shows."""

import os

from hygiene_tui.core.paths import join, name_of, parent, upwards, within
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.tools.ecosystem import ContentType, Rule
from hygiene_tui.system.proof.node_packages import read_install_record
from hygiene_tui.system.recipes import builds, node, python


def way_back(rule: Rule, path: str, top: str) -> tuple[str | None, str]:
    """Return what rebuilds the folder, and the lockfile that chose it. A workspace has its lockfile above."""
    if found := _command_by_lockfile(rule, path, top):
        return found
    # A member is installed from its workspace's top, and only the lockfile there names the manager.
    if rule.proof.contents is ContentType.NODE_PACKAGES and (
        workspace := node.workspace_around(parent(path))
    ):
        return (rule.way_back, "") if within(workspace, top) else way_back(rule, path, workspace)
    return rule.command or rule.way_back, ""


def _command_by_lockfile(rule: Rule, path: str, top: str) -> tuple[str, str] | None:
    """Return the command for the nearest lockfile, and that file. The search ends at the checkout's top."""
    if not rule.command_by_lockfile:
        return None
    for folder in upwards(parent(path)):
        for name, command in rule.command_by_lockfile:
            if os.path.lexists(join(folder, name)):
                return command, join(folder, name)
        if not within(parent(folder), top) or os.path.lexists(f"{folder}/.git"):
            break
    return None


def read_recipe(rule: Rule, path: str, top: str, walk: float) -> Recipe | None:
    """Return the recipe, or None if no command is known. `top` limits the search for a lockfile."""
    beside, contents = parent(path), rule.proof.contents
    if name_of(beside) == ".yarn" and rule.command:
        return node.recipe(path, "yarn", parent(beside))
    if contents is ContentType.PYTHON_PACKAGES:
        return python.recipe(path, walk)
    if contents is ContentType.CONDA_PACKAGES:
        return python.conda_recipe(path, walk)
    if contents is ContentType.MESON_OUTPUT:
        return builds.meson_recipe(path)
    if contents is ContentType.CMAKE_OUTPUT:
        return builds.cmake_recipe(path)
    if contents is ContentType.NODE_PACKAGES and (record := read_install_record(path, walk)):
        return node.recipe(path, record.manager.program, record.project, tuple(record.local))
    command, lockfile = way_back(rule, path, top)
    if not command or not (lockfile or command == rule.command):
        return None
    if contents is ContentType.CARGO_OUTPUT:
        return builds.cargo_recipe(path, command)
    program, *arguments = command.split()
    if contents is ContentType.NODE_PACKAGES and program in node.PROGRAMS:
        return node.recipe(path, program, parent(lockfile) if lockfile else beside)
    # A build runs beside its output, even where the wrapper that starts it lies further up.
    program = lockfile if program.startswith("./") and parent(lockfile) != beside else program
    return Recipe(path, beside, ((program, *arguments),), rule.proof.written_last)
