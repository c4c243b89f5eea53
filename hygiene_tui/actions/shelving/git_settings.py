"""The files in a checkout's own git folder that decide what is checked out, and how."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from hygiene_tui.actions.own_files import remove_own_file
from hygiene_tui.core.paths import parent

OF_WORKTREE = ("config.worktree", "info/sparse-checkout")


def read_settings(git_dir: str, names: Iterable[str]) -> dict[str, str]:
    """Return the text of those that exist. Raises OSError."""
    settings = {}
    for name in names:
        with suppress(FileNotFoundError), open(f"{git_dir}/{name}", "rb") as file:
            settings[name] = os.fsdecode(file.read())
    return settings


def write_settings(git_dir: str, names: Iterable[str], settings: Mapping[str, str]) -> None:
    """Make the named files of a new checkout as they were, which may be absent. Raises OSError."""
    for name in names:
        with suppress(NotADirectoryError):
            remove_own_file(f"{git_dir}/{name}")  # git copies the main checkout's
        if name in settings:
            os.makedirs(parent(f"{git_dir}/{name}"), exist_ok=True)
            with open(f"{git_dir}/{name}", "xb") as file:
                file.write(os.fsencode(settings[name]))
