"""The age limits, and the objections that any item can get: for its age, its users and what is in it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config
from hygiene_tui.core.facts.processes import Use
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath
from hygiene_tui.core.facts.world import AgeLimit
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import inner, relative, within
from hygiene_tui.core.roots import Root
from hygiene_tui.core.saving import Shelf
from hygiene_tui.core.units import DAY, MINUTE

ACTIVE_FOR = 10 * MINUTE
CLOCK_SKEW = 2 * MINUTE
# The defaults for roots are in `core/roots.py`.
_WORKTREE_LIMIT = 14 * DAY
_CONTAINER_LIMIT = 7 * DAY
_RUN_SCRATCH_LIMIT = 2 * DAY


@dataclass(frozen=True, slots=True)
class IdleLimits:
    """The seconds for which each sort of item must be idle: as configured, or as this command asks."""

    config: Config
    requested: AgeLimit

    def for_root(self, root: Root) -> float:
        return self._in_force(root.age_limit, *self._written_for(root))

    def for_worktree(self, root: Root, merged: bool) -> float:
        config = self.config
        limit = _WORKTREE_LIMIT if config.worktree_age is None else config.worktree_age
        if root.max_age is not None:
            # A `repos` root has no other limit to set. Elsewhere a short one is meant for scratch alone.
            limit = root.max_age if root.behaviour.holds_repositories else max(root.max_age, limit)
        merged_age = config.merged_worktree_age if merged else None
        if merged_age is not None:
            limit = min(limit, merged_age)
        return self._in_force(limit, config.worktree_age, merged_age, *self._written_for(root))

    def for_containers(self) -> float:
        written = self.config.container_age
        return self._in_force(_CONTAINER_LIMIT if written is None else written, written)

    def for_caches(self) -> float | None:
        """Return None if caches never expire. `--older-than` replaces the limit, but does not opt in."""
        written = self.config.cache_age
        return None if written is None else self._in_force(written, written)

    def for_run_scratch(self) -> float:
        older_than = self.requested.older_than
        return _RUN_SCRATCH_LIMIT if older_than is None else older_than

    def _in_force(self, configured: float, *written: float | None) -> float:
        """Return the limit for this command. `written` are the settings that bear on the `configured` one."""
        if self.requested.older_than is not None:
            return self.requested.older_than
        if self.requested.for_guard and all(age is None for age in written):
            return self.config.guard_min_idle
        return configured

    def _written_for(self, root: Root) -> list[float | None]:
        # Of two roots at one path, the one that is kept may be the one with no `max_age`.
        declared = self.requested.declared_roots or self.config.roots
        return [root.max_age, *(other.max_age for other in declared if other.path == root.path)]


def age_objections(newest: float, limit: float, now: float) -> Iterator[Objection]:
    """Yield an objection unless what was last active at `newest` has been idle for `limit` seconds."""
    idle = max(0, now - newest)
    active_for = min(ACTIVE_FOR, limit)
    if newest - now > CLOCK_SKEW:
        text = f"holds a time {words.span(newest - now)} in the future, so its age is unknown"
        yield review(Code.FUTURE_TIME, text)
    elif idle < active_for:
        yield keep(Code.ACTIVE, f"active: written in the last {words.span(active_for)}")
    elif idle < limit:
        yield review(Code.TOO_YOUNG, f"idle {words.span(idle)}, under the {words.span(limit)} limit")


def use_objections(uses: Iterable[Use], target: str, task: str) -> Iterator[Objection]:
    """Yield one objection for each process that uses the target, or the task around it."""
    by_pid: dict[int, str] = {}
    for use in uses:
        if within(use.path, target):
            by_pid.setdefault(use.pid, str(use))
        elif not use.ours:  # the shell that started us may well stand in the task
            subject = "its task" if use.path == task else relative(use.path, task)
            by_pid.setdefault(use.pid, f"{subject} is {use}")
    yield from (keep(Code.IN_USE, text) for text in by_pid.values())


def hazard_objections(target: MeasuredPath, task: MeasuredPath) -> Iterator[Objection]:
    """Yield the objections to what the walk could not read, a mount point, and another user's file."""
    # Anything unreadable in the task could be its newest file.
    if unreadable := task.hazards.get(Hazard.UNREADABLE) or target.hazards.get(Hazard.UNREADABLE):
        yield keep(Code.UNREADABLE, f"cannot read {inner(unreadable, task.path)}")
    if mount := target.hazards.get(Hazard.MOUNT):
        yield mount_objection(mount, target.path)
    if foreign := target.hazards.get(Hazard.FOREIGN):
        yield keep(Code.OTHER_USER, f"{inner(foreign, target.path)} belongs to another user")


def mount_objection(mount: str, target: str) -> Objection:
    return keep(Code.MOUNT, f"{inner(mount, target)} is a mount point; unmount it first")


def other_vcs_objection(store: str, target: str) -> Objection:
    return keep(Code.OTHER_VCS, f"holds a repository that is not git ({inner(store, target)})")


def prefixed(objections: Iterable[Objection], whose: str) -> Iterator[Objection]:
    """Return the objections to one thing, reworded for another item that takes them on."""
    return (replace(objection, text=f"{whose}: {objection.text}") for objection in objections)


def inherited(item: Item, objections: Iterable[Objection], whose: str) -> Iterator[Objection]:
    """Return those of another's objections that the item does not have itself, reworded for it."""
    own = {(objection.code, objection.verdict) for objection in item.objections}
    return prefixed((other for other in objections if (other.code, other.verdict) not in own), whose)


def shelf_objections(shelves: Iterable[Shelf], target: str) -> Iterator[Objection]:
    """Yield an objection for each shelf that cannot come back without something in the target."""
    for shelf in shelves:
        whose = f"the shelf {shelf.id} of {shelf.path}"
        if shelf.whole and within(shelf.git_dir, target):
            yield keep(Code.SHELF_NEEDS_IT, f"{whose} needs the repository in it; restore or drop that first")
        for path in shelf.needs:
            if within(path, target):
                yield review(Code.SHELF_NEEDS_IT, f"{whose} is rebuilt from {inner(path, target)}", path)
