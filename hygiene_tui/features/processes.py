"""Pause, resume or stop what a person points at, and say in words what that would disturb and what it did.

A signal raises HygieneError, with none sent, if the process is refused. Names are not escaped here.
"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from hygiene_tui.actions import signals
from hygiene_tui.actions.signals import Signalled as Signalled
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.processes import Process, ProcessTable
from hygiene_tui.core.facts.runs import ProcessId, Run, RunState
from hygiene_tui.core.facts.sessions import SessionKind
from hygiene_tui.core.objection import reason_of
from hygiene_tui.core.paths import within
from hygiene_tui.core.policy import processes as policy
from hygiene_tui.core.report import Outcome
from hygiene_tui.engine.context import Context
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.in_use import open_files
from hygiene_tui.system.processes.sessions import SessionMeter

# In memory, as pausing must work on a full disk.
_paused: WeakKeyDictionary[Context, tuple[Process, ...]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Description:
    family: tuple[Process, ...]  # the process, then its descendants, which get the same signal
    aim: Outcome
    facts: dict[str, str]  # by label; the command may hold secrets, so it is never stored
    warnings: tuple[str, ...]
    refusal: str  # why no signal will be sent; empty if one may be


def describe(context: Context, target: ProcessId | int, aim: Outcome) -> Description:
    """Return the process as it is now. To pause a paused one is to resume it. Raises HygieneError.

    A bare pid means whichever process has it now; from here on the description holds that one by identity.
    """
    pid, table = target if isinstance(target, int) else target.pid, process_table.read_table()
    if not (it := table.by_pid.get(pid)) or target not in (pid, it.id):
        raise HygieneError(f"pid {pid} has ended")
    family, is_paused = tuple(table.trees([it])), signals.is_paused(it.id)
    aim = Outcome.RESUMED if aim is Outcome.PAUSED and is_paused else aim
    claim, pids = _chosen(context, family, aim), [each.pid for each in family]
    table = signals.read_for(claim)
    rows = SessionMeter().look(context.runs())
    row = next((row for row in rows if any(member.id == it.id for member in row.members)), None)
    files = sorted(open_files(lambda path: not within(path, "/dev"), pids), key=lambda file: -file.size)
    ports = {port for pid in pids for port in process_table.listening_ports(pid)}
    age = max(0.0, context.clock() - process_table.started_at(pid))
    facts = {
        "Command": shlex.join(it.command) or it.name,
        "Folder": process_table.folder_of(pid),
        "Age": words.span(age) + (", paused" if is_paused else ""),
        "Children": words.some([f"{each.name} ({each.pid})" for each in family[1:]], 5),
        "Ports": ", ".join(map(str, sorted(ports))),
        "Writing": words.some(list(dict.fromkeys(file.path for file in files if file.writing))),
        "Evidence": "; ".join(row.evidence) if row else "",
    }
    warnings = _warnings(table, family, aim)
    if row and row.run and row.kind is SessionKind.RUN and row.run.state is RunState.RUNNING:
        warnings.append(f"It is part of the running job {row.run.id}.")
    refusal = reason_of(policy.objections_to_stopping(table, claim).get(it, []))
    return Description(
        family, aim, {key: text for key, text in facts.items() if text}, tuple(warnings), refusal
    )


def send(context: Context, family: Sequence[Process], aim: Outcome) -> Signalled:
    """Signal the processes. If the first is refused, all are."""
    claim = _chosen(context, family, aim)
    if not (found := policy.objections_to_stopping(signals.read_for(claim), claim)):
        raise HygieneError(f"{family[0]} has ended")
    if objections := found.get(family[0]):
        raise HygieneError(f"{family[0]} gets no signal: {reason_of(objections)}")
    if aim is Outcome.PAUSED:
        _paused[context] = tuple(dict.fromkeys((*paused(context), *family)))
    return signals.send(context.journal.folder, claim, aim)


def kill_survivors(context: Context, stopped: Signalled) -> Signalled:
    """Send KILL to those that outlived TERM. One that is refused does not shield the others."""
    if stopped.aim is not Outcome.STOPPED or not stopped.remaining:
        raise HygieneError("only a process that has outlived TERM is killed; stop it first")
    return signals.send(context.journal.folder, _chosen(context, stopped.remaining), Outcome.KILLED)


def paused(context: Context) -> tuple[Process, ...]:
    """Return the processes that this context paused and that are still paused. It is quick."""
    return tuple(it for it in _paused.get(context, ()) if signals.is_paused(it.id))


def resume_all(context: Context) -> Signalled:
    return signals.send(context.journal.folder, _chosen(context, paused(context)), Outcome.RESUMED)


def stop_together(context: Context, confirmed: Sequence[ProcessId]) -> Signalled:
    """Send TERM to each. One that is refused does not shield the others."""
    claim = policy.ChosenClaim(confirmed, confined_to=context.scope.confined_to)
    return signals.send(context.journal.folder, claim, Outcome.STOPPED)


def stop_abandoned(context: Context, run: Run, confirmed: Sequence[ProcessId]) -> Signalled:
    """Stop what the run left, as its own end would have. Raises HygieneError unless the run is over."""
    if not any(it.id == run.id and it.state in (RunState.ABANDONED, RunState.KEPT) for it in context.runs()):
        raise HygieneError("only the processes of an abandoned run can be stopped")
    claim = policy.JobClaim(run.id, run.folders, confirmed)
    return signals.stop(context.journal.folder, "person", f"run {run.id}", claim)


def outcome(it: Signalled) -> str:
    """Return what the signal did, and what it left."""
    more = f", and {words.count(len(it.done) - 1, 'more process', 'more processes')}" if it.done[1:] else ""
    said = [f"{it.aim.capitalize()} {it.done[0]}{more}."] if it.done else []
    if it.remaining:
        state = {Outcome.STOPPED: "Still running after TERM", Outcome.KILLED: "Still there after KILL"}
        names = words.some([f"{each.name} ({each.pid})" for each in it.remaining])
        said = [f"{state.get(it.aim, f'Not {it.aim}')}: {names}."]
    said += (f"Left {each}: {why.text.removesuffix('.')}." for each, why in it.spared[:3])
    return " ".join(said) or "It had already ended."


def _chosen(context: Context, family: Sequence[Process], aim: Outcome | None = None) -> policy.ChosenClaim:
    return policy.ChosenClaim([it.id for it in family], aim is Outcome.PAUSED, context.scope.confined_to)


def _warnings(table: ProcessTable, family: Sequence[Process], aim: Outcome) -> list[str]:
    it, found = family[0], []
    around = (*table.ancestry(it.pid), *filter(None, map(table.by_pid.get, it.agent_pids)))
    if it.agent:
        found.append(f"This is a live agent ({it.agent}). Stopping it ends its session.")
    elif agent := next((each for each in around if each.agent), None):
        found.append(f"It belongs to a live agent ({agent.agent}, pid {agent.pid}), which may still need it.")
    below = {each.agent: each.pid for each in reversed(family) if each.agent not in ("", it.agent)}
    found += (
        f"A live agent ({name}, pid {pid}) runs under it, and gets the signal too."
        for name, pid in below.items()
    )
    if aim is Outcome.STOPPED and (shell := policy.waiting_shell(table, it)):
        found.append(f"Its shell ({shell}) will go on to its next command, if it has one.")
    return found
