"""Search a checkout or a task for paths: its links, manifests, environments, hooks and agent settings."""

import os
import re
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.paths import join, name_of, parent, shallow_first, within
from hygiene_tui.core.rules.file_rules import BARE_REPOSITORY
from hygiene_tui.core.tools.agents import AGENT_DOT_FOLDERS, PROJECT_SETTINGS
from hygiene_tui.core.tools.node import NODE
from hygiene_tui.system import host
from hygiene_tui.system.references import parsing
from hygiene_tui.system.references.search import Search, is_manifest
from hygiene_tui.system.walk.surroundings import editable_installs

_DEPTH, _MOST_FOLDERS, _MOST_FOLDERS_CLOSELY, _SAMPLES = 2, 300, 1500, 8
_PASSED_OVER = re.compile(r"\.(?:git|hg|jj|svn|sl|next|hygiene-trash-.*)|target|__pycache__").fullmatch
_SETTINGS = (*PROJECT_SETTINGS, ".envrc")
# In the folders of the agent tools and editors.
_SETTINGS_OF_TOOLS = ("settings.json", "settings.local.json", "config.toml", "mcp.json", "hooks.json")
_TOOL_FOLDERS = (*AGENT_DOT_FOLDERS, ".vscode", ".cargo")
_PLUG_N_PLAY = (".pnp.cjs", ".pnp.js", ".pnp.data.json")
_PACKAGE_LOCATION = re.compile(r'packageLocation"?: ?(?:path\.resolve\(__dirname, )?"([^"]+?)/node_modules/')
_MOST_INCLUDES = 20
_PYTHON_LIBRARIES = ("lib/py*", "lib64/py*", "local/lib/py*", "local/lib64/py*")
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")


def search_project(search: Search, top: str, closely: bool) -> list[str]:
    """Search a folder two levels down, or `closely` at any depth. Return the checkouts that it leads to."""
    checkouts: list[str] = []
    for folder, depth, enter in shallow_first(top, _MOST_FOLDERS_CLOSELY if closely else _MOST_FOLDERS):
        entries = search.entries(folder)
        names = {entry.name for entry in entries}
        if ".git" in names or names >= BARE_REPOSITORY:
            if folder != top:
                checkouts.append(folder)
                continue
            checkouts += _search_repository(search, top, names)
            if ".git" not in names:
                break
        if "pyvenv.cfg" in names or "conda-meta" in names or ("lib" in names and "env" in name_of(folder)):
            search_environment(search, folder)
        for entry in entries:
            if entry.is_symlink():
                search.link(entry.path)
            if not entry.is_dir(follow_symlinks=False):
                _search_file(search, folder, entry.name)
            elif entry.name == "node_modules":
                search_packages(search, entry.path)
            elif entry.name in _TOOL_FOLDERS:
                search_tool_folder(search, entry.path, folder)
            elif _PASSED_OVER(entry.name) or "pyvenv.cfg" in names or entry.path == search.home:
                continue
            elif "env" in entry.name or closely or (depth < _DEPTH and entry.name[0] != "."):
                enter.append(entry.path)
    return checkouts


def search_environment(search: Search, folder: str) -> None:
    """Search a Python environment for editable installs, and for an interpreter or packages elsewhere."""
    search.link(f"{folder}/bin/python", among_packages=True)
    for packages in _package_folders(search, folder):
        entries = search.entries(packages)
        names = [entry.name for entry in entries]
        for link in editable_installs(packages, names):
            search.add(link)
        records = [entry.path for entry in entries if entry.name.endswith(".dist-info")]
        # Some build backends hide the project's path in a module of their own.
        if any("editable" in name for name in names):
            for record in records:
                file = f"{record}/direct_url.json"
                if project := parsing.editable_project(search.read(file)):
                    search.add(Link(file, project, among_packages=True))
        # An installer that links to its cache does so for every file.
        samples = [f"{record}/METADATA" for record in records]
        for path in (*samples, *(entry.path for entry in entries if entry.is_symlink())):
            search.link(path, among_packages=True)


def _package_folders(search: Search, prefix: str) -> set[str]:
    """Return the real paths, some of which may be absent."""
    libraries = (path for pattern in _PYTHON_LIBRARIES for path in search.matching(prefix, pattern))
    return {search.reach(join(library, name)) for library in libraries for name in _PACKAGE_FOLDERS} - {""}


def search_packages(search: Search, folder: str) -> None:
    """Search a `node_modules` for linked packages."""
    search_versions(search, folder)
    entries = search.entries(folder)
    scoped = [package for entry in entries if entry.name[0] == "@" for package in search.entries(entry.path)]
    packages = [entry for entry in (*entries, *scoped) if entry.name[0] not in ".@"]
    for package in packages:
        target = host.read_link(package.path) if package.is_symlink() else ""
        if target and not within(os.path.normpath(os.path.join(parent(package.path), target)), folder):
            search.link(package.path, runs=True, among_packages=True)
    # A manager that links to its store does so for every package, perhaps by way of a folder of its own.
    for package in packages[:_SAMPLES]:
        search.link(
            package.path if package.is_symlink() else f"{package.path}/package.json", among_packages=True
        )


def search_tool_folder(search: Search, folder: str, project: str) -> None:
    for entry in search.entries(folder):
        search.link(entry.path, runs=True)
        if entry.name in _SETTINGS_OF_TOOLS:
            search.file(entry.path, project)
        elif entry.name in ("skills", "hooks", "commands", "agents"):
            for inside in search.entries(entry.path):
                search.link(inside.path, runs=True)


def _search_file(search: Search, folder: str, name: str) -> None:
    if name in _SETTINGS:
        search.file(join(folder, name), folder)
    elif name in _PLUG_N_PLAY:
        path = join(folder, name)
        for holder in set(map(os.path.dirname, _PACKAGE_LOCATION.findall(search.read(path, 10**8)))):
            search.add(Link(path, os.path.join(folder, holder), among_packages=True))
    elif name in NODE.lockfiles:
        search_versions(search, join(folder, name))
    elif is_manifest(name) and not name.endswith(".lock"):  # a lockfile is big, and repeats its manifest
        _search_manifest(search, join(folder, name))


def _search_manifest(search: Search, path: str) -> None:
    # Only Node looks for a package's dependencies beside that package.
    folder, runs = parent(path), name_of(path) == "package.json"
    search.file(path, folder, runs=runs)
    for written in parsing.path_dependencies(search.read(path)):
        for name in {written, unquote(written)}:
            target = os.path.join(folder, search.home + name[1:] if name.startswith("~/") else name)
            if not search.is_in_dependencies(target):
                search.add(Link(path, target, is_dependency=True), runs)


def _search_repository(search: Search, top: str, names: Collection[str]) -> Iterator[str]:
    """Search its hooks and settings. Yield a repository's worktrees, or a worktree's repository."""
    store = dot_git = join(top, ".git") if ".git" in names else top
    if pointer := _pointer(search, dot_git, "gitdir: "):
        store = pointer
    # These settings go with their checkout, wherever git keeps them.
    search_git_config(search, f"{store}/config.worktree", top, source=dot_git)
    if common := _pointer(search, f"{store}/commondir"):
        yield common.removesuffix("/.git")
        borrowed = (folder for folder in search.dependencies(top) if not within(folder, top))
        search.links.update(Link(top, folder, while_worked_in=True) for folder in borrowed)
        return
    search_git_config(search, f"{store}/config", top)
    search_hooks(search, f"{store}/hooks", top)
    for record in search.matching(store, "worktrees/*/gitdir"):
        if worktrees_dot_git := _pointer(search, record):
            yield parent(worktrees_dot_git)


def _pointer(search: Search, file: str, prefix: str = "") -> str:
    """As `git_files.pointer`, which would wait for a hung mount."""
    target = search.read(file, 4096).removeprefix(prefix).rstrip("\r\n")
    return search.reach(os.path.join(parent(file), target)) if target else ""


def search_hooks(search: Search, folder: str, checkout: str) -> None:
    search.link(folder)
    for entry in search.entries(folder):
        if not entry.name.endswith(".sample"):
            search.link(entry.path)
            search.file(entry.path, checkout)


def search_git_config(search: Search, file: str, checkout: str, source: str = "") -> None:
    """Search the file, those that it includes, and the hooks that they name. Git runs in `checkout`."""
    source, files = source or file, [file]
    for config_file in files:  # which grows as includes are found
        for name, value in parsing.git_settings(search.read(config_file)):
            search.text(source, value, checkout)
            path = search.home + value[1:] if value.startswith("~/") else value
            if name == "hookspath":
                hooks = os.path.join(checkout, path)
                search_hooks(search, hooks, checkout)
                for hook in search.entries(hooks):
                    search.add(Link(source, hook.path, is_mention=True))
            elif name == "path" and len(files) < _MOST_INCLUDES:
                files.append(os.path.join(parent(config_file), path))
                search.add(Link(source, files[-1], is_mention=True))


def search_versions(search: Search, path: str) -> None:
    """Search a `node_modules` or a Node lockfile. Nothing is read unless some version is on the disk."""
    for versions, folders in search.versions.items():
        files = [path] if name_of(path) in NODE.lockfiles else []
        if name_of(path) == "node_modules":
            holders = [path, f"{path}/.pnpm/node_modules"]
            if parent(path).endswith("/lib"):  # each global package has its own
                holders += search.matching(path, "*/node_modules") + search.matching(
                    path, "@*/*/node_modules"
                )
            files = [
                join(holder, f"{versions.package}/{name}") for holder in holders for name in versions.files
            ]
        for file in files:
            named = set(re.findall(versions.pattern, search.read(file, 10**8)))
            for folder in folders:
                if name_of(folder).rpartition("-")[2] in named:
                    search.add(Link(file, folder, is_dependency=True))
