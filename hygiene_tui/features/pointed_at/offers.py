"""What `D` would do to a path, and doing it. The caller gets a typed confirmation in between."""

import os
import stat
from collections.abc import Collection
from dataclasses import dataclass, field

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Code, keep
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.report import Act, Estimate, Outcome, Plan, Report
from hygiene_tui.engine.apply import RemovalMethod, apply_named
from hygiene_tui.engine.context import Context
from hygiene_tui.features.pointed_at import files, folders, recognise
from hygiene_tui.features.pointed_at.judgement import Judgement, first_keep, refused
from hygiene_tui.reports.rows import tilde
from hygiene_tui.system.path_aliases import real_path

_NEXT_STEPS = {
    Code.IN_USE: "stop that process first",
    Code.DATABASE: "D on a closed database file deletes it, and a server's data needs its own tools",
}


@dataclass(frozen=True, slots=True)
class Offer:
    path: str  # what would really go: the whole model, or the database's main file
    frees: int
    lost: int  # bytes with no way back
    refusal: str  # empty if something may go
    stays: tuple[tuple[str, str], ...]  # each path in it that is left, and why
    pointed_at: str
    judgement: Judgement = field(repr=False)

    @property
    def item(self) -> Item:
        return self.judgement.item

    @property
    def warnings(self) -> list[str]:
        return [] if self.refusal else [objection.text for objection in self.item.objections]


def preview(context: Context, path: str) -> Offer:
    """Judge a file or a folder as `D` does. It only reads. Raises HygieneError if it cannot be read."""
    path = os.path.abspath(path)
    path = join(real_path(parent(path)), name_of(path)) if path != "/" else path
    return _offer(path, _judge(context, path))


def _offer(path: str, judgement: Judgement) -> Offer:
    item, refusal = judgement.item, ""
    if obstacle := first_keep(item):
        refusal = "; ".join(
            filter(None, (obstacle.text, _NEXT_STEPS.get(obstacle.code, obstacle.code.remedy)))
        )
    return Offer(
        path=item.path,
        frees=0 if refusal else item.frees,
        lost=0 if refusal else item.saving.lost if item.shape is Shape.FOLDER else item.size,
        refusal=refusal,
        stays=tuple((staying, why.text) for staying, why in judgement.stays.items()),
        pointed_at=path,
        judgement=judgement,
    )


def preview_all(context: Context, paths: Collection[str]) -> list[Offer]:
    """Return one offer for each thing that the paths stand for. One that cannot be read is refused."""
    found = {}
    for path in sorted(paths):
        try:
            offer = preview(context, path)
        except HygieneError as error:
            offer = _offer(path, refused(path, keep(Code.PROBE_FAILED, str(error))))
        found[offer.path] = offer
    taken = {member for offer in found.values() if not offer.refusal for member in offer.item.members}
    return [offer for offer in found.values() if offer.path not in taken]


def carry_out(context: Context, *offers: Offer) -> Report:
    """Judge each again, delete what may still go, and return the journalled report. Raises as `apply` does.

    What an offer said would stay does stay. One that is refused, now or when it was made, is skipped.
    """
    judged = {offer.path: offer.judgement for offer in offers}

    def fresh(item: Item) -> Item:
        judged[item.path] = _judge(context, item.path, judged[item.path])
        return judged[item.path].item

    act = Act.FOLDER if any(offer.item.shape is Shape.FOLDER for offer in offers) else Act.FILE
    frees = sum(offer.frees for offer in offers)
    plan = Plan(tuple(offer.item for offer in offers), Estimate(frees, frees))
    return apply_named(context, plan, RemovalMethod(act, fresh, lambda item: judged[item.path].steps))


def _judge(context: Context, path: str, approved: Judgement | None = None) -> Judgement:
    try:
        mode = os.lstat(path).st_mode
        if (model := recognise.model_around(path)) or stat.S_ISDIR(mode):
            return folders.judge(context, model or path, approved.stays if approved else {})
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
        return (
            "; ".join((deleted, *(f"{name_of(result.path)}: {result.detail}" for result in left[:3]))) + "."
        )
    (result,) = report.results
    if result.outcome not in (Outcome.DELETED, Outcome.EMPTIED):
        return f"{result.outcome.capitalize()}: {result.detail}."
    verb = "Deleted from" if result.is_partial else result.outcome.capitalize()
    detail = f"; {result.detail}" if result.detail else ""
    return f"{verb} {tilde(result.path, home)}: {freed} free{detail}."
