"""Shelves on disk: a private folder each, with `shelf.json`, `contents.json.gz` and `files.tar.gz`."""

import json
import os
import re
import zlib
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.shelf import IndexEntry, SavedCheckout, Shelf, ShelfContents, ShelfEntry, WorktreeState
from hygiene_tui.store.files import DAMAGE, NewerFormat
from hygiene_tui.store.recipes import decode_recipes, encode_recipes

VERSION = 1
DRAFT = ".draft"  # ends a folder's name until it is verified
_ID = re.compile(r"[0-9a-f]{8}")
_GZIP = 31


def shelves_folder(state: str) -> str:
    return f"{state}/shelves"


def new_shelf_folder(state: str) -> tuple[str, str]:
    """Return a new id, and the folder for it. Nothing is made."""
    shelf_id = os.urandom(4).hex()
    return shelf_id, f"{shelves_folder(state)}/{shelf_id}"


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
            recipes=decode_recipes(data.get("recipes", ())),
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
        )
    except (*DAMAGE, zlib.error):
        raise HygieneError(f"{path} is damaged; its files are in files.tar.gz beside it") from None


def write_descriptions(shelf: Shelf, contents: ShelfContents) -> None:
    """Write both JSON files of a draft, without syncing them. Raises OSError."""
    summary = {
        "version": VERSION,
        "id": shelf.id,
        "path": shelf.path,
        "created": shelf.created,
        "whole": shelf.whole,
        "git_dir": shelf.git_dir,
        "remote": shelf.remote,
        "branch": shelf.branch,
        "commit": shelf.commit,
        "left_out": shelf.left_out,
        "files": shelf.files,
        "is_file": shelf.is_file,
        "twin": shelf.twin,
        "clones": shelf.clones,
        "recipes": encode_recipes(shelf.recipes),
    }
    listing = {
        "version": VERSION,
        "entries": [
            [it.name, it.mode, it.mtime_ns, it.blob, it.sha256, it.target] for it in contents.entries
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
        "copies": dict(contents.copies),
        "checkouts": [asdict(each) for each in contents.checkouts],
    }
    packed = zlib.compress(json.dumps(listing).encode(), 1, _GZIP)
    for name, data in (("contents.json.gz", packed), ("shelf.json", json.dumps(summary).encode() + b"\n")):
        with open(
            os.open(f"{shelf.folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
        ) as file:
            file.write(data)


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
