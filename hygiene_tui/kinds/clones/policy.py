"""The verdicts for redundant clones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import inner, within
from hygiene_tui.core.policy import git_objections
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit

KIND = "clones"


@dataclass(frozen=True, slots=True, kw_only=True)
class SpareClone:
    """A clone with no work in it, that lies in a throwaway place or duplicates one that is in use."""

    path: str
    duplicate_of: str  # the checkout of the same remote that is in use, if there is one
    last_used: float
    git: GitState  # with its ignored files compared with those of `duplicate_of`
    hooks: tuple[str, ...]
    settings: tuple[str, ...]  # the keys that a new clone would not have
    foreign_files: tuple[str, ...]  # the names in `.git` that git does not make
    is_throwaway: bool  # by its place


def holds_work(git: GitState) -> bool:
    """Whether the repository has, or may have, changes, commits, stashes or worktrees of its own."""
    if git.commits.unpushed or git.store.stashes or git.store.worktrees:
        return True
    return any(git_objections.of_unsaved_work(git))


def judge_clones(unit: IndexedUnit, spares: Iterable[SpareClone], earlier: Sequence[Item]) -> Iterator[Item]:
    """Yield an item for each spare clone that no other kind offers and that holds no work."""
    offered = {item.path for item in earlier}
    for spare in spares:
        folder = unit.checkouts.get(spare.path)  # a recheck sees only the parts near its item
        if not folder or spare.path in offered or unit.is_spoken_for(spare.path):
            continue
        inside = [unit.git[path] for path in unit.repositories.below(spare.path)]
        if unit.is_in_scratch(spare.path) or any(map(holds_work, inside)):
            continue
        git = unit.git[spare.path]
        what = (
            f"a second clone of {spare.duplicate_of}" if spare.duplicate_of else "a clone in a scratch folder"
        )
        item = unit.item(
            kind=KIND,
            shape=Shape.FOLDER,
            rule="clone",
            target=folder,
            task=folder,
            objections=_objections(unit, spare),
            newest=max(unit.last_activity(folder), spare.last_used),
            limit=unit.limit,
            not_owned=review(Code.NOT_OWNED, f"{what}, clean and pushed; it goes only if you mark it"),
            way_back=_way_back(git),
            # No index of references is complete, and anything may name a folder among a person's projects.
            loss=Loss.CHECKOUT if spare.is_throwaway else None,
        )
        fields = {"remote": git.store.remote_url, "branch": git.branch or "", "commit": git.commit}
        fields["twin"] = spare.duplicate_of  # the key is released in JSON
        yield replace(with_proof(unit, item, folder, spare.git), fields=tuple(fields.items()))


def _objections(unit: IndexedUnit, spare: SpareClone) -> Iterator[Objection]:
    top, folder = spare.path, unit.checkouts[spare.path]
    yield from unit.of_checkout_around(folder)
    yield from unit.of_other_checkout_around(folder)
    for path in unit.repositories.below(top):
        git = unit.git[path]
        yield from git_objections.of_inner_repository(git, top, in_scratch=False)
        # A submodule's store is in the clone's own, and a build tool fetches its clones again.
        comes_back = within(git.common_dir, f"{top}/.git") or unit.is_in_scratch(path)
        if git.linked or not comes_back:
            yield keep(Code.HOLDS_REPOSITORY, f"holds another repository ({inner(path, top)})")
    if spare.hooks:
        yield review(Code.OWN_HOOKS, f"its git hooks would be lost: {words.some(spare.hooks)}", *spare.hooks)
    if spare.settings:
        text = f"its git settings would be lost: {words.some(spare.settings)}"
        yield review(Code.OWN_SETTINGS, text, *spare.settings)
    if spare.foreign_files:
        text = f"its .git holds {words.some(spare.foreign_files)}, which a new clone would lack"
        yield review(Code.UNEXPLAINED, text, *spare.foreign_files)
    yield from unit.of_scratch_inside(folder)


def _way_back(git: GitState) -> str:
    clone = ("git", "clone", "--", git.store.remote_url, git.path)
    on_branch = ("-B", git.branch) if git.branch else ()
    switch = ("git", "-C", git.path, "checkout", *on_branch, git.commit)
    return f"{words.command(clone)} && {words.command(switch)}"
