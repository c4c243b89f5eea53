"""Linked worktrees as a kind. Git removes them, and their branches stay."""

from collections.abc import Iterable, Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import MOST_DIRTY_FILES, GitState, Standing
from hygiene_tui.core.item import Item
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.steps import RemoveTree, RemoveWorktree, Step
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.kinds.worktrees import policy
from hygiene_tui.system.git import git_files

_STANDINGS = {
    Standing.MERGED: "merged: the default branch has its work",
    Standing.UNCHANGED: "unchanged: it has no commit of its own",
    Standing.PUSHED: "pushed: a remote has its commits",
    Standing.UNPUSHED: "unpushed: no remote has all its commits",
    Standing.UNKNOWN: "",
}


class Worktrees(Kind[frozenset[str]]):
    name = policy.KIND

    def read(self, request: ReadRequest) -> frozenset[str]:
        """Return the worktrees that a bare repository has in place of a main checkout."""
        return frozenset(
            path
            for path, git in request.walked.git.items()
            if git.linked and git_files.is_bare_default(git.common_dir, git.branch)
        )

    def judge(self, unit: IndexedUnit, own: frozenset[str] | None, earlier: Sequence[Item]) -> Iterable[Item]:
        return policy.judge_worktrees(unit, own or frozenset())

    def steps(self, item: Item) -> Sequence[Step]:
        return [RemoveWorktree(RemoveTree.of(item), item.worktrees[0].common_dir)]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        return describe_git(item.worktrees[0])


def describe_git(git: GitState) -> Iterator[tuple[str, str]]:
    """Yield labels and values for a checkout. A value is empty when there is nothing to say."""
    yield "Repo", git.repository
    yield "Branch", git.branch_label + (f" at {git.commit[:10]}" if git.branch and git.commit else "")
    yield "Standing", _STANDINGS[git.standing]
    yield "Changes", "" if git.error else changes(git) or "none"
    yield "Dirty", ", ".join(git.dirty_files) + (", …" if len(git.dirty_files) == MOST_DIRTY_FILES else "")
    yield "Unpushed", words.count(git.unpushed, "commit") if git.unpushed else ""
