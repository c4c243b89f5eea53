"""Find what in a folder exists nowhere else. Nothing here changes anything.

Files are compared with the commit byte for byte, so no setting, flag or filter of git's can hide a change.
"""

import hashlib
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from hygiene_tui.actions.shelving.archive import blob_digest, pieces_of
from hygiene_tui.actions.shelving.checkouts import OF_WORKTREE, read_clone, read_refs, read_settings
from hygiene_tui.actions.writing_git import existing_objects, git
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import PathSet, name_of
from hygiene_tui.core.saving import Shelf
from hygiene_tui.core.steps import SaveShelf
from hygiene_tui.store.shelves import IndexEntry, SavedCheckout, WorktreeState
from hygiene_tui.system.git import git_files

FileStats = Mapping[str, os.stat_result]  # by relative name, each folder before what it holds


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkToSave:
    """A folder as it was read for shelving. `ShelfContents` explains the fields that it shares."""

    listing: FileStats
    targets: Mapping[str, str]  # of the links
    to_pin: tuple[str, ...] = ()  # commits besides the shelf's own
    state: WorktreeState = field(default_factory=WorktreeState)
    in_commit: Mapping[str, str] = field(default_factory=dict)  # the blob of each unchanged file
    staged: tuple[str, ...] = ()
    checkouts: tuple[SavedCheckout, ...] = ()
    packages: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def to_save(self) -> dict[str, os.stat_result]:
        return {
            name: info
            for name, info in self.listing.items()
            if stat.S_ISREG(info.st_mode) and name not in self.in_commit
        }

    @property
    def has_content(self) -> bool:
        """Whether it must be on a shelf before it goes. A checkout's links and refs can wait."""
        return bool(self.to_save or not self.checkouts or any(checkout.packed for checkout in self.checkouts))

    @property
    def is_plain(self) -> bool:
        """Whether it is one checkout with nothing but a commit and its branch."""
        if self.listing or self.to_pin or len(self.checkouts) != 1:
            return False
        (checkout,) = self.checkouts
        worktree_settings = (checkout.settings or {}).keys() & OF_WORKTREE
        other_refs = checkout.refs.keys() - {f"refs/heads/{checkout.branch}"}
        return not (checkout.name or checkout.packed or worktree_settings or other_refs)


def find_work_to_save(step: SaveShelf) -> WorkToSave:
    """Return the folder's files and git state, and which of them exist nowhere else.

    Raises HygieneError for what could not be brought back exactly, GitError and OSError.
    """
    shelf = step.shelf
    listing = read_listing(shelf.top, step)
    links = (name for name, info in listing.items() if stat.S_ISLNK(info.st_mode))
    targets = {name: os.readlink(shelf.path_of(name)) for name in links}
    found = WorkToSave(listing=listing, targets=targets, packages=step.packages)
    refs = _own_refs(shelf.path) if shelf.git_dir else {}
    to_pin = list(refs.values())
    if step.pins_reflog:
        to_pin += _only_in_reflog(shelf)
    found = replace(found, to_pin=tuple(to_pin))
    if shelf.whole:
        return _with_state(found, shelf)
    checkouts = [clone for name in step.clones if (clone := read_clone(shelf.path, name))]
    if shelf.git_dir:
        settings = read_settings(git_files.git_dirs(shelf.path)[0], OF_WORKTREE)
        known = SavedCheckout(git_dir=shelf.git_dir, branch=shelf.branch, commit=shelf.commit)
        checkouts.insert(0, replace(known, refs=refs, settings=settings))
    return replace(found, checkouts=tuple(checkouts))


def _with_state(found: WorkToSave, shelf: Shelf) -> WorkToSave:
    """Add a worktree's git state, and which files and staged blobs its commit already holds."""
    top, listing = shelf.path, found.listing
    state = read_state(top)
    if (state.branch, state.commit) != (shelf.branch, shelf.commit):
        raise HygieneError("its branch or commit has just changed")
    rows = (row.partition("\t") for row in git(top, "ls-tree", "-r", "-z", state.commit).split("\0")[:-1])
    committed = {name: details.split()[2] for details, _, name in rows}
    same = {
        name: blob
        for name, blob in committed.items()
        if name in listing and stat.S_ISREG(listing[name].st_mode) and _is_blob(f"{top}/{name}", blob)
    }
    present = existing_objects(top, set(same.values()))
    staged = {entry.blob for entry in state.index if not entry.intent_to_add} - set(committed.values())
    in_commit = {name: blob for name, blob in same.items() if blob in present}
    return replace(found, state=state, in_commit=in_commit, staged=tuple(sorted(staged)))


def _only_in_reflog(shelf: Shelf) -> list[str]:
    visited = set(git(shelf.path, "rev-list", "--walk-reflogs", "HEAD", "--").split())
    saved = ("--not", "--branches", "--tags", "--remotes")
    unsaved = git(shelf.git_dir, "rev-list", "--stdin", *saved, lines=visited).split()
    return [commit for commit in unsaved if commit in visited]


def read_listing(top: str, step: SaveShelf) -> FileStats:
    """List what the step covers, as it lies under `top`, with the folders that lead there.

    Sockets hold nothing, and are left out.
    """
    whole, scratch = step.shelf.whole, set(step.shelf.left_out) - {""}
    found: dict[str, os.stat_result] = {}
    waiting = [*step.only, *step.spare]
    named = set(waiting)
    if whole:
        waiting.append("")  # the top folder
    while waiting:
        name = waiting.pop()
        info = os.lstat(f"{top}/{name}")
        is_folder = stat.S_ISDIR(info.st_mode)
        if stat.S_ISSOCK(info.st_mode) or (name in scratch and (is_folder or name not in named)):
            continue
        if whole and name_of(name) == ".git" and not PathSet(scratch).above(name):
            if name == ".git":
                continue
            if git_files.is_checkout(f"{top}/{name}/.."):
                raise HygieneError(f"holds another repository ({name})")
        if stat.S_ISCHR(info.st_mode) or stat.S_ISBLK(info.st_mode):
            raise HygieneError(f"{name} is a device, which cannot be saved")
        if name.rpartition("/")[0] not in found and not step.shelf.is_file:
            parts = name.split("/")
            for folder in ("/".join(parts[:depth]) for depth in range(len(parts))):
                found[folder] = found.get(folder) or os.lstat(f"{top}/{folder}")
        found[name] = info
        if is_folder:
            waiting += (os.path.join(name, child) for child in sorted(os.listdir(f"{top}/{name}")))
    return found


def first_difference(before: FileStats, after: FileStats) -> str | None:
    """Return the name of something that came, went or changed."""

    def fingerprint(listing: FileStats, name: str) -> tuple[int, ...]:
        if (info := listing.get(name)) is None:
            return ()
        if stat.S_ISDIR(info.st_mode):  # renaming the top changes its times
            return (info.st_mode,)
        # Removing another hard link to it moves its ctime.
        changed = info.st_ctime_ns if before.get(name, info).st_nlink == 1 else 0
        return info.st_mode, info.st_ino, info.st_size, info.st_mtime_ns, changed

    return next(
        (name for name in {**before, **after} if fingerprint(before, name) != fingerprint(after, name)), None
    )


def read_state(top: str) -> WorktreeState:
    """Return the worktree's branch, commit, index, refs and settings. Raises HygieneError or OSError."""
    own_dir = git_files.git_dirs(top)[0]
    if operation := git_files.operation(own_dir):
        raise HygieneError(f"a {operation} is under way; finish or abort it")
    return WorktreeState(
        branch=git_files.branch_in(own_dir),
        commit=git(top, "rev-parse", "--verify", "HEAD").strip(),
        index=read_index(top),
        refs=_own_refs(top),
        settings=read_settings(own_dir, OF_WORKTREE),
    )


def _own_refs(top: str) -> dict[str, str]:
    return read_refs(top, "refs/worktree") if git_files.has_own_refs(git_files.git_dirs(top)[0]) else {}


def read_index(top: str) -> tuple[IndexEntry, ...]:
    def staged(option: str) -> set[tuple[str, str]]:
        fields = git(top, "diff-index", "--cached", "-z", "--no-renames", option, "HEAD", "--").split("\0")
        return set(zip(fields[0::2], fields[1::2], strict=False))

    # No listing shows `git add -N`, but these two options differ in nothing else.
    intended = {name for _, name in staged("--ita-visible-in-index") ^ staged("--ita-invisible-in-index")}
    entries = []
    # With a sparse checkout on, git would clear the flag of each file that is present, for this listing only.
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


def sha256_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_blob(path: str, blob: str) -> bool:
    with open_file(path) as file:
        digest = blob_digest(blob, os.fstat(file.fileno()).st_size)
        for piece in pieces_of(file):
            digest.update(piece)
    return digest.hexdigest() == blob
