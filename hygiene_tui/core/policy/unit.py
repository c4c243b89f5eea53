"""The facts about one scan unit, indexed for the kinds that judge it.

Every kind builds its items with `IndexedUnit.item`, which adds the objections that apply to any deletion.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config
from hygiene_tui.core.facts.processes import ANY_ENVIRONMENT
from hygiene_tui.core.facts.runs import AgentSession, RunState
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath, PathRole, UnitFacts
from hygiene_tui.core.facts.world import World
from hygiene_tui.core.item import DisplayHints, Footprint, Item, ItemType
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import PathSet, inner, name_of, overlap, parent, relative, within
from hygiene_tui.core.policy import common_objections, git_objections
from hygiene_tui.core.roots import Origin
from hygiene_tui.core.rules import locations
from hygiene_tui.core.rules.file_rules import KEEP_MARKER


class IndexedUnit:
    """One walked scan unit, with the state of the machine and the configuration to judge it by."""

    def __init__(self, facts: UnitFacts, world: World, config: Config) -> None:
        self.facts = facts
        self.world = world
        self.config = config
        self.scan_unit = facts.scan_unit
        self.root = facts.scan_unit.root
        self.idle_limits = common_objections.IdleLimits(config, world.age_limit)
        self.limit = self.idle_limits.for_root(self.root)
        self._review_reason = self.scan_unit.review_reason

        # What the walk measured
        self.top = facts.tree.top
        self.parts = facts.tree.parts
        self.checkouts = self._parts_with(PathRole.CHECKOUT)
        self.scratch = self._parts_with(PathRole.SCRATCH)
        self._scratch_paths = PathSet(self.scratch)
        evidence = self._parts_with(PathRole.EVIDENCE)
        self._evidence = PathSet(path for path, part in evidence.items() if part.files)

        # Version control
        self.git = facts.git
        self.repositories = PathSet(self.git)
        self._worktrees = PathSet(path for path in self.checkouts if self.git[path].linked)
        other_checkouts = list(facts.tree.other_checkouts)
        if facts.around.other_checkout:
            other_checkouts.append(facts.around.other_checkout)
        self._other_checkouts = PathSet(other_checkouts)

        # Our own records
        records = world.records
        self.runs = {run.scratch: run for run in records.runs if overlap(run.folder, self.top.path)}
        self.unfinished_removals = {removal.trash: removal for removal in records.unfinished_removals}
        self.recorded = [part for part in self.parts if self._has_open_record(part)]
        self._accounted_for = PathSet(
            chain(evidence, self._parts_with(PathRole.TEST_OUTPUT), (part.path for part in self.recorded))
        )
        self._protected = PathSet((*facts.tree.protected, *records.protected))
        self._live_sessions = [
            run.session_id
            for run in records.runs
            if isinstance(run, AgentSession) and run.ended is None and run.state is RunState.RUNNING
        ]

        self._claimed = PathSet(path for path in self._claimed_paths() if overlap(path, self.top.path))
        self._has_mounts = bool(world.mounts.paths.below(self.top.path))
        self._top_disk = world.mounts.filesystem(self.top.path).path

    def _parts_with(self, role: PathRole) -> dict[str, MeasuredPath]:
        return {part.path: part for part in self.parts if part.role is role}

    def _has_open_record(self, part: MeasuredPath) -> bool:
        """Whether it is a run's scratch or an unfinished removal, and still is since the walk."""
        if part.role is PathRole.RUN:
            return part.path in self.runs
        return part.role is PathRole.UNFINISHED_REMOVAL and part.path in self.unfinished_removals

    # Tasks, and what lies where

    def tasks(self) -> list[MeasuredPath]:
        """Return the folders that are shown as tasks, and whose age and users count for their scratch."""
        behaviour = self.root.behaviour
        if not behaviour.shows_tasks:
            return []
        if not behaviour.holds_repositories or self.top.path in self.scratch:
            return [self.top]
        paths = PathSet(self.checkouts)
        outermost = [checkout for path, checkout in self.checkouts.items() if paths.is_outermost(path)]
        return [self.top, *outermost] if self.is_project_without_git else outermost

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

    def is_accounted_for(self, path: str) -> bool:
        """Whether the path is a run's evidence, or lies in a folder that our own records account for."""
        return self.facts.around.in_evidence or bool(self._accounted_for.above(path))

    def is_in_a_checkout(self, path: str) -> bool:
        return bool(self.repositories.above(parent(path)) or self._other_checkouts.above(parent(path)))

    def is_in_scratch(self, path: str) -> bool:
        return bool(self._scratch_paths.above(path))

    def worktree_around(self, path: str) -> MeasuredPath | None:
        worktree = self._worktrees.above(path)
        return self.checkouts[worktree] if worktree else None

    def scratch_in(self, folder: MeasuredPath) -> list[MeasuredPath]:
        return [self.scratch[path] for path in self._scratch_paths.below(folder.path)]

    def risk_of(self, folder: MeasuredPath) -> str:
        """Return the warning, such as "database copy", of the first scratch in the folder that has one."""
        for part in self.scratch_in(folder):
            if part.rule and part.rule.risk:
                return part.rule.risk
        return ""

    def belongs_to(self, path: str, task: MeasuredPath) -> bool:
        """Whether activity at the path counts for the task. In a `repos` root a worktree's does not."""
        if not self.root.behaviour.holds_repositories:
            return True
        worktree = self._worktrees.above(path)
        is_in_inner_worktree = worktree and worktree != task.path and within(worktree, task.path)
        return not is_in_inner_worktree

    def last_activity(self, task: MeasuredPath) -> float:
        """Return the newest file time, commit in a worktree, or agent's turn in the task."""
        events = [(path, self.git[path].commits.last_moved) for path in self._worktrees.below(task.path)]
        events += [(visit.folder, visit.time) for visit in self.world.agents.visits_to(task.path)]
        times = [task.newest, *(time for path, time in events if self.belongs_to(path, task))]
        # A task or a temp folder expires with nobody there, so even a `git status` in it counts.
        if task.path == self.top.path and self.root.behaviour.is_throwaway:
            times.append(self.facts.tree.git_read_at)
        return max(0, *times)

    # Items, and the objections that all of them get

    def item(
        self,
        *,
        kind: str,
        item_type: ItemType,
        rule: str,
        target: MeasuredPath,
        task: MeasuredPath,
        objections: Iterable[Objection],
        newest: float,
        limit: float,
        age_objections: Iterable[Objection] | None = None,
        not_owned: Objection | None = None,
        why_it_may_go: str = "",
        way_back: str | None = None,
        loss: Loss | None = None,
        row_group: str = "",
    ) -> Item:
        """Return the item for `target`, with the kind's own `objections` and those that all kinds share.

        `age_objections` replaces the comparison of `newest` with `limit`. `not_owned` replaces the reason,
        if the root has one, why only a person may delete it.
        """
        now = self.world.now
        if age_objections is None:
            age_objections = common_objections.age_objections(newest, limit, now)
        all_objections = [*self._shared_objections(target, task), *objections, *age_objections]
        if not_owned:
            all_objections.append(not_owned)
        elif self._review_reason and item_type is not ItemType.RUN:  # a run's record makes its scratch ours
            all_objections.append(review(Code.NOT_OWNED, self._review_reason))
        if not why_it_may_go:
            why_it_may_go = f"idle {words.span(now - newest)}, past the {words.span(limit)} limit"
        return Item(
            path=target.path,
            kind=kind,
            item_type=item_type,
            disk=self.world.mounts.filesystem(target.path).path if self._has_mounts else self._top_disk,
            rule=rule,
            objections=tuple(dict.fromkeys(all_objections)),
            why_it_may_go=why_it_may_go,
            size=target.size,
            newest=newest,
            expires=newest + limit,
            way_back=way_back,
            loss=loss,
            lockfile=target.lockfile,
            task=task.path,
            scan_unit=self.scan_unit,
            worktrees=tuple(self.git[path] for path in self._worktrees.below(target.path)),
            is_wanted=self._has_live_session(target, task),
            display=DisplayHints(row_group=row_group, risk=self.risk_of(target)),
            footprint=Footprint(
                hard_links=target.hard_links,
                identity=target.identity,
                files=target.files,
                linked=target.linked,
                newest=target.newest,
            ),
        )

    def _has_live_session(self, target: MeasuredPath, task: MeasuredPath) -> bool:
        folders = self.world.agents.attended(task.path, self._live_sessions)
        return any(self._bears_on(folder, target, task) for folder in folders)

    def _bears_on(self, path: str, target: MeasuredPath, task: MeasuredPath) -> bool:
        """Whether work at this path in the task counts for the target."""
        return within(path, target.path) or self.belongs_to(path, task)

    def _shared_objections(self, target: MeasuredPath, task: MeasuredPath) -> Iterator[Objection]:
        """Yield what stops any deletion, whatever its kind."""
        world = self.world
        if world.records.error:
            yield keep(Code.PROBE_FAILED, world.records.error)
        if world.uses.error:
            yield keep(Code.PROBE_FAILED, f"cannot tell whether it is in use: {world.uses.error}")
        # These processes run in some Python environment, and we could not find out which.
        unplaced = world.uses.inside(ANY_ENVIRONMENT)
        if unplaced and any(part.rule and part.rule.is_environment for part in self.scratch_in(target)):
            text = f"cannot tell whether it is in use: an environment is {unplaced[0]}"
            yield keep(Code.PROBE_FAILED, text)
        if self._claimed.touching(task.path):
            yield from self._claims_on(target, task)
        yield from common_objections.hazard_objections(target, task)

    def _claimed_paths(self) -> Iterator[str]:
        """Yield every path that `_claims_on` can object to. Most items touch none, and skip its loops."""
        world, top = self.world, self.top.path
        yield from self.facts.tree.protected
        yield from world.records.protected
        yield from world.records.own
        yield from (path for shelf in world.records.shelves for path in shelf.needed_paths)
        yield from world.mounts.paths.below(top)
        yield from (use.path for use in world.uses.inside(top))
        yield from (run.folder for run in self.runs.values())
        yield from self._evidence.below(top)

    def _claims_on(self, target: MeasuredPath, task: MeasuredPath) -> Iterator[Objection]:
        """Yield an objection for each protection, shelf, mount, process or run that needs the target."""
        world = self.world
        if protected := self._protected.touching(target.path):
            how = "by you" if protected in world.records.protected else f"by {KEEP_MARKER} or `protect`"
            where = "" if protected == target.path else f" at {inner(protected, task.path)}"
            yield keep(Code.PROTECTED, f"protected {how}{where}")
        if any(overlap(path, target.path) for path in world.records.own):
            yield keep(Code.OWN_FILES, "holds hygiene's own configuration or state")
        yield from common_objections.shelf_objections(world.records.shelves, target.path)
        for mount in world.mounts.paths.below(target.path):
            yield common_objections.mount_objection(mount, target.path)
        uses = [use for use in world.uses.inside(task.path) if self._bears_on(use.path, target, task)]
        yield from common_objections.use_objections(uses, target.path, task.path)
        for run in self.runs.values():
            if run.state is RunState.RUNNING and overlap(run.folder, target.path):
                has_ended = isinstance(run, AgentSession) and run.ended is not None
                why = "its session has ended, but its agent is open" if has_ended else "its job is running"
                yield keep(Code.IN_USE, f"{why}, pid {run.wrapper.pid}")
        if evidence := self._evidence.below(target.path):
            yield keep(Code.EVIDENCE, f"holds the evidence of a run ({inner(evidence[0], target.path)})")

    # Objections that a kind adds where they apply

    def git_checkout_objections(self, target: MeasuredPath) -> Iterator[Objection]:
        """Yield the objections from the git checkout, or the repository's store, in which it lies."""
        if locations.is_in_vcs_store(target.path):
            yield keep(Code.VCS_STORE, "part of a repository's own store")
        if checkout := self.repositories.above(parent(target.path)):
            yield from git_objections.of_enclosing_checkout(self.git[checkout], target.path)

    def other_checkout_objections(self, target: MeasuredPath) -> Iterator[Objection]:
        """Yield an objection if it lies in a checkout of Mercurial or the like."""
        if self._other_checkouts.above(parent(target.path)):
            text = "its checkout is not git, so we cannot ask whether it is tracked"
            yield review(Code.MAYBE_TRACKED, text)

    def scratch_objections(self, part: MeasuredPath) -> Iterator[Objection]:
        """Yield the objections to taking it for scratch at all, by its rule and its place."""
        if store := part.hazards.get(Hazard.OTHER_VCS):
            yield common_objections.other_vcs_objection(store, part.path)
        rule = part.rule
        if not rule:
            return
        if rule.review_reason:
            yield review(Code.NO_WAY_BACK, rule.review_reason)
        # Some frameworks have people write their own modules in `src/node_modules`.
        may_be_own_modules = part.path.endswith("/src/node_modules") and not rule.beside
        if (rule.has_common_name or may_be_own_modules) and self._is_among_sources(part.path):
            text = f"`{name_of(part.path)}` among sources or documents may be a person's folder"
            yield review(Code.AMONG_SOURCES, text, part.path)
        if rule.has_common_name or not part.is_folder or part.path in self.facts.tree.maybe_tracked:
            yield from self.other_checkout_objections(part)

    def _is_among_sources(self, path: str) -> bool:
        checkout = self.repositories.above(parent(path))
        project = checkout if checkout and within(checkout, self.top.path) else self.top.path
        return locations.is_in_source_tree(relative(path, project))

    def inner_scratch_objections(self, folder: MeasuredPath) -> Iterator[Objection]:
        """Yield the objections to the untracked scratch that a folder would take with it."""
        if store := folder.hazards.get(Hazard.OTHER_VCS):
            yield common_objections.other_vcs_objection(store, folder.path)
        for part in self.scratch_in(folder):
            checkout = self.repositories.above(parent(part.path))
            if checkout and part.path in self.git[checkout].folders.tracked:
                continue
            if part.path == folder.path:
                yield from self.scratch_objections(part)
            else:
                yield from common_objections.prefixed(
                    self.scratch_objections(part), relative(part.path, folder.path)
                )
