"""Gather the facts about scan units: walk each, then ask git about the checkouts in it."""

import os
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from hygiene_tui.core.facts.git import CachedCheckout, GitState
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.walk import MeasuredPath, PathRole, ScanUnit, Surroundings, Tree, UnitFacts
from hygiene_tui.core.facts.world import OwnRecords
from hygiene_tui.core.paths import PathSet, name_pattern, parent, protect_pattern, within
from hygiene_tui.core.policy import environments
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.sizes import RECENTLY
from hygiene_tui.core.tools.ecosystem import NO_PROOF, Rule
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.core.units import HOUR
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.git_cache import GitCache
from hygiene_tui.system import host
from hygiene_tui.system.classifier import log_place
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.fingerprints import GitFingerprints
from hygiene_tui.system.places import possible_places
from hygiene_tui.system.walk import surroundings
from hygiene_tui.system.walk.request import Inspection, NodeOptions, Protection, Proving, WalkRequest, Wanted
from hygiene_tui.system.walk.trees import walk_tree, walk_trees
from hygiene_tui.system.walk.units import undisturbed_times
from hygiene_tui.system.walk.workers import Scheduler

if TYPE_CHECKING:
    from hygiene_tui.system.git.checkouts import Checkout

# The checkouts in these go with them.
_DISPOSABLE = (PathRole.RUN, PathRole.UNFINISHED_REMOVAL, PathRole.TEST_OUTPUT)


class FactReader:
    """Reads the facts of scan units. It caches the checkouts around them, so it must be short-lived."""

    def __init__(
        self,
        context: Context,
        records: OwnRecords,
        mounts: Mounts,
        only: str | None = None,
        git_cache: GitCache | None = None,
        purge_started: float | None = None,
        units: Sequence[ScanUnit] | None = None,
        excluded: Collection[str] = (),
    ) -> None:
        """A scan gives all its `units`, so that each walk also makes its part of the tree of sizes.

        With a `git_cache`, git is not asked again about a checkout that has not changed.

        A recheck gives the path of its item as `only`. Readers with the same `purge_started` hash a
        file with several links once. The paths in `excluded` are read as if they were not there.
        """
        self._context, self._mounts, self._only, self._excluded = context, mounts, only, frozenset(excluded)
        self._git = _CheckoutReader(records, mounts, git_cache, is_recheck=bool(only))
        self._surroundings = cache(surroundings.read_surroundings)
        self._units = None if units is None else PathSet(unit.path for unit in units)
        self._versions = PathSet(unit.path for unit in units or () if unit.root.holds_versions)
        self._judged_apart = PathSet(unit.path for unit in units or () if not unit.root.behaviour.holds_logs)
        self._roles = {run.scratch: PathRole.RUN for run in records.runs}
        self._roles |= {run.evidence: PathRole.EVIDENCE for run in records.runs}
        self._roles |= {removal.trash: PathRole.UNFINISHED_REMOVAL for removal in records.unfinished_removals}
        self._folder_times = undisturbed_times(records.unfinished_removals)
        self._now = context.clock()
        self._purge = time.monotonic() if purge_started is None else purge_started
        self._caches = {
            name: tuple(dict.fromkeys(possible_places(cache, context.scope.places)))
            for name, cache in CACHES.items()
            if cache.proves_installs
        }

    def facts(
        self,
        scan_units: Sequence[ScanUnit],
        cancel: threading.Event | None = None,
        known: Mapping[ScanUnit, UnitFacts] | None = None,
    ) -> Iterator[UnitFacts]:
        """Yield each unit's facts when ready. Git is not asked about a `known` unit with unchanged files."""
        for unit in scan_units:
            if unit.root.behaviour.is_service:
                yield self._with_kinds(UnitFacts(unit, Tree(MeasuredPath(path=unit.path, role=PathRole.TOP))))
        scan_units = [unit for unit in scan_units if not unit.root.behaviour.is_service]
        workers, is_stopped = self._context.workers, (cancel or threading.Event()).is_set
        asking_git = Scheduler[tuple[ScanUnit, Tree], UnitFacts](
            lambda job: self._with_git(*job), workers.count
        )
        with closing(asking_git):
            requests = [self._request(scan_unit) for scan_unit in scan_units]
            for index, tree in walk_trees(requests, workers, is_stopped):
                scan_unit = scan_units[index]
                if host.is_known_hung(scan_unit.path):  # nothing more can be read, or be offered
                    yield UnitFacts(scan_unit, replace(tree, parts=()), around=Surroundings(in_evidence=True))
                    continue
                tree = self._with_arrivals(scan_unit, tree)
                if scan_unit.root.behaviour.is_agent_home:
                    tree = replace(tree, parts=self._offered_in_home(tree))
                if known and scan_unit in known and known[scan_unit].tree == tree:
                    yield known[scan_unit]
                elif (scan_unit.top_level_only and not scan_unit.has_matched_files) or tree.missing:
                    links = self._resolved(tree.links, scan_unit.path)
                    yield UnitFacts(scan_unit, replace(tree, parts=()), links=links)
                elif scan_unit.root.behaviour.is_cache:
                    yield self._of_cache(scan_unit, tree)
                elif any(part.role is PathRole.CHECKOUT for part in tree.parts):
                    asking_git.add((scan_unit, tree))
                else:
                    yield self._with_git(scan_unit, tree)
                yield from (facts for _, facts in asking_git.finished())
            yield from (facts for _, facts in asking_git.run(is_stopped))

    def walk_part(self, scan_unit: ScanUnit, path: str, rule: Rule | None) -> Tree:
        """Walk one piece of the unit's scratch again. With its `rule`, also prove it."""
        return walk_tree(self._request(scan_unit).of_scratch(path, rule), self._context.workers)

    # Before the walk

    def _request(self, scan_unit: ScanUnit) -> WalkRequest:
        top, root = scan_unit.path, scan_unit.root
        nodes, closed = None, self._excluded
        if self._units is not None and not scan_unit.top_level_only:
            nodes = NodeOptions(self._now - RECENTLY, always_kept=frozenset(self._units.below(top)))
        if root.behaviour.is_agent_home:
            closed = closed.union(self._versions.below(top))
        protection = Protection(
            protect_pattern(self._context.scope.config.protect, top), tuple(self._mounts.shown_elsewhere(top))
        )
        return WalkRequest(
            top,
            mounts=frozenset(self._mounts.paths.below(top)) - {top} - self._excluded,
            closed=closed,
            top_level_only=scan_unit.top_level_only,
            name_pattern=name_pattern(root.match) if scan_unit.top_level_only else "",
            recent_after=self._now - HOUR,
            folder_times=self._folder_times,
            nodes=nodes,
            inspection=Inspection(self._wanted(scan_unit), protection, self._proving(scan_unit)),
        )

    def _wanted(self, scan_unit: ScanUnit) -> Wanted:
        top, root, behaviour = scan_unit.path, scan_unit.root, scan_unit.root.behaviour
        roles = {path: role for path, role in self._roles.items() if within(path, top)}
        if behaviour.holds_test_runs:
            roles[top] = PathRole.TEST_OUTPUT
        sessions = self._git.session_scratch.below(top)
        return Wanted(
            scratch=behaviour.finds_scratch and not scan_unit.top_level_only,
            top_may_be_scratch=behaviour.unit_may_be_scratch and top != root.path,
            extra_rules=self._context.scope.config.extra_rules,
            checkouts=not behaviour.is_cache or root.holds_versions,
            worktrees_age_alone=behaviour.holds_repositories,
            every_file=behaviour.holds_logs or scan_unit.has_matched_files,
            log_place=log_place(root) if behaviour.holds_logs else None,
            recorded=roles,
            session_scratch=frozenset(path for path in sessions if roles.get(path) is PathRole.RUN),
        )

    def _proving(self, scan_unit: ScanUnit) -> Proving:
        root, proof = scan_unit.root, scan_unit.root.proof
        if not proof and root.behaviour.goes_whole and not scan_unit.top_level_only:
            proof = NO_PROOF
        return Proving(
            top_proof=proof,
            top_is_cache=root.behaviour.is_cache and root.preset in CACHES,
            rechecked_item=self._only or "",
            purge_started=self._purge,
            caches=self._caches,
        )

    # After the walk

    def _with_arrivals(self, scan_unit: ScanUnit, tree: Tree) -> Tree:
        """Return the tree with the time at which each candidate was moved or copied into its root."""
        # An item that is being checked again had arrived before its preview.
        if self._only or not scan_unit.root.behaviour.ages_from_arrival:
            return tree
        arrivals = surroundings.ArrivalTimes(scan_unit.root.path, self._folder_times)
        if scan_unit.root.behaviour.goes_whole and not scan_unit.top_level_only:
            return replace(tree, top=replace(tree.top, arrived=arrivals.of_child(scan_unit.path)))
        parts = []
        for part in tree.parts:
            arrived = arrivals.of(part.path, part.changed)
            parts.append(replace(part, arrived=arrived) if arrived > part.newest + 1 else part)
        return replace(tree, parts=tuple(parts))

    def _offered_in_home(self, tree: Tree) -> tuple[MeasuredPath, ...]:
        """Return the parts of an agent's home that may be items, and the checkouts that bear on those.

        A worktree, like any other scan unit in the home, answers for its own scratch.
        """
        home = tree.top.path
        checkouts = [part for part in tree.parts if part.role is PathRole.CHECKOUT]
        worktrees = PathSet(part.path for part in checkouts if os.path.isfile(f"{part.path}/.git"))
        own = [
            part
            for part in tree.parts
            if part.role is PathRole.UNFINISHED_REMOVAL
            or locations.is_build_in_home(part.path, part.rule, home)
            if self._judged_apart.above(part.path) in (None, home) and not worktrees.touching(part.path)
        ]
        paths = PathSet(part.path for part in own)
        packs = (part for part in tree.parts if part.role is PathRole.UNFINISHED_PACK)
        return (*own, *packs, *(part for part in checkouts if paths.touching(part.path)))

    def _of_cache(self, scan_unit: ScanUnit, tree: Tree) -> UnitFacts:
        facts = UnitFacts(scan_unit, replace(tree, parts=()))
        if not scan_unit.root.holds_versions:
            return self._with_kinds(facts)
        # A newer version may link into an older one. One that holds a checkout is somebody's work.
        facts = replace(facts, links=self._resolved(tree.links, scan_unit.path))
        is_work = tree.other_checkouts or any(part.role is PathRole.CHECKOUT for part in tree.parts)
        return facts if is_work else self._with_kinds(facts)

    def _with_git(self, scan_unit: ScanUnit, tree: Tree) -> UnitFacts:
        started = time.monotonic()
        git = self._git.states(scan_unit, tree)
        links = list(self._resolved(tree.links, scan_unit.path))
        for path in _checkouts_in(tree):
            links += (Link(path, lender, borrows_objects=True) for lender in git[path].store.borrows_from)
        above = self._surroundings(parent(scan_unit.path))
        facts = self._with_kinds(UnitFacts(scan_unit, tree, git, around=above, links=tuple(links)))
        return replace(facts, seconds=time.monotonic() - started)

    def _with_kinds(self, facts: UnitFacts) -> UnitFacts:
        # Not needed for the first frame.
        from hygiene_tui.kinds.kind import ReadRequest
        from hygiene_tui.kinds.table import KINDS

        scope = self._context.scope
        request = ReadRequest(
            walked=facts,
            places=scope.places,
            config=scope.config,
            mounts=self._mounts,
            now=self._context.clock(),
            checkouts=self._context.checkouts,
            only=self._only,
        )
        return replace(facts, by_kind={kind.name: kind.read(request) for kind in KINDS})

    def _resolved(self, links: Sequence[Link], top: str) -> tuple[Link, ...]:
        return tuple(surroundings.resolved(links, top, self._mounts))


class _CheckoutReader:
    """Asks git about the checkouts that a walk has found. Several threads may use it."""

    def __init__(
        self, records: OwnRecords, mounts: Mounts, git_cache: GitCache | None, is_recheck: bool
    ) -> None:
        self._mounts, self._git_cache, self._is_recheck = mounts, git_cache, is_recheck
        self.session_scratch = PathSet(run.scratch for run in records.runs if isinstance(run, AgentSession))
        self._trash = {removal.trash for removal in records.unfinished_removals}
        self._cache_keys = GitFingerprints()
        self._around: dict[str, Checkout] = {}
        self._reading_around = threading.Lock()

    def states(self, scan_unit: ScanUnit, tree: Tree) -> dict[str, GitState]:
        """Return the state of each checkout in the unit, and of the one around it if that holds an item."""
        candidates = [part.path for part in tree.parts if part.role in (PathRole.SCRATCH, PathRole.LOG)]
        if scan_unit.root.behaviour.goes_whole:
            candidates.append(scan_unit.path)
        checkouts, around = PathSet(_checkouts_in(tree)), None
        if any(not checkouts.above(parent(path)) for path in candidates):
            around = git_files.checkout_around(parent(scan_unit.path))
        states = self._inner_states(scan_unit, tree, candidates)
        if around:
            states[around] = self._read_around(around).asked_about(PathSet(candidates).below(around))
        return states

    def _inner_states(
        self, scan_unit: ScanUnit, tree: Tree, candidates: Sequence[str]
    ) -> dict[str, GitState]:
        parts = [part for part in tree.parts if part.role is PathRole.CHECKOUT]
        if not parts:
            return {}
        checkouts, asked_about = PathSet(part.path for part in parts), PathSet(candidates)
        scratch = PathSet(part.path for part in tree.parts if _comes_back(part, scan_unit))
        # An agent may have meant a checkout in its scratch to last; a job was told otherwise.
        disposable = PathSet(
            part.path
            for part in tree.parts
            if part.role in _DISPOSABLE and not self.session_scratch.above(part.path)
        )
        proven = environments.wholly_proven(tree.parts)
        states = {}
        for part in parts:
            path = part.path
            is_disposable = bool(disposable.above(path))
            git = self._state_of(part, scratch, asked_about.below(path), proven.below(path), is_disposable)
            # Any other main checkout goes only as a second clone, whose kind compares it with the first.
            may_go = (
                git.linked
                or scan_unit.root.behaviour.goes_whole
                or scratch.above(path)
                or not checkouts.is_outermost(path)
                or self.session_scratch.above(path)
            )
            states[path] = self._with_ignored(git, scan_unit) if git.ignored_files.paths and may_go else git
        return states

    def _with_ignored(self, git: GitState, scan_unit: ScanUnit) -> GitState:
        """Measure its ignored files, and compare them with the main checkout's if that one will stay."""
        from hygiene_tui.system.git.checkouts import with_ignored_measured  # here, to keep start-up light

        root = scan_unit.root
        goes_too = root.behaviour.goes_whole and within(git.repository, root.path)
        has_main_checkout = git.linked and git.repository != git.common_dir
        compared_with = git.repository if has_main_checkout and not goes_too else ""
        return with_ignored_measured(git, compared_with, self._mounts.by_path, self._is_recheck)

    def _state_of(
        self,
        checkout: MeasuredPath,
        scratch: PathSet,
        asked_about: list[str],
        proven: list[str],
        is_disposable: bool,
    ) -> GitState:
        """Return git's answer, or its last one if nothing has changed that it rests on."""
        path, keys = checkout.path, self._cache_keys
        git_cache = None if checkout.hazards or is_disposable else self._git_cache
        if git_cache:
            question = (scratch.below(path), asked_about, proven, PathSet(self._trash).below(path))
            key = checkout.fingerprint + keys.of_checkout(path)
            kept = git_cache.checkouts.get(path)
            if kept and kept.asked == question and kept.fingerprint == key + keys.of_paths(kept.sources):
                return kept.state
        from hygiene_tui.system.git.checkouts import read_checkout

        found = read_checkout(
            path,
            scratch,
            self._trash,
            is_disposable,
            ignored=not is_disposable,
            proven=proven,
            answers=git_cache.answers if git_cache else None,
        )
        state = found.asked_about(asked_about)
        if git_cache and state.may_be_cached:
            key += keys.of_paths(found.sources)
            git_cache.checkouts[path] = CachedCheckout(question, key, found.sources, state)
        return state

    def _read_around(self, path: str) -> "Checkout":
        from hygiene_tui.system.git.checkouts import read_checkout

        with self._reading_around:
            if path not in self._around:
                self._around[path] = read_checkout(path, trash=self._trash)
        return self._around[path]


def _checkouts_in(tree: Tree) -> list[str]:
    return [part.path for part in tree.parts if part.role is PathRole.CHECKOUT]


def _comes_back(part: MeasuredPath, scan_unit: ScanUnit) -> bool:
    """Whether the part is scratch that may go with a worktree that ignores it."""
    if part.role is not PathRole.SCRATCH or locations.is_global_package(part.path, part.rule):
        return False
    return (
        part.is_folder
        or part.rule not in (file_rules.ARCHIVE, file_rules.DUMP)
        or (part.rule == file_rules.ARCHIVE and scan_unit.root.purges_archives)
    )
