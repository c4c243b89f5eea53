"""A project's files, as git sees them when there is git."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.paths import join, relative, within
from hygiene_tui.features.handoff.debris import scratch_rule
from hygiene_tui.features.handoff.results import WRITTEN_BY_US
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.checkouts import read_checkout
from hygiene_tui.system.git.git_command import Git, GitError


@dataclass(frozen=True, slots=True)
class ProjectListing:
    folder: str
    files: tuple[str, ...]  # relative, and not ignored
    tracked: frozenset[str] = frozenset()
    git: GitState | None = None


def list_project(folder: str) -> ProjectListing:
    """Return the files that are not ignored. Raises GitError when git cannot say which those are."""
    checkout = git_files.checkout_around(folder)
    if not checkout:
        return ProjectListing(folder, tuple(sorted(_walk(folder))))
    git = Git(checkout)

    def names(*options: str) -> list[str]:
        paths = (join(checkout, name) for name in git.run("ls-files", "-z", *options).split("\0")[:-1])
        return [relative(path, folder) for path in paths if within(path, folder) and os.path.lexists(path)]

    tracked = names("--cached")
    files = sorted({*tracked, *names("--others", "--exclude-standard")})
    return ProjectListing(folder, tuple(files), frozenset(tracked), read_checkout(checkout).state)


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


def newest_work(
    listing: ProjectListing, besides: tuple[str, ...], checks: list[tuple[float, float]]
) -> tuple[float, str]:
    """Return the newest file's time and name, passing over untracked files written while `checks` ran."""
    times = []
    for name in set(listing.files) - set(besides):
        with suppress(OSError):
            mtime = os.lstat(join(listing.folder, name)).st_mtime
            if name in listing.tracked or not any(start - 0.01 <= mtime <= end for start, end in checks):
                times.append((mtime, name))
    return next(
        (each for each in sorted(times, reverse=True) if not is_ours(join(listing.folder, each[1]))), (0, "")
    )


def committed_since(listing: ProjectListing, name: str) -> list[str] | None:
    """Return the files committed after this one. None if git cannot say, or it has changed since."""
    if not listing.git or name not in listing.tracked:
        return None
    path = join(listing.folder, name)
    with suppress(GitError):
        git = Git(listing.git.path)
        if not git.run("--literal-pathspecs", "status", "--porcelain", "--", path):
            last = git.run("--literal-pathspecs", "rev-list", "-1", "HEAD", "--", path).strip()
            changed = git.run("diff-tree", "-r", "-z", "--name-only", last, "HEAD").split("\0")[:-1]
            paths = (join(listing.git.path, each) for each in changed)
            return [
                relative(each, listing.folder)
                for each in paths
                if within(each, listing.folder) and not is_ours(each)
            ]
    return None
