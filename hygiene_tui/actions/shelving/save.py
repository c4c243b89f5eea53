"""Write a shelf to disk and verify it, or drop one.

A shelf is written as a draft, and gets its final name only once it has been read back.
"""

import fcntl
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from hygiene_tui.actions.ownership import handing_over
from hygiene_tui.actions.remove import remove_own_folder
from hygiene_tui.actions.shelving import archive
from hygiene_tui.actions.shelving.checkouts import delete_refs, write_pack
from hygiene_tui.actions.shelving.work_to_save import WorkToSave, open_file, sha256_of
from hygiene_tui.actions.writing_git import blobs, git
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import parent
from hygiene_tui.core.saving import Shelf
from hygiene_tui.store import shelves
from hygiene_tui.store.files import flush_to_drive, hand_over, lock, make_folder
from hygiene_tui.store.journal import NO_ROOM
from hygiene_tui.store.shelves import SavedCheckout, ShelfContents, ShelfEntry
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files

_NEARLY_FULL = 2**16


class NoRoom(HygieneError):
    """The shelf does not fit on its disk."""


def save(shelf: Shelf, found: WorkToSave) -> Shelf:
    """Write, sync and read back the shelf, and pin its commits. Returns it as it is stored.

    Raises NoRoom, another HygieneError or OSError, and then leaves no shelf.
    """
    store, draft = parent(shelf.folder), replace(shelf, folder=shelf.folder + shelves.DRAFT)
    clones = [checkout for checkout in found.checkouts if not checkout.git_dir]
    try:
        if not os.path.isdir(store):
            make_folder(store)
            _sync(parent(store))
        os.mkdir(draft.folder, 0o700)
        hand_over(draft.folder)
        with _locked(draft.folder):
            contents = _write_files(draft, found)
            shelves.write_descriptions(replace(draft, files=len(found.to_save), clones=len(clones)), contents)
            _sync(*(f"{draft.folder}/{name}" for name in os.listdir(draft.folder)))
            _verify(draft, contents)
            os.rename(draft.folder, shelf.folder)
        _sync(shelf.folder, store)
        if shelf.git_dir:
            _pin(shelf, found)
        return shelves.read_shelf(shelf.folder)
    except BaseException as error:  # Ctrl-C too: half a shelf may be large
        is_full = _is_disk_full(error, shelf)
        with suppress(OSError, HygieneError):
            drop(shelf)
        if is_full:
            raise NoRoom(f"the shelf does not fit in {store}; free some space there first") from None
        raise


def _is_disk_full(error: BaseException, shelf: Shelf) -> bool:
    if isinstance(error, OSError):
        return error.errno in NO_ROOM
    if isinstance(error, HygieneError):  # git gives no number for its errors, so ask the disks
        with suppress(OSError):
            for folder in filter(None, (parent(shelf.folder), shelf.git_dir)):
                disk = os.statvfs(folder)
                is_out_of_inodes = disk.f_files and not disk.f_favail
                if is_out_of_inodes or disk.f_bavail * disk.f_frsize < _NEARLY_FULL:
                    return True
    return False


def drop(shelf: Shelf) -> None:
    """Remove its pins, where its repository can be reached, and then the shelf. Raises OSError."""
    draft = shelf.folder + shelves.DRAFT
    with suppress(OSError):  # half a shelf must not pass for a whole one, but a full disk may refuse this
        os.rename(shelf.folder, draft)
    _unpin(shelf)
    remove_own_folder(os.path.realpath(draft if os.path.isdir(draft) else shelf.folder))


def remove_drafts(store: str) -> None:
    """Remove the half-written and half-dropped shelves that nobody holds. No item went for their sake."""
    with suppress(OSError):
        for draft in (f"{store}/{name}" for name in os.listdir(store) if name.endswith(shelves.DRAFT)):
            with suppress(OSError), _locked(draft):
                with suppress(HygieneError):
                    _unpin(shelves.read_shelf(draft))
                remove_own_folder(os.path.realpath(draft))


def _unpin(shelf: Shelf) -> None:
    if shelf.git_dir:
        with suppress(HygieneError), handing_over(shelf.git_dir):
            delete_refs(shelf.git_dir, shelf.pins)


@contextmanager
def _locked(draft: str) -> Iterator[None]:
    """Lock the draft: the end of a run saves while a purge does. Raises OSError if another holds it."""
    fd = os.open(draft, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        lock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(fd)


def _write_files(shelf: Shelf, found: WorkToSave) -> ShelfContents:
    hashes = {}
    with archive.writing(shelf.archive) as writer:
        for name, info in found.to_save.items():
            with open_file(f"{shelf.top}/{name}") as file:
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
            target=found.targets.get(name, ""),
        )
        for name, info in found.listing.items()
    )
    checkouts = tuple(
        _with_pack(shelf, checkout) if checkout.packed else checkout for checkout in found.checkouts
    )
    return ShelfContents(entries, found.state, found.staged, checkouts=checkouts, packages=found.packages)


def _with_pack(shelf: Shelf, clone: SavedCheckout) -> SavedCheckout:
    new = f"{shelf.folder}/new"
    with shelves.create(new) as file:
        write_pack(shelf.path_of(clone.name), clone, file)
    clone = replace(clone, pack=sha256_of(new))
    os.rename(new, shelf.pack(clone.pack))
    return clone


def _verify(shelf: Shelf, contents: ShelfContents) -> None:
    if shelves.read_shelf(shelf.folder).path != shelf.path or shelves.read_contents(shelf.folder) != contents:
        raise HygieneError(f"{shelf.folder} does not read back as it was written")
    for _, pieces in archive.members(shelf.archive, contents):
        deque(pieces, maxlen=0)  # reading a member to its end checks its hash
    for clone in contents.checkouts:
        if clone.pack and sha256_of(shelf.pack(clone.pack)) != clone.pack:
            raise HygieneError(f"{shelf.pack(clone.pack)} does not read back as it was written")


def _pin(shelf: Shelf, found: WorkToSave) -> None:
    """Give the commits refs of their own, so that `git gc` keeps them."""
    commits = dict.fromkeys(commit for commit in (shelf.commit, *found.to_pin) if commit)
    updates = (f"update {shelf.pins}{number} {commit}" for number, commit in enumerate(commits))
    is_reftable = git_files.is_reftable(shelf.git_dir)
    folder = f"{shelf.git_dir}/{'reftable' if is_reftable else shelf.pins}"
    before = os.stat(f"{folder}/tables.list" if is_reftable else f"{shelf.git_dir}/HEAD").st_mtime_ns
    durably = ("-c", "core.fsync=reference", "-c", "core.fsyncMethod=fsync")
    with handing_over(shelf.git_dir):
        git(shelf.git_dir, *durably, "update-ref", "--stdin", lines=updates)
    # A pin is nobody's work, so it must not make the task around the repository look active.
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.stat().st_mtime_ns > before:
                os.utime(entry.path, ns=(before, before))


def _sync(*paths: str) -> None:
    """Put the files or folders on the disk, and out of the cache, so that reading them back asks the disk."""
    fds = [os.open(path, os.O_RDONLY) for path in paths]
    try:
        # On Linux this starts each write, so that one commit of the filesystem's journal serves them all.
        for act in (_uncache, os.fsync, _uncache):
            for fd in fds:
                act(fd)
        if fds:
            flush_to_drive(fds[-1])  # that empties the drive's whole cache
    finally:
        for fd in fds:
            os.close(fd)


def _uncache(fd: int) -> None:
    if host.LINUX:
        host.linux_only(os).posix_fadvise(fd, 0, 0, host.linux_only(os).POSIX_FADV_DONTNEED)
