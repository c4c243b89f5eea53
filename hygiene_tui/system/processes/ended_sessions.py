"""What a recorded session left on disk, and the sentences that describe it."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.core.facts.sessions import LeftOnDisk, SessionProcess
from hygiene_tui.core.units import HOUR, MINUTE
from hygiene_tui.system.git import git_files

CLEAN_SHOWN_FOR = HOUR  # a session that left nothing is news for this long
_LAST_COMMAND = 10 * MINUTE  # how long a crashed session may have worked past its last sign of life
_SIZES_HOLD = MINUTE


def last_active(run: Run) -> float:
    """Return when the session ended, or else its last sign of life."""
    assert run.session
    if run.session.over is not None:
        return run.session.over
    times = [run.started]
    for path in (run.session.transcript, run.folder):
        with suppress(OSError, ValueError):
            times.append(os.stat(path).st_mtime)
    return max(times)


def over_by(run: Run) -> float:
    """Return the time after which nothing new is taken for the session's doing."""
    assert run.session
    return last_active(run) + (_LAST_COMMAND if run.session.over is None else 0)


def worktrees_left(run: Run, others: Sequence[Run] = ()) -> tuple[str, ...]:
    """Return the project's worktrees that were made while the session ran, and are still there.

    One whose end is not known gets none from after the next of the `others` began in its repository.
    """
    session = run.session
    if not session or not session.repository:
        return ()
    until, found = over_by(run), []
    if session.over is None:
        same = (it.started for it in others if it.session and it.session.repository == session.repository)
        until = min([until, *(started for started in same if started > last_active(run))])
    for path, git_dir in git_files.registered_worktrees(session.repository).items():
        if path not in session.worktrees_before and os.path.isdir(path):
            with suppress(OSError):  # git writes `commondir` once
                found += [path] if os.stat(f"{git_dir}/commondir").st_mtime <= until else []
    return tuple(found)


@dataclass(frozen=True, slots=True)
class _Size:
    size: int
    measured: float


class DiskMeter:
    """Measures each folder at most once a minute."""

    def __init__(self) -> None:
        self._sizes: dict[str, _Size] = {}

    def left_by(self, run: Run, others: Sequence[Run]) -> LeftOnDisk:
        now = time.monotonic()
        self._sizes = {path: it for path, it in self._sizes.items() if now - it.measured < _SIZES_HOLD}
        worktrees = tuple((path, self._size(path)) for path in worktrees_left(run, others))
        return LeftOnDisk(self._size(run.scratch), worktrees)

    def _size(self, folder: str) -> int:
        try:
            with os.scandir(folder) as entries:
                if next(entries, None) is None:
                    return 0
        except OSError:
            return 0
        if folder not in self._sizes:
            self._sizes[folder] = _Size(_walk(folder), time.monotonic())
        return self._sizes[folder].size


def _walk(folder: str) -> int:
    # Imported late: the hooks use this file, and never measure.
    from hygiene_tui.system.volumes import read_mounts
    from hygiene_tui.system.walk.tally import WalkRequest
    from hygiene_tui.system.walk.trees import walk_tree
    from hygiene_tui.system.walk.workers import Workers

    workers = Workers(inline_seconds=0.05)
    try:
        return walk_tree(
            WalkRequest(folder, mounts=frozenset(read_mounts().paths.below(folder))), workers
        ).top.size
    finally:
        workers.close()


def describe(run: Run, members: Sequence[SessionProcess], untied: int, left: LeftOnDisk) -> Iterator[str]:
    """Yield a sentence for each thing that an ended session left. `untied` members carry no session id."""
    assert run.session
    if run.session.ended is None:
        yield "its agent went without ending the session"
    if members:
        ports = sorted({port for member in members for port in member.ports})
        listening = f", listening on {words.some([f':{port}' for port in ports])}" if ports else ""
        yield f"left {words.count(len(members), 'process', 'processes')}{listening}"
    if untied:
        yield f"{untied:,} tied to it only by folder and time, which no hook stops"
    doubt = "probably " if run.session.over is None else ""
    for path, size in left.worktrees:
        yield f"{doubt}left the worktree {path} ({words.size(size)})"
    if left.scratch_size:
        yield f"left {words.size(left.scratch_size)} of scratch in {run.scratch}"
    if not members and not left.anything:
        yield "left nothing"
    if run.session.stopped:
        yield f"--stop-leftovers stopped {words.some(run.session.stopped)}"
