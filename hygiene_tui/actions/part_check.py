"""Look once more at each part of a folder, just before it goes."""

import os
import time

from hygiene_tui.actions.remove import first_written
from hygiene_tui.core.facts.uses import Uses
from hygiene_tui.core.paths import inner, join, parent, upwards
from hygiene_tui.core.rules.folders import KEEP_MARKER
from hygiene_tui.system.processes.in_use import read_uses

_FRESH = 0.5  # seconds for which a look at the processes serves; there may be thousands of parts


class PartCheck:
    def __init__(self, since: int) -> None:
        self._since, self._uses, self._fresh_until = since, Uses(), 0.0

    def objection(self, part: str) -> str:
        """Return what has opened, protected or written the part since it was judged. Raises OSError."""
        if written := first_written(part, self._since):
            return f"{inner(written, part)} was written to"
        if time.monotonic() > self._fresh_until:
            self._uses = read_uses()
            self._fresh_until = time.monotonic() + _FRESH
        if any(os.path.lexists(join(folder, KEEP_MARKER)) for folder in upwards(parent(part))):
            return f"it is now protected by {KEEP_MARKER}"
        return self._uses.error or next((f"it is now {use}" for use in self._uses.inside(part)), "")
