"""The filesystems that matter: their gauges, their trends, and what is writing to them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts import space
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.space import Sample, Volume
from hygiene_tui.core.facts.usage import Category
from hygiene_tui.core.item import Item, ready
from hygiene_tui.core.ledger import ByteLedger
from hygiene_tui.core.policy.decisions import loses_nothing
from hygiene_tui.core.roots import Root
from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.engine import accounting
from hygiene_tui.engine.scope import Scope
from hygiene_tui.system import host

if TYPE_CHECKING:
    from hygiene_tui.system.processes.writers import WriterMeter


def gauged_folders(scope: Scope, roots: Iterable[Root]) -> list[str]:
    """Return the folders whose filesystems get a gauge. With no ROOT or --config, the temp folder is one."""
    folders = [*(root.path for root in roots), scope.places.home]
    if scope.discovers:
        folders.append(scope.places.temp)
    if drive := scope.machine.windows_drive():
        folders.append(drive)
    return folders


def read_volumes(scope: Scope, mounts: Mounts, folders: Iterable[str]) -> tuple[list[Volume], list[str]]:
    """Return a volume for each filesystem that holds a folder, and a warning for each that gave no answer."""
    volumes, warnings = [], []
    for mount in dict.fromkeys(map(mounts.filesystem, folders)):
        try:
            usage = scope.machine.read_df(mount)
        except OSError as error:
            warnings.append(f"no gauge for {mount.path}: {cause(error)}")
            continue
        if usage.total:
            volumes.append(space.with_thresholds(usage, scope.config.low, scope.config.critical))
    return volumes, warnings


def read_again(scope: Scope, mounts: Mounts, volume: Volume) -> Volume:
    """Return the volume with df as it is now; as it was, if there is no answer."""
    fresh, _ = read_volumes(scope, mounts, [volume.mount])
    return replace(volume, usage=fresh[0].usage) if fresh else volume


def with_trends(
    volumes: Iterable[Volume], history: Mapping[str, Sequence[Sample]], now: float
) -> list[Volume]:
    """Return the volumes with their earlier samples of free space, the present one, and their trends."""
    found = []
    for volume in volumes:
        samples = (*space.thinned(history.get(volume.mount, ()), now), (now, volume.free))
        found.append(replace(volume, samples=samples, rate=space.trend(samples)))
    return found


def by_disk(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Group by mount point. Items on another machine's disk are left out."""
    groups = defaultdict(list)
    for item in items:
        if item.disk:
            groups[item.disk].append(item)
    return groups


class ScannedBytes(NamedTuple):
    """What a scan found on one filesystem, in bytes."""

    categories: tuple[tuple[Category, int], ...] = ()
    ready: int = 0
    can_go: int = 0
    lossless: int = 0


def scanned_bytes(found: ScanResult, mounts: Mounts) -> dict[str, ScannedBytes]:
    """Return what the scan found on each filesystem, by mount point."""
    sums = accounting.by_category(found, mounts)
    offered, selection = by_disk(found.items), ByteLedger(found.items)
    return {
        mount: ScannedBytes(
            tuple(
                (category, sums[mount][category]) for category in Category if category in sums.get(mount, ())
            ),
            selection.freed_with(ready(offered.get(mount, ()))),
            selection.freed_with(item for item in offered.get(mount, ()) if item.may_be_planned),
            selection.freed_with(filter(loses_nothing, offered.get(mount, ()))),
        )
        for mount in {*sums, *offered}
    }


def with_scanned_bytes(
    volumes: Iterable[Volume], by_mount: Mapping[str, ScannedBytes], complete: bool
) -> tuple[Volume, ...]:
    """Return the volumes, the worst first. Until the scan is `complete`, `in_roots` stays unknown."""
    found = []
    for volume in volumes:
        categories, purgeable, can_go, lossless = by_mount.get(volume.mount, ScannedBytes())
        inside = sum(size for category, size in categories if category is not Category.CONTAINERS)
        found.append(
            replace(
                volume,
                in_roots=inside if complete else None,
                ready=purgeable,
                can_go=can_go,
                lossless=lossless,
                categories=categories,
            )
        )
    return tuple(space.worst_first(found))


def find_writers(
    meter: "WriterMeter",
    scope: Scope,
    mounts: Mounts,
    volumes: Sequence[Volume],
    suspects: Iterable[str] = (),
) -> None:
    """Have the meter take a reading of the files that are being written on these volumes."""
    watched = {volume.mount for volume in volumes}

    def wanted(path: str) -> bool:
        return scope.machine.reaches(path) and mounts.filesystem(path).path in watched

    with suppress(OSError):
        host.call_with_timeout(partial(meter.sample, wanted, suspects), f"writers {id(meter)}", 10)
