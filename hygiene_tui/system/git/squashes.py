"""Find a branch's work in other commits than its own: after a squash or a rebase.

Only diffs are read. `git merge-tree` would write objects, and could run the repository's merge drivers.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from hygiene_tui.system.git.runner import GitCancelled, GitError
from hygiene_tui.system.git.strict_git import StrictGit, cached_by_commit

_TIMEOUT = 5.0
_MOST_PATHS = 500  # on a command line
_MOST_PATCHES = 200  # of the default branch, from the fork on
_SETTINGS = ("--literal-pathspecs", "-c", "core.bigFileThreshold=2m", "-c", "diff.suppressBlankEmpty=false")
_DIFF = ("--no-renames", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=none")
_LOG = ("log", "--no-show-signature", "--no-follow", "--no-notes", "--diff-merges=first-parent", *_DIFF)
_RAW = ("--raw", "-z", "--no-abbrev")
# One line of context is all that a merge without conflicts leaves as it was.
_PATCH = ("-p", "-U1", "--full-index", "--diff-algorithm=myers", "--submodule=short", "--no-prefix")
_RAW_ENTRY = re.compile(r":\d+ (\d+) \w+ (\w+) \w+\0([^\0]*)\0|([0-9a-f]{40,64})\0")
_MODE_LINES = ("new file mode", "deleted file mode", "new mode")

_Versions = dict[str, tuple[str, str]]  # by path, the mode and the blob; zeros for a deleted file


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
        _run(git, "diff-tree", "-r", *_DIFF, *_RAW, "--merge-base", tip, commit, "--")
    )[""]
    if not wanted:
        return False
    paths = list(wanted) if len(wanted) <= _MOST_PATHS else []
    since_fork = ("--first-parent", "--reverse", tip, f"^{commit}")
    landed = _versions_by_commit(_run(git, *_LOG, *_RAW, "--format=%H", *since_fork, "--", *paths))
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
            _edits(_run(git, "diff-tree", *_DIFF, *_PATCH, "--merge-base", other, side, "--", *paths))
        )

    def patch_ids(*revisions: str) -> Counter[object]:
        patches = _run(git, *_LOG, *_PATCH, "--format=%x00", *revisions, "--", *paths)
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


def _run(git: StrictGit, *arguments: str) -> str:
    return git.run(*_SETTINGS, *arguments, timeout=_TIMEOUT)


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
