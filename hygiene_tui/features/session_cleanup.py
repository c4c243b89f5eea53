"""Clean up all that an ended session left: its processes, then its scratch and its worktrees."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions import signals
from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.facts.world import ANY_AGE, session_id
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.objection import Code, Objection, Verdict, keep
from hygiene_tui.core.paths import overlap, within
from hygiene_tui.core.policy import processes as policy
from hygiene_tui.core.report import Approval, Authority, Plan, Report
from hygiene_tui.core.roots import RootKind, found_root
from hygiene_tui.core.snapshot import Listing
from hygiene_tui.core.tools.programs import WORKPLACE_VARIABLES
from hygiene_tui.engine import apply, plans
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scan import scan
from hygiene_tui.reports.rows import tilde
from hygiene_tui.system.processes import process_table, session_facts

_LAST_WRITES = 5  # seconds after a session's end in which a write still counts as its own


@dataclass(frozen=True, slots=True)
class Cleanup:
    """What cleaning up after a session would do, for a person to confirm."""

    session: Session
    processes: tuple[Process, ...]
    plan: Plan
    stays: tuple[tuple[str, str], ...]  # each process or path, with the reason
    in_scratch: tuple[str, ...]  # the names in its scratch


def preview(context: Context, session: Session) -> Cleanup:
    """Judge its folders as they will be once its processes have gone. As it has ended, none is too young."""
    to_stop, spared = _processes(context, session)
    items = _items(context, session, without_pids={process.pid for process in to_stop})
    kept = [(item.path, item.reason) for item in items if not _may_go(item)]
    plan = plans.plan(context, filter(_may_go, items), items)
    names: list[str] = []
    with suppress(OSError):
        for item in plan.items:
            if item.item_type is ItemType.RUN:
                names += sorted(os.listdir(item.path))
    return Cleanup(session, tuple(to_stop), plan, (*spared, *kept), tuple(names))


def carry_out(context: Context, cleanup: Cleanup) -> tuple[signals.Signalled, Report]:
    """Stop and remove what the person was shown and confirmed, each once it has been judged again.

    Raises as `apply` does. The lock is taken first, so if another purge is running, no process is stopped.
    """
    session, roots = cleanup.session, [item.root.path for item in cleanup.plan.items]
    with purge_lock(context.scope.places.state, roots) as lock:
        to_stop, _ = _processes(context, session)
        shown = [process.id for process in to_stop if process in cleanup.processes]
        claim = policy.ChosenClaim(shown, top=context.scope.machine.top)
        stopped = signals.stop(context.journal.folder, Authority.PERSON, f"session {session.key}", claim)
        plan = _with_scratch_as_it_is_now(cleanup.plan, _items(context, session))
        return stopped, apply.apply(context, Approval(plan, Authority.PERSON, ANY_AGE), lock=lock)


def _with_scratch_as_it_is_now(plan: Plan, found: Sequence[Item]) -> Plan:
    """A server writes to its log as it ends, which would otherwise count as a change since the preview."""
    scratch = {
        (item.path, item.footprint.identity): item
        for item in found
        if item.item_type is ItemType.RUN and _may_go(item)
    }
    return replace(
        plan, items=tuple(scratch.get((item.path, item.footprint.identity), item) for item in plan.items)
    )


def _may_go(item: Item) -> bool:
    return item.verdict is Verdict.PURGE or item.is_bulk_approvable


def _processes(context: Context, session: Session) -> tuple[list[Process], list[tuple[str, str]]]:
    """Return those of its processes to which nothing objects, and the others with their reasons."""
    table, run = process_table.read_table(), session.run
    members = [process for member in session.members if (process := table.find(member.id))]
    members.sort(key=lambda process: process.id.started)
    if not (members and run):
        return [], []
    claim: policy.Claim
    if isinstance(run, AgentSession):
        # The agent's own variables went with it. Its oldest process has them.
        variables = members[0].variables
        workplace = {name: value for name, value in variables.items() if name in WORKPLACE_VARIABLES}
        claim = policy.SessionClaim(run, workplace, context.run_records.sessions())
    else:
        claim = policy.JobClaim(run.id, run.folders, [member.id for member in members])
    objections = policy.objections_to_stopping(signals.read_for(claim), claim)
    objected_to = [process for process in objections if objections[process]]
    under_spared = {below for process in objected_to for below in table.trees([process])}
    to_stop, spared = [], []
    for member in members:
        if objections.get(member):
            spared.append((str(member), objections[member][0].text))
        elif member in objections or member not in under_spared:
            to_stop.append(member)
    return to_stop, spared


def _items(context: Context, session: Session, without_pids: Collection[int] = ()) -> list[Item]:
    """Return the session's scratch, temp folders and worktrees, judged at any age."""
    run = session.run
    worktrees = [path for path, _ in session.left.worktrees] if session.left else []
    paths = [*worktrees, run.scratch] if run else worktrees

    def is_its_own(path: str) -> bool:
        return path in paths or (bool(session.session_id) and session_id(path) == session.session_id)

    def its_units(listing: Listing) -> list[ScanUnit]:
        units = [
            unit
            for unit in listing.scan_units
            if is_its_own(unit.path) or any(overlap(unit.path, path) for path in paths)
        ]
        for path in worktrees:
            if not any(within(path, unit.path) for unit in units):
                units.append(ScanUnit(found_root(path, RootKind.WORKTREE, "outside every root"), path))
        return units

    snapshot = scan(context, only=its_units, age_limit=ANY_AGE, without_pids=without_pids)
    items = [
        item
        for item in snapshot.found.items
        if is_its_own(item.path) and item.item_type is not ItemType.LOG and item.footprint.files
    ]
    if not isinstance(run, AgentSession):
        return items
    sessions = context.run_records.sessions()
    live = [other for other in sessions if other.ended is None and session_facts.has_agent(other)]
    live_ids = {*snapshot.world.agents.live, *(other.session_id for other in live)}
    home = context.scope.places.home
    return [item.objected_to(*_signs_of_other_use(item, run, live, live_ids, home)) for item in items]


def _signs_of_other_use(
    item: Item, run: AgentSession, live: Sequence[AgentSession], live_ids: Collection[str], home: str
) -> Iterator[Objection]:
    """Object to an item that may not be this ended session's alone."""
    if run.session_id in live_ids and item.path != run.scratch:
        yield keep(Code.IN_USE, "the session is still in use, or has been resumed")
    if item.item_type is not ItemType.WORKTREE:
        return
    if item.newest > session_facts.over_by(run) + _LAST_WRITES:
        yield keep(Code.ACTIVE, "someone has worked in it since the session ended")
    if any(other.repository == run.repository and item.path not in other.worktrees_before for other in live):
        yield keep(Code.IN_USE, "a session that still runs may have made it")
    if not _transcript_names(run, item.path, home):
        yield keep(Code.NOT_OWNED, "the session's transcript does not name it, so it may be someone else's")


def _transcript_names(run: AgentSession, path: str, home: str) -> bool:
    spellings = (path, os.path.relpath(path, run.project), tilde(path, home))
    pattern = b"(?:%b)(?![\\w.-])" % b"|".join(re.escape(os.fsencode(spelling)) for spelling in spellings)
    with suppress(OSError, ValueError), open(run.transcript, "rb") as file:
        return any(re.search(pattern, line) for line in file)
    return False
