"""The rows and columns that `status` and the dashboard share, for items, tasks, worktrees and sessions."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import GitState, MergeStatus
from hygiene_tui.core.facts.runs import RunState
from hygiene_tui.core.facts.sessions import Session, SessionKind
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.core.paths import name_of, relative, within
from hygiene_tui.core.policy.common_objections import CLOCK_SKEW
from hygiene_tui.core.roots import Origin
from hygiene_tui.core.snapshot import Task, Worktree
from hygiene_tui.core.units import MB

_GROUP_FROM = 6  # this many similar items share a row
_ROUTINE = {Code.TOO_YOUNG, Code.NOT_OWNED, Code.ACTIVE, Code.PROTECTED, Code.TRACKED}
_SMALL = 10 * MB
_SMALL_LOG = 100 * MB


@dataclass(frozen=True, slots=True)
class ItemRow:
    """One row: a single item, or a group of small ones that share a rule and a verdict."""

    key: str
    path: str
    items: tuple[Item, ...]

    @property
    def first(self) -> Item:
        return self.items[0]

    @property
    def is_group(self) -> bool:
        return len(self.items) > 1

    @property
    def size(self) -> int:
        return sum(item.size for item in self.items)

    @property
    def frees(self) -> int:
        return sum(item.frees for item in self.items)

    @property
    def frees_less(self) -> bool:
        """Whether hard links elsewhere hold enough of it to be worth saying."""
        return self.size - self.frees > max(MB, self.size // 20)

    @property
    def newest(self) -> float:
        return max(item.newest for item in self.items)

    @property
    def suffix(self) -> str:
        """What follows the path of a group, such as "/… (50 files)"."""
        if not self.is_group:
            return ""
        count = words.count(len(self.items), "file" if self.first.item_type is ItemType.LOG else "item")
        return f"/… ({count})" if self.path.startswith("/") else f" ({count})"

    @property
    def reason(self) -> str:
        youngest = max(self.items, key=lambda item: item.newest)
        alike = all(item.reason == youngest.reason for item in self.items)
        return reason(youngest) if alike else f"the newest: {reason(youngest)}"


def grouped(items: Iterable[Item]) -> list[ItemRow]:
    """Return rows in the order of a preview: what goes, what a person decides, what stays.

    Within each, the rows of one kind stand together, and the biggest kind and row come first.
    """
    similar: dict[tuple[str, str, Verdict], list[Item]] = {}
    rows = []
    for item in items:
        if place := _group_place(item):
            similar.setdefault((place, item.rule, item.verdict), []).append(item)
        else:
            rows.append(alone(item))
    for (place, rule, verdict), members in similar.items():
        least = 2 if members[0].loss is Loss.LEAK or rule == "shelf" else _GROUP_FROM
        if len(members) >= least:
            rows.append(ItemRow(f"{place}\0{rule}\0{verdict}", place, tuple(members)))
        else:
            rows += map(alone, members)
    totals = Counter[tuple[Verdict, str]]()
    for row in rows:
        totals[row.first.verdict, row.first.kind] += row.size

    def order(row: ItemRow) -> tuple[int, int, str, int, str]:
        item = row.first
        return item.verdict.strictness, -totals[item.verdict, item.kind], item.kind, -row.size, row.key

    return sorted(rows, key=order)


def alone(item: Item) -> ItemRow:
    return ItemRow(item.path, label(item), (item,))


def _group_place(item: Item) -> str:
    """Return the folder or label under which the item may share a row, or nothing if it needs its own.

    An item whose reason is more than routine needs its own, so that a person reads it.
    """
    if item.display.row_group and (
        item.verdict is Verdict.PURGE or item.is_bulk_approvable or item.item_type is ItemType.STORE
    ):
        return item.display.row_group
    if item.root.is_shared_temp and item.is_bulk_approvable:
        return item.root.path
    if item.size >= (_SMALL_LOG if item.item_type is ItemType.LOG else _SMALL) or item.display.risk:
        return ""
    if item.item_type is ItemType.LOG:
        return item.root.path if all(objection.code in _ROUTINE for objection in item.objections) else ""
    if not _has_routine_reason(item):
        return ""
    if item.item_type is ItemType.SCRATCH:
        return item.task
    return item.root.path if item.item_type is ItemType.FOLDER else ""


def _has_routine_reason(item: Item) -> bool:
    if item.verdict is Verdict.PURGE:
        return True
    if item.verdict is Verdict.REVIEW:
        return item.is_bulk_approvable
    # The scratch of one task shares its reason for being kept; temp children each have their own.
    return item.item_type is ItemType.SCRATCH or all(
        objection.code == Code.ACTIVE for objection in item.objections
    )


def label(item: Item) -> str:
    return f"{item.path} ({', '.join(item.container.tags)})" if item.container.tags else item.path


def reason(item: Item) -> str:
    return f"{item.display.risk.upper()}: {item.reason}" if item.display.risk else item.reason


def tilde(path: str, home: str) -> str:
    if home == "/" or not within(path, home):
        return path
    return "~" if path == home else f"~/{relative(path, home)}"


def task_name(task: Task, home: str) -> str:
    return tilde(task.path, home) + (" (top-level files)" if task.scan_unit.top_level_only else "")


def name_in_project(task: Task, home: str) -> str:
    """Return the shortest name that tells the task from the others of its project."""
    root = task.scan_unit.root
    checkouts = [checkout for checkout in task.checkouts if checkout.path == task.path]
    for checkout in checkouts:
        if checkout.linked:
            return checkout.branch or name_of(task.path)
    if root.preset and not root.behaviour.holds_repositories and not root.behaviour.is_one_task:
        if task.path == root.path and not task.scan_unit.top_level_only:
            return root.preset
        if root.origin is Origin.AGENT or root.behaviour.is_cache:
            return f"{root.preset}: {name_of(task.path)}"
    if task.path == root.path or root.behaviour.holds_repositories or checkouts:
        return task_name(task, home)
    return relative(task.path, root.path)


def idle(newest: float, now: float) -> str:
    if not newest:
        return "-"
    if newest - now > CLOCK_SKEW:
        return "future"
    return "now" if now - newest < 10 else words.span(now - newest)


def users(task: Task) -> str:
    return words.some([f"{use.name} {use.pid}" for use in task.users], 2)


def repository(git: GitState) -> str:
    return name_of(git.repository).removesuffix(".git")


def change_counts(git: GitState) -> str:
    """Return the staged, modified, untracked and hidden counts, as shell prompts show them."""
    if git.error:
        return "unknown"
    counts = (
        ("+", git.work.staged),
        ("~", git.work.modified),
        ("?", git.work.untracked),
        ("!", len(git.work.hidden)),
    )
    return " ".join(f"{sign}{number}" for sign, number in counts if number) or "clean"


def session_name(session: Session) -> str:
    return f"{session.name}: {session.title}" if session.title else session.name


def session_totals(sessions: Sequence[Session], machine_memory: int) -> str:
    memory = sum(session.memory for session in sessions)
    share = f" of {words.size(machine_memory)} ({memory / machine_memory:.0%})" if machine_memory else ""
    parts = [f"memory {words.size(memory)}{share}", f"CPU {sum(session.cpu for session in sessions):.0f}%"]
    if writing := sum(session.write_rate or 0 for session in sessions):
        parts.append(f"writing {words.size(writing)}/s")
    return " · ".join(parts)


def ports(session: Session) -> str:
    return words.some([f":{port}" for port in session.ports], 2)


def session_advice(session: Session) -> str:
    if session.left is not None:
        return "; ".join(session.evidence)
    if session.kind is SessionKind.SUSPECT:
        return "; ".join(session.evidence) + ". That is no proof, so only you can stop it"
    if session.state == RunState.ABANDONED:
        return "its `hygiene run` was killed before it could clean up"
    return "it failed, and its scratch was kept" if session.state == RunState.KEPT else ""


T_contra = TypeVar("T_contra", contravariant=True)


@dataclass(frozen=True, slots=True)
class TextColumn(Generic[T_contra]):
    title: str
    cell: Callable[[T_contra, float], str]  # given the row and the present time
    right: bool = False  # aligned to the right


def size_or_dash(count: int) -> str:
    return words.size(count) if count else "-"


def _expires(task: Task, now: float) -> str:
    if task.expires is None:
        return "-"
    return "expired" if task.expires <= now else words.span(task.expires - now)


def _commits(tree: Worktree, now: float) -> str:
    git = tree.git
    if git.commits.merge_status is MergeStatus.UNPUSHED and git.commits.unpushed:
        return f"{git.commits.merge_status} {git.commits.unpushed:,}"
    return git.commits.merge_status


def _memory(session: Session, now: float) -> str:
    arrow = " "
    if abs(session.memory_change) > max(10 * MB, session.memory // 20):
        arrow = "↑" if session.memory_change > 0 else "↓"
    return size_or_dash(session.memory) + arrow


SIZE: TextColumn[Task | Worktree] = TextColumn("SIZE", lambda row, _: size_or_dash(row.size), right=True)
IDLE: TextColumn[Task | Worktree] = TextColumn("IDLE", lambda row, now: idle(row.newest, now), right=True)
SCRATCH: TextColumn[Task] = TextColumn("SCRATCH", lambda task, _: size_or_dash(task.scratch), right=True)
EXPIRES = TextColumn("EXPIRES", _expires, right=True)

VERDICT: TextColumn[Worktree] = TextColumn("VERDICT", lambda tree, _: tree.verdict)
BRANCH: TextColumn[Worktree] = TextColumn("BRANCH", lambda tree, _: tree.git.branch_label)
COMMITS = TextColumn("COMMITS", _commits)

STATE: TextColumn[Session] = TextColumn("STATE", lambda session, _: session.state)
WHAT: TextColumn[Session] = TextColumn("WHAT", lambda session, _: session_name(session))
AGE: TextColumn[Session] = TextColumn(
    "AGE", lambda session, now: words.span(now - session.started), right=True
)
CPU: TextColumn[Session] = TextColumn(
    "CPU", lambda session, _: f"{session.cpu:.0f}%" if session.members else "-", right=True
)
COST: TextColumn[Session] = TextColumn(
    "COST", lambda session, _: words.signed_size(session.cost) if session.cost else "-", right=True
)
MEMORY = TextColumn("MEMORY", _memory, right=True)
WRITING: TextColumn[Session] = TextColumn(
    "WRITING",
    lambda session, _: f"{words.size(session.write_rate)}/s" if session.write_rate else "-",
    right=True,
)
PORTS: TextColumn[Session] = TextColumn("PORTS", lambda session, _: ports(session))
