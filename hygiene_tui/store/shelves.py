"""Shelves on disk: a private folder each, with `shelf.json`, `contents.json.gz` and `files.tar.gz`."""

import json
import os
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, BinaryIO

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.saving import Recipe, Shelf
from hygiene_tui.store.files import DAMAGE, NewerFormat, open_private

VERSION = 1
DRAFT = ".draft"  # ends a folder's name until it is verified
_ID = re.compile(r"[0-9a-f]{8}")
_GZIP = 31


@dataclass(frozen=True, slots=True)
class ShelfEntry:
    """A folder, file, link or FIFO. A file's content is in the commit (`blob`) or the archive (`sha256`)."""

    name: str  # relative; empty for the top folder
    mode: int  # as `st_mode`, with the type
    mtime_ns: int
    blob: str = ""
    sha256: str = ""
    target: str = ""  # of a link


@dataclass(frozen=True, slots=True, kw_only=True)
class IndexEntry:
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
    entries: tuple[ShelfEntry, ...]  # each folder before what it holds
    state: WorktreeState
    staged: tuple[str, ...] = ()  # the blobs of the index that the commit lacks; they are in the archive
    copies: Mapping[str, str] = field(
        default_factory=dict
    )  # in old shelves: files left to the twin, with SHA-256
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
        known, names = {}, []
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
        data = _parse(_read(path), path)
        return Shelf(
            id=str(data["id"]),
            folder=folder,
            path=str(data["path"]),
            created=float(data["created"]),
            whole=bool(data["whole"]),
            git_dir=str(data["git_dir"]),
            remote=str(data["remote"]),
            branch=data["branch"] and str(data["branch"]),
            commit=str(data["commit"]),
            left_out=tuple(map(_relative, data["left_out"])),
            files=int(data["files"]),
            size=_size(folder),
            is_file=bool(data.get("is_file")),
            twin=str(data.get("twin", "")),
            clones=int(data.get("clones", 0)),
            needs=tuple(map(str, data.get("needs", ()))),
            expires=bool(data.get("expires")),
            recipes=tuple(map(Recipe.from_json, data.get("recipes", ()))),
        )
    except DAMAGE:
        raise HygieneError(f"{path} is damaged; its files are in files.tar.gz beside it") from None


def read_contents(folder: str) -> ShelfContents:
    """Return the shelf's list of files and its git state. Raises HygieneError."""
    path = f"{folder}/contents.json.gz"
    try:
        data = _parse(zlib.decompress(_read(path), _GZIP), path)
        state = WorktreeState(
            branch=data["branch"],
            commit=data["commit"],
            index=tuple(map(_decode_index_entry, data["index"])),
            refs=dict(data["refs"]),
            settings={_relative(name): text for name, text in data["settings"].items()},
        )
        return ShelfContents(
            entries=tuple(map(_decode_entry, data["entries"])),
            state=state,
            staged=tuple(data["staged"]),
            copies=dict(data.get("copies", {})),
            checkouts=tuple(map(_decode_checkout, data.get("checkouts", ()))),
            packages={path: dict(versions) for path, versions in data.get("packages", {}).items()},
        )
    except (*DAMAGE, zlib.error):
        raise HygieneError(f"{path} is damaged; its files are in files.tar.gz beside it") from None


def write_descriptions(shelf: Shelf, contents: ShelfContents) -> None:
    """Write both JSON files of a draft, without syncing them. Raises OSError."""
    summary = {"version": VERSION, **asdict(shelf)}
    del summary["folder"], summary["size"]  # both are read from where it lies
    listing = {
        "version": VERSION,
        "entries": [
            [entry.name, entry.mode, entry.mtime_ns, entry.blob, entry.sha256, entry.target]
            for entry in contents.entries
        ],
        "branch": contents.state.branch,
        "commit": contents.state.commit,
        "index": [
            [it.name, it.mode, it.blob, it.stage, it.assume_unchanged, it.skip_worktree, it.intent_to_add]
            for it in contents.state.index
        ],
        "refs": dict(contents.state.refs),
        "settings": dict(contents.state.settings),
        "staged": contents.staged,
        "checkouts": [asdict(checkout) for checkout in contents.checkouts],
        "packages": contents.packages,
    }
    packed = zlib.compress(json.dumps(listing).encode(), 1, _GZIP)
    for name, data in (("contents.json.gz", packed), ("shelf.json", json.dumps(summary).encode() + b"\n")):
        with create(f"{shelf.folder}/{name}") as file:
            file.write(data)


def create(path: str) -> BinaryIO:
    """Open a new file that only its owner can read: a shelf may hold secrets. Raises OSError if it exists."""
    return open(path, "xb", opener=open_private)


def _decode_checkout(row: dict[str, Any]) -> SavedCheckout:
    return SavedCheckout(
        name=_relative(row["name"]),
        git_dir=str(row["git_dir"]),
        branch=row["branch"] and str(row["branch"]),
        commit=str(row["commit"]),
        refs=dict(row["refs"]),
        settings=dict(row["settings"]),
        remote=str(row["remote"]),
        origin=str(row["origin"]),
        config=tuple((str(key), str(value)) for key, value in row["config"]),
        base=str(row["base"]),
        packed=tuple(map(str, row["packed"])),
        pack=_relative(row["pack"]),
        is_submodule=bool(row["is_submodule"]),
    )


def _decode_entry(row: list[Any]) -> ShelfEntry:
    name, mode, mtime_ns, blob, sha256, target = row
    return ShelfEntry(_relative(name), int(mode), int(mtime_ns), blob=blob, sha256=sha256, target=target)


def _decode_index_entry(row: list[Any]) -> IndexEntry:
    name, mode, blob, stage, assume_unchanged, skip_worktree, intent_to_add = row
    return IndexEntry(
        name=_relative(name),
        mode=mode,
        blob=blob,
        stage=int(stage),
        assume_unchanged=assume_unchanged,
        skip_worktree=skip_worktree,
        intent_to_add=intent_to_add,
    )


def _relative(name: str) -> str:
    if name.startswith("/") or ".." in name.split("/"):
        raise ValueError("a name that leads outside")
    return name


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise HygieneError(f"cannot read {path}: {cause(error)}") from None


def _parse(text: bytes, path: str) -> dict[str, Any]:
    data: dict[str, Any] = json.loads(text)
    if data["version"] > VERSION:
        raise NewerFormat(path)
    return data


def _size(folder: str) -> int:
    with suppress(OSError), os.scandir(folder) as entries:
        return sum(entry.stat().st_blocks * 512 for entry in entries)
    return 0
