"""Tell from the folders around a file where it lies, and from its users how it is held."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import psutil

from hygiene_tui.core.config.values import Config
from hygiene_tui.core.objection import Code, Objection, keep
from hygiene_tui.core.paths import matches_parts, name_of, parent, relative, upwards, within
from hygiene_tui.core.roots import Root
from hygiene_tui.core.rules.folders import MODEL_FOLDER
from hygiene_tui.engine.scope import Scope, declared_roots
from hygiene_tui.system.classifier import LogPlace, log_place
from hygiene_tui.system.git.git_files import store_around
from hygiene_tui.system.places import preset_roots
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS


def is_model(folder: str) -> bool:
    """Whether it is one download in a cache like Hugging Face's, whose snapshots link to its blobs."""
    return bool(MODEL_FOLDER.fullmatch(name_of(folder))) and any(
        os.path.isdir(f"{folder}/{name}") for name in ("blobs", "snapshots")
    )


def model_around(path: str) -> str:
    """Return the model's folder that the path is or lies in, if there is one."""
    return next((folder for folder in upwards(path) if is_model(folder) and not os.path.islink(folder)), "")


def of_shared_blobs(path: str) -> Iterator[Objection]:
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


def is_mapped(path: str, pids: Iterable[int]) -> bool:
    """Return whether one of the processes maps the file. Only Linux says."""
    for pid in pids:
        with suppress(*PROCESS_ERRORS, AttributeError):
            if any(each.path == path for each in getattr(psutil.Process(pid), "memory_maps")()):  # noqa: B009
                return True
    return False


def all_append(path: str, pids: Iterable[int]) -> bool:
    """Return whether each of these writers is known to write at the end, wherever that is."""
    try:
        held = [each for pid in pids for each in psutil.Process(pid).open_files() if each.path == path]
    except PROCESS_ERRORS:
        return False
    flags = (getattr(each, "flags", os.O_WRONLY) for each in held)
    return all(flag & os.O_APPEND or not flag & (os.O_WRONLY | os.O_RDWR) for flag in flags)
