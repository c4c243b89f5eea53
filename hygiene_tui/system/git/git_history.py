"""The commits, tags, stashes and LFS objects that would go with a worktree or a whole repository."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.facts.git import GitState, MergeStatus
from hygiene_tui.core.saving import PINS
from hygiene_tui.system.git import git_files, git_filters, reflogs, remotes, standing
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.git.strict_git import StrictGit
from hygiene_tui.system.processes import locks

_SAVED = ("--branches", "--tags", "--remotes")
_WORKTREE_REFS = ("refs/worktree", "refs/bisect", "refs/rewritten")
_OPERATION_REFS = {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


def of_worktree(git: StrictGit, state: GitState) -> GitState:
    """Return the state with its standing, and what only the worktree's own HEAD, refs and reflog hold."""
    own_refs = _own_refs(git)
    tips = [id_ for name, id_ in own_refs.items() if name.startswith("refs/")]
    tips += [state.commit] if state.commit and state.branch is None else []
    moves = reflogs.of_head(git)
    left = reflogs.left_by(moves) - {state.commit}
    branches = reflogs.branches_visited(moves) | ({f"refs/heads/{state.branch}"} if state.branch else set())
    outliving = reflogs.of_branches(git, branches) if left else []
    left -= {commit for move in outliving for commit in (move.old, move.new)}
    known = remotes.read_remotes(git)
    distrusted = [name for name, folder in known.local.items() if not folder]
    unpushed = standing.count_unpushed(git, state, known, distrusted) if state.commit else 0
    on_default = standing.on_default_branch(git, state, known, moves)
    settled = on_default in (MergeStatus.MERGED, MergeStatus.UNCHANGED)
    return replace(
        state,
        operation=_operation(git, own_refs),
        lock=git_files.lock_reason(git.own_dir),
        stale_lock=_stale_lock(f"{git.own_dir}/locked"),
        last_moved=moves[-1].time if moves else 0,
        unpushed=unpushed,
        merged=None if on_default is MergeStatus.UNKNOWN else on_default is MergeStatus.MERGED,
        standing=on_default if on_default and settled else _by_pushes(state, unpushed),
        only_here=git.count(*tips, "--not", *_SAVED) if tips else 0,
        left_behind=reflogs.count_lost(git, left, [*moves, *outliving], _SAVED),
    )


def of_repository(git: StrictGit, state: GitState) -> GitState:
    """Return the state with all that the repository holds and no remote is known to."""
    # A shelf's pin is nobody's work, and a purged clone's own shelf takes it along.
    refs = [ref for ref in remotes.read_refs(git) if not ref.name.startswith(PINS)]
    known = remotes.read_remotes(git)
    moves = reflogs.of_head(git)
    moves += reflogs.of_branches(git, [ref.name for ref in refs if ref.name.startswith("refs/heads/")])
    tips = {ref.tagged or ref.id for ref in refs} | {state.commit} - {""}
    left = reflogs.left_by(moves) - tips
    tags = {ref.id for ref in refs if ref.tagged}

    elsewhere = remotes.received(git, refs, moves) if known.on_network else set()
    for folder in set(known.local.values()) - {""}:
        elsewhere |= remotes.held_by(folder, (tips | left | tags) - elsewhere, tags)
    saved = [*known.tracking_refs(known.local), *elsewhere]
    distrusted = tuple(f"refs/remotes/{name}/" for name in known.local)
    tracking = (ref for ref in refs if ref.name.startswith("refs/remotes/"))
    # The usual clone needs no count: every tip is one that a remote has.
    all_pushed = (
        bool(state.commit)
        and not state.worktrees
        and tips <= elsewhere | {ref.id for ref in tracking if not ref.name.startswith(distrusted)}
    )
    has_stash = any(ref.name == "refs/stash" for ref in refs)
    unpushed = 0 if all_pushed else git.count("--ignore-missing", *remotes.LASTING, "--not", *saved)
    return replace(
        state,
        operation=_operation(git, _own_refs(git) if git_files.is_reftable(git.common_dir) else {}),
        stashes=max(1, git.count("--walk-reflogs", "refs/stash")) if has_stash else 0,
        unpushed=unpushed,
        standing=_by_pushes(state, unpushed),
        unpushed_tags=tuple(
            ref.name.removeprefix("refs/tags/") for ref in refs if ref.tagged and ref.id not in elsewhere
        ),
        left_behind=reflogs.count_lost(git, left, moves, ["--all", *elsewhere]),
        lfs_unpushed=_unpushed_lfs_objects(git, known, moves),
    )


def _stale_lock(path: str) -> tuple[str, tuple[int, int]] | None:
    with suppress(OSError):
        info = os.lstat(path)
        return (path, (info.st_dev, info.st_ino)) if locks.is_stale(path) else None
    return None


def _by_pushes(state: GitState, unpushed: int) -> MergeStatus:
    if unpushed:
        return MergeStatus.UNPUSHED
    return MergeStatus.PUSHED if state.commit else MergeStatus.UNKNOWN


def _own_refs(git: StrictGit) -> dict[str, str]:
    if git_files.is_reftable(git.common_dir):
        wanted = ["--include-root-refs", *_OPERATION_REFS, *_WORKTREE_REFS]
    elif git_files.has_own_refs(git.own_dir):
        wanted = [*_WORKTREE_REFS]
    else:
        return {}
    lines = git.run("for-each-ref", "--format=%(refname) %(objectname)", *wanted).split("\n")[:-1]
    return dict(line.split(" ") for line in lines)


def _operation(git: StrictGit, own_refs: dict[str, str]) -> str:
    by_ref = (name for ref, name in _OPERATION_REFS.items() if ref in own_refs)
    return git_files.operation(git.own_dir) or next(by_ref, "")


def _unpushed_lfs_objects(
    git: StrictGit, known: remotes.Remotes, moves: Sequence[reflogs.ReflogEntry]
) -> int:
    """Count the LFS objects that no remote is known to hold.

    A push can skip the upload and leave no sign, so an object committed here needs a copy in sight.
    """
    objects = git_filters.lfs_objects(git)
    for folder in filter(None, known.local.values()) if objects else ():
        with suppress(GitError):
            objects -= git_filters.lfs_objects(StrictGit(folder))
    if objects and known.on_network:
        objects &= git_filters.lfs_objects_added_by(git, {move.new for move in moves if move.makes_commit})
    return len(objects)
