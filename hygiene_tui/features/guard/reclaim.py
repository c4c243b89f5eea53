"""The guard: on a low disk, delete wholly proven and idle scratch in owned places, until it is green."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.uses import Uses
from hygiene_tui.core.item import Item, Loss, Shape, ready
from hygiene_tui.core.objection import TOO_YOUNG, review
from hygiene_tui.core.paths import within
from hygiene_tui.core.policy import selection
from hygiene_tui.core.report import GUARD, Approval, Outcome, Report
from hygiene_tui.core.units import DAY
from hygiene_tui.engine import apply, disks, plans
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.scope import declared_roots
from hygiene_tui.features.purge import purge_text
from hygiene_tui.store.guard import GuardLog, Taken, guard_file
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.volumes import read_mounts

_MOST_TIMES = 2  # that one path is deleted in a day
_MOST_LISTED = 20
_LEAST_SHARE = 0.1  # that a worktree must free, of what the disk still lacks once the scratch is gone


@dataclass(frozen=True, slots=True)
class Reclaimed:
    report: Report | None  # None if nothing could be taken
    remade: Mapping[str, str]  # the paths that it no longer takes, each with a sentence
    short: Mapping[str, int]  # the bytes that each disk still lacks, by mount point


def reclaim(context: Context, low: Sequence[Volume]) -> Reclaimed:
    """Raises HygieneError, with nothing deleted, as `apply` does. It signals no process."""
    scope, now, file = context.scope, context.clock(), guard_file(context.scope.places.state)
    config = replace(scope.config, roots=tuple(declared_roots(scope)), for_guard=True)
    with closing(Context(replace(scope, config=config), context.clock)) as guarded:
        inventory = Inventory(guarded)
        inventory.relist(read_mounts())
        list(inventory.refresh([it for it in inventory.scan_units if _is_on(low, inventory, it.path)]))
        every = inventory.findings(uses := read_uses(), now, with_covered=True).items
        taken = dict(_with_makers(file.read_or_empty().taken, every, uses, inventory, now))
        idle_since = now - config.guard_min_idle  # a limit that the person wrote may be shorter
        may_go = [item for item in ready(every) if item.may_go_early and item.newest <= idle_since]
        remade = {it.path for it in may_go if it.path in taken and len(taken[it.path].times) >= _MOST_TIMES}
        mounts = [volume.mount for volume in low]
        fresh = disks.read_volumes(scope, inventory.mounts, mounts)[0]  # the scan took time
        chosen = _least([it for it in may_go if not any(within(path, it.path) for path in remade)], fresh)
        report = apply.apply(guarded, Approval(plans.plan(guarded, chosen, every), GUARD)) if chosen else None
    gone = report.having(Outcome.DELETED) if report else []
    for result in gone:
        before = taken.get(result.path, Taken())
        taken[result.path] = replace(before, times=(*before.times, now))
    if report and gone:
        file.try_update(lambda _: GuardLog(taken, now, report.freed, len(gone)))
    elif taken:
        file.try_update(lambda old: replace(old, taken=taken))
    after = disks.read_volumes(scope, inventory.mounts, mounts)[0]
    short = {volume.mount: volume.low - volume.free for volume in after if volume.free < volume.low}
    return Reclaimed(report, {path: _about_maker(path, taken[path]) for path in sorted(remade)}, short)


def _is_on(volumes: Sequence[Volume], inventory: Inventory, path: str) -> bool:
    mounts = inventory.mounts
    return any(mounts.filesystem(path).path == it.mount or within(it.mount, path) for it in volumes)


def _least(items: Sequence[Item], volumes: Sequence[Volume]) -> list[Item]:
    """Return no more than green needs. They are all planned as early, so that the least loss goes first."""
    early = disks.by_disk(item.objected_to(review(TOO_YOUNG, "")) for item in items)
    needs = ((early.get(it.mount, []), it.low - it.free) for it in volumes if it.free < it.low)
    paths = {item.path for group, needed in needs for item in _scratch_first(group, needed)}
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
