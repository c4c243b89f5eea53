"""Pause, resume or stop a process that a row names, and offer to resume before quitting."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.features.processes import control, process_text
from hygiene_tui.features.processes.control import Signalled
from hygiene_tui.features.processes.describe import ProcessDescription, describe
from hygiene_tui.tui.panes.activity import ListedProcess
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Page, Picker
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.table import Column, TableLayout
from hygiene_tui.tui.widgets.text import DIM, PLAIN, STRONG, WARN, Line

_CHOICES: TableLayout[ListedProcess] = TableLayout(
    (
        Column("PID", 8, lambda it: [(str(it.pid), DIM)], right=True),
        Column("PROCESS", 20, lambda it: [("  " * min(it.depth, 6) + it.name, PLAIN)], grow=1),
    ),
    key=lambda it: str(it.pid),
    empty=lambda: "",
)


def ask_to_stop(parts: AppParts, listed: Sequence[ListedProcess], path: str) -> None:
    """`path` is the row's, which is looked at again afterwards."""

    def ask(it: ProcessDescription) -> None:
        effect = "It is asked to end (TERM). It is killed only if you say so again."
        _confirm(
            parts, it, "Stop", effect, partial(_send, parts, partial(control.stop, parts.context, it), path)
        )

    _choose(parts, listed, ask)


def ask_to_pause(parts: AppParts, listed: Sequence[ListedProcess], path: str) -> None:
    """A process that is paused already is resumed."""

    def ask(it: ProcessDescription) -> None:
        verb, act, effect = (
            ("Resume", control.resume, "It goes on from where it was paused.")
            if it.paused
            else ("Pause", control.pause, "It stays listed in Activity until you resume or stop it.")
        )
        _confirm(parts, it, verb, effect, partial(_send, parts, partial(act, parts.context, it), path))

    _choose(parts, listed, ask)


def _choose(
    parts: AppParts, listed: Sequence[ListedProcess], chosen: Callable[[ProcessDescription], None]
) -> None:
    screen = parts.app.screen

    def read(process: ListedProcess) -> ProcessDescription:
        now = describe(parts.context, process.identity or process.pid)
        if not process.identity and process.name and now.process.name != process.name:
            raise HygieneError(f"pid {process.pid} is now {now.process.name}, not {process.name}")
        return now

    def pick(process: ListedProcess) -> None:
        if isinstance(parts.app.screen, Picker):
            parts.app.pop_screen()
        parts.background.run(lambda: read(process), lambda it: chosen(it) if screen.is_active else None)

    if len(listed) == 1:
        pick(listed[0])
    else:
        parts.app.push_screen(Picker("Which process?", _CHOICES, listed, "Choose", pick))


def _confirm(
    parts: AppParts, it: ProcessDescription, verb: str, effect: str, agreed: Callable[[], None]
) -> None:
    facts = text.fields(process_text.facts(it))
    if it.refusal:
        parts.app.push_screen(Page(f"{it.process} gets no signal", [[(it.refusal, WARN)], [], *facts]))
        return

    def summary() -> Iterator[Line]:
        yield from ([(warning, WARN)] for warning in process_text.warnings(it))
        yield [(effect, PLAIN), (" Its children get the same signal." if it.children else "", DIM)]

    ConfirmDialog(f"{verb} {it.process}?", summary, facts, verb).ask(parts.app, agreed)


def _send(parts: AppParts, send: Callable[[], Signalled], path: str) -> None:
    screen = parts.app.screen
    parts.view.read_paused = partial(_read_paused, parts)

    def sent(it: Signalled) -> None:
        parts.changed([path] if path else [])
        if not (it.may_kill and screen.is_active):
            parts.background.tell(process_text.outcome(it), trouble=bool(it.remaining))
            return
        summary = [[("Still running after TERM. KILL ends it at once, and unsaved work is lost.", WARN)]]
        names = [[(str(each), STRONG)] for each in it.remaining]
        kill = partial(_send, parts, partial(control.kill_survivors, parts.context, it), path)
        count = words.count(len(names), "process", "processes")
        ConfirmDialog(f"Kill {count}?", lambda: summary, names, "Kill").ask(parts.app, kill)

    parts.background.run(send, sent)


def _read_paused(parts: AppParts) -> list[ListedProcess]:
    return [ListedProcess(it.id.pid, it.name, it.id) for it in control.paused(parts.context)]


def ask_before_quitting(parts: AppParts, paused: Sequence[ListedProcess]) -> None:
    """Offer to resume them. Cancel returns to the dashboard."""

    def answered(resume: bool | None) -> None:
        if resume:
            parts.background.run(lambda: control.resume_all(parts.context), lambda _: parts.app.exit())
        elif resume is False:
            parts.app.exit()

    summary = [[("Left paused, each waits until someone runs `kill -CONT PID`.", PLAIN)]]
    names = [[(f"{it.pid:>8}  ", DIM), (it.name, PLAIN)] for it in paused]
    title = f"Resume {words.count(len(paused), 'paused process', 'paused processes')} before quitting?"
    question = ConfirmDialog(title, lambda: summary, names, "Resume and quit", instead="Leave paused")
    parts.app.push_screen(question, answered)
