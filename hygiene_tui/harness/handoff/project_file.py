"""A project's own `.hygiene.toml`."""

import json
import os.path
import shlex
from dataclasses import dataclass, field

from hygiene_tui.core.config import toml
from hygiene_tui.core.config.toml import TomlTable, text, texts
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.paths import join
from hygiene_tui.core.units import MINUTE, parse_age
from hygiene_tui.store.settings import read_bytes

FILE = ".hygiene.toml"
COMMANDS = ("build", "tests", "startup")
_KEYS = (*COMMANDS, "progress", "timeout", "startup_timeout", "ready", "ignore")
EXAMPLES = {"build": "make", "tests": "make test", "startup": "make run", "progress": "PROGRESS.md"}


@dataclass(frozen=True, slots=True)
class ProjectSettings:
    commands: dict[str, str] = field(default_factory=dict)
    progress: str = ""
    timeout: float = 10 * MINUTE
    startup_timeout: float = 30
    ready: str = ""  # what the start command prints once it is up; else a listening port shows it
    ignore: tuple[str, ...] = ()
    modules: dict[str, str] = field(default_factory=dict)  # folder, and its check command if any
    not_applicable: frozenset[str] = frozenset()  # the checks that are set to false


def load_project(folder: str) -> ProjectSettings:
    """Return the folder's settings, or the defaults if it has none. Raises UsageError for a bad file."""
    path = join(folder, FILE)
    data = read_bytes(path)
    try:
        return parse_project(data or b"")
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def parse_project(data: bytes) -> ProjectSettings:
    top, usual = TomlTable(toml.load(data), "", ("version", "handoff", "modules")), ProjectSettings()
    top.check_version()
    handoff = top.table("handoff", _KEYS)
    off = frozenset(it for it in (*COMMANDS, "progress") if handoff.value(it, _is_false, False))
    return ProjectSettings(
        commands={
            command: handoff.required(command, shell_command)
            for command in COMMANDS
            if handoff.has(command) and command not in off
        },
        progress="" if "progress" in off else handoff.value("progress", _inner_path, ""),
        timeout=handoff.value("timeout", parse_age, usual.timeout),
        startup_timeout=handoff.value("startup_timeout", parse_age, usual.startup_timeout),
        ready=handoff.value("ready", text, ""),
        ignore=handoff.value("ignore", texts, ()),
        modules={
            module.required("path", _inner_path): module.value("check", _optional_command, "")
            for module in top.tables("modules", ("path", "check"))
        },
        not_applicable=off,
    )


def handoff_setting(name: str, value: str = "") -> str:
    """Return the line that sets a check to the value, or to an example."""
    return f"{name} = {json.dumps(value or EXAMPLES[name], ensure_ascii=False)}"


def _is_false(value: object) -> bool:
    return value is False


def _optional_command(value: object) -> str:
    return "" if value is False else shell_command(value)


def shell_command(value: object) -> str:
    """Return the command that a string or a list of words stands for. Raises UsageError."""
    if isinstance(value, str) and "\xa0" in value:
        raise UsageError("it has a no-break space, at which a shell does not split; retype it")
    return shlex.join(texts(value)) if value and isinstance(value, list) else text(value)


def _inner_path(value: object) -> str:
    path = os.path.normpath(text(value))
    if os.path.isabs(path) or path.split("/")[0] == "..":
        raise UsageError(f"{path[:60]!r} is outside the project; write a path relative to it")
    return path
