"""What a session has littered since it began. This only reads, and runs no command of the project."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import join, name_of, relative, upwards
from hygiene_tui.features.handoff import debris, left_behind
from hygiene_tui.features.handoff.changes import Changes, changes_since, head, merge_base, newest_fetched
from hygiene_tui.features.handoff.code_litter import litter_in
from hygiene_tui.features.handoff.project_file import ProjectSettings, load_project
from hygiene_tui.features.handoff.results import DELETION, WRITTEN_BY_US, Finding, Severity
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import TIMEOUT, Git, GitError

_GIT_PATIENCE = 5.0
_MOST_READ, _MOST_DELETIONS = 5000, 1000
_CLOCK_SLACK = 2.0  # file and process times are coarser than the clock
# Markers and debugger statements in these are a test's input, or another project's.
_NOT_OUR_CODE = re.compile(
    r"(?:^|/)_*(?:fixtures?|test_?data|snapshots|vendor|third_party)_*/|\.(?:patch|diff|snap|min\.js)$"
)


@dataclass(frozen=True, slots=True)
class Baseline:
    """A project as a session found it."""

    time: float
    commit: str = ""  # empty without git, and before the first commit
    litter: frozenset[str] = frozenset()  # the keys of what was there already
    worktrees: frozenset[str] = frozenset()

    def to_json(self) -> dict[str, Any]:
        return {
            "time": self.time,
            "commit": self.commit,
            "litter": sorted(self.litter),
            "worktrees": sorted(self.worktrees),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Baseline":
        """Raises KeyError, TypeError or ValueError for anything that `to_json` did not write."""
        if not re.fullmatch(r"[0-9a-f]*", data["commit"]):
            raise ValueError("the baseline's commit is not a commit")
        litter, worktrees = (frozenset(map(str, data[key])) for key in ("litter", "worktrees"))
        return cls(float(data["time"]), data["commit"], litter, worktrees)

    def seen_from(self, inner: str) -> "Baseline":
        """Return it for a project in the folder `inner`, relative to where it was taken."""
        keys = (key.replace(f":{inner}/", ":", 1).replace(f":{inner}:", ":.:", 1) for key in self.litter)
        return self if os.path.isabs(inner) else replace(self, litter=frozenset(keys))


def take_baseline(folder: str) -> Baseline:
    """Return the project's state now. What git cannot tell is left out; nothing is raised."""
    folder, now = os.path.realpath(folder), time.time()
    found = [finding for _, finding in left_behind.servers_in([folder], left_behind.working_folders())]
    commit, worktrees = "", {}
    if checkout := git_files.checkout_around(folder):
        worktrees = left_behind.worktrees_of(checkout)
        with suppress(GitError):
            git = Git(checkout, _GIT_PATIENCE, for_a_hook=True)
            commit = head(git)
            changes = changes_since(git, folder, commit)
            found += _in_files(git, folder, changes, commit, since=0)
            found += map(_deletion, sorted(changes.deleted)[:_MOST_DELETIONS])
    return Baseline(now, commit, frozenset(finding.key for finding in found), frozenset(worktrees))


def litter_since(folder: str, baseline: Baseline, *, strict: bool = False) -> list[Finding]:
    """Return the errors and warnings that were not there at the baseline, errors first.

    Each has a `key` that stays the same until it is cleaned up. What git cannot tell is left out;
    with `strict`, git has more time, and its failure raises GitError.
    """
    folder, since = os.path.realpath(folder), baseline.time - _CLOCK_SLACK
    project, processes = _settings(folder), left_behind.working_folders()
    found, worktrees = list[Finding](), list[str]()
    if checkout := git_files.checkout_around(folder):
        worktrees += left_behind.new_worktrees(checkout, baseline.worktrees, since, processes)
        with suppress(*([] if strict else [GitError])):
            git = Git(checkout, TIMEOUT if strict else _GIT_PATIENCE, for_a_hook=True)
            found = _against(git, folder, project, baseline.commit, since)
            for theirs in _commits_of_others(git, baseline) if found else ():
                still = {finding.key for finding in _against(git, folder, project, theirs, since)}
                found = [finding for finding in found if finding.key in still]
    found += (left_behind.worktree_finding(path, folder) for path in worktrees)
    servers = left_behind.servers_in([folder, *worktrees], processes)
    found += (finding for pid, finding in servers if not left_behind.is_helper(pid))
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
    git, project, processes = Git(checkout, for_a_hook=True), _settings(folder), left_behind.working_folders()
    commit = merge_base(git)
    made = git.answer("rev-list", "-1", "--timestamp", commit).partition(" ")[0] if commit else ""
    since = float(made or 0) - _CLOCK_SLACK
    worktrees = list(left_behind.new_worktrees(checkout, (), since, processes))
    found = _against(git, folder, project, commit, since=0)
    found += (left_behind.worktree_finding(path, folder) for path in worktrees)
    servers = left_behind.servers_in([folder, *worktrees], processes)
    found += (finding for pid, finding in servers if left_behind.is_left_by_a_session(pid, since))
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
        if _NOT_OUR_CODE.search(name) or os.path.islink(path):
            continue
        text = host.read_text(path)
        lines = [] if text.startswith(WRITTEN_BY_US) else litter_in(name, text)
        if lines and name not in new:
            old_name = relative(join(folder, changes.moved.get(name, name)), git.folder)
            old = litter_in(name, git.answer("cat-file", "blob", f"{commit}:{old_name}"))
            known = {finding.key for finding in old}
            lines = [finding for finding in lines if finding.key not in known]
        yield from lines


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
    return any(re.search(rf"(?<!\w){re.escape(each.lower())}(?!\w)", record) for each in spellings)
