"""The record of a `hygiene run`, and the identity of a process."""

from dataclasses import dataclass
from enum import StrEnum

SHORTCUT_LINK = "run"


class RunState(StrEnum):
    RUNNING = "running"
    ENDING = "ending"  # its own wrapper is cleaning up
    ABANDONED = "abandoned"
    KEPT = "kept"


@dataclass(frozen=True, slots=True)
class ProcessId:
    """A pid is reused; with its start it is not."""

    pid: int
    started: float


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    folder: str
    command: tuple[str, ...]
    user: str
    started: float
    boot: str
    wrapper: ProcessId
    scratch_inode: int
    processes: tuple[ProcessId, ...] = ()
    state: RunState = RunState.RUNNING
    shortcut: str = ""  # a temp folder with a link to `folder`, which keeps $TMPDIR short
    around: tuple[str, ...] = ()  # the ids of the runs that it was started in
    keep_on_failure: bool = False

    @property
    def scratch(self) -> str:
        return f"{self.folder}/scratch"

    @property
    def evidence(self) -> str:
        return f"{self.folder}/evidence"

    @property
    def temp(self) -> str:
        """The scratch by its shortest name."""
        return f"{self.shortcut}/{SHORTCUT_LINK}/scratch" if self.shortcut else self.scratch


@dataclass(frozen=True, slots=True)
class Pin:
    """A commit that only a worktree in scratch held, and the ref that holds it now."""

    commit: str
    ref: str
    repository: str
    worktree: str
