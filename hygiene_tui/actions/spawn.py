"""Run a job as the shell would have, with its terminal, group and signals, and follow its processes."""

import errno
import os
import shutil
import signal
import termios
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from hygiene_tui.actions import signals
from hygiene_tui.core.facts.processes import Process, ProcessTable
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.policy import processes as policy
from hygiene_tui.core.report import Authority, Outcome
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table

ENDING = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2)
_SET_CHILD_SUBREAPER = 36
_FROM_KERNEL = 0x80
_LOCAL_MODES = 3  # the index of `lflag` in a terminal's attributes


@dataclass(frozen=True, slots=True)
class ReceivedSignal:
    number: int
    typed: bool  # Ctrl-C or Ctrl-\: the job has heard it already, and may choose to go on


class HeldSignals:
    """Holds signals until `wait` takes them, so none cuts the clean-up short. Make it before any thread."""

    def __init__(self) -> None:
        # What `nohup` made us ignore stays ignored, by the job too.
        self._wanted = {
            number for number in (*ENDING, *_PASSED_ON) if signal.getsignal(number) is not signal.SIG_IGN
        }
        self._wanted |= {signal.SIGCHLD, signal.SIGCONT}
        self.ctrl_c = False
        for number in (signal.SIGCHLD, signal.SIGCONT):  # macOS drops them unless they have a handler
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_BLOCK, self._wanted)

    def wait(self, seconds: float) -> ReceivedSignal | None:
        if host.LINUX:
            info = host.linux_only(signal).sigtimedwait(self._wanted, seconds)
            number, typed = (info.si_signo, info.si_code == _FROM_KERNEL) if info else (0, False)
        else:
            time.sleep(min(seconds, 0.05))
            number = signal.sigwait(self._wanted) if signal.sigpending() & self._wanted else 0
            typed = _in_foreground()
        # If we were stopped past the timeout, CPython's `sigtimedwait` returns an arbitrary number.
        if number not in self._wanted or number == signal.SIGCHLD:
            return None
        if typed and number == signal.SIGINT:
            self.ctrl_c = True
        return ReceivedSignal(number, typed and number in (signal.SIGINT, signal.SIGQUIT))


def _foreground_group() -> int | None:
    """Return our terminal's foreground group, wherever the streams lead; None without a terminal."""
    with suppress(OSError):
        fd = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.tcgetpgrp(fd)
        finally:
            os.close(fd)
    return None


def _in_foreground() -> bool:
    return _foreground_group() == os.getpgrp()


def suspend_with(pid: int) -> None:
    """Suspend ourselves if the job has: an editor stops only itself on Ctrl-Z, but the shell waits for us.

    Where no shell could continue us, the kernel drops the signal.
    """
    if process_table.is_suspended(pid) and signal.SIGCONT not in signal.sigpending() and _in_foreground():
        os.kill(os.getpid(), signal.SIGTSTP)


class JobProcesses:
    """Follows the processes of a job. Make it before the first of them starts."""

    def __init__(self, job_id: str, folders: Collection[str] = ()) -> None:
        self._claim, self._reader = policy.JobClaim(job_id, folders), process_table.TableReader()
        self._strangers = set(process_table.all_pids())

    def adopt_orphans(self, wanted: bool = True) -> None:
        """Become the parent of each descendant that daemonises, or cease to."""
        if host.LINUX:
            host.libc().prctl(_SET_CHILD_SUBREAPER, int(wanted), 0, 0, 0)
        # The shell may have left us a child of its own, such as the `tee` in `> >(tee log)`.
        self._claim = replace(self._claim, adopts_all_but=set(process_table.children()) if wanted else None)

    def began(self, pid: int, group: int | None) -> None:
        """Note a process that we started, and a process group that holds only the job."""
        known = [process_table.identify(leader) or ProcessId(leader, 0) for leader in (pid, group or pid)]
        self._claim = replace(
            self._claim, started={*self._claim.started, pid}, known={*self._claim.known, *known}
        )

    def current(self) -> list[Process]:
        """Return its processes cheaply: one that began before it, or has settled outside it, is not read."""
        pids = set(process_table.all_pids())
        found = self._follow(self._reader.read((pids - self._strangers) | {os.getpid()}))
        self._strangers = pids - self._reader.unsettled() - {process.pid for process in found}
        return found

    def stop(
        self, state: str, by: Authority, note: str, wrappers: Collection[ProcessId] = ()
    ) -> signals.Signalled:
        """Stop its processes, after reading every process on the machine. See `signals.stop`."""
        if not self._follow(process_table.read_table()):
            return signals.Signalled(Outcome.STOPPED)
        return signals.stop(state, by, note, self._claim, wrappers)

    def _follow(self, table: ProcessTable) -> list[Process]:
        found = policy.claimed(table, self._claim)
        # An empty group is dropped, as its number will be reused. The table may lack a child just forked.
        leaders = (leader for leader in self._claim.known if _has_members(leader.pid))
        self._claim = replace(self._claim, known={*leaders, *(process.id for process in found)})
        return found


def _has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError as error:
        return error.errno == errno.EPERM  # as macOS says of a group that has a zombie
    return True


def die_of_interrupt() -> None:
    """End this process by SIGINT, as a shell ends its loop only if we die of the Ctrl-C too."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    signal.raise_signal(signal.SIGINT)


def start(command: Sequence[str], env: Mapping[str, str]) -> tuple[int, int | None]:
    """Return the job's pid, and a process group that holds only it, if one is needed and can be had.

    Without a subreaper, only a group shows whose an orphan is. A new group would lose the terminal,
    so under a terminal the job stays in ours. Raises OSError when it cannot be run.
    """
    if not host.LINUX and process_table.is_alone_in_group():
        return _spawn(command, env), os.getpgrp()
    if not host.LINUX and _foreground_group() is None:
        pid = _spawn(command, env, setpgroup=0)
        return pid, pid
    return _spawn(command, env), None


def _spawn(command: Sequence[str], env: Mapping[str, str], **options: Any) -> int:
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(
            command[0], list(command), env, setsigmask=(), setsigdef=ignored_by_python, **options
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    script = shutil.which(command[0]) or command[0]  # it has no #! line
    return _spawn(["/bin/sh", script, *command[1:]], env, **options)


def reap_orphans(besides: int = 0) -> None:
    """Collect our children that have ended, apart from one whose status is still wanted."""
    for child in process_table.children():
        if child != besides and not process_table.identify(child):
            with suppress(ChildProcessError):
                os.waitpid(child, os.WNOHANG)


def reap(pid: int) -> int | None:
    """Return the shell's status for `pid`, or None while it runs. Ended orphans are collected too."""
    reap_orphans(besides=pid)
    ended, status = os.waitpid(pid, os.WNOHANG)
    if not ended:
        return None
    code = os.waitstatus_to_exitcode(status)  # negative for a signal
    return code if code >= 0 else 128 - code


@contextmanager
def terminal_restored() -> Iterator[None]:
    """Put the terminal's modes back afterwards, which a program that we stop cannot do itself."""
    before = None
    with suppress(termios.error):
        before = termios.tcgetattr(0) if _in_foreground() else None
    yield
    with suppress(termios.error):
        if before and _in_foreground() and before[_LOCAL_MODES] & ~termios.tcgetattr(0)[_LOCAL_MODES]:
            termios.tcsetattr(0, termios.TCSADRAIN, before)
