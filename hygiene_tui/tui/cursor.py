"""The row under the cursor, and what a key can act on through it."""

from collections.abc import Sequence
from dataclasses import dataclass

from hygiene_tui.core.facts.sessions import Session, SessionKind
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.core.snapshot import Task, Worktree
from hygiene_tui.engine.projects import Project
from hygiene_tui.reports.rows import ItemRow
from hygiene_tui.tui.panes.activity import ActivityRow, ListedProcess
from hygiene_tui.tui.view_model import DecisionRow, Pane, ViewState


@dataclass(frozen=True, slots=True)
class Cursor:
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
        elif len(self.items) == 1 and self.items[0].shape is Shape.WORKTREE:
            git = self.items[0].worktrees[0]
        else:
            return False
        return git.linked and bool(
            git.dirty or git.only_here or git.ignored or git.filtered or git.lfs_missing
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
