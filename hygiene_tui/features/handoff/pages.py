"""Write the note and the table of grades, never over a person's file."""

import os

from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.paths import parent, upwards
from hygiene_tui.features.handoff.project_listing import is_ours
from hygiene_tui.features.handoff.results import WRITTEN_BY_US
from hygiene_tui.store.files import write_atomically


def check_writable(path: str) -> None:
    """Raise UsageError if a file is in the way. It changes nothing, so it can come before the slow checks."""
    if not os.path.basename(path):
        raise UsageError(f"{path!r} names no file; write a file's name, such as HANDOFF.md")
    nearest = next(filter(os.path.lexists, upwards(parent(os.path.abspath(path)))))
    if not os.path.isdir(nearest):
        raise UsageError(f"{nearest} is not a folder, so {path} cannot be made; name another file")
    if os.path.lexists(path) and not (os.path.isfile(path) and (is_ours(path) or not os.path.getsize(path))):
        raise UsageError(f"{path} exists, and hygiene did not write it; name another file, or remove it")


def write_page(path: str, text: str) -> None:
    """Write the page, making its folder if need be. Raises HygieneError."""
    check_writable(path)
    try:
        os.makedirs(parent(os.path.abspath(path)), exist_ok=True)
        write_atomically(os.path.abspath(path), f"{WRITTEN_BY_US}\n{text}", 0o666)
    except OSError as error:
        raise HygieneError(f"cannot write {path}: {cause(error)}") from None
