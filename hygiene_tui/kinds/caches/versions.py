"""Find old versions of programs that an updater left side by side, and say which are still wanted.

No catalogue lists these. They are recognised by names such as `1.0.5` or `tool-1.2.3` in a tool's folder.
"""

import json
import os
import re
import stat
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse, islice, takewhile
from typing import NamedTuple

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.paths import join, name_of, parent, shallow_first, upwards
from hygiene_tui.core.roots import Root
from hygiene_tui.core.rules import locations
from hygiene_tui.core.tools.agents import AGENTS, Home
from hygiene_tui.core.tools.installs import OLD_VERSION
from hygiene_tui.core.tools.node import MANIFEST
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.kinds.caches.locate import TRASH_PREFIX, unfinished_removals_root
from hygiene_tui.kinds.kind import ReadRequest
from hygiene_tui.system import host
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.places import cache_root, possible_places
from hygiene_tui.system.walk.recognise import listing

_DATA = Home(".local/share", moved_by="XDG_DATA_HOME")
_NO_TOOLS = (".cache", ".config", ".local", ".ssh", ".gnupg")
# The search runs in every scan, so it is bounded: in listings, in depth, and in the size of each listing.
_MOST_TOOLS = 200
_LISTINGS_OF_AN_AGENT = 100
_LISTINGS_OF_A_TOOL = 20
_DEPTH = 4
_MOST_NAMES = 500
_MOST_FOLDERS = 40
_POINTER_LEVELS = 4
_MOST_TEXT = 100_000

_VERSION = re.compile(r"(?P<program>.*?[-_@]|)v?(?P<number>\d{1,9}(?:\.\d{1,9})+)(?P<rest>[-+_.].+)?")
_BUILD = re.compile(r"(?<![^-+_.])(?:(alpha|beta|rc|)(\d{1,9})|(?=[a-f]*\d)[0-9a-f]{7,})(?![^-+_.])")
_FIRST_YEAR = 1990

# Projects pin these, so each version is meant to be there.
_PINNED = (
    r"node(?:js)?|deno|bun|npm|pnpm|yarn|corepack|python|ruby|perl|php|go|java|jdks?|julia|dotnet|swift|zig"
    r"|rust|lua|erlang|elixir|dart|flutter|gradle|maven|bazel|terraform|electron|ghc|cuda"
)
_MANAGERS = (
    r"\w*(?:env|vm)|fnm|asdf|mise|volta|sdkman|proto|(?:rust|ghc|julia)up|\w*conda\d?|toolchains|sdks?"
)
_STORES = r"node_modules|site-packages|registry|repository|store|gems|trash"
_KEPT_ON_PURPOSE = r".*(?:backup|snapshot|archive).*|data(?:sets?)?|models?|projects?|workspaces?|memory"
_KEEPS_EVERY_VERSION = re.compile("|".join((_PINNED, _MANAGERS, _STORES, _KEPT_ON_PURPOSE)))
_OF_OTHERS = (locations.PROGRAM_FOLDERS | locations.SOURCE_FOLDERS) - {"versions", "pkg", "lib"}

_POINTER = re.compile(
    r"(?:.*[-_.])?(?:current|latest|active|default|stable|pinned|version|channel|install(?:ed)?"
    r"|config|settings|manifest)(?:[-_.].*)?",
    re.IGNORECASE,
)


class Version(NamedTuple):
    family: tuple[str, str]  # the rest of its name: the program, and the platform or channel
    order: tuple[int, ...]
    number: str

    @property
    def program(self) -> str:
        """What its name has before the number, less the separator. It may be empty."""
        return self.family[0][:-1]

    @property
    def may_be_a_date(self) -> bool:
        return self.order[0] >= _FIRST_YEAR


@dataclass(frozen=True, slots=True)
class ToolFolder:
    """Where one tool keeps its things."""

    path: str
    names: tuple[str, ...]  # of the tool
    is_agent_home: bool = False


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
    agents = {tool.path: tool for tool in _agent_folders(places)}
    bases = (*_bases(places), places.home)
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
    version = _version_in(name_of(path))
    if not version or os.path.islink(path) or _is_a_checkout(path):
        return False
    if _keeps_every_version(version.program):
        return False
    programs = filterfalse(_is_script, _programs_in(path, version.number))
    if tool.is_agent_home and not version.may_be_a_date:
        return any(programs)
    # A lone file, such as `versions/1.0.5`, has no name but that of the tool's folder.
    if not version.family[0] and _is_executable(path):
        return not version.may_be_a_date
    return any(_is_named_after(own, program) for program in programs for own in tool.names)


def why_wanted(path: str, siblings: Sequence[str], tool: ToolFolder | None, request: ReadRequest) -> str:
    """Return why the version stays, or nothing. With a `tool`, only its programs count as `siblings`."""

    def first_whole(ranked: Iterable[str]) -> str:
        """An update that failed leaves an empty or a partial one."""
        whole = (other for other in ranked if (is_program(other, tool) if tool else not _is_empty(other)))
        return next(whole, path)

    version, mounts = _version_in(name_of(path)), request.mounts.by_path
    orders = {}  # of the siblings in its family. Those with no number, such as hashes, are one family
    for sibling in siblings:
        parsed = _version_in(name_of(sibling))
        if sibling in mounts:
            continue
        if version and parsed and parsed.family == version.family:
            orders[sibling] = parsed.order
        elif not version and not parsed:
            orders[sibling] = ()

    by_time = sorted(orders, key=lambda other: (_mtime(other), orders[other], other), reverse=True)
    if path == first_whole(by_time):
        return "the version that was installed last"
    newest = first_whole(sorted(orders, key=lambda other: orders[other], reverse=True))
    if version and version.order >= orders[newest]:
        return "the newest version"
    for file in _possible_pointers(path, request.places):
        if file not in mounts and _points_to(file, path):
            return f"{file} may name this version"
    return ""


def _agent_folders(places: Places) -> list[ToolFolder]:
    return [
        ToolFolder(
            real_path(tool.home.find(places.home, places.env)),
            names=(tool.key, *tool.programs[:1]),
            is_agent_home=True,
        )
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
    most = _LISTINGS_OF_AN_AGENT if tool.is_agent_home else _LISTINGS_OF_A_TOOL
    for folder, depth, enter in shallow_first(tool.path, most):
        entries = [entry for entry in _entries(folder, _MOST_NAMES) if entry.path not in skipped]
        if any(entry.name in locations.VCS_STORES for entry in entries):
            continue
        if any(entry.name.startswith(TRASH_PREFIX) for entry in entries):
            yield unfinished_removals_root(folder)
        versions = {entry.path: found for entry in entries if (found := _version_in(entry.name))}
        count = Counter(version.family for version in versions.values())
        if any(count[version.family] > 1 and is_program(path, tool) for path, version in versions.items()):
            yield cache_root(OLD_VERSION, folder)
        inner = [entry for entry in entries if entry.name[0] != "." and _may_hold_versions(entry)]
        if depth < _DEPTH and (len(inner) <= _MOST_FOLDERS or not depth):
            enter += (entry.path for entry in inner if entry.path not in versions)


def _entries(folder: str, most: int | None) -> list[os.DirEntry[str]]:
    """Return what is in one of this user's folders; nothing if that is more than `most`."""
    with suppress(OSError), os.scandir(folder) as listed:
        entries = list(islice(listed, most))
        if len(entries) != most and os.lstat(folder).st_uid == os.geteuid():
            return sorted(entries, key=lambda entry: entry.name)
    return []


def _may_hold_versions(entry: os.DirEntry[str]) -> bool:
    return (
        entry.is_dir(follow_symlinks=False)
        and not _keeps_every_version(entry.name)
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


def _possible_pointers(path: str, places: Places) -> Iterator[str]:
    """Yield what lies beside the version and in the tool's folders above it, and the tool's commands."""
    shared = {*_bases(places), *upwards(places.home)}
    folders = list(
        islice(takewhile(lambda folder: folder not in shared, upwards(parent(path))), _POINTER_LEVELS)
    )
    for folder in (*folders, *(join(folder, "bin") for folder in folders)):
        yield from (join(folder, name) for name in sorted(listing(folder)) if not _version_in(name))
    if not folders:
        return
    for commands in (join(places.home, "bin"), join(places.home, ".local/bin")):
        own = (name for name in listing(commands) if _is_named_after(name_of(folders[-1]), name))
        yield from (join(commands, name) for name in sorted(own))


def _points_to(file: str, version: str) -> bool:
    """Whether it is a link, a pointer or a launcher that names the version, or one that cannot be read."""
    if target := host.read_link(file):
        return name_of(version) in target.split("/")
    is_pointer = _may_be_a_pointer(name_of(file)) and os.path.isfile(file)
    if not (is_pointer or _is_executable(file)):
        return False
    if not os.access(file, os.R_OK):
        return True
    is_text = is_pointer or host.read_text(file, 2) == "#!"
    return is_text and _mentions(host.read_text(file, _MOST_TEXT), name_of(version))


# What a name says


def _version_in(name: str) -> Version | None:
    """Read a name such as `1.0.5`, `v2.3.1` or `tool-1.2.3-linux-x64`. A lone number is no version."""
    if name.startswith(".") or not (found := _VERSION.fullmatch(name)):
        return None
    rest = found["rest"] or ""
    builds = [number for _, number in _BUILD.findall(rest) if number and len(number) < 7]
    order = tuple(map(int, (*found["number"].split("."), *builds)))
    channel = _BUILD.sub(r"\1", rest).strip("-+_.")
    return Version((found["program"], channel), order, found["number"])


def _keeps_every_version(folder: str) -> bool:
    """Whether the name is that of a version manager, a package store, plugins, documents or backups."""
    name = folder.lstrip(".").lower()
    return name in _OF_OTHERS or bool(_KEEPS_EVERY_VERSION.fullmatch(name))


def _is_named_after(tool: str, name: str) -> bool:
    """Whether a program or a package, such as `acme-1.2` or `@corp/acme-cli`, has the tool's name."""
    stem = re.sub(r"-(?:cli|code|agent|app|server)$", "", tool.lstrip(".").lower())
    return bool(re.search(rf"(?:^@?|/){re.escape(stem)}(?:$|[-_/@]|\.(?:exe|appimage)$)", name.lower()))


def _is_script(name: str) -> bool:
    """Whether a person may have written it, and numbered it by hand."""
    return name.endswith((".sh", ".bash", ".zsh", ".py", ".rb", ".pl", ".js", ".mjs", ".ts"))


def _may_be_a_pointer(name: str) -> bool:
    """Whether a file of that name may say which version is in use."""
    return bool(_POINTER.fullmatch(name))


def _mentions(text: str, name: str) -> bool:
    """Whether the text has the version of that name. `1.0.5` is not in `1.0.51`."""
    version = _version_in(name)
    return bool(
        re.search(rf"(?<!\d)(?<!\d\.){re.escape(version.number if version else name)}(?!\.?\d)", text)
    )
