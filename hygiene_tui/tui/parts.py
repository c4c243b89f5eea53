"""What each screen is given: the app, the engine's context, the view, and a way to run slow work."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from textual.app import App
from textual.events import Callback

from hygiene_tui.core import words
from hygiene_tui.engine import faults
from hygiene_tui.engine.context import Context
from hygiene_tui.tui.view_model import PERIODS, ViewState

T = TypeVar("T")


class Background:
    """Runs slow calls off the screen's thread. Unlike Textual's workers, a hung one cannot block the exit."""

    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._unfinished: dict[threading.Thread, threading.Event] = {}

    def later(self, call: Callable[..., object], *arguments: object) -> None:
        """Have the screen's thread make the call. Any thread may ask, and is never blocked."""
        self._app.post_message(Callback(partial(_then_nothing, call, *arguments)))

    def tell(self, message: str, trouble: bool = False) -> None:
        self._app.notify(
            words.printable(message), severity="error" if trouble else "information", markup=False
        )

    def copy(self, path: str) -> None:
        """Escaped, so that pasting it into a shell cannot run a second line."""
        self._app.copy_to_clipboard(words.printable(path))
        self.tell(f"Copied {path}")

    def run(
        self,
        work: Callable[[], T],
        done: Callable[[T], object],
        failed: Callable[[str], object] | None = None,
        stop: threading.Event | None = None,
    ) -> None:
        """Do `work` on a thread, then call `done` with its result, or `failed` with one line.

        Give a `stop` to work that changes things: quitting sets it, and waits for the work.
        """

        def attempt() -> None:
            try:
                self.later(done, work())
            except Exception as error:
                self.later(failed or partial(self.tell, trouble=True), faults.explain(error))
            self._unfinished.pop(thread, None)

        thread = threading.Thread(target=attempt, daemon=True)
        if stop:
            self._unfinished[thread] = stop
        thread.start()

    def thread_died(self, died: threading.ExceptHookArgs) -> None:
        """A `threading.excepthook`: what Python would print is lost behind the screen."""
        self.later(self.tell, faults.explain(died.exc_value or died.exc_type()), True)

    def finish(self) -> None:
        for thread, stop in self._unfinished.copy().items():
            stop.set()
            thread.join()


def _then_nothing(call: Callable[..., object], *arguments: object) -> None:
    """Call it and return None, since Textual would await what `push_screen` or `dismiss` returns."""
    call(*arguments)


class SnapshotSource(Protocol):
    """The monitor, or a fixed scene in tests."""

    def start(self) -> None: ...
    def stop(self) -> None: ...
    def rescan(self, fresh: bool = False) -> None: ...
    def changed(self, paths: Sequence[str]) -> None: ...
    def catch_up(self) -> None: ...
    def set_period(self, seconds: float) -> None: ...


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

    def next_period(self) -> None:
        """Show growth over the next longer period, or after the longest over the shortest."""
        longer = (seconds for seconds in PERIODS.values() if seconds > self.view.snapshot.period)
        self.monitor.set_period(next(longer, min(PERIODS.values())))
