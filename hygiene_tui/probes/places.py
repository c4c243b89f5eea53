"""The folders that the environment names, and those that the agent tools use."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from hygiene_tui.core.config import Config, Kind, Places, Root
from hygiene_tui.core.paths import PathSet, join, upwards
from hygiene_tui.core.presets import TOOLS, Holds, Spot, Tool
from hygiene_tui.probes import git_files

_SHARED = ("/tmp", "/var/tmp", "/dev/shm", "/home", "/Users", "/usr", "/etc", "/var", "/opt")
_KINDS = {
    Holds.WORKTREES: Kind.REPOS,
    Holds.TEMP: Kind.TEMP,
    Holds.LOGS: Kind.LOGS,
    Holds.TRANSCRIPTS: Kind.LOGS,
}
_NO_PROJECTS = ("node_modules", "Library", "Applications", "snap")
_SEARCH_DEPTH, _SEARCH_FOLDERS = 4, 1500


def read_places() -> Places:
    env = dict(os.environ)
    home = os.path.realpath(os.path.expanduser("~"))

    def folder(variable: str, default: str) -> str:
        return os.path.realpath(_absolute(env.get(variable)) or os.path.join(home, default))

    try:
        cwd = os.getcwd()
    except OSError:
        cwd = "/"
    return Places(
        home,
        config=folder("XDG_CONFIG_HOME", ".config") + "/hygiene",
        state=os.path.realpath(folder("XDG_STATE_HOME", ".local/state") + "/hygiene"),
        runs=os.path.realpath(folder("XDG_DATA_HOME", ".local/share") + "/hygiene/runs"),
        temp=folder("TMPDIR", "/tmp"),
        cache=folder("XDG_CACHE_HOME", ".cache"),
        cwd=cwd,
        env={"HOME": home} | env,
    )


def _absolute(value: str | None) -> str | None:
    path = os.path.expanduser(value or "")
    return path if os.path.isabs(path) else None


def shared_folders(places: Places) -> set[str]:
    """Folders that hold everyone's things: naming one proves no ownership."""
    named = (*_SHARED, places.temp, places.cache, join(places.home, ".cache"))
    return {*map(os.path.realpath, named), *upwards(places.home)}


def repository_around(folder: str) -> str | None:
    """The main checkout, also when we stand in one of its worktrees."""
    checkout = git_files.checkout_around(folder)
    main = checkout and git_files.git_dirs(checkout)[1].removesuffix("/.git")
    return main if main and os.path.isdir(main) and "/.git/" not in main else checkout


def find_repositories(top: str, mounts: PathSet) -> list[str]:
    """A shallow, bounded search: the tools keep no list of the repositories that they worked in."""
    found, level, budget = [], [top], _SEARCH_FOLDERS
    for _ in range(_SEARCH_DEPTH):
        below: list[str] = []
        for folder in level[: max(0, budget)]:
            with suppress(OSError), os.scandir(folder) as entries:
                names = [each.name for each in entries if each.is_dir(follow_symlinks=False)]
                below += (
                    join(folder, name)
                    for name in sorted(names)
                    if name[0] != "." and name not in _NO_PROJECTS
                )
        budget -= len(level)
        below = [path for path in below if mounts.above(path) != path][: 4 * _SEARCH_FOLDERS]
        repositories = {path for path in below if os.path.lexists(f"{path}/.git")}
        found += sorted(repositories)
        level = [path for path in below if path not in repositories]
    return found


def preset_roots(places: Places, config: Config, repositories: list[str]) -> Iterator[Root]:
    shared = shared_folders(places)
    for tool in TOOLS:
        if tool.key in config.skipped_presets:
            continue
        moved = _absolute(places.env.get(tool.moved_by))
        home = os.path.realpath(os.path.join(moved, tool.moved_to) if moved else join(places.home, tool.home))
        if os.path.isdir(home) and home not in shared:
            yield Root(home, Kind.TOOL, preset=tool.name, watched=True)
        bases = {
            "home": [] if home in shared else [home],
            "temp": [_temp(tool, places)],
            "repo": repositories,
        }
        for spot in tool.spots:
            for base in bases[spot.base]:
                path = os.path.normpath(os.path.join(base, spot.folder.format(uid=os.getuid())))
                if _is_own_folder(path, base):
                    yield _root(
                        tool, spot, path, spot.certain and (tool.move_is_certain or not moved), config
                    )


def _temp(tool: Tool, places: Places) -> str:
    usual = tool.macos_temp if sys.platform == "darwin" and tool.macos_temp else places.temp
    return os.path.realpath(_absolute(places.env.get(tool.temp_moved_by)) or usual)


def _is_own_folder(path: str, base: str) -> bool:
    """Anyone can plant a link in /tmp, and a cloned repository can bring one."""
    if not os.path.isdir(path) or os.path.realpath(path) != path:
        return False
    return path == base or os.geteuid() in (0, os.lstat(path).st_uid)


def _root(tool: Tool, spot: Spot, path: str, certain: bool, config: Config) -> Root:
    transcripts = spot.holds is Holds.TRANSCRIPTS
    doubt = "" if certain else f"{tool.name} does not document this folder"
    if transcripts and certain and not config.purge_transcripts:
        doubt = 'a transcript is evidence; [presets] transcripts = "purge" lets it expire'
    name = f"{tool.name} {spot.holds}"
    return Root(
        path, _KINDS[spot.holds], pattern=spot.pattern, preset=name, doubt=doubt, evidence=transcripts
    )
