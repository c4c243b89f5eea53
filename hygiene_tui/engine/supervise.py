"""`hygiene run`: start the command, watch it, and clean up however it ends."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from hygiene_tui.actions import signals, spawn
from hygiene_tui.core.errors import cause
from hygiene_tui.core.receipts import Receipt
from hygiene_tui.core.runs import Run
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.jobs import Breach, Job, Limits
from hygiene_tui.probes import processes

# As `timeout` and the shell have them.
TIMED_OUT, TOO_BIG, CANNOT_RUN, NOT_FOUND = 124, 125, 126, 127


def supervise(
    context: Context,
    command: Sequence[str],
    root: str | None,
    limits: Limits,
    tell: Callable[[str], None],
    report: Callable[[Receipt, Run], None],
) -> int:
    heard = spawn.Signals()
    job = Job(context, command, root, limits)
    if job.warning:
        tell(f"warning: {job.warning}")
    job.adopted = spawn.Orphans()
    status, breach = CANNOT_RUN, None
    try:
        with spawn.terminal_restored():
            try:
                pid = spawn.start(command, job.env)
            except (OSError, ValueError) as error:
                tell(f"cannot run {command[0]}: {cause(error)}; check its name, and that it is executable")
                status = NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
            else:
                status, breach = _wait(job, pid, heard)
        if breach:
            tell(f"stopped the job: {breach.reason}")
        elif status == 0 and (breach := job.wind_down()):
            tell(f"the job ended, but {breach.reason}")
            status = TOO_BIG
    finally:
        receipt = job.finish(status, failed=status != 0, breach=breach)
    report(receipt, job.run)
    for _ in range(2):  # it may wait behind the SIGCHLD
        heard.wait(0)
    if heard.ctrl_c and status == 128 + signal.SIGINT:
        context.close()
        spawn.die_of_interrupt()
    return status


def _wait(job: Job, pid: int, heard: spawn.Signals) -> tuple[int, Breach | None]:
    deadline: float | None = None
    while (status := spawn.reap(pid, processes.ended_children(pid))) is None:
        if breach := job.watch():
            job.stop_processes()
            return TIMED_OUT if breach.limit == "timeout" else TOO_BIG, breach
        if deadline and time.monotonic() > deadline:
            job.stop_processes()
            return spawn.reap(pid, ()) or 128 + signal.SIGKILL, None
        if (news := heard.wait(0.1)) and not news.typed:
            with suppress(OSError):
                os.kill(pid, news.number)  # not yet reaped, so the pid is still the job's
            if news.number in spawn.ENDING:
                deadline = deadline or time.monotonic() + signals.grace()
    return status, None
