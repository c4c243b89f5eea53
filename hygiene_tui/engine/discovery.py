"""Find roots that nobody has declared: folders of code, throwaway folders, and the agent tools' own."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.paths import PathSet, join, parent, relative, within
from hygiene_tui.core.roots import Root, RootContents, RootKind, found_root
from hygiene_tui.core.rules import locations
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.engine.scope import Scope, declared_roots
from hygiene_tui.system import host
from hygiene_tui.system import places as folders
from hygiene_tui.system.path_aliases import PathResolver
from hygiene_tui.system.walk.recognise import listing

_NOT_FOR_CODE = ("Desktop", "Documents", "Downloads", "go", *(tool.home.path for tool in AGENTS.values()))
_MOST_CODE_FOLDERS = 8
_IN_NO_ROOT = "in no root, so it goes only if you mark it; `hygiene init` proposes roots"
_IN_TEMP = "in the shared temp folder, so it goes only if you mark it"


@dataclass(frozen=True, slots=True)
class Discovery:
    roots: tuple[Root, ...] = ()
    checkouts: tuple[str, ...] = ()  # main checkouts, in a root or not


def likely_roots(places: Places, mounts: PathSet) -> dict[str, RootKind]:
    """Return the roots that `hygiene init` proposes, by absolute path."""
    return _likely(places, folders.find_repositories(places.home, mounts))


def _likely(places: Places, in_home: Sequence[str]) -> dict[str, RootKind]:
    """Return the usual folders for tasks, and the folders in home that hold the most repositories."""
    home = places.home
    named = (join(top, name) for top in (home, places.cache) for name in locations.TASK_ROOTS)
    tops = Counter(relative(path, home).split("/")[0] for path in in_home)
    code = [join(home, name) for name, _ in tops.most_common() if _is_for_code(home, name)]
    code = code[:_MOST_CODE_FOLDERS]
    return dict.fromkeys(code, RootKind.REPOS) | dict.fromkeys(filter(os.path.isdir, named), RootKind.TASKS)


def _is_for_code(home: str, name: str) -> bool:
    """Whether the folder may be proposed as a `repos` root.

    A worktree or a scratch folder may not: less of it would be offered than without a root.
    """
    is_worktree = os.path.isfile(join(home, f"{name}/.git"))
    return not (is_worktree or name in _NOT_FOR_CODE or locations.is_throwaway(name))


def _folders_named(home: str, mounts: PathSet, fits: Callable[[str], bool]) -> list[str]:
    named = (join(home, name) for name in sorted(listing(home)) if fits(name))
    return [
        path
        for path in named
        if mounts.above(path) != path and os.path.isdir(path) and not os.path.lexists(f"{path}/.git")
    ]


def _checkouts_in_temp_children(places: Places, mounts: PathSet) -> Iterator[str]:
    """Yield our own checkouts one folder down, where `cd $(mktemp -d) && git clone` leaves them."""
    for path in folders.find_repositories(places.temp, mounts, levels=2, skip_leaves=True):
        with suppress(OSError):
            holder = parent(path)
            is_temp = parent(holder) == places.temp and not within(places.home, holder)
            if is_temp and os.lstat(holder).st_uid == os.lstat(path).st_uid == os.geteuid():
                yield path


def project_folders(checkouts: Iterable[str], scan_units: Iterable[ScanUnit]) -> list[str]:
    """Return the folders whose links, manifests and settings go into the index of references."""
    tasks = (
        unit.path for unit in scan_units if unit.root.behaviour.finds_references and not unit.top_level_only
    )
    return [*checkouts, *tasks]


def discover(scope: Scope, table: Mounts) -> Discovery:
    """Search the home folder, within bounds. Finds nothing under `--config` or ROOT arguments."""
    if not scope.discovers:
        return Discovery()
    places, declared, mounts = scope.places, declared_roots(scope), table.paths
    around_cwd = folders.repository_around(places.cwd)
    here = [around_cwd] if around_cwd else []
    if not scope.config.presets:
        return Discovery(
            tuple(_unclaimed(places, dict.fromkeys(here, RootKind.REPOS), declared)), tuple(here)
        )
    in_home = folders.find_repositories(places.home, mounts)
    code = (root.path for root in declared if root.behaviour.holds_repositories and root.path != places.home)
    resolver = PathResolver(PathSet(), table)  # a root that hangs is reported when it is listed
    reachable = (top for top in code if not resolver.is_hung(resolver.real(top)))
    in_roots = [path for top in reachable for path in folders.find_repositories(top, mounts)]
    repositories = list(dict.fromkeys([*here, *in_home, *in_roots]))
    wanted = _likely(places, in_home)
    for fits, kind in (
        (locations.is_throwaway, RootKind.TASKS),
        (locations.is_named_for_code, RootKind.REPOS),
    ):
        wanted |= dict.fromkeys(_folders_named(places.home, mounts, fits), kind)
    wanted |= {path: RootKind.REPOS for path in (*here, *in_home) if path not in wanted}
    roots = [*_unclaimed(places, wanted, declared), *folders.preset_roots(places, scope.config, repositories)]
    if not any(root.path == places.temp and not root.match for root in declared):
        nested = dict.fromkeys(_checkouts_in_temp_children(places, mounts), RootKind.REPOS)
        others = [root for root in (*declared, *roots) if root.path != places.temp]
        roots += _unclaimed(places, nested, others, _IN_TEMP)
        roots.append(found_root(places.temp, RootKind.TASKS, _IN_TEMP, RootContents.ANYTHING))
    roots += _folders_of_versions(scope, [*declared, *roots], table)
    return Discovery(tuple(roots), tuple(path for path in repositories if os.path.isdir(f"{path}/.git")))


def _folders_of_versions(scope: Scope, roots: Sequence[Root], mounts: Mounts) -> list[Root]:
    """Return none if the search hangs. It protects nothing, so that need not stop a purge."""
    from hygiene_tui.kinds.caches.versions import version_roots  # here, to keep start-up light

    found = version_roots(scope.places, roots, [*mounts.by_path, *scope.private])
    with suppress(OSError):
        return host.call_with_timeout(lambda: list(found), "versions")
    return []


def _unclaimed(
    places: Places, wanted: dict[str, RootKind], declared: Sequence[Root], reason: str = _IN_NO_ROOT
) -> Iterator[Root]:
    """Yield a root for each wanted folder that no other one already covers."""
    shared = folders.shared_folders(places)
    covered = PathSet(root.path for root in declared if not root.match)
    paths = PathSet(path for path in wanted if path not in shared)
    for path, kind in wanted.items():
        is_new = path not in shared and paths.is_outermost(path) and not covered.above(path)
        # A link would give the same files a second name.
        if is_new and os.path.realpath(path) == path:
            yield found_root(path, kind, reason)
