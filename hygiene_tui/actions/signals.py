"""The one way to signal a user's process: read the table again, ask the policy, write the journal, send."""

import math
import os
import signal
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.processes import RUN_MARKER, Process, ProcessTable
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.objection import Code, Objection
from hygiene_tui.core.policy import processes as policy
from hygiene_tui.core.report import Act, Authority, Estimate, ItemResult, Outcome, Report
from hygiene_tui.store.journal import Journal
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.process_table import is_alive, is_suspended

GRACE = 3.0  # seconds for which a signal's effect is awaited
_CLEAN_UP = 5.0  # more time for the wrapper of a run inside ours
_AFTER_KILL = 2.0
_SETTLE = 0.5  # for a daemon to notice that the clients that we stopped have gone


@dataclass(frozen=True, slots=True)
class Signalled:
    """What came of the signals for one claim."""

    aim: Outcome  # PAUSED, RESUMED, STOPPED or KILLED
    done: tuple[Process, ...] = ()
    remaining: tuple[Process, ...] = ()  # no effect in time, or the system would refuse our signal
    spared: tuple[tuple[Process, Objection], ...] = ()  # less the guests, and all that runs under these


def send(state: str, claim: policy.ChosenClaim, aim: Outcome) -> Signalled:
    """Pause, resume, stop or kill what a person chose, unless something objects. Nothing harsher follows.

    Raises HygieneError if the journal cannot be kept. A full disk is no obstacle.
    """
    with closing(_Sender(state, Authority.PERSON, "", claim)) as sender:
        sender.send(aim, GRACE)
    return sender.result(aim)


def stop(
    state: str, by: Authority, note: str, claim: policy.Claim, wrappers: Collection[ProcessId] = ()
) -> Signalled:
    """Send TERM and then KILL to the claimed processes to which nothing objects, and to what they fork.

    `by` and `note` go in the journal. `wrappers` are killed last, so that they can clean up their own jobs.
    """
    with closing(_Sender(state, by, note, claim)) as sender:
        sender.refresh()
        # A daemon's clients may all be the claim's own, and it may be the client of another.
        while sender.with_clients():
            signalled_before = sender.count
            sender.end(wrappers)
            sender.wait_for_clients_to_go()
            if sender.count == signalled_before:
                break
        sender.end(wrappers)
    return sender.result(Outcome.STOPPED)


def pass_on(state: str, note: str, pid: int, number: int) -> None:
    """Send our own child a signal that we got, except a SIGCONT that `fg` has already sent it."""
    if number == signal.SIGCONT and not is_suspended(pid):
        return
    with suppress(OSError):
        os.kill(pid, number)  # not yet reaped, so the pid is still the job's
    line = ItemResult(f"pid {pid}", signal.Signals(number).name, 0, Outcome.PASSED_ON, kind="process")
    entry, journal = _new_entry(Authority.RUN, note), Journal(state)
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
    pids = [process.pid for process in policy.claimed(table, claim)]
    if daemons := policy.daemons(table, claim):
        supervisors = [found for daemon in daemons if (found := policy.supervisor_of(table, daemon))]
        servers = [process.pid for process in (*table.trees(daemons), *supervisors)]
        sockets = {pid: tuple(process_table.sockets_of(pid)) for pid in (*servers, table.us)}
        table = replace(table, sockets=sockets)
    if pids and isinstance(claim, policy.ChosenClaim):
        table = replace(
            table,
            folders={pid: process_table.folder_of(pid) for pid in pids},
            waiting=frozenset(process.pid for process in table if process_table.is_waiting_shell(process)),
        )
    return replace(table, denied=frozenset(pid for pid in pids if not _may_signal(pid)))


def is_paused(process: ProcessId) -> bool:
    return is_alive(process) and is_suspended(process.pid)


class _Method(NamedTuple):
    signals: tuple[signal.Signals, ...]
    is_reached: Callable[[ProcessId], bool]


# How each aim is reached. A paused process would not hear TERM, so CONT follows it.
_METHODS = {
    Outcome.PAUSED: _Method(
        (signal.SIGSTOP,), lambda process: is_suspended(process.pid) or not is_alive(process)
    ),
    Outcome.RESUMED: _Method((signal.SIGCONT,), lambda process: not is_paused(process)),
    Outcome.STOPPED: _Method((signal.SIGTERM, signal.SIGCONT), lambda process: not is_alive(process)),
    Outcome.KILLED: _Method((signal.SIGKILL,), lambda process: not is_alive(process)),
}


class _Sender:
    """The signals for one claim, which make one entry in the journal. If none is sent, there is no entry."""

    def __init__(self, state: str, by: Authority, note: str, claim: policy.Claim) -> None:
        self._journal, self._claim = Journal(state), claim
        self._entry = _new_entry(by, note)
        self._since = math.inf  # when we began, on the clock of `ProcessId.started`
        self._objections: dict[Process, list[Objection]] = {}  # for each claimed process
        self._signalled: dict[Process, list[Outcome]] = {}  # with the aims, in order

    def refresh(self) -> None:
        """Read the processes again, and ask the policy."""
        if isinstance(self._claim, policy.SessionClaim):  # the session may have been resumed meanwhile
            self._claim = replace(self._claim, sessions=RunRecords(self._journal.folder).sessions())
        table = read_for(self._claim)
        self._objections = policy.objections_to_stopping(table, self._claim, self._since)
        newest = max((process.id.started for process in table), default=math.inf)
        self._since = min(self._since, newest)

    @property
    def count(self) -> int:
        """How many processes have had a signal."""
        return len(self._signalled)

    def with_clients(self) -> set[Process]:
        return {
            process
            for process, objections in self._objections.items()
            if any(objection.code == Code.CLIENTS for objection in objections)
        }

    def wait_for_clients_to_go(self) -> None:
        """Wait for a moment, or until the daemons that have clients are no longer the same."""
        deadline, before = time.monotonic() + _SETTLE, self.with_clients()
        while before and self.with_clients() == before and time.monotonic() < deadline:
            time.sleep(0.05)
            self.refresh()

    def end(self, wrappers: Collection[ProcessId]) -> None:
        """Stop, and then kill. What is spared now is skipped, so that it never gets KILL without TERM."""
        spared = (process for process, objections in self._objections.items() if objections)
        skipped = {*self._signalled, *spared}
        if skipped.issuperset(self._objections):
            return
        if self.send(Outcome.STOPPED, grace(), skipped):
            return
        if wrappers and self.send(Outcome.KILLED, _CLEAN_UP, skipped, wrappers):
            return
        self.send(Outcome.KILLED, _AFTER_KILL, skipped)

    def send(
        self,
        aim: Outcome,
        seconds: float,
        skipped: Collection[Process] = (),
        awaited: Collection[ProcessId] = (),
    ) -> bool:
        """Return whether the aim was reached in time. Those `skipped` or `awaited` get no signal."""
        method, deadline = _METHODS[aim], time.monotonic() + seconds
        sent = set(awaited)
        while True:
            # Asked before the refresh, which then shows whatever they forked on their way out.
            pending = [
                process
                for process in self._signalled
                if process not in skipped and not method.is_reached(process.id)
            ]
            self.refresh()
            # One that we signalled may have lost its claim with its parent, or have gained an objection.
            pending = [process for process in pending if not self._objections.get(process)]
            new = [
                process
                for process in dict.fromkeys((*pending, *self._objections))
                if not self._objections.get(process) and process.id not in sent and process not in skipped
            ]
            if not pending and not new:
                return True
            for process in new:
                self._record(process, aim)
            for number in method.signals:
                for process in new:
                    _send(process.id, number)
            sent.update(process.id for process in new)
            if time.monotonic() > deadline:
                return False
            time.sleep(0.03)

    def result(self, aim: Outcome) -> Signalled:
        done = dict.fromkeys(process for process in self._signalled if _METHODS[aim].is_reached(process.id))
        spared = {
            process: objections[0]
            for process, objections in self._objections.items()
            if objections and process not in done
        }
        unmoved = [process for process in self._signalled if process not in done and process not in spared]
        denied = [process for process, why in spared.items() if why.code == Code.OTHER_USER]
        not_shown = (Code.OTHER_USER, Code.GUEST, Code.UNDER_SPARED)
        shown = tuple((process, why) for process, why in spared.items() if why.code not in not_shown)
        return Signalled(aim, tuple(done), (*unmoved, *denied), shown)

    def close(self) -> None:
        """Finish the entry in the journal."""
        if not self._signalled:
            return
        lines = []
        for process, aims in self._signalled.items():
            if _METHODS[aims[-1]].is_reached(process.id):
                lines.append(_line(process, aims, aims[-1]))
            else:
                lines.append(_line(process, aims, Outcome.FAILED, "no effect in time"))
        for process, why in self.result(Outcome.STOPPED).spared:
            if process not in self._signalled:
                lines.append(_line(process, [], Outcome.SKIPPED, why.text))
        with suppress(HygieneError):
            for line in lines:
                self._journal.end(self._entry.id, line)
            self._journal.finish(replace(self._entry, results=tuple(lines)))

    def _record(self, process: Process, aim: Outcome) -> None:
        """Put the signal on record before it is sent, as we may be killed while we wait for its effect."""
        aims = list(dict.fromkeys((*self._signalled.get(process, ()), aim)))
        line = _line(process, aims, Outcome.INTERRUPTED, "its effect was not seen")
        try:
            if not self._signalled:
                self._journal.start(self._entry)
            self._journal.begin(self._entry.id, line, None)
        except HygieneError:
            if isinstance(self._claim, policy.ChosenClaim):  # a job must be ended even in a sandbox
                raise
        self._signalled[process] = aims


def _new_entry(by: Authority, note: str) -> Report:
    notes = (note,) if note else ()
    return Report(os.urandom(6).hex(), time.time(), by, Estimate(), notes=notes, act=Act.PROCESS)


def _line(process: Process, aims: list[Outcome], outcome: Outcome, detail: str = "") -> ItemResult:
    names = ", ".join(_METHODS[aim].signals[0].name for aim in aims)
    return ItemResult(str(process), names, 0, outcome, detail, kind="process")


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
