"""The one way to signal a user's process: look again, ask the policy, write the journal, and send."""

import math
import os
import signal
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.processes import RUN_MARKER, Process, ProcessTable
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.objection import Code, Objection
from hygiene_tui.core.policy import processes as policy
from hygiene_tui.core.report import Act, Estimate, ItemResult, Outcome, Report
from hygiene_tui.store.journal import Journal
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.process_table import is_alive, is_suspended

GRACE = 3.0  # seconds for which a signal's effect is awaited
CLEAN_UP = 5.0  # more time for the wrapper of a run inside ours
_SETTLE = 0.5  # for a daemon to notice that the clients that we stopped have gone


@dataclass(frozen=True, slots=True)
class Signalled:
    aim: Outcome  # PAUSED, RESUMED, STOPPED or KILLED
    done: tuple[Process, ...] = ()
    remaining: tuple[Process, ...] = ()  # no effect in time, or the system would refuse our signal
    spared: tuple[tuple[Process, Objection], ...] = ()  # less the guests, and all that runs under these


def send(state: str, claim: policy.ChosenClaim, aim: Outcome) -> Signalled:
    """Pause, resume, stop or kill what a person chose, unless something objects. Nothing harsher follows.

    Raises HygieneError if the journal cannot be kept. A full disk is no obstacle.
    """
    with closing(_Sender(state, "person", "", claim)) as sender:
        sender.send(aim, GRACE)
    return sender.result(aim)


def stop(
    state: str, by: str, note: str, claim: policy.Claim, wrappers: Collection[ProcessId] = ()
) -> Signalled:
    """Send TERM and then KILL to the claimed processes to which nothing objects, and to what they fork.

    `by` and `note` go in the journal. `wrappers` are killed last, so that they can clean up their own jobs.
    """
    with closing(_Sender(state, by, note, claim)) as sender:
        sender.look()
        told = -1
        # A daemon's clients may all be the claim's own, and it may be the client of another.
        while sender.with_clients() and told < sender.told:
            told = sender.told
            sender.end(wrappers)
            deadline, served = time.monotonic() + _SETTLE, sender.with_clients()
            while served and sender.with_clients() == served and time.monotonic() < deadline:
                time.sleep(0.05)
                sender.look()
        sender.end(wrappers)
    return sender.result(Outcome.STOPPED)


def pass_on(state: str, note: str, pid: int, number: int) -> None:
    """Send our own child a signal that we got, except a SIGCONT that `fg` has already sent it."""
    if number == signal.SIGCONT and not is_suspended(pid):
        return
    with suppress(OSError):
        os.kill(pid, number)  # not yet reaped, so the pid is still the job's
    line = ItemResult(f"pid {pid}", signal.Signals(number).name, 0, Outcome.PASSED_ON, kind="process")
    entry, journal = _new_entry("run", note), Journal(state)
    with suppress(HygieneError):
        journal.start(entry)
        journal.end(entry.id, line)
        journal.finish(replace(entry, results=(line,)))


def grace() -> float:
    """Return the seconds between TERM and KILL. A run inside another gets fewer, so that it ends first."""
    return GRACE / 3 if os.environ.get(RUN_MARKER) else GRACE


def read_for(claim: policy.Claim) -> ProcessTable:
    """Return the table as it is now, with all that the policy needs to judge the claim."""
    table = process_table.read_table()
    pids = [it.pid for it in policy.claimed(table, claim)]
    daemons = policy.daemons(table, claim)
    supervisors = filter(None, (policy.supervisor_of(table, daemon) for daemon in daemons))
    served = [it.pid for it in (*table.trees(daemons), *supervisors)]
    chosen = pids if isinstance(claim, policy.ChosenClaim) else ()
    return replace(
        table,
        sockets={pid: tuple(process_table.sockets_of(pid)) for pid in (*served, table.us) if served},
        folders={pid: process_table.folder_of(pid) for pid in chosen},
        waiting=frozenset(it.pid for it in table if chosen and process_table.is_waiting_shell(it)),
        denied=frozenset(pid for pid in pids if not _may_signal(pid)),
    )


def is_paused(process: ProcessId) -> bool:
    return is_alive(process) and is_suspended(process.pid)


# For each aim: its signals, and the sign that it is reached. A paused process would not hear TERM.
_WAYS: dict[Outcome, tuple[tuple[signal.Signals, ...], Callable[[ProcessId], bool]]] = {
    Outcome.PAUSED: ((signal.SIGSTOP,), lambda process: is_suspended(process.pid) or not is_alive(process)),
    Outcome.RESUMED: ((signal.SIGCONT,), lambda process: not is_paused(process)),
    Outcome.STOPPED: ((signal.SIGTERM, signal.SIGCONT), lambda process: not is_alive(process)),
    Outcome.KILLED: ((signal.SIGKILL,), lambda process: not is_alive(process)),
}


class _Sender:
    """The signals for one claim, which make one entry in the journal. If none is sent, there is no entry."""

    def __init__(self, state: str, by: str, note: str, claim: policy.Claim) -> None:
        self._journal, self._claim, self._since = Journal(state), claim, math.inf
        self._entry = _new_entry(by, note)
        self._objections: dict[Process, list[Objection]] = {}
        self._told: dict[Process, list[Outcome]] = {}

    def look(self) -> None:
        if isinstance(self._claim, policy.SessionClaim):  # the session may have been resumed meanwhile
            self._claim = replace(self._claim, sessions=RunRecords(self._journal.folder).sessions())
        table = read_for(self._claim)
        self._objections = policy.objections_to_stopping(table, self._claim, self._since)
        self._since = min(self._since, max((it.id.started for it in table), default=math.inf))

    @property
    def told(self) -> int:
        return len(self._told)

    def with_clients(self) -> set[Process]:
        return {it for it, found in self._objections.items() if Code.CLIENTS in (each.code for each in found)}

    def end(self, wrappers: Collection[ProcessId]) -> None:
        """Stop, and then kill. What the last look spared is left, so that it never gets KILL without TERM."""
        left = {*self._told, *(it for it, objections in self._objections.items() if objections)}
        if left.issuperset(self._objections) or self.send(Outcome.STOPPED, grace(), left):
            return
        if not (wrappers and self.send(Outcome.KILLED, CLEAN_UP, left, wrappers)):
            self.send(Outcome.KILLED, 2.0, left)

    def send(
        self,
        aim: Outcome,
        seconds: float,
        left: Collection[Process] = (),
        awaited: Collection[ProcessId] = (),
    ) -> bool:
        """Return whether the aim was reached in time. Those `left` or `awaited` get no signal."""
        (numbers, is_reached), deadline = _WAYS[aim], time.monotonic() + seconds
        sent = set(awaited)
        while True:
            # Asked before the look, which then shows whatever they forked on their way out.
            pending = [it for it in self._told if it not in left and not is_reached(it.id)]
            self.look()
            # One that we told may have lost its claim with its parent, or have gained an objection.
            pending = [it for it in pending if not self._objections.get(it)]
            targets = (it for it in (*pending, *self._objections) if not self._objections.get(it))
            new = [it for it in dict.fromkeys(targets) if it.id not in sent and it not in left]
            for it in new:
                self._note(it, aim)
            for number in numbers:
                for it in new:
                    _send(it.id, number)
            sent.update(it.id for it in new)
            if not (pending or new) or time.monotonic() > deadline:
                return not (pending or new)
            time.sleep(0.03)

    def result(self, aim: Outcome) -> Signalled:
        done = dict.fromkeys(it for it in self._told if _WAYS[aim][1](it.id))
        spared = {it: found[0] for it, found in self._objections.items() if found and it not in done}
        denied = [it for it, why in spared.items() if why.code == Code.OTHER_USER]
        remaining = (*(it for it in self._told if it not in done and it not in spared), *denied)
        unsaid = (Code.OTHER_USER, Code.GUEST, Code.UNDER_SPARED)
        return Signalled(
            aim, tuple(done), remaining, tuple(it for it in spared.items() if it[1].code not in unsaid)
        )

    def close(self) -> None:
        if not self._told:
            return
        lines = [
            _line(it, aims, aims[-1])
            if _WAYS[aims[-1]][1](it.id)
            else _line(it, aims, Outcome.FAILED, "no effect in time")
            for it, aims in self._told.items()
        ]
        spared = (each for each in self.result(Outcome.STOPPED).spared if each[0] not in self._told)
        lines += (_line(it, [], Outcome.SKIPPED, why.text) for it, why in spared)
        with suppress(HygieneError):
            for line in lines:
                self._journal.end(self._entry.id, line)
            self._journal.finish(replace(self._entry, results=tuple(lines)))

    def _note(self, it: Process, aim: Outcome) -> None:
        """Put the signal on record before it is sent, as we may be killed while we wait for its effect."""
        aims = list(dict.fromkeys((*self._told.get(it, ()), aim)))
        try:
            if not self._told:
                self._journal.start(self._entry)
            self._journal.begin(
                self._entry.id, _line(it, aims, Outcome.INTERRUPTED, "its effect was not seen"), None
            )
        except HygieneError:
            if isinstance(self._claim, policy.ChosenClaim):  # a job must be ended even in a sandbox
                raise
        self._told[it] = aims


def _new_entry(by: str, note: str) -> Report:
    notes = (note,) if note else ()
    return Report(os.urandom(6).hex(), time.time(), by, Estimate(), notes=notes, act=Act.PROCESS)


def _line(it: Process, aims: list[Outcome], outcome: Outcome, detail: str = "") -> ItemResult:
    names = ", ".join(_WAYS[aim][0][0].name for aim in aims)
    return ItemResult(str(it), names, 0, outcome, detail, kind="process")


def _send(process: ProcessId, number: int) -> None:
    """Signal the process if it is still the same one. Never raises."""
    if host.LINUX:
        with suppress(OSError, AttributeError):  # an older kernel or Python has no pidfd
            # A pidfd stays with its process, so the pid cannot be reused after the check.
            fd = host.linux_only(os).pidfd_open(process.pid)
            try:
                if is_alive(process):
                    host.linux_only(signal).pidfd_send_signal(fd, number)
                return
            finally:
                os.close(fd)
    if is_alive(process):
        with suppress(OSError):
            os.kill(process.pid, number)


def _may_signal(pid: int) -> bool:
    """Return False if the system would refuse our signals. Nothing is sent."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True
