"""Run one of the machine's own programs: never through a shell, and never for ever."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from hygiene_tui.core.errors import HygieneError, cause

TIMEOUT = 30.0


def call(
    command: Sequence[str],
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    timeout: float = 0,
    last_lines: int = 0,
) -> str:
    """Return what it printed. Raises HygieneError if it is missing, runs out of time, or does not exit 0.

    The error quotes the first line of its complaint, or else the `last_lines`.
    """
    pipe, timeout = subprocess.PIPE, timeout or TIMEOUT
    try:
        process = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=os.environ | dict(env or {}),
            cwd=cwd,
            start_new_session=True,
        )
    except OSError as error:
        raise HygieneError(f"cannot run {command[0]}: {cause(error)}") from None
    try:
        out, errors = process.communicate(stdin.encode(errors="surrogateescape"), timeout)
    except BaseException as error:  # Ctrl-C does not reach its session
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        if not isinstance(error, subprocess.TimeoutExpired):
            raise
        raise HygieneError(f"{command[0]} gave no answer in {timeout:g} s") from None
    if process.returncode:
        # Some programs, pnpm among them, print their errors as output.
        lines = (errors.strip() or out).decode(errors="replace").split("\n")
        lines = [line.strip()[:200] for line in lines if line.strip()]
        said = " | ".join(lines[-last_lines:] if last_lines else lines[:1])
        raise HygieneError(f"{command[0]} exited {process.returncode}" + (f": {said}" if said else ""))
    return out.decode(errors="surrogateescape")
