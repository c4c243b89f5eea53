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
    AGENTS.md. The agent tools' hooks are offered too, but --yes does not install them.

    \b
    Examples:
      hygiene init
      hygiene init ~/code/shop --yes
    """
    for offer in offers.offers(existing_folder(folder), config):
        if offer.present:
            output.say(f"{offer.path} is already set up, and stays as it is.")
            continue
        output.show_texts({offer.path: offer.text})
        # The configuration is what was asked for. A project's files are only offered.
        asked_for = not offer.in_project and not output.has_terminal()
        if output.agreed("Add this to the end?" if offer.appends else "Write this?", yes or asked_for):
            offers.accept(offer)
            output.say(f"{'Added to' if offer.appends else 'Wrote'} {offer.path}.")
    _offer_hooks(ask=output.has_terminal() and not yes)
    output.say(
        "", "Next: `hygiene` opens the dashboard, and `hygiene schedule install` keeps watch without you."
    )


def _offer_hooks(ask: bool) -> None:
    """Offer the hooks if `ask`, else only mention them: they change another program's settings."""
    changes = hook_offers()
    for change in changes if ask else ():
        hook.offer(change, yes=False)
    if not ask or not changes:
        found = f" It would set up {', '.join(change.name for change in changes)}." if changes else ""
        output.say("", f"`hygiene hook install` records each agent session and what it leaves.{found}")
