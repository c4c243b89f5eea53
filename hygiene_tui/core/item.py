"""An item is one candidate for deletion, with all that a scan found for and against deleting it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.walk import Identity, ScanUnit
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import BULK_OVERRULES, Code, Objection, Verdict, reason_of, verdict_of
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.roots import Root
from hygiene_tui.core.saving import NOTHING_TO_SAVE, Saving


class ItemType(StrEnum):
    """What sort of thing an item is, whichever kind judged it. Items are removed in this order."""

    UNFINISHED_REMOVAL = "unfinished removal"  # a folder that an interrupted purge had renamed
    SCRATCH = "scratch"  # a part of a task
    LOG = "log"  # a file with an age of its own
    RUN = "run"  # a job's scratch, which goes with any worktree in it
    WORKTREE = "worktree"
    FOLDER = "folder"  # goes whole, once git has removed the worktrees in it
    STORE = "store"  # shares its bytes with other items, so it goes last


_CAN_HOLD_ITEMS = (ItemType.WORKTREE, ItemType.FOLDER, ItemType.RUN)


@dataclass(frozen=True, slots=True)
class Footprint:
    """What the walk measured at an item's own path."""

    identity: Identity = (0, 0)
    files: int = 0
    newest: float = 0  # the last write in the item itself
    linked: int = 0  # bytes that a hard link elsewhere, or another image, also holds
    hard_links: bytes = field(default=b"", repr=False)  # a listing, as in core/hard_links.py


@dataclass(frozen=True, slots=True)
class DisplayHints:
    """How an item is listed. No verdict rests on these."""

    risk: str = ""  # a warning to show with it, as for a copy of a database
    row_group: str = ""  # the row that it shares with others like it, whatever its size


@dataclass(frozen=True, slots=True)
class ContainerDetails:
    """What only a container engine's objects have."""

    tags: tuple[str, ...] = ()  # an image's tags, and the digests that it was pulled by
    data_folder: str = ""  # where the engine keeps its data
    is_in_a_vm: bool = False  # if so, df shows the freed bytes only later


_UNMEASURED, _NO_HINTS, _NOT_A_CONTAINER = Footprint(), DisplayHints(), ContainerDetails()


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """`verdict` follows from `objections`, and says who may delete it."""

    # What it is, and where
    path: str  # for containers, "image:<id>" and the like
    kind: str  # the name of the kind that judged it
    item_type: ItemType
    rule: str
    scan_unit: ScanUnit  # what to walk in order to judge it again
    task: str = ""  # the folder whose activity and users count for it
    disk: str  # the mount point of the filesystem that it frees; empty if that is on another machine
    size: int
    footprint: Footprint = _UNMEASURED
    container: ContainerDetails = _NOT_A_CONTAINER
    display: DisplayHints = _NO_HINTS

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

    def __post_init__(self) -> None:
        object.__setattr__(self, "verdict", verdict_of(self.objections))

    @property
    def root(self) -> Root:
        return self.scan_unit.root

    @property
    def frees(self) -> int:
        """The bytes that come back if it alone goes, net of what is saved."""
        return max(0, self.size - self.footprint.linked - self.saving.cost)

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
    def is_bulk_approvable(self) -> bool:
        """Whether it is `review`, and only its age, its owner or unchecked packages stand against it."""
        return self.verdict is Verdict.REVIEW and all(
            objection.code in BULK_OVERRULES for objection in self.objections
        )

    @property
    def may_be_planned(self) -> bool:
        """Whether `g` and `--free` may select it for a person."""
        return self.verdict is Verdict.PURGE or (
            self.is_bulk_approvable and self.loss is not None and not self.is_wanted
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
    holders = [item.path for item in items if item.item_type in _CAN_HOLD_ITEMS]
    if not holders:
        return items
    paths = PathSet(holders)
    return [item for item in items if paths.is_outermost(item.path)]


def ready(items: Iterable[Item]) -> list[Item]:
    """Return the items to which nothing objects."""
    return [item for item in items if item.verdict is Verdict.PURGE]
