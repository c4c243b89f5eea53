"""The state behind a scan: the listed roots, and the facts of each scan unit that has been walked.

`engine/scan.py` uses an `Inventory` once. The monitor keeps one, and walks again only what has changed.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.processes import ANY_ENVIRONMENT
from hygiene_tui.core.facts.references import FailedProbe, References
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.walk import PathRole, ScanUnit, UnitFacts
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit, World
from hygiene_tui.core.ledger import bytes_by_task
from hygiene_tui.core.objection import Code, keep
from hygiene_tui.core.paths import PathSet, parent, within
from hygiene_tui.core.policy import overlap, selection
from hygiene_tui.core.roots import Origin, Root, RootKind, found_root
from hygiene_tui.core.snapshot import Listing, ScanResult, Worktree
from hygiene_tui.engine import scope as scopes
from hygiene_tui.engine.accounting import tree_sizes
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.discovery import Discovery, discover, project_folders
from hygiene_tui.engine.fact_reader import FactReader
from hygiene_tui.engine.git_cache import GitCache
from hygiene_tui.engine.judge import judge
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes.agent_activity import read_agent_activity
from hygiene_tui.system.references.index import ReferenceIndex
from hygiene_tui.system.walk.units import list_scan_units

_VERDICTS_HOLD = 120  # seconds for which time alone is taken not to change one
# The index of references serves for a thousand times as long as it took, within these bounds.
_INDEX_LEAST, _INDEX_MOST, _INDEX_COST_FACTOR = 60, 900, 1000
_OUTSIDE = "outside every root, so it goes only if you mark it"
_MISSING = "its folder is missing (an unmounted disk?); if it is gone for good, `git worktree prune`"


class ReferenceReader:
    """Reads what names which path. The index is kept for a while, since it is costly to make."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._index: ReferenceIndex | None = None

    def read(self, listing: Listing, walked: Iterable[UnitFacts], closely: Iterable[str] = ()) -> References:
        """Return the references in the listed projects, and in the checkouts that the walks met."""
        scope, index = self._context.scope, self._index
        if not index or index.age > min(_INDEX_MOST, max(_INDEX_LEAST, _INDEX_COST_FACTOR * index.seconds)):
            index = self._index = ReferenceIndex(scope.places, listing.mounts, scope.private)
        checkouts = [git for facts in walked for git in facts.git.values() if not git.error]
        folders = project_folders(self._context.checkouts, listing.scan_units)
        repositories = (git.repository for git in checkouts if git.linked)
        return index.read([*folders, *(git.path for git in checkouts)], [*repositories, *closely])

    def forget(self) -> None:
        self._index = None


class _CachedVerdicts(NamedTuple):
    key: object  # all that they rest on, besides the facts
    facts: UnitFacts
    result: ScanResult


class Inventory:
    """Call `relist`, then `walk` some of the scan units, then ask for them `judged`."""

    def __init__(
        self,
        context: Context,
        git_cache: GitCache | None = None,
        extra_roots: Sequence[Root] = (),
        age_limit: AgeLimit = AS_CONFIGURED,
    ) -> None:
        """With a `git_cache`, git is not asked again about a checkout that has not changed."""
        self._context, self.git_cache, self._extra_roots = context, git_cache, extra_roots
        self._age_limit = age_limit
        self.listing = Listing()
        self.facts: dict[ScanUnit, UnitFacts] = {}
        self.references = ReferenceReader(context)
        self._discovered = Discovery()
        self._discovery_failures: list[FailedProbe] = []
        self._units_by_root: dict[Root, list[ScanUnit]] = {}
        self._verdicts: dict[ScanUnit, _CachedVerdicts] = {}
        self._stray: dict[ScanUnit, str] = {}  # worktrees that no root reaches, and their repositories
        self._missing: dict[ScanUnit, Worktree] = {}  # those of them whose folder is not there

    def relist(self, search: bool = True, only: str | None = None) -> Listing:
        """List the roots again. With `search`, also discover roots, and read what the agents are doing.

        With `only`, the path of a root, the others keep their last listing.
        """
        scope = self._context.scope
        mounts, records, agents = scope.machine.read_mounts(), self._context.records(), self.listing.agents
        if search:
            self._discover(mounts)
            agents = read_agent_activity(scope.places, mounts)
        failed = list(self._discovery_failures)
        warnings = [probe.text for probe in (*failed, *agents.failed)]
        earlier, self._units_by_root = self._units_by_root, {}
        roots, scan_units = [], []
        undeclared = [*self._discovered.roots, *self._extra_roots]
        for root in scopes.every_root(scope, undeclared, records.runs, self._age_limit):
            try:
                is_kept = only not in (None, root.path) and root in earlier
                units = earlier[root] if is_kept else list_scan_units(root, mounts)
            except FileNotFoundError:
                if root.origin is Origin.DECLARED:
                    warnings.append(f"the root {root.path} is absent; is its disk mounted?")
                continue
            except OSError as error:
                warnings.append(f"cannot read the root {root.path}: {cause(error)}")
                if not (root.watched or root.is_partial):  # it might have kept what another root offers
                    failed.append(FailedProbe(warnings[-1], root.path))
                continue
            self._units_by_root[root] = units
            scan_units += units
            # The temp folder is no root until a tool has put something there.
            if units or not (root.pattern or root.is_shared_temp):
                roots.append(root)
        records = replace(records, failed=tuple(failed))
        self.listing = Listing(tuple(roots), tuple(scan_units), records, mounts, agents, tuple(warnings))
        self._forget_unlisted()
        return self.listing

    def walk(self, scan_units: Sequence[ScanUnit], cancel: threading.Event | None = None) -> None:
        for _ in self.walking(scan_units, cancel):
            pass

    def walking(
        self,
        scan_units: Sequence[ScanUnit],
        cancel: threading.Event | None = None,
        known: Mapping[ScanUnit, UnitFacts] | None = None,
    ) -> Iterator[ScanUnit]:
        """Walk the scan units, and yield each once its facts are in `facts`.

        Git is not asked about a `known` one whose files have not changed.
        """
        listing = self.listing
        reader = FactReader(
            self._context,
            listing.records,
            listing.mounts,
            git_cache=self.git_cache,
            units=(*listing.scan_units, *self._stray),
        )
        for facts in reader.facts(scan_units, cancel, known):
            # The old value stays if it is the same, and so do the verdicts on it.
            if facts != self.facts.get(facts.scan_unit):
                self.facts[facts.scan_unit] = facts
            if facts.scan_unit in self._stray:
                self._note_if_missing(facts)
            yield facts.scan_unit

    def stray_worktrees(self) -> list[ScanUnit]:
        """Return a scan unit for each registered worktree that no walk has met."""
        walked = [self.facts[scan_unit] for scan_unit in self.listing.scan_units if scan_unit in self.facts]
        met = {part.path for facts in walked for part in facts.tree.parts if part.role is PathRole.CHECKOUT}
        being_removed = PathSet(removal.trash for removal in self.listing.records.unfinished_removals)
        private = PathSet(self._context.scope.private)
        checkouts = [git for facts in walked for git in facts.git.values() if git.path in met]
        registered = {git.common_dir: git.store.worktrees for git in checkouts if not git.linked}
        if self._context.scope.discovers:  # also the siblings of a worktree whose repository is in no root
            for common_dir in sorted({git.common_dir for git in checkouts if not git.error} - {*registered}):
                registered[common_dir] = tuple(git_files.registered_worktrees(common_dir))
        self._stray = {
            ScanUnit(found_root(path, RootKind.WORKTREE, _OUTSIDE), path): common_dir
            for common_dir, paths in registered.items()
            for path in paths
            if path not in met and not being_removed.above(path) and not private.above(path)
        }
        self._forget_unlisted()
        return list(self._stray)

    def judged(self, world: World, keep_nested: bool = False) -> ScanResult:
        """Return the tasks, items and worktrees of all that has been walked.

        `keep_nested` keeps the items inside one that goes anyway, and applies no budget.
        """
        results = [self._judge(facts, world) for facts in self.facts.values()]
        references = References()
        if any(result.items for result in results):
            references = self.references.read(self.listing, self.facts.values())
        found = overlap.combine(results, self.listing.roots, references, world.failed)
        worktrees = (*found.worktrees, *self._missing.values())
        hooked = {run.id: run.project for run in world.records.runs if isinstance(run, AgentSession)}
        walks = {unit.path: facts.tree.sizes for unit, facts in self.facts.items() if not unit.top_level_only}
        paths = [*(task.path for task in found.tasks), *(tree.path for tree in worktrees)]
        found = replace(
            found,
            worktrees=worktrees,
            worked_in=world.agents.folders | hooked,
            walks=walks,
            sizes=tree_sizes(walks, paths, world.mounts),
        )
        return found if keep_nested else overlap.without_covered(self._with_budgets(found, world))

    def _discover(self, mounts: Mounts) -> None:
        try:
            find = partial(discover, self._context.scope, mounts)
            self._discovered = host.call_with_timeout(find, "presets", 5 * host.PATIENCE)
            self._context.checkouts, self._discovery_failures = self._discovered.checkouts, []
        except OSError as error:
            text = f"cannot search for the agent tools' folders and your projects: {cause(error)}"
            self._discovery_failures = [FailedProbe(text)]

    def _with_budgets(self, found: ScanResult, world: World) -> ScanResult:
        """Return the result with the items that must go early to keep each root within its `max_size`."""
        roots = {root.path: root for root in self.listing.roots if root.max_size is not None}
        if not roots:
            return found
        idle_since = world.now - self._context.scope.config.guard_min_idle
        items, applied = list(found.items), []
        for root in roots.values():
            # A budget counts all that its root holds, also what is linked to a cache outside it.
            tasks = [task for task in found.tasks if within(task.path, root.path)]
            walks = {top: walk for top, walk in found.walks.items() if within(top, root.path)}
            sizes = tree_sizes(walks, (task.path for task in tasks), world.mounts)
            size = sum(bytes_by_task(tasks, sizes).values())
            items, budget = selection.with_budget(items, root, size, idle_since)
            applied.append(budget)
        early = {item.path: item for item in items if item.waived}
        worktrees = (
            replace(worktree, objections=(), why_it_may_go=early[worktree.path].reason)
            if worktree.path in early
            else worktree
            for worktree in found.worktrees
        )
        return replace(found, items=tuple(items), worktrees=tuple(worktrees), budgets=tuple(applied))

    def _judge(self, facts: UnitFacts, world: World) -> ScanResult:
        """Return the verdicts on one scan unit: the last ones, if nothing that they rest on has changed."""
        scan_unit = facts.scan_unit
        key = (
            world.now // _VERDICTS_HOLD,
            world.uses.inside(parent(scan_unit.path) if "/" in scan_unit.root.pattern else scan_unit.path),
            world.uses.error,
            world.uses.inside(ANY_ENVIRONMENT),
            world.records,
            world.agents,
            world.age_limit,
            world.mounts.paths.below(scan_unit.path),
        )
        cached = self._verdicts.get(scan_unit)
        if not cached or cached.key != key or cached.facts is not facts:
            result = judge(facts, world, self._context.scope.config)
            cached = self._verdicts[scan_unit] = _CachedVerdicts(key, facts, result)
        return cached.result

    def _note_if_missing(self, facts: UnitFacts) -> None:
        scan_unit, common_dir = facts.scan_unit, self._stray[facts.scan_unit]
        self._missing.pop(scan_unit, None)
        if scan_unit.path in facts.git:
            return
        if git_dir := git_files.registered_worktrees(common_dir).get(scan_unit.path):
            git = GitState(scan_unit.path, _MISSING, True, common_dir, git_files.branch_in(git_dir))
            self._missing[scan_unit] = Worktree(
                git, 0, git_files.reflog(git_dir)[0], False, (keep(Code.MISSING, _MISSING),)
            )

    def _forget_unlisted(self) -> None:
        current = {*self.listing.scan_units, *self._stray}
        for known in (self.facts, self._verdicts, self._missing):
            for scan_unit in known.keys() - current:
                del known[scan_unit]
