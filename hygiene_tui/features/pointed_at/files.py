"""Judge one file that a person points at, for deleting (`D`) or for emptying (`e`), and empty it."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.processes import Use
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.world import parent_session, session_id
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import join, name_of, parent
from hygiene_tui.core.policy import common_objections
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.report import Act, Authority, Estimate, Report
from hygiene_tui.core.steps import EmptyLog, RemoveTree
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.named_paths import Preview, remove_previewed
from hygiene_tui.features.pointed_at import recognise
from hygiene_tui.features.pointed_at.contents import not_ignored
from hygiene_tui.features.pointed_at.judgement import Offer, read_files
from hygiene_tui.system.classifier import SIDE_FILES, Classifier, LogPlace, is_packed
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.agent_activity import read_agent_activity
from hygiene_tui.system.processes.open_files import open_files

DATABASE = "one database"
KEPT_BYTES = 2**20
_NO_HOLES = ("vfat", "msdos", "exfat", "hfs", "hfsplus")  # filesystems that fill a gap with real zeros
_PART_OF_DATABASE = keep(Code.DATABASE, "it is part of a database")


@dataclass(frozen=True, slots=True, kw_only=True)
class FileDescription:
    """A file as the dialog for emptying it shows it."""

    path: str
    size: int  # allocated bytes
    modified: float
    users: tuple[Use, ...]  # one for each process
    leaves_gap: bool  # a writer does not append, so after emptying it writes on at its old position
    empty: Preview


def judge(context: Context, path: str) -> Offer:
    """Judge deleting a file, with the rest of its database and the links beside it. Raises OSError."""
    classifier = Classifier(parent(path))
    database = classifier.one_file_database(name_of(path))
    sides = []
    if database:
        path = join(parent(path), database)
        sides = [path + ending for ending in SIDE_FILES if os.path.lexists(path + ending)]
    dangling = [link for link in recognise.links_into(path) if link not in sides]
    (unit, own), *read_others = read_files(context, [path, *sides, *dangling])
    others = {other.path: other for _, other in read_others}
    objections = list(recognise.objections_to_shared_blobs(path))
    for other in others.values():
        subject = name_of(other.path) if other.path in sides else f"the link {name_of(other.path)} needs it"
        objections += common_objections.prefixed(other.objections, subject)
    if unit.facts.around.in_evidence:
        objections.append(keep(Code.EVIDENCE, "it is the evidence of a run"))
    if recognise.log_place_of(path, context.scope) is LogPlace.TRANSCRIPTS:
        objections.append(_objection_to_transcript(context, unit))
    if database:
        objections.append(_objection_to_database(path))
    elif classifier.is_database(name_of(path)):
        objections.append(_PART_OF_DATABASE)
    all_files = [own, *others.values()]
    own = own.objected_to(*objections)
    item = replace(
        own,
        rule=DATABASE if database else own.rule,
        members=tuple(others),
        size=sum(file.size for file in all_files),
        newest=max(file.newest for file in all_files),
        footprint=replace(
            own.footprint, linked=sum(file.footprint.linked for file in all_files), files=len(all_files)
        ),
    )
    # Without its log a database would pass for a whole one, so after a kill the log is what is left.
    in_order = (*(others[link] for link in dangling), own, *(others[side] for side in sides))
    return Offer(item=item, steps=tuple(map(RemoveTree.of, in_order)))


def _objection_to_transcript(context: Context, unit: IndexedUnit) -> Objection:
    """An agent opens its transcript only to add to it, so no open file shows that it is in use."""
    path, live = unit.top.path, read_agent_activity(context.scope.places, unit.world.mounts).live
    if sign := live.get(parent_session(path) or session_id(path)):
        return keep(Code.IN_USE, f"it is the transcript of a session that {sign}")
    return review(Code.EVIDENCE, "it lies among transcripts, without which no session resumes")


def _objection_to_database(path: str) -> Objection:
    try:
        if not_ignored(path):
            text = "git does not ignore this database, so it may be uncommitted work"
            return keep(Code.UNTRACKED, text)
    except GitError as error:
        return keep(Code.GIT_FAILED, str(error))
    return review(Code.DATABASE, "it may be the only copy, whether or not git ignores it")


def describe(context: Context, path: str) -> FileDescription:
    """Return the file, judged for emptying. Raises HygieneError unless it is a readable regular file."""
    path = os.path.abspath(path)
    try:
        path = join(real_path(parent(path)), name_of(path))
        info = os.lstat(path)
        if not stat.S_ISREG(info.st_mode):
            raise HygieneError(f"{path} is not a regular file")
        return _describe(context, path, info)
    except OSError as error:
        raise HygieneError(f"cannot read {path}: {cause(error)}") from None


def empty(context: Context, preview: Preview) -> Report:
    """Judge the file again, empty it, and return the journalled report with the df delta.

    A preview that is refused, now or when it was made, gives a skipped result. Raises as `apply` does.
    """
    return remove_previewed(
        context, [preview], lambda path: describe(context, path).empty, Act.FILE, Authority.PERSON
    )


def facts(file: FileDescription, now: float) -> list[tuple[str, str]]:
    """Return labels and values for the dialog. Empty ones are left out."""
    rows = (
        ("File", file.path),
        ("Size", words.size(file.size)),
        ("Written", f"{words.span(now - file.modified)} ago"),
        ("Used by", words.some([f"{use.name} ({use.pid})" for use in file.users])),
    )
    return [(label, value) for label, value in rows if value]


def consequence(file: FileDescription) -> str:
    """Return what emptying would do, or why it is refused."""
    if file.empty.refusal:
        return f"Cannot empty it: {file.empty.refusal}."
    frees = words.size(file.empty.frees)
    text = f"Emptying frees {frees} and keeps the last megabyte. The rest has no way back."
    if file.leaves_gap:
        text += " Its writer does not append, so it will soon look as long as before; the gap takes no room."
    return text


def _describe(context: Context, path: str, info: os.stat_result) -> FileDescription:
    ((unit, item),) = read_files(context, [path])
    users = tuple({use.pid: use for use in unit.world.uses.inside(path)}.values())
    pids = [use.pid for use in users]
    writers = {file.pid for file in open_files(lambda opened: opened == path, pids) if file.writing}
    leaves_gap = not process_table.all_append(path, writers)
    # An open log is expected to be in use and to grow.
    objections = [objection for objection in item.objections if objection.code != Code.IN_USE]
    objections += _objections_to_emptying(context, unit, info, pids, leaves_gap)
    frees = max(0, item.size - KEPT_BYTES)
    item = replace(item, newest=0, objections=tuple(objections))
    return FileDescription(
        path=path,
        size=item.size,
        modified=info.st_mtime,
        users=users,
        leaves_gap=leaves_gap,
        empty=Preview(
            item=item, steps=(EmptyLog(RemoveTree.of(item), KEPT_BYTES),), estimate=Estimate(frees, frees)
        ),
    )


def _objections_to_emptying(
    context: Context, unit: IndexedUnit, info: os.stat_result, users: list[int], leaves_gap: bool
) -> Iterator[Objection]:
    path = unit.top.path
    place = recognise.log_place_of(path, context.scope)
    if Classifier(parent(path)).is_database(name_of(path)):
        yield _PART_OF_DATABASE
    if any(
        isinstance(run, AgentSession) and real_path(run.transcript or "/") == path for run in context.runs()
    ):
        yield keep(Code.NOT_A_LOG, "it is the transcript of a session")
    elif place is LogPlace.TRANSCRIPTS:
        yield keep(Code.NOT_A_LOG, "it lies among transcripts, and only a log can do without its start")
    elif why := Classifier(parent(path), place).why_no_log(name_of(path), info.st_size):
        yield keep(Code.NOT_A_LOG, f"{why}, and only a log can do without its start")
    elif is_packed(path):
        yield keep(Code.NOT_A_LOG, "it is compressed, and could not be read without its start")
    if unit.top.size <= KEPT_BYTES:
        yield keep(Code.SMALL, "it is no bigger than the megabyte that would be kept")
    if info.st_nlink > 1:
        yield keep(Code.HARD_LINKED, "it has another name, which would be emptied too")
    if process_table.is_mapped(path, users):
        yield keep(Code.IN_USE, "a process has it mapped in memory, and would crash; stop that first")
    if leaves_gap and unit.world.mounts.holding(path).fstype in _NO_HOLES:
        yield keep(
            Code.IN_USE, "its writer does not append, and would refill this disk at once; stop it first"
        )
