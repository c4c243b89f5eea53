"""Recognise the programs that agents tend to leave running, and those that people work in."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

from hygiene_tui.core.paths import name_of

BROWSER = "a headless browser"
DEV_SERVER = "a development server"

SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "csh", "tcsh", "nu")
_LAUNCHERS = ("env", "nice", "timeout", "time", "uv", "uvx", "pipx")
_PACKAGE_RUNNER = re.compile(r"(?:node )?(?:npm|npx|pnpm|yarn|bunx?|poetry)\b")
_BROWSER = re.compile(r"chrom(?:e|ium)|firefox|msedge|microsoft edge|brave|minibrowser", re.IGNORECASE)
_ALWAYS_HEADLESS = ("headless_shell", "chrome-headless-shell", "phantomjs")
_DEV_SERVER = re.compile(
    r"(?:^| )(?:vite|next-server|webpack-dev-server|http-server|live-server|browser-sync|nodemon|storybook"
    r"|parcel|http\.server|runserver|phx\.server|react-scripts start|php\S* -S|flask(?: \S+)* run"
    r"|(?:next|nuxt|nuxi|astro|remix|wrangler|fastapi|vitepress|netlify|vercel) dev"
    r"|(?:webpack|ng|vue-cli-service|mkdocs|jekyll|hugo|artisan|rails) (?:s|server?)"
    r"|(?:uvicorn|gunicorn|hypercorn)(?: \S+)* --reload"
    r"|(?:npm|pnpm|yarn|bun)(?: run)? (?:dev|serve|preview))(?: |$)"
)
_INTERPRETER = re.compile(r"node|MainThread|bun|deno|[pP]ython[\d.]*|ruby|java|(?:ba)?sh")
_SCRIPT = re.compile(r"[\w@./+][\w@./+-]*\.(?:py|[cm]?[jt]s|rb|jar|sh)|/[\w@./+-]*/\.?bin/[\w.-]+")
_SAYS_NOTHING = re.compile(r"(?:index|main|__main__|cli|server|app)\.\w+|dist|build|out|src|lib|bin|\.*")
_SERVER = re.compile(r"(?<![a-z])(?:mcp|lsp|stdio|serve|(?:lang|ts)?server)(?![a-z])", re.IGNORECASE)
_WORKER = re.compile(
    r"(?:cc1\w*|g?cc|[cg]\+\+|clang\S*|rustc|javac|tsc|ld|make|ninja|cargo|pytest|jest|vitest|mocha)"
    r"(?:\.[cm]?js)?|.*(?:[wW]orker|processChild).*"
)
_OWN_BROWSER = r"(google[- ])?chrom(e|ium(-browser)?)|firefox(-bin|-esr)?|msedge|brave|vivaldi-bin|opera"
_DRIVEN_OR_HELPER = r" --?(?:headless|remote-debugging|marionette|juggler|type=|contentproc)"
_WORKPLACES = (
    # Multiplexers
    *("tmux*", "tmate*", "screen", "screen-[0-9]*", "zellij", "dtach", "abduco", "mosh-server"),
    # Terminals
    *("xterm", "uxterm", "*rxvt*", "st", "foot", "footclient", "kitty", "alacritty", "wezterm*", "ghostty"),
    *("konsole", "*-terminal*", "terminal", "terminator", "tilix", "ptyxis*", "kgx", "iterm*", "warp"),
    "ttyd",
    # Editors
    *("vi", "vim", "vim.*", "[gmn]vim", "neovide", "emacs*", "nano", "micro", "hx", "helix", "kak", "gedit"),
    *("kate", "code", "code-insiders", "code-server", "code helper*", "codium", "cursor", "cursor helper*"),
    *("windsurf*", "zed", "zed-editor", "subl", "sublime_text", "xcode", "idea", "pycharm", "webstorm"),
    *("goland", "clion", "rider", "rubymine", "phpstorm", "rustrover"),
)
_EDITORS_IN = ("*/.vscode-server*/*", "*/.cursor-server/*", "*/code-server/*", "*/visual studio code*.app/*")
# Each terminal, multiplexer, editor or desktop launcher sets some of these for what starts in it.
WORKPLACE_VARIABLES = (
    *("TMUX", "TMUX_PANE", "STY", "ZELLIJ_SESSION_NAME", "NVIM", "VIM_TERMINAL", "INSIDE_EMACS"),
    *("VSCODE_PID", "VSCODE_GIT_IPC_HANDLE", "WINDOWID", "KITTY_PID", "WEZTERM_PANE", "ALACRITTY_WINDOW_ID"),
    *("GNOME_TERMINAL_SCREEN", "KONSOLE_DBUS_SESSION", "TERM_SESSION_ID", "GIO_LAUNCHED_DESKTOP_FILE_PID"),
)


def role_of(command: Sequence[str]) -> str:
    """Return BROWSER, DEV_SERVER or nothing. A server counts only if it also listens."""
    program = name_of(command[0]) if command else ""
    words = " ".join(command).split()
    headless = any(word.lstrip("-").startswith("headless") for word in words[1:] if word.startswith("-"))
    if program in _ALWAYS_HEADLESS or (headless and _BROWSER.search(command[0])):
        return BROWSER
    return DEV_SERVER if _DEV_SERVER.search(_plain(command)) else ""


def is_launcher(name: str, command: Sequence[str]) -> bool:
    """Return whether it only starts another command, as `sh -c` and `timeout` do."""
    runs_a_line = any(re.fullmatch(r"-\w*c", word) for word in command[1:4])
    return name in _LAUNCHERS or (name in SHELLS and runs_a_line)


def is_package_runner(command: Sequence[str]) -> bool:
    return bool(_PACKAGE_RUNNER.match(_plain(command)))


def is_called_a_server(command: Sequence[str]) -> bool:
    """Return whether its program, its script or a subcommand says so. A file that it is given does not."""
    subcommands = (word for word in command[1:4] if re.fullmatch(r"-*[a-z]+", word))
    program = name_of(command[0])
    said = " ".join((server_name(program, command), name_of(_script_of(program, command)), *subcommands))
    return bool(_SERVER.search(said)) or role_of(command) == DEV_SERVER


def is_worker(name: str, command: Sequence[str]) -> bool:
    """Return whether many of it are meant to run at once: a compiler, a test worker, a browser's helper."""
    is_helper = any(word.startswith(("--type=", "-contentproc", "--multiprocessing")) for word in command)
    return is_helper or bool(_WORKER.fullmatch(server_name(name, command)))


def server_name(name: str, command: Sequence[str]) -> str:
    """Return the process's name, or that of the script that it runs. Any other argument may be a secret."""
    script = _script_of(name, command)
    # `mail-mcp/dist/index.js` goes by its package.
    telling = (part for part in reversed(script.split("/")) if not _SAYS_NOTHING.fullmatch(part))
    return next(telling, name_of(script) or name)


def _script_of(name: str, command: Sequence[str]) -> str:
    """Return the file or the module that an interpreter runs, or nothing."""
    if not _INTERPRETER.fullmatch(name):
        return ""
    for before, word in pairwise(command):
        if before == "-m" or _SCRIPT.fullmatch(word):
            return word
        if word in ("-c", "-e") or not (word.startswith("-") or word == "run"):
            break
    return ""


def is_workplace(name: str, command: Sequence[str], program: str) -> bool:
    """Return whether it is a terminal, a multiplexer or an editor."""
    names = {name_of(path).lower() for path in (name, *command[:1], program)}
    by_name = any(fnmatchcase(name, glob) for name in names for glob in _WORKPLACES)
    return by_name or any(fnmatchcase(program.lower(), glob) for glob in _EDITORS_IN)


def is_persons_browser(name: str, command: Sequence[str]) -> bool:
    """Return whether it is a browser that is neither headless nor driven by a test."""
    is_browser = bool(re.fullmatch(_OWN_BROWSER, name.lower()))
    return is_browser and not re.search(_DRIVEN_OR_HELPER, " ".join(command))


def _plain(command: Sequence[str]) -> str:
    """The first words, with each path cut to its name: `node vite --port 3000`."""
    return " ".join(re.sub(r"\.[cm]?js$", "", name_of(word)[:100]) for word in command[:12])
