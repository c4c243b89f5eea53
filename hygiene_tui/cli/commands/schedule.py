"""`hygiene schedule`."""

import click

from hygiene_tui.cli import options, output
from hygiene_tui.cli.commands.status import look
from hygiene_tui.core.errors import UsageError
from hygiene_tui.engine.scope import Scope, bare_scope, read_scope
from hygiene_tui.features.schedule import scheduling
from hygiene_tui.features.schedule.upcoming import read_upcoming


@click.command(
    "schedule",
)
@click.argument(
    "action", type=click.Choice(["show", "install", "remove"], case_sensitive=False), default="show"
)
@click.option(
    "--backend",
    type=click.Choice(["systemd", "launchd", "cron"], case_sensitive=False),
    help="Instead of the one that fits.",
)
@options.yes_option
@options.config_option
def command(action: str, backend: str | None, yes: bool, config: str | None) -> int:
    """Run `alert` every 30 minutes, and `purge --yes` each Monday. Other entries are left alone.

    With the guard on, `alert` runs every 5 minutes.

    \b
    Examples:
      hygiene schedule            what is installed, or would be
      hygiene schedule install
      hygiene schedule remove --yes
    """

    return change_schedule(action, backend, yes, config)


def change_schedule(action: str, backend: str | None, yes: bool, config: str | None) -> int:
    if action == "remove":
        # A broken configuration must not keep a weekly purge alive.
        return _remove(bare_scope(), backend, yes)
    if action == "show":
        output.say(*_what_happens_next(config), "")
    proposal = scheduling.propose(read_scope((), config), backend)
    present = proposal.present.get(proposal.backend)
    if action == "show":
        absent = f"Nothing is scheduled. `hygiene schedule install` would write, for {proposal.backend}:"
        state = "Installed with" if proposal.active else "Written, but not enabled, for"
        output.say(f"{state} {proposal.backend}:" if present else absent)
        output.show_texts(present or proposal.texts)
        if present and present != proposal.texts and not proposal.obstacle:
            output.say("`hygiene schedule install` would now write something else; run it to update these.")
        return 0
    if proposal.obstacle:
        raise UsageError(proposal.obstacle)
    if present == proposal.texts:
        scheduling.install(proposal)  # it may be written, and yet not started
        output.say(f"Already installed with {proposal.backend}.")
        return 0
    output.say(f"For {proposal.backend}:")
    output.show_texts(proposal.texts)
    if not output.agreed("Install these? The purge will delete expired scratch without asking.", yes):
        return 1
    scheduling.install(proposal)
    output.say(f"Installed with {proposal.backend}.", *_what_happens_next(config))
    return 0


def _what_happens_next(config: str | None) -> list[str]:
    with options.open_context((), config) as context:
        upcoming = read_upcoming(context.scope, context.clock())
        if upcoming.next_purge is None:
            return [f"{upcoming.otherwise.capitalize()}.", upcoming.sentences(())[1]]
        return upcoming.sentences(look(context, activity=False).found.items)


def _remove(scope: Scope, backend: str | None, yes: bool) -> int:
    present = scheduling.present(scope, backend)
    if not present:
        output.say("Nothing is scheduled.")
    for name, texts in present.items():
        output.show_texts(texts)
        if not output.agreed("Remove these?", yes):
            return 1
        scheduling.remove(scope, name)
        output.say(f"Removed from {name}.")
    return 0
