"""An objection is one reason not to delete. An item's verdict and reason follow from all of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

# The codes that logic reads. Every code is released in JSON, and listed in docs/reference/objections.md.
ACTIVE = "active"
IGNORED_FILES = "ignored-files"
IN_USE = "in-use"
INSTALLED = "installed"
NOT_OWNED = "not-owned"
TOO_YOUNG = "too-young"
TRACKED = "tracked"
UNCHECKED = "unchecked"

# A person's bulk selection overrules these, and no others.
BULK_OVERRULES = frozenset((TOO_YOUNG, NOT_OWNED, UNCHECKED))


class Verdict(StrEnum):
    PURGE = "purge"
    REVIEW = "review"
    KEEP = "keep"

    @property
    def strictness(self) -> int:
        return _STRICTNESS[self]


_STRICTNESS = {verdict: rank for rank, verdict in enumerate(Verdict)}


@dataclass(frozen=True, slots=True)
class Objection:
    code: str
    verdict: Verdict
    text: str  # for people only
    about: tuple[str, ...] = ()  # what is at stake: an approval covers these, and no others


def keep(code: str, text: str) -> Objection:
    return Objection(code, Verdict.KEEP, text)


def review(code: str, text: str, *about: str) -> Objection:
    return Objection(code, Verdict.REVIEW, text, about)


def verdict_of(objections: Sequence[Objection]) -> Verdict:
    """Return the strictest verdict, or `purge` when nothing objects."""
    if not objections:
        return Verdict.PURGE
    return Verdict.KEEP if any(each.verdict is Verdict.KEEP for each in objections) else Verdict.REVIEW


def reason_of(objections: Sequence[Objection]) -> str:
    """Return the first `keep`; else every `review`, because a person must see all that they overrule."""
    kept = next((each.text for each in objections if each.verdict is Verdict.KEEP), None)
    return kept or "; ".join(each.text for each in objections)


def not_covered(fresh: Iterable[Objection], approved: Sequence[Objection]) -> list[Objection]:
    """Return the fresh objections that an approval of `approved` did not overrule. None overrules `keep`."""

    def is_covered(each: Objection) -> bool:
        shown = [other for other in approved if other.code == each.code]
        return bool(shown) and set(each.about) <= {thing for other in shown for thing in other.about}

    return [each for each in fresh if each.verdict is Verdict.KEEP or not is_covered(each)]
