"""Journal an act that is not the removal of an item: a restore, or the drop of a shelf."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.report import Act, Authority, Estimate, ItemResult, Outcome, Report
from hygiene_tui.engine.context import Context
from hygiene_tui.store.journal import Journal


def journalled(
    context: Context,
    act: Act,
    subjects: Sequence[ItemResult],
    work: Callable[[], Sequence[ItemResult]],
    by: Authority,
) -> Report:
    """Record the subjects as begun, do the work, and record the results that it returns.

    Raises HygieneError, with nothing done, if the journal cannot be kept. One from `work` is recorded too.
    """
    journal = Journal(context.journal.folder)  # the context's own may be in the middle of a purge
    report = Report(os.urandom(6).hex(), context.clock(), by, Estimate(), act=act)
    journal.start(report)
    for subject in subjects:
        begun = replace(subject, outcome=Outcome.INTERRUPTED, detail="begun, and never finished")
        journal.begin(report.id, begun, None)
    try:
        report = replace(report, results=tuple(work()))
    except HygieneError as error:
        failed = (replace(subject, outcome=Outcome.FAILED, detail=str(error)) for subject in subjects)
        _finish(journal, replace(report, results=tuple(failed)))
        raise
    _finish(journal, report)
    return report


def _finish(journal: Journal, report: Report) -> None:
    for result in report.results:
        journal.end(report.id, result)
    journal.finish(report)
