"""The values of a removal, from start to end: a Plan, its Approval, and the Report of what happened."""

from dataclasses import dataclass, replace
from enum import StrEnum

from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit
from hygiene_tui.core.item import Item
from hygiene_tui.core.saving import Recipe
from hygiene_tui.core.units import MB


class Authority(StrEnum):
    """Who approved a removal or a signal. The journal stores these values."""

    PERSON = "person"  # the only one who may take a `review` item
    UNATTENDED = "unattended"  # `purge --yes`
    RUN = "run"  # a job that ends, for its own scratch
    GUARD = "guard"
    SESSION = "session"  # an agent's session that ends, for its own processes
    HANDOFF = "handoff"  # a handoff's check, for its own processes


@dataclass(frozen=True, slots=True)
class Estimate:
    """The range of bytes that a plan frees. The journal stores the fields by these names."""

    low: int = 0
    high: int = 0
    up_to: bool = False  # sharing cannot be known here, so only `high` means anything
    linked: int = 0  # held by hard links outside the selection
    shared: int = 0  # reflinked, compressed or inline

    @property
    def slack(self) -> int:
        """The bytes by which df may differ without that needing a reason."""
        return max(MB, self.high // 50)

    def plus(self, size: int) -> "Estimate":
        """Return it with both ends moved by that many bytes, but not below zero."""
        return replace(self, low=max(0, self.low + size), high=max(0, self.high + size))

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
    items: tuple[Item, ...]  # in the order of removal
    estimate: Estimate


@dataclass(frozen=True, slots=True)
class Approval:
    """A request to remove the items of a plan, and who stands behind it."""

    plan: Plan
    by: Authority
    age_limit: AgeLimit = AS_CONFIGURED  # that of the scan that found the items; the recheck uses it too


class Act(StrEnum):
    """What an entry in the journal is about."""

    PURGE = "purge"
    SHELVE = "shelve"
    FILE = "file"  # one file that a person pointed at
    FOLDER = "folder"
    DROP = "drop"  # of a shelf
    PROCESS = "process"
    RESTORE = "restore"

    @property
    def frees_space(self) -> bool:
        return self not in (Act.PROCESS, Act.RESTORE)


class Outcome(StrEnum):
    DELETED = "deleted"
    EMPTIED = "emptied"
    RESTORED = "restored"
    PAUSED = "paused"
    RESUMED = "resumed"
    STOPPED = "stopped"
    KILLED = "killed"
    PASSED_ON = "passed-on"  # a signal that a run got, to its job
    SKIPPED = "skipped"
    FAILED = "failed"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True, slots=True)
class ItemResult:
    """What happened to one item, and how it comes back.

    The journal stores the fields by these names, so a new one needs a default.
    """

    path: str
    rule: str
    size: int
    outcome: Outcome
    detail: str = ""
    branch: str | None = None
    commit: str | None = None
    # The first release recorded none of the following.
    kind: str = ""
    way_back: str | None = None
    lockfile: str = ""
    lockfile_sha256: str = ""
    ignored: tuple[str, ...] = ()  # the files and folders that git ignored, and that went with it
    git_dir: str = ""  # of a worktree: the git folder that it shared with its repository
    remote: str = ""  # of a clone
    shelf: str = ""  # the id of the shelf that holds what was saved
    shelf_size: int = 0
    recipes: tuple[Recipe, ...] = ()  # for it, or for the scratch in it
    lost: int = 0  # bytes that were neither proven nor saved
    unchecked: int = 0  # bytes of packages that were neither checked for edits nor saved
    stake: str = ""  # of a purge's item: its LossCategory
    frees: int = 0  # its part of the estimate, where a file that several share counts for the last
    is_partial: bool = False  # the folder itself stayed, with what had to stay in it


@dataclass(frozen=True, slots=True)
class FreeSpaceDelta:
    """The free bytes of one disk, as df gave them before and after. The journal stores these names."""

    mount: str
    before: int
    after: int

    @property
    def freed(self) -> int:
        return self.after - self.before


@dataclass(frozen=True, slots=True)
class Report:
    """One entry in the journal, which stores `by`, `estimate` and `act` by these names."""

    id: str
    started: float
    by: Authority
    estimate: Estimate
    results: tuple[ItemResult, ...] = ()
    deltas: tuple[FreeSpaceDelta, ...] = ()
    notes: tuple[str, ...] = ()  # why the delta and the estimate differ, and other remarks
    finished: bool = True
    act: Act = Act.PURGE

    @property
    def freed(self) -> int:
        return sum(delta.freed for delta in self.deltas)

    def having(self, outcome: Outcome) -> list[ItemResult]:
        return [result for result in self.results if result.outcome is outcome]
