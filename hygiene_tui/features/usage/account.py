"""A disk's used space as parts that add up to df."""

from dataclasses import dataclass

from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.facts.usage import Category, DiskBranch, DiskFinding, Survey, children_of
from hygiene_tui.core.snapshot import Snapshot

_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class AccountPart:
    category: Category
    size: int
    path: str = ""  # of a folder outside the roots


def survey_of(snapshot: Snapshot, volume: Volume) -> Survey | None:
    return next((survey for survey in snapshot.surveys if survey.mount == volume.mount), None)


def causes_on(snapshot: Snapshot, volume: Volume) -> list[DiskFinding]:
    """Return the findings on that disk, the likeliest cause first."""
    return [finding for finding in snapshot.causes if finding.mount == volume.mount]


def outside_findings(snapshot: Snapshot) -> list[DiskFinding]:
    """Return the findings outside the roots: those of the worst disk first, and there the likeliest cause."""
    ordered = (each for volume in snapshot.volumes for each in causes_on(snapshot, volume))
    return [finding for finding in ordered if not finding.branch.is_in_root]


def account(snapshot: Snapshot, volume: Volume, most_named: int = _MOST_NAMED) -> list[AccountPart]:
    """Return parts whose sizes add up to the used bytes exactly. None is empty."""
    parts = [AccountPart(category, size) for category, size in volume.categories]
    if survey := survey_of(snapshot, volume):
        if any(item.frees_late for item in snapshot.found.items):  # the survey has the virtual machine's file
            parts = [part for part in parts if part.category is not Category.CONTAINERS]
        named = [AccountPart(Category.OTHER, it.size - it.in_roots, it.path) for it in _other_folders(survey)]
        named = sorted(named, key=lambda part: -part.size)[:most_named]
        parts += [*named, AccountPart(Category.OTHER, survey.outside - sum(part.size for part in named))]
    parts.append(
        AccountPart(Category.DELETED, sum(it.size for it in snapshot.held_open if it.mount == volume.mount))
    )
    rest = volume.usage.used - sum(part.size for part in parts)
    if rest < 0 and survey and survey.used > volume.usage.used:
        parts = _shrunk(parts, min(-rest, survey.used - volume.usage.used))
        rest = volume.usage.used - sum(part.size for part in parts)
    parts.append(AccountPart(Category.UNREAD if rest > 0 else Category.SHARED, rest))
    return [part for part in parts if part.size]


def _shrunk(parts: list[AccountPart], freed: int) -> list[AccountPart]:
    """Take what was freed since the survey off its parts, in proportion, as we cannot know which it was."""
    surveyed = sum(part.size for part in parts if part.category is Category.OTHER)
    left = max(0, surveyed - freed)
    return [
        AccountPart(it.category, it.size * left // max(1, surveyed), it.path)
        if it.category is Category.OTHER
        else it
        for it in parts
    ]


def _other_folders(survey: Survey) -> list[DiskBranch]:
    """Return what lies directly in the home and temp folders, and is mostly outside the roots."""
    children = children_of(survey.branches)
    tops = [top for top in children.get("", ()) if not top.is_in_root]
    below = (branch for top in tops for branch in children.get(top.path, ()))
    return [branch for branch in below if 100 * (branch.size - branch.in_roots) > branch.size]
