"""Plan the walks of what the scan units leave: the rest of the roots, and of the home and temp folders."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.paths import PathSet, join, parent, within
from hygiene_tui.core.sizes import LATELY
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.scope import Scope
from hygiene_tui.system import host
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.walk.request import NodeOptions, WalkRequest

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


def places_left(scope: Scope, snapshot: Snapshot, mounts: Mounts, whole: bool) -> list[str]:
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


def requests(
    scope: Scope, places: Iterable[str], others: Iterable[str], mounts: Mounts, now: float
) -> list[WalkRequest]:
    """Return a walk for each place, which leaves out the `others` and the folders that macOS guards."""
    closed = PathSet([*others, *scope.private])
    return [
        WalkRequest(
            place,
            nodes=NodeOptions(fresh_after=now - LATELY),
            mounts=frozenset(mounts.paths.below(place)) - {place},
            closed=frozenset(closed.below(place)) - {place},
        )
        for place in places
    ]


def private_folders_in(scope: Scope, tops: Sequence[str]) -> int:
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
            return [e.path for e in entries if e.path not in closed and e.is_dir(follow_symlinks=False)]

    with suppress(OSError):
        found = host.call_with_timeout(listed, f"list {folder}")
        return found if len(found) <= _MOST_HOME_FOLDERS else []
    return []


def _virtual_disks(scope: Scope, walked: PathSet) -> Iterator[str]:
    """No folder above them is listed, so macOS has nothing to ask about."""
    private = PathSet(scope.private)
    yield from filter(private.above, (join(scope.places.home, name) for name in _ON_MACOS))
    if drive := scope.machine.windows_drive():
        globs = [f"{glob.escape(drive)}/Users/*/AppData/Local/{name}" for name in _ON_WINDOWS]
        with suppress(OSError):
            found = host.call_with_timeout(
                lambda: [path for pattern in globs for path in glob.glob(pattern)], drive
            )
            yield from (path for path in found if not walked.above(path))
