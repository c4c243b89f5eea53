"""Store crash reports, as a few small text files in `crashes/`."""

import os
from contextlib import suppress

from hygiene_tui.store.files import make_folder, write_atomically

MOST_REPORTS = 10
MOST_BYTES = 32_000


def save_report(state: str, name: str, text: str) -> str:
    """Write or replace the report, drop the oldest over the bound, and return its path. Raises OSError."""
    folder = f"{state}/crashes"
    path = f"{folder}/{name}.txt"
    make_folder(folder)
    write_atomically(path, text.encode(errors="backslashreplace")[:MOST_BYTES].decode(errors="ignore"))
    with suppress(OSError), os.scandir(folder) as entries:
        others = [entry for entry in entries if entry.name.endswith(".txt") and entry.path != path]
        others.sort(key=lambda entry: entry.stat().st_mtime_ns, reverse=True)
        for entry in others[MOST_REPORTS - 1 :]:
            os.unlink(entry.path)
    return path
