"""Write a shelf, prove it, and drop it. A shelf has its final name only once it has been read back."""

import os
import stat
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace

from hygiene_tui.actions.own_files import remove_own_folder
from hygiene_tui.actions.shelving import archive
from hygiene_tui.actions.shelving.work_to_save import (
    WorkToSave,
    find_work_to_save,
    first_difference,
    open_file,
    read_listing,
    read_state,
)
from hygiene_tui.actions.writing_git import blobs, git
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.paths import parent
from hygiene_tui.core.shelf import Shelf, ShelfContents, ShelfEntry
from hygiene_tui.core.steps import SaveShelf
from hygiene_tui.store import shelves
from hygiene_tui.store.files import make_folder
from hygiene_tui.store.journal import NO_ROOM
from hygiene_tui.system.processes.in_use import read_uses


@dataclass(frozen=True, slots=True)
class Saved:
    step: SaveShelf
    shelf: Shelf
    found: WorkToSave

    def change_in(self, top: str) -> str:
        """Return what has changed since the save, or an empty string. `top` is where the folder is now."""
        uses = read_uses()
        if in_use := uses.error or next((f"it is now {use}" for use in uses.inside(top)), ""):
            return in_use
        try:
            if self.shelf.whole and read_state(top) != self.found.state:
                return "its commit or index changed after the save"
            name = first_difference(self.found.listing, read_listing(top, self.step))
        except (OSError, HygieneError) as error:
            return f"it changed after the save: {cause(error)}"
        return "" if name is None else f"{name or 'its folder'} changed after the save"


def save(step: SaveShelf) -> Saved:
    """Write, sync and read back the shelf, and pin its commits. The caller holds the purge lock.

    Raises HygieneError or OSError, and then leaves no shelf.
    """
    shelf, found = step.shelf, find_work_to_save(step)
    store, draft = parent(shelf.folder), shelf.folder + shelves.DRAFT
    try:
        make_folder(store)
        _remove_drafts(store)
        os.mkdir(draft, 0o700)
        contents = _write_archive(replace(shelf, folder=draft), found)
        shelves.write_descriptions(draft, replace(shelf, files=len(found.to_save)), contents)
        _verify(replace(shelf, folder=draft), contents)
        _sync(draft)
        os.rename(draft, shelf.folder)
        for folder in (store, parent(store)):
            _sync(folder)
        if shelf.git_dir:
            _pin(shelf, found)
        return Saved(step, shelves.read_shelf(shelf.folder), found)
    except BaseException as error:  # Ctrl-C too: half a shelf may be large
        with suppress(OSError, HygieneError):
            _remove_drafts(store)
            drop(shelf)
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise HygieneError(f"the shelf does not fit in {store}; free some space there first") from None
        raise


def drop(shelf: Shelf) -> None:
    """Remove the shelf, and its pins where its repository can be reached. Raises OSError."""
    draft = shelf.folder + shelves.DRAFT
    with suppress(OSError):  # half a shelf must not pass for a whole one, but a full disk may refuse this
        os.rename(shelf.folder, draft)
    remove_own_folder(draft if os.path.isdir(draft) else shelf.folder)
    if shelf.git_dir:
        with suppress(HygieneError):
            pins = git(shelf.git_dir, "for-each-ref", "--format=delete %(refname)", shelf.pins)
            git(shelf.git_dir, "update-ref", "--stdin", lines=pins.splitlines())


def _write_archive(shelf: Shelf, found: WorkToSave) -> ShelfContents:
    hashes = {}
    with archive.writing(shelf.archive) as writer:
        for name, info in found.to_save.items():
            with open_file(f"{shelf.path}/{name}") as file:
                hashes[name] = writer.add(archive.FILES + name, info.st_size, archive.pieces_of(file), info)
        if found.staged:
            with blobs(shelf.path) as reader:
                for blob in found.staged:
                    writer.add(archive.STAGED + blob, *reader.read(blob))
    entries = tuple(
        ShelfEntry(
            name=name,
            mode=info.st_mode,
            mtime_ns=info.st_mtime_ns,
            blob=found.in_commit.get(name, ""),
            sha256=hashes.get(name, ""),
            target=os.readlink(f"{shelf.path}/{name}") if stat.S_ISLNK(info.st_mode) else "",
        )
        for name, info in found.listing.items()
    )
    return ShelfContents(entries, found.state, found.staged)


def _verify(shelf: Shelf, contents: ShelfContents) -> None:
    if shelves.read_shelf(shelf.folder).path != shelf.path or shelves.read_contents(shelf.folder) != contents:
        raise HygieneError(f"{shelf.folder} does not read back as it was written")
    for _, pieces in archive.members(shelf.archive, contents):
        deque(pieces, maxlen=0)


def _pin(shelf: Shelf, found: WorkToSave) -> None:
    """Pin the commit, and for a whole worktree also those that only its own refs or its reflog hold."""
    commits = [shelf.commit, found.state.commit, *found.state.refs.values()]
    if shelf.whole:
        visited = set(git(shelf.path, "rev-list", "--walk-reflogs", "HEAD", "--").split())
        saved = ("--not", "--branches", "--tags", "--remotes")
        unsaved = git(shelf.git_dir, "rev-list", "--stdin", *saved, lines=visited).split()
        commits += (commit for commit in unsaved if commit in visited)
    wanted = enumerate(dict.fromkeys(filter(None, commits)))
    updates = (f"update {shelf.pins}{number} {commit}" for number, commit in wanted)
    git(shelf.git_dir, "-c", "core.fsync=reference", "update-ref", "--stdin", lines=updates)


def _remove_drafts(store: str) -> None:
    """Remove unfinished shelves. Nothing is lost: a folder goes only after its shelf is finished."""
    for name in os.listdir(store):
        if name.endswith(shelves.DRAFT):
            remove_own_folder(f"{store}/{name}")


def _sync(folder: str) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
