"""The verdicts for a container engine's images, build cache and volumes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import IN_USE, TOO_YOUNG, Objection, keep, review

FORMS = (Shape.IMAGE, Shape.BUILD_CACHE, Shape.VOLUME)
_RULES = {Shape.IMAGE: "image", Shape.BUILD_CACHE: "build cache", Shape.VOLUME: "volume"}
_ON_THIS_MACHINE = re.compile(r"(?:(?:[\w.-]+\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])(?::\d+)?/")


@dataclass(frozen=True, slots=True)
class EngineObject:
    """One thing that the engine holds."""

    shape: Shape
    id: str
    size: int
    names: tuple[str, ...] = ()
    user: str = ""  # what is using it
    last_used: float | None = None  # the engine does not know this for images
    sources: tuple[str, ...] = ()  # the repositories that an image is proven to have been in

    @property
    def path(self) -> str:
        return f"{self.shape}:{self.id}"


def can_be_pulled(tags: Iterable[str], sources: Iterable[str]) -> bool:
    """Whether a tag names one of the sources. A registry on this machine may be scratch itself."""
    remote = {_short_name(source) for source in sources if not _ON_THIS_MACHINE.match(source)}
    return any(_short_name(tag.rpartition(":")[0]) in remote for tag in tags)


def _short_name(repository: str) -> str:
    return repository.removeprefix("docker.io/").removeprefix("library/")


def last_seen_in_use(stored: list[EngineObject], before: Mapping[str, float], now: float) -> dict[str, float]:
    """An image's creation says nothing: an old one may have been pulled today. We count from first sight."""
    return {
        each.path: now if each.user else before.get(each.path, now)
        for each in stored
        if each.last_used is None
    }


def judge_stored(each: EngineObject, newest: float, limit: float, now: float, protected: bool) -> Item:
    idle = now - newest

    def objections() -> Iterator[Objection]:
        if each.shape is Shape.VOLUME:
            yield keep("volume", "volumes hold data, and are never removed")
        if protected:
            yield keep("protected", "protected by you")
        if each.user:
            yield keep(IN_USE, f"used by {each.user}")
        if each.names and not can_be_pulled(each.names, each.sources):
            yield review("not-pullable", "tagged, and nothing proves that it can be pulled again")
        if idle < limit:
            yield review(
                TOO_YOUNG, f"known to be idle {words.span(idle)}, under the {words.span(limit)} limit"
            )

    return Item(
        path=each.path,
        shape=each.shape,
        rule=_RULES[each.shape],
        objections=tuple(objections()),
        why_it_may_go=f"idle {words.span(idle)}, past the {words.span(limit)} limit",
        size=each.size,
        newest=newest,
        expires=newest + limit,
        names=each.names,
    )
