"""Put a shelf's files and index into a folder that we have just made. No existing file is overwritten."""

import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress

from hygiene_tui.actions.own_files import remove_own_file, remove_own_folder
from hygiene_tui.actions.shelving import archive
from hygiene_tui.actions.shelving.work_to_save import SETTINGS_FILES, read_index
from hygiene_tui.actions.writing_git import blobs, git
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import parent
from hygiene_tui.core.shelf import IndexEntry, Shelf, ShelfContents, ShelfEntry
from hygiene_tui.system.git import git_files

_NOT_SPARSE = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false")


def unpack(shelf: Shelf, contents: ShelfContents, top: str, work_folder: str) -> None:
    """Fill `top`, all but its own mode. `work_folder` is a folder for working files.

    Raises OSError, and HygieneError if the result would differ from what was saved.
    """
    if shelf.whole:
        _add_intents(top, [each for each in contents.state.index if each.intent_to_add])
    entries = [entry for entry in contents.entries if entry.name]
    for entry in entries:
        path = f"{top}/{entry.name}"
        os.makedirs(path if stat.S_ISDIR(entry.mode) else parent(path), exist_ok=True)
    for name, pieces in archive.members(shelf.archive, contents):
        folder = top if name.startswith(archive.FILES) else work_folder
        _write(f"{folder}/{name.partition('/')[2]}", pieces)
    if shelf.whole:
        with blobs(top) as reader:
            for entry in (each for each in entries if each.blob):
                _write(f"{top}/{entry.name}", reader.read(entry.blob)[1])
        _restore_index(top, contents, work_folder)
    # Links come last, so that nothing is written through one.
    for entry in entries:
        if stat.S_ISLNK(entry.mode):
            os.symlink(entry.target, f"{top}/{entry.name}")
        elif stat.S_ISFIFO(entry.mode):
            os.mkfifo(f"{top}/{entry.name}")
    for entry in reversed(entries):
        set_mode_and_time(f"{top}/{entry.name}", entry)


def set_mode_and_time(path: str, entry: ShelfEntry) -> None:
    if not stat.S_ISLNK(entry.mode):
        os.chmod(path, stat.S_IMODE(entry.mode))
    os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)


def _write(path: str, pieces: Iterable[bytes]) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        for piece in pieces:
            if piece.count(0) == len(piece):  # a sparse file stays sparse
                file.seek(len(piece), os.SEEK_CUR)
            else:
                file.write(piece)
        file.truncate()


def _add_intents(top: str, entries: Sequence[IndexEntry]) -> None:
    """Put the intent-to-add entries in the index, using placeholder files that are removed again.

    Only `git add -N` makes such an entry, and it needs a file of the right type to look at.
    """
    if not entries:
        return
    for each in entries:
        path = f"{top}/{each.name}"
        os.makedirs(parent(path), exist_ok=True)
        if stat.S_ISLNK(int(each.mode, 8)):
            os.symlink("placeholder", path)
        else:
            _write(path, ())
            os.chmod(path, stat.S_IMODE(int(each.mode, 8)))
    add = ("add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
    git(top, *_NOT_SPARSE, "-c", "core.fileMode=true", *add, lines=[each.name for each in entries], end="\0")
    for path in {f"{top}/{each.name.partition('/')[0]}" for each in entries}:
        (remove_own_folder if stat.S_ISDIR(os.lstat(path).st_mode) else remove_own_file)(path)


def _restore_index(top: str, contents: ShelfContents, work_folder: str) -> None:
    """Rebuild the index, refs and settings. Raises HygieneError if the index differs from the saved one.

    The index file is not copied, as it would name cached trees that `git gc` may have dropped.
    """
    state = contents.state
    # By relative names, as git reads one name a line.
    staged = [f"{os.path.relpath(work_folder, top)}/{blob}" for blob in contents.staged]
    git(top, "hash-object", "-w", "--no-filters", "--stdin-paths", lines=staged)
    rows = (f"{it.mode} {it.blob} {it.stage}\t{it.name}" for it in state.index if not it.intent_to_add)
    git(top, *_NOT_SPARSE, "update-index", "-z", "--index-info", lines=rows, end="\0")
    flagged = {
        "--assume-unchanged": [it.name for it in state.index if it.assume_unchanged],
        "--skip-worktree": [it.name for it in state.index if it.skip_worktree],
    }
    for flag, names in flagged.items():
        if names:
            git(top, *_NOT_SPARSE, "update-index", flag, "-z", "--stdin", lines=names, end="\0")
    if state.refs:
        git(top, "update-ref", "--stdin", lines=(f"update {ref} {id_}" for ref, id_ in state.refs.items()))
    own_dir = git_files.git_dirs(top)[0]
    for name in SETTINGS_FILES:
        with suppress(NotADirectoryError):
            remove_own_file(f"{own_dir}/{name}")  # git copied the main checkout's
        if name in state.settings:
            os.makedirs(parent(f"{own_dir}/{name}"), exist_ok=True)
            _write(f"{own_dir}/{name}", [os.fsencode(state.settings[name])])
    if read_index(top) != state.index:
        raise HygieneError("git would not rebuild the index as it was")
