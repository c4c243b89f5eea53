"""From surveys to causes: what grew, and the few branches that explain it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from hygiene_tui.core.facts.space import Sample
from hygiene_tui.core.facts.usage import BranchKind, DiskBranch, DiskFinding, Survey, children_of
from hygiene_tui.core.units import DAY, HOUR, MB

LATELY = 2 * DAY
_MOST = 20  # findings inside the roots, and as many outside
_LEAST_SIZE, _LEAST_ENTRIES = MB, 50
_FEW, _MOST_OF_IT = 3, 0.8  # a branch gives way to its children if this few hold this much of it

Weight = Callable[[DiskBranch], float]


def with_growth(survey: Survey, before: Survey | None) -> Survey:
    """Return the survey with each branch's earlier sizes, as far as `before` knows them."""
    if before is None or before.time >= survey.time:
        return survey
    old = {branch.path: branch for branch in before.branches}
    gained: dict[str, int | None] = {"": None}  # since `before`; None where that is unknown
    branches = []
    for branch in survey.branches:
        was, around = old.get(branch.path), gained[branch.parent]
        sizes = was.earlier if was else ()
        if was:
            gain = branch.size - was.size if was.complete else None
        else:
            # It is new, or it was too small to be named.
            gain = None if around is None else min(branch.size, max(branch.fresh, around))
        gained[branch.path] = gain
        if gain is not None:
            sizes = _recent_low_points(sizes, (before.time, branch.size - gain), survey.time)
        branches.append(replace(branch, earlier=sizes))
    return replace(survey, branches=tuple(branches))


def _recent_low_points(sizes: Sequence[Sample], latest: Sample, now: float) -> tuple[Sample, ...]:
    """Return a few samples, of which the first is the smallest size seen lately."""
    kept = [each for each in sizes if now - each[0] <= LATELY and each[1] < latest[1]]
    return tuple(kept) if kept and latest[0] - kept[-1][0] < 6 * HOUR else (*kept, latest)


def with_roots(survey: Survey, is_in_root: Callable[[DiskBranch], bool]) -> Survey:
    """Return the survey as if it had been made with other roots, as nearly as its branches can tell."""
    inside = {"": False}
    for branch in survey.branches:
        inside[branch.path] = inside[branch.parent] or is_in_root(branch)
    if all(inside[branch.path] == branch.is_in_root for branch in survey.branches):
        return survey
    was, now = Counter[str](), Counter[str]()  # the bytes in roots of each branch's children
    branches = []
    for branch in reversed(survey.branches):
        unnamed = 0 if branch.is_in_root else branch.in_roots - was[branch.path]
        in_roots = branch.size if inside[branch.path] else now[branch.path] + unnamed
        was[branch.parent] += branch.in_roots
        now[branch.parent] += in_roots
        branches.append(replace(branch, in_roots=in_roots, is_in_root=inside[branch.path]))
    return replace(survey, branches=tuple(reversed(branches)))


def growth_weight(branch: DiskBranch) -> float:
    """Return the branch's rank as a cause: growth counts most, then recent writes, and size least."""
    return branch.grown + branch.fresh / 10 + branch.size / 1000


def findings(survey: Survey, by_entries: bool = False) -> tuple[DiskFinding, ...]:
    """Return the branches that explain the disk, the likeliest cause first. None holds another."""
    weight: Weight = (lambda branch: branch.entries) if by_entries else growth_weight
    children = children_of(survey.branches)
    notable = (
        branch
        for branch in _explaining(children, weight)
        if (branch.entries >= _LEAST_ENTRIES if by_entries else branch.size >= _LEAST_SIZE)
    )
    ranked = sorted(notable, key=lambda branch: (-weight(branch), branch.path))
    kept = {
        branch.path
        for inside in (True, False)
        for branch in [each for each in ranked if each.is_in_root is inside][:_MOST]
    }
    return tuple(DiskFinding(survey.mount, branch, survey.time) for branch in ranked if branch.path in kept)


def _explaining(children: Mapping[str, Sequence[DiskBranch]], weight: Weight) -> Iterator[DiskBranch]:
    stack = list(children.get("", ()))
    while stack:
        branch = stack.pop()
        below = children.get(branch.path, ())
        if _is_explained_by_children(branch, below, weight):
            stack += below
        elif branch.is_in_root or 2 * branch.in_roots <= branch.size:
            yield branch


def _is_explained_by_children(branch: DiskBranch, below: Sequence[DiskBranch], weight: Weight) -> bool:
    """Whether its children should be listed as causes in its place."""
    if not below:
        return False
    if not branch.parent or (branch.in_roots and not branch.is_in_root):
        return True
    heaviest, whole = sorted(below, key=weight, reverse=True)[:_FEW], weight(branch)
    if weight(heaviest[0]) >= _MOST_OF_IT * whole:
        return True
    if any(each.is_group and 4 * weight(each) >= whole for each in heaviest):
        return True
    only_files = all(each.kind is BranchKind.FILE for each in heaviest)
    return not only_files and sum(map(weight, heaviest)) >= _MOST_OF_IT * whole
