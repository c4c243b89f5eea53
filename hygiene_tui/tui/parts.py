"""What every screen works with."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from textual.app import App

from hygiene_tui.engine.context import Context
from hygiene_tui.tui.background import Background
from hygiene_tui.tui.view_model import ViewState


class SnapshotSource(Protocol):
    """The monitor, or a fixed scene in tests."""

    def start(self) -> None: ...
    def stop(self) -> None: ...
    def rescan(self) -> None: ...
    def changed(self, paths: Sequence[str]) -> None: ...


@dataclass(frozen=True, slots=True)
class AppParts:
    app: App[Any]
    context: Context
    background: Background
    view: ViewState
    monitor: SnapshotSource

    def changed(self, paths: Sequence[str]) -> None:
        """Say that we have changed these, or the processes in them, so that they are read again."""
        self.view.changed_at = time.monotonic()
        self.monitor.changed(paths)
