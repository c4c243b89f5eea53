"""Read JSON and TOML files of a project for the recipes. A missing or damaged file counts as empty."""

import glob
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from hygiene_tui.system.host import read_text

LONGEST = 10**8


def read_table(path: str) -> dict[str, Any]:
    """Return what a JSON file holds, or a TOML file, which Python's lockfiles are too."""
    import json  # here, as only a recheck needs them
    import tomllib

    text = read_text(path, LONGEST).lstrip("\ufeff")
    with suppress(ValueError, RecursionError):
        found = json.loads(text) if path.endswith(".json") else tomllib.loads(text)
        return found if isinstance(found, dict) else {}
    return {}


def table_at(value: object, *keys: str) -> dict[str, Any]:
    """Return the table that the keys lead to, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def list_at(table: dict[str, Any], key: str) -> list[Any]:
    return value if isinstance(value := table.get(key), list) else []


def matching(folder: str, patterns: Iterable[str]) -> list[str]:
    """Return the names below the folder that match any of the globs, in order."""
    return sorted({name for pattern in patterns for name in glob.iglob(pattern, root_dir=folder)})
