"""Put a shelf's files and index into a folder that we have just made."""

import os
import stat
import tempfile
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from hygiene_tui.actions.remove import remove_own_file, remove_own_folder
from hygiene_tui.actions.shelving import archive
from hygiene_tui.actions.shelving.checkouts import OF_WORKTREE, write_refs, write_settings
from hygiene_tui.actions.shelving.work_to_save import read_index, sha256_of
from hygiene_tui.actions.writing_git import blobs, git
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.core.saving import Shelf
from hygiene_tui.store import shelves
from hygiene_tui.store.shelves import IndexEntry, ShelfContents, ShelfEntry
from hygiene_tui.system.git import git_files

_NOT_SPARSE = ("-c", "core.sparseCheckout=false", "-c", "index.sparse=false")


def unpack(
    shelf: Shelf, contents: ShelfContents, draft: str, tool_folders: Collection[str], only: str | None = None
) -> list[str]:
    """Make or fill `draft`, all but its own mode, and return what differs from before.

    Temporary files go beside it. The saved files in the `tool_folders` are left out, since those come back by
    another way. With `only`, which is one of those folders, just its files are unpacked.
    Raises OSError, and HygieneError if the result would differ from what was saved.
    """
    top = parent(draft) if shelf.is_file else draft
    has_index = shelf.whole and only is None
    work_folder = tempfile.mkdtemp(dir=parent(draft))
    entries = entries_of(shelf, contents, tool_folders, only)
    os.makedirs(top, exist_ok=True)
    if has_index:
        _add_intents(top, [entry for entry in contents.state.index if entry.intent_to_add])
    for entry in entries.values():
        path = f"{top}/{entry.name}"
        os.makedirs(path if stat.S_ISDIR(entry.mode) else parent(path), exist_ok=True)
        if not stat.S_ISDIR(entry.mode):
            remove_own_file(path)  # a checkout may have made it too
    for member, pieces in archive.members(shelf.archive, contents):
        name = member.partition("/")[2]
        if member.startswith(archive.FILES) and name in entries:
            _write(f"{top}/{name}", pieces)
        elif member.startswith(archive.STAGED) and has_index:
            _write(f"{work_folder}/{name}", pieces)
        else:
            deque(pieces, maxlen=0)  # each member must be read to its end
    if has_index:
        with blobs(top) as reader:
            for entry in entries.values():
                if entry.blob:
                    _write(f"{top}/{entry.name}", reader.read(entry.blob)[1])
        _restore_index(top, contents, work_folder)
    copied = {
        name: _copy(f"{shelf.twin}/{name}", f"{top}/{name}") for name in contents.copies if name in entries
    }
    # Links come last, so that nothing is written through one.
    for entry in entries.values():
        if stat.S_ISLNK(entry.mode):
            os.symlink(entry.target, f"{top}/{entry.name}")
        elif stat.S_ISFIFO(entry.mode):
            os.mkfifo(f"{top}/{entry.name}")
    for entry in reversed(entries.values()):
        if os.path.lexists(f"{top}/{entry.name}"):
            set_mode_and_time(f"{top}/{entry.name}", entry)
    return list(_notes_on_copies(shelf, contents, copied))


def _notes_on_copies(shelf: Shelf, contents: ShelfContents, copied: Mapping[str, str]) -> Iterator[str]:
    """An old shelf relies on duplicates in another checkout. Yield what has become of those."""
    if gone := [name for name, sha256 in copied.items() if not sha256]:
        yield f"{words.some(gone)}: a copy from {shelf.twin}, which is gone from there, and was not saved"
    if changed := [name for name, sha256 in copied.items() if sha256 not in ("", contents.copies[name])]:
        yield f"{words.some(changed)}: a copy from {shelf.twin}, which has since changed there"


def entries_of(
    shelf: Shelf, contents: ShelfContents, tool_folders: Collection[str], only: str | None
) -> dict[str, ShelfEntry]:
    """Return what `unpack` would write, by name. What git tracks always comes with its checkout."""
    folders, tracked = PathSet(tool_folders), {entry.name for entry in contents.state.index}

    def tool_folder_of(name: str) -> str | None:
        return None if name in tracked else folders.above(shelf.path_of(name))

    return {
        entry.name: entry for entry in contents.entries if entry.name and tool_folder_of(entry.name) == only
    }


def _copy(source: str, path: str) -> str:
    """Copy the file and return its SHA-256, or an empty string if it is gone."""
    if not os.path.isfile(source):
        return ""
    with open(source, "rb") as file:
        _write(path, archive.pieces_of(file))
    return sha256_of(path)


def set_mode_and_time(path: str, entry: ShelfEntry) -> None:
    if not stat.S_ISLNK(entry.mode):
        os.chmod(path, stat.S_IMODE(entry.mode))
    os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)


def _write(path: str, pieces: Iterable[bytes]) -> None:
    with shelves.create(path) as file:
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
    for entry in entries:
        path = f"{top}/{entry.name}"
        os.makedirs(parent(path), exist_ok=True)
        if stat.S_ISLNK(int(entry.mode, 8)):
            os.symlink("placeholder", path)
        else:
            _write(path, ())
            os.chmod(path, stat.S_IMODE(int(entry.mode, 8)))
    add = ("add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
    git(
        top, *_NOT_SPARSE, "-c", "core.fileMode=true", *add, lines=[entry.name for entry in entries], end="\0"
    )
    for path in {f"{top}/{entry.name.partition('/')[0]}" for entry in entries}:
        if stat.S_ISDIR(os.lstat(path).st_mode):
            remove_own_folder(path)
        else:
            remove_own_file(path)


def _restore_index(top: str, contents: ShelfContents, work_folder: str) -> None:
    """Rebuild the index, refs and settings. Raises HygieneError if the index differs from the saved one.

    The index file is not copied, as it would name cached trees that `git gc` may have dropped.
    """
    state = contents.state
    # By relative names, as git reads one name a line.
    staged = [f"{os.path.relpath(work_folder, top)}/{blob}" for blob in contents.staged]
    git(top, "hash-object", "-w", "--no-filters", "--stdin-paths", lines=staged)
    rows = (
        f"{entry.mode} {entry.blob} {entry.stage}\t{entry.name}"
        for entry in state.index
        if not entry.intent_to_add
    )
    git(top, *_NOT_SPARSE, "update-index", "-z", "--index-info", lines=rows, end="\0")
    flagged = {
        "--assume-unchanged": [entry.name for entry in state.index if entry.assume_unchanged],
        "--skip-worktree": [entry.name for entry in state.index if entry.skip_worktree],
    }
    for flag, names in flagged.items():
        if names:
            git(top, *_NOT_SPARSE, "update-index", flag, "-z", "--stdin", lines=names, end="\0")
    write_refs(top, state.refs)
    write_settings(git_files.git_dirs(top)[0], OF_WORKTREE, state.settings)
    if read_index(top) != state.index:
        raise HygieneError("git would not rebuild the index as it was")
