"""What is in the roots: the facts of every area, kept so that only what changed is walked again."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from hygiene_tui.core.config.values import Kind, Root
from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.uses import Uses
from hygiene_tui.core.facts.walk import Area, Facts, Role
from hygiene_tui.core.facts.world import AgentActivity, Claims, World
from hygiene_tui.core.objection import keep
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.policy import overlap
from hygiene_tui.core.snapshot import Findings, Worktree
from hygiene_tui.engine import scope as scopes
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.judge import judge
from hygiene_tui.engine.survey import Survey
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes.agent_activity import read_agent_activity
from hygiene_tui.system.walk.units import list_areas

_VERDICTS_HOLD = 120  # seconds for which time alone is taken not to change one
_OUTSIDE = "outside every root, so a person decides"
_MISSING = "its folder is missing (an unmounted disk?); if it is gone for good, `git worktree prune`"


class Inventory:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._discovered: list[Root] = []
        self._judged: dict[Area, tuple[object, Facts, Findings]] = {}
        self._stray: dict[Area, str] = {}  # worktrees that no root reaches, and their repositories
        self._missing: dict[Area, Worktree] = {}
        self.extra: tuple[Root, ...] = ()  # looked at besides the scope's
        self.mounts = Mounts({})
        self.claims = Claims()
        self._agents = AgentActivity()
        self.roots: tuple[Root, ...] = ()
        self.areas: list[Area] = []
        self.facts: dict[Area, Facts] = {}
        self.warnings: tuple[str, ...] = ()

    def relist(self, mounts: Mounts, discover: bool = True) -> None:
        scope, warnings = self._context.scope, []
        self.mounts, self.claims = mounts, self._context.claims()
        if discover:
            try:
                find = partial(scopes.discovered_roots, scope, mounts.paths)
                self._discovered = host.in_time(find, "presets", 5 * host.PATIENCE)
                read = partial(read_agent_activity, scope.places)
                self._agents = host.in_time(read, "agents", 5 * host.PATIENCE)
            except OSError as error:
                warnings.append(f"cannot look for the agent tools' folders: {cause(error)}")
        roots, areas = [], []
        for root in scopes.every_root(scope, [*self._discovered, *self.extra], self.claims.runs):
            try:
                found = list_areas(root, mounts)
                areas += found
                # The temp folder is no root until a tool has put something there.
                roots += [root] if found or not root.pattern else []
            except FileNotFoundError:
                if not root.preset:
                    warnings.append(f"the root {root.path} is absent; is its disk mounted?")
            except OSError as error:
                warnings.append(f"cannot read the root {root.path}: {cause(error)}")
        self.roots, self.areas, self.warnings = tuple(roots), areas, tuple(warnings)
        self._forget_others()

    def refresh(
        self,
        areas: Sequence[Area],
        cancel: threading.Event | None = None,
        known: Mapping[Area, Facts] | None = None,
    ) -> Iterator[Area]:
        for facts in Survey(self._context, self.claims, self.mounts).facts(areas, cancel, known):
            # The old value stays if it is the same, and so do the verdicts on it.
            if facts != self.facts.get(facts.area):
                self.facts[facts.area] = facts
            if facts.area in self._stray:
                self._note_if_missing(facts)
            yield facts.area

    def stray_worktrees(self) -> list[Area]:
        """Registered with a repository in the roots, but met in no walk."""
        owned = [self.facts[area] for area in self.areas if area in self.facts]
        met = {part.path for facts in owned for part in facts.tree.parts if part.role is Role.CHECKOUT}
        going = PathSet(each.trash for each in self.claims.leftovers)
        private = PathSet(self._context.scope.private)
        self._stray = {
            Area(Root(path, Kind.WORKTREE, watched=True, doubt=_OUTSIDE), path): git.common_dir
            for facts in owned
            for git in facts.git.values()
            for path in git.worktrees
            if git.path in met and path not in met and not going.above(path) and not private.above(path)
        }
        self._forget_others()
        return list(self._stray)

    def findings(self, uses: Uses, now: float) -> Findings:
        world = World(now, uses, self.mounts.paths, self.claims, self._agents)
        found = overlap.combine([self._judge(facts, world) for facts in self.facts.values()], self.roots)
        return overlap.without_covered(replace(found, worktrees=(*found.worktrees, *self._missing.values())))

    def _judge(self, facts: Facts, world: World) -> Findings:
        area, config = facts.area, self._context.scope.config
        mounts = world.mounts.below(area.path)
        key = (
            world.now // _VERDICTS_HOLD,
            world.uses.inside(area.path),
            world.uses.error,
            world.claims,
            world.agents,
            mounts,
        )
        last = self._judged.get(area)
        if not last or last[0] != key or last[1] is not facts:
            last = self._judged[area] = (key, facts, judge(facts, world, config))
        return last[2]

    def _note_if_missing(self, facts: Facts) -> None:
        area, common_dir = facts.area, self._stray[facts.area]
        self._missing.pop(area, None)
        git_dir = area.path not in facts.git and git_files.registered_worktrees(common_dir).get(area.path)
        if git_dir:
            git = GitState(area.path, _MISSING, True, common_dir, git_files.branch_in(git_dir))
            self._missing[area] = Worktree(
                git, 0, git_files.reflog(git_dir)[0], False, (keep("missing", _MISSING),)
            )

    def _forget_others(self) -> None:
        current = {*self.areas, *self._stray}
        for known in (self.facts, self._judged, self._missing):
            for area in known.keys() - current:
                del known[area]
