"""The text of the confirmation that `D` shows before it deletes."""

from collections.abc import Sequence

from hygiene_tui.core import words
from hygiene_tui.core.item import ItemType
from hygiene_tui.core.paths import name_of
from hygiene_tui.features.pointed_at import files, folders
from hygiene_tui.features.pointed_at.judgement import Offer, Part

_NOUNS = {folders.MODEL: "model", files.DATABASE: "database"}


def noun(offer: Offer) -> str:
    return _NOUNS.get(offer.item.rule, "folder" if offer.item.item_type is ItemType.FOLDER else "file")


def title(offer: Offer) -> str:
    if offer.refusal:
        return f"This {noun(offer)} stays"
    if offer.stays:
        return f"Delete this {noun(offer)}, but for what must stay, for good?"
    return f"Delete this {noun(offer)} for good?"


def facts(offer: Offer, now: float) -> list[tuple[str, str]]:
    """Return labels and values. Empty ones are left out."""
    item = offer.item
    rows = [(noun(offer).capitalize(), offer.path)]
    if item.newest:
        count = f" in {words.count(item.footprint.files, 'file')}" if item.footprint.files > 1 else ""
        rows += [("Goes" if offer.stays else "Size", words.size(item.size) + count)]
        rows += [("Written", f"{words.span(now - item.newest)} ago")]
    if item.members and not offer.refusal:
        rows += [("With it", words.some([name_of(path) for path in item.members], 6))]
    return rows


def scope(offer: Offer) -> str:
    """Return why more goes than was pointed at, if it does."""
    if offer.path == offer.pointed_at:
        return ""
    return f"{name_of(offer.pointed_at)} is a part of this {noun(offer)}, which only goes whole."


def consequence(offers: Sequence[Offer]) -> str:
    frees, lost = sum(offer.frees for offer in offers), sum(offer.lost for offer in offers)
    if all(offer.item.item_type is not ItemType.FOLDER for offer in offers):
        linked = (
            ", as a hard link holds the rest" if any(offer.item.footprint.linked for offer in offers) else ""
        )
        return f"Deleting frees {words.size(frees)}{linked}. There is no way back."
    sentences = [f"Deleting frees {words.size(frees)}."]
    if saved := sum(offer.item.saving.size for offer in offers):
        sentences.append(
            f"{words.size(saved)} is not proven to come back, and is saved for `hygiene restore`."
        )
    if unchecked := sum(offer.item.saving.unchecked for offer in offers):
        sentences.append(f"{words.size(unchecked)} of packages is not checked for edits.")
    if lost:
        sentences.append(f"{words.size(lost)} has no way back.")
    return " ".join(sentences)


def listing(offer: Offer) -> list[Part]:
    """Return what goes from a folder: the parts that are unlike the rest, then the biggest."""
    odd = folders.odd_parts(offer.parts)
    return sorted(offer.parts, key=lambda part: (part.path not in odd, -part.size, part.path))
