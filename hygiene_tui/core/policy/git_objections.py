"""The objections that follow from a checkout's `GitState`, to deleting it or something in it."""

from collections.abc import Iterator
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.objection import Code, Objection, Verdict, keep, review
from hygiene_tui.core.paths import inner, within


def changes(git: GitState) -> str:
    """Return a summary such as "2 modified, 1 untracked", or nothing for a clean checkout."""
    work = git.work
    counts = ((work.staged, "staged"), (work.modified, "modified"), (work.untracked, "untracked"))
    found = [f"{number} {what}" for number, what in counts if number]
    if work.hidden:
        found.append(f"hidden from git status: {words.some(work.hidden)}")
    return ", ".join(found)


def of_unsaved_work(git: GitState) -> Iterator[Objection]:
    if git.error:
        yield keep(Code.GIT_FAILED, git.error)
    if git.work.operation:
        yield keep(Code.GIT_OPERATION, f"a {git.work.operation} is under way; finish or abort it")
    if git.dirty:
        yield keep(Code.DIRTY, f"uncommitted work: {changes(git)}")
    if git.work.lfs_missing:
        yield keep(Code.LFS_MISSING, f"the LFS store has no copy of {git.work.lfs_missing}")


def of_enclosing_checkout(git: GitState, target: str) -> Iterator[Objection]:
    """Yield what speaks against deleting `target`, which lies inside the checkout."""
    if git.error:
        yield keep(Code.GIT_FAILED, git.error)
    if target in git.folders.tracked:
        yield keep(Code.TRACKED, "git tracks files in it")
    if git.dirty or git.work.operation:
        yield review(Code.DIRTY_CHECKOUT, "its checkout has uncommitted changes")


def of_inner_repository(git: GitState, target: str, in_scratch: bool) -> Iterator[Objection]:
    """Yield what would be lost with a whole repository. In scratch, unpushed commits mean `keep`."""
    name = inner(git.path, target)
    for objection in of_unsaved_work(git):
        yield replace(objection, text=f"repository {name}: {objection.text}")
    if stashes := git.store.stashes:
        yield keep(Code.STASH, f"repository {name} has {words.count(stashes, 'stash', 'stashes')}")
    if elsewhere := [path for path in git.store.worktrees if not within(path, target)]:
        yield keep(Code.HAS_WORKTREE, f"repository {name} has a worktree at {elsewhere[0]}")
    if unpushed := git.commits.unpushed:
        text = f"repository {name} has {words.count(unpushed, 'commit')} on no remote"
        verdict = Verdict.KEEP if in_scratch else Verdict.REVIEW
        yield Objection(Code.UNPUSHED, verdict, text, (f"{git.path} {unpushed}",))
    if reflog_only := git.commits.reflog_only:
        text = f"only the reflog of repository {name} holds {words.count(reflog_only, 'commit')}"
        yield review(Code.REFLOG_ONLY, text, f"{git.path} {reflog_only}")
    if filtered := git.work.filtered:
        text = f"repository {name}: {filtered} goes through a git filter, so it cannot be compared"
        yield review(Code.FILTERED, text, filtered)
    if tags := git.store.unpushed_tags:
        text = f"repository {name} has tags that may be on no remote: {words.some(tags)}"
        yield review(Code.UNPUSHED_TAG, text, *(f"{git.path} {tag}" for tag in tags))
    if lfs_objects := git.store.lfs_unpushed:
        text = f"repository {name} has {words.count(lfs_objects, 'LFS object')} that may be on no remote"
        yield review(Code.LFS_UNPUSHED, text, f"{git.path} {lfs_objects}")


def of_worktree(git: GitState) -> Iterator[Objection]:
    """Yield what `git worktree remove` would destroy or refuse. Branches survive it."""
    yield from of_unsaved_work(git)
    if git.lock and git.lock.stale_file:
        text = f"locked by a process that no longer runs here ({git.lock.reason})"
        yield review(Code.STALE_LOCK, text, git.lock.reason)
    elif git.lock:
        reason = f" ({git.lock.reason})" if git.lock.reason else ""
        yield keep(Code.LOCKED, f"locked{reason}; `git worktree unlock` frees it")
    if only_here := git.commits.only_here:
        commits = "1 commit exists" if only_here == 1 else f"{only_here} commits exist"
        yield keep(Code.COMMITS_ONLY_HERE, f"{commits} only here; `git branch NAME` saves the work")
    if git.work.filtered:
        text = f"{git.work.filtered} goes through a git filter, so it cannot be compared with its commit"
        yield keep(Code.FILTERED, text)
    if git.store.submodules:
        text = f"has submodules ({words.some(git.store.submodules)}), which git cannot remove safely"
        yield keep(Code.SUBMODULES, text)
    if git.commits.reflog_only:
        text = f"only its reflog holds {words.count(git.commits.reflog_only, 'commit')}"
        yield review(Code.REFLOG_ONLY, text, f"{git.path} {git.commits.reflog_only}")
