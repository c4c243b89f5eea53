"""The verdicts for a container engine's images, build cache and volumes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.model import Form, Item
from hygiene_tui.core.objections import KEEP, REVIEW, Objection, strictest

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
            yield KEEP, "volumes hold data, and are never removed"
        if protected:
            yield KEEP, "protected by you"
        if each.user:
            yield KEEP, f"used by {each.user}"
        if not each.can_be_pulled:
            yield REVIEW, "tagged here with no digest, so it cannot be pulled again"
        if idle < limit:
            yield REVIEW, f"known to be idle {words.span(idle)}, under the {words.span(limit)} limit"

    verdict, reason = strictest(objections(), f"idle {words.span(idle)}, past the {words.span(limit)} limit")
    return Item(
        each.path,
        each.form,
        _RULES[each.form],
        verdict,
        reason,
        each.size,
        newest,
        newest + limit,
        names=each.names,
    )
