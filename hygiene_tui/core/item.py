"""A candidate for deletion, and sums over candidates."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum

from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.walk import Identity, ScanUnit
from hygiene_tui.core.hard_links import shared_files
from hygiene_tui.core.objection import BULK_OVERRULES, Code, Objection, Verdict, reason_of, verdict_of
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.roots import Root
from hygiene_tui.core.saving import NOTHING_TO_SAVE, Saving


class Shape(StrEnum):
    """How an item stands to the others, whatever its kind. Removal follows this order."""

    LEFTOVER = "leftover"  # what an interrupted purge had renamed
    SCRATCH = "scratch"  # a part of a task
    LOG = "log"  # a file with an age of its own
    RUN = "run"  # a job's scratch, which goes with any worktree in it
    WORKTREE = "worktree"
    FOLDER = "folder"  # goes whole, once git has removed the worktrees in it
    STORE = "store"  # shares its bytes with other items, so it goes last


_HOLDERS = (Shape.WORKTREE, Shape.FOLDER, Shape.RUN)  # other items can lie in these


class Loss(IntEnum):
    """What deleting an item before its time costs its owner. A plan takes the cheapest first."""

    LEAK = 1
    MERGED_WORKTREE = 2
    CACHE = 3
    DEPENDENCIES = 4  # of a task or a worktree
    LOG = 5
    CHECKOUT = 6  # a clean worktree that is not merged, or a second clone
    MAIN_DEPENDENCIES = 7
    PACKAGE_CACHE = 8  # without it, the installs that stay can no longer be checked for edits


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    path: str  # for containers, "image:<id>" and the like
    kind: str  # the name of the kind that judged it
    shape: Shape
    rule: str
    objections: tuple[Objection, ...]
    why_it_may_go: str  # the reason when nothing objects
    size: int
    newest: float  # the last activity anywhere in its unit
    expires: float
    scan_unit: ScanUnit  # where to look again
    disk: str  # the mount point of the filesystem that it frees; empty if that is on another machine
    way_back: str | None = None  # a command or a sentence that brings it back
    loss: Loss | None = None  # None if no plan may select it for a person, as when it has no way back
    lockfile: str = ""  # the file that the way back relies on
    task: str = ""  # the folder whose activity and users count for it
    identity: Identity = (0, 0)
    files: int = 0
    linked: int = 0  # bytes that a hard link elsewhere, or another image, also holds
    hard_links: bytes = field(default=b"", repr=False)  # see MeasuredPath
    own_newest: float = 0
    risk: str = ""
    saving: Saving = NOTHING_TO_SAVE
    worktrees: tuple[GitState, ...] = ()  # itself, or those inside it
    fields: tuple[tuple[str, str], ...] = ()  # what its kind noted for `steps` and `describe`
    row_group: str = ""  # the row that it shares with others like it, whatever its size
    names: tuple[str, ...] = ()  # an image's tags, and the digests that it was pulled by
    members: tuple[
        str, ...
    ] = ()  # what is removed for it: a container engine's ids, or a cache's own entries
    depth: int = 0  # the deepest goes first: an image before its base, an install before what proves it
    stored_in: str = ""  # for a container engine's object: the folder that holds the engine's data
    frees_late: bool = False  # it lies in a virtual machine, so df shows its bytes only later
    waived: tuple[Objection, ...] = ()  # to its age, since its root is over its budget
    is_wanted: bool = False  # by a live session, or by a link from something that only goes in its own time
    verdict: Verdict = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "verdict", verdict_of(self.objections))

    @property
    def root(self) -> Root:
        return self.scan_unit.root

    @property
    def frees(self) -> int:
        """The bytes that come back if it alone goes, net of what is saved."""
        return max(0, self.size - self.linked - self.saving.cost)

    @property
    def lost(self) -> int:
        """The bytes that nothing brings back."""
        return self.saving.lost if self.way_back else max(0, self.size - self.saving.size)

    @property
    def reason(self) -> str:
        return reason_of(self.objections) or self.why_it_may_go

    @property
    def only_waits(self) -> bool:
        """Whether it is `review`, and only its age, its owner or unchecked packages stand against it."""
        return self.verdict is Verdict.REVIEW and all(
            objection.code in BULK_OVERRULES for objection in self.objections
        )

    @property
    def may_be_planned(self) -> bool:
        """Whether `g` and `--free` may select it for a person."""
        return self.verdict is Verdict.PURGE or (
            self.only_waits and self.loss is not None and not self.is_wanted
        )

    @property
    def may_go_early(self) -> bool:
        """Whether a budget or the guard may take it before its time, with nobody there."""
        is_wholly_proven = self.way_back and self.loss and self.saving.only_records and not self.saving.lost
        return bool(is_wholly_proven) and not self.is_wanted

    def saving_less(self) -> "Item":
        """Return the item as it goes when a person declines to save its big ignored files."""
        return replace(self, saving=self.saving.lesser or self.saving)

    def has_objection(self, code: Code) -> bool:
        return any(objection.code == code for objection in self.objections)

    def objected_to(self, *more: Objection) -> "Item":
        return replace(self, objections=tuple(dict.fromkeys((*self.objections, *more))))


def outermost(items: Iterable[Item]) -> list[Item]:
    """Return the items that lie inside no other, so that no byte counts twice."""
    every = list(items)
    paths = [item.path for item in every if item.shape in _HOLDERS]
    holders = PathSet(paths)
    return [item for item in every if holders.is_outermost(item.path)] if paths else every


def total(items: Iterable[Item], among: Iterable[Item] | None = None) -> int:
    """Return the bytes that they take together. `among` may name more items, as `shared_files` advises."""
    counted = {item.path: item for item in outermost(items)}
    repeats = (
        files.size * max(0, sum(path in counted for path, _ in files.held_by) - 1)
        for files in shared_files(counted.values() if among is None else among)
    )
    return sum(item.size for item in counted.values()) - sum(repeats)


def lost_with(items: Iterable[Item]) -> int:
    """Return the bytes of theirs that nothing brings back."""
    losing = [item for item in outermost(items) if item.lost]
    return min(total(losing), sum(item.lost for item in losing))


def ready(items: Iterable[Item]) -> list[Item]:
    return [item for item in items if item.verdict is Verdict.PURGE]


def bytes_by_verdict(items: Iterable[Item]) -> dict[Verdict, int]:
    """Return the total for each verdict. A byte in two items counts under the milder one."""
    every = list(items)
    purge = total(ready(every), every)
    deletable = total((item for item in every if item.verdict is not Verdict.KEEP), every)
    rest = total(every, every) - deletable
    return {Verdict.PURGE: purge, Verdict.REVIEW: deletable - purge, Verdict.KEEP: rest}
