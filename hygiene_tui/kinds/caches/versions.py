"""A program's versions, side by side: find them by their shape, and say which are still wanted."""

import json
import os
import stat
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse, islice, takewhile

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.paths import join, name_of, parent, shallow_first, upwards
from hygiene_tui.core.roots import Root
from hygiene_tui.core.rules import locations
from hygiene_tui.core.rules import versions as names
from hygiene_tui.core.tools.agent import Home
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.core.tools.installs import OLD_VERSION
from hygiene_tui.core.tools.node import MANIFEST
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.kinds.caches.locate import TRASH_PREFIX, leftovers_root
from hygiene_tui.kinds.kind import ReadRequest
from hygiene_tui.system import host
from hygiene_tui.system.cache_places import possible_places
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.places import cache_root
from hygiene_tui.system.walk.recognise import listing

_DATA = Home(".local/share", moved_by="XDG_DATA_HOME")
_NO_TOOLS = (".cache", ".config", ".local", ".ssh", ".gnupg")
# The search runs in every scan, so it is bounded: in listings, in depth, and in the size of each listing.
_LISTINGS_OF_AN_AGENT, _LISTINGS_OF_A_TOOL, _MOST_TOOLS = 100, 20, 200
_DEPTH, _MOST_NAMES, _MOST_FOLDERS = 4, 500, 40
_POINTER_LEVELS, _MOST_TEXT = 4, 100_000


@dataclass(frozen=True, slots=True)
class ToolFolder:
    """Where one tool keeps its things."""

    path: str
    names: tuple[str, ...]  # of the tool
    is_agents: bool = False


def version_roots(places: Places, roots: Sequence[Root], closed: Iterable[str]) -> Iterator[Root]:
    """Yield a root for each folder of versions. The search enters no other root, and nothing `closed`."""
    homes = {root.path for root in roots if root.behaviour.is_agent_home}
    agents = _agent_folders(places)
    skipped = {*closed, places.state, parent(places.runs), places.temp}
    skipped.update(root.path for root in roots if root.path not in homes)
    skipped.update(path for cache in CACHES.values() for path in possible_places(cache, places))
    skipped.update(tool.path for tool in agents if tool.path not in homes)  # its preset is turned off
    tools = {tool.path: tool for tool in (*islice(_tool_folders(places), _MOST_TOOLS), *agents)}
    for tool in tools.values():
        if tool.path not in skipped:
            yield from _search(tool, skipped | tools.keys())


def tool_around(path: str, places: Places) -> ToolFolder | None:
    """Return the tool in whose folder the path lies, unless a checkout there holds it."""
    agents, bases = {tool.path: tool for tool in _agent_folders(places)}, (*_bases(places), places.home)
    for folder in upwards(path):
        if _is_a_checkout(folder):
            break
        if folder in agents or parent(folder) in bases:
            return agents.get(folder) or ToolFolder(folder, (name_of(folder),))
    return None


def is_program(path: str, tool: ToolFolder) -> bool:
    """Whether it is named by version, and is or holds a program that the tool may have installed.

    Outside an agent's home it must be the tool itself. A version manager holds programs of other names.
    """
    version = names.version_in(name_of(path))
    if not version or os.path.islink(path) or _is_a_checkout(path):
        return False
    if version.family[0] and names.keeps_every_version(version.family[0][:-1]):
        return False
    programs = filterfalse(names.is_script, _programs_in(path, version.number))
    if tool.is_agents and not version.may_be_a_date:
        return any(programs)
    # A lone file, such as `versions/1.0.5`, has no name but that of the tool's folder.
    if not version.family[0] and _is_executable(path):
        return not version.may_be_a_date
    return any(names.is_named_after(own, program) for program in programs for own in tool.names)


def why_wanted(path: str, siblings: Sequence[str], tool: ToolFolder | None, request: ReadRequest) -> str:
    """Return why the version stays, or nothing. With a `tool`, only its programs count as `siblings`."""

    def first_whole(ranked: Iterable[str]) -> str:
        """An update that failed leaves an empty or a partial one."""
        whole = (other for other in ranked if (is_program(other, tool) if tool else not _is_empty(other)))
        return next(whole, path)

    version, mounts = names.version_in(name_of(path)), request.mounts.by_path
    family = version and version.family
    found = {other: names.version_in(name_of(other)) for other in siblings if other not in mounts}
    orders = {
        other: parsed.order if parsed else ()
        for other, parsed in found.items()
        if (parsed and parsed.family) == family
    }
    by_time = sorted(orders, key=lambda other: (_mtime(other), orders[other], other), reverse=True)
    if path == first_whole(by_time):
        return "the version that was installed last"
    newest = first_whole(sorted(orders, key=lambda other: orders[other], reverse=True))
    if version and version.order >= orders[newest]:
        return "the newest version"
    pointers = (file for file in _pointers(path, request.places) if file not in mounts)
    pointer = next((file for file in pointers if _names(file, path)), "")
    return pointer and f"{pointer} may name this version"


def _agent_folders(places: Places) -> list[ToolFolder]:
    return [
        ToolFolder(real_path(tool.home.find(places.home, places.env)), (tool.key, *tool.programs[:1]), True)
        for tool in AGENTS.values()
    ]


def _bases(places: Places) -> tuple[str, ...]:
    """Return the folders in which each child is some tool's."""
    usual = (join(places.home, _DATA.path), join(places.home, ".cache"))
    return tuple(dict.fromkeys(map(real_path, (_DATA.find(places.home, places.env), places.cache, *usual))))


def _tool_folders(places: Places) -> Iterator[ToolFolder]:
    for base in dict.fromkeys((*_bases(places), places.home)):
        for entry in _entries(base, None):
            is_a_tools = base != places.home or (entry.name[0] == "." and entry.name not in _NO_TOOLS)
            if is_a_tools and _may_hold_versions(entry):
                yield ToolFolder(entry.path, (entry.name,))


def _search(tool: ToolFolder, skipped: Container[str]) -> Iterator[Root]:
    most = _LISTINGS_OF_AN_AGENT if tool.is_agents else _LISTINGS_OF_A_TOOL
    for folder, depth, enter in shallow_first(tool.path, most):
        entries = [entry for entry in _entries(folder, _MOST_NAMES) if entry.path not in skipped]
        if any(entry.name in locations.VCS_STORES for entry in entries):
            continue
        if any(entry.name.startswith(TRASH_PREFIX) for entry in entries):
            yield leftovers_root(folder)
        versions = {entry.path: found for entry in entries if (found := names.version_in(entry.name))}
        sizes = Counter(version.family for version in versions.values())
        if any(sizes[version.family] > 1 and is_program(path, tool) for path, version in versions.items()):
            yield cache_root(OLD_VERSION, folder)
        inner = [entry for entry in entries if entry.name[0] != "." and _may_hold_versions(entry)]
        if depth < _DEPTH and (len(inner) <= _MOST_FOLDERS or not depth):
            enter += (entry.path for entry in inner if entry.path not in versions)


def _entries(folder: str, most: int | None) -> list[os.DirEntry[str]]:
    """Return what is in one of this user's folders; nothing if that is more than `most`."""
    with suppress(OSError), os.scandir(folder) as every:
        entries = list(islice(every, most))
        if len(entries) != most and os.lstat(folder).st_uid == os.geteuid():
            return sorted(entries, key=lambda entry: entry.name)
    return []


def _may_hold_versions(entry: os.DirEntry[str]) -> bool:
    return (
        entry.is_dir(follow_symlinks=False)
        and not names.keeps_every_version(entry.name)
        and not locations.is_in_program(entry.path)
    )


def _is_a_checkout(folder: str) -> bool:
    return any(os.path.lexists(join(folder, name)) for name in locations.VCS_STORES)


def _programs_in(path: str, number: str) -> Iterator[str]:
    """Yield the names of the programs that a version is or holds, and of the package with its number."""
    if _is_executable(path):
        yield name_of(path)
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        package = json.loads(host.read_text(join(path, MANIFEST), _MOST_TEXT))
        if package["version"].startswith(number):
            yield str(package["name"])
    for folder in (path, join(path, "bin")):
        yield from (name for name in listing(folder) if _is_executable(join(folder, name)))


def _is_executable(path: str) -> bool:
    with suppress(OSError):
        info = os.lstat(path)
        return stat.S_ISREG(info.st_mode) and bool(info.st_mode & stat.S_IXUSR) and info.st_size > 0
    return False


def _is_empty(path: str) -> bool:
    with suppress(OSError):
        return not (os.listdir(path) if os.path.isdir(path) else os.path.getsize(path))
    return True


def _mtime(path: str) -> float:
    with suppress(OSError):
        return os.lstat(path).st_mtime
    return 0


def _pointers(path: str, places: Places) -> Iterator[str]:
    """Yield what lies beside the version and in the tool's folders above it, and the tool's commands."""
    shared = {*_bases(places), *upwards(places.home)}
    folders = list(islice(takewhile(lambda up: up not in shared, upwards(parent(path))), _POINTER_LEVELS))
    for folder in (*folders, *(join(folder, "bin") for folder in folders)):
        yield from (join(folder, name) for name in sorted(listing(folder)) if not names.version_in(name))
    for commands in (join(places.home, "bin"), join(places.home, ".local/bin")) if folders else ():
        own = (name for name in listing(commands) if names.is_named_after(name_of(folders[-1]), name))
        yield from (join(commands, name) for name in sorted(own))


def _names(file: str, version: str) -> bool:
    """Whether it is a link, a pointer or a launcher that names the version, or one that cannot be read."""
    if target := host.read_link(file):
        return name_of(version) in target.split("/")
    is_pointer = names.may_be_a_pointer(name_of(file)) and os.path.isfile(file)
    if not (is_pointer or _is_executable(file)):
        return False
    if not os.access(file, os.R_OK):
        return True
    is_text = is_pointer or host.read_text(file, 2) == "#!"
    return is_text and names.mentions(host.read_text(file, _MOST_TEXT), name_of(version))
