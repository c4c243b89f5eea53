"""Find what in a folder exists nowhere else. Nothing here changes anything.

Files are compared with the commit byte for byte, so no setting, flag or filter of git's can hide a change.
"""

import hashlib
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from hygiene_tui.actions.writing_git import existing_objects, git
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.shelf import IndexEntry, WorktreeState
from hygiene_tui.core.steps import SaveShelf
from hygiene_tui.system.git import git_files

SETTINGS_FILES = ("config.worktree", "info/sparse-checkout")

FileStats = Mapping[str, os.stat_result]  # by relative name, each folder before what it holds


@dataclass(frozen=True, slots=True)
class WorkToSave:
    """A folder as it was read for shelving."""

    listing: FileStats
    state: WorktreeState
    in_commit: Mapping[str, str]  # the files that the commit holds as they are, with their blobs
    staged: tuple[str, ...]  # the blobs of the index that the commit lacks

    @property
    def to_save(self) -> dict[str, os.stat_result]:
        return {
            name: info
            for name, info in self.listing.items()
            if stat.S_ISREG(info.st_mode) and name not in self.in_commit
        }


def find_work_to_save(step: SaveShelf) -> WorkToSave:
    """Return the folder's files and git state, and which of them the commit lacks.

    Raises HygieneError for what could not be brought back exactly, and OSError.
    """
    top = step.shelf.path
    listing = read_listing(top, step)
    if not step.shelf.whole:
        return WorkToSave(listing, WorktreeState(), {}, ())
    state = read_state(top)
    if (state.branch, state.commit) != (step.shelf.branch, step.shelf.commit):
        raise HygieneError("its branch or commit has just changed")
    rows = (row.partition("\t") for row in git(top, "ls-tree", "-r", "-z", state.commit).split("\0")[:-1])
    committed = {name: details.split()[2] for details, _, name in rows}
    same = {
        name: blob
        for name, blob in committed.items()
        if name in listing and stat.S_ISREG(listing[name].st_mode) and _is_blob(f"{top}/{name}", blob)
    }
    present = existing_objects(top, set(same.values()))
    staged = {each.blob for each in state.index if not each.intent_to_add} - set(committed.values())
    in_commit = {name: blob for name, blob in same.items() if blob in present}
    return WorkToSave(listing, state, in_commit, tuple(sorted(staged)))


def read_listing(top: str, step: SaveShelf) -> FileStats:
    """List what the step covers, as it lies under `top`. Sockets hold nothing, and are left out."""
    whole = step.shelf.whole
    skipped = {*step.shelf.left_out, ".git"}
    found, waiting = {}, [""] if whole else list(step.only)
    while waiting:
        name = waiting.pop()
        if name in skipped:
            continue
        info = os.lstat(f"{top}/{name}")
        if whole and name_of(name) == ".git" and git_files.is_checkout(f"{top}/{name}/.."):
            raise HygieneError(f"holds another repository ({name})")
        if stat.S_ISCHR(info.st_mode) or stat.S_ISBLK(info.st_mode):
            raise HygieneError(f"{name} is a device, which cannot be saved")
        if stat.S_ISDIR(info.st_mode):
            waiting += (os.path.join(name, each) for each in sorted(os.listdir(f"{top}/{name}")))
        if not stat.S_ISSOCK(info.st_mode):
            found[name] = info
    return found


def first_difference(before: FileStats, after: FileStats) -> str | None:
    """Return the name of something that came, went or changed."""

    def stamp(listing: FileStats, name: str) -> tuple[int, ...]:
        if (info := listing.get(name)) is None:
            return ()
        if stat.S_ISDIR(info.st_mode):  # renaming the top changes its times
            return (info.st_mode,)
        return info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns

    return next((name for name in {**before, **after} if stamp(before, name) != stamp(after, name)), None)


def read_state(top: str) -> WorktreeState:
    """Return the worktree's branch, commit, index, refs and settings. Raises HygieneError or OSError."""
    own_dir = git_files.git_dirs(top)[0]
    if operation := git_files.operation(own_dir):
        raise HygieneError(f"a {operation} is under way; finish or abort it")
    settings = {}
    for name in SETTINGS_FILES:
        with suppress(FileNotFoundError), open(f"{own_dir}/{name}", "rb") as file:
            settings[name] = os.fsdecode(file.read())
    refs = git(top, "for-each-ref", "--format=%(refname) %(objectname)", "refs/worktree").splitlines()
    return WorktreeState(
        branch=git_files.branch_in(own_dir),
        commit=git(top, "rev-parse", "--verify", "HEAD").strip(),
        index=read_index(top),
        refs=dict(line.split(" ") for line in refs),
        settings=settings,
    )


def read_index(top: str) -> tuple[IndexEntry, ...]:
    def staged(option: str) -> set[tuple[str, str]]:
        fields = git(top, "diff-index", "--cached", "-z", "--no-renames", option, "HEAD", "--").split("\0")
        return set(zip(fields[0::2], fields[1::2], strict=False))

    # No listing shows `git add -N`, but these two options differ in nothing else.
    intended = {name for _, name in staged("--ita-visible-in-index") ^ staged("--ita-invisible-in-index")}
    entries = []
    # With a sparse checkout on, git would clear the flag of each file that is present, for this look only.
    listing = git(top, "-c", "sparse.expectFilesOutsideOfPatterns=true", "ls-files", "-z", "-v", "--stage")
    for row in listing.split("\0")[:-1]:
        details, _, name = row.partition("\t")
        tag, mode, blob, stage = details.split()
        entry = IndexEntry(
            name=name,
            mode=mode,
            blob=blob,
            stage=int(stage),
            assume_unchanged=tag.islower(),
            skip_worktree=tag in "Ss",
            intent_to_add=name in intended,
        )
        entries.append(entry)
    return tuple(entries)


def open_file(path: str) -> BinaryIO:
    """Open for reading. A link or a FIFO that took its place is neither followed nor waited for."""
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def _is_blob(path: str, blob: str) -> bool:
    with open_file(path) as file:
        head = b"blob %d\0" % os.fstat(file.fileno()).st_size
        digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", head)
        while piece := file.read(2**18):
            digest.update(piece)
    return digest.hexdigest() == blob
