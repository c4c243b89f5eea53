"""Find whether the default branch, or a remote, already has a worktree's commits.

Work that was squashed or rebased is found by comparing diffs. `git merge-tree` would write objects, and
could run the repository's merge drivers.
"""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from hygiene_tui.core.facts.git import GitState, MergeStatus
from hygiene_tui.system.git import git_files, reflogs
from hygiene_tui.system.git.remotes import Remotes, main_remote
from hygiene_tui.system.git.runner import GitCancelled, GitError
from hygiene_tui.system.git.strict_git import StrictGit, cached_by_commit
from hygiene_tui.system.host import read_text

_USUAL_DEFAULTS = ("main", "master", "trunk")
_MOST_LISTED = 2000  # commits of a default branch; git is asked about any that is older
_CREATED = "branch: Created from "  # git writes this untranslated
_SYMBOLIC = "ref: "
_VALUE = re.compile(rf"[0-9a-f]{{40,64}}|{_SYMBOLIC}\S+")

_DIFF_TIMEOUT = 5.0
_MOST_PATHS = 500  # on a command line
_MOST_PATCHES = 200  # of the default branch, from the fork on
_DIFF_SETTINGS = (
    "--literal-pathspecs",
    "-c",
    "core.bigFileThreshold=2m",
    "-c",
    "diff.suppressBlankEmpty=false",
)
_DIFF = ("--no-renames", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=none")
_LOG = ("log", "--no-show-signature", "--no-follow", "--no-notes", "--diff-merges=first-parent", *_DIFF)
_RAW = ("--raw", "-z", "--no-abbrev")
# One line of context is all that a merge without conflicts leaves as it was.
_PATCH = ("-p", "-U1", "--full-index", "--diff-algorithm=myers", "--submodule=short", "--no-prefix")
_RAW_ENTRY = re.compile(r":\d+ (\d+) \w+ (\w+) \w+\0([^\0]*)\0|([0-9a-f]{40,64})\0")
_MODE_LINES = ("new file mode", "deleted file mode", "new mode")

_Versions = dict[str, tuple[str, str]]  # by path, the mode and the blob; zeros for a deleted file


@dataclass(frozen=True, slots=True)
class _History:
    """The newest commits of a branch."""

    commits: frozenset[str]
    mainline: frozenset[str]  # those that first parents lead to


def on_default_branch(
    git: StrictGit, state: GitState, remotes: Remotes, moves: Sequence[reflogs.ReflogEntry]
) -> MergeStatus | None:
    """Return MERGED, UNCHANGED, UNKNOWN if git cannot tell, or None if the default branch lacks its work."""
    try:
        name, tips = _default_branch(git, remotes, state.branch)
        if not state.commit or not name:
            return MergeStatus.UNKNOWN
        holders = [tip for tip in tips if _reaches(git, tip, state.commit)]
        if state.branch == name:
            return MergeStatus.UNCHANGED if holders else None
        if holders:
            histories = [_history(git, tip) for tip in holders]
            has_own = _has_own_commits(git, state, name, histories, moves)
            return MergeStatus.MERGED if has_own else MergeStatus.UNCHANGED
        for tip in tips:
            is_behind = any(tip in _history(git, other).commits for other in tips - {tip})
            if not is_behind and has_work_of(git, tip, state.commit):
                return MergeStatus.MERGED
        return None
    except GitError:
        return MergeStatus.UNKNOWN


def count_unpushed(git: StrictGit, state: GitState, remotes: Remotes, distrusted: Collection[str]) -> int:
    """Count the commits up to HEAD that no remote-tracking branch holds, but for `distrusted` remotes."""
    if not git_files.is_reftable(git.common_dir):
        if not _has_remote_branches(git):
            return _count_all(git, state.commit)
        trusted = [f"refs/remotes/{name}" for name in remotes.names if name not in distrusted]
        own = _read_ref_values(git, [f"{remote}/{state.branch}" for remote in trusted if state.branch])
        usual = _read_ref_values(git, [f"{remote}/{name}" for remote in trusted for name in _USUAL_DEFAULTS])
        tips = (tip for tip in usual.values() if not tip.startswith(_SYMBOLIC))
        if state.commit in own.values() or any(state.commit in _history(git, tip).commits for tip in tips):
            return 0
    return git.count(state.commit, "--not", *remotes.tracking_refs(distrusted))


def _default_branch(git: StrictGit, remotes: Remotes, own_branch: str | None) -> tuple[str, set[str]]:
    """Return its name and its tips, local and remote; or no name. `own_branch` is never a tip."""
    followed = {main_remote(remotes.names), "upstream"}.intersection(remotes.names)
    prefixes = [f"refs/remotes/{remote}/" for remote in sorted(followed)]
    heads = _read_ref_values(git, [f"{prefix}HEAD" for prefix in prefixes])
    named = [heads.get(f"{prefix}HEAD", "").partition(_SYMBOLIC + prefix)[2] for prefix in prefixes]
    # A clone of a folder takes whatever was checked out there for the remote's default.
    names = [*_USUAL_DEFAULTS, *named] if remotes.local else [*named, *_USUAL_DEFAULTS]

    def tips_of(name: str) -> dict[str, str]:
        found = _read_ref_values(
            git, [prefix + name for prefix in ("refs/heads/", *prefixes)] if name else []
        )
        return {ref: tip for ref, tip in found.items() if not tip.startswith(_SYMBOLIC)}

    for name in (*names, git.config.get("init.defaultbranch", "")):
        if found := tips_of(name):
            break
    else:
        name = git_files.branch_in(git.common_dir) or ""
        found = tips_of(name)
    if not found:
        return "", set()
    return name, {tip for ref, tip in found.items() if ref != f"refs/heads/{own_branch}"}


def _has_own_commits(
    git: StrictGit,
    state: GitState,
    default: str,
    histories: Sequence[_History],
    moves: Sequence[reflogs.ReflogEntry],
) -> bool:
    """Whether a HEAD that the default branch holds has commits that were made on its own branch.

    After a fast-forward, only a reflog can tell.
    """
    if state.branch:
        moves = reflogs.of_branches(git, [f"refs/heads/{state.branch}"])
    made = {move.new for move in moves if move.is_own_work}
    rebased = made and any(move.rebase_step == "finish" and move.new == state.commit for move in moves)
    if rebased or state.commit in made or any(made & history.commits for history in histories):
        return True
    starts = (move.message.removeprefix(_CREATED) for move in moves if move.new == state.commit)
    if any(start.rpartition("/")[2] in ("HEAD", default) for start in starts):
        return False
    return all(
        state.commit in history.commits and state.commit not in history.mainline for history in histories
    )


def _reaches(git: StrictGit, tip: str, commit: str) -> bool:
    listed = _history(git, tip).commits
    return commit in listed or (len(listed) == _MOST_LISTED and _is_ancestor(git, tip, commit))


@cached_by_commit(most=32)
def _history(git: StrictGit, tip: str) -> _History:
    lines = git.run("rev-list", "--parents", f"--max-count={_MOST_LISTED}", tip, "--").splitlines()
    parents = {ids[0]: ids[1:] for ids in map(str.split, lines)}
    mainline = [tip]
    while parents.get(mainline[-1]):
        mainline.append(parents[mainline[-1]][0])
    return _History(frozenset(parents), frozenset(mainline))


@cached_by_commit(most=4096)
def _is_ancestor(git: StrictGit, tip: str, commit: str) -> bool:
    return not git.run("rev-list", "--max-count=1", commit, "--not", tip, "--")


@cached_by_commit(most=4096)
def _count_all(git: StrictGit, commit: str) -> int:
    return git.count(commit)


def _read_ref_values(git: StrictGit, names: Collection[str]) -> dict[str, str]:
    """Return a value for each full name that exists: an id, or _SYMBOLIC and the name of another ref.

    Where refs are files we read them ourselves. Asking git would double the processes for each worktree.
    """
    if names and git_files.is_reftable(git.common_dir):
        lines = git.run("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *names).split("\n")
        rows = (line.split(" ") for line in lines[:-1])
        return {name: _SYMBOLIC + target if target else id_ for name, id_, target in rows if name in names}
    unpacked = {name: read_text(f"{git.common_dir}/{name}", 4096).strip() for name in names}
    packed = _packed(f"{git.common_dir}/packed-refs")
    values = {name: value or packed.get(name, "") for name, value in unpacked.items()}
    return {name: value for name, value in values.items() if _VALUE.fullmatch(value)}


def _packed(file: str) -> dict[str, str]:
    try:
        info = os.stat(file)
    except OSError:
        return {}
    return _read_packed(file, (info.st_ino, info.st_ctime_ns, info.st_size))


@lru_cache(maxsize=8)
def _read_packed(file: str, version: tuple[int, ...]) -> dict[str, str]:
    entries = re.findall(r"^(\w+) (refs/(?:heads|remotes)/.+)", read_text(file, 10**8), re.MULTILINE)
    return {name: id_ for id_, name in entries}


def _has_remote_branches(git: StrictGit) -> bool:
    """Whether there may be a remote-tracking branch. Only for a repository whose refs are files."""
    return os.path.lexists(f"{git.common_dir}/refs/remotes") or any(
        name.startswith("refs/remotes/") for name in _packed(f"{git.common_dir}/packed-refs")
    )


class _Edit(NamedTuple):
    """A run of changed lines, or a change to a file's mode or binary content."""

    file: str
    change: tuple[str, ...]
    context: tuple[str, ...] = ()  # the line before, and the line after
    line: int = 0  # in the old file


def has_work_of(git: StrictGit, tip: str, commit: str) -> bool:
    """Whether `tip`, which does not reach `commit`, has or once had all that it changed since they forked.

    Raises GitError if git cannot tell.
    """
    if (answer := _compared(git, tip, commit)) is None:
        raise GitError("git could not compare it with the default branch")
    return answer


@cached_by_commit(most=4096)
def _compared(git: StrictGit, tip: str, commit: str) -> bool | None:
    """Return `_compare`, or None if git fails. That is cached too, so a slow one is not retried."""
    try:
        return _compare(git, tip, commit)
    except GitCancelled:
        raise
    except GitError:
        return None


def _compare(git: StrictGit, tip: str, commit: str) -> bool:
    wanted = _versions_by_commit(
        _run_diff(git, "diff-tree", "-r", *_DIFF, *_RAW, "--merge-base", tip, commit, "--")
    )[""]
    if not wanted:
        return False
    paths = list(wanted) if len(wanted) <= _MOST_PATHS else []
    since_fork = ("--first-parent", "--reverse", tip, f"^{commit}")
    landed = _versions_by_commit(_run_diff(git, *_LOG, *_RAW, "--format=%H", *since_fork, "--", *paths))
    versions: _Versions = {}
    for changed in landed.values():
        versions |= changed
        if wanted.items() <= versions.items():
            return True
    if not paths or not wanted.keys() <= versions.keys():
        return False
    landed_commits = [name for name in landed if name]
    return _has_same_edits(git, tip, commit, landed_commits[:_MOST_PATCHES], paths)


def _has_same_edits(git: StrictGit, tip: str, commit: str, landed: list[str], paths: list[str]) -> bool:
    """Whether the default branch has the same edits, in files that it changed in other places too."""

    def since_fork(other: str, side: str) -> list[_Edit]:
        return list(
            _edits(_run_diff(git, "diff-tree", *_DIFF, *_PATCH, "--merge-base", other, side, "--", *paths))
        )

    def patch_ids(*revisions: str) -> Counter[object]:
        patches = _run_diff(git, *_LOG, *_PATCH, "--format=%x00", *revisions, "--", *paths)
        return Counter(_patch_id(list(_edits(patch))) for patch in re.split("^\0\n", patches, flags=re.M)[1:])

    if not (ours := since_fork(tip, commit)):
        return False
    theirs = patch_ids("--no-walk", *landed)
    if _patch_id(ours) in theirs:  # a squash
        return True
    at_tip = {edit._replace(context=()) for edit in since_fork(commit, tip)}
    if all(edit._replace(context=()) in at_tip for edit in ours):  # a merge would add nothing
        return True
    our_patches = patch_ids("--full-history", commit, f"^{tip}")
    return bool(our_patches) and our_patches <= theirs  # a rebase


def _run_diff(git: StrictGit, *arguments: str) -> str:
    return git.run(*_DIFF_SETTINGS, *arguments, timeout=_DIFF_TIMEOUT)


def _versions_by_commit(raw: str) -> dict[str, _Versions]:
    """Return the new versions by commit, in order. Those of a plain diff are under the empty name."""
    commit = ""
    found: dict[str, _Versions] = {commit: {}}
    for mode, blob, path, heading in _RAW_ENTRY.findall(raw):
        if heading:
            commit = heading
        else:
            found.setdefault(commit, {})[path] = (mode, blob)
    return found


def _patch_id(edits: Sequence[_Edit]) -> object:
    """Return a value that ignores line numbers. Unlike `git patch-id`, it minds white space."""
    return tuple(sorted(edit._replace(line=0) for edit in edits))


def _edits(patch: str) -> Iterator[_Edit]:
    for section in re.split(r"^diff --git ", patch, flags=re.MULTILINE)[1:]:
        header, *hunks = re.split(r"^@@ -(\d+).*\n", section, flags=re.MULTILINE)
        file, *notes = header.split("\n")
        # With no hunks, the `index` line is all that tells one binary content from another.
        kept = _MODE_LINES if hunks else (*_MODE_LINES, "index ")
        yield from (_Edit(file, (note,)) for note in notes if note.startswith(kept))
        for start, body in zip(hunks[::2], hunks[1::2], strict=True):
            yield from _edits_in_hunk(file, int(start), body)


def _edits_in_hunk(file: str, line: int, body: str) -> Iterator[_Edit]:
    lines = (text for text in body.split("\n") if text)
    runs = [tuple(run) for _, run in groupby(lines, key=lambda text: text[0] == " ")]
    for before, run, after in zip([("",), *runs], runs, [*runs[1:], ("",)], strict=False):
        if run[0][0] != " ":
            yield _Edit(file, run, (before[-1], after[0]), line)
        line += sum(text[0] in " -" for text in run)
