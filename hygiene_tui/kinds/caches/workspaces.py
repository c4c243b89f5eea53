"""The workspace that a build tool's folder names, and whether it is gone."""

import os
import re
from contextlib import suppress

from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.paths import PathSet, join, upwards, within
from hygiene_tui.core.tools.ecosystem import Cache
from hygiene_tui.kinds.caches.policy import Presence, Workspace
from hygiene_tui.system import host
from hygiene_tui.system.git.git_files import checkout_around
from hygiene_tui.system.path_aliases import PathResolver
from hygiene_tui.system.places import private_folders

# Where a mount point comes and goes with its disk.
_FOR_DISKS = re.compile(r"/|/(?:mnt|Volumes|net|home|Users)|/(?:run/)?media(?:/[^/]+)?")


def workspace_of(cache: Cache, folder: str, home: str, mounts: Mounts) -> Workspace | None:
    """Return the workspace that the folder names, if it names one."""
    path = _named(folder, *cache.workspace) if cache.workspace else ""
    return (
        Workspace(path, _presence(path, home, mounts)) if path.startswith("/") and "\0" not in path else None
    )


def _named(folder: str, file: str, key: str) -> str:
    content = host.read_bytes(join(folder, file))
    if not key:
        return os.fsdecode(content).removesuffix("\n")
    import plistlib

    with suppress(Exception):  # a damaged file raises whatever its parser does
        return str(plistlib.loads(content)[key])
    return ""


def _presence(path: str, home: str, mounts: Mounts) -> Presence:
    disk = PathResolver(PathSet(private_folders()), mounts)
    real = disk.real(path)
    if disk.is_closed(real):
        return Presence.UNKNOWN
    for nearest in upwards(real):
        try:
            os.lstat(nearest)
        except FileNotFoundError:
            continue
        except OSError:
            break
        if nearest == real:
            return Presence.THERE
        # An empty folder is what an unmounted disk leaves, unless it is in a project.
        is_in_project = not within(home, checkout_around(nearest) or home)
        if not _FOR_DISKS.fullmatch(nearest) and (disk.names(nearest) or is_in_project):
            return Presence.GONE
        break
    return Presence.UNKNOWN
