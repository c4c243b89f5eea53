"""Measure one short slice of a walk. It follows no link, enters no mount, and holds one descriptor at a time.

A walk runs in short slices, so that helpers can share one huge task and a hung mount loses only one slice.
This module only measures. In a root, it shows each folder to an `Inspector`, which says what it is.
"""

from __future__ import annotations

import os
import re
import resource
import stat
import time
from array import array
from collections.abc import Sequence
from heapq import nlargest
from itertools import chain
from typing import TYPE_CHECKING

from hygiene_tui.core.facts.walk import Hazard, RecentFile, identity_of
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.rules import locations
from hygiene_tui.core.sizes import Node, folded
from hygiene_tui.core.units import BLOCK
from hygiene_tui.system.descriptors import inode_and_birth, open_folder
from hygiene_tui.system.walk.request import NodeOptions, WalkRequest
from hygiene_tui.system.walk.totals import (
    RECENT_FOLDERS,
    UNREAD_TOP,
    HardLink,
    PendingFolder,
    Position,
    WalkTotals,
    Zone,
)

if TYPE_CHECKING:
    from hygiene_tui.system.proof.prover import Entry
    from hygiene_tui.system.walk.inspector import Inspector

SLICE = 0.06  # seconds
CHUNK = 4000  # names; a huge flat folder is shared between slices

# Git writes these when it only reads, as an editor has it do all day. Work also writes objects or refs.
_is_written_by_reading = re.compile(r"index(?:\.lock)?|sharedindex\.[0-9a-f]+|FETCH_HEAD").fullmatch


def walk_slice(
    request: WalkRequest, stack: list[PendingFolder] | None, floor: int
) -> tuple[WalkTotals, list[PendingFolder]]:
    """Start at the top, or go on with `stack`. Returns what was found, and what is left.

    `floor` is the size from which a file or folder is a node of its own.
    """
    seconds = SLICE
    if request.inspection and request.inspection.proving.top_rule:
        seconds *= 4  # each helper that takes a part of a dependency folder must read its records again
    deadline, cpu_before = time.monotonic() + seconds, time.thread_time()
    before = resource.getrusage(resource.RUSAGE_SELF)
    walk = _Slice(request, stack or [], floor)
    if stack is None:
        walk.start()
    while walk.stack:
        walk.visit(*walk.stack.pop())
        if time.monotonic() > deadline:
            break
    found = walk.finish()
    after = resource.getrusage(resource.RUSAGE_SELF)
    found.seconds = time.thread_time() - cpu_before
    found.disk_waits = min(after.ru_nvcsw - before.ru_nvcsw, after.ru_inblock - before.ru_inblock)
    return found, walk.stack


class _Slice:
    def __init__(self, request: WalkRequest, stack: list[PendingFolder], floor: int) -> None:
        self.request, self.stack, self.floor, self.found = request, stack, floor, WalkTotals()
        self.inspector: Inspector | None = None
        if request.inspection:
            from hygiene_tui.system.walk import inspector  # a hook measures too, and must start quickly

            self.inspector = inspector.Inspector(request, request.inspection, stack, self.found)
        self.parents_of_closed = {parent(path) for path in (*request.mounts, *request.closed)}
        self.uid = os.geteuid()

    def start(self) -> None:
        top, found = self.request.top, self.found
        try:
            info = os.lstat(top)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError:
            found.top = UNREAD_TOP
            found.of(top).hazards[Hazard.UNREADABLE] = top
            return
        is_folder = stat.S_ISDIR(info.st_mode)
        found.top = (identity_of(info), is_folder)
        position = self.inspector.start(is_folder) if self.inspector else Position(top, Zone.PERSONAL, None)
        if is_folder:
            self.stack.append(PendingFolder(top, info, position))
            return
        self.visit(parent(top), info, position, [name_of(top)])
        if self.request.nodes:
            found.nodes = {top: _file_node(info, self.request.nodes)}

    def visit(self, path: str, info: os.stat_result, position: Position, names: list[str] | None) -> None:
        """Read the `names` in the folder. If they are None, first list it and count the folder itself."""
        fd = -1
        try:
            fd = open_folder(path)
            if names is None:
                names = os.listdir(fd)
                if self.request.name_pattern:
                    names = list(filter(re.compile(self.request.name_pattern).match, names))
                position, names = self._enter(path, info, position, names)
                if not names:
                    return
            while len(names) > CHUNK:
                self.stack.append(PendingFolder(path, info, position, names[-CHUNK:]))
                del names[-CHUNK:]
            self._read(fd, path, info, position, names)
        except FileNotFoundError:
            pass
        except OSError:
            if names is None:
                position, _ = self._enter(path, info, position, [])
            self.found.of(position.owner).hazards.setdefault(Hazard.UNREADABLE, path)
            self.found.unreadable += 1
        finally:
            if fd >= 0:
                os.close(fd)

    def finish(self) -> WalkTotals:
        """Fold the small nodes away, but for those that a later slice adds to, and identify the others."""
        found = self.found
        found.recent = nlargest(RECENT_FOLDERS, found.recent)
        kept = {parent(folder.path) if folder.names is None else folder.path for folder in self.stack}
        kept.update(map(parent, found.deferred), found.kept_nodes(self.request))
        found.nodes = folded(found.nodes, self.floor, kept)
        for path, node in found.nodes.items():
            inode, born = inode_and_birth(path)
            found.nodes[path] = node._replace(inode=inode, born=born)
        return found

    def _enter(
        self, path: str, info: os.stat_result, position: Position, names: list[str]
    ) -> tuple[Position, list[str]]:
        """Count the folder itself. Returns its own position, and the names that are left to read."""
        request, found = self.request, self.found
        if self.inspector:
            position, names = self.inspector.enter(path, info, position, names)
            if path in found.deferred:
                return position, []
        totals = found.of(position.owner)
        if not request.top_level_only:
            totals.blocks += info.st_blocks
            totals.folders += 1
            # Any git command touches git's folders, even one that only reads.
            if position.zone is not Zone.VCS_STORE:
                totals.fingerprint += info.st_ctime_ns
                if info.st_mtime > totals.newest:
                    totals.newest = max(totals.newest, request.folder_times.get(path, info.st_mtime))
        if request.nodes:
            found.nodes[path] = Node(info.st_blocks * BLOCK, 0, 1)
        if self.uid and info.st_uid != self.uid:
            totals.hazards.setdefault(Hazard.FOREIGN, path)
        return position, names

    def _read(self, fd: int, path: str, own: os.stat_result, position: Position, names: list[str]) -> None:
        """The inner loop: one lstat a name, and as little else as can be. So it sums in local variables."""
        request, inspector, totals = self.request, self.inspector, self.found.of(position.owner)
        prefix, lstat, uid = join(path, ""), os.lstat, self.uid
        in_store = position.zone is Zone.VCS_STORE
        if path in self.parents_of_closed:
            names = [name for name in names if not self._is_closed(prefix + name, position)]
        blocks = files = fingerprint = 0
        newest, newest_name, newest_blocks = 0.0, "", 0
        entries, subfolders, hard_links = [], [], []
        for name in names:
            try:
                info = lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            except OSError:
                totals.hazards.setdefault(Hazard.UNREADABLE, prefix + name)
                continue
            entries.append((name, info))
            if info.st_mode & 0o170000 != 0o100000:  # `not S_ISREG`, without the cost of a call
                if stat.S_ISDIR(info.st_mode):
                    # A btrfs subvolume is no mount. Outside the roots it is measured like any folder.
                    if info.st_dev != own.st_dev and inspector:
                        totals.hazards.setdefault(Hazard.MOUNT, prefix + name)
                    elif not request.top_level_only:
                        subfolders.append((name, info))
                    continue
                if inspector and stat.S_ISLNK(info.st_mode):
                    inspector.note_link(fd, path, name, position)
            files += 1
            fingerprint += info.st_ctime_ns
            if info.st_nlink > 1:
                hard_links.append((info.st_ino, info.st_blocks * BLOCK, info.st_nlink))
            else:
                blocks += info.st_blocks
            if in_store and _is_written_by_reading(name):
                self.found.git_read_at = max(self.found.git_read_at, info.st_mtime)
            elif info.st_mtime > newest:
                newest, newest_name, newest_blocks = info.st_mtime, name, info.st_blocks
            if uid and info.st_uid != uid:
                totals.hazards.setdefault(Hazard.FOREIGN, prefix + name)
        totals.blocks += blocks
        totals.files += files
        totals.fingerprint += fingerprint
        totals.hard_links += hard_links
        if newest > totals.newest_file:
            totals.newest_file = newest
        if request.nodes:
            self._add_nodes(request.nodes, path, entries, blocks * BLOCK, files, newest, hard_links)
        if inspector:
            inspector.read(fd, path, position, names, entries)
        for name, info in subfolders:
            below = position._replace(zone=Zone.VCS_STORE) if name in locations.VCS_STORES else position
            self.stack.append(PendingFolder(prefix + name, info, below))
        if newest > request.recent_after and not in_store:
            in_scratch = position.zone is Zone.SCRATCH
            self.found.recent.append(
                RecentFile(newest, path, prefix + newest_name, newest_blocks * BLOCK, in_scratch)
            )

    def _add_nodes(
        self,
        options: NodeOptions,
        folder: str,
        entries: Sequence[Entry],
        size: int,
        files: int,
        newest: float,
        hard_links: list[HardLink],
    ) -> None:
        """Give each big file a node, and add the others to the folder's. `size` is without the links."""
        nodes, fresh = self.found.nodes, 0
        if hard_links:
            size += sum(allocated for _, allocated, _ in hard_links)
        if size >= self.floor or newest > options.fresh_after:  # else no file in it is big or fresh
            for name, info in entries:
                if stat.S_ISDIR(info.st_mode):
                    continue
                if (allocated := info.st_blocks * BLOCK) >= self.floor:
                    nodes[join(folder, name)] = _file_node(info, options)
                    size, files = size - allocated, files - 1
                elif info.st_mtime > options.fresh_after:
                    fresh += allocated
            hard_links = [link for link in hard_links if link[1] < self.floor]
        small = Node(size, files, files, fresh, newest, _packed(hard_links) if hard_links else b"")
        nodes[folder] = nodes[folder].plus(small) if folder in nodes else small

    def _is_closed(self, path: str, position: Position) -> bool:
        """Whether it is left out. A mount point is only noted: a stat of a dead mount would never return."""
        if path not in self.request.mounts:
            return path in self.request.closed
        self.found.of(position.owner).hazards.setdefault(Hazard.MOUNT, path)
        if self.inspector:
            self.inspector.note_mount(path, position)
        return True


def _file_node(info: os.stat_result, options: NodeOptions) -> Node:
    size = info.st_blocks * BLOCK
    fresh = size if info.st_mtime > options.fresh_after else 0
    links = _packed([(info.st_ino, size, info.st_nlink)]) if info.st_nlink > 1 else b""
    return Node(size, 1, 1, fresh, info.st_mtime, links, is_file=True)


def _packed(links: list[HardLink]) -> bytes:
    return array("Q", chain.from_iterable(links)).tobytes()
