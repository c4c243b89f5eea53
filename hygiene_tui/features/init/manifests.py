"""Guess a project's commands from its manifests, without running anything."""

import json
import os
import re
from contextlib import suppress

from hygiene_tui.system.host import read_text

_USUAL = {
    "Cargo.toml": {"build": "cargo build", "tests": "cargo test"},
    "go.mod": {"build": "go build ./...", "tests": "go test ./..."},
    "pom.xml": {"build": "mvn -q compile", "tests": "mvn -q test"},
    "gradlew": {"build": "./gradlew assemble", "tests": "./gradlew test"},
    "Package.swift": {"build": "swift build", "tests": "swift test"},
    "build.zig": {"build": "zig build", "tests": "zig build test"},
    "CMakeLists.txt": {"build": "cmake -B build && cmake --build build", "tests": "ctest --test-dir build"},
    "pyproject.toml": {"build": "python3 -m compileall -q -x '/\\.' .", "tests": "python3 -m pytest"},
}
_NAMES = {
    "build": ("build", "all"),
    "tests": ("test", "tests", "check"),
    "startup": ("start", "dev", "serve", "run"),
}
_NODE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_PROGRESS = (
    "progress.md",
    "claude-progress.md",
    "claude-progress.txt",
    "progress.txt",
    "status.md",
    "todo.md",
)
MANIFESTS = (*_USUAL, "package.json", "Makefile", ".git")


def guess_commands(folder: str) -> dict[str, str]:
    """A Makefile has the last word: it is what the project's people type."""
    names = set(os.listdir(folder))
    found: dict[str, str] = {}
    for manifest in (manifest for manifest in _USUAL if manifest in names):
        found = _USUAL[manifest] | found
    manager = next((manager for lockfile, manager in _NODE_MANAGERS.items() if lockfile in names), "npm")
    with suppress(ValueError, AttributeError, KeyError, TypeError, RecursionError):
        scripts = json.loads(read_text(f"{folder}/package.json").lstrip("\ufeff"))["scripts"]
        found |= _among(
            [name for name, script in scripts.items() if "no test specified" not in script], f"{manager} run"
        )
    found |= _among(re.findall(r"^([\w-]+)\s*:(?!=)", read_text(f"{folder}/Makefile"), re.MULTILINE), "make")
    by_lower = {name.lower(): name for name in names}
    return found | next(({"progress": by_lower[name]} for name in _PROGRESS if name in by_lower), {})


def _among(targets: list[str], runner: str) -> dict[str, str]:
    chosen = {key: next((name for name in names if name in targets), None) for key, names in _NAMES.items()}
    return {key: f"{runner} {name}" for key, name in chosen.items() if name}
