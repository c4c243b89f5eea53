"""`hygiene schedule` and `hygiene init`: show what will be written, and ask first."""

from collections.abc import Mapping

from hygiene_tui.cli import base
from hygiene_tui.core.errors import UsageError
from hygiene_tui.engine.scope import Scope, bare_scope, existing_folder, read_scope
from hygiene_tui.features.init import offers
from hygiene_tui.features.schedule import scheduling


def _show(texts: Mapping[str, str]) -> None:
    for where, text in texts.items():
        base.say(
            "", f"{where}:", *(f"    {line}".rstrip() for line in text.strip().expandtabs(2).splitlines())
        )
    base.say("")


def _agreed(question: str, yes: bool) -> bool:
    if not yes and not base.has_terminal():
        base.say("Not written, as there is no terminal to ask on; --yes agrees.")
        return False
    return yes or base.confirm(question)


def change_schedule(action: str, backend: str | None, yes: bool, config: str | None) -> int:
    if action == "remove":
        # A broken configuration must not keep a weekly purge alive.
        return _remove(bare_scope(), backend, yes)
    proposal = scheduling.propose(read_scope((), config), backend)
    present = proposal.present.get(proposal.backend)
    if action == "show":
        absent = f"Nothing is scheduled. `hygiene schedule install` would write, for {proposal.backend}:"
        state = "Installed with" if proposal.active else "Written, but not enabled, for"
        base.say(f"{state} {proposal.backend}:" if present else absent)
        _show(present or proposal.texts)
        if present and present != proposal.texts and not proposal.obstacle:
            base.say("`hygiene schedule install` would now write something else; run it to update these.")
        return 0
    if proposal.obstacle:
        raise UsageError(proposal.obstacle)
    if present == proposal.texts:
        scheduling.install(proposal)  # it may be written, and yet not started
        base.say(f"Already installed with {proposal.backend}.")
        return 0
    base.say(f"For {proposal.backend}:")
    _show(proposal.texts)
    if not _agreed("Install these? The purge will delete expired scratch without asking.", yes):
        return 1
    scheduling.install(proposal)
    base.say(f"Installed with {proposal.backend}. `hygiene purge --dry-run` shows what would go today.")
    return 0


def _remove(scope: Scope, backend: str | None, yes: bool) -> int:
    present = scheduling.present(scope, backend)
    if not present:
        base.say("Nothing is scheduled.")
    for name, texts in present.items():
        _show(texts)
        if not _agreed("Remove these?", yes):
            return 1
        scheduling.remove(scope, name)
        base.say(f"Removed from {name}.")
    return 0


def set_up(folder: str, yes: bool, config: str | None) -> None:
    for offer in offers.offers(existing_folder(folder), config):
        if offer.present:
            base.say(f"{offer.path} is already set up, and stays as it is.")
            continue
        _show({offer.path: offer.text})
        # The configuration is what was asked for. A project's files are only offered.
        asked_for = not offer.in_project and not base.has_terminal()
        if _agreed("Add this to the end?" if offer.appends else "Write this?", yes or asked_for):
            offers.accept(offer)
            base.say(f"{'Added to' if offer.appends else 'Wrote'} {offer.path}.")
    base.say(
        "",
        "Next: `hygiene` opens the dashboard, and `hygiene schedule install` keeps watch without you.",
    )
