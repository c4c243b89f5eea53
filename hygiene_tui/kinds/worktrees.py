"""The `worktrees` kind: linked git worktrees. Git removes them, and their branches stay."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import MOST_DIRTY_FILES, GitState, MergeStatus
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import inner
from hygiene_tui.core.policy import git_objections
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Origin
from hygiene_tui.core.steps import RemoveLock, RemoveTree, RemoveWorktree, Step
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.system.git import git_files

KIND = "worktrees"
_MAIN_CHECKOUT = review(
    Code.NOT_OWNED, "the main checkout of a bare repository, so it goes only if you mark it"
)
_MERGE_STATUSES = {
    MergeStatus.MERGED: "merged: the default branch has its work",
    MergeStatus.UNCHANGED: "unchanged: it has no commit of its own",
    MergeStatus.PUSHED: "pushed: a remote has its commits",
    MergeStatus.UNPUSHED: "unpushed: no remote has all its commits",
    MergeStatus.UNKNOWN: "",
}


def judge_worktrees(unit: IndexedUnit, main_checkouts: Collection[str]) -> Iterator[Item]:
    """Yield an item for each worktree. Among a person's projects, no plan takes the `main_checkouts`."""
    among_projects = unit.root.behaviour.holds_personal_projects
    for path, folder in unit.checkouts.items():
        git = unit.git[path]
        if git.linked and not unit.is_accounted_for(path):
            way_back = _way_back(git)
            is_main = among_projects and path in main_checkouts
            item = unit.item(
                kind=KIND,
                item_type=ItemType.WORKTREE,
                rule="worktree",
                target=folder,
                task=folder,
                objections=_objections(unit, folder),
                newest=unit.last_activity(folder),
                limit=unit.idle_limits.for_worktree(unit.root, bool(git.commits.merged)),
                way_back=way_back,
                loss=_loss(git) if way_back and not is_main else None,
                not_owned=_MAIN_CHECKOUT if is_main else None,
            )
            yield with_proof(unit, item, folder)


def _way_back(git: GitState) -> str | None:
    """Return the command that makes the worktree again, or None if that would not bring all of it back."""
    if git.error or git.dirty or git.commits.only_here or not git.commit:
        return None
    where = (git.path, git.branch) if git.branch else ("--detach", git.path, git.commit)
    return words.command(("git", "-C", git.repository, "worktree", "add", *where))


def _loss(git: GitState) -> Loss:
    if git.commits.merge_status in (MergeStatus.MERGED, MergeStatus.UNCHANGED):
        return Loss.MERGED_WORKTREE
    return Loss.CHECKOUT


def _objections(unit: IndexedUnit, folder: MeasuredPath) -> Iterator[Objection]:
    yield from git_objections.of_worktree(unit.git[folder.path])
    for path in unit.repositories.below(folder.path):
        if path == folder.path:
            continue
        git = unit.git[path]
        is_dependency = unit.is_in_scratch(path) and not git.linked  # cloned by a build tool
        work = list(git_objections.of_inner_repository(git, folder.path, in_scratch=True))
        if work or not is_dependency:
            yield keep(Code.HOLDS_REPOSITORY, f"holds another repository ({inner(path, folder.path)})")
            yield from work
    if folder.path == unit.root.path and unit.root.origin is not Origin.FOUND:
        yield review(Code.IS_ROOT, "it is the root itself")
    yield from unit.inner_scratch_objections(folder)


class Worktrees(Kind[frozenset[str]]):
    name = KIND

    def read(self, request: ReadRequest) -> frozenset[str]:
        """Return the worktrees that a bare repository has in place of a main checkout."""
        return frozenset(
            path
            for path, git in request.walked.git.items()
            if git.linked and git_files.is_bare_default(git.common_dir, git.branch)
        )

    def judge(self, unit: IndexedUnit, own: frozenset[str] | None, earlier: Sequence[Item]) -> Iterable[Item]:
        return judge_worktrees(unit, own or frozenset())

    def steps(self, item: Item) -> Sequence[Step]:
        git = item.worktrees[0]
        # Git is never forced, so what it would refuse as untracked goes first.
        environments = (
            RemoveTree(path, identity, files=1, newest=0) for path, identity in git.folders.environments
        )
        return [*steps_to_unlock(item), *environments, RemoveWorktree(RemoveTree.of(item), git.common_dir)]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        return describe_git(item.worktrees[0])


def steps_to_unlock(item: Item) -> list[Step]:
    """Return the step that removes a worktree's stale lock, if it has one. Git would refuse the worktree."""
    lock = item.worktrees[0].lock
    if lock and lock.stale_file:
        return [RemoveLock(RemoveTree(*lock.stale_file, files=1, newest=0))]
    return []


def describe_git(git: GitState) -> Iterator[tuple[str, str]]:
    """Yield labels and values for a checkout. A value is empty when there is nothing to say."""
    yield "Repo", git.repository
    yield "Branch", git.branch_label + (f" at {git.commit[:10]}" if git.branch and git.commit else "")
    yield "Commits", _MERGE_STATUSES[git.commits.merge_status]
    yield "Changes", "" if git.error else changes(git) or "none"
    more = ", …" if len(git.work.files) == MOST_DIRTY_FILES else ""
    yield "Dirty", ", ".join(git.work.files) + more
    yield "Unpushed", words.count(git.commits.unpushed, "commit") if git.commits.unpushed else ""
