"""Clones as a kind. One is spare by where it lies, or because a twin is the one in use."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from hygiene_tui.core.config.values import RootKind
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.walk import PathRole
from hygiene_tui.core.item import Item
from hygiene_tui.core.paths import PathSet, join, parent, relative, within
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.rules import locations
from hygiene_tui.core.steps import RemoveTree, Step
from hygiene_tui.core.units import DAY
from hygiene_tui.kinds.clones import policy
from hygiene_tui.kinds.clones.policy import SpareClone, holds_work
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.system.git import clone_files, remote_urls
from hygiene_tui.system.git.checkouts import read_checkout
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.git.ignored import with_ignored_measured

_HEAD_START = 7 * DAY  # of a checkout that somebody worked in, over one that was only cloned or pulled


class Clones(Kind[tuple[policy.SpareClone, ...]]):
    name = policy.KIND

    def read(self, request: ReadRequest) -> tuple[policy.SpareClone, ...]:
        # A clone in an agent's home may be a program that the agent runs.
        if not request.walked.git or request.walked.scan_unit.root.kind is RootKind.TOOL:
            return ()

        return tuple(find_spares(request))

    def judge(
        self, unit: IndexedUnit, own: tuple[policy.SpareClone, ...] | None, earlier: Sequence[Item]
    ) -> Iterable[Item]:
        return policy.judge_clones(unit, own or (), earlier)

    def steps(self, item: Item) -> Sequence[Step]:
        return [RemoveTree.of(item)]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        fields = dict(item.fields)
        return [
            ("Remote", fields["remote"]),
            ("Branch", f"{fields['branch'] or 'detached'} at {fields['commit'][:10]}"),
            ("Twin", fields["twin"]),
        ]


def find_spares(request: ReadRequest) -> Iterator[SpareClone]:
    """Yield the unit's spare clones. One that cannot be read is not spare."""
    walked = request.walked
    paths = [part.path for part in walked.tree.parts if part.role is PathRole.CHECKOUT]
    repositories = PathSet(paths)
    for path in paths:
        git = walked.git.get(path)
        wanted = git and repositories.is_outermost(path) and request.only in (None, path)
        if git and wanted and _is_clean_clone(git):
            with suppress(GitError, OSError):
                if (spare := _as_spare(git, request, [*request.checkouts, *paths])) and not spare.git.error:
                    yield spare


def _is_clean_clone(git: GitState) -> bool:
    is_whole = git.common_dir == join(git.path, ".git") and not locations.is_in_program(git.path)
    return is_whole and bool(git.remote_url and git.commit) and not holds_work(git)


def _as_spare(git: GitState, request: ReadRequest, known: list[str]) -> SpareClone | None:
    path, place = git.path, _CheckoutPlaces(request)
    project = remote_urls.project_of(git.remote_url, path)
    source = parent(project) if project.startswith("/") and project.endswith("/.git") else ""
    others = [each for each in dict.fromkeys([*known, source]) if each and not within(each, path)]
    twins = [each for each in others if each == source or clone_files.projects(each)[:1] == (project,)]
    lasting = [twin for twin in twins if place.is_lasting(twin)]
    if place.is_throwaway(path):
        twin = max(lasting, key=place.rank, default="")
    elif not (place.is_lasting(path) and (twin := _twin_in_use(path, lasting, place))):
        return None
    # A clone and the folder that is its remote never go together. The remote stays if it can know.
    if any(git.common_dir in clone_files.projects(each) for each in others):
        return None
    if (
        source
        and path not in request.checkouts
        and place.is_throwaway(source)
        and clone_files.projects(source)
    ):
        return None
    return SpareClone(
        path=path,
        twin=twin,
        last_used=clone_files.last_move(path),
        git=with_ignored_measured(git, twin, request.mounts.by_path, listed=bool(request.only)),
        hooks=clone_files.own_hooks(path),
        settings=clone_files.own_settings(path),
        strangers=clone_files.strangers_in_store(path),
        is_throwaway=place.is_throwaway(path),
    )


def _twin_in_use(path: str, twins: list[str], place: "_CheckoutPlaces") -> str:
    """Return the twin that stays in place of `path`, or nothing. The one that ranks first always stays."""
    if not twins:
        return ""
    first, own = max(twins, key=place.rank), place.rank(path)
    if place.rank(first) > own:
        return first
    # A twin with work in it is never offered, so it may stand in for a clone that is only a little newer.
    here, used, _ = own
    recent = (twin for twin in twins if not here and clone_files.last_use(twin) + _HEAD_START > used)
    states = (read_checkout(each).state for each in recent)
    return next((state.path for state in states if not state.error and holds_work(state)), "")


class _CheckoutPlaces:
    """What the place of a checkout says about it."""

    def __init__(self, request: ReadRequest) -> None:
        places = request.places
        self._home, self._cwd = os.path.realpath(places.home), places.cwd
        declared = (
            root.path
            for root in request.config.roots
            if root.kind in (RootKind.TASKS, RootKind.TEMP) and not root.is_partial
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
