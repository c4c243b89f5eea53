"""Read and write the descriptions of shelves.

A shelf is a private folder with `shelf.json`, `contents.json.gz` and `files.tar.gz`. The records here are
stored as they are: a named tuple as a row, and a dataclass under its field names.
"""

import os
import re
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.saving import Shelf
from hygiene_tui.store.files import DAMAGE, open_private
from hygiene_tui.store.json_files import decode, encode, from_text, require_keys, to_text

DRAFT = ".draft"  # ends a folder's name until it is verified
_ID = re.compile(r"[0-9a-f]{8}")
_GZIP = 31  # zlib's `wbits` for the gzip format
_ALWAYS_IN_SHELF = ("git_dir", "remote", "branch", "commit", "left_out", "files")
_ALWAYS_IN_CONTENTS = ("branch", "commit", "index", "refs", "settings", "staged")


class ShelfEntry(NamedTuple):
    """A folder, file, link or FIFO. A file's content is in the commit (`blob`) or the archive (`sha256`)."""

    name: str  # relative; empty for the top folder
    mode: int  # as `st_mode`, with the type
    mtime_ns: int
    blob: str = ""
    sha256: str = ""
    target: str = ""  # of a link


class IndexEntry(NamedTuple):
    """One entry of git's index."""

    name: str
    mode: str
    blob: str
    stage: int
    assume_unchanged: bool = False
    skip_worktree: bool = False
    intent_to_add: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class WorktreeState:
    """What git keeps for one worktree alone, and removes with it."""

    branch: str | None = None
    commit: str = ""
    index: tuple[IndexEntry, ...] = ()
    refs: Mapping[str, str] = field(default_factory=dict)  # under refs/worktree
    settings: Mapping[str, str] = field(default_factory=dict)  # the text of files in its own git folder


@dataclass(frozen=True, slots=True, kw_only=True)
class SavedCheckout:
    """A clean worktree or clone, as far as its commit does not describe it."""

    name: str = ""  # relative; empty for the top folder
    git_dir: str = ""  # of a worktree; the fields after `settings` are a clone's
    branch: str | None = None
    commit: str = ""
    refs: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] | None = None  # the text of files in its git folder; None if not recorded
    remote: str = ""
    origin: str = ""  # the remote's name
    config: tuple[tuple[str, str], ...] = ()
    base: str = ""  # the commit of the remote's default branch, which is trusted to stay there
    packed: tuple[str, ...] = ()  # the tips whose history since `base` is in the pack
    pack: str = ""  # that file's SHA-256
    is_submodule: bool = False


@dataclass(frozen=True, slots=True)
class ShelfContents:
    """What `contents.json.gz` holds. The fields of `state` are stored beside the others."""

    entries: tuple[ShelfEntry, ...]  # each folder before what it holds
    state: WorktreeState
    staged: tuple[str, ...] = ()  # the blobs of the index that the commit lacks; they are in the archive
    # Only on old shelves: the SHA-256 of each file that was not saved, as `Shelf.twin` had a duplicate.
    copies: Mapping[str, str] = field(default_factory=dict)
    checkouts: tuple[SavedCheckout, ...] = ()  # each before those in it; none for a `whole` shelf
    packages: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # of each recipe, by its path


def shelves_folder(state: str) -> str:
    return f"{state}/shelves"


class ShelfCache:
    """Reads each shelf's description once, since a shelf never changes."""

    def __init__(self, state: str) -> None:
        self._store = shelves_folder(state)
        self._known: dict[str, Shelf] = {}

    def with_needs(self) -> tuple[Shelf, ...]:
        """Return the readable shelves that need something outside them."""
        known = {}
        names = []
        with suppress(OSError):
            names = sorted(filter(_ID.fullmatch, os.listdir(self._store)))
        for name in names:
            with suppress(HygieneError):
                known[name] = self._known.get(name) or read_shelf(f"{self._store}/{name}")
        self._known = known
        return tuple(shelf for shelf in known.values() if shelf.needed_paths)


def read_shelves(state: str) -> tuple[list[Shelf], list[str]]:
    """Return the shelves, oldest first, and one line for each that cannot be read. None is changed."""
    return read_folder(shelves_folder(state))


def read_folder(store: str) -> tuple[list[Shelf], list[str]]:
    """As `read_shelves`, from the folder that holds them."""
    found, problems = [], []
    try:
        names = sorted(filter(_ID.fullmatch, os.listdir(store)))
    except (FileNotFoundError, NotADirectoryError):
        names = []
    except OSError as error:
        return [], [f"cannot read {store}: {cause(error)}"]
    for name in names:
        try:
            found.append(read_shelf(f"{store}/{name}"))
        except HygieneError as error:
            problems.append(str(error))
    return sorted(found, key=lambda shelf: shelf.created), problems


def read_shelf(folder: str) -> Shelf:
    """Return the shelf that the folder describes. Raises HygieneError."""
    path = f"{folder}/shelf.json"
    try:
        fields = from_text(_read(path), path)
        shelf = decode(fields | {"folder": folder, "size": _size(folder)}, Shelf, _ALWAYS_IN_SHELF)
        check_recipes(fields.get("recipes", ()))
        _check_relative(shelf.left_out)
        return shelf
    except DAMAGE:
        raise HygieneError(f"{path} is damaged; its files are in files.tar.gz beside it") from None


def read_contents(folder: str) -> ShelfContents:
    """Return the shelf's list of files and its git state. Raises HygieneError."""
    path = f"{folder}/contents.json.gz"
    try:
        fields = from_text(zlib.decompress(_read(path), _GZIP), path)
        contents = decode(fields | {"state": fields}, ShelfContents, _ALWAYS_IN_CONTENTS)
        _check_relative(entry.name for entry in contents.entries)
        _check_relative(entry.name for entry in contents.state.index)
        _check_relative(contents.state.settings)
        for checkout in contents.checkouts:
            _check_relative((checkout.name, checkout.pack))
        return contents
    except (*DAMAGE, zlib.error):
        raise HygieneError(f"{path} is damaged; its files are in files.tar.gz beside it") from None


def write_descriptions(shelf: Shelf, contents: ShelfContents) -> None:
    """Write both JSON files of a draft, without syncing them. Raises OSError."""
    summary = encode(shelf)
    del summary["folder"], summary["size"]  # both are read from where it lies
    listing = encode(contents)
    listing |= listing.pop("state")
    del listing["copies"]
    texts = {
        "contents.json.gz": zlib.compress(to_text(listing).encode(), 1, _GZIP),
        "shelf.json": to_text(summary).encode() + b"\n",
    }
    for name, data in texts.items():
        with create(f"{shelf.folder}/{name}") as file:
            file.write(data)


def create(path: str) -> BinaryIO:
    """Open a new file that only its owner can read: a shelf may hold secrets. Raises OSError if it exists."""
    return open(path, "xb", opener=open_private)


def check_recipes(rows: Iterable[Mapping[str, Any]]) -> None:
    """Raise ValueError for a stored recipe that is not whole: its commands may be run."""
    for row in rows:
        require_keys(row, ("records", "inputs", "fallback", "is_empty"))
        if not (row["path"].startswith("/") and row["folder"].startswith("/") and all(row["commands"])):
            raise ValueError("not a recipe")


def _check_relative(names: Iterable[str]) -> None:
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            raise ValueError("a name that leads outside")


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise HygieneError(f"cannot read {path}: {cause(error)}") from None


def _size(folder: str) -> int:
    with suppress(OSError), os.scandir(folder) as entries:
        return sum(entry.stat().st_blocks * 512 for entry in entries)
    return 0
