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
from hygiene_tui.core.report import Authority, Outcome
from hygiene_tui.engine.context import Context
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.open_files import open_files
from hygiene_tui.system.processes.sessions import SessionMeter

# In memory, as pausing must work on a full disk.
_paused: WeakKeyDictionary[Context, tuple[Process, ...]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class SignalPreview:
    """What a person is shown before they agree to a signal."""

    family: tuple[Process, ...]  # the process, then its descendants, which get the same signal
    aim: Outcome
    facts: dict[str, str]  # by label; the command may hold secrets, so it is never stored
    warnings: tuple[str, ...]
    refusal: str  # why no signal will be sent; empty if one may be


def describe(context: Context, target: ProcessId | int, aim: Outcome) -> SignalPreview:
    """Return the process as it is now. To pause a paused one is to resume it. Raises HygieneError.

    A bare pid means whichever process has it now; from here on the description holds that one by identity.
    """
    pid = target if isinstance(target, int) else target.pid
    table = process_table.read_table()
    if not (process := table.by_pid.get(pid)) or target not in (pid, process.id):
        raise HygieneError(f"pid {pid} has ended")
    family = tuple(table.trees([process]))
    pids = [member.pid for member in family]
    is_paused = signals.is_paused(process.id)
    if aim is Outcome.PAUSED and is_paused:
        aim = Outcome.RESUMED
    claim = _chosen(context, family, aim)
    table = signals.read_for(claim)
    rows = SessionMeter().sample(context.runs())
    row = next((row for row in rows if any(member.id == process.id for member in row.members)), None)
    files = sorted(open_files(lambda path: not within(path, "/dev"), pids), key=lambda file: -file.size)
    ports = {port for pid in pids for port in process_table.listening_ports(pid)}
    age = max(0.0, context.clock() - process_table.started_at(pid))
    facts = {
        "Command": shlex.join(process.command) or process.name,
        "Folder": process_table.folder_of(pid),
        "Age": words.span(age) + (", paused" if is_paused else ""),
        "Children": words.some([f"{child.name} ({child.pid})" for child in family[1:]], 5),
        "Ports": ", ".join(map(str, sorted(ports))),
        "Writing": words.some(list(dict.fromkeys(file.path for file in files if file.writing))),
        "Evidence": "; ".join(row.evidence) if row else "",
    }
    warnings = _warnings(table, family, aim)
    if row and row.run and row.kind is SessionKind.RUN and row.run.state is RunState.RUNNING:
        warnings.append(f"It is part of the running job {row.run.id}.")
    refusal = reason_of(policy.objections_to_stopping(table, claim).get(process, []))
    return SignalPreview(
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
    return tuple(process for process in _paused.get(context, ()) if signals.is_paused(process.id))


def resume_all(context: Context) -> Signalled:
    return signals.send(context.journal.folder, _chosen(context, paused(context)), Outcome.RESUMED)


def stop_together(context: Context, confirmed: Sequence[ProcessId]) -> Signalled:
    """Send TERM to each. One that is refused does not shield the others."""
    claim = policy.ChosenClaim(confirmed, top=context.scope.machine.top)
    return signals.send(context.journal.folder, claim, Outcome.STOPPED)


def stop_abandoned(context: Context, run: Run, confirmed: Sequence[ProcessId]) -> Signalled:
    """Stop what the run left, as its own end would have. Raises HygieneError unless the run is over."""
    over = (RunState.ABANDONED, RunState.KEPT)
    if not any(record.id == run.id and record.state in over for record in context.runs()):
        raise HygieneError("only the processes of an abandoned run can be stopped")
    claim = policy.JobClaim(run.id, run.folders, confirmed)
    return signals.stop(context.journal.folder, Authority.PERSON, f"run {run.id}", claim)


def outcome(result: Signalled) -> str:
    """Return what the signal did, and what it left."""
    sentences = []
    if result.remaining:
        states = {Outcome.STOPPED: "Still running after TERM", Outcome.KILLED: "Still there after KILL"}
        state = states.get(result.aim, f"Not {result.aim}")
        names = words.some([f"{process.name} ({process.pid})" for process in result.remaining])
        sentences.append(f"{state}: {names}.")
    elif result.done:
        first, *others = result.done
        more = f", and {words.count(len(others), 'more process', 'more processes')}" if others else ""
        sentences.append(f"{result.aim.capitalize()} {first}{more}.")
    sentences += (f"Left {process}: {why.text.removesuffix('.')}." for process, why in result.spared[:3])
    return " ".join(sentences) or "It had already ended."


def _chosen(context: Context, family: Sequence[Process], aim: Outcome | None = None) -> policy.ChosenClaim:
    chosen = [process.id for process in family]
    return policy.ChosenClaim(chosen, pausing=aim is Outcome.PAUSED, top=context.scope.machine.top)


def _warnings(table: ProcessTable, family: Sequence[Process], aim: Outcome) -> list[str]:
    process, warnings = family[0], []
    named_agents = [table.by_pid[pid] for pid in process.agent_pids if pid in table.by_pid]
    owners = [owner for owner in (*table.ancestry(process.pid), *named_agents) if owner.agent]
    if process.agent:
        warnings.append(f"This is a live agent ({process.agent}). Stopping it ends its session.")
    elif owners:
        owner = owners[0]
        warnings.append(
            f"It belongs to a live agent ({owner.agent}, pid {owner.pid}), which may still need it."
        )
    below = {
        member.agent: member.pid for member in reversed(family) if member.agent not in ("", process.agent)
    }
    for name, pid in below.items():
        warnings.append(f"A live agent ({name}, pid {pid}) runs under it, and gets the signal too.")
    if aim is Outcome.STOPPED and (shell := policy.waiting_shell(table, process)):
        warnings.append(f"Its shell ({shell}) will go on to its next command, if it has one.")
    return warnings
