"""The verdicts for a container engine's images, build cache and volumes."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from hygiene_tui.core import words
from hygiene_tui.core.facts.containers import EngineObject, ObjectType
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import IN_USE, TOO_YOUNG, Objection, keep, review
from hygiene_tui.core.policy.unit import IndexedUnit

KIND = "containers"
_ON_THIS_MACHINE = re.compile(r"(?:(?:[\w.-]+\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])(?::\d+)?/")


def can_be_pulled(tags: Iterable[str], sources: Iterable[str]) -> bool:
    """Whether a tag names one of the sources. A registry on this machine may be scratch itself."""
    remote = {_short_name(source) for source in sources if not _ON_THIS_MACHINE.match(source)}
    return any(_short_name(tag.rpartition(":")[0]) in remote for tag in tags)


def _short_name(repository: str) -> str:
    return repository.removeprefix("docker.io/").removeprefix("library/")


def last_seen_in_use(
    objects: list[EngineObject], before: Mapping[str, float], now: float
) -> dict[str, float]:
    """Return, by path, when each object was last seen in use, or else first seen.

    An image's creation time is no guide: an old one may have been pulled today.
    """
    return {
        each.path: now if each.user else before.get(each.path, now)
        for each in objects
        if each.last_used is None
    }


def judge_object(unit: IndexedUnit, each: EngineObject, newest: float, disk: str) -> Item:
    limit, idle, records = unit.config.container_limit(), unit.world.now - newest, unit.world.records
    pullable = can_be_pulled(each.names, each.sources)
    ways_back = {
        ObjectType.IMAGE: f"docker pull {shlex.quote(each.names[0])}" if pullable else None,
        ObjectType.BUILD_CACHE: "the next build makes it again",
    }

    def objections() -> Iterator[Objection]:
        if each.type is ObjectType.VOLUME:
            yield keep("volume", "volumes hold data, and are never removed")
        if records.error:
            yield keep("probe-failed", records.error)
        if each.path in records.protected:
            yield keep("protected", "protected by you")
        if each.user:
            yield keep(IN_USE, f"used by {each.user}")
        if each.names and not pullable:
            yield review("not-pullable", "tagged, and nothing proves that it can be pulled again")
        if idle < limit:
            yield review(
                TOO_YOUNG, f"known to be idle {words.span(idle)}, under the {words.span(limit)} limit"
            )

    return Item(
        path=each.path,
        kind=KIND,
        shape=Shape.STORE,
        rule=each.type.replace("-", " "),
        scan_unit=unit.scan_unit,
        disk=disk,
        way_back=ways_back.get(each.type),
        objections=tuple(objections()),
        why_it_may_go=f"idle {words.span(idle)}, past the {words.span(limit)} limit",
        size=each.size,
        newest=newest,
        expires=newest + limit,
        loss=Loss.CACHE if ways_back.get(each.type) else None,
        names=each.names,
        crowd="build cache" if each.type is ObjectType.BUILD_CACHE else "",
    )
