"""What a person can do about a file or folder that filled a disk. A step is offered only after a dry run."""

from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.sessions import Session, SessionKind
from hygiene_tui.core.facts.usage import Cause, CauseKind, DiskScan, Measure
from hygiene_tui.core.facts.world import ANY_AGE
from hygiene_tui.core.item import outermost
from hygiene_tui.core.paths import PathSet, overlap, within
from hygiene_tui.core.policy.common_objections import ACTIVE_FOR
from hygiene_tui.core.report import Outcome
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.named_paths import Preview
from hygiene_tui.engine.plans import Choice
from hygiene_tui.engine.scan import read_sessions, scan, touching
from hygiene_tui.features import processes
from hygiene_tui.features.pointed_at import files, offers
from hygiene_tui.features.pointed_at.judgement import Offer
from hygiene_tui.features.triage.remedies import Remedy, remedy
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.sessions import SessionMeter
from hygiene_tui.system.processes.writers import NOT_WRITTEN, FolderWriters, writing_to

_MOST_PROCESSES = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    remedy: Remedy
    writing: FolderWriters = NOT_WRITTEN  # who writes there, or holds it
    stoppable: tuple[Process, ...] = ()
    refusals: tuple[str, ...] = ()  # why the others get no signal
    deletion: Offer | None = None  # it may be a refusal
    emptying: Preview | None = None
    purge: Choice | None = None
    live_sessions: tuple[Session, ...] = ()  # those that may still need a cause's new worktrees


def advise(context: Context, snapshot: Snapshot, disk: DiskScan, cause: Cause) -> Advice:
    """Return what can be done about the cause. It only reads, and may take seconds."""
    explanation = remedy(context, snapshot, disk, cause)
    writing = (
        FolderWriters(explanation.readers, is_certain=True)
        if explanation.readers
        else _writing(cause, snapshot.now)
    )
    refusals = {process: _refusal(context, process) for process in writing.writers[:_MOST_PROCESSES]}
    deletion = emptying = None
    live_sessions = _live_sessions(context, cause)
    # What has lain there for days is somebody's data, whatever its size.
    is_recent = cause.measure is Measure.GROWTH or cause.node.fresh
    if cause.deletable and is_recent and not (explanation.is_store or explanation.readers):
        with suppress(HygieneError):  # it has gone meanwhile
            deletion = offers.preview(context, cause.deletable)
            if cause.kind is CauseKind.FILE:
                emptying = files.describe(context, cause.path).empty
    return Advice(
        remedy=explanation,
        writing=writing,
        stoppable=tuple(process for process, refusal in refusals.items() if not refusal),
        refusals=tuple(f"{process} gets no signal: {why}." for process, why in refusals.items() if why),
        deletion=deletion,
        emptying=emptying if emptying and not emptying.refusal else None,
        purge=_purge(context, snapshot, cause, has_live_session=bool(live_sessions)),
        live_sessions=live_sessions,
    )


def _writing(cause: Cause, now: float) -> FolderWriters:
    if cause.kind is CauseKind.FOLDER and not cause.is_rest:
        return writing_to(cause.path, cause.bytes, now - cause.node.newest)
    running = process_table.read_table().by_pid
    return FolderWriters(tuple(running[pid] for pid, _ in cause.processes if pid in running), is_certain=True)


def _refusal(context: Context, process: Process) -> str:
    try:
        return processes.describe(context, process.id, Outcome.STOPPED).refusal
    except HygieneError as error:
        return str(error)


def _live_sessions(context: Context, cause: Cause) -> tuple[Session, ...]:
    """Return the live agents and runs that stand in the repository of new worktrees, or above it or them.

    Such a one works in them by their paths, so between two of its commands nothing else shows that.
    """
    if cause.kind is not CauseKind.WORKTREES:
        return ()
    worktrees = PathSet(cause.worktrees)
    return tuple(
        session
        for session in read_sessions(context, SessionMeter())
        if session.kind is not SessionKind.SUSPECT and session.folder and not session.is_over
        if overlap(session.folder, cause.repository) or within(cause.path, session.folder)
        if not worktrees.above(session.folder)
    )


def _purge(context: Context, snapshot: Snapshot, cause: Cause, has_live_session: bool) -> Choice | None:
    """Return what a bulk selection takes from the cause.

    New worktrees are too young for any, so once they have stopped growing they are judged at any age.
    While a live session works beside them, those that were active a moment ago stay.
    """
    among = [item for item in snapshot.found.items if item.path not in snapshot.remembered]
    at_any_age = cause.kind is CauseKind.WORKTREES and not cause.rate
    if cause.kind is CauseKind.CONTAINERS:
        inside = [item for item in among if item.root.behaviour.is_service]
    elif cause.is_rest or cause.kind not in (CauseKind.FILE, CauseKind.FOLDER, CauseKind.WORKTREES):
        return None
    else:
        paths = cause.worktrees or [cause.path]
        places = PathSet(paths)
        if at_any_age:
            units = [item.scan_unit for item in among if places.above(item.path)]
            among = list(scan(context, only=touching(paths, units), age_limit=ANY_AGE).found.items)
        inside = [item for item in among if places.above(item.path)]
    if at_any_age:  # only what a new checkout and a new install bring back
        inside = [item for item in inside if item.way_back]
    if has_live_session:
        inside = [item for item in inside if context.clock() - item.newest >= ACTIVE_FOR]
    items = outermost(item for item in inside if item.may_be_planned and not item.is_wanted)
    return Choice(items, among, at_any_age) if items else None
