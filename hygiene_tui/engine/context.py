"""The `Context` that a command hands to the engine: its scope, clock, helper processes and stored records."""

import time
from collections.abc import Callable
from dataclasses import replace

from hygiene_tui.actions.ownership import repair_own_folders
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.runs import Run, RunState
from hygiene_tui.core.facts.world import OwnRecords, UnfinishedRemoval
from hygiene_tui.core.report import Report
from hygiene_tui.engine.scope import Scope, protected_paths
from hygiene_tui.store import settings
from hygiene_tui.store.journal import Journal
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.store.shelves import ShelfCache
from hygiene_tui.store.state_files import times_file
from hygiene_tui.system.git import git_command
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.walk.workers import Workers


class Context:
    def __init__(self, scope: Scope, clock: Callable[[], float] = time.time, inline: bool = True) -> None:
        """With `inline`, small trees are walked in this process, which a screen cannot afford."""
        self.scope, self.clock = scope, clock
        repair_own_folders(scope.places)
        self.workers = Workers(inline_seconds=0.05 if inline else 0)
        self.journal = Journal(scope.places.state)
        self.run_records = RunRecords(scope.places.state)
        self._shelves = ShelfCache(scope.places.state)
        self.protected = settings.protected_file(scope.places.config)
        self.checkouts: tuple[str, ...] = ()  # the main checkouts found at the last discovery
        self.problems: tuple[str, ...] = ()  # with our records, at the last reading
        git_command.enter(self)

    def close(self) -> None:
        self.workers.close()
        git_command.leave(self)

    def past_purges(self) -> list[Report]:
        return self.journal.reports()

    def last_ran(self) -> dict[str, float]:
        """Return when a purge, by anyone, and the budgets' check last ran, whatever they found."""
        return times_file(self.scope.places.state, "ran").read_or_empty()

    def note_ran(self, what: str) -> None:
        times_file(self.scope.places.state, "ran").try_update(lambda times: times | {what: self.clock()})

    def runs(self) -> tuple[Run, ...]:
        """Return the recorded runs and hooked sessions. One whose owning process is gone is abandoned."""
        return tuple(map(_abandoned_if_ownerless, self.run_records.read()))

    def records(self, unfinished: tuple[UnfinishedRemoval, ...] | None = None) -> OwnRecords:
        """Return our records as they are now. What cannot be read is named in `problems`.

        A caller that already knows the `unfinished` removals saves reading the journal again.
        """
        places, problems = self.scope.places, []
        records = OwnRecords(runs=self.runs(), own=(places.state, places.config, self.scope.config_file))
        records = replace(records, shelves=self._shelves.with_needs())
        try:
            records = replace(records, protected=protected_paths(self.scope, self.protected.read()))
        except HygieneError as error:
            records = replace(records, error=str(error))
            problems.append(f"{error}; until then everything is kept")
        try:
            records = replace(
                records,
                unfinished_removals=self.journal.unfinished_removals() if unfinished is None else unfinished,
            )
        except HygieneError as error:
            problems.append(str(error))
        self.problems = (*problems, *self.run_records.problems)
        return records


def _abandoned_if_ownerless(run: Run) -> Run:
    if run.state is RunState.KEPT:
        return run
    has_owner = run.boot == process_table.boot_id() and process_table.is_alive(run.wrapper)
    return run if has_owner else replace(run, state=RunState.ABANDONED)
