"""Object to deleting what something else still names, or may name for all that we could find out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from hygiene_tui.core.facts.references import FailedProbe, Link, References
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import Code, Objection, Verdict, keep, review
from hygiene_tui.core.paths import inner, name_of, overlap, upwards, within
from hygiene_tui.core.saving import LEAST_LIMIT
from hygiene_tui.core.tools.table import CACHES

_REMADE_BY_THE_BUILD = ("compile_commands.json",)
_SIGNS_OF_WORK = (Code.ACTIVE, Code.IN_USE, Code.TOO_YOUNG)


def may_be_needed(item: Item) -> bool:
    """Whether references count for it. They do not for what our own records say is over."""
    return item.shape not in (Shape.RUN, Shape.LEFTOVER)


def with_failed_probes(items: Sequence[Item], failed: Sequence[FailedProbe]) -> Sequence[Item]:
    """Return the items, each kept if one of the probes could have protected it."""

    def doubted(item: Item) -> Item:
        texts = [each.text for each in failed if may_be_needed(item) and overlap(item.path, each.folder)]
        return item.objected_to(*(keep(Code.PROBE_FAILED, text) for text in texts)) if texts else item

    return list(map(doubted, items)) if failed else items


def with_dependents(items: Sequence[Item], links: Iterable[Link], index: References) -> list[Item]:
    """Return the items, each with objections for the walks' `links` and the index's that it would break."""
    walked = References(links)
    inward = {
        item.path: found
        for item in filter(may_be_needed, items)
        if (
            found := [
                link
                for link in (*walked.into(item.path), *index.into(item.path))
                if not within(link.source, item.path)
            ]
        )
    }
    by_path = {item.path: item for item in with_failed_probes(items, index.failed)}
    # A budget or the guard may take the item and leave what links to it. Only scratch is made again.
    scratch = {path: item for path, item in by_path.items() if item.shape is Shape.SCRATCH}
    for path, into in inward.items():
        if any(_would_be_missed(link, by_path[path], scratch) for link in into):
            by_path[path] = replace(by_path[path], is_wanted=True)
    judged = dict(by_path)
    # An item that now stays no longer takes its own links away, so go on until nothing changes.
    while changed := {
        path: item
        for path, into in inward.items()
        if (item := by_path[path].objected_to(*_objections(by_path[path], into, judged))) != judged[path]
    }:
        judged |= changed
    return list(judged.values())


def _objections(item: Item, links: Sequence[Link], by_path: Mapping[str, Item]) -> Iterator[Objection]:
    if borrowers := sorted(link.source for link in links if link.borrows_objects):
        yield keep(
            Code.LENDS_OBJECTS,
            f"the clone {borrowers[0]} borrows its git objects; `git repack -a` there ends that",
        )
    if item.loss is Loss.PACKAGE_CACHE:
        yield from _of_installs([link for link in links if link.is_checked_against], by_path)
    missed = [link for link in links if not link.borrows_objects and _would_be_missed(link, item, by_path)]
    if missed:
        first = min(missed, key=lambda link: (link.is_mention, link.source))
        sources = sorted({link.source for link in missed})
        more = f" (and {len(sources) - 1:,} more)" if len(sources) > 1 else ""
        text = _wording(first).format(inner(first.source, item.task) + more)
        # An environment that runs from a cache would break without a word.
        runs_from_it = item.shape is Shape.STORE and (not first.is_mention or _is_a_program(item))
        yield keep(Code.LINKED_TO, text) if runs_from_it else review(Code.LINKED_TO, text, *sources)


def _of_installs(links: Sequence[Link], by_path: Mapping[str, Item]) -> Iterator[Objection]:
    """A declaration would later let these go unchecked, with nobody there to be warned of that."""
    holders = (by_path[path] for link in links for path in upwards(link.source) if path in by_path)
    staying = [
        holder
        for holder in holders
        if holder.root.is_declared_tasks or holder.root.behaviour.goes_whole
        if holder.verdict is not Verdict.PURGE and holder.size > LEAST_LIMIT
    ]
    if staying:
        first = min(staying, key=lambda holder: (holder.may_be_planned, holder.path))
        text = f"without it, edits of the packages in {first.path} cannot be found"
        # A bulk selection takes such installs before their cache.
        yield review(Code.NOT_OWNED if first.may_be_planned else Code.LINKED_TO, text)


def _is_a_program(item: Item) -> bool:
    return item.shape is Shape.STORE and item.rule in CACHES and bool(CACHES[item.rule].versions)


def _wording(link: Link) -> str:
    if link.while_worked_in:
        return "the worktree {} is being worked in, and has no dependencies but these"
    if link.is_input or link.is_dependency:
        return "{} depends on it"
    return "{} names it, or something that runs with it" if link.is_mention else "the link {} points into it"


def _would_be_missed(link: Link, item: Item, by_path: Mapping[str, Item]) -> bool:
    """Whether somebody would miss what the link points to."""
    if link.is_input or link.is_checked_against:
        return link.is_input
    if link.while_worked_in:
        return link.source in by_path and any(map(by_path[link.source].has_objection, _SIGNS_OF_WORK))
    # A setting that says where a cache is does not need what is in it.
    is_its_place = link.is_mention and item.shape is Shape.STORE and link.target == item.path
    if (
        (is_its_place and not _is_a_program(item))
        or _is_own(link, item, by_path)
        or name_of(link.source) in _REMADE_BY_THE_BUILD
    ):
        return False
    codes = {objection.code for objection in item.objections}
    return not any(
        holder.verdict is Verdict.PURGE
        or (holder.task == item.task and {objection.code for objection in holder.objections} <= codes)
        for path in upwards(link.source)
        if (holder := by_path.get(path))
    )


def _is_own(link: Link, item: Item, by_path: Mapping[str, Item]) -> bool:
    """Whether a project only uses its own scratch, which it makes again when work on it resumes."""
    if not (link.among_packages or link.is_mention) or item.shape is not Shape.SCRATCH:
        return False
    around = (by_path[path] for path in upwards(item.path) if path in by_path)
    worktree = next((each.path for each in around if each.shape is Shape.WORKTREE), item.task)
    return within(link.source, item.task) and within(link.source, worktree)
