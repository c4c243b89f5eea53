"""The `clones` kind: whole clones that a remote brings back, and that nobody works in.

A clone is *spare* if it lies in a throwaway place, or if another clone of the same remote is the one in use.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.walk import PathRole
from hygiene_tui.core.item import Item
from hygiene_tui.core.paths import PathSet, join, parent, relative, within
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.rules import locations
from hygiene_tui.core.steps import RemoveTree, Step
from hygiene_tui.core.units import DAY
from hygiene_tui.kinds.clones.policy import KIND, SpareClone, holds_work, judge_clones
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.system.git import clone_files, remote_urls
from hygiene_tui.system.git.checkouts import read_checkout
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.git.ignored import with_ignored_measured

_HEAD_START = 7 * DAY  # of a checkout that somebody worked in, over one that was only cloned or pulled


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
    project = remote_urls.project_of(git.store.remote_url, path)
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
