"""Clean up all that an ended session left: its processes, then its scratch and its worktrees."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions import signals
from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.uses import Uses
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.facts.world import session_id
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Code, Objection, Verdict, keep
from hygiene_tui.core.paths import overlap, within
from hygiene_tui.core.policy import processes as policy
from hygiene_tui.core.report import Approval, Authority, Plan, Report
from hygiene_tui.core.roots import RootKind, found_root
from hygiene_tui.core.tools.programs import WORKPLACE_VARIABLES
from hygiene_tui.engine import apply, plans
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.reports.rows import tilde
from hygiene_tui.system.processes import process_table, session_ties
from hygiene_tui.system.processes.agent_activity import read_agent_activity
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.volumes import read_mounts

_LAST_WRITES = 5  # seconds after a session's end


@dataclass(frozen=True, slots=True)
class Cleanup:
    session: Session
    processes: tuple[Process, ...]
    plan: Plan
    stays: tuple[tuple[str, str], ...]  # each process or path, with the reason
    in_scratch: tuple[str, ...]  # the names in its scratch


def preview(context: Context, session: Session) -> Cleanup:
    """Judge its folders as they will be once its processes have gone. Its end stands in for the wait."""
    targets, spared = _processes(context, session)
    with closing(context.at_any_age()) as ageless:
        items = _items(ageless, session, {target.pid for target in targets})
        kept = [(item.path, item.reason) for item in items if not _may_go(item)]
        plan = plans.plan(ageless, filter(_may_go, items), items)
    names: list[str] = []
    with suppress(OSError):
        names += (
            name for item in plan.items if item.shape is Shape.RUN for name in sorted(os.listdir(item.path))
        )
    return Cleanup(session, tuple(targets), plan, (*spared, *kept), tuple(names))


def carry_out(context: Context, cleanup: Cleanup) -> tuple[signals.Signalled, Report]:
    """Only what was shown is touched, and each is judged again first.

    Raises as `apply` does. If another purge is running, no process has been stopped.
    """
    session, roots = cleanup.session, [item.root.path for item in cleanup.plan.items]
    with purge_lock(context.scope.places.state, roots), closing(context.at_any_age()) as ageless:
        shown = [process.id for process in _processes(context, session)[0] if process in cleanup.processes]
        claim = policy.ChosenClaim(shown, confined_to=context.scope.confined_to)
        stopped = signals.stop(context.journal.folder, "person", f"session {session.key}", claim)
        # A server writes to its log as it ends, which would count as a change since the preview.
        now = {(item.path, item.identity): item for item in _items(ageless, session)}
        fresh = ((item, now.get((item.path, item.identity))) for item in cleanup.plan.items)
        items = (new if new and new.shape is Shape.RUN and _may_go(new) else old for old, new in fresh)
        approval = Approval(replace(cleanup.plan, items=tuple(items)), Authority.PERSON)
        return stopped, apply.apply_locked(ageless, approval)


def _may_go(item: Item) -> bool:
    return item.verdict is Verdict.PURGE or item.only_waits


def _processes(context: Context, session: Session) -> tuple[list[Process], list[tuple[str, str]]]:
    """Return those of its processes to which nothing objects, and the others with their reasons."""
    table, run = process_table.read_table(), session.run
    members = sorted(
        filter(None, (table.find(member.id) for member in session.members)), key=lambda it: it.id.started
    )
    if not (members and run):
        return [], []
    claim: policy.Claim = policy.JobClaim(run.id, run.folders, [member.id for member in members])
    if isinstance(run, AgentSession):
        # The agent's own variables went with it. Its oldest process has them.
        workplace = {
            name: value for name, value in members[0].variables.items() if name in WORKPLACE_VARIABLES
        }
        claim = policy.SessionClaim(run, workplace, context.run_records.sessions())
    objections = policy.objections_to_stopping(signals.read_for(claim), claim)
    guests = {each for it, found in objections.items() if found for each in table.trees([it])}
    spared = [(str(member), objections[member][0].text) for member in members if objections.get(member)]
    return [
        member
        for member in members
        if not objections.get(member) and (member in objections or member not in guests)
    ], spared


def _items(context: Context, session: Session, without: Container[int] = ()) -> Sequence[Item]:
    run, inventory = session.run, Inventory(context)
    trees = [path for path, _ in session.left.worktrees] if session.left else []
    paths = [*trees, *([run.scratch] if run else [])]
    inventory.relist(read_mounts())
    inventory.agents = read_agent_activity(context.scope.places, inventory.mounts, without)
    own, uses = session.session_id, read_uses()
    uses = Uses((it for it in uses.every if it.pid not in without), uses.error)

    def is_its(path: str) -> bool:
        return path in paths or (bool(own) and session_id(path) == own)

    units = [
        unit
        for unit in inventory.scan_units
        if is_its(unit.path) or any(overlap(unit.path, p) for p in paths)
    ]
    strays = (path for path in trees if not any(within(path, unit.path) for unit in units))
    units += (ScanUnit(found_root(path, RootKind.WORKTREE, "outside every root"), path) for path in strays)
    list(inventory.refresh(units))
    found = inventory.findings(uses, context.clock()).items
    own_items = (it for it in found if is_its(it.path) and it.shape is not Shape.LOG and it.files)
    if not isinstance(run, AgentSession):
        return list(own_items)
    live = [it for it in context.run_records.sessions() if it.ended is None and session_ties.has_agent(it)]
    is_open = run.session_id in inventory.agents.live or any(it.session_id == run.session_id for it in live)

    def doubts(it: Item) -> Iterator[Objection]:
        if is_open and it.path != run.scratch:
            yield keep(Code.IN_USE, "the session is still in use, or has been resumed")
        if it.shape is not Shape.WORKTREE:
            return
        if it.newest > session_ties.over_by(run) + _LAST_WRITES:
            yield keep(Code.ACTIVE, "someone has worked in it since the session ended")
        if any(
            other.repository == run.repository and it.path not in other.worktrees_before for other in live
        ):
            yield keep(Code.IN_USE, "a session that still runs may have made it")
        if not _is_named_by(run, it.path, context.scope.places.home):
            yield keep(
                Code.NOT_OWNED, "the session's transcript does not name it, so it may be someone else's"
            )

    return [item.objected_to(*doubts(item)) for item in own_items]


def _is_named_by(run: AgentSession, path: str, home: str) -> bool:
    spellings = (path, os.path.relpath(path, run.project), tilde(path, home))
    pattern = b"(?:%b)(?![\\w.-])" % b"|".join(re.escape(os.fsencode(spelling)) for spelling in spellings)
    with suppress(OSError, ValueError), open(run.transcript, "rb") as file:
        return any(re.search(pattern, line) for line in file)
    return False
