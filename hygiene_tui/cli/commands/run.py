"""`hygiene run`: run a command within limits, and clean up after it."""

from contextlib import closing

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core.errors import UsageError
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.runs import receipts
from hygiene_tui.harness.runs.fallback_home import scope_for_jobs
from hygiene_tui.harness.runs.jobs import supervise
from hygiene_tui.harness.runs.limits import JobLimits
from hygiene_tui.harness.runs.receipts import Receipt


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--name", default="", metavar="NAME", help="A name for its folder, receipt and `hygiene runs`.")
@click.option("--root", metavar="DIR", shell_complete=options.FOLDERS, help="Make the task folder here.")
@options.size_option("--need", "Start only if this much fits, as `preflight` has it, and reserve it.")
@options.size_option("--memory", "The same, for memory.")
@options.age_option("--wait", "Queue this long at most for --need and --memory to fit.")
@options.size_option("--max-size", "Stop the job when its folder grows past this (status 125).")
@options.size_option("--max-memory", "Stop the job when its memory grows past this (status 125).")
@click.option(
    "--max-processes",
    type=click.IntRange(1),
    metavar="N",
    help="Stop the job when it has more than this (status 125).",
)
@options.age_option("--timeout", "Stop the job after this long (status 124).")
@click.option("--keep-on-failure", is_flag=True, help="Keep the scratch of a failed job, until it expires.")
@click.option("--quiet", "-q", is_flag=True, help="Say nothing unless something is wrong.")
@options.config_option
@click.argument("command", nargs=-1, required=True, metavar="-- CMD...", type=click.UNPROCESSED)
def command(
    name: str,
    root: str | None,
    need: int | None,
    memory: int | None,
    wait: float | None,
    max_size: int | None,
    max_memory: int | None,
    max_processes: int | None,
    timeout: float | None,
    keep_on_failure: bool,
    quiet: bool,
    config: str | None,
    command: tuple[str, ...],
) -> int:
    """Run CMD, then stop its processes and delete its scratch. Exits with its status.

    The job gets $HYGIENE_SCRATCH (also its TMPDIR), which goes, and $HYGIENE_EVIDENCE, which stays.
    Every server that it starts is stopped, unless others have come to use it.

    \b
    Examples:
      hygiene run --name nightly -- pytest
      hygiene run --need 5GB --max-size 10GB --timeout 30min -- ./evaluate.sh
      hygiene run --need 20GB --memory 4GB --wait 2h -- ./train.sh
      hygiene run -- sh -c 'make report > "$HYGIENE_EVIDENCE/report.txt"'
    """

    def report(receipt: Receipt, record: Run) -> None:
        for line in receipts.left_behind_lines(receipt, record):
            output.complain(line)
        if not quiet:
            output.complain(receipts.summary(receipt, record))

    if wait is not None and need is None and memory is None:
        raise UsageError("--wait has nothing to wait for; add --need SIZE or --memory SIZE")
    limits = JobLimits(need, max_size, timeout, keep_on_failure, memory, wait or 0, max_memory, max_processes)
    with closing(Context(scope_for_jobs(config, root))) as context:
        return supervise(context, command, root, limits, name=name, tell=output.complain, report=report)
