"""The dashboard as a program: it starts the monitor, and stops everything on the way out."""

import asyncio
import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rich.console import RenderableType
from textual.app import App, SystemCommand
from textual.screen import Screen

from hygiene_tui.core import words
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine import faults
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.monitor.monitor import Monitor
from hygiene_tui.engine.scope import Scope
from hygiene_tui.tui import keys
from hygiene_tui.tui.parts import AppParts, Background, SnapshotSource
from hygiene_tui.tui.screens.dashboard import Dashboard
from hygiene_tui.tui.theme import DARK, LIGHT, stylesheets
from hygiene_tui.tui.view_model import ViewState

_HINT_SECONDS = 30  # long, since a hint is shown only once


class Hygiene(App[None]):
    TITLE = "hygiene"

    def __init__(
        self,
        context: Context,
        monitor: Callable[[Context, Callable[[Snapshot], None]], SnapshotSource] = Monitor,
    ) -> None:
        super().__init__(css_path=list(stylesheets()))
        self.fault: Exception | None = None  # what ended the dashboard
        self.background = Background(self)
        self._monitor = monitor(context, self._receive)
        self.dashboard = Dashboard(
            AppParts(self, context, self.background, ViewState(context.scope.places.home), self._monitor)
        )
        self._latest = self.dashboard.view.model
        self._hint = ""
        self.animation_level = "none"
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        theme = os.environ.get("TEXTUAL_THEME", "")
        if theme not in self.available_themes:
            has_light_background = os.environ.get("COLORFGBG", "").endswith((";7", ";15"))
            theme = LIGHT.name if has_light_background else DARK.name
        self._start_in(theme)

    def _start_in(self, theme: str) -> None:
        """Set the first theme. Assigning `self.theme` would parse every stylesheet a second time."""
        self.set_reactive(App.theme, theme)
        self.stylesheet.set_variables(self.get_css_variables())
        dark = self.current_theme.dark
        self.update_classes({"-dark-mode": dark, "-light-mode": not dark}, update=False)

    def get_default_screen(self) -> Screen[None]:
        return self.dashboard

    def on_load(self) -> None:
        self._monitor.start()

    def on_mount(self) -> None:
        self._show_latest()
        if not self.is_headless:
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self.exit)

    def on_ready(self) -> None:
        self._monitor.rescan()

    def on_unmount(self) -> None:
        self.background.finish()
        self._monitor.stop()

    def _handle_exception(self, error: Exception) -> None:
        self.fault = self.fault or error
        super()._handle_exception(error)

    def _fatal_error(self) -> None:
        """Exit quietly. Textual would print a traceback with every local variable."""
        self.panic()

    def panic(self, *renderables: RenderableType) -> None:
        """Textual's input thread reports its death here, as a rendered traceback only."""
        from rich.traceback import Traceback

        tracebacks = (renderable for renderable in renderables if isinstance(renderable, Traceback))
        for traceback in tracebacks:
            stack = traceback.trace.stacks[0]
            places = (f"{frame.filename}:{frame.lineno}" for frame in reversed(stack.frames))
            self.fault = self.fault or RuntimeError(
                "\n".join((f"{stack.exc_type}: {stack.exc_value}", *places))
            )
        super().panic()

    def _receive(self, snapshot: Snapshot) -> None:
        view = self.dashboard.view
        self._latest = self._latest.next(snapshot, view.read_paused(), view.home)
        self.background.later(self._show_latest)

    def _show_latest(self) -> None:
        if self._latest is not self.dashboard.view.model and self.dashboard.is_attached:
            self.dashboard.show(self._latest)
            if (hint := self._latest.snapshot.hint) != self._hint:
                self._hint = hint
                self.notify(words.printable(hint), timeout=_HINT_SECONDS, markup=False)

    async def action_quit(self) -> None:
        """Ctrl+Q, from any screen."""
        self.dashboard.action_quit()

    def action_command_palette(self) -> None:
        # Its commands act on the main screen, and must not start under a purge.
        if self.screen is self.dashboard:
            super().action_command_palette()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for action in keys.available(self.dashboard.cursor):
            run = partial(self.dashboard.action_do, action.name)
            yield SystemCommand(action.meaning.replace("`", ""), f"Key: {action.shown_key}", run)
        yield SystemCommand("Theme", "Choose among all themes", self.action_change_theme)


def show(scope: Scope, fresh: bool = False) -> None:
    """Run the dashboard. A fault that ends it is raised here, once the terminal is restored."""
    # A key must not wait for a scan's thread, nor for a collection of all that was imported.
    sys.setswitchinterval(0.0005)
    gc.freeze()
    if not os.isatty(2):
        os.dup2(1, 2)  # Textual draws on stderr
    app = Hygiene(Context(replace(scope, shows_runs=True), inline=False), partial(Monitor, fresh=fresh))
    earlier_hook, threading.excepthook = threading.excepthook, app.background.thread_died
    try:
        app.run()
    finally:
        threading.excepthook = earlier_hook
    if app.fault:
        raise app.fault
    atexit.register(_name_crash_reports)  # by then a temporary home folder may have gone
    if app.return_code:
        sys.exit(app.return_code)


def _name_crash_reports() -> None:
    """The screen may have cut their paths short, and is gone now."""
    with suppress(OSError):
        for path in map(words.printable, faults.saved_reports()):
            print(f"hygiene: an unexpected error left the crash report {path}", file=sys.stderr)
