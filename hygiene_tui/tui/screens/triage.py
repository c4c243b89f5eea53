"""What `g` shows first: what filled the disk, and what would release it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.item import Item
from hygiene_tui.core.policy.selection import Selection
from hygiene_tui.core.report import Estimate, Outcome
from hygiene_tui.engine import plans
from hygiene_tui.features.purge import purge_text
from hygiene_tui.features.usage.triage import Triage, triage
from hygiene_tui.tui.panes.activity import ListedProcess
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens import pointed_at, processes
from hygiene_tui.tui.screens.dialogs import Page, while_waiting
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.footer import Hint, bind
from hygiene_tui.tui.widgets.text import ACCENT, DIM, PLAIN, STRONG, WARN, Line

_RESCAN_TIMEOUT = 20  # seconds; then it answers with what it has


@dataclass(frozen=True, slots=True)
class _Findings:
    volume: Volume
    triage: Triage
    plan: Sequence[Item]
    frees: int
    obstacles: Sequence[str]  # empty if the plan gets back to green


def start(parts: AppParts, offer: Callable[[Sequence[Item]], None]) -> None:
    """Call `offer` with the plan that gets back to green, if the person goes on to it."""
    parts.monitor.catch_up()
    is_behind = parts.view.snapshot.is_rescanning

    def read() -> _Findings:
        deadline = time.monotonic() + _RESCAN_TIMEOUT
        while parts.view.snapshot.is_rescanning and time.monotonic() < deadline:
            time.sleep(0.05)
        snapshot = replace(parts.view.snapshot, is_rescanning=False)
        volume = next((it for it in snapshot.volumes if it.free < it.low), snapshot.volumes[0])
        items = plans.to_reach(parts.context, snapshot, None)
        short = plans.shortfalls(snapshot, items, Estimate(up_to=True), None)
        said = purge_text.out_of_reach(snapshot, items, short, "green", parts.view.home, by_keys=True)
        frees = Selection(snapshot.found.items).freed_with(items)
        return _Findings(volume, triage(parts.context, snapshot, volume), items, frees, said)

    def show(found: _Findings) -> None:
        page = TriagePage(parts, found)
        parts.app.push_screen(page, lambda goes_on: offer(found.plan) if goes_on and found.plan else None)

    while_waiting(parts, "Scanning again for the cause" if is_behind else "Looking for the cause", read, show)


class TriagePage(Page):
    BINDINGS = [bind("x", "stop"), bind("D", "delete"), bind("e", "empty"), bind("g", "onward")]

    def __init__(self, parts: AppParts, found: _Findings) -> None:
        self._parts, self._found = parts, found
        super().__init__("What filled the disk", self._lines(), "The plan" if found.plan else "")

    def hints(self) -> Sequence[Hint]:
        it = self._found.triage
        own = [Hint("x", f"Stop the {it.role}")] if it.writing.writers else []
        own += [Hint("e", "Empty")] if it.is_log else []
        return [*own, *([Hint("D", "Delete it")] if it.deletable else ()), *super().hints()]

    def action_stop(self) -> None:
        def stopped() -> None:
            self._found = replace(self._found, triage=self._found.triage.without_writer())
            self.pager.show(self._lines())
            self.refresh_bindings()

        it = self._found.triage
        if listed := [ListedProcess(each.pid, each.name, each.id) for each in it.writing.writers]:
            processes.ask_to_signal(self._parts, listed, it.deletable, Outcome.STOPPED, stopped)

    def action_delete(self) -> None:
        if path := self._found.triage.deletable:
            pointed_at.ask_to_delete(self._parts, path, self.action_close)

    def action_empty(self) -> None:
        if self._found.triage.is_log:
            pointed_at.ask_to_empty(self._parts, self._found.triage.deletable, self.action_close)

    def _lines(self) -> Iterator[Line]:
        found, it, volume = self._found, self._found.triage, self._found.volume
        short = words.size(max(0, volume.low - volume.free))
        yield [text.word(volume.level.upper()), (f"  {volume.name} is {short} short of green", STRONG)]
        yield from ([], [("Cause     ", DIM), (it.said or "none seen yet", WARN)])
        for writer in it.writing.writers[:1]:
            who = f"{'' if it.writing.is_certain else 'probably '}{writer}"
            yield from text.fields([(it.role.title(), f"{who}, under {it.under}" if it.under else who)])
            yield [(" " * 10, DIM), (" ".join(writer.command)[:130], DIM)]
        if it.writing.is_growing and not it.writing.writers:
            yield from text.fields(
                [("Writer", "unknown, but it is still growing; look for a loop at a prompt")]
            )
        yield from ([(" " * 10, DIM), (line, PLAIN)] for line in it.about_git)
        steps = [("x", f"stops the {it.role}")] if it.writing.writers else []
        if it.deletable and it.cause:
            enough = ", which is enough" if it.size >= volume.low - volume.free else ""
            steps += [("e", "empties that log")] if it.is_log else []
            steps += [("D", f"deletes it, if you need none of it: up to {words.size(it.size)}{enough}")]
        if it.cause and not (it.deletable or it.about_git):
            steps += [("esc, c", "opens the explorer, to see what is in it")]
        if found.plan:
            enough = "" if found.obstacles else ", which is enough"
            plan = f"{words.count(len(found.plan), 'item')} of scratch: {words.size(found.frees)}{enough}"
            steps += [("enter", f"shows a plan to purge {plan}")]
        yield []
        yield from ([(f"{key:<10}", ACCENT), (does, PLAIN)] for key, does in steps)
        if found.obstacles and not (it.deletable and it.size >= volume.low - volume.free):
            yield from ([], [("A purge alone cannot reach green.", WARN)])
            yield from ([(line, PLAIN)] for line in found.obstacles)
