"""What a session has littered since it began. This only reads, and runs no command of the project."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import join, name_of, relative, upwards
from hygiene_tui.harness.handoff import debris, left_behind
from hygiene_tui.harness.handoff.changes import (
    Changes,
    changes_since,
    existing_files,
    head,
    is_ours,
    merge_base,
    newest_fetched,
)
from hygiene_tui.harness.handoff.code_litter import is_manual, litter_in, stale_names
from hygiene_tui.harness.handoff.project_file import ProjectSettings, load_project
from hygiene_tui.harness.handoff.results import DELETION, Finding, Severity
from hygiene_tui.store.baselines import Baseline
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import TIMEOUT, Git, GitError

_GIT_PATIENCE = 5.0
_MOST_READ, _MOST_DELETIONS = 5000, 1000
_CLOCK_SLACK = 2.0  # file and process times are coarser than the clock


def take_baseline(folder: str) -> Baseline:
    """Return the project's state now. What git cannot tell is left out; nothing is raised."""
    folder, now = os.path.realpath(folder), time.time()
    found = list(left_behind.servers_in([folder], left_behind.working_folders()))
    commit, worktrees = "", {}
    if checkout := git_files.checkout_around(folder):
        worktrees = left_behind.worktrees_of(checkout)
        with suppress(GitError):
            git = Git(checkout, _GIT_PATIENCE, for_a_hook=True)
            commit = head(git)
            changes = changes_since(git, folder, commit)
            found += _in_files(git, folder, changes, commit, since=0)
            found += map(_deletion, sorted(changes.deleted)[:_MOST_DELETIONS])
            found += _stale_docs(git, folder, changes)
    return Baseline(now, commit, frozenset(finding.key for finding in found), frozenset(worktrees))


def litter_since(folder: str, baseline: Baseline, *, strict: bool = False) -> list[Finding]:
    """Return the errors and warnings that were not there at the baseline, errors first.

    Each has a `key` that stays the same until it is cleaned up. What git cannot tell is left out;
    with `strict`, git has more time, and its failure raises GitError.
    """
    folder, since = os.path.realpath(folder), baseline.time - _CLOCK_SLACK
    project, found = _settings(folder), list[Finding]()
    if checkout := git_files.checkout_around(folder):
        with suppress(*([] if strict else [GitError])):
            git = Git(checkout, TIMEOUT if strict else _GIT_PATIENCE, for_a_hook=True)
            found = _against(git, folder, project, baseline.commit, since)
            for theirs in _commits_of_others(git, baseline) if found else ():
                still = {finding.key for finding in _against(git, folder, project, theirs, since)}
                found = [finding for finding in found if finding.key in still]
    left = left_behind.worktrees_and_servers(folder, baseline.worktrees, since)
    found += (it for it in left if not (it.pid and left_behind.is_helper(it.pid)))
    return _sorted([finding for finding in found if finding.key not in baseline.litter], project)


def is_usable(folder: str, baseline: Baseline) -> bool:
    """Return whether the repository still has the baseline's commit. Raises GitError."""
    checkout = git_files.checkout_around(folder)
    if not checkout or not baseline.commit:
        return bool(checkout)
    return Git(checkout, for_a_hook=True).answer("cat-file", "-t", baseline.commit) == "commit"


def litter_since_merge_base(folder: str) -> tuple[str, list[Finding]]:
    """Return the merge base, and the errors and warnings that came after it. Raises GitError."""
    checkout = git_files.checkout_around(folder)
    if not checkout:
        return "", []
    git, project = Git(checkout, for_a_hook=True), _settings(folder)
    commit = merge_base(git)
    made = git.answer("rev-list", "-1", "--timestamp", commit).partition(" ")[0] if commit else ""
    since = float(made or 0) - _CLOCK_SLACK
    found = _against(git, folder, project, commit, since=0)
    left = left_behind.worktrees_and_servers(folder, (), since)
    found += (it for it in left if not it.pid or left_behind.is_left_by_a_session(it.pid, since))
    return commit, _sorted(found, project)


def _settings(folder: str) -> ProjectSettings:
    try:
        return load_project(folder)
    except HygieneError:
        return ProjectSettings()


def _sorted(findings: list[Finding], project: ProjectSettings) -> list[Finding]:
    wanted = (finding for finding in findings if not debris.is_ignored(finding.path, project.ignore))
    return sorted(wanted, key=lambda it: (it.severity is not Severity.ERROR, it.path, it.line or 0))


def _commits_of_others(git: Git, baseline: Baseline) -> list[str]:
    """Return the tips of what the session has pulled or switched to, but did not write."""
    if baseline.commit in ("", head(git)):
        return []
    older = git.answer("rev-list", "-1", f"--min-age={int(baseline.time) - 1}", "HEAD")
    tips = {older, newest_fetched(git)} - {"", baseline.commit}
    return [commit for commit in tips if not _is_own_history(git, commit, baseline)]


def _is_own_history(git: Git, commit: str, baseline: Baseline) -> bool:
    """Return whether the session's HEAD descends from the baseline, and that from the commit."""
    bases = (git.answer("merge-base", baseline.commit, other) for other in ("HEAD", commit))
    return tuple(bases) == (baseline.commit, commit)


def _against(git: Git, folder: str, project: ProjectSettings, commit: str, since: float) -> list[Finding]:
    changes = changes_since(git, folder, commit)
    found = list(_in_files(git, folder, changes, commit, since))
    found += (it for it in _stale_docs(git, folder, changes) if it.path != project.progress)
    if project.progress and changes.deleted:
        record = host.read_text(join(folder, project.progress)).lower()
        deleted = sorted(changes.deleted)[:_MOST_DELETIONS]
        judged = debris.find_debris(folder, deleted, ())[1]  # deleting debris needs no record
        unlisted = (it for it in judged if not debris.judge_new_file(folder, it, tracked=True))
        found += (_deletion(it, project.progress) for it in unlisted if not _is_named(record, folder, it))
    return found


def _in_files(git: Git, folder: str, changes: Changes, commit: str, since: float) -> Iterator[Finding]:
    """Yield the litter in files touched since then, apart from what `commit` has too."""
    new = (changes.added | changes.untracked).difference(changes.moved)
    found, others = debris.find_debris(folder, _touched(folder, new, since), changes.untracked)
    yield from found
    yield from filter(None, (debris.judge_new_file(folder, it, it in changes.added) for it in others))
    names = [*_touched(folder, changes.edited.union(changes.moved), since), *others]
    for name in names[:_MOST_READ]:
        path = join(folder, name)
        lines = [] if os.path.islink(path) else litter_in(name, host.read_text(path))
        if lines and name not in new:
            old_name = relative(join(folder, changes.moved.get(name, name)), git.folder)
            old = litter_in(name, git.answer("cat-file", "blob", f"{commit}:{old_name}"))
            known = {finding.key for finding in old}
            lines = [finding for finding in lines if finding.key not in known]
        yield from lines


def _stale_docs(git: Git, folder: str, changes: Changes) -> Iterator[Finding]:
    """Yield the docs that name a deleted or moved file, or a folder that went with it."""
    moves = {old: new for new, old in changes.moved.items()}
    paths = {each for name in sorted({*changes.deleted, *moves})[:_MOST_DELETIONS] for each in upwards(name)}
    gone = {path: moves.get(path, "") for path in sorted(paths) if not os.path.lexists(join(folder, path))}
    existing = frozenset(existing_files(git, folder) if gone else ())
    for doc in sorted(filter(is_manual, existing))[:_MOST_READ]:
        if not os.path.islink(path := join(folder, doc)) and not is_ours(path):
            yield from stale_names(doc, host.read_text(path), gone, existing)


def _touched(folder: str, names: frozenset[str], since: float) -> list[str]:
    """Return the files that were written or moved since then. No program can set a ctime back."""
    touched = []
    for name in sorted(names):
        with suppress(OSError):
            if os.lstat(join(folder, name)).st_ctime >= since:
                touched.append(name)
    return touched


def _deletion(name: str, progress: str = "") -> Finding:
    fix = f"say in {progress} that it was deleted and why, or restore it"
    return Finding(Severity.WARNING, DELETION, name, fix)


def _is_named(record: str, folder: str, name: str) -> bool:
    """Return whether the record names the file, with or without its suffix, or a folder that went with it."""
    gone = (name_of(each) for each in upwards(name) if not os.path.lexists(join(folder, each)))
    stem = name_of(name).partition(".")[0]
    spellings = {*gone, *([stem, re.sub("[-_]", " ", stem)] if len(stem) > 2 else [])}
    return any(re.search(rf"(?<!\w){re.escape(spelling.lower())}(?!\w)", record) for spelling in spellings)
