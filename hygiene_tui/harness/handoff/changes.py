"""A project's files as git sees them, and how they differ from an earlier commit."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.paths import join, name_of, relative, within
from hygiene_tui.harness.handoff.debris import scratch_rule
from hygiene_tui.harness.handoff.results import WRITTEN_BY_US
from hygiene_tui.system import host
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


@dataclass(frozen=True, slots=True)
class ProjectListing:
    folder: str
    files: tuple[str, ...]  # relative, and not ignored
    tracked: frozenset[str] = frozenset()
    git: GitState | None = None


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
        "for-each-ref", "--format=%(refname)", *(f"refs/remotes/*/{branch}" for branch in _MAIN_BRANCHES)
    )
    by_fetch = ("--walk-reflogs", "--grep-reflog=^fetch", "--grep-reflog=^pull")
    fetched = mains and git.answer("rev-list", "-1", *by_fetch, *mains.split(), "--")
    return fetched and git.answer("merge-base", "HEAD", fetched)


def changes_since(git: Git, folder: str, commit: str) -> Changes:
    """Compare the files on disk with `commit`; with no commit, every file is new. Raises GitError."""

    def inside(name: str) -> str:
        path = join(git.folder, name)
        return relative(path, folder) if within(path, folder) else ""

    untracked = {
        name for name in listed(git, folder, "--others", "--exclude-standard") if not name.endswith("/")
    }
    if not commit:
        added = frozenset(listed(git, folder, "--cached"))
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
    deleted = frozenset(gone.keys() - moved.values())
    return Changes(frozenset(edited), frozenset(new), frozenset(untracked), deleted, moved)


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


def list_project(folder: str) -> ProjectListing:
    """Return the files that are not ignored. Raises GitError when git cannot say which those are."""
    from hygiene_tui.system.git.checkouts import read_checkout  # slow to import, and no hook needs it

    checkout = git_files.checkout_around(folder)
    if not checkout:
        return ProjectListing(folder, tuple(sorted(_walk(folder))))
    git = Git(checkout)
    files = existing_files(git, folder)
    tracked = frozenset(files).intersection(listed(git, folder, "--cached"))
    return ProjectListing(folder, files, tracked, read_checkout(checkout).state)


def existing_files(git: Git, folder: str) -> tuple[str, ...]:
    """Return the files on disk that git does not ignore. Raises GitError."""
    names = listed(git, folder, "--cached", "--others", "--exclude-standard")
    return tuple(sorted(name for name in names if os.path.lexists(join(folder, name))))


def listed(git: Git, folder: str, *options: str) -> set[str]:
    """Return what `git ls-files` names in the folder, relative to it. Raises GitError."""
    paths = (join(git.folder, name) for name in git.run("ls-files", "-z", *options).split("\0")[:-1])
    return {relative(path, folder) for path in paths if within(path, folder)}


def _walk(top: str) -> Iterator[str]:
    """Yield the files outside git, taking scratch to be ignored unless it lies among the sources."""
    for folder, folders, files in os.walk(top):
        scratch = [name for name in folders if name == ".git" or scratch_rule(join(folder, name))]
        folders[:] = [name for name in folders if name not in scratch]
        yield from (relative(join(folder, name), top) for name in files)
        if "node_modules" in scratch and folder != top and "package.json" not in files:
            yield relative(join(folder, "node_modules/"), top)


def is_ours(path: str) -> bool:
    return host.read_text(path, len(WRITTEN_BY_US)) == WRITTEN_BY_US
