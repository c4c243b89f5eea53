"""`hygiene init`."""

import click

from hygiene_tui.cli import options, output
from hygiene_tui.cli.commands import hook
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.features.hooks.install import hook_offers
from hygiene_tui.features.init import offers


@click.command("init")
@click.argument("folder", default=".", metavar="[DIR]", shell_complete=options.FOLDERS)
@options.yes_option
@click.option("--config", metavar="FILE", shell_complete=options.FILES, help="Write the configuration there.")
def command(folder: str, yes: bool, config: str | None) -> None:
    """Find likely roots and write a short configuration. Nothing that exists is overwritten.

    In a project, also offer what `hygiene handoff` needs, and a section for each instruction file, such as
    AGENTS.md. It also asks about big archives, the guard and the agent tools' hooks; --yes turns on none.

    \b
    Examples:
      hygiene init
      hygiene init ~/code/shop --yes
    """
    proposed, ask = offers.offers(existing_folder(folder), config), output.has_terminal() and not yes
    for offer in proposed:
        if offer.present:
            output.say(f"{offer.path} is already set up, and stays as it is.")
            continue
        output.show_texts({offer.path: offer.text})
        # The configuration is what was asked for. A project's files are only offered.
        asked_for = not offer.in_project and not output.has_terminal()
        if output.agreed("Add this to the end?" if offer.appends else "Write this?", yes or asked_for):
            offers.accept(offer)
            output.say(f"{'Added to' if offer.appends else 'Wrote'} {offer.path}.")
    _offer_archives(proposed[0].path, ask)
    _offer_guard(proposed[0].path, ask)
    _offer_hooks(ask)
    output.say(
        "", "Next: `hygiene` opens the dashboard, and `hygiene schedule install` keeps watch without you."
    )


def _offer_archives(config_file: str, ask: bool) -> None:
    if not (roots := offers.roots_that_keep_archives(config_file)):
        return
    output.say("", f"An archive in {', '.join(roots)} may be the only copy of some work, so it stays.")
    if ask and output.confirm("Delete archives over 50 MB there for good, once their task has expired?"):
        offers.turn_archives_on(config_file)
        output.say("They now go with their task's scratch.")
    else:
        output.say(f"To let those over 50 MB expire, set `archives = true` on the root in {config_file}.")


def _offer_guard(config_file: str, ask: bool) -> None:
    if not offers.guard_is_off(config_file):
        return
    output.say(
        "", "On a low disk, the guard deletes scratch that is wholly proven and has been idle for an hour."
    )
    if ask and output.confirm("Turn the guard on?"):
        offers.turn_guard_on(config_file)
        output.say("The guard is on. `hygiene schedule install` runs it every 5 minutes.")
    else:
        output.say(f"To turn it on, set `reclaim = true` under [guard] in {config_file}.")


def _offer_hooks(ask: bool) -> None:
    """Offer the hooks if `ask`, else only mention them: they change another program's settings."""
    changes = hook_offers()
    for change in changes if ask else ():
        hook.offer(change, yes=False)
    if not ask or not changes:
        found = f" It would set up {', '.join(change.name for change in changes)}." if changes else ""
        output.say("", f"`hygiene hook install` records each agent session and what it leaves.{found}")
