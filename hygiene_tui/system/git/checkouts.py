"""Read the `GitState` of one checkout, worktree or bare repository. `read_checkout` is the entry point."""

import filecmp
import os
import stat
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.git import (
    MOST_DIRTY_FILES,
    FolderStatus,
    GitState,
    GitStore,
    IgnoredFiles,
    MergeStatus,
    UncommittedWork,
)
from hygiene_tui.core.facts.unproven import ENTRY_BYTES, Unproven, UnprovenFile, Valuable
from hygiene_tui.core.facts.walk import identity_of
from hygiene_tui.core.paths import PathSet, join, name_of, rebased, relative, within
from hygiene_tui.core.rules import file_rules
from hygiene_tui.system.git import fingerprints, git_files, git_filters, git_history, remotes
from hygiene_tui.system.git.runner import NO_REPOSITORY, GitError
from hygiene_tui.system.git.strict_git import StrictGit

# A submodule has its own configuration, which we have not disarmed; the walk finds it as a checkout.
_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("-unormal", "--ignore-submodules=dirty"),
)
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True, slots=True)
class Checkout:
    """A checkout's state, with what is needed to ask more about it and to cache it."""

    state: GitState
    tracked: PathSet = field(default_factory=PathSet)  # relative names
    sources: tuple[str, ...] = ()  # see `fingerprints.sources_of`

    def asked_about(self, paths: Iterable[str]) -> GitState:
        """Return the state, which now says which of the `paths` hold tracked files."""
        state, top = _unless_never_checked_out(self.state), self.state.path
        tracked = (path for path in paths if within(path, top) and self.tracked.below(relative(path, top)))
        return replace(state, folders=replace(state.folders, tracked=frozenset(tracked)))


def read_checkout(
    path: str,
    scratch: PathSet | None = None,
    trash: Collection[str] = (),
    links_only: bool = False,
    *,
    ignored: bool = False,
    proven: Collection[str] = (),
    answers: dict[object, object] | None = None,
) -> Checkout:
    """Return its state; a failure is in `state.error`.

    Neither `trash`, which is half-deleted, nor the `proven` environments are untracked work. With
    `links_only` it finds just where the checkout is registered and what it borrows. Ignored files are listed
    for a linked worktree, and with `ignored` for any checkout.
    """
    own_dir, common_dir = git_files.git_dirs(path)
    linked = own_dir != common_dir
    worktrees = () if linked else tuple(git_files.registered_worktrees(common_dir))
    store = GitStore(worktrees=worktrees, borrows_from=git_files.alternates(common_dir))
    state = GitState(path, linked=linked, common_dir=common_dir, store=store)

    def unread(error: str) -> Checkout:
        return Checkout(replace(state, branch=git_files.branch_in(own_dir), error=error))

    if links_only:
        return unread("its state was not read")
    if linked and not os.path.lexists(own_dir):
        return unread(NO_REPOSITORY)
    try:
        git = StrictGit(path, answers)
        checkout = _read(git, state, scratch or PathSet(), trash, proven, ignored or linked)
        return checkout if answers is None else replace(checkout, sources=fingerprints.sources_of(git))
    except GitError as error:
        return unread(str(error))
    except (OSError, ValueError, IndexError) as error:
        return unread(f"its git state cannot be read: {cause(error)}")


def _read(
    git: StrictGit,
    state: GitState,
    scratch: PathSet,
    trash: Collection[str],
    proven: Collection[str],
    ignored: bool,
) -> Checkout:
    path = state.path
    remote_url = remotes.main_url(git.config, state.repository)
    state = replace(state, store=replace(state.store, remote_url=remote_url))
    if git.own_dir == path:
        if git.config.get("core.bare") == "false":
            raise GitError("it is the git folder of a checkout elsewhere")
        return Checkout(git_history.of_repository(git, replace(state, branch=git_files.branch_in(path))))
    may_point_elsewhere = "core.worktree" in git.config or ":" in path  # a colon defeats the ceiling
    if may_point_elsewhere and git.run("rev-parse", "--show-toplevel") != f"{path}\n":
        raise GitError("its git configuration points at another folder; check `core.worktree`")
    state = _with_status(git, state, trash, proven, ignored)
    state, tracked = _with_index(git, state)
    state = _apart_from_scratch(state, scratch, tracked)
    if not state.linked:
        return Checkout(_with_idle_submodules(git, git_history.of_repository(git, state)), tracked)
    if git_files.pointer(f"{git.own_dir}/gitdir") != join(path, ".git"):
        raise GitError("a moved or copied worktree; `git worktree repair` registers it here")
    return Checkout(git_history.of_worktree(git, state), tracked)


def _with_status(
    git: StrictGit, state: GitState, trash: Collection[str], proven: Collection[str], ignored: bool
) -> GitState:
    """Return the state with what `git status` shows."""
    options = ["--ignored=matching"] if ignored else []
    entries = git.run(*_STATUS, *options).split("\0")
    headers = dict(entry[2:].split(" ", 1) for entry in entries if entry.startswith("# "))
    # With renames off, an entry is an ordinary change or a conflict. Its path comes last.
    changed = {
        entry.split(" ", 8 if entry[0] == "1" else 10)[-1]: entry[2:4]
        for entry in entries
        if entry.startswith(("1 ", "u "))
    }

    def marked(sign: str) -> list[str]:
        return [join(state.path, entry[2:].rstrip("/")) for entry in entries if entry.startswith(sign)]

    untracked, environments, ignored_paths = [], [], marked("! ")
    for path in marked("? "):
        if path in proven:
            info = os.lstat(path)
            environments.append((path, identity_of(info)))
        # Git refuses to remove a linked worktree with any untracked file, even a junk file.
        elif path not in trash and (state.linked or not _is_nobodys_work(git, state, path)):
            untracked.append(relative(path, state.path))
        if ignored and git_files.is_junk_file(path):
            ignored_paths.append(path)
    return replace(
        state,
        branch=None if headers["branch.head"] == "(detached)" else headers["branch.head"],
        commit="" if headers["branch.oid"] == "(initial)" else headers["branch.oid"],
        work=UncommittedWork(
            staged=sum(code[0] != "." for code in changed.values()),
            modified=sum(code[1] != "." for code in changed.values()),
            untracked=len(untracked),
            files=(*changed, *untracked)[:MOST_DIRTY_FILES],
        ),
        ignored_files=IgnoredFiles(tuple(ignored_paths)),
        folders=FolderStatus(environments=tuple(environments)),
    )


def _is_nobodys_work(git: StrictGit, state: GitState, untracked: str) -> bool:
    """Whether it is junk, or holds only junk and this repository's worktrees, which are judged apart."""
    worktrees = state.store.worktrees
    if not any(within(worktree, untracked) for worktree in worktrees):
        return git_files.is_junk_file(untracked)
    folder = f":(literal){relative(untracked, state.path)}"
    names = git.run("ls-files", "-z", "--others", "--exclude-standard", "--", folder).split("\0")[:-1]
    paths = (join(state.path, name.rstrip("/")) for name in names)
    return all(
        git_files.is_junk_file(path)
        or (path in worktrees and git_files.git_dirs(path)[1] == state.common_dir)
        for path in paths
    )


def _with_index(git: StrictGit, state: GitState) -> tuple[GitState, PathSet]:
    """Return the state with its submodules and the edits that `git status` misses; and the tracked names."""
    names, hidden, submodules = [], [], []
    for entry in git.run("ls-files", "-z", "-v", "--stage").split("\0")[:-1]:
        details, _, name = entry.partition("\t")
        names.append(name)
        if details.startswith(_SUBMODULE_MODE, 2):
            submodules.append(name)
            folder = join(state.path, name)
            if os.path.isdir(folder) and os.listdir(folder) and not git_files.is_checkout(folder):
                hidden.append(name)
            continue
        unwatched = details[0] == "S" or details[0].islower()  # skip-worktree, assume-unchanged
        if unwatched and git_files.differs_from_blob(join(state.path, name), details.split()[2]):
            hidden.append(name)
    work = replace(state.work, hidden=tuple(hidden), files=(*state.work.files, *hidden)[:MOST_DIRTY_FILES])
    state = replace(
        state,
        work=git_filters.with_filters(git, work, names),
        store=replace(state.store, submodules=tuple(submodules)),
    )
    return state, PathSet(names)


def _apart_from_scratch(state: GitState, scratch: PathSet, tracked: PathSet) -> GitState:
    """Return the state without what is ignored in scratch. A folder with tracked files is no scratch."""
    inside = (path for path in scratch.below(state.path) if path != state.path)
    own_scratch = PathSet(path for path in inside if not tracked.below(relative(path, state.path)))
    outside = tuple(path for path in state.ignored_files.paths if not own_scratch.above(path))
    return replace(
        state,
        ignored_files=IgnoredFiles(paths=outside, unique=outside),
        folders=replace(state.folders, scratch=tuple(own_scratch.below(state.path))),
    )


def _with_idle_submodules(git: StrictGit, state: GitState) -> GitState:
    """Add what is held only by submodules that are no longer checked out."""
    commits, store = state.commits, state.store
    for folder in git_files.idle_submodules(git.own_dir):
        idle = git_history.of_repository(StrictGit(folder), GitState(folder))
        commits = replace(
            commits,
            merge_status=MergeStatus.UNPUSHED if idle.commits.unpushed else commits.merge_status,
            unpushed=commits.unpushed + idle.commits.unpushed,
            reflog_only=commits.reflog_only + idle.commits.reflog_only,
        )
        store = replace(
            store,
            stashes=store.stashes + idle.store.stashes,
            unpushed_tags=store.unpushed_tags + idle.store.unpushed_tags,
            lfs_unpushed=store.lfs_unpushed + idle.store.lfs_unpushed,
        )
    return replace(state, commits=commits, store=store)


def _unless_never_checked_out(state: GitState) -> GitState:
    """To git, a clone made with `--no-checkout` has every file staged for deletion. That is nobody's work."""
    if state.work.staged and not state.linked and not os.path.lexists(f"{state.common_dir}/index"):
        with suppress(OSError):
            if os.listdir(state.path) == [".git"]:
                return replace(state, work=replace(state.work, staged=0))
    return state


def with_ignored_measured(git: GitState, other: str, mounts: Container[str], listed: bool) -> GitState:
    """Return the state with the sum of its ignored files, and with `listed` each of them.

    A file is not unique if the `other` checkout has the same bytes in the same place.
    """
    files, unique, valuables = [], [], dict[Valuable, str]()
    scratch = set(git.folders.scratch)
    try:
        for entry in git.ignored_files.paths:
            for path, info in _files_in(entry, scratch, mounts):
                files.append(UnprovenFile(ENTRY_BYTES + info.st_size, path, info.st_mtime))
                is_only_copy = stat.S_ISREG(info.st_mode) and not _has_duplicate(path, git.path, other)
                if not is_only_copy or git_files.is_junk_file(path):
                    continue
                unique.append(entry)
                valuable = file_rules.valuable(name_of(path))
                if not valuable and file_rules.looks_like_work(relative(entry, git.path), name_of(path)):
                    valuable = Valuable.PRECIOUS
                if valuable:
                    valuables[valuable] = min(path, valuables.get(valuable, path))
    except OSError as error:
        return replace(git, error=git.error or f"its ignored files cannot be read: {cause(error)}")
    unproven = Unproven.of(files, valuables, listed)
    ignored_files = IgnoredFiles(git.ignored_files.paths, tuple(dict.fromkeys(unique)), unproven)
    return replace(git, ignored_files=ignored_files)


def _files_in(
    top: str, scratch: Container[str], mounts: Container[str]
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield its files and links. Scratch, mounts and other checkouts are judged apart."""
    waiting = [top]
    while waiting:
        with suppress(FileNotFoundError):
            if (path := waiting.pop()) in scratch or path in mounts:
                continue
            info = os.lstat(path)
            if not stat.S_ISDIR(info.st_mode):
                yield path, info
            elif ".git" not in (names := os.listdir(path)) or not git_files.is_checkout(path):
                waiting += (join(path, name) for name in names)


def _has_duplicate(path: str, checkout: str, other_checkout: str) -> bool:
    if not other_checkout:
        return False
    copy = rebased(path, checkout, other_checkout)
    with suppress(OSError):
        # One that is reached through a link may lead back here, or into something that goes too.
        return os.path.realpath(copy) == copy and filecmp.cmp(path, copy, shallow=False)
    return False
