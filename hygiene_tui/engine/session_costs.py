"""Keep the record of what each agent session cost, which outlives the session."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.sessions import Session, SessionCost, SessionKind
from hygiene_tui.core.sizes import LEAST_SIZE
from hygiene_tui.core.snapshot import ScanResult, Snapshot
from hygiene_tui.core.units import DAY, HOUR
from hygiene_tui.engine.context import Context
from hygiene_tui.store.sizes import SizeStore
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import session_size

_LISTED_FOR = 7 * DAY  # at least
_MOST_PAST = 200


def update(
    context: Context, sessions: Sequence[Session], period: float, found: ScanResult
) -> dict[str, SessionCost]:
    """Measure the sessions that run or have just ended, and return the period's records by key."""
    store, now = SizeStore(context.scope.places.state), context.clock()
    records = store.sessions(now - max(period, _LISTED_FOR))
    agents = {session.cost_key: session for session in sessions if session.cost_key}
    for key, session in agents.items():
        if key not in records and not session.is_over:
            folder = session.folder if session.run else git_files.checkout_around(session.folder)
            records[key] = SessionCost(
                key, session.name, folder or session.folder, session.started, now, bool(session.run)
            )
    scanned = {task.path: task.measured for task in found.tasks if task.measured and task.is_whole_folder}
    scanned |= {tree.path: tree.measured for tree in found.worktrees if tree.measured}
    changed = []
    for key, record in records.items():
        listed = agents.get(key)
        is_running = listed is not None and not listed.is_over
        if record.is_final and not is_running:
            continue
        # What grows long after a session was last seen is not its doing.
        if is_running or now - record.measured < HOUR:
            run = listed.run if listed and isinstance(listed.run, AgentSession) else None
            if run or not record.is_hooked:
                home = context.scope.places.home
                record = session_size.measured(record, run, records.values(), home, now, scanned)
        changed.append(replace(record, is_final=not is_running))
    store.add_sessions(changed)
    current = records | {record.key: record for record in changed}
    return {key: record for key, record in current.items() if context.scope.machine.reaches(record.folder)}


def added_to(snapshot: Snapshot, sessions: Sequence[Session], records: Mapping[str, SessionCost]) -> Snapshot:
    """Return the snapshot with the sessions, each with its cost, and with the past sessions."""
    listed = tuple(_with_cost(session, records.get(session.cost_key)) for session in sessions)
    return replace(snapshot, sessions=listed, past_sessions=_past(sessions, records))


def _with_cost(session: Session, record: SessionCost | None) -> Session:
    """An ended session is said to have left nothing only if that was measured."""
    cost, evidence = (record.bytes if record else None), session.evidence
    if session.left is not None:
        if cost and cost >= LEAST_SIZE:
            evidence += (f"{words.size(cost)} grew where it worked",)
        elif not (session.members or session.left.anything):
            evidence += ("left no process, scratch or worktree" if cost is None else "left nothing",)
    return replace(session, cost=cost, evidence=evidence)


def _past(sessions: Sequence[Session], records: Mapping[str, SessionCost]) -> tuple[Session, ...]:
    """Return a row for each costly session of which nothing is left but its record, the costliest first."""
    listed = {session.cost_key for session in sessions}
    gone = [
        record for key, record in records.items() if key not in listed and (record.bytes or 0) >= LEAST_SIZE
    ]
    return tuple(
        Session(
            record.key,
            SessionKind.AGENT,
            record.name,
            "ended",
            record.folder,
            record.started,
            cost=record.bytes,
        )
        for record in sorted(gone, key=lambda record: -(record.bytes or 0))[:_MOST_PAST]
    )
