"""Count the commits, tags, stashes and LFS objects that would be lost with a worktree or a repository."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.facts.git import Commits, GitState, MergeStatus, WorktreeLock
from hygiene_tui.core.facts.walk import identity_of
from hygiene_tui.core.saving import PINS
from hygiene_tui.system.git import git_files, git_filters, merge_status, reflogs, remotes
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.git.strict_git import StrictGit
from hygiene_tui.system.processes import in_use

_SAVED = ("--branches", "--tags", "--remotes")
_WORKTREE_REFS = ("refs/worktree", "refs/bisect", "refs/rewritten")
_OPERATION_REFS = {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


def of_worktree(git: StrictGit, state: GitState) -> GitState:
    """Return the state with its merge status, and what only the worktree's own HEAD, refs and reflog hold."""
    own_refs = _own_refs(git)
    own_tips = [commit for name, commit in own_refs.items() if name.startswith("refs/")]
    if state.commit and state.branch is None:
        own_tips.append(state.commit)

    # A branch's reflog outlives the worktree, so what it holds is not lost.
    moves = reflogs.of_head(git)
    left = reflogs.left_by(moves) - {state.commit}
    branches = reflogs.branches_visited(moves)
    if state.branch:
        branches.add(f"refs/heads/{state.branch}")
    branch_moves = reflogs.of_branches(git, branches) if left else []
    left -= {commit for move in branch_moves for commit in (move.old, move.new)}

    known_remotes = remotes.read_remotes(git)
    distrusted = [name for name, folder in known_remotes.local.items() if not folder]
    unpushed = merge_status.count_unpushed(git, state, known_remotes, distrusted) if state.commit else 0
    on_default = merge_status.on_default_branch(git, state, known_remotes, moves)
    if on_default is MergeStatus.MERGED or on_default is MergeStatus.UNCHANGED:
        status: MergeStatus = on_default
    else:
        status = _push_status(state, unpushed)
    return replace(
        state,
        lock=_lock(git.own_dir),
        work=replace(state.work, operation=_operation(git, own_refs)),
        commits=Commits(
            merge_status=status,
            merged=None if on_default is MergeStatus.UNKNOWN else on_default is MergeStatus.MERGED,
            unpushed=unpushed,
            only_here=git.count(*own_tips, "--not", *_SAVED) if own_tips else 0,
            reflog_only=reflogs.count_lost(git, left, [*moves, *branch_moves], _SAVED),
            last_moved=moves[-1].time if moves else 0,
        ),
    )


def of_repository(git: StrictGit, state: GitState) -> GitState:
    """Return the state with all that the repository holds and no remote is known to."""
    # A shelf's pin is nobody's work, and a purged clone's own shelf takes it along.
    refs = [ref for ref in remotes.read_refs(git) if not ref.name.startswith(PINS)]
    known_remotes = remotes.read_remotes(git)
    moves = reflogs.of_head(git)
    moves += reflogs.of_branches(git, [ref.name for ref in refs if ref.name.startswith("refs/heads/")])
    tips = {ref.tagged or ref.id for ref in refs}
    if state.commit:
        tips.add(state.commit)
    left = reflogs.left_by(moves) - tips
    tags = {ref.id for ref in refs if ref.tagged}

    elsewhere = remotes.received(git, refs, moves) if known_remotes.on_network else set()
    for folder in known_remotes.second_copies:
        elsewhere |= remotes.held_by(folder, (tips | left | tags) - elsewhere, tags)
    saved = [*known_remotes.tracking_refs(known_remotes.local), *elsewhere]
    distrusted = tuple(f"refs/remotes/{name}/" for name in known_remotes.local)
    tracking = (ref for ref in refs if ref.name.startswith("refs/remotes/"))
    # The usual clone needs no count: every tip is one that a remote has.
    all_pushed = (
        bool(state.commit)
        and not state.store.worktrees
        and tips <= elsewhere | {ref.id for ref in tracking if not ref.name.startswith(distrusted)}
    )
    unpushed = 0 if all_pushed else git.count("--ignore-missing", *remotes.LASTING, "--not", *saved)
    has_stash = any(ref.name == "refs/stash" for ref in refs)
    unpushed_tags = (ref for ref in refs if ref.tagged and ref.id not in elsewhere)
    own_refs = _own_refs(git) if git_files.is_reftable(git.common_dir) else {}
    return replace(
        state,
        work=replace(state.work, operation=_operation(git, own_refs)),
        commits=Commits(
            merge_status=_push_status(state, unpushed),
            unpushed=unpushed,
            reflog_only=reflogs.count_lost(git, left, moves, ["--all", *elsewhere]),
        ),
        store=replace(
            state.store,
            stashes=max(1, git.count("--walk-reflogs", "refs/stash")) if has_stash else 0,
            unpushed_tags=tuple(tag.name.removeprefix("refs/tags/") for tag in unpushed_tags),
            lfs_unpushed=_unpushed_lfs_objects(git, known_remotes, moves),
        ),
    )


def _lock(git_dir: str) -> WorktreeLock | None:
    if (reason := git_files.lock_reason(git_dir)) is None:
        return None
    file = f"{git_dir}/locked"
    with suppress(OSError):
        info = os.lstat(file)
        if reason and in_use.is_stale_lock(file):
            return WorktreeLock(reason, stale_file=(file, identity_of(info)))
    return WorktreeLock(reason)


def _push_status(state: GitState, unpushed: int) -> MergeStatus:
    if unpushed:
        return MergeStatus.UNPUSHED
    return MergeStatus.PUSHED if state.commit else MergeStatus.UNKNOWN


def _own_refs(git: StrictGit) -> dict[str, str]:
    """Return the id of each ref that belongs to this worktree alone."""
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
    git: StrictGit, known_remotes: remotes.Remotes, moves: Sequence[reflogs.ReflogEntry]
) -> int:
    """Count the LFS objects that no remote is known to hold.

    A push can skip the upload and leave no sign, so an object committed here needs a copy in sight.
    """
    objects = git_filters.lfs_objects(git)
    if not objects:
        return 0
    for folder in known_remotes.second_copies:
        with suppress(GitError):
            objects -= git_filters.lfs_objects(StrictGit(folder))
    if objects and known_remotes.on_network:
        objects &= git_filters.lfs_objects_added_by(git, {move.new for move in moves if move.makes_commit})
    return len(objects)
