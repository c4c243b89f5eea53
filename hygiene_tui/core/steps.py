"""The ways to remove something. A kind names an item's steps, and `actions/delete.py` takes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hygiene_tui.core.facts.walk import Identity
from hygiene_tui.core.item import Item
from hygiene_tui.core.saving import Shelf


@dataclass(frozen=True, slots=True)
class RemoveTree:
    """Remove a file, or a folder with all that is in it."""

    path: str
    identity: Identity
    files: int
    newest: float  # its folder inherits this time, so that the task's age does not change
    worktrees: Mapping[str, str] = field(default_factory=dict)  # to unregister, with their git folders

    @staticmethod
    def of(item: Item) -> "RemoveTree":
        worktrees = {git.path: git.common_dir for git in item.worktrees}
        return RemoveTree(
            item.path, item.footprint.identity, item.footprint.files, item.footprint.newest, worktrees
        )


@dataclass(frozen=True, slots=True)
class RemoveParts:
    """Remove parts of a folder that stays. Each is checked once more, just before it goes."""

    parts: tuple[RemoveTree, ...]
    staying: tuple[str, ...]  # what lies between them
    judged_at: int  # in nanoseconds; a part that was written later stays


@dataclass(frozen=True, slots=True)
class RemoveLock:
    """Remove a worktree's stale lock. It is put back if the worktree then stays."""

    file: RemoveTree


@dataclass(frozen=True, slots=True)
class FinishRemoval:
    """Remove the rest of a folder that an interrupted purge had renamed."""

    tree: RemoveTree


@dataclass(frozen=True, slots=True)
class RemoveWorktree:
    """Have git remove a linked worktree, unforced."""

    tree: RemoveTree
    common_dir: str


@dataclass(frozen=True, slots=True)
class RemoveImage:
    names: tuple[str, ...]  # every tag and digest, or the id of an image that has none
    parents: tuple[str, ...]  # the untagged images below it, from the top; one that is still needed stays


@dataclass(frozen=True, slots=True)
class RemoveBuildCache:
    ids: tuple[str, ...]  # each before its parents


@dataclass(frozen=True, slots=True)
class RunTool:
    """Have a tool clean up after itself. If it is missing or refuses, nothing else is tried."""

    command: tuple[str, ...]
    env: Mapping[str, str]
    timeout: float


@dataclass(frozen=True, slots=True)
class EmptyLog:
    """Cut a file down to its end, in place, so that its writers carry on."""

    tree: RemoveTree
    keep: int  # bytes


@dataclass(frozen=True, slots=True)
class SaveShelf:
    """Save what exists nowhere else. If it changes before the step that removes it, that step is skipped."""

    shelf: Shelf
    only: tuple[str, ...] = ()  # the relative names to save; a `whole` shelf needs only those in scratch
    clones: tuple[str, ...] = ()  # the relative names of the clones in it, each before those that it holds
    packages: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # of each recipe, by its path
    spare: tuple[str, ...] = ()  # further names, which are left out if there is no room for them
    pins_reflog: bool = False  # a worktree's reflog may be all that holds some commits
    optional: bool = False  # the item goes even if this fails
    staying: tuple[str, ...] = ()  # the paths in it that do not go, and are no concern of the save


@dataclass(frozen=True, slots=True)
class DropShelf:
    """Remove a shelf and its pins."""

    folder: str


Step = (
    SaveShelf
    | DropShelf
    | RunTool
    | RemoveTree
    | RemoveParts
    | RemoveLock
    | FinishRemoval
    | RemoveWorktree
    | RemoveImage
    | RemoveBuildCache
    | EmptyLog
)
