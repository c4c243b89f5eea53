"""Run one command as if the shell had: same terminal, same process group, same signals."""

import errno
import os
import shutil
import signal
import sys
import termios
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from hygiene_tui.core.runs import ProcessId
from hygiene_tui.probes import processes, system

ENDING = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2)
_SET_CHILD_SUBREAPER = 36
_FROM_KERNEL = 0x80


@dataclass(frozen=True, slots=True)
class Heard:
    number: int
    typed: bool  # Ctrl-C or Ctrl-\: the job has heard it already, and may choose to go on


class Signals:
    """From here on they wait for us, so none can cut the clean-up short. Make this before any thread."""

    def __init__(self) -> None:
        # What `nohup` made us ignore stays ignored, by the job too.
        self._wanted = {
            each for each in (*ENDING, *_PASSED_ON) if signal.getsignal(each) is not signal.SIG_IGN
        }
        self._wanted.add(signal.SIGCHLD)
        self.ctrl_c = False
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_BLOCK, self._wanted)

    def wait(self, seconds: float) -> Heard | None:
        if sys.platform == "linux" and system.LINUX:
            info = signal.sigtimedwait(self._wanted, seconds)
            number, typed = (info.si_signo, info.si_code == _FROM_KERNEL) if info else (0, False)
        else:
            time.sleep(min(seconds, 0.05))
            number = signal.sigwait(self._wanted) if signal.sigpending() & self._wanted else 0
            typed = _in_foreground()
        if number in (0, signal.SIGCHLD):
            return None
        self.ctrl_c |= typed and number == signal.SIGINT
        return Heard(number, typed and number in (signal.SIGINT, signal.SIGQUIT))


def _in_foreground() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(0) == os.getpgrp()
    return False


class Orphans:
    """From now on a process that daemonises becomes our child, where we can find it."""

    def __init__(self) -> None:
        # The shell may have left us a child of its own, such as the `tee` in `> >(tee log)`.
        self._inherited = set(processes.children())
        if system.LINUX:
            system.libc().prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def __call__(self) -> list[ProcessId]:
        return list(filter(None, map(processes.identify, set(processes.children()) - self._inherited)))


def die_of_interrupt() -> None:
    """A shell ends its loop only if we die of the Ctrl-C too."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    signal.raise_signal(signal.SIGINT)


def start(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Raises OSError when it cannot be run."""
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(command[0], list(command), env, setsigmask=(), setsigdef=ignored_by_python)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return start(["/bin/sh", shutil.which(command[0]) or command[0], *command[1:]], env)  # no #! line


def reap(pid: int, orphans: Sequence[int]) -> int | None:
    """The shell's status for `pid`, once it has ended."""
    for orphan in orphans:
        with suppress(ChildProcessError):
            os.waitpid(orphan, os.WNOHANG)
    ended, status = os.waitpid(pid, os.WNOHANG)
    code = os.waitstatus_to_exitcode(status)
    return None if not ended else code if code >= 0 else 128 - code


@contextmanager
def terminal_restored() -> Iterator[None]:
    """A full-screen program or a password prompt that we stop cannot put the terminal back itself."""
    before = termios.tcgetattr(0) if _in_foreground() else None
    yield
    with suppress(termios.error):
        if before and _in_foreground() and before[3] & ~termios.tcgetattr(0)[3]:
            termios.tcsetattr(0, termios.TCSADRAIN, before)
