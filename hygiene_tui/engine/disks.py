"""The filesystems that matter: their gauges, their trends, and what is writing to them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts import space
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.item import Item, outermost, ready
from hygiene_tui.core.paths import within
from hygiene_tui.core.policy.planning import sure_to_free
from hygiene_tui.core.snapshot import Findings
from hygiene_tui.engine.scope import Scope
from hygiene_tui.store.history import History
from hygiene_tui.system import host
from hygiene_tui.system.processes.writers import WriterMeter
from hygiene_tui.system.volumes import read_usage


def read_volumes(scope: Scope, mounts: Mounts, folders: Iterable[str]) -> tuple[list[Volume], list[str]]:
    """One for each filesystem that holds one of the folders, and a line for each that gave no answer."""
    volumes, warnings = [], []
    for mount in dict.fromkeys(map(mounts.filesystem, folders)):
        try:
            usage = read_usage(mount)
        except OSError as error:
            warnings.append(f"no gauge for {mount.path}: {cause(error)}")
            continue
        if usage.total:
            volumes.append(space.with_thresholds(usage, scope.config.low, scope.config.critical))
    return volumes, warnings


def with_trends(volumes: Iterable[Volume], history: History) -> list[Volume]:
    series = ((volume, tuple(history.free.get(volume.mount, ()))) for volume in volumes)
    return [replace(volume, samples=samples, rate=space.trend(samples)) for volume, samples in series]


def by_disk(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Group by mount point. Items on another machine's disk are left out."""
    groups = defaultdict(list)
    for item in items:
        if item.disk:
            groups[item.disk].append(item)
    return groups


def shares(found: Findings, mounts: Mounts) -> dict[str, tuple[int, int]]:
    """For each mount, the bytes inside the roots and those ready to purge."""
    inside: dict[str, int] = defaultdict(int)
    for task in found.tasks:
        inside[mounts.filesystem(task.path).path] += task.size
    groups = by_disk(outermost(ready(found.items)))
    purgeable = {mount: sum(map(sure_to_free, items)) for mount, items in groups.items()}
    return {mount: (inside[mount], purgeable.get(mount, 0)) for mount in {*inside, *purgeable}}


def with_shares(
    volumes: Iterable[Volume], sums: dict[str, tuple[int, int]], complete: bool
) -> tuple[Volume, ...]:
    pairs = ((volume, sums.get(volume.mount, (0, 0))) for volume in volumes)
    found = [
        replace(volume, in_roots=inside if complete else None, ready=ready)
        for volume, (inside, ready) in pairs
    ]
    return tuple(space.worst_first(found))


def look_for_writers(
    meter: WriterMeter, scope: Scope, mounts: Mounts, volumes: Sequence[Volume], suspects: Iterable[str] = ()
) -> None:
    watched = {volume.mount for volume in volumes}

    def wanted(path: str) -> bool:
        return within(path, scope.confined_to or "/") and mounts.filesystem(path).path in watched

    with suppress(OSError):
        host.in_time(partial(meter.look, wanted, suspects), f"writers {id(meter)}", 10)
