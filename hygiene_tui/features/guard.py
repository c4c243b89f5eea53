"""The guard: on a low disk, delete idle scratch that can be rebuilt exactly, until enough is free.

It is opt-in, runs with the alert, and signals no process. It remembers what it took, so that it does not
fight a job that makes the same folder again, and does not mistake space that a snapshot holds for a shortage.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.facts.world import AgeLimit, World
from hygiene_tui.core.item import Item, ItemType, ready
from hygiene_tui.core.ledger import ByteLedger
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.paths import PathSet, within
from hygiene_tui.core.policy import selection
from hygiene_tui.core.report import Approval, Authority, FreeSpaceDelta, Outcome, Report
from hygiene_tui.core.snapshot import Listing
from hygiene_tui.core.units import DAY, HOUR
from hygiene_tui.engine import apply, disks, plans
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scan import scan
from hygiene_tui.engine.scope import declared_roots
from hygiene_tui.reports import purge_text
from hygiene_tui.store.state_files import GuardedPath, SnapshotHold, guard_file
from hygiene_tui.system import host, macos

_MOST_TIMES = 2  # that one path is deleted in a day
_REFUSED_FOR = 6 * HOUR  # after which a path that stayed is tried again
_MOST_LISTED = 20
_LEAST_SHARE = 0.1  # that a worktree must free, of what the disk still lacks once the scratch is gone


@dataclass(frozen=True, slots=True)
class Reclaimed:
    report: Report | None  # None if nothing could be taken
    remarks: Mapping[str, str]  # why it holds back, by subject
    short: Mapping[str, int]  # the bytes that each disk still lacks, by mount point


def reclaim(context: Context, low: Sequence[Volume]) -> Reclaimed:
    """Take one turn on the low disks. Raises HygieneError, with nothing deleted, as `apply` does."""
    scope, now = context.scope, context.clock()
    log_file = guard_file(scope.places.state)
    log = log_file.read_or_empty()
    holds = [hold for hold in log.held if _is_still_held(hold, now)]
    refused = {path: time for path, time in log.refused.items() if 0 <= now - time < _REFUSED_FOR}

    age_limit = AgeLimit(for_guard=True, declared_roots=tuple(declared_roots(scope)))
    snapshot = scan(
        context, only=lambda listing: _units_on(low, listing), age_limit=age_limit, keep_nested=True
    )
    found = snapshot.found.items
    taken = dict(_taken_today(log.taken, found, snapshot.world, now))
    idle_since = now - scope.config.guard_min_idle  # a limit that the person wrote may be shorter
    may_go = [item for item in ready(found) if item.may_go_early and item.newest <= idle_since]
    remade = {item.path for item in may_go if len(taken.get(item.path, GuardedPath()).times) >= _MOST_TIMES}
    left_alone = PathSet({*remade, *refused})
    may_go = [item for item in may_go if not left_alone.below(item.path)]

    reports: list[Report] = []
    try:
        for volume in low:
            reports.extend(_delete_until_green(context, volume.mount, may_go, found, age_limit, holds))
    except HygieneError:
        if not reports:  # otherwise what has gone must still be recorded and said
            raise

    report, new_log = None, log
    if reports:
        report = _joined(reports)
        for result in report.results:
            if result.outcome is Outcome.DELETED:
                before = taken.get(result.path, GuardedPath())
                taken[result.path] = replace(before, times=(*before.times, now))
            else:
                refused[result.path] = now
        if deleted := report.having(Outcome.DELETED):
            new_log = replace(new_log, time=now, freed=report.freed, items=len(deleted))
    new_log = replace(new_log, taken=taken, refused=refused, held=tuple(holds))
    if new_log != log:
        log_file.try_update(lambda _: new_log)

    volumes, _ = disks.read_volumes(scope, snapshot.world.mounts, [volume.mount for volume in low])
    still_low = [volume for volume in volumes if volume.free < volume.low]
    remarks = {f"remade {path}": _about_remade(path, taken[path]) for path in sorted(remade)}
    remarks |= _about_disks(still_low, holds)
    return Reclaimed(report, remarks, {volume.mount: volume.low - volume.free for volume in still_low})


def _units_on(volumes: Sequence[Volume], listing: Listing) -> Iterator[ScanUnit]:
    """Yield the scan units that lie on one of the disks, or hold its mount point."""
    for unit in listing.scan_units:
        disk = listing.mounts.filesystem(unit.path).path
        if any(volume.mount == disk or within(volume.mount, unit.path) for volume in volumes):
            yield unit


def _taken_today(
    taken: Mapping[str, GuardedPath], items: Sequence[Item], world: World, now: float
) -> Iterator[tuple[str, GuardedPath]]:
    """Yield the last day's deletions. Whoever works beside one that has come back is taken for its maker."""
    tasks = {item.path: item.task for item in items if item.path in taken}
    for path, earlier in taken.items():
        if times := tuple(time for time in earlier.times if 0 <= now - time < DAY):
            task = tasks.get(path, path)
            visits = sorted(world.agents.visits_to(task), key=lambda visit: -visit.time)
            makers = [f"{visit.tool}, session {visit.session}" for visit in visits if visit.time > times[0]]
            makers += [f"{use.name}, pid {use.pid}" for use in world.uses.inside(task) if not use.ours]
            yield path, GuardedPath(times, makers[0] if makers else earlier.maker)


def _delete_until_green(
    context: Context,
    mount: str,
    may_go: Sequence[Item],
    among: Sequence[Item],
    age_limit: AgeLimit,
    holds: list[SnapshotHold],
) -> Iterator[Report]:
    """Delete on one disk, and choose again while some of the choice stays. Adds to `holds`."""
    scope = context.scope
    may_go = [item for item in may_go if item.disk == mount]
    while True:
        volumes, _ = disks.read_volumes(scope, scope.machine.read_mounts(), [mount])  # the scan took time
        if not volumes or volumes[0].usage.purgeable is None:
            return
        volume = volumes[0]
        chosen = _choose(may_go, volume.low - volume.free - _held_bytes(holds, volume))
        if not chosen:
            return
        report = apply.apply(
            context, Approval(plans.plan(context, chosen, among), Authority.GUARD, age_limit)
        )
        if hold := _new_hold(report, volume, context.clock()):
            holds.append(hold)
        yield report
        deleted = {result.path for result in report.having(Outcome.DELETED)}
        if deleted.issuperset(item.path for item in chosen):
            return
        tried = PathSet(item.path for item in chosen)
        may_go = [item for item in may_go if not tried.touching(item.path)]


def _choose(items: Sequence[Item], needed: int) -> list[Item]:
    """Return no more than is needed: scratch, and if that falls short, the merged worktrees that help."""
    if needed <= 0:
        return []
    scratch = [item for item in items if not item.worktrees and item.loss is not Loss.CHECKOUT]
    merged = [
        item for item in items if item.item_type is ItemType.WORKTREE and item.worktrees[0].commits.merged
    ]
    ledger = ByteLedger(items)
    for item in selection.cheapest(scratch, needed, all_are_early=True):
        ledger.add(item)
    least_gain = (needed - ledger.freed) * _LEAST_SHARE
    for worktree in sorted(merged, key=lambda item: (item.newest, item.path)):
        if ledger.freed >= needed:
            break
        if ledger.add(worktree) < least_gain:
            ledger.remove(worktree)
    return list(ledger.chosen.values())


def _joined(reports: Sequence[Report]) -> Report:
    """Return several reports as one, with one df delta for each disk."""
    deltas: dict[str, FreeSpaceDelta] = {}
    for report in reports:
        for delta in report.deltas:
            deltas[delta.mount] = replace(deltas.get(delta.mount, delta), after=delta.after)
    results = tuple(result for report in reports for result in report.results)
    return replace(reports[0], results=results, deltas=tuple(deltas.values()))


# On macOS a local snapshot can hold what the guard deleted. That space counts as freed.


def _new_hold(report: Report, volume: Volume, now: float) -> SnapshotHold | None:
    """Return what df should have shown and did not, unless the disk is known to have no snapshot.

    The report is of this disk alone, and `volume` is from before it.
    """
    deleted = sum(result.frees for result in report.having(Outcome.DELETED))
    missing = min(deleted, report.estimate.high) - max(0, report.freed)
    if host.LINUX or missing <= report.estimate.slack:
        return None
    snapshots = macos.local_snapshots(volume.mount)  # None if macOS does not say
    if snapshots == ():
        return None
    return SnapshotHold(volume.mount, missing, now, volume.usage.purgeable or 0, snapshots)


def _is_still_held(hold: SnapshotHold, now: float) -> bool:
    """Return whether a snapshot of that time is left. Where that is unknown: Time Machine's last a day."""
    present = macos.local_snapshots(hold.mount)
    if present is None or hold.snapshots is None:
        return present != () and 0 <= now - hold.time < DAY
    return not set(hold.snapshots).isdisjoint(present)


def _held_bytes(holds: Sequence[SnapshotHold], volume: Volume) -> int:
    """Return the held bytes of that disk, less those that macOS has since come to count as purgeable."""
    on_disk = [hold for hold in holds if hold.mount == volume.mount]
    if not on_disk:
        return 0
    counted = max(0, (volume.usage.purgeable or 0) - on_disk[0].purgeable)
    return max(0, sum(hold.size for hold in on_disk) - counted)


# What it says


def _about_remade(path: str, taken: GuardedPath) -> str:
    maker = taken.maker or "something that was never seen running"
    return words.printable(
        f"The guard leaves {path}, which it has deleted twice in a day. It is made again by {maker}."
    )


def _about_disks(volumes: Sequence[Volume], holds: Sequence[SnapshotHold]) -> Iterator[tuple[str, str]]:
    for volume in volumes:
        mount = volume.mount
        if volume.usage.purgeable is None:
            text = f"The guard takes nothing on {mount}: macOS did not say how much of it is purgeable."
            yield f"purgeable {mount}", words.printable(text)
        elif size := _held_bytes(holds, volume):
            text = (
                f"A local snapshot of {mount} still holds {words.size(size)} that the guard deleted."
                " The guard counts that as freed, and takes nothing in its place."
            )
            yield f"held {mount}", words.printable(text)


def shortfall(mount: str, short: int, machine: str) -> str:
    return words.printable(
        f"After the guard's turn on {machine}, {mount} is still {words.size(short)} short of green."
        " Run `hygiene` and press g to see what else can go."
    )


def message(report: Report, machine: str) -> str:
    """Return what it did, with the df delta and each way back."""
    deleted = report.having(Outcome.DELETED)
    lines = [f"The guard on {machine} deleted {words.count(len(deleted), 'idle item')}, proven to come back."]
    lines += (f"  Measured by df: {purge_text.delta(change)}" for change in report.deltas)
    for result in purge_text.troubles_first(report)[:_MOST_LISTED]:
        fate = f"way back: {result.way_back}" if result in deleted else f"{result.outcome}: {result.detail}"
        lines += (f"  {words.size(result.size):>9}  {result.path}", f"{'':13}{fate}")
    lines.append("`hygiene log` has all of it, and `hygiene restore PATH --rebuild` brings an item back.")
    return "\n".join(map(words.printable, lines))
