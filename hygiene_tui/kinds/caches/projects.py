"""Find a project that runs from a cache. The walk sees links only in roots, and a recheck not even there."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from hygiene_tui.core.config.values import RootKind
from hygiene_tui.core.paths import join, within
from hygiene_tui.kinds.caches.catalogue import Dependents
from hygiene_tui.kinds.kind import ReadRequest
from hygiene_tui.system.git import git_files
from hygiene_tui.system.host import read_text
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.places import private_folders, shared_folders
from hygiene_tui.system.walk.recognise import listing

_DEPTH, _MOST_FOLDERS, _MOST_PACKAGES = 2, 300, 8
_PNP_FILES = (".pnp.cjs", ".pnp.js", ".pnp.data.json")
_PACKAGE_LOCATION = re.compile(r'packageLocation"?: ?(?:path\.resolve\(__dirname, )?"([^"]+?)/node_modules/')
_NOT_PROJECTS = ("node_modules", "target", "__pycache__")


def dependent_of(cache: str, dependents: Dependents, request: ReadRequest) -> str:
    """Return a file that needs the folder `cache`, or nothing. The search is shallow and bounded."""
    if dependents is Dependents.NONE:
        return ""
    find = _links_into if dependents is Dependents.LINKS else _loaders_from
    tops = _near(request)
    # A scan's walk has seen the links in the roots and worktrees.
    if request.only or dependents is Dependents.PLUG_N_PLAY:
        tops += _tasks_and_worktrees(request)
    for top in dict.fromkeys(tops):
        for folder, names in _folders(top, request):
            if not within(folder, cache) and (file := next(find(cache, folder, names), "")):
                return file
    return ""


def _near(request: ReadRequest) -> list[str]:
    places = request.places
    data = places.env.get("XDG_DATA_HOME") or join(places.home, ".local/share")
    return [*request.checkouts, places.cwd, places.env.get("UV_TOOL_DIR") or join(data, "uv/tools")]


def _tasks_and_worktrees(request: ReadRequest) -> Iterator[str]:
    """Undeclared tasks lie in the temp folder, or in a folder directly in the home."""
    places, shared = request.places, shared_folders(request.places)
    in_home = {join(places.home, name) for name in listing(places.home) if name[0] != "."}
    yield places.temp
    yield from sorted(in_home.difference(private_folders(), request.mounts.by_path))
    for root in request.config.roots:
        if root.kind is not RootKind.LOGS and root.path not in shared:
            yield root.path
            yield from (join(root.path, name) for name in listing(real_path(root.path)))
    for checkout in request.checkouts:
        yield from git_files.registered_worktrees(git_files.git_dirs(checkout)[1])


def _folders(top: str, request: ReadRequest) -> Iterator[tuple[str, set[str]]]:
    """Yield the top and the folders just below it, each with the names in it."""
    waiting = [(top, 0)]
    for folder, depth in islice(waiting, _MOST_FOLDERS):
        with suppress(OSError), os.scandir(folder) as found:
            entries = list(found)
            names = {each.name for each in entries}
            yield folder, names
            if depth < _DEPTH and "pyvenv.cfg" not in names and folder != request.places.home:
                waiting += (
                    (each.path, depth + 1)
                    for each in entries
                    if each.is_dir(follow_symlinks=False) and each.path not in request.mounts.by_path
                    if each.name.startswith(".venv")
                    or (each.name[0] != "." and each.name not in _NOT_PROJECTS)
                )


def _links_into(cache: str, folder: str, names: set[str]) -> Iterator[str]:
    samples = [".venv"] if ".venv" in names else []
    if "pyvenv.cfg" in names:
        samples += glob.iglob("lib/*/site-packages/*.dist-info/METADATA", root_dir=folder)
    if "node_modules" in names:
        for pattern in ("node_modules/[!@]*", "node_modules/@*/*"):
            packages = islice(glob.iglob(pattern, root_dir=folder), _MOST_PACKAGES)
            samples += (path for each in packages for path in (each, f"{each}/package.json"))
    paths = (join(folder, sample) for sample in samples)
    return (path for path in paths if os.path.islink(path) and within(real_path(path), cache))


def _loaders_from(cache: str, folder: str, names: set[str]) -> Iterator[str]:
    """Yarn writes each package's path relative to the project, and perhaps through a link."""
    for name in names.intersection(_PNP_FILES):
        packages = _PACKAGE_LOCATION.findall(read_text(join(folder, name), 10**8))
        holders = {os.path.dirname(package) for package in packages}
        if any(within(os.path.realpath(os.path.join(folder, holder)), cache) for holder in holders):
            yield join(folder, name)
