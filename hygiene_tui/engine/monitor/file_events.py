"""Filesystem events, gathered for the scanner. In a storm the noisy folders are left to polling."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING

from hygiene_tui.core.paths import parent
from hygiene_tui.system import host

if TYPE_CHECKING:
    from hygiene_tui.system.watcher import Watcher

_STORM = 100  # events in a second
_MUTED_FOR = 30


class FileEvents:
    """Collects changed paths. It calls `wake` soon after an event, and `lost` if the kernel drops some."""

    def __init__(self, wake: Callable[[], None], lost: Callable[[], None]) -> None:
        self._wake, self._lost = wake, lost
        self._watcher: Watcher | None = None
        self._events: deque[str] = deque(maxlen=2000)
        self._latest: deque[tuple[float, str]] = deque(maxlen=_STORM)
        self._watched: Sequence[str] = ()
        self._muted_until = 0.0
        self.wakes = True  # off while changes are only taken in rounds

    @property
    def problem(self) -> str:
        return self._watcher.problem if self._watcher else ""

    def take(self, roots: Collection[str]) -> set[str]:
        """Return the paths heard of since the last call. In a storm, stop watching their folders."""
        paths = [self._events.popleft() for _ in range(len(self._events))]
        now = time.monotonic()
        self._latest.extend((now, path) for path in paths)
        if paths and self._is_storm(now):
            counts = Counter(parent(path) for _, path in self._latest)
            # A root that gained one task must go on telling of the next.
            noisy = {folder for folder, count in counts.items() if count > 10 or folder not in roots}
            self._muted_until = now + _MUTED_FOR
            self._latest.clear()
            self._set_watches([folder for folder in self._watched if folder not in noisy])
        return set(paths)

    def watch(self, folders: Sequence[str]) -> None:
        """Watch the first of these and no others. Does nothing for a while after a storm."""
        if time.monotonic() >= self._muted_until:
            self._set_watches(folders)

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def _is_storm(self, now: float) -> bool:
        return len(self._latest) == _STORM and now - self._latest[0][0] < 1

    def _set_watches(self, folders: Sequence[str]) -> None:
        from hygiene_tui.system.watcher import MOST_WATCHES, Watcher

        self._watcher = self._watcher or Watcher(self._on_event, self._lost)
        self._watched = list(dict.fromkeys(folders))[:MOST_WATCHES]
        host.call_with_timeout(partial(self._watcher.watch, self._watched), "watch", 10)

    def _on_event(self, path: str) -> None:
        if self.wakes and not self._events:
            threading.Timer(0.1, self._wake).start()  # let a burst gather
        self._events.append(path)
