"""Make each disk's tree of sizes, compare it with an earlier one, and record it.

The scan has walked the scan units. This walks the rest of the roots, and of the home and temp folders.
"""

import glob
import json
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from heapq import nlargest

from hygiene_tui.core import causes, sizes
from hygiene_tui.core.causes import Clues
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.space import StoppedWriter, Volume, Writer
from hygiene_tui.core.facts.usage import (
    Cause,
    CauseKind,
    DiskChange,
    DiskScan,
    DiskUsage,
    LookAlikes,
    Measure,
)
from hygiene_tui.core.growth import ScanDifference
from hygiene_tui.core.ledger import total
from hygiene_tui.core.look_alikes import FEWEST
from hygiene_tui.core.paths import PathSet, join, name_pattern, parent, within
from hygiene_tui.core.sizes import RECENTLY, Node, WalkedSizes
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MINUTE
from hygiene_tui.engine.accounting import paths_in_roots
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.projects import Owners, owners
from hygiene_tui.engine.scope import Scope
from hygiene_tui.store.sizes import SizeStore
from hygiene_tui.system import host
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.siblings import look_alikes_in
from hygiene_tui.system.walk.request import NodeOptions, WalkRequest
from hygiene_tui.system.walk.trees import walk_trees

# The files that often fill a disk, and that lie where no walk goes.
_ON_MACOS = (
    "Library/Containers/com.docker.docker/Data/vms/0/data/Docker.raw",
    *(f"Library/Group Containers/HUAQ24HBR6.dev.orbstack/data/data.img{end}" for end in ("", ".raw")),
)
_ON_WINDOWS = (
    *("wsl/*/ext4.vhdx", "Packages/*/LocalState/ext4.vhdx", "Docker/wsl/*/*.vhdx"),
    "Temp/wsl-crashes/*.dmp",
)
_MOST_HOME_FOLDERS = 300


_MOST_TASKS = 1000  # that are nodes at any size
_STILL_WRITTEN = 10  # seconds after its last write
_RECENT = 20 * MINUTE  # the age of a scan that still tells what is growing now
_MOST_METERED = 32


def size_store(scope: Scope) -> SizeStore:
    roots = "discovered" if scope.discovers else sorted(root.path for root in scope.config.roots)
    return SizeStore(scope.places.state, json.dumps(roots))


class UsageReader:
    """Adds the rest of the disks to a snapshot's walks. With `whole`, that takes in home and temp."""

    def __init__(self, context: Context, whole: bool) -> None:
        self._context, self._whole = context, whole
        self.store = size_store(context.scope)
        self._places: list[str] = []
        self._rest: dict[str, WalkedSizes] = {}  # replaced whole, as another thread may be reading it
        self._earlier: dict[tuple[str, float], DiskScan | None] = {}  # by mount and period
        self._first: dict[str, DiskScan] = {}  # stands in for the store, if that cannot be written
        self._alike: dict[tuple[str, Node], LookAlikes | None] = {}

    def plan(self, snapshot: Snapshot, mounts: Mounts) -> list[str]:
        """Return the places to `walk`. Until then, a new one is a gap."""
        self._places = _places_left(self._context.scope, snapshot, mounts, self._whole)
        self._rest = {path: self._rest.get(path, WalkedSizes(is_partial=True)) for path in self._places}
        return self._places

    def walk(
        self, paths: Sequence[str], snapshot: Snapshot, mounts: Mounts, is_stopped: Callable[[], bool]
    ) -> Iterator[str]:
        """Measure planned places, or single folders in them, and yield each as it is done."""
        context, others = self._context, [*self._places, *snapshot.found.walks]
        requests = _requests(context.scope, paths, others, mounts, context.clock())
        for index, tree in walk_trees(requests, context.workers, is_stopped):
            path, planned = paths[index], set(self._places)
            current = {
                top: walk for top, walk in self._rest.items() if top in planned or not within(top, path)
            }
            self._rest = current | {path: tree.sizes}
            yield path

    def covers(self, path: str) -> bool:
        """Whether the path lies in one of the planned places."""
        return any(within(path, place) for place in self._places)

    def just_written(self, snapshot: Snapshot) -> list[str]:
        """Return the biggest files that the walks saw written a moment ago."""
        since = time.time() - _STILL_WRITTEN
        walks = (*self._rest.values(), *snapshot.found.walks.values())
        files = {
            path: node.size
            for walk in walks
            for path, node in walk.nodes.items()
            if node.is_file and node.newest > since
        }
        return nlargest(
            _MOST_METERED, (path for path in files if files[path] >= causes.RUNAWAY), key=files.__getitem__
        )

    def usage(self, snapshot: Snapshot, mounts: Mounts) -> tuple[DiskUsage, ...]:
        """Return the tree of each of the snapshot's volumes, and its change over the snapshot's period."""
        found, known = snapshot.found, owners(snapshot.found)
        walks = defaultdict[str, dict[str, WalkedSizes]](dict)
        for top, walk in (self._rest | dict(found.walks)).items():
            walks[mounts.filesystem(top).path][top] = walk
        repositories = {tree.path: tree.git.repository for tree in found.worktrees}
        in_roots, usages = paths_in_roots(found), []
        alike, self._alike = self._alike, {}  # only those that are met again are kept
        for volume in snapshot.volumes:
            scan = self._scan(snapshot, volume, walks[volume.mount], known)
            evidence = Clues(
                repositories,
                in_roots,
                [file for file in snapshot.writers if snapshot.disk_of(file.path) == volume.mount],
                snapshot.held_open,
            )
            evidence = replace(evidence, writers=[*evidence.writers, *self._filling(scan, volume, evidence)])
            change = self._change(scan, snapshot.period, evidence, known)
            findings = causes.findings(scan, change, volume, evidence)
            usages.append(DiskUsage(scan, change, self._described(findings, scan, snapshot, alike)))
        return tuple(usages)

    def record(self, snapshot: Snapshot) -> None:
        """Store the snapshot's scans, and the names of its writers."""
        scans = [usage.scan for usage in snapshot.usage if usage.scan.tops]
        self.store.add_scans(scans)
        self.store.add_writers({file.path: file.name for file in snapshot.writers}, snapshot.now)
        self._first = {scan.mount: scan for scan in scans} | self._first
        self._earlier = {}

    def stopped_writers(self, snapshot: Snapshot) -> tuple[StoppedWriter, ...]:
        """Return the big files that were seen growing, and have not been written for a while."""
        stopped = [
            StoppedWriter(path, node.size, node.newest, name)
            for path, name in self.store.writers(snapshot.now).items()
            for usage in snapshot.usage
            if (node := usage.scan.nodes.get(path))
            and node.size >= causes.RUNAWAY
            and snapshot.now - node.newest > _STILL_WRITTEN
        ]
        return tuple(nlargest(5, stopped, key=lambda file: file.size))

    def _scan(
        self, snapshot: Snapshot, volume: Volume, walks: Mapping[str, WalkedSizes], known: Owners
    ) -> DiskScan:
        nodes = sizes.combined(walks, outside=walks.keys() - snapshot.found.walks.keys())
        floor = sizes.floor_for(sum(node.size for node in nodes.values()))
        tasks = nlargest(
            _MOST_TASKS, filter(nodes.__contains__, known.by_path), key=known.by_path.__getitem__
        )
        projects, deleted = Counter[str](), Counter[str]()
        for project in known.found:
            for task in project.tasks:
                if len(snapshot.volumes) == 1 or snapshot.disk_of(task.path) == volume.mount:
                    projects[project.key] += known.sizes[task.key]
        for file in snapshot.held_open:
            if file.mount == volume.mount:
                deleted[file.path] += file.size
        tops = sorted(filter(PathSet(walks).is_outermost, walks))
        return DiskScan(
            mount=volume.mount,
            time=snapshot.now,
            used=volume.usage.used,
            free=volume.free,
            nodes=sizes.folded(nodes, floor, set(tasks)),
            floor=floor,
            tops=tuple(tops),
            gaps=tuple(top for top, walk in walks.items() if walk.is_partial),
            whole=self._whole,
            deleted=deleted,
            containers=_containers(snapshot, volume, tops),
            owners={path: known.by_folder[path].key for path in tasks if path in known.by_folder},
            projects=projects,
            unreadable=sum(walk.unreadable for walk in walks.values()),
            private=_private_folders_in(self._context.scope, tops),
        )

    def _before(self, scan: DiskScan, period: float) -> DiskScan | None:
        """Return the stored scan that is nearest to `period` seconds before this one."""
        if (key := (scan.mount, period)) not in self._earlier:
            self._earlier[key] = self.store.nearest(scan, scan.time - period) or self._first.get(scan.mount)
        return self._earlier[key]

    def _change(self, scan: DiskScan, period: float, evidence: Clues, known: Owners) -> DiskChange | None:
        if not (then := self._before(scan, period)):
            return None
        if not then.used:  # an earlier release sampled only the tasks, each with all its hard links
            tasks = (task for project in known.found for task in project.tasks if not task.owner)
            scan = replace(scan, nodes={task.path: Node(task.size) for task in tasks}, floor=0)
        difference = ScanDifference(then, scan)
        by_task, by_project = known.growth(difference.own, then.owners)
        change = causes.change_between(then, scan, difference, evidence)
        return replace(change, by_task=by_task, by_project=by_project)

    def _filling(self, scan: DiskScan, volume: Volume, evidence: Clues) -> Iterator[Writer]:
        """While the disk falls steadily, yield the folders that grew in the last minutes and still do.

        A loop that writes many files holds none of them open for long, so no meter of files sees it.
        """
        then = self._before(scan, 2 * MINUTE) if (volume.rate or 0) < 0 else None
        if then and scan.time - then.time < _RECENT:
            seconds = max(_STILL_WRITTEN, scan.time - then.time)
            for cause in causes.change_between(then, scan, ScanDifference(then, scan), evidence).causes:
                is_written = cause.bytes > 0 and scan.time - cause.node.newest < _STILL_WRITTEN
                if is_written and not cause.rate and cause.kind is not CauseKind.FILE:
                    path = cause.worktrees[0] if cause.worktrees else cause.path
                    yield Writer(path, cause.node.size, cause.bytes / seconds)

    def _described(
        self,
        findings: Iterable[Cause],
        scan: DiskScan,
        snapshot: Snapshot,
        known: Mapping[tuple[str, Node], LookAlikes | None],
    ) -> tuple[Cause, ...]:
        """Return the findings with their look-alikes. The mere rest of a folder is no news unless it grew."""
        described: list[Cause] = []
        for cause in findings:
            if cause.kind is CauseKind.FOLDER and cause.node.entries > FEWEST:
                key = (cause.path, cause.node)
                alike = known[key] if key in known else _look_alikes(cause.path, scan)
                self._alike[key] = alike
                if alike and _is_mostly(cause, alike):
                    cause = replace(cause, alike=alike, is_in_root=_in_a_root(cause.path, alike, snapshot))
            if cause.alike or not cause.is_rest or cause.measure is Measure.GROWTH or not described:
                described.append(cause)
        return tuple(described)


def _look_alikes(folder: str, scan: DiskScan) -> LookAlikes | None:
    with suppress(OSError):
        return host.call_with_timeout(partial(look_alikes_in, folder, scan.totals), at_most=host.PATIENCE)
    return None


def _in_a_root(folder: str, alike: LookAlikes, snapshot: Snapshot) -> bool:
    """Whether a root answers for the family. One may hold only some children of its folder."""
    in_roots = paths_in_roots(snapshot.found)
    is_member = re.compile(name_pattern([join(glob.escape(folder), alike.glob)])).match
    return bool(in_roots.above(folder)) or any(map(is_member, in_roots.below(folder)))


def _is_mostly(cause: Cause, alike: LookAlikes) -> bool:
    if cause.measure is Measure.ENTRIES:
        return alike.are_folders or 2 * alike.count >= cause.bytes
    return 2 * alike.size >= (cause.bytes if cause.is_rest else cause.node.size)


def _containers(snapshot: Snapshot, volume: Volume, tops: Sequence[str]) -> int | None:
    """Return the bytes of the container engine, unless its folder or its virtual machine's file is walked."""
    items = [item for item in snapshot.found.items if item.root.behaviour.is_service]
    here = [item for item in items if item.disk == volume.mount]
    if not here or any(within(here[0].container.data_folder, top) for top in tops):
        return None
    return total(here)


# Where to walk, besides the scan units


def _places_left(scope: Scope, snapshot: Snapshot, mounts: Mounts, whole: bool) -> list[str]:
    """Return where a walk must start so that, with the scan units, each file is read once.

    Each folder directly in the home folder is a place, so that a huge one does not hold up the others.
    """
    wanted = [root.path for root in snapshot.roots if not root.is_partial or root.match]
    if whole:
        wanted += _home_and_temp(scope)
    units, disks = PathSet(snapshot.found.walks), {volume.mount for volume in snapshot.volumes}
    places = _outermost(wanted, mounts)
    if whole:
        places += _folders_in(scope.places.home, {*mounts.by_path, *scope.private})
    places = [path for path in places if not _is_reached(path, units.above(path), mounts)]
    if whole:
        places += _virtual_disks(scope, PathSet(places))
    return [path for path in dict.fromkeys(places) if mounts.filesystem(path).path in disks]


def _requests(
    scope: Scope, places: Iterable[str], others: Iterable[str], mounts: Mounts, now: float
) -> list[WalkRequest]:
    """Return a walk for each place, which leaves out the `others` and the folders that macOS guards."""
    closed = PathSet([*others, *scope.private])
    return [
        WalkRequest(
            place,
            nodes=NodeOptions(fresh_after=now - RECENTLY),
            mounts=frozenset(mounts.paths.below(place)) - {place},
            closed=frozenset(closed.below(place)) - {place},
        )
        for place in places
    ]


def _private_folders_in(scope: Scope, tops: Sequence[str]) -> int:
    return sum(any(within(folder, top) for top in tops) and os.path.isdir(folder) for folder in scope.private)


def _home_and_temp(scope: Scope) -> list[str]:
    if not scope.machine.is_whole:
        return [scope.machine.top]
    # Whoever sets TMPDIR has said where temporary files go. macOS sets it for everyone.
    set_by_hand = scope.places.env.get("TMPDIR") and not scope.places.temp.startswith("/private/var/folders/")
    usual = [] if set_by_hand else [real_path(folder) for folder in ("/tmp", "/var/tmp")]
    return [scope.places.home, scope.places.temp, *usual]


def _outermost(paths: Sequence[str], mounts: Mounts) -> list[str]:
    """Return the paths that a walk of the others would not reach."""
    others = PathSet(paths)
    return sorted(
        {path for path in paths if path == "/" or not _is_reached(path, others.above(parent(path)), mounts)}
    )


def _is_reached(path: str, start: str | None, mounts: Mounts) -> bool:
    return start is not None and mounts.holding(start) == mounts.holding(path)


def _folders_in(folder: str, closed: set[str]) -> list[str]:
    def listed() -> list[str]:
        with os.scandir(folder) as entries:
            return [
                entry.path
                for entry in entries
                if entry.path not in closed and entry.is_dir(follow_symlinks=False)
            ]

    with suppress(OSError):
        found = host.call_with_timeout(listed, f"list {folder}")
        return found if len(found) <= _MOST_HOME_FOLDERS else []
    return []


def _virtual_disks(scope: Scope, walked: PathSet) -> Iterator[str]:
    """Yield the files of virtual machines. No folder above them is listed, so macOS asks no permission."""
    private = PathSet(scope.private)
    yield from filter(private.above, (join(scope.places.home, name) for name in _ON_MACOS))
    if drive := scope.machine.windows_drive():
        globs = [f"{glob.escape(drive)}/Users/*/AppData/Local/{name}" for name in _ON_WINDOWS]
        with suppress(OSError):
            found = host.call_with_timeout(
                lambda: [path for pattern in globs for path in glob.glob(pattern)], drive
            )
            yield from (path for path in found if not walked.above(path))
