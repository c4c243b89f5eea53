"""What each key on the main screen does. Dialogs are imported on first use, to spare the first frame."""

import math
from collections.abc import Sequence

from hygiene_tui.core import words
from hygiene_tui.core.item import Item
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.paths import parent, within
from hygiene_tui.core.report import Outcome
from hygiene_tui.tui import keys
from hygiene_tui.tui.panes.activity import ActivityRow
from hygiene_tui.tui.panes.layout import LivePanes
from hygiene_tui.tui.theme import DARK, LIGHT
from hygiene_tui.tui.view_model import Cursor, DecisionRow, Pane
from hygiene_tui.tui.widgets.footer import bind


class Dashboard(LivePanes):
    BINDINGS = [bind(action.key, f"do('{action.name}')") for action in keys.ACTIONS.values()]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While the filter is open, every character is its own."""
        return not (self.is_filtering and action in ("do", "pane"))

    async def action_do(self, name: str) -> None:
        action, cursor = keys.ACTIONS[name], self.cursor
        if action.applies(cursor):
            if action in keys.ROW_ACTIONS:
                self.table.follow_row()
            await self.run_action(name)
        elif name == "mark" and cursor.items:
            self._background.tell(f"Kept: {cursor.items[0].reason}")
        elif name == "delete" and self.view.snapshot.remembered:
            self._background.tell("These are the last known rows. The scan has yet to confirm them.")
        elif action.otherwise:
            self._background.tell(action.otherwise)

    def _mark(self, items: Sequence[Item], marked: bool) -> None:
        self.view.marks.set(items, marked)
        self._recount()
        self.draw()

    def _toggle_marks(self, items: Sequence[Item]) -> None:
        self._mark(items, not all(map(self.view.marks.has, items)))

    def on_table_box_clicked(self) -> None:
        if self.cursor.can_mark:
            self.action_mark()

    async def on_table_opened(self) -> None:
        await self.action_do("open")

    def action_open(self) -> None:
        row = self.row
        if self.table.toggle():
            return
        if isinstance(row, ActivityRow) and row.opens:
            self._explore(row.path)
        elif isinstance(row, ActivityRow):
            self._explore(parent(row.path), start_on=row.path)
        else:
            self._explore(self.cursor.path)

    def action_close_group(self) -> None:
        self.table.close_group()

    def _explore(self, folder: str = "", start_on: str = "", as_map: bool = False) -> None:
        from hygiene_tui.tui.screens.explorer import Explorer

        screen = Explorer(self._parts, self._toggle_marks, folder, start_on, as_map)
        self.app.push_screen(screen, lambda delete: self.action_delete() if delete else None)

    def action_diff(self) -> None:
        from hygiene_tui.tui.screens.pages import show_diff

        show_diff(self._parts, self.cursor.path)

    def action_sort(self) -> None:
        self.table.action_sort()

    def action_preview(self) -> None:
        """From a task or a worktree that a person has moved to, start at its candidates."""
        cursor, moved_to = self.cursor, self.table.is_following and self.pane is not Pane.PURGE
        self.action_pane(Pane.PURGE)
        if not (moved_to and cursor.path):
            return
        for heading in self.view.model.decisions:
            for row in heading.rows:
                if within(row.first.path, cursor.path):
                    self.table.go_to(row.key, heading.key)
                    return

    def action_mark(self) -> None:
        row, marks = self.row, self.view.marks
        if suspect := self.cursor.suspect:
            self.view.suspects ^= {(suspect.key, suspect.started)}
            self.draw()
        elif not isinstance(row, DecisionRow):
            self._toggle_marks(self.cursor.items)
        elif row.decision:
            bulk = row.decision.in_bulk
            if any(map(marks.has, row.items)) and all(map(marks.has, bulk)):
                self._mark(row.items, False)
                return
            self._mark(bulk, True)
            if rest := [item for item in row.decision.items if not marks.has(item)]:
                self.table.go_to(row.key, row.key)
                self._background.tell(
                    f"{words.count(len(rest), 'item')} here may not come back. Read each row, and mark it."
                )

    def action_mark_all(self) -> None:
        cursors, view = [Cursor(self.pane, row, self.view) for row in self.table.rows], self.view
        if self.pane is Pane.SESSIONS:
            suspects = {(suspect.key, suspect.started) for cursor in cursors if (suspect := cursor.suspect)}
            view.suspects = set() if suspects <= view.suspects else suspects
            self.draw()
            return
        shown = [item for cursor in cursors if cursor.can_mark for item in cursor.items]
        if self.pane is Pane.PURGE and not self.table.filter_text:
            shown = list(view.snapshot.found.items)
        wanted = (
            shown if self.table.filter_text else [item for item in shown if item.verdict is Verdict.PURGE]
        )
        if all(map(view.marks.has, wanted)):
            self._mark(shown, False)
        else:
            self._mark(wanted, True)

    def action_mark_merged(self) -> None:
        merged = self.view.model.merged
        self._toggle_marks(merged)
        done = "Marked" if self.view.marks.has(merged[0]) else "Unmarked"
        self._background.tell(f"{done} {words.count(len(merged), 'merged worktree')}.")

    def action_delete(self) -> None:
        from hygiene_tui.engine.plans import Choice
        from hygiene_tui.tui.screens import purge

        marked = Choice(self.view.chosen, self.view.snapshot.found.items)
        purge.confirm_and_purge(self._parts, marked, estimate=self.view.estimate)

    def on_screen_resume(self) -> None:
        """A purge has dropped its marks."""
        self._mark((), False)

    def action_green(self) -> None:
        from hygiene_tui.tui.screens.triage import Triage

        if any(volume.free < volume.low for volume in self.view.snapshot.volumes):
            self.app.push_screen(Triage(self._parts, self._explore))
        else:
            self._background.tell(
                "Every disk is above its low threshold. Press p for what has expired anyway."
            )

    def action_protect(self) -> None:
        from hygiene_tui.features import settings

        paths = [item.path for item in self.cursor.items] or [self.cursor.path]
        name = self.view.short(paths[0]) if len(paths) == 1 else words.count(len(paths), "item")

        def done(protected: bool) -> None:
            self._background.tell(
                f"Protected for good: {name}. K again undoes it."
                if protected
                else f"No longer protected: {name}"
            )
            self._parts.monitor.changed(paths)

        self._background.run(lambda: settings.toggle_protection(self._parts.context, paths), done)

    def action_log(self, only_returnable: bool = False) -> None:
        from hygiene_tui.tui.screens.history import HistoryScreen

        self.app.push_screen(HistoryScreen(self._parts, only_returnable))

    def action_restore(self) -> None:
        self.action_log(only_returnable=True)

    def action_shelve(self) -> None:
        from hygiene_tui.tui.screens.restore import ask_to_shelve

        ask_to_shelve(self._parts, self.cursor.path)

    def action_causes(self) -> None:
        self._explore()

    def action_map(self) -> None:
        self._explore(as_map=True)

    def action_chart(self) -> None:
        from hygiene_tui.tui.screens.chart import ChartScreen

        self.app.push_screen(ChartScreen(self._parts))

    def action_period(self) -> None:
        self._parts.next_period()

    def action_outside(self) -> None:
        if volumes := self.view.snapshot.volumes:
            self._explore(volumes[0].mount)

    def action_copy(self) -> None:
        self._background.copy(self.cursor.path)

    def action_rescan(self) -> None:
        self._upcoming_read = -math.inf
        self._read_upcoming()
        self._parts.monitor.rescan(fresh=True)

    def action_add_root(self) -> None:
        from hygiene_tui.tui.screens.dialogs import AddRoot

        def added(path: str | None) -> None:
            if path:
                self._background.tell(f"Saved the root {self.view.short(path)}")
                self._parts.monitor.rescan()

        self.app.push_screen(AddRoot(self._parts), added)

    def action_handoff(self) -> None:
        from hygiene_tui.tui.screens.handoff import Handoffs

        Handoffs(self._parts).open(self.cursor.path)

    def action_audit(self) -> None:
        from hygiene_tui.tui.screens.pages import show_audit

        show_audit(self._parts)

    def action_stop(self) -> None:
        from hygiene_tui.tui.screens import processes

        under_cursor = [self.cursor.suspect] if self.cursor.suspect else []
        if self.pane is Pane.SESSIONS and (suspects := self.view.marked_suspects or under_cursor):
            processes.ask_to_stop_suspects(self._parts, suspects)
        elif session := self.cursor.abandoned_run:
            processes.ask_to_stop_run(self._parts, session)
        else:
            processes.ask_to_signal(self._parts, self.cursor.processes, self.cursor.path, Outcome.STOPPED)

    def action_clean_up(self) -> None:
        from hygiene_tui.tui.screens import processes

        if session := self.cursor.ended_session:
            processes.ask_to_clean_up(self._parts, session)

    def action_pause(self) -> None:
        from hygiene_tui.tui.screens import processes

        processes.ask_to_signal(self._parts, self.cursor.processes, self.cursor.path, Outcome.PAUSED)

    def action_empty_file(self) -> None:
        from hygiene_tui.tui.screens import pointed_at

        pointed_at.ask_to_empty(self._parts, self.cursor.file)

    def action_delete_this(self) -> None:
        from hygiene_tui.tui.screens import pointed_at

        pointed_at.ask_to_delete(self._parts, self.cursor.deletable)

    def action_quit(self) -> None:
        if not (paused := self.view.read_paused()):
            self.app.exit()
            return
        from hygiene_tui.tui.screens import processes

        processes.ask_before_quitting(self._parts, paused)

    def action_theme(self) -> None:
        self.app.theme = LIGHT.name if self.app.current_theme.dark else DARK.name

    def action_help(self) -> None:
        from hygiene_tui.tui.screens.dialogs import Page
        from hygiene_tui.tui.screens.pages import help_lines

        self.app.push_screen(Page("Help", help_lines(self.cursor)))
