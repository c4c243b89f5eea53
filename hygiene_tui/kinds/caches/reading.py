"""Read what the verdict on a cache needs beyond its walk.

That is the tool that cleans it, the bytes that would stay, its locks, and the workspace that it is for.
"""

import glob
import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts.mounts import Mount, Mounts
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.paths import PathSet, join, name_of, upwards, within
from hygiene_tui.core.tools.ecosystem import Cache
from hygiene_tui.core.tools.installs import OLD_VERSION
from hygiene_tui.core.tools.node import PNPM_STORE
from hygiene_tui.core.units import BLOCK
from hygiene_tui.kinds.caches import locate, versions
from hygiene_tui.kinds.caches.locate import CacheFolder
from hygiene_tui.kinds.caches.policy import CacheFacts, Presence, Workspace
from hygiene_tui.kinds.kind import ReadRequest
from hygiene_tui.system import extents, host
from hygiene_tui.system.git.git_files import checkout_around
from hygiene_tui.system.path_aliases import PathResolver
from hygiene_tui.system.places import STATE, private_folders
from hygiene_tui.system.processes import in_use
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.recognise import listing
from hygiene_tui.system.walk.workers import Workers

_CLONING_FILESYSTEMS = ("apfs", "btrfs", "xfs", "bcachefs", "zfs")
_MOST_FILES_ASKED = 20_000
# Where a mount point comes and goes with its disk.
_MOUNT_PLACES = re.compile(r"/|/(?:mnt|Volumes|net|home|Users)|/(?:run/)?media(?:/[^/]+)?")


def read_facts(cache: Cache, request: ReadRequest) -> CacheFacts | None:
    """Return None if the scan unit is not plainly this cache, or one of its children."""
    places, top = request.places, request.walked.tree.top
    folder = locate.read_folder(cache, request.walked.scan_unit.root.path, places)
    if not folder or (cache.children and top.path not in folder.children):
        return None
    tool = None
    if cache is OLD_VERSION:
        tool = versions.tool_around(folder.path, places)
        if not tool or not versions.is_program(top.path, tool):
            return None
    why_wanted = ""
    if cache.versions and cache.versions.keeps_latest:
        why_wanted = versions.why_wanted(top.path, folder.children, tool, request)

    program = cache.command[0] if cache.command else ""
    stays = cloned = 0
    if cache is PNPM_STORE:
        never_pruned = _bytes_never_pruned(top.path)
        packages = top.size - top.linked - never_pruned
        cloned = _bytes_cloned(top, packages, request.mounts.holding(top.path))
        if _is_superseded(top.path, folder.names):
            program = ""
        else:
            stays = never_pruned

    staying = sorted(name.rstrip("/") for name in folder.staying)
    stays += sum(_size(join(top.path, name)) for name in staying)
    # A name that has appeared since the roots were listed has no proof, and is saved although it stays.
    going = (join(top.path, name.rstrip("/")) for name in folder.names if name not in folder.staying)
    return CacheFacts(
        cache=cache,
        is_repository=".git/" in folder.foreign and not cache.children,
        staying=tuple(staying),
        going=tuple(going) if staying else (),
        program=program,
        program_is_missing=bool(program) and not shutil.which(program),
        stays=stays,
        cloned=cloned,
        why_wanted=why_wanted,
        lock=next(_live_locks(cache, top.path, places), ""),
        workspace=_workspace_of(cache, top.path, places.home, request.mounts),
    )


def whole_or_in_parts(folders: list[CacheFolder], places: Places, limit: float | None) -> list[CacheFolder]:
    """Return each folder once: in parts if the workspace of one is gone, unless it may expire whole.

    Xcode's DerivedData is in the catalogue both ways. `limit` is the age at which caches expire.
    """

    def is_split(folder: CacheFolder) -> bool:
        mounts, children = read_mounts(), folder.children
        written = _newest(join(child, name) for child in children for name in ("", "info.plist"))
        if limit is not None and time.time() - written >= limit:
            return False
        workspaces = (_workspace_of(folder.cache, child, places.home, mounts) for child in children)
        return any(workspace and workspace.presence is Presence.GONE for workspace in workspaces)

    parts = [folder for folder in folders if folder.cache.part_of]
    split = {folder.path for folder in parts if folder.cache.workspace and is_split(folder)}

    def is_used(folder: CacheFolder) -> bool:
        return folder.path in split if folder.cache.part_of else folder.path not in split

    return list(filter(is_used, folders))


def _size(top: str) -> int:
    """Return the bytes in a file or a folder, less those of files with a hard link."""
    paths = (join(folder, name) for folder, folders, files in os.walk(top) for name in folders + files)
    blocks = 0
    for path in (top, *paths):
        with suppress(OSError):
            info = os.lstat(path)
            if info.st_nlink == 1 or stat.S_ISDIR(info.st_mode):
                blocks += info.st_blocks
    return blocks * BLOCK


def _newest(paths: Iterable[str]) -> float:
    times = [0.0]
    for path in paths:
        with suppress(OSError):
            times.append(os.lstat(path).st_mtime)
    return max(times)


def _live_locks(cache: Cache, path: str, places: Places) -> Iterator[str]:
    if cache.versions and cache.versions.locks:
        state = STATE.find(places.home, places.env)
        names = glob.glob(cache.versions.locks.format(version=name_of(path)), root_dir=state)
        yield from (join(state, name) for name in names if not in_use.is_stale_lock(join(state, name)))


# What `pnpm store prune` frees


def _is_superseded(store: str, siblings: Sequence[str]) -> bool:
    """Whether a newer pnpm has begun a store beside it. That pnpm would prune nothing here.

    One with `links` never counts: a project that we cannot see may run from it.
    """
    stores = [name[:-1] for name in siblings if name[1:-1].isdecimal()]  # such as `v10/`
    if not stores or listing(join(store, "links")):
        return False
    return name_of(store) != max(stores, key=lambda name: int(name[1:]))


def _bytes_never_pruned(store: str) -> int:
    """Return the size of a pnpm store's folders, index and `links`, which `pnpm store prune` may keep."""
    blocks: dict[int, int] = {}
    packages = join(store, "files")
    for folder, folders, files in os.walk(store):
        for name in (".", *folders, *files):
            with suppress(OSError):
                info = os.lstat(join(folder, name))
                blocks[info.st_ino] = info.st_blocks
        if folder == packages:
            folders.clear()
    return sum(blocks.values()) * BLOCK


def _bytes_cloned(store: MeasuredPath, packages: int, mount: Mount) -> int:
    """Return how many of the bytes of its `packages` a project may hold as clones, so that they stay.

    A clone leaves no link count to go by. What the disk will not tell counts as cloned. A big store is
    judged by some of its folders, over which their hashes spread the files evenly.
    """
    top = join(store.path, "files")
    if mount.fstype not in _CLONING_FILESYSTEMS or not (names := sorted(listing(top))):
        return 0
    sample = [join(top, name) for name in names[:: 1 + store.files // _MOST_FILES_ASKED]]
    try:
        with closing(Workers(inline_seconds=1)) as workers:
            freed = extents.measure(sample, mount, workers, None).low
    except OSError:
        return packages
    return max(0, packages - freed * len(names) // len(sample))


# The workspace that a build tool's folder names


def _workspace_of(cache: Cache, folder: str, home: str, mounts: Mounts) -> Workspace | None:
    """Return the workspace that the folder names, if it names one, and whether that is gone."""
    path = _named_workspace(folder, *cache.workspace) if cache.workspace else ""
    if not path.startswith("/") or "\0" in path:
        return None
    return Workspace(path, _presence(path, home, mounts))


def _named_workspace(folder: str, file: str, key: str) -> str:
    content = host.read_bytes(join(folder, file))
    if not key:
        return os.fsdecode(content).removesuffix("\n")
    import plistlib

    with suppress(Exception):  # a damaged file raises whatever its parser does
        return str(plistlib.loads(content)[key])
    return ""


def _presence(path: str, home: str, mounts: Mounts) -> Presence:
    resolver = PathResolver(PathSet(private_folders()), mounts)
    real = resolver.real(path)
    if resolver.is_closed(real):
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
        if not _MOUNT_PLACES.fullmatch(nearest) and (resolver.names(nearest) or is_in_project):
            return Presence.GONE
        break
    return Presence.UNKNOWN
