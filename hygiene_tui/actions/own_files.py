"""Remove what hygiene itself made outside its state folder. A user's files go by `delete.py` alone."""

import os
from contextlib import suppress

from hygiene_tui.actions.remove import empty_folder, identity_of
from hygiene_tui.system.descriptors import open_exactly


def remove_own_file(path: str) -> None:
    """Remove the file, if it exists. Raises OSError."""
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


def remove_own_folder(path: str) -> None:
    """Remove it with all that is in it, following no link and crossing no mount. Raises OSError."""
    folder, name = os.path.split(path)
    fd = open_exactly(folder)
    try:
        empty_folder(fd, name, identity_of(os.lstat(name, dir_fd=fd)))
        os.rmdir(name, dir_fd=fd)
    finally:
        os.close(fd)
