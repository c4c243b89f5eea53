"""The verdict on one cache."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import ACTIVE, NOT_OWNED, TOO_YOUNG, Objection, keep, review
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.policy import guards
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.tools.ecosystem import Cache
from hygiene_tui.core.tools.node import BROWSER_PROFILE, PLAYWRIGHT

KIND = "caches"
PROGRAM = "program"  # the field that names the tool which cleans it


@dataclass(frozen=True, slots=True, kw_only=True)
class CacheFacts:
    cache: Cache
    strangers: tuple[str, ...] = ()  # names that its tool does not make
    program: str = ""  # the tool that cleans it; empty if the folder is removed
    program_is_missing: bool = False
    stays: int = 0  # bytes that the tool leaves, besides those with a hard link elsewhere


def judge_cache(unit: IndexedUnit, facts: CacheFacts) -> Item:
    cache, top, config = facts.cache, unit.top, unit.config
    # `--older-than` replaces the limit, but only the configuration opts in.
    limit = unit.limit if config.cache_age is None or config.older_than is not None else config.cache_age
    item = unit.item(
        kind=KIND,
        shape=Shape.STORE,
        rule=cache.name,
        target=top,
        task=top,
        objections=_objections(top.path, facts),
        newest=top.newest,
        limit=limit,
        timing=_timing(unit, facts, limit),
        way_back=None if _is_profile(top.path, cache) else cache.way_back,
        loss=None if cache.caution or facts.program_is_missing else Loss.CACHE,
    )
    return replace(
        with_proof(unit, item, top),
        linked=min(item.size, item.linked + facts.stays),
        fields=((PROGRAM, facts.program),) if facts.program else (),
    )


def _is_profile(path: str, cache: Cache) -> bool:
    return cache is PLAYWRIGHT and bool(BROWSER_PROFILE.fullmatch(name_of(path)))


def _objections(path: str, facts: CacheFacts) -> Iterator[Objection]:
    if facts.strangers:
        text = f"holds {words.some(facts.strangers)}, which its tool does not make"
        yield review("unexplained", text, *facts.strangers)
    if _is_profile(path, facts.cache):
        yield keep("logins", "a browser profile, which holds logins")
    elif facts.cache.caution:
        yield review("may-not-return", facts.cache.caution)


def _timing(unit: IndexedUnit, facts: CacheFacts, limit: float) -> Iterator[Objection]:
    if facts.cache.caution:
        return
    if unit.config.cache_age is None:
        text = "a cache: mark it to clear it, or set [caches] max_age to clear it unattended"
        if facts.program_is_missing:
            text = f"only {facts.program} may clear it; put {facts.program} on the PATH, then mark it"
        yield review(NOT_OWNED, text)
        return
    for objection in guards.of_age(unit.top.newest, limit, unit.world.now):
        # Every install writes to it, so only a process shows that it is in use.
        young = review(TOO_YOUNG, f"just written, under the {words.span(limit)} limit")
        yield young if objection.code == ACTIVE else objection
