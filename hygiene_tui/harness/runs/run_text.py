"""The text that `hygiene run` prints about a receipt, and the table of `hygiene runs`."""

from collections.abc import Iterator, Sequence

from hygiene_tui.actions.salvage import uncommitted_text
from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import Run, RunState
from hygiene_tui.core.paths import name_of, rebased, within
from hygiene_tui.harness.runs.past_runs import PastRun
from hygiene_tui.harness.runs.receipts import Receipt
from hygiene_tui.reports.purge_text import when


def left_behind_lines(receipt: Receipt, run: Run) -> Iterator[str]:
    if receipt.scratch_kept:
        yield f"kept the scratch of the failed job, to expire in 2 d: {run.scratch}"
    for pin in receipt.pinned:
        yield f"only the worktree {pin.worktree} held a commit; it is now {pin.ref} in {pin.repository}"
    if receipt.uncommitted:
        yield uncommitted_text(receipt.uncommitted)
    for residue in receipt.residue:
        what = f"{residue.what} at {residue.where} ({words.size(residue.size_bytes)}, owner {residue.whose})"
        yield f"left behind: {what}: {residue.why}; {residue.remedy}"


def summary(receipt: Receipt, run: Run) -> str:
    parts = [f"{words.span(receipt.seconds)}, peak {words.size(receipt.peak_bytes)}"]
    if receipt.processes_stopped:
        parts.append(f"stopped {words.some(receipt.processes_stopped, 5)}")
    if copied := [name_of(path) for path in receipt.evidence_copied]:
        parts.append(f"copied {words.some(copied)} out of scratch")
    if receipt.unexplained_bytes:
        parts.append(
            f"{receipt.mount} lost {words.size(receipt.unexplained_bytes)} more than the task folder"
            " explains, so this job or another wrote outside it"
        )
    return "; ".join([*parts, f"evidence and receipt in {run.folder}"])


def listing(runs: Sequence[PastRun], home: str) -> list[str]:
    if not runs:
        return ["No runs yet. `hygiene run -- CMD` starts one."]
    rows = [
        (
            when(run.started),
            _ending(run),
            "" if run.seconds is None else words.span(run.seconds),
            "" if run.peak_bytes is None else words.size(run.peak_bytes),
            (run.commit or "")[:8] + (" dirty" if run.dirty else ""),
            _shortened(run.name or " ".join(run.command)),
            rebased(run.folder, home, "~") if within(run.folder, home) else run.folder,
        )
        for run in runs
    ]
    return words.table([("STARTED", "ENDED", "TOOK", "PEAK", "COMMIT", "JOB", "FOLDER"), *rows], "<<>><<<")


def _ending(run: PastRun) -> str:
    if run.seconds is None:
        return run.state
    how = run.stopped_by or ("ok" if run.status == 0 else f"status {run.status}")
    if run.state == RunState.KEPT:
        return f"{how}, scratch kept"
    return f"{how}, residue" if run.residue else how


def _shortened(text: str) -> str:
    return text if len(text) <= 32 else f"{text[:31]}…"
