"""One walked scan unit, indexed for the rules that judge it, with the guards that all of them share."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config
from hygiene_tui.core.facts.runs import AgentSession, RunState
from hygiene_tui.core.facts.uses import ANY_ENVIRONMENT, Use
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath, PathRole, UnitFacts
from hygiene_tui.core.facts.world import World
from hygiene_tui.core.item import Item, Loss, Shape
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import PathSet, inner, name_of, overlap, parent, relative, within
from hygiene_tui.core.policy import git_objections, guards
from hygiene_tui.core.roots import Origin, RootKind
from hygiene_tui.core.rules import locations
from hygiene_tui.core.rules.folders import KEEP_MARKER


class IndexedUnit:
    def __init__(self, facts: UnitFacts, world: World, config: Config) -> None:
        self.facts, self.world, self.config = facts, world, config
        self.scan_unit, self.root, self.git = facts.scan_unit, facts.scan_unit.root, facts.git
        self.top, self.parts = facts.tree.top, facts.tree.parts
        self.limit, self._doubt = config.limit(self.root), self.scan_unit.doubt
        self.checkouts = self._having(PathRole.CHECKOUT)
        self.scratch = self._having(PathRole.SCRATCH)
        self.repositories = PathSet(self.git)
        self.runs = {run.scratch: run for run in world.records.runs if overlap(run.folder, self.top.path)}
        self.leftovers = {leftover.trash: leftover for leftover in world.records.leftovers}
        # A record may have been closed since the walk.
        records = {PathRole.RUN: self.runs.keys(), PathRole.LEFTOVER: self.leftovers.keys()}
        self.recorded = [part for part in self.parts if part.path in records.get(part.role, ())]
        self._evidence = PathSet(path for path, part in self._having(PathRole.EVIDENCE).items() if part.files)
        self._spoken_for = PathSet(
            chain(
                self._having(PathRole.EVIDENCE),
                self._having(PathRole.TEST_OUTPUT),
                (part.path for part in self.recorded),
            )
        )
        self._scratch_paths = PathSet(self.scratch)
        self._protected = PathSet((*facts.tree.protected, *world.records.protected))
        self._other_checkouts = PathSet(
            filter(None, (*facts.tree.other_checkouts, facts.around.other_checkout))
        )
        self._worktrees = PathSet(path for path in self.checkouts if self.git[path].linked)
        self._disk = (
            None if world.mounts.paths.below(self.top.path) else world.mounts.filesystem(self.top.path)
        )
        self._guarded = PathSet(path for path in self._guarded_paths() if overlap(path, self.top.path))
        hooked = (run for run in world.records.runs if isinstance(run, AgentSession) and run.ended is None)
        self._live_sessions = [it.session_id for it in hooked if it.state is RunState.RUNNING]

    def _is_attended(self, target: MeasuredPath, task: MeasuredPath) -> bool:
        folders = self.world.agents.attended(task.path, self._live_sessions)
        return any(within(path, target.path) or self.belongs_to(path, task) for path in folders)

    def _guarded_paths(self) -> Iterator[str]:
        """Every path that `_of_others` can object to. Most items touch none, and skip it."""
        world, top = self.world, self.top.path
        yield from chain(self.facts.tree.protected, world.records.protected, world.records.own)
        yield from (path for shelf in world.records.shelves for path in shelf.needed_paths)
        yield from chain(world.mounts.paths.below(top), self._evidence.below(top))
        yield from chain(
            (use.path for use in world.uses.inside(top)), (run.folder for run in self.runs.values())
        )

    def _having(self, role: PathRole) -> dict[str, MeasuredPath]:
        return {part.path: part for part in self.parts if part.role is role}

    def is_spoken_for(self, path: str) -> bool:
        """Whether the path is a run's evidence, or lies in a folder that our own records account for."""
        return self.facts.around.in_evidence or bool(self._spoken_for.above(path))

    def tasks(self) -> list[MeasuredPath]:
        """Return the folders that are shown as tasks, and whose age and users count for their scratch."""
        if self.root.behaviour.holds_repositories:
            if self.top.path in self.scratch:
                return [self.top]
            found = PathSet(self.checkouts)
            checkouts = [part for path, part in self.checkouts.items() if found.is_outermost(path)]
            return [self.top, *checkouts] if self.is_project_without_git else checkouts
        return [] if self.root.kind in (RootKind.WORKTREE, RootKind.SERVICE) else [self.top]

    @cached_property
    def is_project_without_git(self) -> bool:
        """Whether its top is no checkout, and yet a person's project. Checkouts may lie deeper in it."""
        root, top = self.root, self.top.path
        if (
            not root.behaviour.holds_repositories
            or root.preset
            or root.is_shared
            or name_of(top).startswith(".")
        ):
            return False
        if root.max_size is not None:  # its bytes would make the root's worktrees expire early
            return False
        if top in self.scratch or self.repositories.above(top):
            return False
        if any(not self.repositories.above(path) for path in self.scratch):
            return True
        is_for_code = root.origin is Origin.DECLARED or locations.is_named_for_code(name_of(root.path))
        return is_for_code and bool(self.top.files) and not self.checkouts

    def worktree_around(self, path: str) -> MeasuredPath | None:
        found = self._worktrees.above(path)
        return self.checkouts[found] if found else None

    def scratch_in(self, folder: MeasuredPath) -> list[MeasuredPath]:
        return [self.scratch[path] for path in self._scratch_paths.below(folder.path)]

    def is_in_scratch(self, path: str) -> bool:
        return bool(self._scratch_paths.above(path))

    def risk_of(self, folder: MeasuredPath) -> str:
        return next((part.rule.risk for part in self.scratch_in(folder) if part.rule and part.rule.risk), "")

    def belongs_to(self, path: str, task: MeasuredPath) -> bool:
        """Whether activity at the path counts for the task. In a `repos` root a worktree's does not."""
        return not self.root.behaviour.holds_repositories or not self._is_in_inner_worktree(path, task)

    def _is_in_inner_worktree(self, path: str, task: MeasuredPath) -> bool:
        worktree = self._worktrees.above(path)
        return bool(worktree and worktree != task.path and within(worktree, task.path))

    def last_activity(self, task: MeasuredPath) -> float:
        """Return the newest file time, commit in a worktree, or agent's turn in the task."""
        moves = ((path, self.git[path].last_moved) for path in self._worktrees.below(task.path))
        visits = ((each.folder, each.time) for each in self.world.agents.visits_to(task.path))
        times = (time for path, time in chain(moves, visits) if self.belongs_to(path, task))
        # A task or a temp folder expires with nobody there, so a mere look by git holds it.
        expires = task.path == self.top.path and self.root.behaviour.is_throwaway
        return max(task.newest, self.facts.tree.looked_at if expires else 0, *times)

    def item(
        self,
        *,
        kind: str,
        shape: Shape,
        rule: str,
        target: MeasuredPath,
        task: MeasuredPath,
        objections: Iterable[Objection],
        newest: float,
        limit: float,
        timing: Iterable[Objection] | None = None,
        why_it_may_go: str = "",
        way_back: str | None = None,
        loss: Loss | None = None,
        doubt: Objection | None = None,
        row_group: str = "",
    ) -> Item:
        """Return the item, with the shared guards added.

        `timing` replaces the objections to its age, and `doubt` the root's objection to its ownership.
        """
        now = self.world.now
        if not doubt and self._doubt and shape is not Shape.RUN:
            doubt = review(Code.NOT_OWNED, self._doubt)
        if timing is None:
            timing = guards.of_age(newest, limit, now)
        return Item(
            path=target.path,
            kind=kind,
            shape=shape,
            disk=(self._disk or self.world.mounts.filesystem(target.path)).path,
            rule=rule,
            objections=tuple(
                dict.fromkeys(chain(self._guards(target, task), objections, timing, filter(None, [doubt])))
            ),
            why_it_may_go=why_it_may_go
            or f"idle {words.span(now - newest)}, past the {words.span(limit)} limit",
            size=target.size,
            newest=newest,
            expires=newest + limit,
            way_back=way_back,
            loss=loss,
            row_group=row_group,
            hard_links=target.hard_links,
            lockfile=target.lockfile,
            task=task.path,
            scan_unit=self.scan_unit,
            identity=target.identity,
            files=target.files,
            linked=target.linked,
            own_newest=target.newest,
            risk=self.risk_of(target) if self.scratch else "",
            worktrees=tuple(self.git[path] for path in self._worktrees.below(target.path)),
            is_wanted=self._is_attended(target, task),
        )

    def _guards(self, target: MeasuredPath, task: MeasuredPath) -> Iterator[Objection]:
        """What stops any deletion, whatever its rule."""
        world = self.world
        if world.records.error:
            yield keep(Code.PROBE_FAILED, world.records.error)
        if world.uses.error:
            yield keep(Code.PROBE_FAILED, f"cannot tell whether it is in use: {world.uses.error}")
        for script in world.uses.inside(ANY_ENVIRONMENT)[:1]:
            if any(part.rule and part.rule.is_environment for part in self.scratch_in(target)):
                yield keep(Code.PROBE_FAILED, f"cannot tell whether it is in use: an environment is {script}")
        if self._guarded.touching(task.path):
            yield from self._of_others(target, task)
        if target.hazards or task.hazards:
            yield from guards.of_contents(target, task)

    def _of_others(self, target: MeasuredPath, task: MeasuredPath) -> Iterator[Objection]:
        """What other people, processes and mounts have to do with it."""
        world = self.world
        if found := self._protected.touching(target.path):
            how = "by you" if found in world.records.protected else f"by {KEEP_MARKER} or `protect`"
            where = "" if found == target.path else f" at {inner(found, task.path)}"
            yield keep(Code.PROTECTED, f"protected {how}{where}")
        if any(overlap(path, target.path) for path in world.records.own):
            yield keep(Code.OWN_FILES, "holds hygiene's own configuration or state")
        yield from guards.of_shelves(world.records.shelves, target.path)
        for mount in world.mounts.paths.below(target.path):
            yield guards.of_mount(mount, target.path)
        yield from guards.of_use(self._users(target, task), target.path, task.path)
        for run in self.runs.values():
            if run.state is RunState.RUNNING and overlap(run.folder, target.path):
                ended = isinstance(run, AgentSession) and run.ended is not None
                alive = "its session has ended, but its agent is open" if ended else "its job is running"
                yield keep(Code.IN_USE, f"{alive}, pid {run.wrapper.pid}")
        for path in self._evidence.below(target.path)[:1]:
            yield keep(Code.EVIDENCE, f"holds the evidence of a run ({inner(path, target.path)})")

    def _users(self, target: MeasuredPath, task: MeasuredPath) -> list[Use]:
        uses = self.world.uses.inside(task.path)
        return [use for use in uses if within(use.path, target.path) or self.belongs_to(use.path, task)]

    def of_checkout_around(self, target: MeasuredPath) -> Iterator[Objection]:
        if locations.is_in_vcs_store(target.path):
            yield keep(Code.VCS_STORE, "part of a repository's own store")
        if around := self.repositories.above(parent(target.path)):
            yield from git_objections.of_enclosing_checkout(self.git[around], target.path)

    def is_in_a_checkout(self, path: str) -> bool:
        return bool(self.repositories.above(parent(path)) or self._other_checkouts.above(parent(path)))

    def of_other_checkout_around(self, target: MeasuredPath) -> Iterator[Objection]:
        if self._other_checkouts.above(parent(target.path)):
            yield review(
                Code.MAYBE_TRACKED, "its checkout is not git, so we cannot ask whether it is tracked"
            )

    def of_scratch(self, part: MeasuredPath) -> Iterator[Objection]:
        """Yield the objections to taking it for scratch at all, by its rule and its place."""
        rule = part.rule
        if found := part.hazards.get(Hazard.OTHER_VCS):
            yield guards.of_other_vcs(found, part.path)
        if rule and rule.doubt:
            yield review(Code.NO_WAY_BACK, rule.doubt)
        # Some frameworks have people write their own modules in `src/node_modules`.
        if rule and (rule.plain_word or (part.path.endswith("/src/node_modules") and not rule.beside)):
            project = self.repositories.above(parent(part.path)) or self.top.path
            if locations.is_in_source_tree(relative(part.path, max(project, self.top.path, key=len))):
                text = f"`{inner(part.path, part.path)}` among sources or documents may be a person's folder"
                yield review(Code.AMONG_SOURCES, text, part.path)
        if rule and (rule.plain_word or not part.is_folder or part.path in self.facts.tree.maybe_tracked):
            yield from self.of_other_checkout_around(part)

    def of_scratch_inside(self, folder: MeasuredPath) -> Iterator[Objection]:
        """Yield the objections to the untracked scratch that a folder would take with it."""
        if found := folder.hazards.get(Hazard.OTHER_VCS):
            yield guards.of_other_vcs(found, folder.path)
        for part in self.scratch_in(folder):
            around = self.repositories.above(parent(part.path))
            if not around or part.path not in self.git[around].tracked:
                yield from guards.within_folder(self.of_scratch(part), part.path, folder.path)
