"""What a checkout's git state says against deleting it, or something in it."""

from collections.abc import Iterator
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.objection import Code, Objection, Verdict, keep, review
from hygiene_tui.core.paths import inner, within


def changes(git: GitState) -> str:
    """Return a summary such as "2 modified, 1 untracked", or nothing for a clean checkout."""
    counts = ((git.staged, "staged"), (git.modified, "modified"), (git.untracked, "untracked"))
    found = [f"{number} {what}" for number, what in counts if number]
    if git.hidden:
        found.append(f"hidden from git status: {words.some(git.hidden)}")
    return ", ".join(found)


def of_unsaved_work(git: GitState) -> Iterator[Objection]:
    if git.error:
        yield keep(Code.GIT_FAILED, git.error)
    if git.operation:
        yield keep(Code.GIT_OPERATION, f"a {git.operation} is under way; finish or abort it")
    if git.dirty:
        yield keep(Code.DIRTY, f"uncommitted work: {changes(git)}")
    if git.lfs_missing:
        yield keep(Code.LFS_MISSING, f"the LFS store has no copy of {git.lfs_missing}")


def of_enclosing_checkout(git: GitState, target: str) -> Iterator[Objection]:
    if git.error:
        yield keep(Code.GIT_FAILED, git.error)
    if target in git.tracked:
        yield keep(Code.TRACKED, "git tracks files in it")
    if git.dirty or git.operation:
        yield review(Code.DIRTY_CHECKOUT, "its checkout has uncommitted changes")


def of_inner_repository(git: GitState, target: str, in_scratch: bool) -> Iterator[Objection]:
    """Yield what would be lost with a whole repository. In scratch, unpushed commits mean `keep`."""
    name = inner(git.path, target)
    for each in of_unsaved_work(git):
        yield replace(each, text=f"repository {name}: {each.text}")
    if git.stashes:
        yield keep(Code.STASH, f"repository {name} has {words.count(git.stashes, 'stash', 'stashes')}")
    if elsewhere := [path for path in git.worktrees if not within(path, target)]:
        yield keep(Code.HAS_WORKTREE, f"repository {name} has a worktree at {elsewhere[0]}")
    if git.unpushed:
        text = f"repository {name} has {words.count(git.unpushed, 'commit')} on no remote"
        verdict = Verdict.KEEP if in_scratch else Verdict.REVIEW
        yield Objection(Code.UNPUSHED, verdict, text, (f"{git.path} {git.unpushed}",))
    if git.left_behind:
        text = f"only the reflog of repository {name} holds {words.count(git.left_behind, 'commit')}"
        yield review(Code.REFLOG_ONLY, text, f"{git.path} {git.left_behind}")
    if git.filtered:
        text = f"repository {name}: {git.filtered} goes through a git filter, so it cannot be compared"
        yield review(Code.FILTERED, text, git.filtered)
    if git.unpushed_tags:
        text = f"repository {name} has tags that may be on no remote: {words.some(git.unpushed_tags)}"
        yield review(Code.UNPUSHED_TAG, text, *(f"{git.path} {tag}" for tag in git.unpushed_tags))
    if git.lfs_unpushed:
        text = f"repository {name} has {words.count(git.lfs_unpushed, 'LFS object')} that may be on no remote"
        yield review(Code.LFS_UNPUSHED, text, f"{git.path} {git.lfs_unpushed}")


def of_worktree(git: GitState) -> Iterator[Objection]:
    """Yield what `git worktree remove` would destroy or refuse. Branches survive it."""
    yield from of_unsaved_work(git)
    if git.lock and git.stale_lock:
        yield review(Code.STALE_LOCK, f"locked by a process that no longer runs here ({git.lock})", git.lock)
    elif git.lock is not None:
        yield keep(
            Code.LOCKED, f"locked{f' ({git.lock})' if git.lock else ''}; `git worktree unlock` frees it"
        )
    if git.only_here:
        commits = "1 commit exists" if git.only_here == 1 else f"{git.only_here} commits exist"
        yield keep(Code.COMMITS_ONLY_HERE, f"{commits} only here; `git branch NAME` saves the work")
    if git.filtered:
        text = f"{git.filtered} goes through a git filter, so it cannot be compared with its commit"
        yield keep(Code.FILTERED, text)
    if git.submodules:
        text = f"has submodules ({words.some(git.submodules)}), which git cannot remove safely"
        yield keep(Code.SUBMODULES, text)
    if git.left_behind:
        text = f"only its reflog holds {words.count(git.left_behind, 'commit')}"
        yield review(Code.REFLOG_ONLY, text, f"{git.path} {git.left_behind}")
