"""Read what surrounds a path: the model, install or place for logs that it lies in, and the links to it."""

import os
import re
from collections.abc import Callable, Iterator

from hygiene_tui.core.config.values import Config
from hygiene_tui.core.objection import Code, Objection, keep
from hygiene_tui.core.paths import join, matches_parts, name_of, parent, rebased, relative, upwards, within
from hygiene_tui.core.roots import Root
from hygiene_tui.core.rules.file_rules import MODEL_FOLDER
from hygiene_tui.engine.scope import Scope, declared_roots
from hygiene_tui.system.classifier import LogPlace, log_place
from hygiene_tui.system.git.git_files import store_around
from hygiene_tui.system.host import read_link
from hygiene_tui.system.path_aliases import real_unless_hung
from hygiene_tui.system.places import preset_roots
from hygiene_tui.system.volumes import read_mounts

_MOST_HOPS = 40  # links in a row, as the kernel allows


def is_model(folder: str) -> bool:
    """Whether it is one download in a cache like Hugging Face's, whose snapshots link to its blobs."""
    return bool(MODEL_FOLDER.fullmatch(name_of(folder))) and any(
        os.path.isdir(f"{folder}/{name}") for name in ("blobs", "snapshots")
    )


def model_around(path: str) -> str:
    """Return the model's folder that the path is or lies in, if there is one."""
    return next((folder for folder in upwards(path) if is_model(folder) and not os.path.islink(folder)), "")


def objections_to_shared_blobs(path: str) -> Iterator[Objection]:
    """Object to a path among the blobs that several models of such a cache link to. Raises OSError."""
    for cache in (parent(folder) for folder in upwards(path) if name_of(folder) == "blobs"):
        if any(is_model(f"{cache}/{name}") for name in os.listdir(cache)):
            yield keep(Code.LINKED_TO, f"the models in {cache} link to these blobs; delete that whole cache")


def install_around(path: str) -> str:
    """Return the outermost environment or `node_modules` that the path lies in, if there is one."""
    installs = [
        folder
        for folder in upwards(parent(path))
        if name_of(folder) in ("node_modules", "site-packages")
        or any(os.path.lexists(f"{folder}/{name}") for name in ("pyvenv.cfg", "conda-meta"))
    ]
    return installs[-1] if installs else ""


def is_in_bare_repository(path: str) -> bool:
    return bool(store_around(parent(path)))


def log_place_of(path: str, scope: Scope) -> LogPlace:
    """Return the sort of place that the file lies in, as a purge would see it."""
    # By the default configuration: a preset that is turned off still knows a transcript.
    roots = (*preset_roots(scope.places, Config(), []), *declared_roots(scope))
    places = {log_place(root) for root in roots if root.behaviour.holds_logs and _takes_in(root, path)}
    if re.search(r"/tasks/[^/]+\.output$", path):  # of an agent's background command
        places.add(LogPlace.DEBUG_LOGS)
    return max(places, default=LogPlace.ELSEWHERE)


def _takes_in(root: Root, path: str) -> bool:
    return within(path, root.path) and matches_parts(relative(path, root.path), root.pattern or "**")


def links_into(path: str) -> dict[str, list[str]]:
    """Return the links beside the path that lead to it or into it, each with what it needs there."""
    folder, real = parent(path), real_unless_hung(read_mounts())
    with os.scandir(folder) as entries:
        links = sorted(entry.path for entry in entries if entry.is_symlink())
    needs = {link: [hop for hop in link_route(link, folder, real) if within(hop, path)] for link in links}
    return {link: needed for link, needed in needs.items() if needed}


def link_route(link: str, folder: str, real: Callable[[str], str]) -> Iterator[str]:
    """Yield the links in the folder that this one leads through, and then where it ends or leaves."""
    path = link
    for _ in range(_MOST_HOPS):
        inside = [above for above in upwards(path) if within(above, folder)]
        hop = next(filter(os.path.islink, reversed(inside)), None)
        if hop is None:
            break
        yield hop
        target = os.path.normpath(os.path.join(parent(hop), read_link(hop)))
        if not within(target, folder):  # it may come back in by another name for the folder
            target = join(real(parent(target)), name_of(target))
        path = rebased(path, hop, target)
    yield path
