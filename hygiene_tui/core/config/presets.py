"""Where agent tools keep things. An allow-list: all else in a tool's home is measured and kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase

from hygiene_tui.core.paths import name_of

_SESSION_ID = "-".join("[0-9a-f]" * digits for digits in (8, 4, 4, 4, 12))
_NODE = ("node", "MainThread")
_INTERPRETERS = (*_NODE, "bun", "deno", "python", "Python", "sh", "bash")


class PresetContents(StrEnum):
    WORKTREES = "worktrees"
    TEMP = "temp"
    LEAKS = "leaks"
    MCP_LOGS = "MCP logs"
    LOGS = "debug logs"
    TRANSCRIPTS = "transcripts"


@dataclass(frozen=True, slots=True)
class PresetFolder:
    holds: PresetContents
    base: str  # "home" (the tool's), "temp", "cache" or "repo"
    folder: str
    pattern: str = ""
    certain: bool = True  # False where the tool's makers do not document the path
    layout: str = ""  # a regular expression for the tool's own files in one of its temp folders


@dataclass(frozen=True, slots=True)
class AgentTool:
    key: str
    name: str
    home: str  # below the user's home folder
    folders: tuple[PresetFolder, ...]
    moved_by: str = ""  # the variable that moves the home
    moved_to: str = ""  # the home, below that variable's value
    move_is_certain: bool = True
    temp_moved_by: str = ""
    macos_temp: str = ""
    programs: tuple[str, ...] = ()  # globs for the name of its process, program or script
    installed_as: tuple[str, ...] = ()  # globs for the path of its program or script
    node_title: str = ""  # an argv[0] that is too plain to count unless the process is Node
    markers: tuple[str, ...] = ()  # variables that it sets on its child processes


AGENT_TOOLS = (
    AgentTool(
        "claude",
        "Claude Code",
        ".claude",
        (
            PresetFolder(PresetContents.WORKTREES, "repo", ".claude/worktrees"),
            PresetFolder(
                PresetContents.TEMP,
                "temp",
                "claude-{uid}",
                f"-*/{_SESSION_ID}",
                layout=r"tasks/[^/]+\.output",
            ),
            PresetFolder(PresetContents.LOGS, "home", "debug"),
            PresetFolder(
                PresetContents.MCP_LOGS, "cache", "claude-cli-nodejs", "*/mcp-logs-*/**", certain=False
            ),
            PresetFolder(PresetContents.LEAKS, "home", "plugins/cache", "temp_git_*", certain=False),
            PresetFolder(PresetContents.TRANSCRIPTS, "home", "projects", "*/*.jsonl"),
        ),
        moved_by="CLAUDE_CONFIG_DIR",
        temp_moved_by="CLAUDE_CODE_TMPDIR",
        macos_temp="/tmp",
        programs=("claude",),
        installed_as=("*/claude/versions/*", "*/@anthropic-ai/claude-code/cli.js"),
        markers=("CLAUDE_CODE_SESSION_ID", "CLAUDE_PID"),
    ),
    AgentTool(
        "codex",
        "Codex",
        ".codex",
        (
            PresetFolder(PresetContents.WORKTREES, "home", "worktrees"),
            PresetFolder(PresetContents.LEAKS, "home", ".tmp/marketplaces/.staging", certain=False),
            PresetFolder(PresetContents.LOGS, "home", "log", "*.log", certain=False),
            PresetFolder(PresetContents.TRANSCRIPTS, "home", "sessions"),
            PresetFolder(PresetContents.TRANSCRIPTS, "home", "archived_sessions", certain=False),
        ),
        moved_by="CODEX_HOME",
        programs=("codex", "codex-aarch64-*", "codex-x86_64-*"),
        markers=("CODEX_THREAD_ID",),
    ),
    AgentTool(
        "gemini",
        "Gemini CLI",
        ".gemini",
        (
            PresetFolder(PresetContents.WORKTREES, "repo", ".gemini/worktrees"),
            PresetFolder(PresetContents.TEMP, "temp", "", "gemini-shell-*"),
            PresetFolder(PresetContents.LOGS, "home", "tmp", "*/logs/**"),
            PresetFolder(PresetContents.TRANSCRIPTS, "home", "tmp", "*/chats/**"),
        ),
        moved_by="GEMINI_CLI_HOME",
        moved_to=".gemini",
        programs=("gemini",),
        installed_as=("*/@google/gemini-cli/dist/index.js",),
        markers=("GEMINI_CLI",),
    ),
    AgentTool(
        "opencode",
        "opencode",
        ".local/share/opencode",
        (
            PresetFolder(PresetContents.WORKTREES, "home", "worktree", certain=False),
            PresetFolder(PresetContents.LOGS, "home", "log"),
        ),
        moved_by="XDG_DATA_HOME",
        moved_to="opencode",
        programs=("opencode", ".opencode"),
        markers=("OPENCODE_PID",),
    ),
    AgentTool(
        "cursor",
        "Cursor",
        ".cursor",
        (
            PresetFolder(PresetContents.WORKTREES, "home", "worktrees", certain=False),
            PresetFolder(
                PresetContents.TRANSCRIPTS, "home", "projects", "*/agent-transcripts/**", certain=False
            ),
        ),
        moved_by="CURSOR_CONFIG_DIR",
        move_is_certain=False,
        programs=("cursor-agent",),
        installed_as=("*/cursor-agent/versions/*/node",),
        node_title="agent",
        markers=("CURSOR_AGENT",),
    ),
    AgentTool(
        "conductor",
        "Conductor",
        "conductor",
        (PresetFolder(PresetContents.WORKTREES, "home", "workspaces"),),
        programs=("Conductor",),
        markers=("CONDUCTOR_WORKSPACE_PATH",),
    ),
)


def agent_of(name: str, command: Sequence[str], program: str) -> str:
    """Return the tool that a process is, by its name, argv[0], program or script; else nothing."""
    title = command[0] if command else ""
    paths = [name, title, program]
    if name.startswith(_INTERPRETERS):
        paths += [word for word in command[1:] if not word.startswith("--")][:1]
    names = {name_of(path).removesuffix(".js").removesuffix(".exe") for path in paths}
    for tool in AGENT_TOOLS:
        if (
            any(fnmatchcase(each, glob) for glob in tool.programs for each in names)
            or any(fnmatchcase(path, glob) for glob in tool.installed_as for path in paths)
            or (name in _NODE and title and name_of(title) == tool.node_title)
        ):
            return tool.name
    return ""
