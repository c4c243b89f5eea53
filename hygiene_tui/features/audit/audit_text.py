"""The audit in words."""

from collections.abc import Iterator

from hygiene_tui.core import words
from hygiene_tui.features.audit.checks import Audit, Fate
from hygiene_tui.features.status.rows import tilde

_MOST_EVIDENCE = 5


def deleted_by(fate: Fate) -> str:
    if not fate.expires:
        return "only a person" if fate.needs_person else "nothing"
    return {True: "the weekly purge", False: "`hygiene purge`, not scheduled", None: "unknown"}[
        fate.scheduled
    ]


def lines(audit: Audit, home: str) -> Iterator[str]:
    size = words.size
    remains, now = sum(fate.remains for fate in audit.fates), sum(fate.size for fate in audit.fates)
    yield f"If every agent stopped today, {size(remains)} of {size(now)} would still be here in a month."
    for fate in (fate for fate in audit.fates if fate.size):
        yield from (
            "",
            f"  {tilde(fate.root.path, home)} ({fate.root.preset or fate.root.kind}): "
            f"{size(fate.remains)} of {size(fate.size)} remains",
        )
        shares = (
            (fate.expires, f"expires; goes by {deleted_by(fate)}"),
            (fate.needs_person, "needs review; only a person deletes it"),
            (fate.kept, "is evidence, work or protected; nothing deletes it"),
        )
        yield from (f"    {size(count):>9}  {what}" for count, what in shares if count)
    yield ""
    for question in audit.questions:
        yield f"  {question.result:<7}  {question.title}"
        yield from (f"           {line}" for line in question.evidence[:_MOST_EVIDENCE])
        if len(question.evidence) > _MOST_EVIDENCE:
            yield f"           and {len(question.evidence) - _MOST_EVIDENCE:,} more"
        if question.fix:
            yield f"           fix: {question.fix}"
