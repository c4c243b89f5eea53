"""The columns that `status` and the dashboard both show. Each gives its header and its cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import MergeStatus
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.snapshot import Task, Worktree
from hygiene_tui.core.units import MB
from hygiene_tui.reports import rows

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
IDLE: TextColumn[Task | Worktree] = TextColumn(
    "IDLE", lambda row, now: rows.idle(row.newest, now), right=True
)
SCRATCH: TextColumn[Task] = TextColumn("SCRATCH", lambda task, _: size_or_dash(task.scratch), right=True)
EXPIRES = TextColumn("EXPIRES", _expires, right=True)

VERDICT: TextColumn[Worktree] = TextColumn("VERDICT", lambda tree, _: tree.verdict)
BRANCH: TextColumn[Worktree] = TextColumn("BRANCH", lambda tree, _: tree.git.branch_label)
COMMITS = TextColumn("COMMITS", _commits)

STATE: TextColumn[Session] = TextColumn("STATE", lambda session, _: session.state)
WHAT: TextColumn[Session] = TextColumn("WHAT", lambda session, _: rows.session_name(session))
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
PORTS: TextColumn[Session] = TextColumn("PORTS", lambda session, _: rows.ports(session))
