"""The recipe of a Python environment."""

import os
import re
from dataclasses import replace

from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.tools.python import RECORDS
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.python_packages import base_interpreter, distributions, venv_settings

_INDEX_OPTION = re.compile(r"^(--(?:extra-)?index-url|--find-links|-[if])[ =]+(\S+)", re.MULTILINE)


def recipe(top: str, walk: float) -> Recipe:
    """Return what makes the environment again, with the same interpreter and the same packages."""
    settings, python = venv_settings(top), f"{top}/bin/python"
    interpreter = base_interpreter(settings)
    shared = ("--system-site-packages",) if settings.get("include-system-site-packages") == "true" else ()
    # A project's own list of packages may name the indexes that have them.
    indexes = _INDEX_OPTION.findall(read_text(join(parent(top), "requirements.txt")))
    packages = [word for each in distributions(top, walk) for word in each.request]
    wanted = ("--no-deps", *(word for pair in indexes for word in pair), *packages)
    make: tuple[str, ...]
    installer: tuple[str, ...]
    make, installer = (interpreter, "-m", "venv"), (python, "-m", "pip", "install")
    if "uv" in settings:
        make = ("uv", "venv", "--allow-existing", "--python", interpreter)
        installer = ("uv", "pip", "install", "--python", python)
    commands = ((*make, *shared, top), *([(*installer, *wanted)] if packages else ()))
    origins = tuple(filter(None, (each.origin for each in distributions(top, walk))))
    plain = Recipe(top, parent(top), commands, RECORDS, origins, is_empty=not packages)
    if "uv" not in settings or name_of(top) != ".venv" or not os.path.exists(join(parent(top), "uv.lock")):
        return plain
    sync = ("uv", "sync", "--frozen", "--python", interpreter)  # only the lockfile knows each one's index
    return replace(plain, commands=(commands[0], sync, *commands[1:]), fallback=commands)
