"""Find what may be a path in a script or a settings file. Pure: only the disk can tell what is meant."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import unquote_to_bytes

from hygiene_tui.core.tools.agents import PROJECT_RECORDS

Readings = tuple[str, ...]  # of one place in a text, each longer than the last, as a name may hold spaces

_MOST_PLACES, _MOST_READINGS, _LONGEST = 5000, 12, 1024
_NOT_A_USE = re.compile(
    r"\s*(?:#(?!!)|;|// |[^=/]*(?i:recent|history)[^=/]*=)"
)  # a comment, or a recent list
_ESCAPE = re.compile(r"\\([ /()'&])|\\x20")
_INNER_QUOTE = re.compile(r"""(?<=[\w})])["'](?=/)|(?<=/)["'](?=[\w.])""")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}|\$(\w+)|(%h|(?<![\w/.])~(?=/))")
_ASSIGNMENT = re.compile(r"""\s*(?:export |local |readonly )?(\w+)=(?:"([^"]*)"|'([^']*)'|([^\s;]*))""")
_AFTER_COMMAND = re.compile(r"(?<=[)}`])(?=/)")
# It may follow the letter of an option, or the signs with which systemd begins a command.
_START = re.compile(r"(?<![\w./@+-])(?:[-@+]+\w?(?=/))?([\w.@+-]*/)(?!/)")
_END = re.compile(r"""[\s"'`:;,()<>|&=\]{}$*?\\#\[\0]|$""")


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
    return [scope.get("mcpServers") for scope in (document, *document.get("projects", {}).values())]


def _values(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _values([inner for key, inner in value.items() if key not in _NOT_USES])
    elif isinstance(value, list):
        for inner in value:
            yield from _values(inner)


def spellings(text: str, home: str) -> tuple[Readings, ...]:
    """Return what may be paths, absolute or relative. Variables that the text itself sets are expanded."""
    return tuple(islice(dict.fromkeys(_spellings(text, home)), _MOST_PLACES))


def _spellings(text: str, home: str) -> Iterator[Readings]:
    known = dict.fromkeys(("HOME", "userHome", "%h", "~"), home)

    def value(variable: re.Match[str]) -> str:
        # An unknown folder is most often the project, or the script's own.
        unknown = "." if variable.string.startswith("/", variable.end()) else variable[0]
        return known.get(variable[1] or variable[2] or variable[3], unknown)

    for written in text.split("\n"):
        if ("/" not in written and "$" not in written) or _NOT_A_USE.match(written):
            continue
        plain = _ESCAPE.sub(lambda escape: escape[1] or " ", written.replace("file://", " "))
        line = _AFTER_COMMAND.sub(" .", _VARIABLE.sub(value, _INNER_QUOTE.sub("", plain)))
        if (assigned := _ASSIGNMENT.match(line)) and assigned[1] not in ("HOME", "PATH"):
            content = assigned[2] or assigned[3] or assigned[4] or ""
            if content.startswith("/"):
                known[assigned[1]] = content[:_LONGEST]
        for start in _START.finditer(line):
            rest = line[start.start(1) : start.start(1) + _LONGEST]
            yield tuple(rest[: end.start()] for end in islice(_END.finditer(rest), _MOST_READINGS))
