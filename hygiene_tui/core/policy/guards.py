"""The objections that every kind of item shares: its age, its users, and what the walk saw in it."""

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


def of_age(newest: float, limit: float, now: float) -> Iterator[Objection]:
    idle = now - newest
    if idle < -CLOCK_SKEW:
        text = f"holds a time {words.span(-idle)} in the future, so its age is unknown"
        yield review(Code.FUTURE_TIME, text)
    elif max(idle, 0) < min(ACTIVE_FOR, limit):
        yield keep(Code.ACTIVE, f"active: written in the last {words.span(min(ACTIVE_FOR, limit))}")
    elif max(idle, 0) < limit:
        yield review(Code.TOO_YOUNG, f"idle {words.span(idle)}, under the {words.span(limit)} limit")


def of_use(uses: Iterable[Use], target: str, unit: str) -> Iterator[Objection]:
    """Yield one objection for each process."""
    by_pid: dict[int, str] = {}
    for use in uses:
        # The shell that started us may well stand in the task.
        if within(use.path, target):
            by_pid.setdefault(use.pid, str(use))
        elif not use.ours:
            by_pid.setdefault(
                use.pid, f"{'its task' if use.path == unit else relative(use.path, unit)} is {use}"
            )
    yield from (keep(Code.IN_USE, text) for text in by_pid.values())


def of_contents(target: MeasuredPath, unit: MeasuredPath) -> Iterator[Objection]:
    # Anything unreadable in the unit could be its newest file.
    if found := unit.hazards.get(Hazard.UNREADABLE) or target.hazards.get(Hazard.UNREADABLE):
        yield keep(Code.UNREADABLE, f"cannot read {inner(found, unit.path)}")
    if found := target.hazards.get(Hazard.MOUNT):
        yield of_mount(found, target.path)
    if found := target.hazards.get(Hazard.FOREIGN):
        yield keep(Code.OTHER_USER, f"{inner(found, target.path)} belongs to another user")


def of_mount(mount: str, target: str) -> Objection:
    return keep(Code.MOUNT, f"{inner(mount, target)} is a mount point; unmount it first")


def of_other_vcs(store: str, target: str) -> Objection:
    return keep(Code.OTHER_VCS, f"holds a repository that is not git ({inner(store, target)})")


def prefixed(objections: Iterable[Objection], whose: str) -> Iterator[Objection]:
    return (replace(objection, text=f"{whose}: {objection.text}") for objection in objections)


def within_folder(objections: Iterable[Objection], path: str, folder: str) -> Iterable[Objection]:
    """Return the objections to a path, reworded as objections to the folder around it."""
    return objections if path == folder else prefixed(objections, relative(path, folder))


def of_shelves(shelves: Iterable[Shelf], target: str) -> Iterator[Objection]:
    """Yield an objection for each shelf that cannot come back without something in the target."""
    for shelf in shelves:
        whose = f"the shelf {shelf.id} of {shelf.path}"
        if shelf.whole and within(shelf.git_dir, target):
            yield keep(Code.SHELF_NEEDS_IT, f"{whose} needs the repository in it; restore or drop that first")
        for path in shelf.needs:
            if within(path, target):
                yield review(Code.SHELF_NEEDS_IT, f"{whose} is rebuilt from {inner(path, target)}", path)
