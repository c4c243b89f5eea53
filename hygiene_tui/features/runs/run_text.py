"""What a job left, in words."""

from collections.abc import Iterator

from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.core.paths import name_of
from hygiene_tui.features.runs.receipts import Receipt


def leavings(receipt: Receipt, run: Run) -> Iterator[str]:
    if receipt.scratch_kept:
        yield f"kept the scratch of the failed job, to expire in 2 d: {run.scratch}"
    for pin in receipt.pinned:
        yield f"only the worktree {pin.worktree} held a commit; it is now {pin.ref} in {pin.repository}"
    for it in receipt.residue:
        what = f"{it.what} at {it.where} ({words.size(it.size_bytes)}, owner {it.whose})"
        yield f"left behind: {what}: {it.why}; {it.remedy}"


def summary(receipt: Receipt, run: Run) -> str:
    stopped = receipt.processes_stopped
    parts = [f"{words.span(receipt.seconds)}, peak {words.size(receipt.peak_bytes)}"]
    parts += [f"stopped {words.some(stopped, 5)}"] if stopped else []
    if copied := [name_of(path) for path in receipt.evidence_copied]:
        parts.append(f"copied {words.some(copied)} out of scratch")
    return "; ".join([*parts, f"evidence and receipt in {run.folder}"])
