"""One short slice of a walk. It follows no link, enters no mount, and holds one descriptor at a time.

It only measures. In a root, an `Inspector` goes beside it and says what each folder is.
"""

from __future__ import annotations

import os
import re
import stat
import time
from array import array
from collections.abc import Sequence
from heapq import nlargest
from itertools import chain
from typing import TYPE_CHECKING

from hygiene_tui.core.facts.walk import Hazard, RecentFile
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.rules import locations
from hygiene_tui.core.sizes import Node, folded
from hygiene_tui.system.descriptors import identity_of, open_folder
from hygiene_tui.system.walk.tally import (
    BLOCK,
    RECENT_FOLDERS,
    Effort,
    PendingFolder,
    Place,
    SliceTotals,
    WalkRequest,
)

if TYPE_CHECKING:
    from hygiene_tui.system.proof.prover import Entry
    from hygiene_tui.system.walk.areas import Area
    from hygiene_tui.system.walk.inspector import Inspector

SLICE = 0.06
CHUNK = 4000  # names; a huge flat folder is shared between slices

PERSONAL, SCRATCH, STORE = Place
# Git writes these when it only looks, as an editor has it do all day. Work also writes objects or refs.
_WRITTEN_BY_LOOKING = re.compile(r"index(?:\.lock)?|sharedindex\.[0-9a-f]+|FETCH_HEAD").fullmatch


def walk_slice(
    request: WalkRequest, stack: list[PendingFolder] | None, floor: int
) -> tuple[SliceTotals, list[PendingFolder]]:
    """Start at the top, or go on with `stack`. Returns what was found, and what is left.

    `floor` is the size from which a file or folder is a node of its own.
    """
    effort, walk = Effort(), _Walk(request, stack or [], floor)
    if stack is None:
        walk.start()
    # Each helper that takes a part of a dependency folder must read its manager's records again.
    seconds = 4 * SLICE if request.rule else SLICE
    while walk.stack:
        walk.visit(*walk.stack.pop())
        if time.monotonic() - effort.started > seconds:
            break
    walk.finish()
    walk.found.seconds, walk.found.disk_waits = effort.spent()
    return walk.found, walk.stack


class _Walk:
    def __init__(self, request: WalkRequest, stack: list[PendingFolder], floor: int) -> None:
        self.request, self.stack, self.floor, self.found = request, stack, floor, SliceTotals()
        self.inspector: Inspector | None = None
        if request.inspects:
            from hygiene_tui.system.walk import inspector  # a hook measures too, and must start quickly

            self.inspector = inspector.Inspector(request, stack, self.found)
        self.above_closed = {parent(path) for path in (*request.mounts, *request.closed)}
        self.uid = os.geteuid()

    def start(self) -> None:
        top, found = self.request.top, self.found
        try:
            info = os.lstat(top)
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError:
            found.top = ((0, 0), True)
            found.tally(top).hazards[Hazard.UNREADABLE] = top
            return
        is_folder = stat.S_ISDIR(info.st_mode)
        found.top = ((info.st_dev, info.st_ino), is_folder)
        place, area = self.inspector.start(is_folder) if self.inspector else (PERSONAL, None)
        if is_folder:
            self.stack.append((top, info, top, place, area, None))
        else:
            self.visit(parent(top), info, top, place, area, [name_of(top)])
            found.nodes = {top: self._file_node(info)} if self.request.makes_nodes else {}

    def finish(self) -> None:
        """Fold the small nodes away, but for those that a later slice adds to, and identify the others."""
        found = self.found
        found.recent = nlargest(RECENT_FOLDERS, found.recent)
        kept = {parent(folder[0]) if folder[-1] is None else folder[0] for folder in self.stack}
        kept.update(map(parent, found.aside), found.named_nodes(self.request))
        found.nodes = folded(found.nodes, self.floor, kept)
        for path, node in found.nodes.items():
            inode, born = identity_of(path)
            found.nodes[path] = node._replace(inode=inode, born=born)

    def visit(
        self,
        path: str,
        info: os.stat_result,
        owner: str,
        place: Place,
        area: Area | None,
        names: list[str] | None,
    ) -> None:
        fd = -1
        try:
            fd = open_folder(path)
            if names is None:
                names = os.listdir(fd)
                if self.request.only_names:
                    names = list(filter(re.compile(self.request.only_names).match, names))
                owner, place, area, names = self._enter(path, info, owner, place, area, names)
                if not names:
                    return
            while len(names) > CHUNK:
                self.stack.append((path, info, owner, place, area, names[-CHUNK:]))
                del names[-CHUNK:]
            self._read(fd, path, info, owner, place, area, names)
        except FileNotFoundError:
            pass
        except OSError:
            if names is None:
                owner = self._enter(path, info, owner, place, area, [])[0]
            self.found.tally(owner).hazards.setdefault(Hazard.UNREADABLE, path)
            self.found.unreadable += 1
        finally:
            if fd >= 0:
                os.close(fd)

    def _enter(
        self, path: str, info: os.stat_result, owner: str, place: Place, area: Area | None, names: list[str]
    ) -> tuple[str, Place, Area | None, list[str]]:
        """Count the folder itself. Returns its owner, place and area, and the names that are left to read."""
        request, found = self.request, self.found
        if self.inspector:
            owner, place, area, names = self.inspector.enter(path, info, owner, place, area, names)
            if path in found.aside:
                return owner, place, area, []
        tally = found.tally(owner)
        if not request.shallow:
            tally.blocks += info.st_blocks
            tally.folders += 1
            if place is not STORE:
                tally.stamp += info.st_ctime_ns
            # Any git command touches git's folders, even one that only looks.
            if place is not STORE and info.st_mtime > tally.newest:
                tally.newest = max(tally.newest, request.folder_times.get(path, info.st_mtime))
        if request.makes_nodes:
            found.nodes[path] = Node(info.st_blocks * BLOCK, 0, 1)
        if self.uid and info.st_uid != self.uid:
            tally.hazards.setdefault(Hazard.FOREIGN, path)
        return owner, place, area, names

    def _read(
        self,
        fd: int,
        path: str,
        own: os.stat_result,
        owner: str,
        place: Place,
        area: Area | None,
        names: list[str],
    ) -> None:
        """The inner loop: one lstat a name, and as little else as can be."""
        request, inspector, tally = self.request, self.inspector, self.found.tally(owner)
        prefix, lstat, uid = join(path, ""), os.lstat, self.uid
        if path in self.above_closed:
            names = [name for name in names if not self._is_closed(prefix + name, owner, place)]
        blocks = files = stamp = 0
        newest, newest_name, newest_blocks = 0.0, "", 0
        entries, inner, linked = [], [], []
        for name in names:
            try:
                info = lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            except OSError:
                tally.hazards.setdefault(Hazard.UNREADABLE, prefix + name)
                continue
            entries.append((name, info))
            if info.st_mode & 0o170000 != 0o100000:
                if stat.S_ISDIR(info.st_mode):
                    # A btrfs subvolume is no mount. Outside the roots it is measured like any folder.
                    if info.st_dev != own.st_dev and inspector:
                        tally.hazards.setdefault(Hazard.MOUNT, prefix + name)
                    elif not request.shallow:
                        inner.append((name, info))
                    continue
                if inspector and stat.S_ISLNK(info.st_mode):
                    inspector.note_link(fd, path, name, owner, place, area)
            files += 1
            stamp += info.st_ctime_ns
            if info.st_nlink > 1:
                linked.append((info.st_ino, info.st_blocks * BLOCK, info.st_nlink))
            else:
                blocks += info.st_blocks
            if place is STORE and _WRITTEN_BY_LOOKING(name):
                self.found.looked_at = max(self.found.looked_at, info.st_mtime)
            elif info.st_mtime > newest:
                newest, newest_name, newest_blocks = info.st_mtime, name, info.st_blocks
            if uid and info.st_uid != uid:
                tally.hazards.setdefault(Hazard.FOREIGN, prefix + name)
        tally.blocks += blocks
        tally.files += files
        tally.stamp += stamp
        tally.names += linked
        if newest > tally.newest_file:
            tally.newest_file = newest
        if request.makes_nodes:
            self._add_nodes(path, entries, blocks * BLOCK, files, newest, linked)
        if inspector:
            inspector.read(fd, path, owner, place, area, names, entries)
        for name, info in inner:
            below = STORE if name in locations.VCS_STORES else place
            self.stack.append((prefix + name, info, owner, below, area, None))
        if newest > request.recent_after and place is not STORE:
            self.found.recent.append(
                RecentFile(newest, path, prefix + newest_name, newest_blocks * BLOCK, place is not PERSONAL)
            )

    def _add_nodes(
        self,
        folder: str,
        entries: Sequence[Entry],
        size: int,
        files: int,
        newest: float,
        linked: list[tuple[int, int, int]],
    ) -> None:
        """Give each big file a node, and add the others to the folder's. `size` is without the `linked`."""
        nodes, fresh = self.found.nodes, 0
        if linked:
            size += sum(link[1] for link in linked)
        if size >= self.floor or newest > self.request.fresh_after:  # else no file needs a second look
            for name, info in entries:
                if stat.S_ISDIR(info.st_mode):
                    continue
                if (allocated := info.st_blocks * BLOCK) >= self.floor:
                    nodes[join(folder, name)] = self._file_node(info)
                    size, files = size - allocated, files - 1
                elif info.st_mtime > self.request.fresh_after:
                    fresh += allocated
            linked = [link for link in linked if link[1] < self.floor]
        small = Node(size, files, files, fresh, newest, _packed(linked) if linked else b"")
        nodes[folder] = nodes[folder].plus(small) if folder in nodes else small

    def _file_node(self, info: os.stat_result) -> Node:
        size = info.st_blocks * BLOCK
        fresh = size if info.st_mtime > self.request.fresh_after else 0
        links = _packed([(info.st_ino, size, info.st_nlink)]) if info.st_nlink > 1 else b""
        return Node(size, 1, 1, fresh, info.st_mtime, links, is_file=True)

    def _is_closed(self, path: str, owner: str, place: Place) -> bool:
        """Whether it is left out. A mount point is noted: a stat of a dead mount would never return."""
        if path not in self.request.mounts:
            return path in self.request.closed
        self.found.tally(owner).hazards.setdefault(Hazard.MOUNT, path)
        if self.inspector:
            self.inspector.note_mount(path, place)
        return True


def _packed(links: list[tuple[int, int, int]]) -> bytes:
    return array("Q", chain.from_iterable(links)).tobytes()
