"""`hygiene alert`: announce a low disk, and let the guard work."""

import os
import time

import click

from hygiene_tui.cli import options, output
from hygiene_tui.features.alert import alert as check
from hygiene_tui.reports.disk_text import alert_message


@click.command("alert")
@options.roots_argument
@options.config_option
@options.scheduled_option
def command(roots: tuple[str, ...], config: str | None, scheduled: bool) -> int:
    """Silent when all is well. When low, notifies every 6 hours; when critical, on every run.

    The message goes to stdout, to the desktop, and on stdin to the `[alert] command` of the
    configuration. Exits 1 while a disk is low or critical. With `[guard] reclaim = true` it then
    deletes wholly proven, idle scratch until the disk is green, and big merged worktrees if that is
    too little.

    \b
    Examples:
      hygiene alert
      hygiene schedule install    run it every 30 minutes
    """

    started = time.monotonic()
    with options.open_context(roots, config) as context:
        outcome = check(
            context,
            lambda snapshot: alert_message(snapshot, os.uname().nodename),
            click.echo,
            started,
            scheduled,
        )
    output.warn(outcome.problems)
    for failure in outcome.failures:
        output.complain(failure)
    if scheduled:  # a low disk is no failure of the job
        return 1 if outcome.failures else 0
    return 0 if outcome.level == "ok" else 1
