"""The part of a settings file that makes something run, as plain text. The rest is history or permission."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_to_bytes

from hygiene_tui.core.tools.agents import PROJECT_RECORDS

_NOT_USES = ("permissions", "sandbox", "projects", "sandbox_workspace_write")
_GIT_SETTING = re.compile(r'^[ \t]*(?:\[.*?\][ \t]*)?([\w-]+)[ \t]*=[ \t]*"?(.*?)"?[ \t\r]*$', re.MULTILINE)
# Trusted and maintained folders, git's own records, and remotes, which the rules for clones judge.
_GIT_RECORDS = ("directory", "repo", "worktree", "url", "pushurl", "fetch", "merge", "recentrepo")
_COMMENT = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)
_PATH_DEPENDENCY = re.compile(
    r"""\b(?:file|link|portal):(?://)?([^"'\n#;]+)"""  # npm, pnpm, Yarn and pip
    r"""|\bpath *= *["']([^"'\n]+)"""  # Cargo, uv and Poetry; then pip's options and Go's `replace`
    r"""|^(?:(?:-e|--editable|-f|--find-links)[ =]+|.* => +["']?|(?=[./]))(?!file:| )([^"'\n#;\[]+)""",
    re.MULTILINE,
)


def text_of(name: str, content: bytes) -> str:
    """Return the values of a structured file, one a line, or else its text. A program has none."""
    with suppress(Exception):  # each parser has errors of its own, and plain text hides nothing
        if name.endswith(".plist"):
            import plistlib

            return "\n".join(_values(plistlib.loads(content)))
        if name == "config.toml":
            import tomllib

            return "\n".join(_values(tomllib.loads(content.decode())))
        if name.endswith(".json"):
            document = json.loads(content)
            return "\n".join(_values(_servers(document) if name in PROJECT_RECORDS else document))
    return "" if b"\0" in content else os.fsdecode(content)


def git_settings(text: str) -> list[tuple[str, str]]:
    """Return the lower-case name and the value of each git setting that may name something to use."""
    found = ((name.lower(), value) for name, value in _GIT_SETTING.findall(text))
    return [(name, value) for name, value in found if name not in _GIT_RECORDS]


def path_dependencies(manifest: str) -> list[str]:
    """Return what a manifest says that its project is built from, as it is written."""
    return ["".join(groups).strip() for groups in _PATH_DEPENDENCY.findall(_COMMENT.sub("", manifest))]


def editable_project(direct_url: str) -> str:
    """Return the folder that a package's `direct_url.json` says it is edited in, or nothing."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        record = json.loads(direct_url)
        if record["dir_info"]["editable"] and record["url"].startswith("file:///"):
            return os.fsdecode(unquote_to_bytes(record["url"].removeprefix("file://"))).replace("\0", "")
    return ""


def _servers(document: dict[str, Any]) -> list[object]:
    """Only the MCP servers: the rest is a record of every folder that the tool has seen."""
    return [each.get("mcpServers") for each in (document, *document.get("projects", {}).values())]


def _values(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _values([each for key, each in value.items() if key not in _NOT_USES])
    elif isinstance(value, list):
        for each in value:
            yield from _values(each)
