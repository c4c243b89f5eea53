"""What the main screen shows: a snapshot arranged for its tables, the marks, and the cursor's row."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING

from hygiene_tui.core.facts.git import MergeStatus
from hygiene_tui.core.facts.processes import Use
from hygiene_tui.core.facts.sessions import Session, SessionKind
from hygiene_tui.core.facts.space import Level, Volume
from hygiene_tui.core.facts.walk import Identity
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.core.paths import PathSet, within
from hygiene_tui.core.policy.decisions import Decision, decisions
from hygiene_tui.core.report import Estimate
from hygiene_tui.core.snapshot import ScanResult, Snapshot, Task, Worktree
from hygiene_tui.core.units import DAY, HOUR
from hygiene_tui.engine.monitor.monitor import BEAT
from hygiene_tui.engine.projects import Owners, Project, owners
from hygiene_tui.reports import disk_text, rows, usage_text
from hygiene_tui.reports.lines import Line
from hygiene_tui.reports.rows import ItemRow
from hygiene_tui.reports.usage_text import CauseLine
from hygiene_tui.tui.panes.activity import ActivityRow, ListedProcess, activity_rows
from hygiene_tui.tui.widgets import text

if TYPE_CHECKING:
    from hygiene_tui.features.schedule.upcoming import Upcoming
    from hygiene_tui.features.worktree_changes import WorktreeSummary

PERIODS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 30 * DAY}


@dataclass(frozen=True, slots=True, eq=False)
class DecisionRow:
    """A heading of the preview. Without a `decision`, it holds what is kept."""

    decision: Decision | None
    rows: Sequence[ItemRow]

    @property
    def key(self) -> str:
        return self.decision.category if self.decision else "kept"

    @property
    def items(self) -> Sequence[Item]:
        return (*self.decision.items, *self.decision.inner) if self.decision else ()


class Pane(StrEnum):
    TASKS = "tasks"
    WORKTREES = "worktrees"
    PURGE = "purge"
    SESSIONS = "sessions"
    ACTIVITY = "activity"

    @property
    def label(self) -> str:
        return "Projects" if self is Pane.TASKS else self.title()


@dataclass(frozen=True, slots=True)
class ViewModel:
    """One snapshot, sorted and indexed for the tables."""

    snapshot: Snapshot
    headline: Sequence[str] = ("READING", "the disks")
    cause: CauseLine = field(default_factory=CauseLine)
    activity: Sequence[ActivityRow] = ()
    paused: Sequence[ListedProcess] = ()
    owners: Owners = field(default_factory=Owners)
    projects: Sequence[Project] = ()
    worktrees: Sequence[Worktree] = ()
    merged: Sequence[Item] = ()  # the merged worktrees that a bulk selection may take
    decisions: Sequence[DecisionRow] = ()
    # What may go from inside an offered item, by that item's path.
    inner: Mapping[str, Sequence[Item]] = field(default_factory=dict)
    by_path: Mapping[str, Item] = field(default_factory=dict)
    users: Mapping[str, Sequence[Use]] = field(default_factory=dict)  # by task
    by_task: Mapping[str, Sequence[ItemRow]] = field(default_factory=dict)

    @property
    def cell_inputs(self) -> object:
        """What the cells of an unchanged row depend on."""
        snapshot = self.snapshot
        growth = [(usage.change.by_task, usage.change.by_project) for usage in snapshot.usage if usage.change]
        return snapshot.now // 5, growth, snapshot.roots, snapshot.progress is None, snapshot.remembered

    def users_of(self, folder: str) -> Sequence[Use]:
        """Return the uses of a task, or of a folder inside one."""
        around = (uses for task, uses in self.users.items() if within(folder, task))
        return self.users.get(folder) or [use for uses in around for use in uses if within(use.path, folder)]

    def next(self, snapshot: Snapshot, paused: Sequence[ListedProcess], home: str) -> "ViewModel":
        """Return the model of a newer snapshot. Call it on the monitor's thread, since it may sort."""
        model = replace(
            self,
            snapshot=snapshot,
            headline=disk_text.headline(snapshot),
            activity=activity_rows(snapshot, paused),
            cause=usage_text.cause(snapshot, snapshot.volumes[0], home) if snapshot.volumes else CauseLine(),
            paused=paused,
        )
        if snapshot.found is not self.snapshot.found:
            model = model._regrouped(snapshot.found)
        return replace(model, projects=model.owners.projects(snapshot))

    def _regrouped(self, found: ScanResult) -> "ViewModel":
        decided = decisions(found.items, found.items)
        headings = [
            DecisionRow(decision, _biggest_first(rows.grouped(decision.items))) for decision in decided
        ]
        kept = rows.grouped(item for item in found.items if item.verdict is Verdict.KEEP)
        if kept:
            headings.append(DecisionRow(None, _biggest_first(kept)))
        inner: dict[str, list[Item]] = {}
        for decision in (decision for decision in decided if decision.inner):
            tops = PathSet(item.path for item in decision.items)
            for item in decision.inner:
                inner.setdefault(tops.above(item.path) or "", []).append(item)
        groups = [row for heading in headings for row in heading.rows]
        groups += (rows.alone(item) for items in inner.values() for item in items)
        by_path = {item.path: item for item in found.items}
        by_task: dict[str, list[ItemRow]] = {}
        for group in groups:
            first = group.first
            task = first.scan_unit.path if first.item_type is ItemType.LOG else first.task
            by_task.setdefault(task, []).append(group)
        return replace(
            self,
            owners=owners(found),
            worktrees=sorted(found.worktrees, key=_merged_first),
            merged=[
                by_path[tree.path]
                for tree in found.worktrees
                if tree.git.commits.merge_status is MergeStatus.MERGED
                and tree.path in by_path
                and by_path[tree.path].may_be_planned
            ],
            decisions=headings,
            inner=inner,
            by_path=by_path,
            users={task.path: task.users for task in found.tasks if task.users},
            by_task=by_task,
        )


def frees_if_less(items: Sequence[Item]) -> int | None:
    """Return what these free on their own, or None if that is within 5% of their size."""
    frees = sum(item.frees for item in items)
    return frees if frees < 0.95 * sum(item.size for item in items) else None


def _biggest_first(found: Iterable[ItemRow]) -> list[ItemRow]:
    return sorted(found, key=lambda row: (row.first.verdict.strictness, -row.size, row.key))


def _merged_first(tree: Worktree) -> tuple[bool, int, int, str]:
    return (
        tree.git.commits.merge_status is not MergeStatus.MERGED,
        tree.verdict.strictness,
        -tree.size,
        tree.path,
    )


class Marks:
    """`purge` items start marked. A mark belongs to a path and to the very folder that was there."""

    def __init__(self) -> None:
        self._cleared: set[str] = set()
        self._by_hand: dict[str, Identity] = {}

    def has(self, item: Item) -> bool:
        if item.verdict is Verdict.PURGE:
            return item.path not in self._cleared
        return item.verdict is Verdict.REVIEW and self._by_hand.get(item.path) == item.footprint.identity

    def set(self, items: Iterable[Item], marked: bool) -> None:
        for item in items:
            if marked:
                self._cleared.discard(item.path)
            else:
                self._cleared.add(item.path)
            if marked and item.verdict is Verdict.REVIEW:
                self._by_hand[item.path] = item.footprint.identity
            else:
                self._by_hand.pop(item.path, None)

    def drop_marks_by_hand(self, purged: Iterable[Item]) -> None:
        """A mark by hand serves for one purge. What was unmarked stays so."""
        paths = PathSet(item.path for item in purged)
        self._by_hand = {path: identity for path, identity in self._by_hand.items() if not paths.above(path)}

    def drop_kept(self, items: Mapping[str, Item]) -> None:
        """What has been in use since it was marked must be marked again."""
        kept = [path for path in self._by_hand if path in items and items[path].verdict is Verdict.KEEP]
        for path in kept:
            del self._by_hand[path]


class ViewState:
    """What the panes draw from: the latest model, the marks, and what was read in the background."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.model = ViewModel(Snapshot(0, progress=(0, 0)))
        self.marks = Marks()
        self.suspects: set[tuple[str, float]] = set()  # the marked ones, each by its key and its start
        self.upcoming: Upcoming | None = None
        self.due: int | None = None  # what the next purge will free
        self.changes: dict[
            str, tuple[Worktree, WorktreeSummary]
        ] = {}  # of the worktrees that the cursor has been on
        self.chosen: list[Item] = []
        self.changed_at = 0.0  # when we last freed space, by the monotonic clock
        self.estimate: Estimate | None = None
        self.read_paused: Callable[[], Sequence[ListedProcess]] = tuple  # replaced at the first signal

    @property
    def snapshot(self) -> Snapshot:
        return self.model.snapshot

    @property
    def now(self) -> float:
        return self.model.snapshot.now

    @property
    def period(self) -> str:
        """Its name, as in "the last day"."""
        return next(name for name, seconds in PERIODS.items() if seconds == self.snapshot.period)

    @property
    def growth_title(self) -> str:
        """Names the period, and the scan that it is measured from."""
        since = (
            usage_text.since(self.snapshot.since, self.now) if self.snapshot.since else "no earlier scan yet"
        )
        return f"growth in the last {self.period} ({since})"

    @property
    def is_low(self) -> bool:
        return any(volume.level is not Level.OK for volume in self.snapshot.volumes)

    @property
    def is_settling(self) -> bool:
        """Whether the gauges may not yet show what we last freed."""
        return time.monotonic() < self.changed_at + 1.5 * BEAT

    @property
    def marked_suspects(self) -> list[Session]:
        suspects = (session for session in self.snapshot.sessions if session.kind is SessionKind.SUSPECT)
        return [suspect for suspect in suspects if (suspect.key, suspect.started) in self.suspects]

    def volume(self, mount: str) -> Volume | None:
        """Return that disk, or else the worst one."""
        volumes = self.snapshot.volumes
        return next((volume for volume in volumes if volume.mount == mount), volumes[0] if volumes else None)

    def mount_after(self, volume: Volume) -> str:
        mounts = sorted(volume.mount for volume in self.snapshot.volumes)
        return next((mount for mount in mounts if mount > volume.mount), mounts[0])

    def short(self, path: str) -> str:
        return rows.tilde(path, self.home)

    def path_line(self, path: str) -> Line:
        """Return the path so that shortening it spares its project."""
        owner = self.model.owners.of(path)
        return text.path_line(self.short(path), owner.name if owner and owner.path else "")

    def recount(self) -> bool:
        """Work out what is marked now, and return whether that has changed."""
        self.marks.drop_kept(self.model.by_path)
        confirmed = (item for item in self.snapshot.found.items if item.path not in self.snapshot.remembered)
        chosen = list(filter(self.marks.has, confirmed))
        same = [(item.path, item.size) for item in chosen] == [(item.path, item.size) for item in self.chosen]
        self.chosen = chosen
        if not same:
            self.estimate = None
        return not same


@dataclass(frozen=True, slots=True)
class Cursor:
    """The row under the cursor, and what a key can act on through it."""

    pane: Pane
    row: object  # None in an empty table
    view: ViewState

    @property
    def path(self) -> str:
        return self.row.folder if isinstance(self.row, Session) else getattr(self.row, "path", "")

    @property
    def items(self) -> Sequence[Item]:
        """The candidates for deletion that the row stands for."""
        if isinstance(self.row, Worktree) and (item := self.view.model.by_path.get(self.row.path)):
            return [item]
        return self.row.items if isinstance(self.row, ItemRow) else []

    @property
    def can_open(self) -> bool:
        return self.path.startswith("/") or len(self.items) > 1 or isinstance(self.row, Project | DecisionRow)

    @property
    def can_mark(self) -> bool:
        if isinstance(self.row, DecisionRow):
            return bool(self.row.decision)
        return bool(self.suspect or (self.items and self.items[0].verdict is not Verdict.KEEP))

    @property
    def suspect(self) -> Session | None:
        return self.row if isinstance(self.row, Session) and self.row.kind is SessionKind.SUSPECT else None

    @property
    def ended_session(self) -> Session | None:
        return self.row if isinstance(self.row, Session) and self.row.is_over else None

    @property
    def worktree(self) -> Worktree | None:
        """The worktree at the row's path, in whichever pane."""
        model = self.view.model
        if not isinstance(self.row, Worktree | Task | ItemRow) or self.path not in model.owners.worktrees:
            return None
        return next((tree for tree in model.worktrees if tree.path == self.path), None)

    @property
    def deletable(self) -> str:
        """The file or folder that a person can point at through it."""
        return self.row.deletable if isinstance(self.row, ActivityRow) else ""

    @property
    def can_protect(self) -> bool:
        return isinstance(self.row, Task | Worktree | ItemRow)

    @property
    def can_shelve(self) -> bool:
        """Whether it is a worktree that holds work. The shelf itself decides whether that can be saved."""
        if isinstance(self.row, Worktree):
            git = self.row.git
        elif len(self.items) == 1 and self.items[0].item_type is ItemType.WORKTREE:
            git = self.items[0].worktrees[0]
        else:
            return False
        return git.linked and bool(
            git.dirty
            or git.commits.only_here
            or git.ignored_files.unique
            or git.work.filtered
            or git.work.lfs_missing
        )

    @property
    def file(self) -> str:
        return self.row.path if isinstance(self.row, ActivityRow) and self.row.is_file else ""

    @property
    def processes(self) -> list[ListedProcess]:
        """Those that the row names: a writer, a session's members, or what keeps a folder in use."""
        row = self.row
        if isinstance(row, ActivityRow):
            return [row.process] if row.process else []
        if isinstance(row, Session):
            return [
                ListedProcess(member.id.pid, member.name, member.id, member.depth) for member in row.members
            ]
        if isinstance(row, Task):
            folder = row.path
        elif self.items and self.items[0].has_objection(Code.IN_USE):
            folder = self.items[0].task or self.items[0].path
        else:
            return []
        uses = (use for use in self.view.model.users_of(folder) if not use.ours)
        return list(dict.fromkeys(ListedProcess(use.pid, use.name) for use in uses))

    @property
    def abandoned_run(self) -> Session | None:
        row = self.row
        if isinstance(row, Session) and row.run and row.members and row.state in ("abandoned", "kept"):
            return row
        return None
