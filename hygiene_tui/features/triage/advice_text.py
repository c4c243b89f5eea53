"""The sentences of the triage screen: who caused a change, and what each key would free and lose."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hygiene_tui.core import words
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.usage import Cause, CauseKind
from hygiene_tui.core.item import Item
from hygiene_tui.core.ledger import lost_with
from hygiene_tui.core.paths import inner, within
from hygiene_tui.core.policy.common_objections import ACTIVE_FOR
from hygiene_tui.core.policy.decisions import loses_nothing
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.units import MB
from hygiene_tui.engine.plans import Choice
from hygiene_tui.features.pointed_at import offers
from hygiene_tui.features.pointed_at.judgement import Offer
from hygiene_tui.features.triage.advice import Advice
from hygiene_tui.reports import rows


class KeyAdvice(NamedTuple):
    key: str
    label: str  # for the footer
    brief: str  # for the row
    sentence: str  # with what it frees and loses
    is_for_good: bool = False


def steps(cause: Cause, advice: Advice) -> list[KeyAdvice]:
    """Return what the dry runs allow, the least loss first."""
    found = [_stop(cause, advice)] if advice.stoppable else []
    if purge := advice.purge:
        does = f"{words.size(purge.frees)}, {_loss(purge.items)}"
        sentence = f"purges {words.count(len(purge.items), 'item')} here: frees {does}"
        found.append(KeyAdvice("enter", "Purge", f"purge {does}", sentence))
    if advice.emptying:
        frees = words.size(advice.emptying.frees)
        sentence = f"empties the log: frees {frees}, and loses all but its last megabyte"
        found.append(KeyAdvice("e", "Empty", f"empty {frees}", sentence, is_for_good=True))
    if advice.deletion and not advice.deletion.refusal:
        found.append(_delete(advice.deletion))
    if advice.remedy.command:
        found.append(
            KeyAdvice("y", "Copy the command", f"copy: {advice.remedy.summary}", "copies this command")
        )
    return found


def _stop(cause: Cause, advice: Advice) -> KeyAdvice:
    names = words.some([str(process) for process in advice.stoppable])
    brief = "stop it" if len(advice.stoppable) == 1 else "stop one"
    if advice.remedy.readers:
        return KeyAdvice("x", "Stop the reader", brief, f"stops {names}")
    if cause.kind is not CauseKind.DELETED:
        return KeyAdvice("x", "Stop the writer", brief, f"stops {names}. That frees nothing by itself")
    frees = words.size(cause.node.size)
    if len(advice.writing.writers) > 1:
        return KeyAdvice(
            "x", "Stop a holder", brief, f"stops one of {names}; {frees} is free once all have ended"
        )
    sentence = f"stops {names}: frees {frees}, and the file's content goes with it"
    return KeyAdvice("x", "Stop the holder", f"stop it, to free {frees}", sentence)


def _delete(offer: Offer) -> KeyAdvice:
    frees = words.size(offer.frees)
    staying = [inner(path, offer.path) for path, _ in offer.stays]
    keeps = f" (keeps {words.some(staying, 1)})" if staying else ""
    sentence = f"deletes the {offers.noun(offer)}{keeps}: frees {frees}, and {_loss_by_deleting(offer)}"
    return KeyAdvice("D", "Delete it", f"delete {frees}{keeps}", sentence, is_for_good=offer.lost >= MB)


def _loss_by_deleting(offer: Offer) -> str:
    if offer.lost >= offer.frees > 0:
        return "there is no way back"
    if offer.lost:
        return f"{words.size(offer.lost)} has no way back"
    if unchecked := offer.item.saving.unchecked:
        return f"{words.size(unchecked)} of packages is not checked for edits"
    return next(iter(offer.warnings), "nothing is lost")


def _loss(items: Sequence[Item]) -> str:
    if all(map(loses_nothing, items)):
        return "nothing lost"
    if (lost := lost_with(items)) >= MB or not all(item.way_back for item in items):
        return f"{words.size(lost)} for good"
    return "some not checked for edits"


def notes(advice: Advice) -> Iterator[str]:
    """Yield what is in the way, and what holds the cause."""
    yield from advice.refusals
    if advice.deletion and advice.deletion.refusal:
        yield f"It cannot be deleted now: {advice.deletion.refusal}."
    if advice.live_sessions:
        names = words.some([rows.session_name(session) for session in advice.live_sessions])
        lately = words.span(ACTIVE_FOR)
        yield f"{names} still runs beside them, and may need them. Any used in the last {lately} stays."
    yield from advice.remedy.lines


def why_nothing(cause: Cause, advice: Advice) -> str:
    """Return a few words for a row that has no step."""
    if advice.deletion:
        return f"stays: {advice.deletion.refusal}"
    if advice.live_sessions:
        return "wait: a live session may use them"
    if cause.kind is CauseKind.WORKTREES:
        return "wait: still being made" if cause.rate else "each holds work, or is in use"
    return advice.remedy.summary or ("c look inside" if cause.path else "")


def who(cause: Cause, advice: Advice | None, snapshot: Snapshot) -> str:
    """Return its writer or holder; or else the session that worked there."""
    if advice and advice.writing.writers:
        session = _session_over(advice, snapshot)
        writer = advice.writing.writers[0]
        return f"{writer.name}, under {rows.session_name(session)}" if session else str(writer)
    if cause.processes and not advice:
        return "{1}, pid {0}".format(*cause.processes[0])
    places = [*(cause.worktrees or [cause.path]), cause.repository]
    worked_there = (
        session
        for session in (*snapshot.sessions, *snapshot.past_sessions)
        if 2 * (session.cost or 0) >= cause.bytes > 0 and any(within(path, session.folder) for path in places)
    )
    if not (session := next(worked_there, None)):
        return ""
    return rows.session_name(session) + (", ended" if session.is_over else "")


def about_writers(advice: Advice, snapshot: Snapshot) -> Iterator[str]:
    writing = advice.writing
    if writing.writers:
        writer = writing.writers[0]
        session = _session_over(advice, snapshot)
        command = " ".join(" ".join(writer.command).split())[:70]
        under = f", under {rows.session_name(session)}" if session else ""
        yield f"{'' if writing.is_certain else 'probably '}{writer}{under}"
        yield f"$ {command}"
    if writing.is_growing and not writing.writers:
        yield "Its writer is unknown, but it is still growing; look for a loop at a prompt."


def _session_over(advice: Advice, snapshot: Snapshot) -> Session | None:
    writer = advice.writing.writers[0].id
    around = (
        session
        for session in snapshot.sessions
        if any(member.id == writer and member.depth for member in session.members)
    )
    return next(around, None)


def plan(purge: Choice, short: int, snapshot: Snapshot) -> str:
    """Return the plan in one sentence. `short` is the bytes by which it misses green."""
    so_far = " so far" if snapshot.progress else ""
    if not purge.items:
        return f"no purge frees anything here{so_far}" if short else "nothing more is needed"
    does = f"{words.count(len(purge.items), 'item')}, {words.size(purge.frees)}, {_loss(purge.items)}"
    if short:
        return f"a purge alone cannot reach green{so_far}: {does}; {words.size(short)} short"
    above = purge.frees - sum(max(0, volume.low - volume.free) for volume in snapshot.volumes)
    return f"the least loss{so_far} that ends {words.size(max(0, above))} above the line: {does}"
