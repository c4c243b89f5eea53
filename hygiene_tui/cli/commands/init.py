"""`hygiene init`."""

import click

from hygiene_tui.cli import options, output
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.features.init import offers


@click.command(
    "init",
)
@click.argument("folder", default=".", metavar="[DIR]", shell_complete=options.FOLDERS)
@options.yes_option
@click.option("--config", metavar="FILE", shell_complete=options.FILES, help="Write the configuration there.")
def command(folder: str, yes: bool, config: str | None) -> None:
    """Find likely roots and write a short configuration. Nothing that exists is overwritten.

    In a project, also offer a .hygiene.toml, and a disk-budget section for AGENTS.md or CLAUDE.md.

    \b
    Examples:
      hygiene init
      hygiene init ~/code/shop --yes
    """

    set_up(folder, yes, config)


def set_up(folder: str, yes: bool, config: str | None) -> None:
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
    output.say(
        "",
        "Next: `hygiene` opens the dashboard, and `hygiene schedule install` keeps watch without you.",
    )
