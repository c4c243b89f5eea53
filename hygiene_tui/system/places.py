"""Find the folders that the environment names (home, temp, XDG), and those that the agent tools use."""

import getpass
import glob
import os
import pwd
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.paths import PathSet, join, parent, shallow_first, upwards, within
from hygiene_tui.core.roots import Origin, Ownership, Root, RootContents, RootKind, tool_root
from hygiene_tui.core.tools.agents import AGENTS, Agent, Folder, FolderUse, Home
from hygiene_tui.core.tools.ecosystem import NO_PROOF, Cache
from hygiene_tui.core.tools.installs import WORKTREE_TRASH
from hygiene_tui.core.tools.python import PAST_TEST_RUN
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.path_aliases import real_path, real_unless_hung
from hygiene_tui.system.volumes import read_mounts


def possible_places(cache: Cache, places: Places) -> Iterator[str]:
    """Yield where the cache may be. Its usual place counts too: it may have been filled before a move."""
    for place in cache.places:
        start, _, rest = place.partition("/")
        if start == "%cache":
            yield from _below(places.cache, rest)
        elif start.startswith("$"):
            value = places.env.get(start[1:], "")
            if start == "$GOPATH":  # Go uses the first of a list
                value = value.partition(":")[0]
            if value.startswith("~/"):
                value = places.home + value[1:]
            if value.startswith("/"):
                yield from _below(value, rest)
    yield from usual_places(cache, places.home)


def usual_places(cache: Cache, home: str) -> Iterator[str]:
    """Yield where the cache is when no variable moves it."""
    places, cache_folders = list(cache.places), [".cache"]
    if host.MACOS and cache.macos_places:
        # Not `Library/Caches` too: `yarn` and `Yarn` are one folder, with the spelling of the macOS place.
        places += cache.macos_places
    elif host.MACOS:
        cache_folders.append("Library/Caches")
    for place in places:
        start, _, rest = place.partition("/")
        if start == "~":
            yield from _below(home, rest)
        elif start == "%cache":
            for folder in cache_folders:
                yield from _below(join(home, folder), rest)
        elif not start and is_the_accounts(home):
            yield from _below("/", rest)


def is_the_accounts(home: str) -> bool:
    """Whether it is the account's own home folder. Whoever sets another HOME means only what is in that."""
    with suppress(KeyError):
        return os.path.realpath(pwd.getpwuid(os.getuid()).pw_dir) == home
    return False


def _below(folder: str, pattern: str) -> list[str]:
    if "*" not in pattern:
        return [join(folder, pattern) if pattern else folder]
    return [join(folder, name) for name in sorted(glob.glob(pattern, root_dir=folder))]


_SYSTEM = (
    *("bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "nix", "opt", "proc", "run", "sbin", "snap"),
    *("sys", "usr", "var", "Applications", "Library", "System", "private"),
)
_SHARED = ("/tmp", "/var/tmp", "/dev/shm", "/home", "/Users", "/usr", "/etc", "/var", "/opt")
_JUDGED_AS = {
    FolderUse.WORKTREES: (RootKind.REPOS, RootContents.USUAL),
    FolderUse.TEMP: (RootKind.TEMP, RootContents.USUAL),
    FolderUse.LEAKS: (RootKind.TEMP, RootContents.LEAKS),
    FolderUse.CACHE: (RootKind.TEMP, RootContents.ONE_TASK),
    FolderUse.MCP_LOGS: (RootKind.LOGS, RootContents.USUAL),
    FolderUse.LOGS: (RootKind.LOGS, RootContents.USUAL),
    FolderUse.SUBAGENT_TRANSCRIPTS: (RootKind.LOGS, RootContents.TRANSCRIPTS),
    FolderUse.TRANSCRIPTS: (RootKind.LOGS, RootContents.TRANSCRIPTS),
}
_NO_PROJECTS = ("node_modules", "Library", "Applications", "snap")
_PRIVATE = (
    *("Desktop", "Documents", "Downloads", "Pictures", "Music", "Movies", ".Trash"),
    *("iCloud Drive", "iCloud Drive (Archive)", "Dropbox", "Google Drive", "OneDrive"),
    # The rest of Library is open, or is refused with no question, as Mail is.
    *("Library/Containers", "Library/Group Containers", "Library/Daemon Containers"),
    *("Library/Mobile Documents", "Library/CloudStorage", "Library/Application Support/FileProvider"),
    *("Library/Calendars", "Library/Reminders", "Library/Application Support/AddressBook"),
    *("Library/Photos", "Library/Caches/com.apple.Music", "Library/Caches/com.apple.iTunes"),
)
STATE = Home(".local/state", moved_by="XDG_STATE_HOME")
_SEARCH_FOLDERS = 1500


def read_places() -> Places:
    env = dict(os.environ)
    real = real_unless_hung(read_mounts())
    home = real(os.path.abspath(os.path.expanduser("~")))

    def folder(variable: str, default: str) -> str:
        return real(_absolute(env.get(variable)) or os.path.join(home, default))

    try:
        cwd = os.getcwd()
    except OSError:
        cwd = "/"
    return Places(
        home,
        config=folder("XDG_CONFIG_HOME", ".config") + "/hygiene",
        state=real(folder("XDG_STATE_HOME", ".local/state") + "/hygiene"),
        runs=real(folder("XDG_DATA_HOME", ".local/share") + "/hygiene/runs"),
        temp=folder("TMPDIR", "/tmp"),
        cache=folder("XDG_CACHE_HOME", ".cache"),
        cwd=cwd,
        env={"HOME": home} | env,
    )


def _absolute(value: str | None) -> str | None:
    path = os.path.expanduser(value or "")
    return path if os.path.isabs(path) else None


def shared_folders(places: Places) -> set[str]:
    """Return the folders that hold everyone's things. Naming one as a root proves no ownership."""
    named = (*_SHARED, places.temp, places.cache, join(places.home, ".cache"))
    return {*map(real_unless_hung(read_mounts()), named), *upwards(places.home)}


def is_system_folder(path: str, places: Places) -> bool:
    """Whether the path belongs to the operating system or its packages. Home and temp folders are not."""
    temps = (places.temp, "/var/tmp", "/private/var/tmp", "/private/tmp", "/private/var/folders")
    if any(within(path, folder) for folder in (places.home, *temps) if folder != "/"):
        return False
    return parent(path) == "/" or any(within(path, f"/{name}") for name in _SYSTEM)


def private_folders(declared: Iterable[str] = ()) -> tuple[str, ...]:
    """Return the folders that macOS asks the person about when a program lists them. None on Linux.

    One that is among the `declared` paths, or holds one, is left out.
    """
    if host.LINUX:
        return ()
    home, named = real_path(os.path.expanduser("~")), PathSet(declared)
    folders = ("/Volumes", *(join(home, name) for name in _PRIVATE))
    return tuple(folder for folder in folders if not named.below(folder) and not within(home, folder))


def off_limits(root: Root) -> tuple[str, ...]:
    """Return the private folders below a shared root, if no person is at a terminal to answer for them."""
    if not root.watched or os.isatty(0) or os.isatty(2):
        return ()
    return tuple(folder for folder in private_folders([root.path]) if within(folder, root.path))


def repository_around(folder: str) -> str | None:
    """Return the main checkout around the folder, also from inside one of its worktrees."""
    checkout = git_files.checkout_around(folder)
    main = checkout and git_files.git_dirs(checkout)[1].removesuffix("/.git")
    return main if main and os.path.isdir(main) and "/.git/" not in main else checkout


def find_repositories(top: str, mounts: PathSet, levels: int = 4, skip_leaves: bool = False) -> list[str]:
    """Return the checkouts within that many levels and 1,500 folders of `top`.

    `skip_leaves` trusts a link count of 2 to mean that a folder holds no other, as it does on local disks.
    """
    found, private = [], private_folders([top])
    for folder, depth, enter in shallow_first(top, _SEARCH_FOLDERS):
        with suppress(OSError):
            if skip_leaves and os.lstat(folder).st_nlink == 2:
                continue
            with os.scandir(folder) as entries:
                names = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
            paths = [join(folder, name) for name in names if name[0] != "." and name not in _NO_PROJECTS]
            for path in paths[: 4 * _SEARCH_FOLDERS]:
                if mounts.above(path) == path or path in private:
                    continue
                if git_files.is_checkout(path):
                    found.append(path)
                elif depth + 1 < levels:
                    enter.append(path)
    return found


def preset_roots(places: Places, config: Config, repositories: list[str]) -> Iterator[Root]:
    """Yield a root for each folder of an agent tool, of git or of pytest that is there."""
    shared = shared_folders(places)
    for tool in AGENTS.values():
        if tool.key not in config.skipped_presets:
            yield from _roots_of_agent(tool, places, config, repositories, shared)
    for repository in repositories:
        store = git_files.git_dirs(repository)[1]
        if _is_own_folder(trash := WORKTREE_TRASH.places[0].replace("%git", store), store):
            yield cache_root(WORKTREE_TRASH, trash)
    pytest = join(places.temp, f"pytest-of-{user_name('unknown')}")  # pytest's own fallback
    if _is_own_folder(pytest, places.temp):
        root = tool_root(pytest, RootKind.TEMP, "pytest")
        yield replace(root, holds=RootContents.TEST_RUNS, pattern="pytest-[0-9]*", proof=PAST_TEST_RUN)


def _roots_of_agent(
    tool: Agent, places: Places, config: Config, repositories: list[str], shared: set[str]
) -> Iterator[Root]:
    home = real_path(tool.home.find(places.home, places.env))
    sure_of_home = tool.home.move_is_certain or not tool.home.moved(places.env)
    if os.path.isdir(home) and home not in shared:
        reason = f"in {tool.name}'s own folder, so it goes only if you mark it"
        yield Root(
            home, RootKind.TOOL, Origin.AGENT, Ownership.WATCHED, preset=tool.name, review_reason=reason
        )
    bases = {
        "home": [] if home in shared else [home],
        "temp": [tool_temp(tool, places)],
        "cache": [join(places.home, "Library/Caches") if host.MACOS else places.cache],
        "state": [real_path(STATE.find(places.home, places.env))],
        "repo": repositories,
    }
    for preset in tool.folders:
        for base in bases[preset.base]:
            pattern = os.path.join(glob.escape(base), preset.path.format(uid=os.getuid()))
            for path in sorted(map(os.path.normpath, glob.glob(pattern))):
                if _is_own_folder(path, base):
                    yield _root(tool, preset, path, preset.certain and sure_of_home, config)


def cache_root(cache: Cache, path: str) -> Root:
    return replace(tool_root(path, RootKind.CACHE, cache.name), pattern=cache.children, proof=cache.proof)


def user_name(if_nameless: str = "") -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return if_nameless or f"uid {os.getuid()}"


def tool_temp(tool: Agent, places: Places) -> str:
    usual = tool.macos_temp if host.MACOS and tool.macos_temp else places.temp
    return real_path(_absolute(places.env.get(tool.temp_moved_by)) or usual)


def _is_own_folder(path: str, base: str) -> bool:
    """Whether it is a folder that is reached through no link, and is ours or is `base` itself.

    Anyone can plant a link in /tmp, and a cloned repository can bring one.
    """
    if not os.path.isdir(path) or real_path(path) != path:
        return False
    return path == base or os.geteuid() in (0, os.lstat(path).st_uid)


def _root(tool: Agent, preset: Folder, path: str, certain: bool, config: Config) -> Root:
    kind, holds = _JUDGED_AS[preset.holds]
    root = Root(
        path, kind, Origin.AGENT, holds=holds, pattern=preset.pattern, preset=f"{tool.name} {preset.holds}"
    )
    if root.behaviour.holds_leaks:
        root = replace(root, ownership=Ownership.WATCHED)
    if root.behaviour.goes_whole:
        root = replace(root, proof=NO_PROOF)
    if preset.holds is FolderUse.SUBAGENT_TRANSCRIPTS:
        reason = "its session is gone, but a transcript is evidence, so it goes only if you mark it"
    elif not certain:
        reason = f"{tool.name} does not document this folder, so it goes only if you mark it"
    elif not tool.expires:
        reason = f"hygiene has not been tried with {tool.name}, so it goes only if you mark it"
    elif root.behaviour.holds_transcripts and not config.purge_transcripts:
        reason = 'a transcript is evidence; [presets] transcripts = "purge" lets it expire'
    else:
        return root
    return replace(root, review_reason=reason)
