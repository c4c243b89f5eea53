"""The state of one checkout, worktree or bare repository."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.git import MOST_DIRTY_FILES, GitState, MergeStatus
from hygiene_tui.core.paths import PathSet, join, relative, within
from hygiene_tui.system.git import git_files, git_filters, git_history, remote_urls, stamps
from hygiene_tui.system.git.runner import NO_REPOSITORY, GitError
from hygiene_tui.system.git.strict_git import StrictGit

# A submodule has its own configuration, which we have not disarmed; the walk finds it as a checkout.
_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("-unormal", "--ignore-submodules=dirty"),
)


@dataclass(frozen=True, slots=True)
class Checkout:
    state: GitState
    tracked: PathSet = field(default_factory=PathSet)  # relative names
    sources: tuple[str, ...] = ()  # see `stamps.sources_of`

    def asked_about(self, paths: Iterable[str]) -> GitState:
        top = self.state.path
        found = (path for path in paths if within(path, top) and self.tracked.below(relative(path, top)))
        return replace(_unless_never_checked_out(self.state), tracked=frozenset(found))


def _unless_never_checked_out(git: GitState) -> GitState:
    """To git, a clone made with `--no-checkout` has every file staged for deletion. That is nobody's work."""
    with suppress(OSError):
        if (
            git.staged
            and not git.linked
            and not os.path.lexists(f"{git.common_dir}/index")
            and os.listdir(git.path) == [".git"]
        ):
            return replace(git, staged=0)
    return git


def read_checkout(
    path: str,
    scratch: PathSet | None = None,
    trash: Collection[str] = (),
    glance: bool = False,
    *,
    ignored: bool = False,
    proven: Collection[str] = (),
    answers: dict[object, object] | None = None,
) -> Checkout:
    """Return its state; a failure is in `state.error`.

    Neither `trash`, which is half-deleted, nor the `proven` environments are untracked work. A glance only
    finds where it is registered and what it borrows. Ignored files are listed for a linked worktree, and
    with `ignored` for any checkout.
    """
    own, common = git_files.git_dirs(path)
    known = GitState(path, linked=own != common, common_dir=common, borrows_from=git_files.alternates(common))
    if not known.linked:
        known = replace(known, worktrees=tuple(git_files.registered_worktrees(common)))
    error = "its state was not read"
    try:
        if known.linked and not glance and not os.path.lexists(own):
            raise GitError(NO_REPOSITORY)
        if not glance:
            git = StrictGit(path, answers)
            found = _read(git, known, scratch or PathSet(), trash, proven, ignored or known.linked)
            return found if answers is None else replace(found, sources=stamps.sources_of(git))
    except GitError as failure:
        error = str(failure)
    except (OSError, ValueError, IndexError) as failure:
        error = f"its git state cannot be read: {cause(failure)}"
    return Checkout(replace(known, branch=git_files.branch_in(own), error=error))


def _read(
    git: StrictGit,
    state: GitState,
    scratch: PathSet,
    trash: Collection[str],
    proven: Collection[str],
    ignored: bool,
) -> Checkout:
    path = state.path
    state = replace(state, remote_url=remote_urls.main_url(git.config, state.repository))
    if git.own_dir == path:
        if git.config.get("core.bare") == "false":
            raise GitError("it is the git folder of a checkout elsewhere")
        return Checkout(git_history.of_repository(git, replace(state, branch=git_files.branch_in(path))))
    elsewhere = "core.worktree" in git.config or ":" in path  # a colon defeats the ceiling
    if elsewhere and git.run("rev-parse", "--show-toplevel") != f"{path}\n":
        raise GitError("its git configuration points at another folder; check `core.worktree`")
    state, tracked = _with_index(git, _with_status(git, state, trash, proven, ignored))
    state = _apart_from_scratch(state, scratch, tracked)
    if not state.linked:
        return Checkout(_with_idle_submodules(git, git_history.of_repository(git, state)), tracked)
    if git_files.pointer(f"{git.own_dir}/gitdir") != join(path, ".git"):
        raise GitError("a moved or copied worktree; `git worktree repair` registers it here")
    return Checkout(git_history.of_worktree(git, state), tracked)


def _with_status(
    git: StrictGit, state: GitState, trash: Collection[str], proven: Collection[str], ignored: bool
) -> GitState:
    entries = git.run(*_STATUS, *(["--ignored=matching"] if ignored else [])).split("\0")
    headers = dict(entry[2:].split(" ", 1) for entry in entries if entry.startswith("# "))
    # With renames off, an entry is an ordinary change or a conflict. Its path comes last.
    changed = {
        entry.split(" ", 8 if entry[0] == "1" else 10)[-1]: entry[2:4]
        for entry in entries
        if entry.startswith(("1 ", "u "))
    }

    def marked(sign: str) -> list[str]:
        return [join(state.path, entry[2:].rstrip("/")) for entry in entries if entry.startswith(sign)]

    # Git refuses to remove a worktree with any untracked file, even litter.
    untracked = [
        relative(path, state.path)
        for path in marked("? ")
        if path not in trash and path not in proven
        if state.linked or not _is_nobodys_work(git, state, path)
    ]
    environments = {path: os.lstat(path) for path in marked("? ") if path in proven}
    return replace(
        state,
        branch=None if headers["branch.head"] == "(detached)" else headers["branch.head"],
        commit="" if headers["branch.oid"] == "(initial)" else headers["branch.oid"],
        staged=sum(code[0] != "." for code in changed.values()),
        modified=sum(code[1] != "." for code in changed.values()),
        untracked=len(untracked),
        environments=tuple((path, (info.st_dev, info.st_ino)) for path, info in environments.items()),
        dirty_files=(*changed, *untracked)[:MOST_DIRTY_FILES],
        all_ignored=(*marked("! "), *filter(git_files.is_litter, marked("? ") if ignored else ())),
    )


def _is_nobodys_work(git: StrictGit, state: GitState, untracked: str) -> bool:
    """Whether it is litter, or holds only litter and this repository's worktrees, which are judged apart."""
    if not any(within(worktree, untracked) for worktree in state.worktrees):
        return git_files.is_litter(untracked)
    folder = f":(literal){relative(untracked, state.path)}"
    names = git.run("ls-files", "-z", "--others", "--exclude-standard", "--", folder).split("\0")[:-1]
    return all(
        git_files.is_litter(path)
        or (path in state.worktrees and git_files.git_dirs(path)[1] == state.common_dir)
        for path in (join(state.path, name.rstrip("/")) for name in names)
    )


def _apart_from_scratch(state: GitState, scratch: PathSet, tracked: PathSet) -> GitState:
    """Return the state without what is ignored in scratch. A folder with tracked files is no scratch."""
    inside = (path for path in scratch.below(state.path) if path != state.path)
    own = PathSet(path for path in inside if not tracked.below(relative(path, state.path)))
    rest = tuple(path for path in state.all_ignored if not own.above(path))
    return replace(state, all_ignored=rest, ignored=rest, scratch=tuple(own.below(state.path)))


def _with_idle_submodules(git: StrictGit, state: GitState) -> GitState:
    for folder in git_files.idle_submodules(git.own_dir):
        idle = git_history.of_repository(StrictGit(folder), GitState(folder))
        state = replace(
            state,
            standing=MergeStatus.UNPUSHED if idle.unpushed else state.standing,
            stashes=state.stashes + idle.stashes,
            unpushed=state.unpushed + idle.unpushed,
            unpushed_tags=state.unpushed_tags + idle.unpushed_tags,
            left_behind=state.left_behind + idle.left_behind,
            lfs_unpushed=state.lfs_unpushed + idle.lfs_unpushed,
        )
    return state


def _with_index(git: StrictGit, state: GitState) -> tuple[GitState, PathSet]:
    names, hidden, submodules = [], [], []
    for entry in git.run("ls-files", "-z", "-v", "--stage").split("\0")[:-1]:
        details, _, name = entry.partition("\t")
        names.append(name)
        if details.startswith("160000", 2):
            submodules.append(name)
            folder = join(state.path, name)
            if os.path.isdir(folder) and os.listdir(folder) and not git_files.is_checkout(folder):
                hidden.append(name)
            continue
        unwatched = details[0] == "S" or details[0].islower()  # skip-worktree, assume-unchanged
        if unwatched and git_files.differs_from_blob(join(state.path, name), details.split()[2]):
            hidden.append(name)
    dirty_files = (*state.dirty_files, *hidden)[:MOST_DIRTY_FILES]
    state = replace(state, hidden=tuple(hidden), dirty_files=dirty_files, submodules=tuple(submodules))
    return git_filters.with_filters(git, state, names), PathSet(names)
