"""What is in the roots: the facts of every scan unit, kept so that only what changed is walked again."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from hygiene_tui.core.config.values import Origin, Root, RootContents, RootKind, found_root
from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.references import FailedProbe, References
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.uses import ANY_ENVIRONMENT, Uses
from hygiene_tui.core.facts.walk import PathRole, ScanUnit, UnitFacts
from hygiene_tui.core.facts.world import AgentActivity, OwnRecords, World
from hygiene_tui.core.objection import Code, keep
from hygiene_tui.core.paths import PathSet, parent, within
from hygiene_tui.core.policy import budgets, overlap
from hygiene_tui.core.snapshot import ScanResult, Worktree
from hygiene_tui.engine import scope as scopes
from hygiene_tui.engine.accounting import shares, tree_sizes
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


class Inventory:
    def __init__(self, context: Context, git_cache: GitCache | None = None) -> None:
        """With a `git_cache`, git is not asked again about a checkout that has not changed."""
        self._context, self.git_cache = context, git_cache
        self._discovered = Discovery()
        self._judged: dict[ScanUnit, tuple[object, UnitFacts, ScanResult]] = {}
        self._listed: dict[Root, list[ScanUnit]] = {}
        self._stray: dict[ScanUnit, str] = {}  # worktrees that no root reaches, and their repositories
        self._missing: dict[ScanUnit, Worktree] = {}
        self.extra: tuple[Root, ...] = ()  # looked at besides the scope's
        self.mounts = Mounts({})
        self.records = OwnRecords()
        self.agents = AgentActivity()
        self._undiscovered: list[FailedProbe] = []
        self._index: ReferenceIndex | None = None
        self.roots: tuple[Root, ...] = ()
        self.scan_units: list[ScanUnit] = []
        self.facts: dict[ScanUnit, UnitFacts] = {}
        self.warnings: tuple[str, ...] = ()

    def relist(self, mounts: Mounts, search: bool = True, only: str | None = None) -> None:
        """With `only`, the path of a root, the others keep their last listing."""
        scope = self._context.scope
        self.mounts, records = mounts, self._context.records()
        if search:
            self._discover()
            self.agents = read_agent_activity(scope.places, mounts)
        failed = list(self._undiscovered)
        warnings = [each.text for each in (*failed, *self.agents.failed)]
        roots, scan_units, before = [], [], self._listed
        self._listed = {}
        for root in scopes.every_root(scope, [*self._discovered.roots, *self.extra], records.runs):
            try:
                is_kept = only not in (None, root.path) and root in before
                found = self._listed[root] = before[root] if is_kept else list_scan_units(root, mounts)
                scan_units += found
                # The temp folder is no root until a tool has put something there.
                roots += [root] if found or not (root.pattern or root.holds is RootContents.ANYTHING) else []
            except FileNotFoundError:
                if root.origin is Origin.DECLARED:
                    warnings.append(f"the root {root.path} is absent; is its disk mounted?")
            except OSError as error:
                warnings.append(f"cannot read the root {root.path}: {cause(error)}")
                # It might have kept what another root offers.
                failed += [] if root.watched or root.is_partial else [FailedProbe(warnings[-1], root.path)]
        self.records = replace(records, failed=tuple(failed))
        self.roots, self.scan_units, self.warnings = tuple(roots), scan_units, tuple(warnings)
        self._forget_others()

    def _discover(self) -> None:
        try:
            find = partial(discover, self._context.scope, self.mounts)
            self._discovered = host.call_with_timeout(find, "presets", 5 * host.PATIENCE)
            self._context.checkouts, self._undiscovered = self._discovered.checkouts, []
        except OSError as error:
            text = f"cannot look for the agent tools' folders and your projects: {cause(error)}"
            self._undiscovered = [FailedProbe(text)]

    def references(self, every: Iterable[UnitFacts], closely: Iterable[str] = ()) -> References:
        """Return the index of references, with the checkouts that these walks met."""
        scope, index = self._context.scope, self._index
        if not index or index.age > min(_INDEX_MOST, max(_INDEX_LEAST, _INDEX_COST_FACTOR * index.seconds)):
            index = self._index = ReferenceIndex(scope.places, self.mounts, scope.private)
        checkouts = [git for facts in every for git in facts.git.values() if not git.error]
        folders = project_folders(self._context.checkouts, self.scan_units)
        repositories = (git.repository for git in checkouts if git.linked)
        return index.read([*folders, *(git.path for git in checkouts)], [*repositories, *closely])

    def forget_references(self) -> None:
        self._index = None

    def refresh(
        self,
        scan_units: Sequence[ScanUnit],
        cancel: threading.Event | None = None,
        known: Mapping[ScanUnit, UnitFacts] | None = None,
    ) -> Iterator[ScanUnit]:
        units = (*self.scan_units, *self._stray)
        reader = FactReader(self._context, self.records, self.mounts, git_cache=self.git_cache, units=units)
        for facts in reader.facts(scan_units, cancel, known):
            # The old value stays if it is the same, and so do the verdicts on it.
            if facts != self.facts.get(facts.scan_unit):
                self.facts[facts.scan_unit] = facts
            if facts.scan_unit in self._stray:
                self._note_if_missing(facts)
            yield facts.scan_unit

    def stray_worktrees(self) -> list[ScanUnit]:
        """Return a scan unit for each registered worktree that no walk has met."""
        owned = [self.facts[scan_unit] for scan_unit in self.scan_units if scan_unit in self.facts]
        met = {part.path for facts in owned for part in facts.tree.parts if part.role is PathRole.CHECKOUT}
        going = PathSet(leftover.trash for leftover in self.records.leftovers)
        private = PathSet(self._context.scope.private)
        checkouts = [git for facts in owned for git in facts.git.values() if git.path in met]
        registered = {git.common_dir: git.worktrees for git in checkouts if not git.linked}
        if self._context.scope.discovers:  # also the siblings of a worktree whose repository is in no root
            others = {git.common_dir for git in checkouts if not git.error} - registered.keys()
            registered |= {each: tuple(git_files.registered_worktrees(each)) for each in sorted(others)}
        self._stray = {
            ScanUnit(found_root(path, RootKind.WORKTREE, _OUTSIDE), path): common_dir
            for common_dir, paths in registered.items()
            for path in paths
            if path not in met and not going.above(path) and not private.above(path)
        }
        self._forget_others()
        return list(self._stray)

    def findings(self, uses: Uses, now: float, with_covered: bool = False) -> ScanResult:
        """`with_covered` keeps the items inside one that goes anyway, and applies no budget."""
        world = World(now, uses, self.mounts, self.records, self.agents)
        each = [self._judge(facts, world) for facts in self.facts.values()]
        index = self.references(self.facts.values()) if any(it.items for it in each) else References()
        found = overlap.combine(each, self.roots, index, world.failed)
        worktrees = (*found.worktrees, *self._missing.values())
        hooked = {run.id: run.project for run in self.records.runs if isinstance(run, AgentSession)}
        walks = {unit.path: facts.tree.sizes for unit, facts in self.facts.items() if not unit.loose}
        paths = [*(task.path for task in found.tasks), *(tree.path for tree in worktrees)]
        found = replace(
            found,
            worktrees=worktrees,
            worked_in=self.agents.folders | hooked,
            walks=walks,
            sizes=tree_sizes(walks, paths, self.mounts),
        )
        return found if with_covered else overlap.without_covered(self._with_budgets(found, now))

    def _with_budgets(self, found: ScanResult, now: float) -> ScanResult:
        if not (roots := {root.path: root for root in self.roots if root.max_size is not None}):
            return found
        items, met = list(found.items), []
        for root in roots.values():
            # A budget counts all that its root holds, also what is linked to a cache outside it.
            tasks = [task for task in found.tasks if within(task.path, root.path)]
            walks = {top: walk for top, walk in found.walks.items() if within(top, root.path)}
            sizes = tree_sizes(walks, (task.path for task in tasks), self.mounts)
            size = sum(shares(tasks, sizes).values())
            items, budget = budgets.with_budget(
                items, root, size, now - self._context.scope.config.guard_min_idle
            )
            met.append(budget)
        early = {item.path: item for item in items if item.waived}
        trees = (
            replace(worktree, objections=(), why_it_may_go=early[worktree.path].reason)
            if worktree.path in early
            else worktree
            for worktree in found.worktrees
        )
        return replace(found, items=tuple(items), worktrees=tuple(trees), budgets=tuple(met))

    def _judge(self, facts: UnitFacts, world: World) -> ScanResult:
        scan_unit, config = facts.scan_unit, self._context.scope.config
        mounts = world.mounts.paths.below(scan_unit.path)
        key = (
            world.now // _VERDICTS_HOLD,
            world.uses.inside(parent(scan_unit.path) if "/" in scan_unit.root.pattern else scan_unit.path),
            world.uses.error,
            world.uses.inside(ANY_ENVIRONMENT),
            world.records,
            world.agents,
            mounts,
        )
        last = self._judged.get(scan_unit)
        if not last or last[0] != key or last[1] is not facts:
            last = self._judged[scan_unit] = (key, facts, judge(facts, world, config))
        return last[2]

    def _note_if_missing(self, facts: UnitFacts) -> None:
        scan_unit, common_dir = facts.scan_unit, self._stray[facts.scan_unit]
        self._missing.pop(scan_unit, None)
        git_dir = scan_unit.path not in facts.git and git_files.registered_worktrees(common_dir).get(
            scan_unit.path
        )
        if git_dir:
            git = GitState(scan_unit.path, _MISSING, True, common_dir, git_files.branch_in(git_dir))
            self._missing[scan_unit] = Worktree(
                git, 0, git_files.reflog(git_dir)[0], False, (keep(Code.MISSING, _MISSING),)
            )

    def _forget_others(self) -> None:
        current = {*self.scan_units, *self._stray}
        for known in (self.facts, self._judged, self._missing):
            for scan_unit in known.keys() - current:
                del known[scan_unit]
