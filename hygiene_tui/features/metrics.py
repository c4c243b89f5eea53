"""Gather what the Prometheus metrics need, and print them or write them to node_exporter's text file."""

import os
from collections.abc import Callable

from prometheus_client import CollectorRegistry, generate_latest, write_to_textfile

from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.report import Act, Authority
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.context import Context
from hygiene_tui.features.schedule.health import JobState
from hygiene_tui.features.schedule.upcoming import read_upcoming
from hygiene_tui.reports.metrics import Metrics
from hygiene_tui.store.files import hand_over


def export(
    context: Context, snapshot: Snapshot, file: str | None, warn: Callable[[list[str]], None]
) -> bytes:
    """Write the metrics to the file; without one, return them."""
    try:
        purges = [
            report
            for report in context.past_purges()
            if report.by != Authority.RUN and report.act is Act.PURGE
        ]
    except HygieneError as error:
        warn([str(error)])
        purges = []
    registry = CollectorRegistry()
    jobs = read_upcoming(context.scope, snapshot.now).jobs
    metrics = Metrics(
        snapshot=snapshot,
        purges=purges,
        purge_ran=context.last_ran().get("purge"),
        is_guarded=context.scope.config.guard,
        failed_jobs={job.name: job.state is JobState.FAILED for job in jobs},
    )
    registry.register(metrics)
    if file is None:
        return generate_latest(registry)
    check_file(file)
    try:
        write_to_textfile(file, registry)
        hand_over(file)
    except OSError as error:
        raise _unwritable(file, cause(error)) from None
    return b""


def check_file(file: str) -> None:
    """Raise UsageError unless the metrics may be written there."""
    folder = os.path.dirname(file) or "."
    try:
        if os.path.lexists(file) and not _is_ours(file):
            raise UsageError(f"{file} exists, and holds no metrics of ours; name another file")
        os.stat(f"{folder}/.")
    except OSError as error:
        raise _unwritable(file, cause(error)) from None
    if not os.access(folder, os.W_OK):
        raise _unwritable(file, "its folder is not writable")


def _unwritable(file: str, why: str) -> UsageError:
    return UsageError(f"cannot write {file}: {why}; name a file in a folder that you may write")


def _is_ours(path: str) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(15) in (b"", b"# HELP hygiene_")
