"""Store typed values as JSON: the conversion to and from dataclasses, and small versioned files.

A dataclass that passes through here is a stored format. Its field names are the keys on disk, so they cannot
be renamed, and a new field needs a default. tests/store/test_stored_keys.py lists them.

msgspec checks the types, and the standard `json` makes the text: msgspec's own encoder rejects file names
that are not UTF-8.
"""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import msgspec

from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.store.files import (
    DAMAGE,
    NewerFormat,
    damaged_error,
    exclusive,
    set_aside,
    write_atomically,
)

VERSION = 1  # of every JSON file and journal line
T = TypeVar("T")


def encode(value: object) -> Any:
    """Return the value as the dicts, lists and scalars that `json` writes."""
    return msgspec.to_builtins(value)


def decode(data: Any, kind: type[T], required: Iterable[str] = ()) -> T:
    """Return parsed JSON as a value of that type. Unknown keys are ignored. Raises ValueError for damage.

    `required` names the fields that have a default in the code, but that every release has written.
    """
    try:
        value = msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    require_keys(data, required)
    return value


def require_keys(data: Any, keys: Iterable[str]) -> None:
    for key in keys:
        if key not in data:
            raise ValueError(f"`{key}` is missing")


def to_text(fields: dict[str, Any], indent: int | None = None) -> str:
    """Return a JSON object of the format's version and the encoded fields."""
    return json.dumps({"version": VERSION, **fields}, indent=indent)


def from_text(text: str | bytes, path: str) -> dict[str, Any]:
    """Undo `to_text`. Raises NewerFormat, which names `path`, or one of DAMAGE."""
    fields: dict[str, Any] = json.loads(text)
    if fields["version"] > VERSION:
        raise NewerFormat(path)
    return fields


class JsonFile(Generic[T]):
    """One stored value. A damaged file is set aside, and one from a newer release is never overwritten.

    A dataclass's fields are the file's top-level keys; any other value is stored under `key`. A file with
    another layout overrides `_decode` and `_encode`.
    """

    def __init__(self, path: str, kind: type[T], *, empty: T, key: str = "", precious: bool = False) -> None:
        """`empty` stands for an absent file. A `precious` file that is damaged stays, and cannot be read."""
        self.path = path
        self.problem = ""  # the last thing that went wrong without raising
        self._kind = kind
        self._empty = empty
        self._key = key
        self._precious = precious

    def read(self) -> T:
        """Return the value; the empty one if the file is absent or was set aside. Raises HygieneError."""
        try:
            with open(self.path, "rb") as file:
                return self._decode(from_text(file.read(), self.path))
        except (FileNotFoundError, NotADirectoryError):
            return self._empty
        except OSError as error:
            raise HygieneError(f"cannot read {self.path}: {cause(error)}") from None
        except DAMAGE:
            if self._precious:
                raise damaged_error(self.path) from None
            self.problem = set_aside(self.path)
            return self._empty

    def read_or_empty(self) -> T:
        """Like `read`, but a failure only sets `problem`."""
        try:
            return self.read()
        except HygieneError as error:
            self.problem = str(error)
            return self._empty

    def update(self, change: Callable[[T], T]) -> T:
        """Apply `change` under a lock, store the result and return it. Raises HygieneError."""
        try:
            with exclusive(os.path.dirname(self.path)):
                value = change(self.read())
                write_atomically(self.path, to_text(self._encode(value)) + "\n")
                return value
        except OSError as error:
            raise HygieneError(f"cannot write {self.path}: {cause(error)}") from None

    def try_update(self, change: Callable[[T], T]) -> T:
        """Like `update`, but a failure only sets `problem`, so that a full disk does not stop the work."""
        try:
            return self.update(change)
        except HygieneError as error:
            self.problem = str(error)
            return change(self.read_or_empty())

    def _decode(self, fields: dict[str, Any]) -> T:
        """Raises one of DAMAGE for a damaged file."""
        return decode(fields[self._key] if self._key else fields, self._kind)

    def _encode(self, value: T) -> dict[str, Any]:
        encoded = encode(value)
        return {self._key: encoded} if self._key else dict(encoded)
