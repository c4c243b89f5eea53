"""One file and what became of it, in words. Paths are not escaped here."""

from hygiene_tui.core import words
from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.features.one_file.files import FileAction, FileDescription, FileOffer


def facts(it: FileDescription, now: float) -> list[tuple[str, str]]:
    """Return labels and values for the dialog. Empty ones are left out."""
    rows = (
        ("File", it.path),
        ("Size", words.size(it.size)),
        ("Written", f"{words.span(now - it.modified)} ago"),
        ("Used by", words.some([f"{use.name} ({use.pid})" for use in it.users])),
    )
    return [(label, value) for label, value in rows if value]


def consequence(it: FileDescription, offer: FileOffer) -> str:
    """Return what the action would do, or why it is refused."""
    if offer.refusal:
        return f"Cannot {offer.action} it: {offer.refusal}."
    frees = words.size(offer.frees)
    if offer.action is FileAction.DELETE:
        linked = ", as it has another name" if offer.item.linked else ""
        return f"Deleting frees {frees}{linked}. There is no way back."
    gap = " Its writer does not append, so it will soon look as long as before; the gap takes no room."
    return f"Emptying frees {frees} and keeps the last megabyte. The rest has no way back." + (
        gap if it.leaves_gap else ""
    )


def outcome(report: Report) -> str:
    """Return one sentence on what happened, with the df delta."""
    (result,) = report.results
    if result.outcome not in (Outcome.DELETED, Outcome.EMPTIED):
        return f"{result.outcome.capitalize()}: {result.detail}."
    detail = f"; {result.detail}" if result.detail else ""
    return f"{result.outcome.capitalize()} {result.path}: {words.signed_size(report.freed)} free{detail}."
