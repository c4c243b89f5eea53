"""Turn the bytes of config.toml into a Config.

It is hand-written, for one-line messages that name the key, and for a quick start.
"""

import os.path
import re
import shlex
from collections.abc import Mapping
from functools import partial

from hygiene_tui.core.config import toml
from hygiene_tui.core.config.toml import TomlTable, choice, flag, text, texts
from hygiene_tui.core.config.values import Config
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.roots import DECLARABLE, Root, RootKind
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.core.tools.ecosystem import BY_FIRST_BYTES, Rule
from hygiene_tui.core.units import parse_limit, parse_size

_KEYS = (
    "version",
    "protect",
    "thresholds",
    "roots",
    "scratch",
    "worktrees",
    "caches",
    "presets",
    "containers",
    "alert",
    "guard",
)
_ROOT_KEYS = ("path", "kind", "max_age", "max_size", "match", "archives")
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{(\w+)\})")
_DEFAULT = Config()


def read_config(data: bytes, folder: str, env: Mapping[str, str]) -> Config:
    """Return the configuration, or raise UsageError. Relative roots start at `folder`."""
    top = TomlTable(toml.load(data), "", _KEYS)
    env = _RecordingEnvironment(env)
    top.check_version()
    thresholds = top.table("thresholds", ("low", "critical"))
    presets = top.table("presets", ("enabled", "skip", "transcripts"))
    containers = top.table("containers", ("enabled", "max_age"))
    worktrees = top.table("worktrees", ("max_age", "merged_max_age"))
    alert = top.table("alert", ("command", "desktop"))
    guard = top.table("guard", ("reclaim", "min_idle"))
    low: int | None = thresholds.value("low", parse_size, None)
    critical: int | None = thresholds.value("critical", parse_size, None)
    if low is not None and critical is not None and critical > low:
        raise UsageError("thresholds.critical is above thresholds.low; swap them")
    return Config(
        roots=tuple(_root(table, folder, env) for table in top.tables("roots", _ROOT_KEYS)),
        protect=top.value("protect", partial(_globs, folder=folder, env=env), ()),
        low=low,
        critical=critical,
        extra_rules=tuple(map(_rule, top.tables("scratch", ("name", "beside", "holds")))),
        worktree_age=worktrees.value("max_age", parse_limit, None),
        merged_worktree_age=worktrees.value("merged_max_age", parse_limit, None),
        cache_age=top.table("caches", ("max_age",)).value("max_age", parse_limit, None),
        presets=presets.value("enabled", flag, True),
        skipped_presets=presets.value("skip", _tool_keys, ()),
        purge_transcripts=presets.value("transcripts", choice("review", "purge"), "review") == "purge",
        containers=containers.value("enabled", flag, None),
        container_age=containers.value("max_age", parse_limit, None),
        alert_command=alert.value("command", partial(_command, env=env), ()),
        alert_desktop=alert.value("desktop", flag, True),
        guard=guard.value("reclaim", flag, False),
        guard_min_idle=guard.value("min_idle", parse_limit, _DEFAULT.guard_min_idle),
        variables=tuple(sorted(env.read - {"HOME"})),
    )


class _RecordingEnvironment(dict[str, str]):
    """An environment that notes in `read` which variables were looked up."""

    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__(env)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> str:
        self.read.add(name)
        return super().__getitem__(name)


def expand(value: object, env: Mapping[str, str]) -> str:
    """Return the path with `~` and variables expanded; `$$` is a dollar.

    Raises UsageError for an unset variable, which would turn `$WORK/tmp` into `/tmp`.
    """

    def lookup(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not env.get(name):
            raise UsageError(f"${name} is not set; set it, or write the path in full")
        return env[name]

    path = os.fsdecode(text(value).encode())  # as a listing spells it, whatever the locale
    if path == "~" or path.startswith("~/"):
        path = "${HOME}" + path[1:]
    return os.path.expanduser("$".join(_VARIABLE.sub(lookup, piece) for piece in path.split("$$")))


def _root(table: TomlTable, folder: str, env: Mapping[str, str]) -> Root:
    return Root(
        os.path.normpath(os.path.join(folder, table.required("path", partial(expand, env=env)))),
        RootKind(table.value("kind", choice(*DECLARABLE), "tasks")),
        max_age=table.value("max_age", parse_limit, None),
        max_size=table.value("max_size", parse_size, None),
        match=table.value("match", _name_globs, ()),
        archives=table.value("archives", flag, False),
    )


def _name_globs(value: object) -> tuple[str, ...]:
    globs = texts(value)
    if not globs:
        raise UsageError('an empty list would match nothing; remove it, or write it like ["pytest-of-*"]')
    for glob in globs:
        if "/" in glob or re.search(r"\{.*,.*\}", glob):
            raise UsageError(f'{glob[:40]!r} is not a pattern for one name; write it like "pytest-of-*"')
    return globs


def _globs(value: object, folder: str, env: Mapping[str, str]) -> tuple[str, ...]:
    """Return absolute globs. A relative one matches at any depth, unless it starts with ./ or ../."""
    globs = [expand(written, env) for written in texts(value)]
    if any(re.search(r"\{.*,.*\}", glob) for glob in globs):
        raise UsageError("{a,b} is not expanded, so it would protect nothing; list each path")
    return tuple(
        os.path.normpath(os.path.join(folder if glob.startswith(("./", "../")) else "/**", glob))
        for glob in globs
    )


def _rule(table: TomlTable) -> Rule:
    name = table.required("name", _folder_name)
    beside: tuple[str, ...] = table.value("beside", texts, ())
    holds = table.value("holds", _folder_name, "")
    return Rule(
        label=name,
        names=(name,),
        beside=beside,
        holds=(holds,) if holds else (),
        proof=BY_FIRST_BYTES,
        has_common_name=not (beside or holds or name.startswith(".")),
        way_back="run the build again",
    )


def _folder_name(value: object) -> str:
    name = text(value).rstrip("/")
    if name in ("", ".", "..", ".git") or re.search(r"[/*?]", name):
        raise UsageError(f'{name[:40]!r} is not one exact name; write it like "out"')
    return name


def _tool_keys(value: object) -> tuple[str, ...]:
    return tuple(map(choice(*AGENTS), texts(value)))


def _command(value: object, env: Mapping[str, str]) -> tuple[str, ...]:
    try:
        words = shlex.split(text(value)) if isinstance(value, str) else texts(value)
    except ValueError:
        raise UsageError('a quote is left open; write a list, like ["mail", "-s", "disk", "me"]') from None
    return (expand(words[0], env), *words[1:]) if words else ()
