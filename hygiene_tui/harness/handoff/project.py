"""The project that a handoff checks: its settings in `.hygiene.toml`, and the list of its files."""

import json
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from hygiene_tui.core.config import toml
from hygiene_tui.core.config.toml import TomlTable, text, texts
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.paths import join, relative, within
from hygiene_tui.core.units import MINUTE, parse_age
from hygiene_tui.harness.handoff.results import WRITTEN_BY_US
from hygiene_tui.harness.handoff.stray import scratch_rule
from hygiene_tui.store.settings import read_bytes
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git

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
    off = frozenset(name for name in (*COMMANDS, "progress") if handoff.value(name, _is_false, False))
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


@dataclass(frozen=True, slots=True)
class ProjectListing:
    folder: str
    files: tuple[str, ...]  # relative, and not ignored
    tracked: frozenset[str] = frozenset()
    git: GitState | None = None


def list_project(folder: str) -> ProjectListing:
    """Return the files that are not ignored. Raises GitError when git cannot say which those are."""
    from hygiene_tui.system.git.checkouts import read_checkout  # slow to import, and no hook needs it

    checkout = git_files.checkout_around(folder)
    if not checkout:
        return ProjectListing(folder, tuple(sorted(_walk(folder))))
    git = Git(checkout)
    files = existing_files(git, folder)
    tracked = frozenset(files).intersection(listed(git, folder, "--cached"))
    return ProjectListing(folder, files, tracked, read_checkout(checkout).state)


def existing_files(git: Git, folder: str) -> tuple[str, ...]:
    """Return the files on disk that git does not ignore. Raises GitError."""
    names = listed(git, folder, "--cached", "--others", "--exclude-standard")
    return tuple(sorted(name for name in names if os.path.lexists(join(folder, name))))


def listed(git: Git, folder: str, *options: str) -> set[str]:
    """Return what `git ls-files` names in the folder, relative to it. Raises GitError."""
    paths = (join(git.folder, name) for name in git.run("ls-files", "-z", *options).split("\0")[:-1])
    return {relative(path, folder) for path in paths if within(path, folder)}


def _walk(top: str) -> Iterator[str]:
    """Yield the files outside git, taking scratch to be ignored unless it lies among the sources."""
    for folder, folders, files in os.walk(top):
        scratch = [name for name in folders if name == ".git" or scratch_rule(join(folder, name))]
        folders[:] = [name for name in folders if name not in scratch]
        yield from (relative(join(folder, name), top) for name in files)
        if "node_modules" in scratch and folder != top and "package.json" not in files:
            yield relative(join(folder, "node_modules/"), top)


def is_ours(path: str) -> bool:
    """Return whether it is a page that `hygiene handoff` wrote."""
    return host.read_text(path, len(WRITTEN_BY_US)) == WRITTEN_BY_US
