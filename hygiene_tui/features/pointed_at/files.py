"""Describe one file, then delete or empty it. The caller gets a typed confirmation in between."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Root, RootKind
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.uses import Use
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import IN_USE, TRACKED, Objection, Verdict, keep
from hygiene_tui.core.paths import join, name_of, parent, within
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.report import Act, Estimate, Outcome, Plan, Report
from hygiene_tui.core.steps import EmptyLog, RemoveTree, Step
from hygiene_tui.engine.apply import RemovalMethod, apply_named
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.recheck import read_unit
from hygiene_tui.features.pointed_at import recognise
from hygiene_tui.features.status.rows import tilde
from hygiene_tui.system.classifier import Classifier, LogPlace, has_log_name, is_packed
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.processes.in_use import open_files

KEPT_BYTES = 2**20
_NO_HOLES = ("vfat", "msdos", "exfat", "hfs", "hfsplus")  # filesystems that fill a gap with real zeros


class FileAction(StrEnum):
    DELETE = "delete"
    EMPTY = "empty"


@dataclass(frozen=True, slots=True)
class FileOffer:
    """One action on one file, as it was judged for the person to confirm."""

    action: FileAction
    item: Item
    frees: int

    @property
    def refusal(self) -> str:
        """Why it cannot be done; empty if it can."""
        return self.item.reason if self.item.verdict is Verdict.KEEP else ""


@dataclass(frozen=True, slots=True, kw_only=True)
class FileDescription:
    path: str
    size: int  # allocated bytes
    modified: float
    users: tuple[Use, ...]  # one for each process
    leaves_gap: bool  # a writer does not append, so after emptying it writes on at its old position
    delete: FileOffer
    empty: FileOffer

    def offer(self, action: FileAction) -> FileOffer:
        return self.empty if action is FileAction.EMPTY else self.delete

    @property
    def offers(self) -> tuple[FileOffer, ...]:
        """The actions that are not refused, the gentler first."""
        return tuple(offer for offer in (self.empty, self.delete) if not offer.refusal)


def describe(context: Context, path: str) -> FileDescription:
    """Return the file with both actions judged. Raises HygieneError unless it is a readable regular file."""
    path = os.path.abspath(path)
    try:
        path = join(real_path(parent(path)), name_of(path))
        info = os.lstat(path)
        if not stat.S_ISREG(info.st_mode):
            raise HygieneError(f"{path} is not a regular file")
        return _describe(context, path, info)
    except OSError as error:
        raise HygieneError(f"cannot read {path}: {cause(error)}") from None


def carry_out(context: Context, offer: FileOffer) -> Report:
    """Judge the file again, act, and return the journalled report with the df delta.

    An offer that is refused, now or when it was made, gives a skipped result. Raises as `apply` does.
    """

    def fresh(item: Item) -> Item:
        return describe(context, item.path).offer(offer.action).item

    def steps(item: Item) -> list[Step]:
        tree = RemoveTree.of(item)
        return [EmptyLog(tree, KEPT_BYTES) if offer.action is FileAction.EMPTY else tree]

    plan = Plan((offer.item,), Estimate(offer.frees, offer.frees))
    return apply_named(context, plan, RemovalMethod(Act.FILE, fresh, steps))


def facts(it: FileDescription, now: float) -> list[tuple[str, str]]:
    """Return labels and values for the dialog. Empty ones are left out."""
    rows = (
        ("File", it.path),
        ("Size", words.size(it.size)),
        ("Written", f"{words.span(now - it.modified)} ago"),
        ("Used by", words.some([f"{use.name} ({use.pid})" for use in it.users])),
    )
    return [(label, value) for label, value in rows if value]


def consequence(it: FileDescription, offer: FileOffer) -> str:
    """Return what the action would do, or why it is refused."""
    if offer.refusal:
        return f"Cannot {offer.action} it: {offer.refusal}."
    frees = words.size(offer.frees)
    if offer.action is FileAction.DELETE:
        linked = ", as it has another name" if offer.item.linked else ""
        return f"Deleting frees {frees}{linked}. There is no way back."
    gap = " Its writer does not append, so it will soon look as long as before; the gap takes no room."
    return f"Emptying frees {frees} and keeps the last megabyte. The rest has no way back." + (
        gap if it.leaves_gap else ""
    )


def outcome(report: Report, home: str = "/") -> str:
    """Return one sentence on what happened, with the df delta."""
    (result,) = report.results
    if result.outcome not in (Outcome.DELETED, Outcome.EMPTIED):
        return f"{result.outcome.capitalize()}: {result.detail}."
    detail = f"; {result.detail}" if result.detail else ""
    freed = words.signed_size(report.freed)
    return f"{result.outcome.capitalize()} {tilde(result.path, home)}: {freed} free{detail}."


def _describe(context: Context, path: str, info: os.stat_result) -> FileDescription:
    unit = read_unit(context, ScanUnit(Root(parent(path), RootKind.TEMP), path))
    users = tuple({use.pid: use for use in unit.world.uses.inside(path)}.values())
    pids = [use.pid for use in users]
    writers = {file.pid for file in open_files(lambda each: each == path, pids) if file.writing}
    leaves_gap = not recognise.all_append(path, writers)
    item = unit.item(
        kind="files",
        shape=Shape.LOG,
        rule="one file",
        target=unit.top,
        task=unit.top,
        objections=_against_both(context, unit, info),
        newest=info.st_mtime,
        limit=0,
        timing=(),
        why_it_may_go="you chose it",
    )
    to_delete = item
    if unit.facts.around.in_evidence:
        to_delete = item.objected_to(keep("evidence", "it is the evidence of a run"))
    # An open log is expected to be in use and to grow.
    to_empty = replace(item, newest=0, objections=tuple(it for it in item.objections if it.code != IN_USE))
    to_empty = to_empty.objected_to(*_against_emptying(context, unit, info, pids, leaves_gap))
    return FileDescription(
        path=path,
        size=item.size,
        modified=info.st_mtime,
        users=users,
        leaves_gap=leaves_gap,
        delete=FileOffer(FileAction.DELETE, to_delete, item.frees),
        empty=FileOffer(FileAction.EMPTY, to_empty, max(0, item.size - KEPT_BYTES)),
    )


def of_its_place(context: Context, unit: IndexedUnit, info: os.stat_result) -> Iterator[Objection]:
    """Yield what refuses a file and a folder alike."""
    path, confined_to = unit.top.path, context.scope.confined_to
    if confined_to and not within(path, confined_to):
        yield keep("protected", "it is not part of the demo")
    if info.st_uid != os.geteuid():
        yield keep("other-user", "it belongs to another user")
    for each in unit.of_checkout_around(unit.top):
        if each.verdict is Verdict.KEEP:
            yield keep(TRACKED, "git tracks it") if each.code == TRACKED and not unit.top.is_folder else each
    if recognise.is_in_bare_repository(path):
        yield keep("vcs-store", "part of a repository's own store")


def _against_both(context: Context, unit: IndexedUnit, info: os.stat_result) -> Iterator[Objection]:
    path = unit.top.path
    yield from of_its_place(context, unit, info)
    if not has_log_name(name_of(path), LogPlace.LOGS_ROOT):
        yield from (keep(each.code, each.text) for each in unit.of_other_checkout_around(unit.top))
    if Classifier(parent(path)).is_database(name_of(path)):
        yield keep("database", "it is part of a database; use the database's own tools")


def _against_emptying(
    context: Context, unit: IndexedUnit, info: os.stat_result, users: list[int], leaves_gap: bool
) -> Iterator[Objection]:
    path = unit.top.path
    place = recognise.log_place_of(path, context.scope)
    if any(
        isinstance(run, AgentSession) and real_path(run.transcript or "/") == path for run in context.runs()
    ):
        yield keep("not-a-log", "it is the transcript of a session")
    elif place is LogPlace.TRANSCRIPTS:
        yield keep("not-a-log", "it lies among transcripts, and only a log can do without its start")
    elif why := Classifier(parent(path), place).why_no_log(name_of(path), info.st_size):
        yield keep("not-a-log", f"{why}, and only a log can do without its start")
    elif is_packed(path):
        yield keep("not-a-log", "it is compressed, and could not be read without its start")
    if unit.top.size <= KEPT_BYTES:
        yield keep("small", "it is no bigger than the megabyte that would be kept")
    if info.st_nlink > 1:
        yield keep("hard-linked", "it has another name, which would be emptied too")
    if recognise.is_mapped(path, users):
        yield keep(IN_USE, "a process has it mapped in memory, and would crash; stop that first")
    if leaves_gap and unit.world.mounts.holding(path).fstype in _NO_HOLES:
        yield keep(IN_USE, "its writer does not append, and would refill this disk at once; stop it first")
