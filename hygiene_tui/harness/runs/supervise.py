"""`hygiene run`: start the command, watch it, and clean up however it ends."""

import signal
import time
from collections.abc import Callable, Sequence

from hygiene_tui.actions import signals, spawn
from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.runs.jobs import JobLimits, LimitBreach, RunningJob
from hygiene_tui.harness.runs.receipts import Receipt

# As `timeout` and the shell have them.
TIMED_OUT, TOO_BIG, CANNOT_RUN, NOT_FOUND = 124, 125, 126, 127


class _Interrupted(Exception):
    """A signal came while the job waited for room."""


def supervise(
    context: Context,
    command: Sequence[str],
    root: str | None,
    limits: JobLimits,
    *,
    name: str,
    tell: Callable[[str], None],
    report: Callable[[Receipt, Run], None],
) -> int:
    """Return the status to exit with. `tell` gets each warning, and `report` the receipt."""
    held = spawn.HeldSignals()

    def pause(seconds: float) -> None:
        if (received := held.wait(seconds)) and received.number in spawn.ENDING:
            raise _Interrupted(received.number)

    try:
        job = RunningJob(context, command, root, limits, name, tell=tell, pause=pause)
    except _Interrupted as interrupted:
        if held.ctrl_c:
            spawn.die_of_interrupt()
        return 128 + int(interrupted.args[0])
    if job.warning:
        tell(f"warning: {job.warning}")
    job.processes.adopt_orphans()
    status, breach, trouble = CANNOT_RUN, None, ""
    try:
        with spawn.terminal_restored():
            try:
                pid, group = spawn.start(command, job.env)
            except (OSError, ValueError) as error:
                trouble = (
                    f"cannot run {command[0]}: {cause(error)}; check its name, and that it is executable"
                )
                status = NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
            else:
                job.processes.began(pid, group)
                status, breach = _wait(job, pid, held, context.journal.folder)
        if breach:
            trouble = f"stopped the job: {breach.reason}"
        elif status == 0 and (breach := job.wind_down()):
            trouble = f"the job ended, but {breach.reason}"
            status = TOO_BIG
    finally:
        receipt = job.finish(status, failed=status != 0, breach=breach)
    if trouble:  # only now: a full pipe would hold up the clean-up
        tell(trouble)
    report(receipt, job.run)
    for _ in range(3):  # it may wait behind SIGCHLD and SIGCONT
        held.wait(0)
    if held.ctrl_c and status == 128 + signal.SIGINT:
        context.close()
        spawn.die_of_interrupt()
    return status


def _wait(job: RunningJob, pid: int, held: spawn.HeldSignals, state: str) -> tuple[int, LimitBreach | None]:
    deadline: float | None = None
    while (status := spawn.reap(pid)) is None:
        if breach := job.watch():
            job.stop_processes()
            return TIMED_OUT if breach.limit == "timeout" else TOO_BIG, breach
        if deadline and time.monotonic() > deadline:
            job.stop_processes()
            return spawn.reap(pid) or 128 + signal.SIGKILL, None
        spawn.suspend_with(pid)
        if (received := held.wait(0.1)) and not received.typed:
            signals.pass_on(state, f"run {job.run.id}", pid, received.number)
            if received.number in spawn.ENDING:
                deadline = deadline or time.monotonic() + signals.grace()
    return status, None
