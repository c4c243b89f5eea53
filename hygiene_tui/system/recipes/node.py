"""The recipe of a `node_modules`."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hygiene_tui.core.paths import join
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.tools.node import NPM, RECORDS
from hygiene_tui.system.host import read_text
from hygiene_tui.system.proof.node_packages import Ledger


def recipe(top: str, ledger: Ledger) -> Recipe:
    """Return what installs the recorded packages, those that were added by hand too."""
    manager, project = ledger.manager, ledger.project
    lockfiles = [path for name in manager.lockfiles if os.path.exists(path := join(project, name))]
    commands = [tuple(manager.install.split()) if lockfiles else (manager.program, "install")]
    fallback = []
    if manager is NPM:
        locked = _versions(lockfiles[0]) if lockfiles else {}
        extra = [
            f"{name}@{spec}" for name, spec in _versions(ledger.path).items() if locked.get(name) != spec
        ]
        add = ("npm", "install", "--no-save", "--prefix=.")
        commands = [
            *(commands if lockfiles else ()),
            *([(*add, "--", *extra)] if extra or not lockfiles else ()),
        ]
        # `npm ci` refuses a lockfile that is behind `package.json`, or that was made with this option.
        fallback = [(*add, "--legacy-peer-deps", "--", *extra)]
    return Recipe(top, project, tuple(commands), RECORDS, ledger.local, fallback=tuple(fallback))


def _versions(lockfile: str) -> dict[str, str]:
    """Return what to ask npm for, by the name of each package at the top. Links are saved, not installed."""
    import json  # here, as only a recheck needs it

    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        packages = json.loads(read_text(lockfile, 10**8).lstrip("\ufeff"))["packages"].items()
        named = ((key.removeprefix("node_modules/"), each) for key, each in packages if _is_at_top(key))
        return {name: _spec(name, each) for name, each in named if not each.get("link")}
    return {}


def _is_at_top(key: str) -> bool:
    return key.startswith("node_modules/") and key.count("node_modules/") == 1


def _spec(name: str, package: Mapping[str, Any]) -> str:
    source, version = str(package.get("resolved", "")), str(package.get("version", "*"))
    if source and "/-/" not in source:  # not from a registry
        return source
    return version if package.get("name", name) == name else f"npm:{package['name']}@{version}"
