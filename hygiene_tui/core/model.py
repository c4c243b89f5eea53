"""What the policy decided, and what came of it: Snapshot, Plan, Approval, Report."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from hygiene_tui.core.config import Root
from hygiene_tui.core.facts import Area, Identity, Link
from hygiene_tui.core.git_state import GitState
from hygiene_tui.core.objection import AGE_OR_OWNER, Objection, Verdict, reason_of, verdict_of
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.sessions import Session
from hygiene_tui.core.space import HeldOpen, Volume, Writer
from hygiene_tui.core.uses import Use


class Form(StrEnum):
    """What an item is, which settles how it is removed. Removal follows this order."""

    LEFTOVER = "leftover"
    SCRATCH = "scratch"
    LOG = "log"
    RUN = "run"
    WORKTREE = "worktree"
    TEMP = "temp"
    IMAGE = "image"
    BUILD_CACHE = "build-cache"
    VOLUME = "volume"


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    path: str  # for containers, "image:<id>" and the like
    form: Form
    rule: str
    objections: tuple[Objection, ...]
    why_it_may_go: str  # the reason when nothing objects
    size: int
    newest: float  # the last activity anywhere in its unit
    expires: float
    way_back: str | None = None  # a command or a sentence that brings it back
    lockfile: str = ""  # the file that the way back relies on
    unit: str = ""
    area: Area | None = None  # where to look again; None for containers
    identity: Identity = (0, 0)
    files: int = 0
    linked: int = 0
    own_newest: float = 0
    risk: str = ""
    worktrees: tuple[GitState, ...] = ()  # itself, or those inside it
    names: tuple[str, ...] = ()  # an image's tags
    verdict: Verdict = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "verdict", verdict_of(self.objections))

    @property
    def reason(self) -> str:
        return reason_of(self.objections) or self.why_it_may_go

    @property
    def only_waits(self) -> bool:
        """Whether it is `review`, and nothing but its age or its owner stands against it."""
        return self.verdict is Verdict.REVIEW and all(each.code in AGE_OR_OWNER for each in self.objections)

    @property
    def may_be_planned(self) -> bool:
        """Whether `g` and `--free` may select it for a person."""
        return self.verdict is Verdict.PURGE or (self.only_waits and self.way_back is not None)

    def has_objection(self, code: str) -> bool:
        return any(each.code == code for each in self.objections)

    def objected_to(self, *more: Objection) -> "Item":
        return replace(self, objections=tuple(dict.fromkeys((*self.objections, *more))))


@dataclass(frozen=True, slots=True)
class Task:
    path: str
    area: Area
    size: int
    scratch: int
    files: int
    newest: float
    expires: float | None = None
    users: tuple[Use, ...] = ()
    risk: str = ""
    problem: str = ""  # why the figures may be short
    checkouts: tuple[GitState, ...] = ()


@dataclass(frozen=True, slots=True)
class Worktree:
    git: GitState
    size: int
    newest: float
    stale: bool
    objections: tuple[Objection, ...]
    why_it_may_go: str = ""

    @property
    def path(self) -> str:
        return self.git.path

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.objections)

    @property
    def reason(self) -> str:
        return reason_of(self.objections) or self.why_it_may_go


@dataclass(frozen=True, slots=True)
class Findings:
    tasks: tuple[Task, ...] = ()
    items: tuple[Item, ...] = ()
    worktrees: tuple[Worktree, ...] = ()
    links: tuple[Link, ...] = ()  # until the findings of all areas are combined


@dataclass(frozen=True, slots=True)
class Growth:
    change: int
    seconds: float

    @property
    def rate(self) -> float:
        return self.change / self.seconds


@dataclass(frozen=True, slots=True)
class Snapshot:
    now: float
    roots: tuple[Root, ...] = ()
    volumes: tuple[Volume, ...] = ()
    found: Findings = Findings()
    growth: tuple[tuple[str, Growth], ...] = ()
    held_open: tuple[HeldOpen, ...] = ()
    writers: tuple[Writer, ...] = ()
    sessions: tuple[Session, ...] = ()
    warnings: tuple[str, ...] = ()
    progress: tuple[int, int] | None = None  # areas done and due, while a scan runs
    remembered: frozenset[str] = frozenset()  # tasks whose figures come from the last visit


@dataclass(frozen=True, slots=True)
class Estimate:
    low: int = 0
    high: int = 0
    up_to: bool = False  # sharing cannot be known here, so only `high` means anything
    linked: int = 0  # held by hard links outside the selection
    shared: int = 0  # reflinked, compressed or inline

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.low + other.low,
            self.high + other.high,
            self.up_to or other.up_to,
            self.linked + other.linked,
            self.shared + other.shared,
        )


@dataclass(frozen=True, slots=True)
class Plan:
    items: tuple[Item, ...]
    estimate: Estimate


@dataclass(frozen=True, slots=True)
class Approval:
    plan: Plan
    by: str  # "person", "unattended" or "run"


class Outcome(StrEnum):
    DELETED = "deleted"
    SKIPPED = "skipped"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, slots=True)
class Result:
    path: str
    rule: str
    size: int
    outcome: Outcome
    detail: str = ""
    branch: str | None = None
    commit: str | None = None


@dataclass(frozen=True, slots=True)
class Delta:
    mount: str
    before: int
    after: int

    @property
    def freed(self) -> int:
        return self.after - self.before


@dataclass(frozen=True, slots=True)
class Report:
    id: str
    started: float
    by: str
    estimate: Estimate
    results: tuple[Result, ...] = ()
    deltas: tuple[Delta, ...] = ()
    notes: tuple[str, ...] = ()  # why the delta and the estimate differ, and other remarks
    finished: bool = True

    @property
    def freed(self) -> int:
        return sum(delta.freed for delta in self.deltas)

    def having(self, outcome: Outcome) -> list[Result]:
        return [result for result in self.results if result.outcome is outcome]


def outermost(items: Iterable[Item]) -> list[Item]:
    """Without the items that lie inside another, so that no byte counts twice."""
    every = list(items)
    holders = PathSet(item.path for item in every if item.form in (Form.WORKTREE, Form.TEMP, Form.RUN))
    return [item for item in every if holders.is_outermost(item.path)]


def total(items: Iterable[Item]) -> int:
    return sum(item.size for item in outermost(items))


def ready(items: Iterable[Item]) -> list[Item]:
    return [item for item in items if item.verdict is Verdict.PURGE]


def bytes_by_verdict(items: Iterable[Item]) -> dict[Verdict, int]:
    """Each byte under the mildest verdict that reaches it."""
    every = list(items)
    purge = total(ready(every))
    deletable = total(item for item in every if item.verdict is not Verdict.KEEP)
    return {Verdict.PURGE: purge, Verdict.REVIEW: deletable - purge, Verdict.KEEP: total(every) - deletable}
