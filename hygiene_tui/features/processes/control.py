"""Signal a described process and the children that were shown with it. Only a person's key calls these.

Each call is journalled. It raises HygieneError, with no signal sent, for a process that is refused.
"""

import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from hygiene_tui.actions import signals
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.report import Act, ItemResult, Outcome
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.journalled import journalled
from hygiene_tui.features.processes.describe import NamedProcess, ProcessDescription, refusal
from hygiene_tui.system.processes import process_table

PATIENCE = 3.0  # seconds for which a signal's effect is awaited

# In memory, as pausing must work on a full disk.
_paused: WeakKeyDictionary[Context, dict[ProcessId, NamedProcess]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Signalled:
    process: NamedProcess
    wanted: Outcome  # PAUSED, RESUMED, STOPPED or KILLED
    done: tuple[NamedProcess, ...]
    remaining: tuple[NamedProcess, ...]  # those on which it had no effect in time

    @property
    def may_kill(self) -> bool:
        return self.wanted is Outcome.STOPPED and bool(self.remaining)


def pause(context: Context, description: ProcessDescription) -> Signalled:
    """Send STOP. The processes are listed by `paused` until they run again or end."""
    family = _family(description)
    signalled = _signal(context, family, Outcome.PAUSED)
    _paused.setdefault(context, {}).update({each.id: each for each in family})
    return signalled


def resume(context: Context, description: ProcessDescription) -> Signalled:
    """Send CONT."""
    return _signal(context, _family(description), Outcome.RESUMED)


def stop(context: Context, description: ProcessDescription) -> Signalled:
    """Send TERM and wait up to PATIENCE. If the result `may_kill`, ask the person again before the kill."""
    return _signal(context, _family(description), Outcome.STOPPED)


def kill_survivors(context: Context, stopped: Signalled) -> Signalled:
    """Send KILL to those that outlived `stop`. Raises HygieneError for any other result."""
    if not stopped.may_kill:
        raise HygieneError("only a process that has outlived TERM is killed; stop it first")
    return _signal(context, stopped.remaining, Outcome.KILLED)


def paused(context: Context) -> tuple[NamedProcess, ...]:
    """Return the processes that this context paused and that are still paused. It is quick."""
    return tuple(each for each in list(_paused.get(context, {}).values()) if _is_paused(each.id))


def resume_all(context: Context) -> Signalled | None:
    """Resume all that `paused` lists. Returns None if there are none."""
    waiting = paused(context)
    return _signal(context, waiting, Outcome.RESUMED) if waiting else None


def _family(description: ProcessDescription) -> tuple[NamedProcess, ...]:
    return description.process, *description.children


def _is_paused(process: ProcessId) -> bool:
    return process_table.is_alive(process) and process_table.is_suspended(process.pid)


def _has_ended(process: ProcessId) -> bool:
    return not process_table.is_alive(process)


# For each aim: its signals, and the sign that it is reached. A paused process would not hear TERM.
_WAYS: dict[Outcome, tuple[tuple[signal.Signals, ...], Callable[[ProcessId], bool]]] = {
    Outcome.PAUSED: ((signal.SIGSTOP,), lambda process: _is_paused(process) or _has_ended(process)),
    Outcome.RESUMED: ((signal.SIGCONT,), lambda process: not _is_paused(process)),
    Outcome.STOPPED: ((signal.SIGTERM, signal.SIGCONT), _has_ended),
    Outcome.KILLED: ((signal.SIGKILL,), _has_ended),
}


def _signal(context: Context, family: Sequence[NamedProcess], wanted: Outcome) -> Signalled:
    numbers, is_reached = _WAYS[wanted]
    alive = [each for each in family if process_table.is_alive(each.id)]
    if not alive:
        raise HygieneError(f"{family[0]} has ended")
    refused = {each: why for each in alive if (why := refusal(context, each.id))}
    allowed = [each for each in alive if each not in refused]
    # What outlived TERM has no head: a child that we may not signal must not shield the others.
    if not allowed or (family[0] in refused and wanted is not Outcome.KILLED):
        raise HygieneError(f"{alive[0]} gets no signal: {refused[alive[0]]}")

    def result(each: NamedProcess, outcome: Outcome, detail: str = "") -> ItemResult:
        return ItemResult(str(each), numbers[0].name, 0, outcome, detail, kind="process")

    def send() -> list[ItemResult]:
        for number in numbers:
            for each in allowed:
                signals.send(each.id, number)
        deadline = time.monotonic() + PATIENCE
        while not all(is_reached(each.id) for each in allowed) and time.monotonic() < deadline:
            time.sleep(0.02)
        return [
            result(each, wanted)
            if is_reached(each.id)
            else result(each, Outcome.FAILED, refused.get(each, f"no effect within {PATIENCE:g} s"))
            for each in alive
        ]

    report = journalled(context, Act.PROCESS, [result(each, wanted) for each in alive], send)
    done = tuple(each for each, it in zip(alive, report.results, strict=True) if it.outcome is wanted)
    return Signalled(family[0], wanted, done, tuple(each for each in alive if each not in done))
