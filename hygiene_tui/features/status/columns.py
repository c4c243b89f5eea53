"""The columns that `status` and the dashboard both show. Each gives its header and its cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import Standing
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.snapshot import Task, Worktree
from hygiene_tui.features.status import rows

T_contra = TypeVar("T_contra", contravariant=True)


@dataclass(frozen=True, slots=True)
class TextColumn(Generic[T_contra]):
    title: str
    cell: Callable[[T_contra, float], str]  # of a row, at a time
    right: bool = False


def _size(count: int) -> str:
    return words.size(count) if count else "-"


def _expires(task: Task, now: float) -> str:
    if task.expires is None:
        return "-"
    return "expired" if task.expires <= now else words.span(task.expires - now)


def _commits(tree: Worktree, now: float) -> str:
    git = tree.git
    return git.standing + (f" {git.unpushed:,}" if git.standing is Standing.UNPUSHED and git.unpushed else "")


SIZE: TextColumn[Task | Worktree] = TextColumn("SIZE", lambda it, _: _size(it.size), right=True)
IDLE: TextColumn[Task | Worktree] = TextColumn("IDLE", lambda it, now: rows.idle(it.newest, now), right=True)
SCRATCH: TextColumn[Task] = TextColumn("SCRATCH", lambda it, _: _size(it.scratch), right=True)
EXPIRES = TextColumn("EXPIRES", _expires, right=True)

VERDICT: TextColumn[Worktree] = TextColumn("VERDICT", lambda it, _: it.verdict)
BRANCH: TextColumn[Worktree] = TextColumn("BRANCH", lambda it, _: it.git.branch_label)
COMMITS = TextColumn("COMMITS", _commits)

STATE: TextColumn[Session] = TextColumn("STATE", lambda it, _: it.state)
WHAT: TextColumn[Session] = TextColumn("WHAT", lambda it, _: it.name)
AGE: TextColumn[Session] = TextColumn("AGE", lambda it, now: words.span(now - it.started), right=True)
PROCS: TextColumn[Session] = TextColumn("PROCS", lambda it, _: str(len(it.members)), right=True)
MEMORY: TextColumn[Session] = TextColumn("MEMORY", lambda it, _: _size(it.memory), right=True)
PORTS: TextColumn[Session] = TextColumn("PORTS", lambda it, _: rows.ports(it))
