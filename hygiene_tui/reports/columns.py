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
    cell: Callable[[T_contra, float], str]  # of a row, at a time
    right: bool = False


def size_or_dash(count: int) -> str:
    return words.size(count) if count else "-"


def _expires(task: Task, now: float) -> str:
    if task.expires is None:
        return "-"
    return "expired" if task.expires <= now else words.span(task.expires - now)


def _commits(tree: Worktree, now: float) -> str:
    git = tree.git
    return git.standing + (
        f" {git.unpushed:,}" if git.standing is MergeStatus.UNPUSHED and git.unpushed else ""
    )


def _memory(session: Session, now: float) -> str:
    moved = abs(session.memory_change) > max(10 * MB, session.memory // 20)
    return size_or_dash(session.memory) + (" " if not moved else "↑" if session.memory_change > 0 else "↓")


SIZE: TextColumn[Task | Worktree] = TextColumn("SIZE", lambda it, _: size_or_dash(it.size), right=True)
IDLE: TextColumn[Task | Worktree] = TextColumn("IDLE", lambda it, now: rows.idle(it.newest, now), right=True)
SCRATCH: TextColumn[Task] = TextColumn("SCRATCH", lambda it, _: size_or_dash(it.scratch), right=True)
EXPIRES = TextColumn("EXPIRES", _expires, right=True)

VERDICT: TextColumn[Worktree] = TextColumn("VERDICT", lambda it, _: it.verdict)
BRANCH: TextColumn[Worktree] = TextColumn("BRANCH", lambda it, _: it.git.branch_label)
COMMITS = TextColumn("COMMITS", _commits)

STATE: TextColumn[Session] = TextColumn("STATE", lambda it, _: it.state)
WHAT: TextColumn[Session] = TextColumn("WHAT", lambda it, _: rows.session_name(it))
AGE: TextColumn[Session] = TextColumn("AGE", lambda it, now: words.span(now - it.started), right=True)
CPU: TextColumn[Session] = TextColumn(
    "CPU", lambda it, _: f"{it.cpu:.0f}%" if it.members else "-", right=True
)
COST: TextColumn[Session] = TextColumn(
    "COST", lambda it, _: words.signed_size(it.cost) if it.cost else "-", right=True
)
MEMORY = TextColumn("MEMORY", _memory, right=True)
WRITING: TextColumn[Session] = TextColumn(
    "WRITING", lambda it, _: f"{words.size(it.write_rate)}/s" if it.write_rate else "-", right=True
)
PORTS: TextColumn[Session] = TextColumn("PORTS", lambda it, _: rows.ports(it))
