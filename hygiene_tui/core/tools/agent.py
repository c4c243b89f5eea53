"""The types that describe an agent tool. The entries are in `agents.py`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

SUBAGENTS = "/subagents/"  # in a folder named after a session: the transcripts of its sub-agents


@dataclass(frozen=True, slots=True)
class Home:
    """A folder below the user's home folder, which a variable may move."""

    path: str
    moved_by: str = ""
    moved_to: str = ""  # the folder, below that variable's value
    move_is_certain: bool = True

    def moved(self, env: Mapping[str, str]) -> str:
        """Return where the variable puts it, or nothing if that is unset or relative."""
        value = os.path.expanduser(env.get(self.moved_by, ""))
        return os.path.normpath(os.path.join(value, self.moved_to)) if os.path.isabs(value) else ""

    def find(self, home: str, env: Mapping[str, str]) -> str:
        return self.moved(env) or os.path.join(home, self.path)


class FolderUse(StrEnum):
    """What an agent tool keeps in a folder. The value ends the name of its root."""

    WORKTREES = "worktrees"
    TEMP = "temp"
    LEAKS = "leaks"
    CACHE = "cache"
    MCP_LOGS = "MCP logs"
    LOGS = "debug logs"
    SUBAGENT_TRANSCRIPTS = "sub-agent transcripts"  # listed once their session's own has gone
    TRANSCRIPTS = "transcripts"


@dataclass(frozen=True, slots=True)
class Folder:
    """A place that the tool fills. The rest of its home is kept, but for builds and old versions."""

    holds: FolderUse
    base: Literal["home", "temp", "cache", "state", "repo"]  # "home" is the tool's
    path: str  # below the base; it may hold a wildcard, or {uid}
    pattern: str = ""  # only what matches it is the tool's
    certain: bool = True  # False where the tool's makers do not document the path


@dataclass(frozen=True, slots=True)
class Hooks:
    """Where the tool's hooks go: into a JSON settings file, or with `plugin` into a script of ours."""

    file: str
    turn_event: str = "Stop"
    # For the brake: the event before a shell command, one that can add context, and the tool's name.
    command_event: str = "PreToolUse"
    context_event: str = "PreToolUse"
    shell: str = "Bash"
    second: int = 1  # in the unit of its `timeout`
    plugin: str = ""  # the script's template, in `harness/hooks`
    home: Home | None = None  # where it is not the tool's home
    env_file_variable: str = ""  # names a file of `export` lines that the session's commands read
    notes: tuple[tuple[str, str], ...] = ()  # a flag ("" for any), and what a person who sets it must know
    # The files that can turn hooks off. {home} is the folder of `file`, and a relative one is a project's.
    settings: tuple[str, ...] = ()
    off_when: tuple[tuple[str, bool], ...] = ()  # a dotted key in those, and its value


@dataclass(frozen=True, slots=True)
class HookInput:
    """The keys in the JSON that the tool gives a hook."""

    session: str = "session_id"
    folder: str = "cwd"  # a path, or a list of them
    blocked_before: str = "stop_hook_active"
    signature: str = ""  # only this tool sends it, which tells it apart when it runs another tool's hooks


@dataclass(frozen=True, slots=True)
class Agent:
    """What hygiene knows about one agent tool."""

    key: str
    name: str
    home: Home
    folders: tuple[Folder, ...] = ()
    expires: bool = False  # whether its certain folders may go unattended. Never for a new entry
    temp_moved_by: str = ""
    macos_temp: str = ""
    sandbox_temp: str = ""  # the only part of the temp folder that its sandbox lets commands write

    programs: tuple[str, ...] = ()  # globs for the name of its process, program or script
    installed_as: tuple[str, ...] = ()  # globs for the path of its program or script
    node_title: str = ""  # an argv[0] that is too plain to count unless the process is Node

    # The variables that it sets on its child processes.
    session_variable: str = ""
    pid_variable: str = ""
    plain_marker: str = ""  # says only that the tool started the process

    transcripts: tuple[str, ...] = ()  # globs in its home, for files that name a session and its `cwd`
    live_sessions: str = ""  # a glob in its home, for JSON files with a `pid` and a `sessionId`
    instructions: tuple[str, ...] = ()  # in a project. The first may also be in its home
    project_settings: tuple[str, ...] = ()  # files in a project that may name a hook or an MCP server
    project_records: str = ""  # a JSON file of every folder that it has seen, with `mcpServers` among them
    hooks: Hooks | None = None
    hook_input: HookInput = HookInput()
    tool_call: str = ""  # a regular expression for the lines of a transcript in which the agent acts

    @property
    def markers(self) -> tuple[str, ...]:
        return tuple(name for name in (self.session_variable, self.pid_variable, self.plain_marker) if name)
