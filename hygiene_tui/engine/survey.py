"""Gather the facts about areas: walk each, then ask git about the checkouts in it."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cache

from hygiene_tui.core.config.values import Kind
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.walk import Area, Facts, Link, Part, Role, Tree
from hygiene_tui.core.facts.world import Claims
from hygiene_tui.core.paths import PathSet, parent, protect_pattern, within
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.units import HOUR
from hygiene_tui.engine.context import Context
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.checkouts import Checkout, read_checkout
from hygiene_tui.system.walk import surroundings
from hygiene_tui.system.walk.tally import Spec
from hygiene_tui.system.walk.trees import walk_trees
from hygiene_tui.system.walk.units import undisturbed_times


class Survey:
    """One pass. It remembers the checkouts around its areas, so it must not be kept for long."""

    def __init__(self, context: Context, claims: Claims, mounts: Mounts, arrivals: bool = True) -> None:
        """Without `arrivals`, age goes by the files alone: for items that were seen in their root before."""
        self._arrivals = arrivals
        self._surroundings = cache(surroundings.read_surroundings)
        self._links_in = cache(self._read_links_in)
        self._context, self._mounts = context, mounts
        self._named = {run.scratch: Role.RUN for run in claims.runs}
        self._named |= {run.evidence: Role.EVIDENCE for run in claims.runs}
        self._trash = {each.trash for each in claims.leftovers}
        self._named |= dict.fromkeys(self._trash, Role.LEFTOVER)
        self._folder_times = undisturbed_times(claims.leftovers)
        self._recent_after = context.clock() - HOUR
        self._around: dict[str, Checkout] = {}
        self._reading_around = threading.Lock()

    def spec(self, area: Area) -> Spec:
        config, kind = self._context.scope.config, area.root.kind
        return Spec(
            area.path,
            finds_scratch=kind not in (Kind.LOGS, Kind.TOOL) and not area.loose,
            extra_rules=config.extra_rules,
            lists_files=kind is Kind.LOGS,
            shallow=area.loose,
            worktrees_apart=kind is Kind.REPOS,
            protect=protect_pattern(config.protect, area.path),
            elsewhere=tuple(self._mounts.shown_elsewhere(area.path)),
            mounts=frozenset(self._mounts.paths.below(area.path)) - {area.path},
            named={path: role for path, role in self._named.items() if within(path, area.path)},
            folder_times=self._folder_times,
            recent_after=self._recent_after,
        )

    def facts(
        self,
        areas: Sequence[Area],
        cancel: threading.Event | None = None,
        known: Mapping[Area, Facts] | None = None,
    ) -> Iterator[Facts]:
        """As each is ready. Git is not asked again about an area in `known` whose files are unchanged."""
        asking: set[Future[Facts]] = set()
        pool = ThreadPoolExecutor(self._context.workers.count, "git")
        try:
            for index, tree in walk_trees([self.spec(area) for area in areas], self._context.workers, cancel):
                area = areas[index]
                tree = self._with_arrivals(area, tree)
                if known and area in known and known[area].tree == tree:
                    yield known[area]
                elif area.root.kind is Kind.TOOL or area.loose or tree.missing:
                    yield Facts(area, replace(tree, parts=()), links=self._resolved(tree.links, area.path))
                elif any(part.role is Role.CHECKOUT for part in tree.parts):
                    asking.add(pool.submit(self._with_git, area, tree))
                else:
                    yield self._with_git(area, tree)
                done = {future for future in asking if future.done()}
                asking -= done
                yield from (future.result() for future in done)
            while asking and not (cancel and cancel.is_set()):
                done, asking = wait(asking, 0.2, FIRST_COMPLETED)
                yield from (future.result() for future in done)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _with_git(self, area: Area, tree: Tree) -> Facts:
        scratch = PathSet(part.path for part in tree.parts if _comes_back(part, area))
        claimed = PathSet(part.path for part in tree.parts if part.role in (Role.RUN, Role.LEFTOVER))
        asked = [part.path for part in tree.parts if part.role in (Role.SCRATCH, Role.LOG)]
        if area.root.kind is Kind.TEMP:
            asked.append(area.path)
        paths = [part.path for part in tree.parts if part.role is Role.CHECKOUT]
        checkouts = {
            path: read_checkout(path, scratch, self._trash, glance=bool(claimed.above(path)))
            for path in paths
        }
        inner = PathSet(paths)
        needs_around = any(not inner.above(parent(path)) for path in asked)
        if needs_around and (around := git_files.checkout_around(parent(area.path))):
            with self._reading_around:
                if around not in self._around:
                    self._around[around] = read_checkout(around, trash=self._trash)
            checkouts[around] = self._around[around]
        candidates = PathSet(asked)
        git = {path: each.asked_about(candidates.below(path)) for path, each in checkouts.items()}
        links = list(self._resolved(tree.links, area.path))
        for path in paths:
            links += (Link(path, lender, borrows_objects=True) for lender in git[path].borrows_from)
            if git[path].linked and not within(git[path].repository, area.path):
                links += (link for link in self._links_in(git[path].repository) if within(link.target, path))
        return Facts(area, tree, git, self._surroundings(parent(area.path)), tuple(links))

    def _resolved(self, links: Sequence[Link], top: str) -> tuple[Link, ...]:
        return tuple(surroundings.resolved(links, top, self._mounts))

    def _read_links_in(self, checkout: str) -> tuple[Link, ...]:
        is_checkout = git_files.is_checkout(checkout)
        return self._resolved(
            surroundings.links_in(checkout, self._mounts.paths) if is_checkout else (), checkout
        )

    def _with_arrivals(self, area: Area, tree: Tree) -> Tree:
        if not self._arrivals or area.root.kind not in (Kind.TEMP, Kind.LOGS):
            return tree
        arrivals = surroundings.Arrivals(area.root.path, self._folder_times)
        if area.root.kind is Kind.TEMP:
            return replace(tree, top=replace(tree.top, arrived=arrivals.of_child(area.path)))
        return replace(
            tree, parts=tuple(replace(it, arrived=arrivals.of(it.path, it.changed)) for it in tree.parts)
        )


def _comes_back(part: Part, area: Area) -> bool:
    """Whether the part is scratch that may go with a worktree that ignores it."""
    if part.role is not Role.SCRATCH or locations.is_global_package(part.path, part.rule):
        return False
    return part.rule != file_rules.ARCHIVE or area.root.owns_archives
