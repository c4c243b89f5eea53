"""`hygiene schedule`: show, install or remove the scheduled jobs."""

import os
import time

import click

from hygiene_tui.cli import options, output
from hygiene_tui.cli.commands.status import scan_with_progress, with_activity
from hygiene_tui.core.errors import UsageError
from hygiene_tui.engine.scope import Scope, bare_scope, read_scope
from hygiene_tui.features import desktop, metrics
from hygiene_tui.features.schedule import scheduling
from hygiene_tui.features.schedule.entries import JOBS
from hygiene_tui.features.schedule.upcoming import read_upcoming


@click.command("schedule")
@click.argument(
    "action", type=click.Choice(["show", "install", "remove"], case_sensitive=False), default="show"
)
@click.option(
    "--backend",
    type=click.Choice(["systemd", "launchd", "cron"], case_sensitive=False),
    help="Instead of the one that fits.",
)
@click.option(
    "--metrics",
    "metrics_file",
    metavar="FILE",
    shell_complete=options.FILES,
    help="Also write the Prometheus metrics there, every 15 minutes.",
)
@click.option("--no-purge", is_flag=True, help="Leave the weekly purge out, or as it is.")
@options.yes_option
@options.config_option
def command(
    action: str, backend: str | None, metrics_file: str | None, no_purge: bool, yes: bool, config: str | None
) -> int:
    """Run `alert` every 30 minutes, and `purge --yes` each Monday. Other entries are left alone.

    With the guard on, `alert` runs every 5 minutes. `show`, or ? at the question, prints the files.

    \b
    Examples:
      hygiene schedule            what is installed and how it last ran
      hygiene schedule install
      hygiene schedule install --metrics /var/lib/node_exporter/hygiene.prom
      hygiene schedule remove --yes
    """
    if action == "remove":
        if metrics_file is not None or no_purge:
            raise UsageError(
                f"remove takes out every job; leave {'--no-purge' if no_purge else '--metrics'} off"
            )
        # A broken configuration must not keep a weekly purge alive.
        return _remove(bare_scope(), backend, yes)
    if metrics_file is not None:
        metrics_file = os.path.abspath(os.path.expanduser(metrics_file))
        metrics.check_file(metrics_file)
    names = JOBS.keys() - {"purge"} if no_purge else set(JOBS)
    if action == "show":
        return _show(backend, metrics_file, config, names)
    scope = read_scope((), config)
    proposal = scheduling.propose(scope, backend, metrics_file, names)
    if proposal.obstacle:
        raise UsageError(proposal.obstacle)
    if proposal.present == proposal.texts:
        scheduling.install(proposal)  # it may be written, and yet not started
        output.say(
            f"Already installed with {proposal.backend}.", *scheduling.access_warnings(scope, proposal)
        )
        return 0
    output.say(f"For {proposal.backend}:", *(f"  {job.description}" for job in proposal.jobs))
    if not no_purge:
        output.say("The purge will delete expired scratch without asking.")
    if not output.agreed("Install these?", yes, proposal.texts):
        return 1
    scheduling.install(proposal)
    output.say(f"Installed with {proposal.backend}.", *scheduling.access_warnings(scope, proposal))
    output.say(*_what_happens_next(config, proposal.metrics_file), *desktop.try_out(scope))
    return 0


def _show(backend: str | None, metrics_file: str | None, config: str | None, names: set[str]) -> int:
    # Before the configuration is read, as a broken one may be why they fail.
    jobs = read_upcoming(bare_scope(), time.time()).jobs
    for job in jobs:
        output.say(job.sentence)
        if job.fix:
            output.say(f"    fix: {job.fix}")
    for folder in {os.path.dirname(job.log) for job in jobs if job.log}:
        output.say(f"What each job prints is kept in {folder}, as NAME.log.")
    output.say(*_what_happens_next(config), "")
    if jobs and all(job.name != "purge" for job in jobs):  # as `init` may leave it
        names = names - {"purge"}
    proposal = scheduling.propose(read_scope((), config), backend, metrics_file, names)
    if not proposal.present:
        output.say(f"Nothing is scheduled. `hygiene schedule install` would write, for {proposal.backend}:")
    elif proposal.active:
        output.say(f"Installed with {proposal.backend}:")
    else:
        output.say(f"Written, but not enabled, for {proposal.backend}:")
    output.show_texts(proposal.present or proposal.texts)
    if proposal.present and proposal.present != proposal.texts and not proposal.obstacle:
        update = "hygiene schedule install" + ("" if "purge" in names else " --no-purge")
        output.say(f"`{update}` would now write something else; run it to update these.")
    return 0


def _what_happens_next(config: str | None, metrics_file: str | None = None) -> list[str]:
    """With a `metrics_file`, its scan also writes the first metrics."""
    with options.open_context((), config) as context:
        upcoming = read_upcoming(context.scope, context.clock())
        if upcoming.next_purge is None:
            return [f"{upcoming.otherwise.capitalize()}.", upcoming.sentences(())[1]]
        snapshot = scan_with_progress(context)
        lines = upcoming.sentences(snapshot.found.items)[:2]
        if metrics_file:
            metrics.export(context, with_activity(context, snapshot, whole=False), metrics_file, output.warn)
            lines.append(f"The metrics are in {metrics_file}.")
        return lines


def _remove(scope: Scope, backend: str | None, yes: bool) -> int:
    present = scheduling.present(scope, backend)
    if not present:
        output.say("Nothing is scheduled.")
    for name, texts in present.items():
        if not output.agreed(f"Remove hygiene's jobs from {name}?", yes, texts):
            return 1
        scheduling.remove(scope, name)
        output.say(f"Removed from {name}.")
    return 0
