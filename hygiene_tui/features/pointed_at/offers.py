"""Delete a path that a person chose (`D`): preview it, word the confirmation, and delete once confirmed."""

import os
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.item import ItemType
from hygiene_tui.core.objection import Code, Objection, keep
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.report import Act, Authority, Estimate, Outcome, Report
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.named_paths import remove_previewed
from hygiene_tui.features.pointed_at import files, folders, recognise
from hygiene_tui.features.pointed_at.judgement import Offer, Part, refused
from hygiene_tui.reports.rows import tilde
from hygiene_tui.system.path_aliases import real_path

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


def preview(context: Context, path: str) -> Offer:
    """Judge a file or a folder as `D` does. It only reads. Raises HygieneError if it cannot be read."""
    path = os.path.abspath(path)
    if path != "/":
        path = join(real_path(parent(path)), name_of(path))
    offer = replace(_judge(context, path, promised={}), pointed_at=path)
    if offer.refusal:
        return offer
    return replace(offer, estimate=Estimate(offer.item.frees, offer.item.frees))


def preview_all(context: Context, paths: Collection[str]) -> list[Offer]:
    """Return one offer for each thing that the paths stand for. One that cannot be read is refused."""
    found = {}
    for path in sorted(paths):
        try:
            offer = preview(context, path)
        except HygieneError as error:
            offer = refused(path, keep(Code.PROBE_FAILED, str(error)))
        found[offer.path] = offer
    taken = {member for offer in found.values() if not offer.refusal for member in offer.item.members}
    return [offer for offer in found.values() if offer.path not in taken]


def carry_out(context: Context, *offers: Offer) -> Report:
    """Judge each again, delete what may still go, and return the journalled report. Raises as `apply` does.

    What an offer said would stay does stay. One that is refused, now or when it was made, is skipped.
    """
    promised = {offer.path: offer.staying for offer in offers}
    act = Act.FOLDER if any(offer.item.item_type is ItemType.FOLDER for offer in offers) else Act.FILE
    return remove_previewed(
        context, offers, lambda path: _judge(context, path, promised[path]), act, Authority.PERSON
    )


def _judge(context: Context, path: str, promised: Mapping[str, Objection]) -> Offer:
    try:
        mode = os.lstat(path).st_mode
        if (model := recognise.model_around(path)) or stat.S_ISDIR(mode):
            return folders.judge(context, model or path, promised)
        if not stat.S_ISREG(mode):
            raise HygieneError(f"{path} is not a regular file")
        return files.judge(context, path)
    except OSError as error:
        raise HygieneError(f"cannot read {path}: {cause(error)}") from None


def outcome(report: Report, home: str = "/") -> str:
    """Return one sentence on what happened, with the df delta."""
    freed = words.signed_size(report.freed)
    if len(report.results) > 1:
        left = [result for result in report.results if result.outcome is not Outcome.DELETED]
        deleted = f"Deleted {len(report.results) - len(left):,} of {len(report.results):,}: {freed} free"
        reasons = [f"{name_of(result.path)}: {result.detail}" for result in left[:3]]
        return "; ".join([deleted, *reasons]) + "."
    (result,) = report.results
    if result.outcome not in (Outcome.DELETED, Outcome.EMPTIED):
        return f"{result.outcome.capitalize()}: {result.detail}."
    verb = "Deleted from" if result.is_partial else result.outcome.capitalize()
    detail = f"; {result.detail}" if result.detail else ""
    return f"{verb} {tilde(result.path, home)}: {freed} free{detail}."
