"""Small versioned JSON files. A damaged one is set aside, and a newer one is never overwritten."""

import fcntl
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

from hygiene_tui.core.errors import HygieneError, cause

VERSION = 1
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_MOST_SET_ASIDE = 5
T = TypeVar("T")


class NewerFormat(HygieneError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} was written by a newer hygiene; upgrade, or move the file away")


def make_folder(path: str) -> None:
    os.makedirs(path, mode=0o700, exist_ok=True)


def write_atomically(path: str, text: str, mode: int = 0o600, follow: bool = True) -> None:
    """Replace the file so that a reader sees the old or the new. With `follow`, a link stays a link."""
    path = os.path.realpath(path) if follow else path
    folder, name = os.path.split(path)
    draft = f"{folder}/.{name}.{os.getpid()}-{threading.get_native_id()}.tmp"
    with suppress(FileNotFoundError):
        mode = os.stat(path).st_mode & 0o777
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(text.encode(errors="surrogateescape"))
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)
        raise


def write_durably(path: str, data: bytes, draft: str) -> None:
    """Replace a private file so that a power cut leaves the old or the new. The caller alone uses `draft`."""
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)
        raise


def lock(fd: int, operation: int) -> None:
    """`flock`, where the filesystem has it: NFS cannot lock folders. Raises only BlockingIOError."""
    try:
        fcntl.flock(fd, operation)
    except BlockingIOError:
        raise
    except OSError:
        pass


@contextmanager
def exclusive(folder: str) -> Iterator[None]:
    """Lock the folder for a short read-modify-write. That needs no free block."""
    make_folder(folder)
    fd = os.open(folder, os.O_RDONLY)
    try:
        lock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)


class JsonFile(Generic[T]):
    """One stored file. `decode` raises for data that it cannot use, and turns `{}` into the empty value."""

    def __init__(
        self,
        path: str,
        decode: Callable[[dict[str, Any]], T],
        encode: Callable[[T], dict[str, Any]],
        precious: bool = False,
    ) -> None:
        self.path, self._decode, self._encode = path, decode, encode
        self._precious = precious  # starting afresh would be worse than refusing
        self.problem = ""

    def read(self) -> T:
        """Return the value; the empty one if the file is absent or was set aside. Raises HygieneError."""
        try:
            with open(self.path, "rb") as file:
                data = json.load(file)
            if data["version"] > VERSION:
                raise NewerFormat(self.path)
            return self._decode(data)
        except (FileNotFoundError, NotADirectoryError):
            return self._decode({})
        except OSError as error:
            raise HygieneError(f"cannot read {self.path}: {cause(error)}") from None
        except DAMAGE:
            self._set_aside()
            return self._decode({})

    def read_or_empty(self) -> T:
        try:
            return self.read()
        except HygieneError as error:
            self.problem = str(error)
            return self._decode({})

    def update(self, change: Callable[[T], T]) -> T:
        """Apply `change` under a lock, store the result and return it. Raises HygieneError."""
        try:
            with exclusive(os.path.dirname(self.path)):
                value = change(self.read())
                write_atomically(self.path, json.dumps({"version": VERSION, **self._encode(value)}) + "\n")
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

    def _set_aside(self) -> None:
        refusal = HygieneError(f"{self.path} is damaged; mend or remove it")
        folder, name = os.path.split(self.path)
        aside = f"{self.path}.damaged-{time.time_ns()}"
        try:
            if (
                self._precious
                or sum(each.startswith(f"{name}.damaged") for each in os.listdir(folder)) >= _MOST_SET_ASIDE
            ):
                raise refusal
            os.rename(self.path, aside)
        except OSError:
            raise refusal from None
        self.problem = f"{self.path} was damaged, and is set aside as {os.path.basename(aside)}"
