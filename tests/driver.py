"""Drives the dashboard in this process, on the real engine."""

import asyncio
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from helpers import open_context
from hygiene_tui.tui.app import Hygiene
from hygiene_tui.tui.panes import gauges
from hygiene_tui.tui.screens import dialogs
from hygiene_tui.tui.screens.history import ReportPage
from hygiene_tui.tui.view_model import DecisionRow


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app, self.view, self.press = pilot, pilot.app, pilot.app.dashboard.view, pilot.press

    def text(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def footer(self):
        return self.text().splitlines()[-1]

    async def until(self, condition, seconds=30):
        deadline = time.monotonic() + seconds
        while not (condition in self.text() if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, self.text()
            await asyncio.sleep(0.03)

    async def go_to(self, path):
        """Open each decision on the way down."""
        await self.press("p", "home")
        table = self.app.dashboard.table
        for _ in range(40):
            if self.app.dashboard.cursor.path == str(path):
                return
            if isinstance(table.current, DecisionRow) and table.current.rows[0] not in table.rows:
                await self.press("enter")
            await self.press("j")
        pytest.fail(self.text())

    async def agree(self):
        await asyncio.sleep(dialogs.PAUSE + 0.05)
        await self.press("y")

    async def confirm(self):
        await self.press("d")
        await self.until("for good?")
        await self.agree()
        await self.until(lambda: isinstance(self.app.screen, ReportPage))
        return self.app.screen.report


@asynccontextmanager
async def dashboard(*roots, size=(160, 48), scanned=True):
    """Unless the test sets thresholds, the disk is green, whatever room this machine has."""
    context = open_context(*roots)
    if context.scope.config.low is None:
        context.scope = replace(context.scope, config=replace(context.scope.config, low=2, critical=1))
    async with Hygiene(context).run_test(size=size, notifications=True) as pilot:
        driver = Driver(pilot)
        if scanned:
            await driver.until(lambda: driver.view.snapshot.progress is None)
        yield driver


def steady_gauge(monkeypatch):
    """The gauge gains a line when this machine is busy, which would move a row from under a click."""
    monkeypatch.setattr(gauges, "one_gauge", lambda view, width: [[], []])
