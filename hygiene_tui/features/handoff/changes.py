"""What differs between a project and an earlier commit of it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from hygiene_tui.core.paths import join, name_of, relative, within
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git

_MAIN_BRANCHES = ("main", "master", "trunk", "develop")
_SUBMODULE = "160000"
_MOST_COMPARED = 2000  # pairs of a deleted and an untracked file


@dataclass(frozen=True, slots=True)
class Changes:
    """The files that differ from a commit, by names relative to the project's folder."""

    edited: frozenset[str]
    added: frozenset[str]  # new since the commit, and tracked
    untracked: frozenset[str]  # and not ignored
    deleted: frozenset[str]
    moved: Mapping[str, str]  # from the new name to the old one


def head(git: Git) -> str:
    """Return the commit that is checked out, or nothing before the first commit."""
    return git.answer("rev-parse", "--verify", "--quiet", "HEAD^{commit}")


def merge_base(git: Git) -> str:
    """Return the newest commit that HEAD shares with a main branch other than its own, else HEAD."""
    remote = (f"refs/remotes/*/{name}" for name in ("HEAD", *_MAIN_BRANCHES))
    branch = git.answer("symbolic-ref", "--quiet", "--short", "HEAD")
    local = () if branch in _MAIN_BRANCHES else (f"refs/heads/{name}" for name in _MAIN_BRANCHES)
    mains = git.answer("for-each-ref", "--format=%(objectname)", *remote, *local).split()
    return (mains and git.answer("merge-base", "HEAD", *mains)) or head(git)


def newest_fetched(git: Git) -> str:
    """Return the newest commit in HEAD's history that a fetch of a main branch brought, or nothing."""
    mains = git.answer(
        "for-each-ref", "--format=%(refname)", *(f"refs/remotes/*/{it}" for it in _MAIN_BRANCHES)
    )
    by_fetch = ("--walk-reflogs", "--grep-reflog=^fetch", "--grep-reflog=^pull")
    fetched = mains and git.answer("rev-list", "-1", *by_fetch, *mains.split(), "--")
    return fetched and git.answer("merge-base", "HEAD", fetched)


def changes_since(git: Git, folder: str, commit: str) -> Changes:
    """Compare the files on disk with `commit`; with no commit, every file is new. Raises GitError."""

    def inside(name: str) -> str:
        path = join(git.folder, name)
        return relative(path, folder) if within(path, folder) else ""

    def listed(*options: str) -> set[str]:
        return set(map(inside, git.run("ls-files", "-z", *options).split("\0")[:-1])) - {""}

    untracked = {name for name in listed("--others", "--exclude-standard") if not name.endswith("/")}
    if not commit:
        added = frozenset(listed("--cached"))
        return Changes(frozenset(), added, frozenset(untracked), frozenset(), {})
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
    return Changes(
        edited=frozenset(edited),
        added=frozenset(new),
        untracked=frozenset(untracked),
        deleted=frozenset(gone.keys() - moved.values()),
        moved=moved,
    )


def _unstaged_moves(folder: str, gone: Mapping[str, str], untracked: set[str]) -> dict[str, str]:
    """Pair a deleted file with an untracked one of the same name or the same content."""
    by_name = {name_of(old): old for old in gone}
    moves = {name: by_name[name_of(name)] for name in untracked if name_of(name) in by_name}
    if len(gone) * len(untracked) <= _MOST_COMPARED:
        for old in gone.keys() - moves.values():
            suffix = os.path.splitext(old)[1]
            for name in (name for name in untracked if name.endswith(suffix) and name not in moves):
                if not git_files.differs_from_blob(join(folder, name), gone[old]):
                    moves[name] = old
                    break
    return moves
