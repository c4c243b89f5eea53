"""Make plans: estimate what chosen items free, and choose the items that reach a goal of free space."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hygiene_tui.core.facts.mounts import Mount
from hygiene_tui.core.facts.world import ANY_AGE, AS_CONFIGURED, AgeLimit
from hygiene_tui.core.item import Item, outermost
from hygiene_tui.core.ledger import ByteLedger, freed_by, held_elsewhere, total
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
    def age_limit(self) -> AgeLimit:
        """For the `Approval`."""
        return ANY_AGE if self.at_any_age else AS_CONFIGURED

    @property
    def frees(self) -> int:
        return ByteLedger(self.among).freed_with(self.items)


def plan(
    context: Context, chosen: Iterable[Item], among: Sequence[Item], cancel: threading.Event | None = None
) -> Plan:
    """Return the chosen items in the order of removal, with an estimate. `among` is the whole scan."""
    items = planning.in_order(chosen, among)
    counted, mounts = outermost(items), context.scope.machine.read_mounts()
    in_services = [item for item in counted if item.root.behaviour.is_service]
    on_disks = [item for item in counted if not item.root.behaviour.is_service]
    estimate = Estimate(high=freed_by(in_services))  # only an upper bound: we cannot see a service's blocks
    for disk, group in disks.by_disk(on_disks).items():
        estimate += _estimate(context, mounts.holding(disk), group, cancel)
    return Plan(items, estimate)


def saving_less(whole: Plan) -> Plan:
    """Return the plan of a person who declines to save the big ignored files of its checkouts."""
    items = tuple(item.saving_less() for item in whole.items)
    gain = _shelf_bytes(outermost(whole.items)) - _shelf_bytes(outermost(items))
    return Plan(items, whole.estimate.plus(gain))


def _shelf_bytes(items: Iterable[Item]) -> int:
    return sum(item.saving.cost for item in items)


def _estimate(context: Context, mount: Mount, items: list[Item], cancel: threading.Event | None) -> Estimate:
    if mount.fstype in extents.NEVER_SHARES:
        freed = freed_by(items)
        return Estimate(freed, freed, linked=held_elsewhere(items))
    try:
        gross = extents.measure([item.path for item in items], mount, context.workers, cancel)
    except OSError:
        gross = Estimate(high=total(items), up_to=True)
    return gross.plus(-_shelf_bytes(items))


def to_reach(context: Context, snapshot: Snapshot, free: int | None, unattended: bool = False) -> list[Item]:
    """Return the least costly items that bring each disk to `free` bytes.

    For None, those that bring each low disk to a tenth above its threshold.
    """
    items = [item for item in snapshot.found.items if item.verdict is Verdict.PURGE or not unattended]
    groups, lacking = disks.by_disk(items), _bytes_lacking(snapshot, free)
    for volume in snapshot.volumes:
        if free is None and lacking[volume.mount] > 0:
            lacking[volume.mount] += int(_MARGIN * volume.low)
    chosen = []
    for mount, needed in lacking.items():
        chosen += _enough_to_free(context, groups.get(mount, []), needed)
    return chosen


def _enough_to_free(context: Context, items: Sequence[Item], needed: int) -> list[Item]:
    """Return the cheapest items that free that much, by the filesystem's own account.

    An item's size counts blocks that it shares by reflink in full, so a first choice may fall short.
    """
    chosen = selection.cheapest(items, needed)
    for attempt in range(_MOST_ATTEMPTS):
        if (counted := freed_by(chosen)) < needed:  # there is no more to take
            break
        if (short := needed - plan(context, chosen, items).estimate.high) <= 0:
            break
        before, chosen = chosen, selection.cheapest(items, counted + short * 2**attempt)
        if chosen == before:
            break
    return chosen


def _bytes_lacking(snapshot: Snapshot, free: int | None) -> dict[str, int]:
    """Return the bytes that each disk lacks: for `--free` those with a root or an item, else all."""
    if free is None:
        return {volume.mount: volume.low - volume.free for volume in snapshot.volumes}
    mounts = snapshot.mounts or read_mounts()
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
    gains = {mount: freed_by(group) for mount, group in groups.items()}
    has_service = any(item.root.behaviour.is_service for item in items)
    if len(gains) == 1 and not estimate.up_to and not has_service:
        gains = dict.fromkeys(gains, estimate.low)  # it is all on one disk, so the measured figure is its own
    missing = {
        mount: needed - gains.get(mount, 0) for mount, needed in _bytes_lacking(snapshot, free).items()
    }
    return {mount: short for mount, short in missing.items() if short > 0}


def obstacles(snapshot: Snapshot, planned: Sequence[Item], mounts: Iterable[str]) -> list[Obstacle]:
    """Return, biggest first, what stands between the plan and its goal on those disks."""
    items, chosen = disks.by_disk(snapshot.found.items), disks.by_disk(planned)
    found = (
        Obstacle(item, frees)
        for mount in mounts
        for item, frees in selection.obstacles(items.get(mount, []), chosen.get(mount, []), _MOST_OBSTACLES)
    )
    return sorted(found, key=lambda obstacle: -obstacle.frees)[:_MOST_OBSTACLES]
