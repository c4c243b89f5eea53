"""Find what some work has left in a project, since a session's baseline or since the merge base.

The handoff and the gate share this. It only reads, and runs no command of the project.
"""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import join, name_of, relative, upwards, within
from hygiene_tui.harness.handoff import left_behind
from hygiene_tui.harness.handoff.project import (
    ProjectSettings,
    existing_files,
    is_ours,
    listed,
    load_project,
)
from hygiene_tui.harness.handoff.results import DELETION, Finding, Severity
from hygiene_tui.harness.handoff.stray import (
    is_current_doc,
    is_ignored,
    judge_new_file,
    split_stray_files,
    stale_names,
    stray_lines,
)
from hygiene_tui.store.baselines import Baseline
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import TIMEOUT, Git, GitError

_HOOK_GIT_TIMEOUT = 5.0
_MAX_READ, _MAX_DELETIONS = 5000, 1000
_CLOCK_SLACK = 2.0  # file and process times are coarser than the clock
_MAIN_BRANCHES = ("main", "master", "trunk", "develop")
_SUBMODULE = "160000"
_MAX_COMPARED = 2000  # pairs of a deleted and an untracked file


@dataclass(frozen=True, slots=True)
class _ChangedFiles:
    """The files that differ from a commit, by names relative to the project's folder."""

    edited: frozenset[str]
    added: frozenset[str]  # new since the commit, and tracked
    untracked: frozenset[str]  # and not ignored
    deleted: frozenset[str]
    moved: Mapping[str, str]  # from the new name to the old one


def take_baseline(folder: str) -> Baseline:
    """Return the project's state now. What git cannot tell is left out; nothing is raised."""
    folder, now = os.path.realpath(folder), time.time()
    found = list(left_behind.servers_in([folder], left_behind.working_folders()))
    commit, worktrees = "", {}
    if checkout := git_files.checkout_around(folder):
        worktrees = left_behind.worktrees_of(checkout)
        with suppress(GitError):
            git = Git(checkout, _HOOK_GIT_TIMEOUT, for_a_hook=True)
            commit = _head(git)
            changes = _changes_since(git, folder, commit)
            found += _in_files(git, folder, changes, commit, since=0)
            found += map(_deletion, sorted(changes.deleted)[:_MAX_DELETIONS])
            found += _stale_docs(git, folder, changes)
    return Baseline(now, commit, frozenset(finding.key for finding in found), frozenset(worktrees))


def findings_since(folder: str, baseline: Baseline, *, strict: bool = False) -> list[Finding]:
    """Return the errors and warnings that were not there at the baseline, errors first.

    Each has a `key` that stays the same until it is cleaned up. What git cannot tell is left out;
    with `strict`, git has more time, and its failure raises GitError.
    """
    folder, since = os.path.realpath(folder), baseline.time - _CLOCK_SLACK
    project = _settings(folder)
    found: list[Finding] = []
    if checkout := git_files.checkout_around(folder):
        try:
            git = Git(checkout, TIMEOUT if strict else _HOOK_GIT_TIMEOUT, for_a_hook=True)
            found = _against(git, folder, project, baseline.commit, since)
            if found:  # drop what came with other people's commits
                for theirs in _commits_of_others(git, baseline):
                    still_new = {finding.key for finding in _against(git, folder, project, theirs, since)}
                    found = [finding for finding in found if finding.key in still_new]
        except GitError:
            if strict:
                raise
    for finding in left_behind.worktrees_and_servers(folder, baseline.worktrees, since):
        if not (finding.pid and left_behind.is_helper(finding.pid)):
            found.append(finding)
    return _sorted([finding for finding in found if finding.key not in baseline.findings], project)


def is_usable(folder: str, baseline: Baseline) -> bool:
    """Return whether the repository still has the baseline's commit. Raises GitError."""
    checkout = git_files.checkout_around(folder)
    if not checkout or not baseline.commit:
        return bool(checkout)
    return Git(checkout, for_a_hook=True).answer("cat-file", "-t", baseline.commit) == "commit"


def findings_since_merge_base(folder: str) -> tuple[str, list[Finding]]:
    """Return the merge base, and the errors and warnings that came after it. Raises GitError."""
    checkout = git_files.checkout_around(folder)
    if not checkout:
        return "", []
    git, project = Git(checkout, for_a_hook=True), _settings(folder)
    commit = _merge_base(git)
    made = git.answer("rev-list", "-1", "--timestamp", commit).partition(" ")[0] if commit else ""
    since = float(made or 0) - _CLOCK_SLACK
    found = _against(git, folder, project, commit, since=0)
    for finding in left_behind.worktrees_and_servers(folder, (), since):
        if not finding.pid or left_behind.is_left_by_a_session(finding.pid, since):
            found.append(finding)
    return commit, _sorted(found, project)


def _settings(folder: str) -> ProjectSettings:
    try:
        return load_project(folder)
    except HygieneError:
        return ProjectSettings()


def _sorted(findings: list[Finding], project: ProjectSettings) -> list[Finding]:
    wanted = (finding for finding in findings if not is_ignored(finding.path, project.ignore))
    return sorted(
        wanted, key=lambda finding: (finding.severity is not Severity.ERROR, finding.path, finding.line or 0)
    )


def _commits_of_others(git: Git, baseline: Baseline) -> list[str]:
    """Return the tips of what the session has pulled or switched to, but did not write."""
    if baseline.commit in ("", _head(git)):
        return []
    older = git.answer("rev-list", "-1", f"--min-age={int(baseline.time) - 1}", "HEAD")
    tips = {older, _newest_fetched(git)} - {"", baseline.commit}
    return [commit for commit in tips if not _is_own_history(git, commit, baseline)]


def _is_own_history(git: Git, commit: str, baseline: Baseline) -> bool:
    """Return whether the session's HEAD descends from the baseline, and that from the commit."""
    bases = (git.answer("merge-base", baseline.commit, other) for other in ("HEAD", commit))
    return tuple(bases) == (baseline.commit, commit)


def _against(git: Git, folder: str, project: ProjectSettings, commit: str, since: float) -> list[Finding]:
    """Return the findings in what differs from the commit, in files that were touched since then."""
    changes = _changes_since(git, folder, commit)
    found = list(_in_files(git, folder, changes, commit, since))
    found += (finding for finding in _stale_docs(git, folder, changes) if finding.path != project.progress)
    if project.progress and changes.deleted:
        found += _unrecorded_deletions(folder, project.progress, sorted(changes.deleted)[:_MAX_DELETIONS])
    return found


def _unrecorded_deletions(folder: str, progress_file: str, deleted: list[str]) -> Iterator[Finding]:
    """Yield each deletion that the progress file does not mention. That of a stray file needs no mention."""
    record = host.read_text(join(folder, progress_file)).lower()
    _, ordinary = split_stray_files(folder, deleted, ())
    for name in ordinary:
        if not judge_new_file(folder, name, tracked=True) and not _is_named(record, folder, name):
            yield _deletion(name, progress_file)


def _in_files(git: Git, folder: str, changes: _ChangedFiles, commit: str, since: float) -> Iterator[Finding]:
    """Yield the stray files and lines among files touched since then, apart from what `commit` has too."""
    new = (changes.added | changes.untracked).difference(changes.moved)
    found, others = split_stray_files(folder, _touched(folder, new, since), changes.untracked)
    yield from found
    for name in others:
        if finding := judge_new_file(folder, name, tracked=name in changes.added):
            yield finding
    names = [*_touched(folder, changes.edited.union(changes.moved), since), *others]
    for name in names[:_MAX_READ]:
        path = join(folder, name)
        lines = [] if os.path.islink(path) else stray_lines(name, host.read_text(path))
        if lines and name not in new:
            old_name = relative(join(folder, changes.moved.get(name, name)), git.folder)
            old = stray_lines(name, git.answer("cat-file", "blob", f"{commit}:{old_name}"))
            known = {finding.key for finding in old}
            lines = [finding for finding in lines if finding.key not in known]
        yield from lines


def _stale_docs(git: Git, folder: str, changes: _ChangedFiles) -> Iterator[Finding]:
    """Yield the docs that name a deleted or moved file, or a folder that went with it."""
    moves = {old: new for new, old in changes.moved.items()}
    paths = {path for name in sorted({*changes.deleted, *moves})[:_MAX_DELETIONS] for path in upwards(name)}
    gone = {path: moves.get(path, "") for path in sorted(paths) if not os.path.lexists(join(folder, path))}
    if not gone:
        return
    existing = frozenset(existing_files(git, folder))
    for doc in sorted(filter(is_current_doc, existing))[:_MAX_READ]:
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
    spellings = {name_of(path) for path in upwards(name) if not os.path.lexists(join(folder, path))}
    stem = name_of(name).partition(".")[0]
    if len(stem) > 2:
        spellings |= {stem, re.sub("[-_]", " ", stem)}
    return any(re.search(rf"(?<!\w){re.escape(spelling.lower())}(?!\w)", record) for spelling in spellings)


# What git says has changed.


def _head(git: Git) -> str:
    """Return the commit that is checked out, or nothing before the first commit."""
    return git.answer("rev-parse", "--verify", "--quiet", "HEAD^{commit}")


def _merge_base(git: Git) -> str:
    """Return the newest commit that HEAD shares with a main branch other than its own, else HEAD."""
    remote = (f"refs/remotes/*/{name}" for name in ("HEAD", *_MAIN_BRANCHES))
    branch = git.answer("symbolic-ref", "--quiet", "--short", "HEAD")
    local = () if branch in _MAIN_BRANCHES else (f"refs/heads/{name}" for name in _MAIN_BRANCHES)
    mains = git.answer("for-each-ref", "--format=%(objectname)", *remote, *local).split()
    base = git.answer("merge-base", "HEAD", *mains) if mains else ""
    return base or _head(git)


def _newest_fetched(git: Git) -> str:
    """Return the newest commit in HEAD's history that a fetch of a main branch brought, or nothing."""
    remote = (f"refs/remotes/*/{branch}" for branch in _MAIN_BRANCHES)
    if not (mains := git.answer("for-each-ref", "--format=%(refname)", *remote).split()):
        return ""
    by_fetch = ("--walk-reflogs", "--grep-reflog=^fetch", "--grep-reflog=^pull")
    fetched = git.answer("rev-list", "-1", *by_fetch, *mains, "--")
    return git.answer("merge-base", "HEAD", fetched) if fetched else ""


def _changes_since(git: Git, folder: str, commit: str) -> _ChangedFiles:
    """Compare the files on disk with `commit`; with no commit, every file is new. Raises GitError."""

    def inside(name: str) -> str:
        path = join(git.folder, name)
        return relative(path, folder) if within(path, folder) else ""

    untracked = {
        name for name in listed(git, folder, "--others", "--exclude-standard") if not name.endswith("/")
    }
    if not commit:
        added = frozenset(listed(git, folder, "--cached"))
        return _ChangedFiles(frozenset(), added, frozenset(untracked), frozenset(), {})
    edited, new, moved, gone = set(), set(), {}, {}
    raw = git.run("diff-index", "--raw", "-z", "-M", "-l200", "--ignore-submodules", commit, "--")
    fields = iter(raw.split("\0")[:-1])
    for details in fields:
        _, mode, blob, _, status = details.split()
        old = inside(next(fields))
        name = inside(next(fields)) if status[0] == "R" else old
        if not name or mode == _SUBMODULE:
            continue
        if status == "D":
            if not os.path.lexists(join(folder, name)):  # else it has only left the index
                gone[name] = blob
        elif status[0] == "R" and old:
            moved[name] = old
        elif status[0] in "AR":
            new.add(name)
        else:
            edited.add(name)
    moved |= _unstaged_moves(folder, gone, untracked)
    deleted = frozenset(gone.keys() - moved.values())
    return _ChangedFiles(frozenset(edited), frozenset(new), frozenset(untracked), deleted, moved)


def _unstaged_moves(folder: str, gone: Mapping[str, str], untracked: set[str]) -> dict[str, str]:
    """Pair a deleted file with an untracked one of the same name or the same content."""
    by_name = {name_of(old): old for old in gone}
    moves = {name: by_name[name_of(name)] for name in untracked if name_of(name) in by_name}
    if len(gone) * len(untracked) <= _MAX_COMPARED:
        for old in gone.keys() - moves.values():
            suffix = os.path.splitext(old)[1]
            for name in (name for name in untracked if name.endswith(suffix) and name not in moves):
                if not git_files.differs_from_blob(join(folder, name), gone[old]):
                    moves[name] = old
                    break
    return moves
