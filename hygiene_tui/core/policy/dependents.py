"""Object to deleting what something else still points into: a link, or a clone that borrows its objects."""

from collections.abc import Iterator, Sequence

from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Objection, Verdict, keep, review
from hygiene_tui.core.paths import PathSet, inner, name_of, upwards, within

_REMADE_BY_THE_BUILD = ("compile_commands.json",)


def with_dependents(items: Sequence[Item], links: Sequence[Link]) -> list[Item]:
    """Return the items, each with an objection for the first link into it that would be left behind."""
    by_target: dict[str, list[Link]] = {}
    for link in links:
        by_target.setdefault(link.target, []).append(link)
    targets = PathSet(by_target)
    inward = {
        item.path: found
        for item in items
        if item.shape not in (Shape.RUN, Shape.LEFTOVER)
        if (
            found := [
                link
                for target in targets.below(item.path)
                for link in by_target[target]
                if not within(link.source, item.path)
            ]
        )
    }
    by_path = {item.path: item for item in items}
    # An item that now stays no longer takes its own links away, so go on until nothing changes.
    while newly := {
        path: objections
        for path, found in inward.items()
        if (objections := list(_objections(by_path[path], found, by_path)))
    }:
        for path, objections in newly.items():
            by_path[path] = by_path[path].objected_to(*objections)
            del inward[path]
    return list(by_path.values())


def _objections(item: Item, links: Sequence[Link], by_path: dict[str, Item]) -> Iterator[Objection]:
    if borrowers := sorted(link.source for link in links if link.borrows_objects):
        yield keep(
            "lends-objects",
            f"the clone {borrowers[0]} borrows its git objects; `git repack -a` there ends that",
        )
    counted = sorted(
        {link.source for link in links if not link.borrows_objects and _would_be_missed(link, item, by_path)}
    )
    if counted:
        more = f" (and {len(counted) - 1:,} more)" if len(counted) > 1 else ""
        text = f"the link {inner(counted[0], item.task)}{more} points into it"
        # An environment that runs from a cache would break without a word.
        yield keep("linked-to", text) if item.shape is Shape.STORE else review("linked-to", text, *counted)


def _would_be_missed(link: Link, item: Item, by_path: dict[str, Item]) -> bool:
    """Whether somebody would miss what the link points to."""
    is_own = link.among_packages and item.shape is Shape.SCRATCH and within(link.source, item.task)
    if is_own or name_of(link.source) in _REMADE_BY_THE_BUILD:
        return False
    codes = {each.code for each in item.objections}
    return not any(
        holder.verdict is Verdict.PURGE
        or (holder.task == item.task and {each.code for each in holder.objections} <= codes)
        for path in upwards(link.source)
        if (holder := by_path.get(path))
    )
