"""preflight, run and handoff."""

from typing import TYPE_CHECKING

import click

from hygiene_tui.cli import base
from hygiene_tui.core.errors import UsageError

if TYPE_CHECKING:
    from hygiene_tui.core.facts.runs import Run
    from hygiene_tui.features.runs.receipts import Receipt


@click.command(short_help="Is there room to start?")
@click.argument("path", default=".", shell_complete=base.FOLDERS)
@base.size_option("--need", "The space that the work will write.")
@base.size_option("--memory", "The memory that it needs.")
@click.option(
    "--port",
    "ports",
    type=click.IntRange(1, 65535),
    multiple=True,
    metavar="N",
    help="A port that must be free.",
)
@base.config_option
@base.json_option
def preflight(
    path: str, need: int | None, memory: int | None, ports: tuple[int, ...], config: str | None, as_json: bool
) -> int:
    """Exit 0 if the work fits, else 1 with the reason.

    A write must leave the critical threshold free. One over 10 GB must also start above the low threshold.

    \b
    Examples:
      hygiene preflight --need 20GB && ./clone-the-database
      hygiene preflight /data --need 5GB --memory 8GB --port 5432
    """
    if not path:
        raise UsageError("the path is empty; is a variable unset?")
    if need is None and memory is None and not ports:
        raise UsageError("nothing to check; add --need SIZE, such as --need 10GB")
    from hygiene_tui.engine.scope import read_scope
    from hygiene_tui.features.preflight.room import preflight as ask

    answers = ask(read_scope((), config), path, need, memory, ports)
    ok = all(answer.ok for answer in answers)
    if as_json:
        base.print_json(
            {"ok": ok, "checks": [{"name": it.about, "ok": it.ok, "reason": it.reason} for it in answers]}
        )
    else:
        base.say(*(f"{'pass' if answer.ok else 'fail'}  {answer.reason}" for answer in answers))
    return int(not ok)


@click.command(
    short_help="Run a job that leaves nothing behind.", context_settings={"allow_interspersed_args": False}
)
@click.option("--root", metavar="DIR", shell_complete=base.FOLDERS, help="Make the task folder here.")
@base.size_option("--need", "Start only if this much fits, as `preflight` has it.")
@base.size_option("--max-size", "Stop the job when its folder grows past this (status 125).")
@base.age_option("--timeout", "Stop the job after this long (status 124).")
@click.option("--keep-on-failure", is_flag=True, help="Keep the scratch of a failed job, until it expires.")
@click.option("--quiet", "-q", is_flag=True, help="Say nothing unless something is wrong.")
@base.config_option
@click.argument("command", nargs=-1, required=True, metavar="-- CMD...", type=click.UNPROCESSED)
def run(
    root: str | None,
    need: int | None,
    max_size: int | None,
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
      hygiene run -- pytest
      hygiene run --need 5GB --max-size 10GB --timeout 30min -- ./evaluate.sh
      hygiene run -- sh -c 'make report > "$HYGIENE_EVIDENCE/report.txt"'
    """
    from hygiene_tui.features.runs import run_text
    from hygiene_tui.features.runs.jobs import Limits
    from hygiene_tui.features.runs.supervise import supervise

    def report(receipt: "Receipt", record: "Run") -> None:
        for line in (
            *run_text.leavings(receipt, record),
            *([] if quiet else [run_text.summary(receipt, record)]),
        ):
            base.complain(line)

    with base.opened((), config) as context:
        return supervise(
            context, command, root, Limits(need, max_size, timeout, keep_on_failure), base.complain, report
        )


@click.command(short_help="The five clean-state checks.")
@click.argument("folder", required=False, metavar="[DIR]", shell_complete=base.FOLDERS)
@click.option("--note", metavar="FILE", shell_complete=base.FILES, help="Write the handoff note there.")
@click.option(
    "--quality", metavar="FILE", shell_complete=base.FILES, help="Write a table of module grades there."
)
@base.config_option
@base.json_option
def handoff(
    folder: str | None, note: str | None, quality: str | None, config: str | None, as_json: bool
) -> int:
    """Check the build, the tests, the progress file, stale artifacts and start-up. Exits 1 unless clean.

    It runs the commands under [handoff] in the project's .hygiene.toml, and deletes nothing.

    \b
    Examples:
      hygiene handoff
      hygiene handoff ~/code/shop --note HANDOFF.md --quality QUALITY.md
    """
    from hygiene_tui.cli.handoff import show_handoff

    with base.opened((), config) as context:
        return show_handoff(context, folder, note, quality, as_json)


COMMANDS = (preflight, run, handoff)
