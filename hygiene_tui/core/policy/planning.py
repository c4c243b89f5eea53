"""The rules of a removal: in which order the items go, whether one may still go, and why df differs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Writer
from hygiene_tui.core.item import Item, ItemType, outermost
from hygiene_tui.core.objection import Verdict, not_covered, reason_of
from hygiene_tui.core.report import Estimate, FreeSpaceDelta, ItemResult, Outcome

BATCH = 100  # files that are judged and journalled together; each is read again just before it goes
_ORDER = {item_type: rank for rank, item_type in enumerate(ItemType)}
_FLOAT_ERROR = 0.001  # seconds; the times that we put back on a folder have been through a float


def in_order(chosen: Iterable[Item], among: Sequence[Item]) -> tuple[Item, ...]:
    """Return the items to delete for a choice, in order. A folder's worktrees go before the folder."""
    items = outermost(item for item in chosen if item.verdict is not Verdict.KEEP)
    worktrees = {git.path for item in items if item.item_type is ItemType.FOLDER for git in item.worktrees}
    items += [item for item in among if item.path in worktrees and item.verdict is not Verdict.KEEP]
    return tuple(sorted(items, key=lambda item: (_ORDER[item.item_type], -item.depth, item.path)))


def batches(items: Iterable[Item]) -> Iterator[Sequence[Item]]:
    """Yield the items in order, in the groups that are journalled together. Only single files share one."""
    for item_type, same_type in groupby(items, key=lambda item: item.item_type):
        group = list(same_type)
        size = BATCH if item_type is ItemType.LOG else 1
        for start in range(0, len(group), size):
            yield group[start : start + size]


def refusal(approved: Item, fresh: Item | None, needs_proof: bool = False) -> str:
    """Return why an approved item may no longer go, or an empty string when it may.

    `fresh` is the item as it was judged a moment ago. With `needs_proof`, all of it must come back.
    """
    if fresh is None or (fresh.kind, fresh.item_type) != (approved.kind, approved.item_type):
        return "gone, or no longer a candidate"
    if fresh.footprint.identity != approved.footprint.identity:
        return "replaced since the preview"
    if new_objections := not_covered(fresh.objections, (*approved.objections, *approved.waived)):
        return reason_of(new_objections)
    if (needs_proof or approved.waived) and not fresh.may_go_early:
        return "something needs it now" if fresh.is_wanted else "not all of it is proven to come back"
    if not set(fresh.members) <= set(approved.members):
        return "more would go with it than at the preview"
    if fresh.newest > approved.newest + _FLOAT_ERROR or fresh.footprint.files > approved.footprint.files:
        return "written to since the preview"
    if fresh.item_type is ItemType.FOLDER and fresh.worktrees:
        return f"still holds the worktree {fresh.worktrees[0].path}"
    if fresh.container.tags != approved.container.tags:
        return "its tags changed since the preview"
    return ""


def about_virtual_machine(items: Iterable[Item], results: Iterable[ItemResult]) -> list[str]:
    """Return a remark if something went from a virtual machine, as df cannot show that yet."""
    late = {item.path for item in items if item.container.is_in_a_vm}
    if any(result.path in late and result.outcome is Outcome.DELETED for result in results):
        return [
            "the container engine runs in a virtual machine, whose file on this disk shrinks a little later"
        ]
    return []


def about_snapshots(mount: str, count: int) -> str:
    return (
        f"Time Machine or a backup tool has {words.count(count, 'local snapshot')}, which can hold deleted"
        f" files for 24 hours; this thins them, and loses those restore points:"
        f" {words.command(('tmutil', 'thinlocalsnapshots', mount, str(10**12), '4'))}"
    )


def why_df_differs(
    estimate: Estimate,
    deltas: Sequence[FreeSpaceDelta],
    results: Sequence[ItemResult],
    writers: Sequence[Writer],
) -> list[str]:
    """Return the visible reasons why df moved by more or less than the estimate."""
    freed = sum(delta.freed for delta in deltas)
    slack = estimate.slack
    shelves = [result.shelf_size for result in results if result.shelf_size]
    causes = []
    if shelves:
        causes.append(
            f"{words.size(sum(shelves))} was saved on {words.count(len(shelves), 'shelf', 'shelves')}"
        )
    if estimate.linked > slack:
        causes.append(f"{words.size(estimate.linked)} stays, held by hard links or clones elsewhere")
    if estimate.shared > slack and freed < estimate.high - slack:
        causes.append(f"up to {words.size(estimate.shared)} was shared with other files, or compressed")
    # The estimate allows for saved files, but not for a clone's commits or a shelf's own blocks.
    if freed + sum(shelves) < estimate.low - slack:
        causes += _why_less_was_freed(deltas, results, writers)
    elif freed > estimate.high + slack:
        why = "shelves are compressed" if shelves else "metadata was freed too"
        causes.append(f"df rose by more than the estimate: {why}, or something else deleted")
    return causes


def _why_less_was_freed(
    deltas: Sequence[FreeSpaceDelta], results: Sequence[ItemResult], writers: Sequence[Writer]
) -> list[str]:
    causes = []
    not_removed = (result for result in results if result.outcome not in (Outcome.DELETED, Outcome.EMPTIED))
    if stayed := sum(result.size for result in not_removed):
        causes.append(f"{words.size(stayed)} was skipped or failed")
    causes += [f"{writer.name}, pid {writer.pid}, was writing {writer.path}" for writer in writers[:3]]
    if full := [delta.mount for delta in deltas if not delta.before]:
        causes.append(f"{full[0]} was full: the room reserved for root is refilled before df shows any")
    return causes or ["no cause seen: something else wrote to the disk, or a snapshot holds the space"]
