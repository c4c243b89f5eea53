"""The verdicts for a container engine's images, build cache and volumes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.model import Form, Item
from hygiene_tui.core.objection import IN_USE, TOO_YOUNG, Objection, keep, review

FORMS = (Form.IMAGE, Form.BUILD_CACHE, Form.VOLUME)
_RULES = {Form.IMAGE: "image", Form.BUILD_CACHE: "build cache", Form.VOLUME: "volume"}


@dataclass(frozen=True, slots=True)
class Stored:
    """One thing that the engine holds."""

    form: Form
    id: str
    size: int
    names: tuple[str, ...] = ()
    user: str = ""  # what is using it
    last_used: float | None = None  # the engine does not know this for images
    can_be_pulled: bool = True

    @property
    def path(self) -> str:
        return f"{self.form}:{self.id}"


def last_seen_in_use(stored: list[Stored], before: Mapping[str, float], now: float) -> dict[str, float]:
    """An image's creation says nothing: an old one may have been pulled today. We count from first sight."""
    return {
        each.path: now if each.user else before.get(each.path, now)
        for each in stored
        if each.last_used is None
    }


def judge_stored(each: Stored, newest: float, limit: float, now: float, protected: bool) -> Item:
    idle = now - newest

    def objections() -> Iterator[Objection]:
        if each.form is Form.VOLUME:
            yield keep("volume", "volumes hold data, and are never removed")
        if protected:
            yield keep("protected", "protected by you")
        if each.user:
            yield keep(IN_USE, f"used by {each.user}")
        if not each.can_be_pulled:
            yield review("not-pullable", "tagged here with no digest, so it cannot be pulled again")
        if idle < limit:
            yield review(
                TOO_YOUNG, f"known to be idle {words.span(idle)}, under the {words.span(limit)} limit"
            )

    return Item(
        path=each.path,
        form=each.form,
        rule=_RULES[each.form],
        objections=tuple(objections()),
        why_it_may_go=f"idle {words.span(idle)}, past the {words.span(limit)} limit",
        size=each.size,
        newest=newest,
        expires=newest + limit,
        names=each.names,
    )
