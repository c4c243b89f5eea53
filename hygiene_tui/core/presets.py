"""Where agent tools keep things. An allow-list: all else in a tool's home is measured and kept."""

from dataclasses import dataclass
from enum import StrEnum


class Holds(StrEnum):
    WORKTREES = "worktrees"
    TEMP = "temp"
    LOGS = "debug logs"
    TRANSCRIPTS = "transcripts"


@dataclass(frozen=True, slots=True)
class Spot:
    holds: Holds
    base: str  # "home" (the tool's), "temp" or "repo"
    folder: str
    pattern: str = ""
    certain: bool = True  # False where the tool's makers do not document the path


@dataclass(frozen=True, slots=True)
class Tool:
    key: str
    name: str
    home: str  # below the user's home folder
    spots: tuple[Spot, ...]
    moved_by: str = ""  # the variable that moves the home
    moved_to: str = ""  # the home, below that variable's value
    move_is_certain: bool = True
    temp_moved_by: str = ""
    macos_temp: str = ""
    programs: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()  # variables that it sets on its child processes


TOOLS = (
    Tool(
        "claude",
        "Claude Code",
        ".claude",
        (
            Spot(Holds.WORKTREES, "repo", ".claude/worktrees"),
            Spot(Holds.TEMP, "temp", "claude-{uid}", "*/*"),
            Spot(Holds.LOGS, "home", "debug"),
            Spot(Holds.TRANSCRIPTS, "home", "projects", "*/*.jsonl"),
        ),
        moved_by="CLAUDE_CONFIG_DIR",
        temp_moved_by="CLAUDE_CODE_TMPDIR",
        macos_temp="/tmp",
        programs=("claude",),
        markers=("CLAUDE_CODE_SESSION_ID", "CLAUDE_PID"),
    ),
    Tool(
        "codex",
        "Codex",
        ".codex",
        (
            Spot(Holds.WORKTREES, "home", "worktrees"),
            Spot(Holds.TEMP, "home", ".tmp/marketplaces/.staging", certain=False),
            Spot(Holds.TRANSCRIPTS, "home", "sessions"),
            Spot(Holds.TRANSCRIPTS, "home", "archived_sessions", certain=False),
        ),
        moved_by="CODEX_HOME",
        programs=("codex",),
        markers=("CODEX_THREAD_ID",),
    ),
    Tool(
        "gemini",
        "Gemini CLI",
        ".gemini",
        (
            Spot(Holds.WORKTREES, "repo", ".gemini/worktrees"),
            Spot(Holds.TEMP, "temp", "", "gemini-shell-*"),
            Spot(Holds.LOGS, "home", "tmp", "*/logs/**"),
            Spot(Holds.TRANSCRIPTS, "home", "tmp", "*/chats/**"),
        ),
        moved_by="GEMINI_CLI_HOME",
        moved_to=".gemini",
        programs=("gemini",),
        markers=("GEMINI_CLI",),
    ),
    Tool(
        "opencode",
        "opencode",
        ".local/share/opencode",
        (Spot(Holds.WORKTREES, "home", "worktree", certain=False), Spot(Holds.LOGS, "home", "log")),
        moved_by="XDG_DATA_HOME",
        moved_to="opencode",
        programs=("opencode",),
        markers=("OPENCODE_PID",),
    ),
    Tool(
        "cursor",
        "Cursor",
        ".cursor",
        (
            Spot(Holds.WORKTREES, "home", "worktrees", certain=False),
            Spot(Holds.TRANSCRIPTS, "home", "projects", "*/agent-transcripts/**", certain=False),
        ),
        moved_by="CURSOR_CONFIG_DIR",
        move_is_certain=False,
        programs=("cursor-agent",),
        markers=("CURSOR_AGENT",),
    ),
    Tool(
        "conductor",
        "Conductor",
        "conductor",
        (Spot(Holds.WORKTREES, "home", "workspaces"),),
        programs=("Conductor",),
        markers=("CONDUCTOR_WORKSPACE_PATH",),
    ),
)
