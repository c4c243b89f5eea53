"""From a choice to a plan with an honest estimate."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hygiene_tui.core.facts.mounts import Mount
from hygiene_tui.core.item import Item, outermost, total
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.policy import planning, selection
from hygiene_tui.core.report import Estimate, Plan
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine import disks
from hygiene_tui.engine.context import Context
from hygiene_tui.system import extents
from hygiene_tui.system.volumes import read_mounts

_MOST_OBSTACLES, _MOST_ATTEMPTS = 5, 6
_MARGIN = 0.1  # of the low threshold, so that the next write does not raise the alert again


@dataclass(frozen=True, slots=True)
class Obstacle:
    """An item that is in no plan, and the bytes that it would add to this one."""

    item: Item
    frees: int


@dataclass(frozen=True, slots=True)
class Choice:
    """Items for a person to confirm."""

    items: Sequence[Item]
    among: Sequence[Item]  # all that was judged with them
    at_any_age: bool = False  # they were judged so, and must be rechecked so

    @property
    def frees(self) -> int:
        return selection.Selection(self.among).freed_with(self.items)


def plan(
    context: Context, chosen: Iterable[Item], every: Sequence[Item], cancel: threading.Event | None = None
) -> Plan:
    items = planning.in_order(chosen, every)
    counted, mounts = outermost(items), read_mounts()
    walked = [item for item in counted if not item.root.behaviour.is_service]
    # A service's figure is only an upper bound: we cannot see its blocks.
    estimate = Estimate(high=selection.freed_by([it for it in counted if it.root.behaviour.is_service]))
    for disk, group in disks.by_disk(walked).items():
        estimate += _estimate(context, mounts.holding(disk), group, cancel)
    return Plan(items, estimate)


def saving_less(whole: Plan) -> Plan:
    """Return the plan of a person who declines to save the big ignored files of its checkouts."""
    items, figures = tuple(item.saving_less() for item in whole.items), whole.estimate
    gain = sum(it.saving.cost for it in outermost(whole.items)) - sum(
        it.saving.cost for it in outermost(items)
    )
    return Plan(items, replace(figures, low=figures.low + gain, high=figures.high + gain))


def _estimate(context: Context, mount: Mount, items: list[Item], cancel: threading.Event | None) -> Estimate:
    if mount.fstype in extents.NEVER_SHARES:
        freed = selection.freed_by(items)
        return Estimate(freed, freed, linked=selection.held_elsewhere(items))
    try:
        gross = extents.measure([item.path for item in items], mount, context.workers, cancel)
    except OSError:
        gross = Estimate(high=total(items), up_to=True)
    saved = sum(item.saving.cost for item in items)
    return replace(gross, low=max(0, gross.low - saved), high=max(0, gross.high - saved))


def to_reach(context: Context, snapshot: Snapshot, free: int | None, unattended: bool = False) -> list[Item]:
    """Return the least costly items that bring each disk to `free` bytes.

    For None, those that bring each low disk to a tenth above its threshold.
    """
    items = [item for item in snapshot.found.items if item.verdict is Verdict.PURGE or not unattended]
    groups, needs = disks.by_disk(items), _needs(snapshot, free)
    for volume in snapshot.volumes:
        if free is None and needs[volume.mount] > 0:
            needs[volume.mount] += int(_MARGIN * volume.low)
    return [
        item for mount, needed in needs.items() for item in _enough(context, groups.get(mount, []), needed)
    ]


def _enough(context: Context, items: Sequence[Item], needed: int) -> list[Item]:
    """An item's size counts its clones in full. So ask the disk, and take more while that falls short."""
    chosen = selection.cheapest(items, needed)
    for attempt in range(_MOST_ATTEMPTS):
        if (counted := selection.freed_by(chosen)) < needed:  # there is no more to take
            break
        if (short := needed - plan(context, chosen, items).estimate.high) <= 0:
            break
        before, chosen = chosen, selection.cheapest(items, counted + short * 2**attempt)
        if chosen == before:
            break
    return chosen


def _needs(snapshot: Snapshot, free: int | None) -> dict[str, int]:
    """Return the bytes that each disk lacks: those with a root or an item for `--free`, all for `g`."""
    if free is None:
        return {volume.mount: volume.low - volume.free for volume in snapshot.volumes}
    mounts = read_mounts()
    rooted = {mounts.filesystem(root.path).path for root in snapshot.roots}
    rooted |= disks.by_disk(snapshot.found.items).keys()
    return {
        volume.mount: free - volume.free
        for volume in snapshot.volumes
        if volume.mount in rooted or not rooted
    }


def shortfalls(
    snapshot: Snapshot, items: Sequence[Item], estimate: Estimate, free: int | None
) -> dict[str, int]:
    """Return the bytes still missing on each disk that the plan may leave under the goal."""
    groups = disks.by_disk(outermost(items))
    gains = {mount: selection.freed_by(group) for mount, group in groups.items()}
    if len(gains) == 1 and not estimate.up_to and all(not item.root.behaviour.is_service for item in items):
        gains = dict.fromkeys(gains, estimate.low)
    missing = {mount: needed - gains.get(mount, 0) for mount, needed in _needs(snapshot, free).items()}
    return {mount: short for mount, short in missing.items() if short > 0}


def obstacles(snapshot: Snapshot, planned: Sequence[Item], mounts: Iterable[str]) -> list[Obstacle]:
    """Return, biggest first, what stands between the plan and its goal on those disks."""
    every, chosen = disks.by_disk(snapshot.found.items), disks.by_disk(planned)
    found = (
        Obstacle(item, frees)
        for mount in mounts
        for item, frees in selection.obstacles(every.get(mount, []), chosen.get(mount, []), _MOST_OBSTACLES)
    )
    return sorted(found, key=lambda each: -each.frees)[:_MOST_OBSTACLES]
