"""The explorer's rows: what grew most, and the children of any folder by size. It only reads."""

import os
import stat
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.usage import Cause, CauseKind
from hygiene_tui.core.facts.walk import Hazard
from hygiene_tui.core.paths import join
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.context import Context
from hygiene_tui.reports import usage_text
from hygiene_tui.system import host
from hygiene_tui.system.descriptors import open_folder
from hygiene_tui.system.walk.tally import BLOCK, WalkRequest
from hygiene_tui.system.walk.trees import walk_trees


@dataclass(frozen=True, slots=True)
class FolderEntry:
    path: str
    is_folder: bool
    size: int | None = None  # None until it is measured
    files: int = 0
    newest: float = 0
    remark: str = ""
    finding: Cause | None = None
    exists: bool = True  # False for a cause that is no one file or folder


def grown(snapshot: Snapshot) -> list[FolderEntry]:
    """Return every disk's causes, those of the worst disk first."""
    usages = (usage for volume in snapshot.volumes if (usage := snapshot.usage_of(volume)))
    return [
        FolderEntry(
            path=cause.path or usage_text.place(cause),
            is_folder=cause.kind in (CauseKind.FOLDER, CauseKind.WORKTREES),
            size=usage_text.size(cause),
            files=cause.node.files,
            newest=cause.node.newest,
            remark=usage_text.remarks(cause, snapshot.now),
            finding=cause,
            exists=bool(cause.deletable),
        )
        for usage in usages
        for cause in usage.findings
    ]


def browse(context: Context, folder: str, cancel: threading.Event) -> Iterator[list[FolderEntry]]:
    """Yield the whole listing at once, then each folder again as it is measured. Raises HygieneError."""
    mounts = context.scope.machine.read_mounts()
    try:
        entries = host.call_with_timeout(
            partial(_list, folder, mounts), f"browse {folder}", 5 * host.PATIENCE
        )
    except OSError as error:
        raise HygieneError("it is gone" if isinstance(error, FileNotFoundError) else cause(error)) from None
    yield entries
    folders = [entry for entry in entries if entry.size is None]
    requests = [
        WalkRequest(entry.path, mounts=frozenset(mounts.paths.below(entry.path))) for entry in folders
    ]
    for index, tree in walk_trees(requests, context.workers, cancel.is_set):
        if cancel.is_set():
            return
        top = tree.top
        remark = "partly unreadable" if Hazard.UNREADABLE in top.hazards else ""
        yield [replace(folders[index], size=top.size, files=top.files, newest=top.newest, remark=remark)]


def _list(folder: str, mounts: Mounts) -> list[FolderEntry]:
    info = os.lstat(folder)
    if not stat.S_ISDIR(info.st_mode):
        return [FolderEntry(folder, False, info.st_blocks * BLOCK, 1, info.st_mtime)]
    fd = open_folder(folder)
    try:
        return [_entry(child, join(folder, child.name), mounts) for child in os.scandir(fd)]
    finally:
        os.close(fd)


def _entry(child: os.DirEntry[str], path: str, mounts: Mounts) -> FolderEntry:
    """Return a file with its size, or a folder that has yet to be measured."""
    if path in mounts.by_path:
        return FolderEntry(path, is_folder=True, size=0, remark="another mount")
    try:
        if child.is_dir(follow_symlinks=False):
            return FolderEntry(path, is_folder=True)
        info = child.stat(follow_symlinks=False)
        remark = "link" if child.is_symlink() else ""
    except OSError:
        return FolderEntry(path, is_folder=False, size=0, remark="unreadable")
    size = info.st_blocks * BLOCK
    return FolderEntry(path, is_folder=False, size=size, files=1, newest=info.st_mtime, remark=remark)
