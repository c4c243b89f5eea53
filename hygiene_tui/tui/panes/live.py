"""Keep the panes current with each snapshot. The schedule, diffs and the estimate are read on threads."""

import math
import threading
import time

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.report import Plan
from hygiene_tui.tui.panes.layout import Panes
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.view_model import ViewModel

_UPCOMING_EVERY = 300  # seconds between readings of the schedule and the hooks


class LivePanes(Panes):
    def __init__(self, parts: AppParts) -> None:
        super().__init__(parts.view)
        self._parts = parts
        self._background = parts.background
        self._cancel_estimate = threading.Event()
        self._cancel_estimate.set()
        self._levels: dict[str, Level] = {}
        self._upcoming_read = -math.inf
        self._is_reading_changes = False

    def show(self, model: ViewModel) -> None:
        scan_ended = model.snapshot.progress is None and self.view.snapshot.progress is not None
        changed = scan_ended or model.decisions is not self.view.model.decisions
        before, self.view.model = self.view.model, model
        if changed:
            self._recount()
            self._read_upcoming()
            self._read_changes()
        self._announce_crossings()
        self.draw(only_meters=not changed and model.cell_inputs == before.cell_inputs)

    def on_mount(self) -> None:
        self.set_interval(_UPCOMING_EVERY, self._read_upcoming)

    def _read_upcoming(self) -> None:
        view = self.view
        is_stale = time.monotonic() - self._upcoming_read >= _UPCOMING_EVERY - 1
        has_purge = bool(view.upcoming and view.upcoming.next_purge)  # what it frees follows each scan
        if view.snapshot.progress is not None or not (is_stale or has_purge):
            return
        known, items = view.upcoming, view.snapshot.found.items
        if is_stale:
            known, self._upcoming_read = None, time.monotonic()

        def read() -> None:
            from hygiene_tui.features.schedule.upcoming import read_upcoming

            upcoming = known or read_upcoming(self._parts.context.scope, view.now)
            view.upcoming, view.due = upcoming, upcoming.frees(items)

        self._background.run(read, lambda _: self.draw())

    def on_table_changed(self) -> None:
        self._read_changes()

    def action_pane(self, name: str) -> None:
        super().action_pane(name)
        self._read_changes()

    def _read_changes(self) -> None:
        """Ask git about the worktree under the cursor. One question at a time, however fast that moves."""
        tree, known = self.cursor.worktree, self.view.changes
        if not tree or tree.git.error or self._is_reading_changes or tree in known.get(tree.path, ()):
            return
        from hygiene_tui.features.worktree_changes import Changes, summary

        def show(changes: Changes) -> None:
            known[tree.path], self._is_reading_changes = (tree, changes), False
            self.draw()
            self._read_changes()

        self._is_reading_changes = True
        self._background.run(lambda: summary(tree.path), show)

    def _announce_crossings(self) -> None:
        for volume in self.view.snapshot.volumes:
            before = self._levels.get(volume.mount, volume.level)
            self._levels[volume.mount] = volume.level
            worse = volume.level.severity > before.severity
            if volume.level is not before:
                self._background.tell(
                    f"Now {volume.level.upper()}: {words.size(volume.free)} free on {volume.name}", worse
                )
            if worse:
                self.app.bell()

    def _recount(self) -> None:
        view = self.view
        if view.recount():
            self._cancel_estimate.set()
        # While the event is not set, this very selection has been measured or is being measured.
        if not view.chosen or view.snapshot.progress is not None or not self._cancel_estimate.is_set():
            return
        chosen, all_items, cancel = view.chosen, view.snapshot.found.items, threading.Event()
        self._cancel_estimate = cancel

        def measure() -> Plan:
            from hygiene_tui.engine import plans

            return plans.plan(self._parts.context, chosen, all_items, cancel)

        def measured(plan: Plan) -> None:
            if not cancel.is_set():
                view.estimate = plan.estimate
                self.draw()

        self._background.run(measure, measured)
