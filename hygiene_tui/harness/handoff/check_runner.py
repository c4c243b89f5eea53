"""Run one of a project's commands for a handoff, and stop all that it started."""

import os
import re
import selectors
import subprocess
import threading
import time
from contextlib import suppress

from hygiene_tui.actions.signals import Signalled
from hygiene_tui.actions.spawn import JobProcesses
from hygiene_tui.core import words
from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.report import Authority
from hygiene_tui.harness.handoff.results import (
    Check,
    CheckResult,
)
from hygiene_tui.system.processes import process_table

_TAIL_BYTES, _TAIL_LINES = 8000, 30
_STEADY_SECONDS = 0.5  # a server must outlive its first sign of life by this long


def run_check(
    state: str,
    name: str,
    command: str,
    folder: str,
    timeout: float,
    stop: threading.Event,
    *,
    ready: str | None = None,
) -> Check:
    """Run the command for `timeout` seconds at most, stop all that it started, and return its result.

    With `ready`, it is a server, which passes once it prints that or, if that is empty, listens on a port.
    """
    started = time.monotonic()
    try:
        running = _RunningCheck(command, folder, ready or "")
    except OSError as error:
        return Check(name, CheckResult.FAIL, f"cannot start `{command}`: {cause(error)}")
    try:
        passed, detail = _outcome(running, started + timeout, stop, serves=ready is not None)
        seconds = time.monotonic() - started
    finally:
        ending = running.close(state, f"the check {name} in {folder}")
    if passed is None:
        if stop.is_set():
            detail = "was stopped"
        elif ready is None:
            detail = f"timed out after {words.span(timeout)}; raise `timeout`"
        else:
            fix = "set `ready` to what it prints, or raise `startup_timeout`"
            detail = f"timed out after {words.span(timeout)}; {fix}"
    for process, objection in ending.spared:
        detail += f"; left {process}, running: {objection.text}"
    return Check(
        name,
        CheckResult.PASS if passed else CheckResult.FAIL,
        f"`{command}` {detail}",
        round(seconds, 2),
        running.tail(),
    )


def _outcome(
    running: "_RunningCheck", deadline: float, stop: threading.Event, serves: bool
) -> tuple[bool | None, str]:
    """Return whether it passed, and how it ended. None means that it was stopped or ran out of time."""
    sign, since, next_poll = "", 0.0, 0.0  # its sign of life, and when that came
    while not stop.is_set() and (sign or time.monotonic() < deadline):
        running.read(0.05)
        if (status := running.process.poll()) is not None:
            return status == 0, f"exited {status}" if status >= 0 else f"was killed by signal {-status}"
        now = time.monotonic()
        if sign and now - since > _STEADY_SECONDS:
            return True, f"became ready ({sign}), and was stopped"
        if not sign and now > next_poll:
            members = running.processes.current()
            if serves:
                sign, since = running.sign_of_life(members), now
            next_poll = now + (0.2 if serves else 1)
    return None, ""


class _RunningCheck:
    def __init__(self, command: str, folder: str, ready: str) -> None:
        self._id, self._output = f"check-{os.urandom(6).hex()}", b""
        self._ready, self._said_ready = ready, False
        # "already" is not "ready"; a colour code may come first.
        self._whole_words = rb"(?:(?<![A-Za-z])|(?<=[0-9]m))" + re.escape(ready.encode())
        self.processes = JobProcesses(self._id)
        self.processes.adopt_orphans()
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", command],
            cwd=folder,
            env=os.environ | process_table.run_marker(self._id) | {"PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert self.process.stdout
        self._pipe = self.process.stdout
        self.processes.began(self.process.pid, None)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._pipe, selectors.EVENT_READ)

    def read(self, seconds: float) -> bool:
        if not self._selector.select(seconds):
            return False
        chunk = os.read(self._pipe.fileno(), 1 << 16)
        if not chunk:
            self._selector.unregister(self._pipe)
        if self._ready and not self._said_ready:
            self._said_ready = bool(re.search(self._whole_words, self._output + chunk))
        self._output = (self._output + chunk)[-_TAIL_BYTES:]
        return bool(chunk)

    def sign_of_life(self, members: list[Process]) -> str:
        if self._ready:
            return f"printed {self._ready!r}" if self._said_ready else ""
        ports = (port for member in members for port in process_table.listening_ports(member.pid))
        return next((f"listened on :{port}" for port in ports), "")

    def close(self, state: str, note: str) -> Signalled:
        ending = self.processes.stop(state, Authority.HANDOFF, note)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        for process in ending.done:
            with suppress(ChildProcessError):
                os.waitpid(process.pid, os.WNOHANG)
        for _ in range(4):  # its last output; a process that was spared may write for ever
            self.read(0)
        self.processes.adopt_orphans(False)
        self._selector.close()
        self._pipe.close()
        return ending

    def tail(self) -> str:
        return "\n".join(self._output.decode(errors="replace").splitlines()[-_TAIL_LINES:])
