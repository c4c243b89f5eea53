"""The `D` key: preview what it would do to a path, and do it once a person has confirmed."""

import os
import stat
from collections.abc import Collection, Mapping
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
from hygiene_tui.features.pointed_at.judgement import Offer, refused
from hygiene_tui.reports.rows import tilde
from hygiene_tui.system.path_aliases import real_path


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
