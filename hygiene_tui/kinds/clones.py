"""The `clones` kind: whole clones that a remote brings back, and that nobody works in.

A clone is *spare* if it lies in a throwaway place, or if another clone of the same remote is the one in use.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.walk import PathRole
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import PathSet, inner, join, parent, relative, within
from hygiene_tui.core.policy import git_objections
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.rules import locations
from hygiene_tui.core.steps import RemoveTree, Step
from hygiene_tui.core.units import DAY
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.system.git import clone_files, remotes
from hygiene_tui.system.git.checkouts import read_checkout, with_ignored_measured
from hygiene_tui.system.git.git_command import GitError

KIND = "clones"
_HEAD_START = 7 * DAY  # of a checkout that somebody worked in, over one that was only cloned or pulled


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


class Clones(Kind[tuple[SpareClone, ...]]):
    name = KIND

    def read(self, request: ReadRequest) -> tuple[SpareClone, ...]:
        # A clone in an agent's home may be a program that the agent runs.
        if not request.walked.git or request.walked.scan_unit.root.behaviour.is_agent_home:
            return ()
        return tuple(find_spares(request))

    def judge(
        self, unit: IndexedUnit, own: tuple[SpareClone, ...] | None, earlier: Sequence[Item]
    ) -> Iterable[Item]:
        return judge_clones(unit, own or (), earlier)

    def steps(self, item: Item) -> Sequence[Step]:
        return [RemoveTree.of(item)]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        fields = dict(item.fields)
        return [
            ("Remote", fields["remote"]),
            ("Branch", f"{fields['branch'] or 'detached'} at {fields['commit'][:10]}"),
            ("Copy of", fields["twin"]),
        ]


def holds_work(git: GitState) -> bool:
    """Whether the repository has, or may have, changes, commits, stashes or worktrees of its own."""
    if git.commits.unpushed or git.store.stashes or git.store.worktrees:
        return True
    return any(git_objections.of_unsaved_work(git))


# Reading: which clones are spare


def find_spares(request: ReadRequest) -> Iterator[SpareClone]:
    """Yield the unit's spare clones. One that cannot be read is not spare."""
    walked = request.walked
    paths = [part.path for part in walked.tree.parts if part.role is PathRole.CHECKOUT]
    repositories = PathSet(paths)
    for path in paths:
        git = walked.git.get(path)
        is_wanted = repositories.is_outermost(path) and request.only in (None, path)
        if git and is_wanted and _is_clean_clone(git):
            with suppress(GitError, OSError):
                spare = _as_spare(git, request, [*request.checkouts, *paths])
                if spare and not spare.git.error:
                    yield spare


def _is_clean_clone(git: GitState) -> bool:
    is_whole = git.common_dir == join(git.path, ".git") and not locations.is_in_program(git.path)
    return is_whole and bool(git.store.remote_url and git.commit) and not holds_work(git)


def _as_spare(git: GitState, request: ReadRequest, checkouts: list[str]) -> SpareClone | None:
    """Return the clean clone as a spare one, or None if it has to stay."""
    path, ranking = git.path, _CheckoutRanking(request)
    project = remotes.project_of(git.store.remote_url, path)
    # The checkout on this machine that it was cloned from, if any.
    source = parent(project) if project.startswith("/") and project.endswith("/.git") else ""
    others = [other for other in dict.fromkeys([*checkouts, source]) if other and not within(other, path)]
    duplicates = [
        other
        for other in others
        if other == source or clone_files.projects(other)[:1] == (project,)
        if ranking.is_lasting(other)
    ]
    if ranking.is_throwaway(path):
        in_use = max(duplicates, key=ranking.rank, default="")
    else:
        in_use = _duplicate_in_use(path, duplicates, ranking) if ranking.is_lasting(path) else ""
        if not in_use:
            return None
    # A clone and the folder that is its remote never go together. The remote stays if it knows of the clone.
    if any(git.common_dir in clone_files.projects(other) for other in others):
        return None
    source_may_go = source and ranking.is_throwaway(source) and clone_files.projects(source)
    if source_may_go and path not in request.checkouts:
        return None
    return SpareClone(
        path=path,
        duplicate_of=in_use,
        last_used=clone_files.last_move(path),
        git=with_ignored_measured(git, in_use, request.mounts.by_path, listed=bool(request.only)),
        hooks=clone_files.own_hooks(path),
        settings=clone_files.own_settings(path),
        foreign_files=clone_files.foreign_files(path),
        is_throwaway=ranking.is_throwaway(path),
    )


def _duplicate_in_use(path: str, duplicates: list[str], ranking: "_CheckoutRanking") -> str:
    """Return the duplicate that stays in place of `path`, or nothing. The first in rank always stays."""
    if not duplicates:
        return ""
    first, own_rank = max(duplicates, key=ranking.rank), ranking.rank(path)
    if ranking.rank(first) > own_rank:
        return first
    is_current_folder, last_used, _ = own_rank
    if is_current_folder:
        return ""
    # One with work in it is never offered, so it may stand in for a clone that is only a little newer.
    for duplicate in duplicates:
        if clone_files.last_use(duplicate) + _HEAD_START > last_used:
            state = read_checkout(duplicate).state
            if not state.error and holds_work(state):
                return duplicate
    return ""


class _CheckoutRanking:
    """Tells from their places and times which checkouts are meant to last, and which is the one in use."""

    def __init__(self, request: ReadRequest) -> None:
        places = request.places
        self._home, self._cwd = os.path.realpath(places.home), places.cwd
        declared = (
            root.path for root in request.config.roots if root.behaviour.is_throwaway and not root.is_partial
        )
        folders = map(os.path.realpath, (places.temp, "/tmp", *declared))
        # A folder that holds the home folder holds a person's projects too.
        self._throwaway = PathSet(folder for folder in folders if not within(self._home, folder))

    def is_throwaway(self, path: str) -> bool:
        """Whether it lies below a temp folder, a scratch folder or a declared `tasks` root."""
        named_so = any(map(locations.is_throwaway, self._names_in_home(parent(path))))
        return named_so or bool(self._throwaway.above(parent(path)))

    def is_lasting(self, path: str) -> bool:
        """Whether it is a main checkout among a person's projects. Programs keep theirs in dot folders."""
        hidden = any(name.startswith(".") for name in self._names_in_home(path))
        is_main = os.path.isfile(f"{path}/.git/HEAD") and not within(self._home, path)
        return is_main and not (hidden or locations.is_in_program(path) or self.is_throwaway(path))

    def rank(self, path: str) -> tuple[bool, float, tuple[int, str]]:
        """Return a key by which the checkout in use is the greatest. No two are equal."""
        used = clone_files.last_use(path) + (_HEAD_START if clone_files.was_worked_in(path) else 0)
        return within(self._cwd, path), used, (-len(path), path)

    def _names_in_home(self, path: str) -> list[str]:
        below = within(path, self._home) and path != self._home
        return relative(path, self._home).lower().split("/") if below else []


# Judging: their items and objections


def judge_clones(unit: IndexedUnit, spares: Iterable[SpareClone], earlier: Sequence[Item]) -> Iterator[Item]:
    """Yield an item for each spare clone that no other kind offers and that holds no work."""
    offered = {item.path for item in earlier}
    for spare in spares:
        folder = unit.checkouts.get(spare.path)  # a recheck sees only the parts near its item
        if not folder or spare.path in offered or unit.is_accounted_for(spare.path):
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
            item_type=ItemType.FOLDER,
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
    yield from unit.git_checkout_objections(folder)
    yield from unit.other_checkout_objections(folder)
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
    yield from unit.inner_scratch_objections(folder)


def _way_back(git: GitState) -> str:
    clone = ("git", "clone", "--", git.store.remote_url, git.path)
    on_branch = ("-B", git.branch) if git.branch else ()
    switch = ("git", "-C", git.path, "checkout", *on_branch, git.commit)
    return f"{words.command(clone)} && {words.command(switch)}"
