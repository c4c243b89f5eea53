"""Measure where an agent session works. What it cost is the size at its end less that at its start."""

import time
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import replace

from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.sessions import SessionCost
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.paths import PathSet, within
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import session_facts
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.request import WalkRequest
from hygiene_tui.system.walk.trees import walk_trees
from hygiene_tui.system.walk.workers import Workers

_TIMEOUT = 1.0  # seconds; an agent waits for its hook


def measured(
    cost: SessionCost,
    run: AgentSession | None,
    others: Collection[SessionCost],
    home: str,
    now: float,
    scanned: Mapping[str, MeasuredPath],
) -> SessionCost:
    """Return the record with the present size; the first size that is measured is also its start.

    It counts the session's checkout, its scratch, and the worktrees that it made and no other session took.
    A folder that has just been `scanned` is not read again. If the time runs out, the record stays as it is.
    """
    folders = [] if within(home, cost.folder) else [cost.folder]
    if run:
        taken = {other.folder for other in others}
        folders += [run.scratch, *(path for path in session_facts.worktrees_left(run) if path not in taken)]
    counted_apart = list(folders)
    if git_files.is_checkout(cost.folder) and (common_dir := git_files.git_dirs(cost.folder)[1]):
        counted_apart += git_files.registered_worktrees(common_dir)
    size = _size(folders, PathSet(counted_apart), scanned)
    if size is None:
        return cost
    first_size = size if cost.first_size is None else cost.first_size
    return replace(cost, size=size, first_size=first_size, measured=now)


def _size(folders: list[str], apart: PathSet, scanned: Mapping[str, MeasuredPath]) -> int | None:
    """Return the bytes that the folders alone hold: a link into a package store takes no space."""
    mounts, parts, requests = read_mounts(), [], []
    for folder in folders:
        closed = frozenset(apart.below(folder)) - {folder}
        if folder in scanned and not closed:
            parts.append(scanned[folder])
        else:
            requests.append(WalkRequest(folder, mounts=frozenset(mounts.paths.below(folder)), closed=closed))
    deadline = time.monotonic() + _TIMEOUT
    with closing(Workers(inline_seconds=_TIMEOUT)) as workers:
        for _, tree in walk_trees(requests, workers, lambda: time.monotonic() > deadline):
            if tree.sizes.is_partial:
                return None
            parts.append(tree.top)
    return sum(part.size - part.linked for part in parts)
