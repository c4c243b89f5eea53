"""What each key on the main screen does. Dialogs are imported on first use: start-up is timed."""

import threading
from collections.abc import Sequence
from typing import Protocol

from hygiene_tui.core import words
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import parent
from hygiene_tui.core.report import Plan
from hygiene_tui.core.snapshot import Task, Worktree
from hygiene_tui.engine.context import Context
from hygiene_tui.features.status import disk_text
from hygiene_tui.features.status.rows import ItemRow
from hygiene_tui.tui import keys
from hygiene_tui.tui.background import Background
from hygiene_tui.tui.panes import columns
from hygiene_tui.tui.panes.details import path_of
from hygiene_tui.tui.panes.layout import Panes
from hygiene_tui.tui.theme import DARK, LIGHT
from hygiene_tui.tui.view_model import ActivityRow, ViewModel, ViewState
from hygiene_tui.tui.widgets.table import Table


class Feed(Protocol):
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def rescan(self) -> None: ...
    def changed(self, paths: Sequence[str]) -> None: ...


class Dashboard(Panes):
    BINDINGS = [keys.bind(key.bound or key.shown, key.action) for key in keys.BOUND]

    def __init__(self, context: Context, background: Background, feed: Feed) -> None:
        super().__init__(ViewState(context.scope.places.home))
        self._engine_context, self._background, self._feed = context, background, feed
        self._measuring = threading.Event()
        self._measuring.set()
        self._levels: dict[str, Level] = {}

    def show(self, model: ViewModel) -> None:
        scan_ended = model.snapshot.progress is None and self.view.snapshot.progress is not None
        changed = scan_ended or model.groups is not self.view.model.groups
        before, self.view.model = self.view.model, model
        if changed:
            self._recount()
        self._announce_crossings()
        self.draw(quiet=not changed and model.stamp == before.stamp)

    def _announce_crossings(self) -> None:
        for volume in self.view.snapshot.volumes:
            before = self._levels.get(volume.mount, volume.level)
            self._levels[volume.mount] = volume.level
            worse = volume.level.severity > before.severity
            if volume.level is not before:
                self._background.tell(
                    f"Now {volume.level.upper()}: {words.size(volume.free)} free on {volume.mount}", worse
                )
            if worse:
                self.app.bell()

    def _recount(self) -> None:
        view = self.view
        if view.recount():
            self._measuring.set()
        # Unset, it means that this very selection is measured, or is being.
        if not view.chosen or view.snapshot.progress is not None or not self._measuring.is_set():
            return
        chosen, every, cancel = view.chosen, view.snapshot.found.items, threading.Event()
        self._measuring = cancel

        def measure() -> Plan:
            from hygiene_tui.engine import plans

            return plans.plan(self._engine_context, chosen, every, cancel)

        def measured(plan: Plan) -> None:
            if not cancel.is_set():
                view.estimate = plan.estimate
                self.draw()

        self._background.run(measure, measured)

    def _mark(self, items: Sequence[Item], marked: bool) -> None:
        self.view.marks.set(items, marked)
        self._recount()
        self.draw()

    def _items(self) -> Sequence[Item]:
        row = self.row
        if isinstance(row, Worktree) and (item := self.view.model.by_path.get(row.path)):
            return [item]
        return row.items if isinstance(row, ItemRow) else []

    def on_table_ticked(self) -> None:
        if self.pane == "purge":
            self.action_mark()

    def on_table_opened(self, event: Table.Opened) -> None:
        row = event.row
        if isinstance(row, ItemRow) and row.is_crowd:
            self.view.opened ^= {row.key}
            self.draw(regrouped=True)
        elif isinstance(row, ActivityRow) and row.kind == "outside":
            self._browse(self._engine_context.scope.confined_to or row.path)
        elif isinstance(row, ActivityRow) and row.path:
            self._browse(parent(row.path), on=row.path)
        elif path_of(row).startswith("/"):
            self._browse(path_of(row))

    def _browse(self, folder: str, on: str = "") -> None:
        from hygiene_tui.tui.screens.browse import Browser

        self.app.push_screen(Browser(self._engine_context, self._background, self.view, folder, on))

    def action_mark(self) -> None:
        items = self._items()
        if self.pane != "purge":
            unit = self.view.model.by_unit.get(path_of(self.row), ())
            self.action_pane("purge")
            self.table.go_to(items[0].path if items else unit[0].key if unit else "")
        if items and items[0].verdict is Verdict.KEEP:
            self._background.tell(f"Kept: {items[0].reason}")
        elif items:
            self.table.hold()
            self._mark(items, not all(map(self.view.marks.has, items)))

    def action_mark_all(self) -> None:
        self.action_pane("purge")
        shown = [
            item for group in self.table.rows for item in group.items if item.verdict is not Verdict.KEEP
        ]
        wanted = shown if self.table.needle else [item for item in shown if item.verdict is Verdict.PURGE]
        if all(map(self.view.marks.has, wanted)):
            self._mark(shown, False)
        else:
            self._mark(wanted, True)

    def action_delete(self, to_green: bool = False) -> None:
        from hygiene_tui.tui.screens import purge

        self.action_pane("purge")
        if not self.view.chosen:
            self._background.tell("Nothing is marked. Space marks a row.")
            return
        purge.confirm_and_purge(
            self.app, self._engine_context, self._background, self.view, self._purged, to_green
        )

    def _purged(self, items: Sequence[Item]) -> None:
        self.view.marks.forget()
        self._feed.changed([item.path for item in items])
        self._mark((), False)

    def action_green(self) -> None:
        from hygiene_tui.engine import plans

        snapshot = self.view.snapshot
        if snapshot.progress is not None:
            self._background.tell("The scan is still running; the best plan needs all of it.")
        elif all(volume.free >= volume.low for volume in snapshot.volumes):
            self._background.tell(
                "Every disk is above its low threshold. Press p for what has expired anyway."
            )
        else:
            self._background.run(lambda: plans.to_reach(snapshot, None), self._offer)

    def _offer(self, items: list[Item]) -> None:
        if not items:
            self._background.tell(
                "Not enough: nothing on that disk may be deleted. Press o to see what fills it.", True
            )
        elif self.is_active:
            self.view.marks.set(self.view.snapshot.found.items, False)
            self._mark(items, True)
            self.action_delete(to_green=True)

    def action_protect(self) -> None:
        from hygiene_tui.features.settings import edits

        paths = [item.path for item in self._items()]
        paths = paths or ([self.row.path] if isinstance(self.row, Task | Worktree) else [])
        if not paths:
            return
        self.table.hold()
        name = self.view.short(paths[0]) if len(paths) == 1 else words.count(len(paths), "item")

        def done(protected: bool) -> None:
            self._background.tell(
                f"Protected for good: {name}. K again undoes it."
                if protected
                else f"No longer protected: {name}"
            )
            self._feed.changed(paths)

        self._background.run(lambda: edits.toggle_protection(self._engine_context, paths), done)

    def action_log(self) -> None:
        from hygiene_tui.tui.screens import purge

        self._background.run(
            self._engine_context.past_purges,
            lambda reports: purge.past_purges(self.app, reports) if self.is_active else None,
        )

    def action_lately(self) -> None:
        from hygiene_tui.tui.screens.dialogs import Picker

        tasks = disk_text.changed_lately(self.view.snapshot, 200)
        table_layout = columns.tasks(
            self.view, "Nothing in the roots has changed for two days. Try o, for the rest of the disk."
        )
        self.app.push_screen(
            Picker(
                "Biggest folders changed in the last two days",
                table_layout,
                tasks,
                "Open",
                lambda task: self._browse(task.path),
            )
        )

    def action_outside(self) -> None:
        for volume in self.view.snapshot.volumes[:1]:
            self._browse(self._engine_context.scope.confined_to or volume.mount)

    def action_copy(self) -> None:
        if path := path_of(self.row):
            self._background.copy(path)

    def action_rescan(self) -> None:
        self._feed.rescan()

    def action_add_root(self) -> None:
        from hygiene_tui.tui.screens.settings import AddRoot

        def added(path: str | None) -> None:
            if path:
                self._background.tell(f"Saved the root {self.view.short(path)}")
                self._feed.rescan()

        self.app.push_screen(AddRoot(self._engine_context, self._background), added)

    def action_handoff(self) -> None:
        from hygiene_tui.tui.screens import checks

        checks.Handoffs(self.app, self._engine_context, self._background, self.view).open(path_of(self.row))

    def action_audit(self) -> None:
        from hygiene_tui.tui.screens import checks

        checks.show_audit(self.app, self._engine_context, self._background)

    def action_stop_run(self) -> None:
        from hygiene_tui.tui.screens import checks

        if isinstance(session := self.row, Session):
            checks.stop_session(
                self.app,
                self._engine_context,
                self._background,
                session,
                lambda: self._feed.changed([session.folder]),
            )
        else:
            self.action_pane("sessions")

    def action_theme(self) -> None:
        self.app.theme = LIGHT.name if self.app.current_theme.dark else DARK.name

    def action_help(self) -> None:
        from hygiene_tui.tui.screens.dialogs import Page

        self.app.push_screen(Page("Help", keys.help_lines()))
