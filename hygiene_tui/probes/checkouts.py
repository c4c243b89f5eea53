"""The state of one checkout, worktree or bare repository."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from hygiene_tui.core.errors import cause
from hygiene_tui.core.git_state import GitState
from hygiene_tui.core.paths import PathSet, join, relative, within
from hygiene_tui.probes import git_files
from hygiene_tui.probes.git_command import Git, GitError

_STATUS = ("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--show-stash", "--no-renames")
_SAVED = ("--not", "--branches", "--tags", "--remotes")


@dataclass(frozen=True, slots=True)
class Checkout:
    state: GitState
    tracked: PathSet = field(default_factory=PathSet)  # relative names

    def asked_about(self, paths: Iterable[str]) -> GitState:
        top = self.state.path
        found = (path for path in paths if within(path, top) and self.tracked.below(relative(path, top)))
        return replace(self.state, tracked=frozenset(found))


def read_checkout(
    path: str, scratch: PathSet | None = None, trash: Collection[str] = (), glance: bool = False
) -> Checkout:
    """`trash` is half-deleted, so it is no untracked work. A glance only finds where it is registered."""
    own, common = git_files.git_dirs(path)
    linked = own != common
    known = GitState(path, linked=linked, common_dir=common, branch=git_files.branch_in(own))
    if not linked:
        known = replace(known, worktrees=tuple(git_files.registered_worktrees(common)))
    if glance:
        return Checkout(replace(known, error="its state was not read"))
    try:
        git = Git(path)
        if own == path:
            if git.config.get("core.bare") == "false":
                raise GitError("it is the git folder of a checkout elsewhere")
            return Checkout(replace(known, unpushed=_unpushed(git, common, "--all")))
        elsewhere = "core.worktree" in git.config or ":" in path  # a colon defeats the ceiling
        if elsewhere and git.run("rev-parse", "--show-toplevel") != f"{path}\n":
            raise GitError("its git configuration points at another folder; check `core.worktree`")
        state, tracked = _with_index(git, _with_status(git, known, scratch or PathSet(), trash))
        state = replace(state, operation=git_files.operation(own))
        if not linked:
            unpushed = sum(_unpushed(Git(each), each, "--all") for each in git_files.idle_submodules(own))
            unpushed += _unpushed(git, common, "--all")
            left_behind = _left_behind(git, git_files.reflog(own)[1])
            return Checkout(replace(state, unpushed=unpushed, left_behind=left_behind), tracked)
        if git_files.pointer(f"{own}/gitdir") != join(path, ".git"):
            raise GitError("a moved or copied worktree; `git worktree repair` registers it here")
        return Checkout(_with_commits(git, state, own), tracked)
    except GitError as error:
        return Checkout(replace(known, error=str(error)))
    except (OSError, ValueError, IndexError) as error:
        return Checkout(replace(known, error=f"its git state cannot be read: {cause(error)}"))


def _with_status(git: Git, state: GitState, scratch: PathSet, trash: Collection[str]) -> GitState:
    # A submodule has its own configuration, which we have not disarmed; the walk finds it as a checkout.
    options = ["-unormal", "--ignore-submodules=dirty", *(["--ignored=matching"] if state.linked else [])]
    entries = git.run(*_STATUS, *options).split("\0")
    headers = dict(entry[2:].split(" ", 1) for entry in entries if entry.startswith("# "))
    changed = [entry[2:4] for entry in entries if entry.startswith(("1 ", "2 ", "u "))]
    ignored = (join(state.path, entry[2:].rstrip("/")) for entry in entries if entry.startswith("! "))
    return replace(
        state,
        branch=None if headers["branch.head"] == "(detached)" else headers["branch.head"],
        commit="" if headers["branch.oid"] == "(initial)" else headers["branch.oid"],
        stashes=int(headers.get("stash", 0)),
        staged=sum(code[0] != "." for code in changed),
        modified=sum(code[1] != "." for code in changed),
        untracked=sum(
            entry.startswith("? ") and join(state.path, entry[2:-1]) not in trash for entry in entries
        ),
        ignored=tuple(
            path
            for path in ignored
            if git_files.holds_anything_unique(path, state.path, state.repository, scratch)
        ),
    )


def _with_index(git: Git, state: GitState) -> tuple[GitState, PathSet]:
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
    return replace(
        state,
        hidden=tuple(hidden),
        submodules=tuple(submodules),
        filtered=_first_filtered(git, names, state.common_dir),
    ), PathSet(names)


def _with_commits(git: Git, state: GitState, git_dir: str) -> GitState:
    last_moved, left = git_files.reflog(git_dir)
    tips = [state.commit] if state.commit and state.branch is None else []
    if git_files.has_own_refs(git_dir):
        own_refs = ("refs/worktree", "refs/bisect", "refs/rewritten")
        tips += git.run("for-each-ref", "--format=%(objectname)", *own_refs).split()
    return replace(
        state,
        lock=git_files.lock_reason(git_dir),
        last_moved=last_moved,
        unpushed=_unpushed(git, state.common_dir, state.commit) if state.commit else 0,
        only_here=git.count(*tips, *_SAVED) if tips else 0,
        left_behind=_left_behind(git, left),
    )


def _left_behind(git: Git, left: list[str]) -> int:
    return git.count("--ignore-missing", *left, *_SAVED) if left else 0


def _unpushed(git: Git, common_dir: str, tip: str) -> int:
    urls = {
        key[7:-4]: url
        for key, url in git.config.items()
        if key.startswith("remote.") and key.endswith(".url")
    }
    paths = {name: git_files.local_path(url, common_dir.removesuffix("/.git")) for name, url in urls.items()}
    lost = [name for name, path in paths.items() if path and not git_files.is_second_copy(path, common_dir)]
    return git.count(tip, "--not", *(f"--exclude={name}/*" for name in lost), "--remotes")


def _first_filtered(git: Git, names: list[str], git_dir: str) -> str:
    """A clean filter can leave part of a file out of every commit, and git calls that file unchanged."""
    has_rules = any(name.endswith(".gitattributes") for name in names) or os.path.exists(
        f"{git_dir}/info/attributes"
    )
    filters = {key.rpartition(".")[0][7:] for key in git.config if key.startswith("filter.")}
    if not filters or not (has_rules or "core.attributesfile" in git.config):
        return ""
    for each in sorted(filters):
        for entry in git.run("ls-files", "-z", "--stage", "--", f":(attr:filter={each})").split("\0")[:-1]:
            details, _, name = entry.partition("\t")
            if git_files.differs_from_blob(join(git.folder, name), details.split()[1]):
                return name
    return ""
