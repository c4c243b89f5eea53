"""Gather the facts about scan units: walk each, then ask git about the checkouts in it."""

import os
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from hygiene_tui.core.facts.git import GitState, KeptCheckout
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.references import Link
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.walk import MeasuredPath, PathRole, ScanUnit, Surroundings, Tree, UnitFacts
from hygiene_tui.core.facts.world import OwnRecords
from hygiene_tui.core.paths import PathSet, name_pattern, parent, protect_pattern, within
from hygiene_tui.core.policy import environments
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.sizes import LATELY
from hygiene_tui.core.tools.ecosystem import NO_PROOF, Rule
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.core.units import HOUR
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.git_cache import GitCache
from hygiene_tui.system import host
from hygiene_tui.system.cache_places import possible_places
from hygiene_tui.system.classifier import log_place
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.stamps import Stamps
from hygiene_tui.system.walk import surroundings
from hygiene_tui.system.walk.scheduler import Scheduler
from hygiene_tui.system.walk.tally import WalkRequest
from hygiene_tui.system.walk.trees import walk_tree, walk_trees
from hygiene_tui.system.walk.units import undisturbed_times

if TYPE_CHECKING:
    from hygiene_tui.system.git.checkouts import Checkout

_DISPOSABLE = (PathRole.RUN, PathRole.LEFTOVER, PathRole.TEST_OUTPUT)  # their checkouts go with them


class FactReader:
    """One pass. It remembers the checkouts around its scan units, so it must not be kept for long."""

    def __init__(
        self,
        context: Context,
        records: OwnRecords,
        mounts: Mounts,
        only: str | None = None,
        git_cache: GitCache | None = None,
        purge: float | None = None,
        units: Sequence[ScanUnit] | None = None,
        leaving: Collection[str] = (),
    ) -> None:
        """`only` is the path of the item that a recheck is about. Without a `git_cache`, all is asked.

        The readers that are given the same `purge` hash a file with several links once.
        With all the scan `units`, each walk also makes its part of the tree of sizes.
        The paths in `leaving` are read as if they were not there.
        """
        self._leaving = frozenset(leaving)
        self._purge = time.monotonic() if purge is None else purge
        self._caches = {
            name: tuple(dict.fromkeys(possible_places(cache, context.scope.places)))
            for name, cache in CACHES.items()
            if cache.proves_installs
        }
        self._only, self._git_cache, self._stamps = only, git_cache, Stamps()
        self._surroundings = cache(surroundings.read_surroundings)
        self._context, self._mounts = context, mounts
        self._units = None if units is None else PathSet(unit.path for unit in units)
        self._versions = PathSet(unit.path for unit in units or () if unit.root.holds_versions)
        self._judged_apart = PathSet(unit.path for unit in units or () if not unit.root.behaviour.holds_logs)
        self._named = {run.scratch: PathRole.RUN for run in records.runs}
        self._named |= {run.evidence: PathRole.EVIDENCE for run in records.runs}
        self._session_scratch = PathSet(run.scratch for run in records.runs if isinstance(run, AgentSession))
        self._trash = {leftover.trash for leftover in records.leftovers}
        self._named |= dict.fromkeys(self._trash, PathRole.LEFTOVER)
        self._folder_times = undisturbed_times(records.leftovers)
        self._recent_after = context.clock() - HOUR
        self._fresh_after = context.clock() - LATELY
        self._around: dict[str, Checkout] = {}
        self._reading_around = threading.Lock()

    def request(self, scan_unit: ScanUnit) -> WalkRequest:
        config, behaviour = self._context.scope.config, scan_unit.root.behaviour
        root, lists_files = scan_unit.root, behaviour.holds_logs or scan_unit.has_matched_files
        named = {path: role for path, role in self._named.items() if within(path, scan_unit.path)}
        if root.behaviour.holds_test_runs:
            named[scan_unit.path] = PathRole.TEST_OUTPUT
        return WalkRequest(
            scan_unit.path,
            inspects=True,
            makes_nodes=self._units is not None and not scan_unit.loose,
            fresh_after=self._fresh_after,
            nested=frozenset(
                self._units.below(scan_unit.path) if self._units and not scan_unit.loose else ()
            ),
            closed=frozenset(self._versions.below(scan_unit.path) if behaviour.is_agent_home else ())
            | self._leaving,
            finds_scratch=behaviour.finds_scratch and not scan_unit.loose,
            extra_rules=config.extra_rules,
            proof=root.proof or (NO_PROOF if behaviour.goes_whole and not scan_unit.loose else None),
            proves=self._only or "",
            purge=self._purge,
            caches=self._caches,
            finds_checkouts=not behaviour.is_cache or root.holds_versions,
            log_place=log_place(root) if behaviour.holds_logs else None,
            lists_files=lists_files,
            only_names=name_pattern(root.match) if scan_unit.loose else "",
            top_may_be_scratch=behaviour.unit_may_be_scratch and scan_unit.path != root.path,
            shallow=scan_unit.loose,
            worktrees_apart=behaviour.holds_repositories,
            protect=protect_pattern(config.protect, scan_unit.path),
            elsewhere=tuple(self._mounts.shown_elsewhere(scan_unit.path)),
            mounts=frozenset(self._mounts.paths.below(scan_unit.path)) - {scan_unit.path} - self._leaving,
            named=named,
            sessions=frozenset(self._session_scratch.below(scan_unit.path))
            & {path for path, role in named.items() if role is PathRole.RUN},
            folder_times=self._folder_times,
            recent_after=self._recent_after,
            sets_aside=not self._only,
            is_cache=behaviour.is_cache and root.preset in CACHES,
        )

    def walk_part(self, scan_unit: ScanUnit, path: str, rule: Rule | None) -> Tree:
        """Walk one piece of the unit's scratch again. With its `rule`, also prove it."""
        request = replace(
            self.request(scan_unit),
            top=path,
            rule=rule,
            proof=rule.proof if rule else None,
            finds_scratch=False,
            lists_files=False,
            only_names="",
        )
        return walk_tree(request, self._context.workers)

    def facts(
        self,
        scan_units: Sequence[ScanUnit],
        cancel: threading.Event | None = None,
        known: Mapping[ScanUnit, UnitFacts] | None = None,
    ) -> Iterator[UnitFacts]:
        """Yield each unit's facts when ready. Git is not asked about a `known` unit with unchanged files."""
        for service in (unit for unit in scan_units if unit.root.behaviour.is_service):
            yield self._with_kinds(
                UnitFacts(service, Tree(MeasuredPath(path=service.path, role=PathRole.TOP)))
            )
        scan_units = [unit for unit in scan_units if not unit.root.behaviour.is_service]
        asking = Scheduler[tuple[ScanUnit, Tree], UnitFacts](
            lambda job: self._with_git(*job), self._context.workers.count
        )
        with closing(asking):
            requests = [self.request(scan_unit) for scan_unit in scan_units]
            is_stopped = cancel.is_set if cancel else bool
            for index, tree in walk_trees(requests, self._context.workers, is_stopped):
                scan_unit = scan_units[index]
                if host.is_known_hung(scan_unit.path):  # nothing more can be read, or be offered
                    yield UnitFacts(scan_unit, replace(tree, parts=()), around=Surroundings(in_evidence=True))
                    continue
                tree = self._with_arrivals(scan_unit, tree)
                if scan_unit.root.behaviour.is_agent_home:
                    tree = replace(tree, parts=self._offered_in_home(tree))
                if known and scan_unit in known and known[scan_unit].tree == tree:
                    yield known[scan_unit]
                elif (scan_unit.loose and not scan_unit.has_matched_files) or tree.missing:
                    links = self._resolved(tree.links, scan_unit.path)
                    yield UnitFacts(scan_unit, replace(tree, parts=()), links=links)
                elif scan_unit.root.behaviour.is_cache:
                    yield self._of_cache(scan_unit, tree)
                elif any(part.role is PathRole.CHECKOUT for part in tree.parts):
                    asking.add((scan_unit, tree))
                else:
                    yield self._with_git(scan_unit, tree)
                yield from (facts for _, facts in asking.finished())
            yield from (facts for _, facts in asking.run(is_stopped))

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
            if part.role is PathRole.LEFTOVER or locations.is_build_in_home(part.path, part.rule, home)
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
        asked = [part.path for part in tree.parts if part.role in (PathRole.SCRATCH, PathRole.LOG)]
        if scan_unit.root.behaviour.goes_whole:
            asked.append(scan_unit.path)
        paths = [part.path for part in tree.parts if part.role is PathRole.CHECKOUT]
        inner = PathSet(paths)
        needs_around = any(not inner.above(parent(path)) for path in asked)
        around = git_files.checkout_around(parent(scan_unit.path)) if needs_around else None
        git = self._ask_git(scan_unit, tree, paths, around, PathSet(asked)) if paths or around else {}
        links = list(self._resolved(tree.links, scan_unit.path))
        for path in paths:
            links += (Link(path, lender, borrows_objects=True) for lender in git[path].borrows_from)
        above = self._surroundings(parent(scan_unit.path))
        facts = self._with_kinds(UnitFacts(scan_unit, tree, git, around=above, links=tuple(links)))
        return replace(facts, seconds=time.monotonic() - started)

    def _ask_git(
        self, scan_unit: ScanUnit, tree: Tree, paths: Sequence[str], around: str | None, candidates: PathSet
    ) -> dict[str, GitState]:
        """Return the state of each checkout in the unit, and of the one around it."""
        from hygiene_tui.system.git.ignored import with_ignored_measured  # here, to keep start-up light

        scratch = PathSet(part.path for part in tree.parts if _comes_back(part, scan_unit))
        # An agent may have meant a checkout in its scratch to last; a job was told otherwise.
        claimed = PathSet(
            part.path
            for part in tree.parts
            if part.role in _DISPOSABLE and not self._session_scratch.above(part.path)
        )
        proven = environments.wholly_proven(tree.parts)
        states = {
            part.path: self._state_of(
                part,
                scratch,
                candidates.below(part.path),
                proven.below(part.path),
                glance=bool(claimed.above(part.path)),
            )
            for part in tree.parts
            if part.role is PathRole.CHECKOUT
        }
        if around:
            states[around] = self._read_around(around, candidates.below(around))
        # A main checkout goes only as a clone, whose kind compares it with its twin.
        inner, in_temp = PathSet(paths), scan_unit.root.behaviour.goes_whole
        for path, git in states.items():
            if (
                git.all_ignored
                and path != around
                and (
                    git.linked
                    or in_temp
                    or scratch.above(path)
                    or not inner.is_outermost(path)
                    or self._session_scratch.above(path)
                )
            ):
                goes_too = in_temp and within(git.repository, scan_unit.root.path)
                twin = (
                    git.repository if git.linked and git.repository != git.common_dir and not goes_too else ""
                )
                states[path] = with_ignored_measured(git, twin, self._mounts.by_path, bool(self._only))
        return states

    def _state_of(
        self,
        checkout: MeasuredPath,
        scratch: PathSet,
        asked_about: list[str],
        proven: list[str],
        glance: bool,
    ) -> GitState:
        """Return git's answer, or its last one if nothing has changed that it rests on."""
        path, known = checkout.path, None if checkout.hazards or glance else self._git_cache
        if known:
            asked = (scratch.below(path), asked_about, proven, PathSet(self._trash).below(path))
            stamp, kept = checkout.stamp + self._stamps.of_checkout(path), known.checkouts.get(path)
            if kept and (kept.asked, kept.stamp) == (asked, stamp + self._stamps.of_paths(kept.sources)):
                return kept.state
        from hygiene_tui.system.git.checkouts import read_checkout

        found = read_checkout(
            path,
            scratch,
            self._trash,
            glance,
            ignored=not glance,
            proven=proven,
            answers=known.answers if known else None,
        )
        state = found.asked_about(asked_about)
        if known and state.may_be_cached:
            stamp += self._stamps.of_paths(found.sources)
            known.checkouts[path] = KeptCheckout(asked, stamp, found.sources, state)
        return state

    def _read_around(self, path: str, asked_about: list[str]) -> GitState:
        from hygiene_tui.system.git.checkouts import read_checkout

        with self._reading_around:
            if path not in self._around:
                self._around[path] = read_checkout(path, trash=self._trash)
        return self._around[path].asked_about(asked_about)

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

    def _with_arrivals(self, scan_unit: ScanUnit, tree: Tree) -> Tree:
        # An item that is being checked again had arrived before its preview.
        if self._only or not scan_unit.root.behaviour.ages_from_arrival:
            return tree
        arrivals = surroundings.ArrivalTimes(scan_unit.root.path, self._folder_times)
        if scan_unit.root.behaviour.goes_whole and not scan_unit.loose:
            return replace(tree, top=replace(tree.top, arrived=arrivals.of_child(scan_unit.path)))
        times = ((part, arrivals.of(part.path, part.changed)) for part in tree.parts)
        parts = (replace(part, arrived=time) if time > part.newest + 1 else part for part, time in times)
        return replace(tree, parts=tuple(parts))


def _comes_back(part: MeasuredPath, scan_unit: ScanUnit) -> bool:
    """Whether the part is scratch that may go with a worktree that ignores it."""
    if part.role is not PathRole.SCRATCH or locations.is_global_package(part.path, part.rule):
        return False
    return (
        part.is_folder
        or part.rule not in (file_rules.ARCHIVE, file_rules.DUMP)
        or (part.rule == file_rules.ARCHIVE and scan_unit.root.purges_archives)
    )
