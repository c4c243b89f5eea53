"""Recognise, from a command line, the programs that agents tend to leave running. Pure."""

import re
from collections.abc import Sequence

from hygiene_tui.core.paths import name_of

BROWSER, DEV_SERVER = "a headless browser", "a development server"

_SHELLS = ("sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "csh", "tcsh", "nu")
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


def role_of(command: Sequence[str]) -> str:
    """Return BROWSER, DEV_SERVER or nothing. A server counts only if it also listens."""
    program, words = name_of(command[0]) if command else "", " ".join(command).split()
    headless = any(word.lstrip("-").startswith("headless") for word in words[1:] if word.startswith("-"))
    if program in _ALWAYS_HEADLESS or (headless and _BROWSER.search(command[0])):
        return BROWSER
    return DEV_SERVER if _DEV_SERVER.search(_plain(command)) else ""


def is_launcher(name: str, command: Sequence[str]) -> bool:
    """Return whether it only starts another command, as `sh -c` and `timeout` do."""
    runs_a_line = any(re.fullmatch(r"-\w*c", word) for word in command[1:4])
    return name in _LAUNCHERS or (name in _SHELLS and runs_a_line)


def is_package_runner(command: Sequence[str]) -> bool:
    return bool(_PACKAGE_RUNNER.match(_plain(command)))


def _plain(command: Sequence[str]) -> str:
    """The first words, with each path cut to its name: `node vite --port 3000`."""
    return " ".join(re.sub(r"\.[cm]?js$", "", name_of(word)[:100]) for word in command[:12])
