"""What the verdict on a cache needs beyond its walk."""

import glob
import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.paths import join, name_of
from hygiene_tui.core.tools.ecosystem import Cache
from hygiene_tui.core.tools.installs import OLD_VERSION
from hygiene_tui.core.tools.node import PNPM_STORE
from hygiene_tui.kinds.caches import locate, pnpm, versions
from hygiene_tui.kinds.caches.locate import CacheFolder
from hygiene_tui.kinds.caches.policy import CacheFacts, Presence, limit_of
from hygiene_tui.kinds.caches.workspaces import workspace_of
from hygiene_tui.kinds.kind import ReadRequest
from hygiene_tui.system.places import STATE
from hygiene_tui.system.processes import locks
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.tally import BLOCK


def read_facts(cache: Cache, request: ReadRequest) -> CacheFacts | None:
    """Return None if the scan unit is not plainly this cache, or one of its children."""
    places, top = request.places, request.walked.tree.top
    folder = locate.read_folder(cache, request.walked.scan_unit.root.path, places)
    if not folder or (cache.children and top.path not in folder.children):
        return None
    tool = versions.tool_around(folder.path, places) if cache is OLD_VERSION else None
    if cache is OLD_VERSION and not (tool and versions.is_program(top.path, tool)):
        return None
    keeps_latest = cache.versions and cache.versions.keeps_latest
    by_tool = cache.command and not (cache is PNPM_STORE and pnpm.is_superseded(top.path, folder.names))
    program, stays, cloned = cache.command[0] if by_tool else "", 0, 0
    if cache is PNPM_STORE:
        records = pnpm.bytes_never_pruned(top.path)
        stays = records if by_tool else 0
        cloned = pnpm.bytes_cloned(top, top.size - top.linked - records, request.mounts.holding(top.path))
    staying = {name.rstrip("/") for name in folder.staying}
    stays += sum(_size(join(top.path, name)) for name in staying)
    # A name that has appeared since the roots were listed has no proof, and is saved although it stays.
    going = (join(top.path, name.rstrip("/")) for name in folder.names if name not in folder.staying)
    return CacheFacts(
        cache=cache,
        is_repository=".git/" in folder.strangers and not cache.children,
        staying=tuple(sorted(staying)),
        going=tuple(going) if staying else (),
        program=program,
        program_is_missing=bool(program) and not shutil.which(program),
        stays=stays,
        cloned=cloned,
        why_wanted=versions.why_wanted(top.path, folder.children, tool, request) if keeps_latest else "",
        lock=next(_live_locks(cache, top.path, places), ""),
        workspace=workspace_of(cache, top.path, places.home, request.mounts),
    )


def whole_or_in_parts(folders: list[CacheFolder], places: Places, config: Config) -> list[CacheFolder]:
    """Return each folder once: in parts if the workspace of one is gone, unless it may expire whole."""

    def is_split(folder: CacheFolder) -> bool:
        mounts, children = read_mounts(), folder.children
        written = _newest(join(child, name) for child in children for name in ("", "info.plist"))
        if config.cache_age is not None and time.time() - written >= limit_of(config, config.cache_age):
            return False
        found = (workspace_of(folder.cache, child, places.home, mounts) for child in children)
        return any(each and each.presence is Presence.GONE for each in found)

    split = {
        folder.path
        for folder in folders
        if folder.cache.part_of and folder.cache.workspace and is_split(folder)
    }
    return [folder for folder in folders if bool(folder.cache.part_of) == (folder.path in split)]


def _size(top: str) -> int:
    paths = (join(folder, name) for folder, folders, files in os.walk(top) for name in folders + files)
    blocks = 0
    for path in (top, *paths):
        with suppress(OSError):
            info = os.lstat(path)
            blocks += info.st_blocks if info.st_nlink == 1 or stat.S_ISDIR(info.st_mode) else 0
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
        yield from (join(state, name) for name in names if not locks.is_stale(join(state, name)))
