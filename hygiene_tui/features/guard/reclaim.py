"""The guard: on a low disk, delete wholly proven and idle scratch in owned places, until it is green."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.uses import Uses
from hygiene_tui.core.item import Item, Loss, Shape, ready
from hygiene_tui.core.objection import Code, review
from hygiene_tui.core.paths import PathSet, within
from hygiene_tui.core.policy import selection
from hygiene_tui.core.report import Approval, Authority, FreeSpaceDelta, Outcome, Report
from hygiene_tui.core.units import DAY, HOUR
from hygiene_tui.engine import apply, disks, plans
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.scope import declared_roots
from hygiene_tui.features.guard import snapshots
from hygiene_tui.reports import purge_text
from hygiene_tui.store.guard import Held, Taken, guard_file
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.volumes import read_mounts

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
    """Raises HygieneError, with nothing deleted, as `apply` does. It signals no process."""
    scope, now, file = context.scope, context.clock(), guard_file(context.scope.places.state)
    config = replace(scope.config, roots=tuple(declared_roots(scope)), for_guard=True)
    log, mounts = file.read_or_empty(), [volume.mount for volume in low]
    held = [earlier for earlier in log.held if snapshots.is_still_held(earlier, now)]
    refused = {path: time for path, time in log.refused.items() if 0 <= now - time < _REFUSED_FOR}
    reports: list[Report] = []
    with closing(Context(replace(scope, config=config), context.clock)) as guarded:
        inventory = Inventory(guarded)
        inventory.relist(read_mounts())
        list(inventory.refresh([unit for unit in inventory.scan_units if _is_on(low, inventory, unit.path)]))
        every = inventory.findings(uses := read_uses(), now, with_covered=True).items
        taken = dict(_with_makers(log.taken, every, uses, inventory, now))
        idle_since = now - config.guard_min_idle  # a limit that the person wrote may be shorter
        may_go = [item for item in ready(every) if item.may_go_early and item.newest <= idle_since]
        remade = {it.path for it in may_go if it.path in taken and len(taken[it.path].times) >= _MOST_TIMES}
        left_alone = PathSet({*remade, *refused})
        may_go = [item for item in may_go if not left_alone.below(item.path)]
        try:
            for mount in mounts:
                reports.extend(_rounds(guarded, mount, may_go, every, held))
        except HygieneError:
            if not reports:  # otherwise what has gone must still be recorded and said
                raise
    whole = _joined(reports) if reports else None
    gone = whole.having(Outcome.DELETED) if whole else []
    for result in whole.results if whole else ():
        if result.outcome is Outcome.DELETED:
            before = taken.get(result.path, Taken())
            taken[result.path] = replace(before, times=(*before.times, now))
        else:
            refused[result.path] = now
    new = replace(log, taken=taken, refused=refused, held=tuple(held))
    if whole and gone:
        new = replace(new, time=now, freed=whole.freed, items=len(gone))
    if new != log:
        file.try_update(lambda _: new)
    after = disks.read_volumes(scope, inventory.mounts, mounts)[0]
    still_low = [volume for volume in after if volume.free < volume.low]
    remarks = {f"remade {path}": _about_maker(path, taken[path]) for path in sorted(remade)}
    remarks |= _about_disks(still_low, held)
    return Reclaimed(whole, remarks, {volume.mount: volume.low - volume.free for volume in still_low})


def _rounds(
    context: Context, mount: str, may_go: Sequence[Item], every: Sequence[Item], held: list[Held]
) -> Iterator[Report]:
    """Delete on one disk, and choose again while some of the choice stays. Adds to `held`."""
    may_go = [item for item in may_go if item.disk == mount]
    while fresh := disks.read_volumes(context.scope, read_mounts(), [mount])[0]:  # the scan took time
        volume = fresh[0]
        needed = volume.low - volume.free - snapshots.on_its_way(held, volume)
        if volume.usage.purgeable is None or not (chosen := _least(may_go, needed)):
            return
        report = apply.apply(context, Approval(plans.plan(context, chosen, every), Authority.GUARD))
        held.extend(snapshots.newly_held(report, volume, context.clock()))
        yield report
        gone = {result.path for result in report.having(Outcome.DELETED)}
        if gone.issuperset(item.path for item in chosen):
            return
        tried = PathSet(item.path for item in chosen)
        may_go = [item for item in may_go if not tried.touching(item.path)]


def _joined(reports: Sequence[Report]) -> Report:
    """Return the rounds as one report, with one df delta for each disk."""
    deltas: dict[str, FreeSpaceDelta] = {}
    for delta in (delta for report in reports for delta in report.deltas):
        deltas[delta.mount] = replace(deltas.get(delta.mount, delta), after=delta.after)
    results = tuple(result for report in reports for result in report.results)
    return replace(reports[0], results=results, deltas=tuple(deltas.values()))


def _is_on(volumes: Sequence[Volume], inventory: Inventory, path: str) -> bool:
    mounts = inventory.mounts
    return any(
        mounts.filesystem(path).path == volume.mount or within(volume.mount, path) for volume in volumes
    )


def _least(items: Sequence[Item], needed: int) -> list[Item]:
    """Return no more than green needs. They are all planned as early, so that the least loss goes first."""
    if needed <= 0:
        return []
    early = [item.objected_to(review(Code.TOO_YOUNG, "")) for item in items]
    paths = {item.path for item in _scratch_first(early, needed)}
    return [item for item in items if item.path in paths]


def _scratch_first(items: Sequence[Item], needed: int) -> list[Item]:
    """Return scratch, and only if all of it falls short, the merged worktrees that make a difference."""
    scratch = [item for item in items if not item.worktrees and item.loss is not Loss.CHECKOUT]
    merged = [item for item in items if item.shape is Shape.WORKTREE and item.worktrees[0].merged]
    choice = selection.Selection(items)
    for item in selection.cheapest(scratch, needed):
        choice.add(item)
    least_gain = (needed - choice.freed) * _LEAST_SHARE
    for worktree in sorted(merged, key=lambda item: (item.newest, item.path)):
        if choice.freed >= needed:
            break
        if choice.add(worktree) < least_gain:
            choice.remove(worktree)
    return list(choice.chosen.values())


def _with_makers(
    taken: Mapping[str, Taken], items: Sequence[Item], uses: Uses, inventory: Inventory, now: float
) -> Iterator[tuple[str, Taken]]:
    """Yield the last day's deletions. Whoever works beside one that has come back is taken for its maker."""
    tasks = {item.path: item.task for item in items if item.path in taken}
    for path, it in taken.items():
        if times := tuple(when for when in it.times if 0 <= now - when < DAY):
            task = tasks.get(path, path)
            users = [f"{use.name}, pid {use.pid}" for use in uses.inside(task) if not use.ours]
            visits = sorted(inventory.agents.visits_to(task), key=lambda visit: -visit.time)
            agents = [f"{visit.tool}, session {visit.session}" for visit in visits if visit.time > times[0]]
            yield path, Taken(times, next(iter((*agents, *users)), it.maker))


def _about_maker(path: str, it: Taken) -> str:
    maker = it.maker or "something that was never seen running"
    return words.printable(
        f"The guard leaves {path}, which it has deleted twice in a day. It is made again by {maker}."
    )


def _about_disks(volumes: Sequence[Volume], held: Sequence[Held]) -> Iterator[tuple[str, str]]:
    for volume in volumes:
        if volume.usage.purgeable is None:
            text = (
                f"The guard takes nothing on {volume.mount}: macOS did not say how much of it is purgeable."
            )
            yield f"purgeable {volume.mount}", words.printable(text)
        elif size := snapshots.on_its_way(held, volume):
            yield f"held {volume.mount}", snapshots.about_held(volume.mount, size)


def shortfall(mount: str, short: int, host: str) -> str:
    return words.printable(
        f"After the guard's turn on {host}, {mount} is still {words.size(short)} short of green."
        " Run `hygiene` and press g to see what else can go."
    )


def message(report: Report, host: str) -> str:
    """Return what it did, with the df delta and each way back."""
    gone = report.having(Outcome.DELETED)
    lines = [f"The guard on {host} deleted {words.count(len(gone), 'idle item')}, proven to come back."]
    lines += (f"  Measured by df: {purge_text.delta(change)}" for change in report.deltas)
    for result in purge_text.troubles_first(report)[:_MOST_LISTED]:
        fate = f"way back: {result.way_back}" if result in gone else f"{result.outcome}: {result.detail}"
        lines += (f"  {words.size(result.size):>9}  {result.path}", f"{'':13}{fate}")
    lines.append("`hygiene log` has all of it, and `hygiene restore PATH --rebuild` brings an item back.")
    return "\n".join(map(words.printable, lines))
