"""Search a person's own set-up for paths: commands, dotfiles, agent settings, services and the crontab."""

import os
import re
from collections.abc import Container

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.paths import join, parent
from hygiene_tui.core.tools.agents import AGENTS, PROJECT_RECORDS, PROJECT_SETTINGS
from hygiene_tui.system import children, host
from hygiene_tui.system.places import is_the_accounts
from hygiene_tui.system.references.projects import (
    search_git_config,
    search_packages,
    search_tool_folder,
    search_versions,
)
from hygiene_tui.system.references.pythons import search_pythons
from hygiene_tui.system.references.search import Search

CRONTAB = "your crontab"

_MOST_IN_A_FOLDER = 300
# Where tools note what they have seen, did or may trust. Nothing runs from there.
_HISTORY = re.compile(
    r"hist|hst|recent|mru|(?<![a-z])(?:logs?|state|sessions?|places|bookmarks?|trash|trusted\w*|te?mp)(?![a-z])"
    r"|cache|backup|viminfo|shada|zcompdump|xsession-errors|ignore|environments\.txt|storage\.json"
    r"|^\.(?:z|fasd|zlua|autojump|cdargs|npm|local|git)$|(?:\.(?:jsonl|bak|old|orig|swp|pid)|~)$"
    + "".join(f"|^{re.escape(name)}" for name in PROJECT_RECORDS),
    re.IGNORECASE,
)
_NOT_READ = re.compile(r"hygiene|^id_|credential|^\.(?:gnupg|netrc|pgpass|password-store)$|\.(?:pem|key)$")
_OF_SERVERS = re.compile("|".join(["mcp", "desktop_config", *map(re.escape, PROJECT_SETTINGS)]))
_GLOBAL_PACKAGES = (
    *(".local/lib/node_modules", ".npm-global/lib/node_modules", ".bun/install/global/node_modules"),
    *(".nvm/versions/node/*/lib/node_modules", ".config/yarn/link"),
)
_SYSTEM_FOLDERS = (
    *("/usr/local/bin", "/etc/systemd/system", "/etc/systemd/user", "/etc/cron.d"),
    *("/Library/LaunchAgents", "/Library/LaunchDaemons"),
)
_SYSTEM_PACKAGES = ("/usr/local/lib/node_modules", "/usr/lib/node_modules", "/opt/homebrew/lib/node_modules")
_NO_CRONTAB = re.compile(r"no crontab|No such file|not allowed|must be suid")


def search_home(search: Search, places: Places) -> None:
    """Search all that is not in a project. Raises OSError if the crontab cannot be read."""
    home, config = places.home, parent(places.config)
    data = _moved(places, "XDG_DATA_HOME") or join(home, ".local/share")
    commands = (f"{home}/bin", f"{home}/.local/bin", f"{data}/applications", f"{config}/autostart")
    services = (f"{config}/systemd/user", f"{data}/systemd/user", f"{home}/Library/LaunchAgents")
    is_account = is_the_accounts(home)
    run_from = [*commands, *services]
    global_packages = [path for pattern in _GLOBAL_PACKAGES for path in search.matching(home, pattern)]
    if is_account:
        run_from += _SYSTEM_FOLDERS
        global_packages += _SYSTEM_PACKAGES
    for folder in run_from:
        search.link(folder)
        _search_folder(search, folder, levels=2, runs=True)
    git_files = (f"{home}/.gitconfig", f"{config}/git/config")
    for file in git_files:
        search.link(file)
        search_git_config(search, file, home)
    own = (places.config, places.state, parent(places.runs), places.cache, places.temp)
    _search_dotfiles(search, config, {*own, *git_files, *_search_agent_settings(search, places)})
    for folder in global_packages:
        search_packages(search, folder)
    if search.versions:
        for folder in search.matching(home, ".npm/_npx/*/node_modules"):
            search_versions(search, folder)
    search_pythons(search, places, data, is_account)
    search.text(CRONTAB, _crontab(), home)


def _search_folder(search: Search, folder: str, levels: int, runs: bool, skip: Container[str] = ()) -> None:
    for entry in search.entries(folder)[: None if runs else _MOST_IN_A_FOLDER]:
        _search_entry(search, entry, levels - 1, runs, skip)


def _search_entry(
    search: Search, entry: os.DirEntry[str], levels: int, runs: bool, skip: Container[str]
) -> None:
    if entry.is_symlink():
        search.link(entry.path, runs=runs)
    if entry.path in skip or (not runs and (_HISTORY.search(entry.name) or _NOT_READ.search(entry.name))):
        return
    if not entry.is_dir(follow_symlinks=False):
        search.file(entry.path, search.home, runs=runs or bool(_OF_SERVERS.search(entry.name)))
    may_go_deeper = levels > 0 or (levels == 0 and entry.name in ("bin", "conf.d"))
    if may_go_deeper and not entry.is_file(follow_symlinks=False):
        _search_folder(search, entry.path, levels, runs, skip)


def _search_dotfiles(search: Search, config: str, skip: Container[str]) -> None:
    for entry in search.entries(search.home):
        if entry.name[0] == "." and entry.path != config:
            _search_entry(search, entry, 1, False, skip)
        else:
            search.link(entry.path)
    _search_folder(search, config, 2, False, skip)


def _search_agent_settings(search: Search, places: Places) -> list[str]:
    """Search the settings in the agent tools' folders, which hold records too. Return those folders."""
    folders = []
    for tool in AGENTS.values():
        homes = [join(places.home, tool.home.path)]
        if moved := tool.home.moved(places.env):
            homes.append(moved)
        folders += homes
        if tool.project_records:
            for folder in (places.home, *homes):
                search.file(join(folder, tool.project_records), places.home)
    for folder in folders:
        search_tool_folder(search, folder, places.home)
    return folders


def _moved(places: Places, variable: str) -> str:
    path = os.path.expanduser(places.env.get(variable, ""))
    return path if path.startswith("/") else ""


def _crontab() -> str:
    try:
        crontab = children.start(["crontab", "-l"], {"LC_ALL": "C"})
        done = children.finish(crontab, 3 * host.PATIENCE, children.TIMEOUT)
    except (FileNotFoundError, PermissionError):
        return ""
    except TimeoutError:
        raise TimeoutError("`crontab -l` gave no answer") from None
    if done.status and not _NO_CRONTAB.search(os.fsdecode(done.errors)):
        raise OSError(f"`crontab -l` failed with status {done.status}")
    return os.fsdecode(done.output)
