"""Tell from the folders around a file where it lies, and from its users how it is held."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

import psutil

from hygiene_tui.core.config.values import Config, Root, RootKind
from hygiene_tui.core.paths import matches_parts, parent, relative, upwards, within
from hygiene_tui.engine.scope import Scope, declared_roots
from hygiene_tui.system.classifier import LogPlace, log_place
from hygiene_tui.system.places import preset_roots
from hygiene_tui.system.processes.process_table import PROCESS_ERRORS


def is_in_bare_repository(path: str) -> bool:
    return any(
        all(os.path.lexists(f"{folder}/{name}") for name in ("HEAD", "objects", "refs"))
        for folder in upwards(parent(path))
    )


def log_place_of(path: str, scope: Scope) -> LogPlace:
    """Return the sort of place that the file lies in, as a purge would see it."""
    # By the default configuration: a preset that is turned off still knows a transcript.
    roots = (*preset_roots(scope.places, Config(), []), *declared_roots(scope))
    places = {log_place(root) for root in roots if root.kind is RootKind.LOGS and _takes_in(root, path)}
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
    return all(each & os.O_APPEND or not each & (os.O_WRONLY | os.O_RDWR) for each in flags)
