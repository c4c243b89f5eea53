"""The catalogue of agent tools: where each keeps its files, and how to recognise its processes.

The types come first, then one entry for each tool, then the lists that follow from them.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Literal

from hygiene_tui.core.paths import name_of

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


_SESSION_ID = "-".join("[0-9a-f]" * digits for digits in (8, 4, 4, 4, 12))

_ENTRIES = (
    Agent(
        "claude",
        "Claude Code",
        Home(".claude", moved_by="CLAUDE_CONFIG_DIR"),
        (
            Folder(FolderUse.WORKTREES, "repo", ".claude/worktrees"),
            Folder(FolderUse.TEMP, "temp", "claude-{uid}", f"-*/{_SESSION_ID}"),
            Folder(FolderUse.LOGS, "home", "debug"),
            Folder(FolderUse.MCP_LOGS, "cache", "claude-cli-nodejs", "*/mcp-logs-*/**", certain=False),
            Folder(FolderUse.LEAKS, "home", "plugins/cache", "temp_git_*", certain=False),
            Folder(FolderUse.TRANSCRIPTS, "home", "projects", "*/*.jsonl"),
            Folder(FolderUse.SUBAGENT_TRANSCRIPTS, "home", "projects", "*/*/subagents/**", certain=False),
        ),
        expires=True,
        temp_moved_by="CLAUDE_CODE_TMPDIR",
        macos_temp="/tmp",
        sandbox_temp="claude-{uid}",
        programs=("claude",),
        installed_as=("*/claude/versions/*", "*/@anthropic-ai/claude-code/cli.js"),
        session_variable="CLAUDE_CODE_SESSION_ID",
        pid_variable="CLAUDE_PID",
        transcripts=("projects/*/*.jsonl", "projects/*/*/subagents/**/*.jsonl"),
        live_sessions="sessions/*.json",
        instructions=("CLAUDE.md", ".claude/CLAUDE.md"),
        project_settings=(".mcp.json",),
        project_records=".claude.json",
        hooks=Hooks(
            "settings.json",
            env_file_variable="CLAUDE_ENV_FILE",
            settings=(
                *("{home}/settings.json", ".claude/settings.json", ".claude/settings.local.json"),
                "/etc/claude-code/managed-settings.json",
                "/Library/Application Support/ClaudeCode/managed-settings.json",
            ),
            off_when=(("disableAllHooks", True), ("allowManagedHooksOnly", True)),
        ),
        tool_call='"tool_use"',
    ),
    Agent(
        "codex",
        "Codex",
        Home(".codex", moved_by="CODEX_HOME"),
        (
            Folder(FolderUse.WORKTREES, "home", "worktrees"),
            Folder(FolderUse.LEAKS, "home", ".tmp/marketplaces/.staging", certain=False),
            Folder(FolderUse.LOGS, "home", "log", "*.log", certain=False),
            Folder(FolderUse.TRANSCRIPTS, "home", "sessions"),
            Folder(FolderUse.TRANSCRIPTS, "home", "archived_sessions", certain=False),
        ),
        expires=True,
        programs=("codex", "codex-aarch64-*", "codex-x86_64-*"),
        session_variable="CODEX_THREAD_ID",
        transcripts=("sessions/**/*.json*",),
        instructions=("AGENTS.md",),
        hooks=Hooks(
            "hooks.json",
            notes=(
                ("", "Codex skips a hook in silence until you approve it: start `codex`, and review it."),
            ),
            settings=("{home}/config.toml", ".codex/config.toml"),
            off_when=(("features.hooks", False),),
        ),
        tool_call='"(?:function|custom_tool)_call"',
    ),
    Agent(
        "gemini",
        "Gemini CLI",
        Home(".gemini", moved_by="GEMINI_CLI_HOME", moved_to=".gemini"),
        (
            Folder(FolderUse.WORKTREES, "repo", ".gemini/worktrees"),
            Folder(FolderUse.TEMP, "temp", "", "gemini-shell-*"),
            Folder(FolderUse.LOGS, "home", "tmp", "*/logs/**"),
            Folder(FolderUse.TRANSCRIPTS, "home", "tmp", "*/chats/**"),
        ),
        expires=True,
        programs=("gemini",),
        installed_as=("*/@google/gemini-cli/dist/index.js",),
        plain_marker="GEMINI_CLI",
        instructions=("GEMINI.md",),
        hooks=Hooks(
            "settings.json",
            turn_event="AfterAgent",
            command_event="BeforeTool",
            context_event="AfterTool",
            shell="run_shell_command",
            second=1000,
            notes=(
                ("", "Gemini CLI runs hooks only in folders that you trust."),
                ("--stop-leftovers", "Its commands carry no session id, so leftovers are only shown."),
            ),
            settings=("{home}/settings.json", ".gemini/settings.json"),
            off_when=(("hooksConfig.enabled", False),),
        ),
    ),
    Agent(
        "opencode",
        "opencode",
        Home(".local/share/opencode", moved_by="XDG_DATA_HOME", moved_to="opencode"),
        (
            Folder(FolderUse.WORKTREES, "home", "worktree", certain=False),
            Folder(FolderUse.LOGS, "home", "log"),
        ),
        expires=True,
        programs=("opencode", ".opencode"),
        pid_variable="OPENCODE_PID",
        project_settings=("opencode.json", "opencode.jsonc"),
        hooks=Hooks(
            "plugins/hygiene.js",
            plugin="opencode.js",
            home=Home(".config/opencode", moved_by="XDG_CONFIG_HOME", moved_to="opencode"),
            notes=(("--gate", "`opencode run` exits before the gate can speak; an open opencode hears it."),),
        ),
    ),
    Agent(
        "cursor",
        "Cursor",
        Home(".cursor", moved_by="CURSOR_CONFIG_DIR", move_is_certain=False),
        (
            Folder(FolderUse.WORKTREES, "home", "worktrees", certain=False),
            Folder(FolderUse.TRANSCRIPTS, "home", "projects", "*/agent-transcripts/**", certain=False),
        ),
        programs=("cursor-agent",),
        installed_as=("*/cursor-agent/versions/*/node",),
        node_title="agent",
        plain_marker="CURSOR_AGENT",
        instructions=(".cursorrules", ".cursor/rules/*"),
        hook_input=HookInput("conversation_id", "workspace_roots", "loop_count", signature="cursor_version"),
    ),
    Agent(
        "conductor",
        "Conductor",
        Home("conductor"),
        (Folder(FolderUse.WORKTREES, "home", "workspaces"),),
        expires=True,
        programs=("Conductor", "conductor"),
        plain_marker="CONDUCTOR_WORKSPACE_PATH",
    ),
    Agent(
        "copilot",
        "Copilot CLI",
        Home(".copilot", moved_by="COPILOT_HOME"),
        (
            Folder(FolderUse.LOGS, "home", "logs"),
            Folder(FolderUse.TRANSCRIPTS, "home", "session-state"),
            Folder(FolderUse.CACHE, "cache", "copilot"),
        ),
        programs=("copilot",),
        instructions=(".github/copilot-instructions.md",),
    ),
    Agent("windsurf", "Windsurf", Home(".windsurf"), (Folder(FolderUse.WORKTREES, "home", "worktrees"),)),
    Agent("grok", "Grok", Home(".grok"), (Folder(FolderUse.WORKTREES, "home", "worktrees"),)),
    Agent(
        "goose",
        "Goose",
        Home(".local/share/goose", moved_by="XDG_DATA_HOME", moved_to="goose"),
        (Folder(FolderUse.LOGS, "state", "goose/logs"),),
        programs=("goose",),
    ),
    Agent(
        "aider",
        "Aider",
        Home(".aider"),
        (Folder(FolderUse.CACHE, "repo", ".aider.tags.cache.v*"),),
        programs=("aider",),
    ),
    Agent(
        "factory",
        "Factory",
        Home(".factory"),
        (Folder(FolderUse.TRANSCRIPTS, "home", "sessions", "*/*.jsonl", certain=False),),
        programs=("droid",),
    ),
    Agent(
        "cline",
        "Cline",
        Home(".cline"),
        (Folder(FolderUse.WORKTREES, "home", "worktrees", certain=False),),
        programs=("cline",),
    ),
    Agent(
        "amp",
        "Amp",
        Home(".cache/amp"),
        (Folder(FolderUse.LOGS, "home", "logs", certain=False),),
        programs=("amp",),
    ),
    Agent(
        "kiro",
        "Kiro",
        Home(".kiro"),
        (Folder(FolderUse.TRANSCRIPTS, "home", "sessions", certain=False),),
        programs=("kiro-cli",),
    ),
)

AGENTS = {tool.key: tool for tool in _ENTRIES}
HOOKS = {tool.key: tool.hooks for tool in _ENTRIES if tool.hooks}
# Each variable that marks a child process, with the name of the tool that sets it.
AGENT_MARKERS = {marker: tool.name for tool in _ENTRIES for marker in tool.markers}
SESSION_VARIABLES = tuple(tool.session_variable for tool in _ENTRIES if tool.session_variable)
PID_VARIABLES = tuple(tool.pid_variable for tool in _ENTRIES if tool.pid_variable)
# Every variable that can move a tool's folders.
AGENT_FOLDER_VARIABLES = tuple(
    dict.fromkeys(name for tool in _ENTRIES for name in (tool.home.moved_by, tool.temp_moved_by) if name)
)
# Such as `.claude`, which a tool keeps in the home folder and in a project alike.
AGENT_DOT_FOLDERS = tuple(tool.home.path for tool in _ENTRIES if tool.home.path == f".{tool.key}")
# As globs. Most tools read AGENTS.md, so it comes first.
INSTRUCTIONS = tuple(dict.fromkeys(("AGENTS.md", *(name for tool in _ENTRIES for name in tool.instructions))))
INSTRUCTION_FILES = tuple(name for name in INSTRUCTIONS if name.endswith(".md"))
PROJECT_SETTINGS = tuple(name for tool in _ENTRIES for name in tool.project_settings)
PROJECT_RECORDS = tuple(tool.project_records for tool in _ENTRIES if tool.project_records)

_NODE = ("node", "MainThread")
_INTERPRETERS = (*_NODE, "bun", "deno", "python", "Python", "sh", "bash")


def agent_of(name: str, command: Sequence[str], program: str) -> str:
    """Return the tool that a process is, by its name, argv[0], program or script; else nothing."""
    title = command[0] if command else ""
    paths = [name, title, program]
    if name.startswith(_INTERPRETERS):
        paths += [word for word in command[1:] if not word.startswith("--")][:1]
    names = {name_of(path).removesuffix(".js").removesuffix(".exe") for path in paths}
    for tool in _ENTRIES:
        if (
            any(fnmatchcase(name, glob) for glob in tool.programs for name in names)
            or any(fnmatchcase(path, glob) for glob in tool.installed_as for path in paths)
            or (name in _NODE and title and name_of(title) == tool.node_title)
        ):
            return tool.name
    return ""
