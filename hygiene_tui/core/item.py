"""An item is one candidate for deletion, with all that a scan found for and against deleting it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.walk import Identity, ScanUnit
from hygiene_tui.core.loss import Loss as Loss
from hygiene_tui.core.objection import BULK_OVERRULES, Code, Objection, Verdict, reason_of, verdict_of
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.roots import Root
from hygiene_tui.core.saving import NOTHING_TO_SAVE, Saving


class Shape(StrEnum):
    """What sort of thing an item is, whichever kind judged it. Items are removed in this order."""

    LEFTOVER = "unfinished removal"  # a folder that an interrupted purge had renamed
    SCRATCH = "scratch"  # a part of a task
    LOG = "log"  # a file with an age of its own
    RUN = "run"  # a job's scratch, which goes with any worktree in it
    WORKTREE = "worktree"
    FOLDER = "folder"  # goes whole, once git has removed the worktrees in it
    STORE = "store"  # shares its bytes with other items, so it goes last


_CAN_HOLD_ITEMS = (Shape.WORKTREE, Shape.FOLDER, Shape.RUN)


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """`verdict` follows from `objections`, and says who may delete it."""

    # What it is, and where
    path: str  # for containers, "image:<id>" and the like
    kind: str  # the name of the kind that judged it
    shape: Shape
    rule: str
    scan_unit: ScanUnit  # what to walk in order to judge it again
    task: str = ""  # the folder whose activity and users count for it
    disk: str  # the mount point of the filesystem that it frees; empty if that is on another machine
    size: int
    identity: Identity = (0, 0)
    files: int = 0
    linked: int = 0  # bytes that a hard link elsewhere, or another image, also holds
    hard_links: bytes = field(default=b"", repr=False)  # a listing, as in core/hard_links.py
    own_newest: float = 0

    # Whether it may go
    objections: tuple[Objection, ...]
    verdict: Verdict = field(init=False)
    why_it_may_go: str  # the reason when nothing objects
    waived: tuple[Objection, ...] = ()  # objections to its age, set aside since its root is over its budget
    is_wanted: bool = False  # by a live session, or by a link from something that cannot go early
    newest: float  # the last activity anywhere in its task
    expires: float

    # What is lost with it
    way_back: str | None = None  # a command or a sentence that brings it back
    lockfile: str = ""  # the file that the way back relies on
    loss: Loss | None = None  # None if no plan may select it for a person, as when it has no way back
    saving: Saving = NOTHING_TO_SAVE

    # How it is removed
    worktrees: tuple[GitState, ...] = ()  # itself, or those inside it
    members: tuple[str, ...] = ()  # what is removed for it: an engine's ids, a cache's entries, side files
    depth: int = 0  # the deepest goes first: an image before its base, an install before what proves it
    fields: tuple[tuple[str, str], ...] = ()  # what its kind noted for `steps` and `describe`

    # For one kind or one use alone
    risk: str = ""
    row_group: str = ""
    names: tuple[str, ...] = ()
    stored_in: str = ""
    frees_late: bool = False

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
    def first_keep(self) -> Objection | None:
        """The first objection that nobody can overrule."""
        return next((objection for objection in self.objections if objection.verdict is Verdict.KEEP), None)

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
        is_wholly_proven = self.saving.only_records and not self.saving.lost
        return bool(self.way_back and self.loss) and is_wholly_proven and not self.is_wanted

    def saving_less(self) -> "Item":
        """Return the item as it goes when a person declines to save its big ignored files."""
        return replace(self, saving=self.saving.reduced or self.saving)

    def has_objection(self, code: Code) -> bool:
        return any(objection.code == code for objection in self.objections)

    def objected_to(self, *more: Objection) -> "Item":
        return replace(self, objections=tuple(dict.fromkeys((*self.objections, *more))))


def outermost(items: Iterable[Item]) -> list[Item]:
    """Return the items that lie inside no other, so that no byte counts twice."""
    items = list(items)
    holders = [item.path for item in items if item.shape in _CAN_HOLD_ITEMS]
    if not holders:
        return items
    paths = PathSet(holders)
    return [item for item in items if paths.is_outermost(item.path)]


def ready(items: Iterable[Item]) -> list[Item]:
    """Return the items to which nothing objects."""
    return [item for item in items if item.verdict is Verdict.PURGE]


# OLD FORM
def total(items: Iterable[Item], among: Iterable[Item] | None = None) -> int:
    from hygiene_tui.core import ledger

    return ledger.total(items, among)


def lost_with(items: Iterable[Item]) -> int:
    from hygiene_tui.core import ledger

    return ledger.lost_with(items)


def bytes_by_verdict(items: Iterable[Item]) -> dict[Verdict, int]:
    from hygiene_tui.core import ledger

    return ledger.bytes_by_verdict(items)
