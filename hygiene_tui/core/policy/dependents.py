"""Object to deleting an item that something else refers to: a link, a setting, a manifest or a clone.

A search for such references that failed is an objection too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from hygiene_tui.core.facts.references import FailedProbe, Link, References
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Objection, Verdict, keep, review
from hygiene_tui.core.paths import inner, name_of, overlap, upwards, within
from hygiene_tui.core.saving import LEAST_LIMIT
from hygiene_tui.core.tools.table import CACHES

_REMADE_BY_THE_BUILD = ("compile_commands.json",)
_SIGNS_OF_WORK = (Code.ACTIVE, Code.IN_USE, Code.TOO_YOUNG)


def may_be_needed(item: Item) -> bool:
    """Whether references count for it. They do not for what our own records say is over."""
    return item.item_type not in (ItemType.RUN, ItemType.UNFINISHED_REMOVAL)


def with_failed_probes(items: Sequence[Item], failed: Sequence[FailedProbe]) -> Sequence[Item]:
    """Return the items, each kept if one of the probes could have protected it."""

    def with_objections(item: Item) -> Item:
        texts = [probe.text for probe in failed if overlap(item.path, probe.folder)]
        if not texts or not may_be_needed(item):
            return item
        return item.objected_to(*(keep(Code.PROBE_FAILED, text) for text in texts))

    return [with_objections(item) for item in items] if failed else items


def with_dependents(items: Sequence[Item], links: Iterable[Link], index: References) -> list[Item]:
    """Return the items, each with objections for the walks' `links` and the index's that it would break."""
    incoming = _links_from_outside(items, References(links), index)
    by_path = {item.path: item for item in with_failed_probes(items, index.failed)}

    # A budget or the guard may take the item and leave what links to it. Only scratch is made again.
    scratch = {path: item for path, item in by_path.items() if item.item_type is ItemType.SCRATCH}
    for path, its_links in incoming.items():
        if any(_would_be_missed(link, by_path[path], scratch) for link in its_links):
            by_path[path] = replace(by_path[path], is_wanted=True)

    # An item that now stays no longer takes its own links away, so go on until nothing changes.
    judged = dict(by_path)
    while True:
        changed = {}
        for path, its_links in incoming.items():
            item = by_path[path].objected_to(*_objections(by_path[path], its_links, judged))
            if item != judged[path]:
                changed[path] = item
        if not changed:
            return list(judged.values())
        judged |= changed


def _links_from_outside(items: Iterable[Item], *sources: References) -> dict[str, list[Link]]:
    """Return, by an item's path, the links that end in it and start elsewhere."""
    incoming = {}
    for item in filter(may_be_needed, items):
        links = (link for references in sources for link in references.into(item.path))
        if from_outside := [link for link in links if not within(link.source, item.path)]:
            incoming[item.path] = from_outside
    return incoming


def _objections(item: Item, links: Sequence[Link], by_path: Mapping[str, Item]) -> Iterator[Objection]:
    if borrowers := sorted(link.source for link in links if link.borrows_objects):
        text = f"the clone {borrowers[0]} borrows its git objects; `git repack -a` there ends that"
        yield keep(Code.LENDS_OBJECTS, text)
    if item.loss is Loss.PACKAGE_CACHE:
        yield from _package_cache_objections([link for link in links if link.is_checked_against], by_path)
    missed = [link for link in links if not link.borrows_objects and _would_be_missed(link, item, by_path)]
    if missed:
        yield _broken_links_objection(item, missed)


def _broken_links_objection(item: Item, links: Sequence[Link]) -> Objection:
    example = min(links, key=lambda link: (link.is_mention, link.source))
    sources = sorted({link.source for link in links})
    subject = inner(example.source, item.task)
    if len(sources) > 1:
        subject += f" (and {len(sources) - 1:,} more)"

    if example.while_worked_in:
        text = f"the worktree {subject} is being worked in, and has no dependencies but these"
    elif example.is_input or example.is_dependency:
        text = f"{subject} depends on it"
    elif example.is_mention:
        text = f"{subject} names it, or something that runs with it"
    else:
        text = f"the link {subject} points into it"

    # An environment that runs from a cache would break without a word.
    runs_from_it = item.item_type is ItemType.STORE and (not example.is_mention or _is_a_program(item))
    return keep(Code.LINKED_TO, text) if runs_from_it else review(Code.LINKED_TO, text, *sources)


def _package_cache_objections(links: Sequence[Link], by_path: Mapping[str, Item]) -> Iterator[Objection]:
    """Yield an objection if the cache is needed to check an install that stays, and may later go unattended.

    Without the cache, a declaration would let that install go unchecked, with nobody there to be warned.
    """
    installs = [
        install
        for link in links
        for install in _items_around(link.source, by_path)
        if install.root.is_declared_tasks or install.root.behaviour.goes_whole
        if install.verdict is not Verdict.PURGE and install.size > LEAST_LIMIT
    ]
    if installs:
        example = min(installs, key=lambda install: (install.may_be_planned, install.path))
        text = f"without it, edits of the packages in {example.path} cannot be found"
        # A bulk selection takes such installs before their cache.
        yield review(Code.NOT_OWNED if example.may_be_planned else Code.LINKED_TO, text)


def _would_be_missed(link: Link, item: Item, by_path: Mapping[str, Item]) -> bool:
    """Whether somebody would miss what the link points to in the item."""
    if link.is_input:
        return True
    if link.is_checked_against:  # `_package_cache_objections` judges these
        return False
    if link.while_worked_in:
        worktree = by_path.get(link.source)
        return worktree is not None and any(worktree.has_objection(code) for code in _SIGNS_OF_WORK)
    # A setting that says where a cache is does not need what is in it.
    names_its_place = link.is_mention and item.item_type is ItemType.STORE and link.target == item.path
    if names_its_place and not _is_a_program(item):
        return False
    if _is_from_its_own_project(link, item, by_path) or name_of(link.source) in _REMADE_BY_THE_BUILD:
        return False
    return not any(_goes_no_later(source, item) for source in _items_around(link.source, by_path))


def _goes_no_later(source: Item, item: Item) -> bool:
    """Whether the item that holds a link goes now, or whenever the item that it points into does."""
    if source.verdict is Verdict.PURGE:
        return True
    return source.task == item.task and all(item.has_objection(held.code) for held in source.objections)


def _is_from_its_own_project(link: Link, item: Item, by_path: Mapping[str, Item]) -> bool:
    """Whether a project only uses its own scratch, which it makes again when work on it resumes."""
    if not (link.among_packages or link.is_mention) or item.item_type is not ItemType.SCRATCH:
        return False
    worktrees = (
        outer.path for outer in _items_around(item.path, by_path) if outer.item_type is ItemType.WORKTREE
    )
    return within(link.source, item.task) and within(link.source, next(worktrees, item.task))


def _is_a_program(item: Item) -> bool:
    """Whether it is one version of an installed program."""
    return item.item_type is ItemType.STORE and item.rule in CACHES and bool(CACHES[item.rule].versions)


def _items_around(path: str, by_path: Mapping[str, Item]) -> Iterator[Item]:
    """Yield the items that are the path or hold it, the innermost first."""
    return (by_path[folder] for folder in upwards(path) if folder in by_path)
