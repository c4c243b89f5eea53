"""The audit in words."""

from collections.abc import Iterator

from hygiene_tui.core import words
from hygiene_tui.features.audit.checks import Audit, RootForecast
from hygiene_tui.features.status.rows import tilde

_MOST_EVIDENCE = 5


def deleted_by(forecast: RootForecast) -> str:
    if not forecast.expires:
        return "only a person" if forecast.needs_person else "nothing"
    return {True: "the weekly purge", False: "`hygiene purge`, not scheduled", None: "unknown"}[
        forecast.scheduled
    ]


def lines(audit: Audit, home: str) -> Iterator[str]:
    size = words.size
    remains, now = (
        sum(forecast.remains for forecast in audit.forecasts),
        sum(forecast.size for forecast in audit.forecasts),
    )
    yield f"If every agent stopped today, {size(remains)} of {size(now)} would still be here in a month."
    for forecast in (forecast for forecast in audit.forecasts if forecast.size):
        yield from (
            "",
            f"  {tilde(forecast.root.path, home)} ({forecast.root.preset or forecast.root.kind}): "
            f"{size(forecast.remains)} of {size(forecast.size)} remains",
        )
        shares = (
            (forecast.expires, f"expires; goes by {deleted_by(forecast)}"),
            (forecast.needs_person, "needs review; only a person deletes it"),
            (forecast.kept, "is evidence, work or protected; nothing deletes it"),
        )
        yield from (f"    {size(count):>9}  {what}" for count, what in shares if count)
    yield ""
    for check in audit.checks:
        yield f"  {check.result:<7}  {check.title}"
        yield from (f"           {line}" for line in check.evidence[:_MOST_EVIDENCE])
        if len(check.evidence) > _MOST_EVIDENCE:
            yield f"           and {len(check.evidence) - _MOST_EVIDENCE:,} more"
        if check.fix:
            yield f"           fix: {check.fix}"
