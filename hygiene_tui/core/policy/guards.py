"""Objections that any item can get: for its age, its users, its shelves, and what the walk saw in it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.uses import Use
from hygiene_tui.core.facts.walk import Hazard, MeasuredPath
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import inner, relative, within
from hygiene_tui.core.saving import Shelf
from hygiene_tui.core.units import MINUTE

ACTIVE_FOR = 10 * MINUTE
CLOCK_SKEW = 2 * MINUTE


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


def shelf_objections(shelves: Iterable[Shelf], target: str) -> Iterator[Objection]:
    """Yield an objection for each shelf that cannot come back without something in the target."""
    for shelf in shelves:
        whose = f"the shelf {shelf.id} of {shelf.path}"
        if shelf.whole and within(shelf.git_dir, target):
            yield keep(Code.SHELF_NEEDS_IT, f"{whose} needs the repository in it; restore or drop that first")
        for path in shelf.needs:
            if within(path, target):
                yield review(Code.SHELF_NEEDS_IT, f"{whose} is rebuilt from {inner(path, target)}", path)
