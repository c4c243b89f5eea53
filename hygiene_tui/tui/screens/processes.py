"""Pause, resume or stop what a row names, clean up after a session, and offer to resume before quitting."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.core.report import Outcome, Report
from hygiene_tui.features import processes, session_cleanup
from hygiene_tui.features.processes import Signalled
from hygiene_tui.reports import purge_text, rows
from hygiene_tui.reports.lines import BAD, DIM, PLAIN, STRONG, WARN, Line, fields
from hygiene_tui.tui.panes.activity import ListedProcess
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog, Page, Picker, while_waiting
from hygiene_tui.tui.screens.history import ReportPage
from hygiene_tui.tui.widgets.table import Column, TableLayout

_CHOICES: TableLayout[ListedProcess] = TableLayout(
    (
        Column("PID", 8, lambda process: [(str(process.pid), DIM)], right=True),
        Column("PROCESS", 20, lambda process: [("  " * min(process.depth, 6) + process.name, PLAIN)], grow=1),
    ),
    key=lambda process: str(process.pid),
    empty=lambda: "",
)
_MOST_NAMES = 200
_QUESTIONS = {
    Outcome.STOPPED: ("Stop", "It is asked to end (TERM). It is killed only if you say so again."),
    Outcome.PAUSED: ("Pause", "It stays listed in Activity until you resume or stop it."),
    Outcome.RESUMED: ("Resume", "It goes on from where it was paused."),
}


def ask_to_signal(
    parts: AppParts,
    listed: Sequence[ListedProcess],
    path: str,
    aim: Outcome,
    worked: Callable[[], object] = lambda: None,
) -> None:
    """`path` is the row's, which is scanned again afterwards. To pause a paused process resumes it."""
    screen = parts.app.screen

    def read(process: ListedProcess) -> processes.SignalPreview:
        now = processes.describe(parts.context, process.identity or process.pid, aim)
        # Linux cuts a name short where the table does not.
        if not process.identity and process.name and now.family[0].name[:15] != process.name[:15]:
            raise HygieneError(f"pid {process.pid} is now {now.family[0].name}, not {process.name}")
        return now

    def pick(process: ListedProcess) -> None:
        if isinstance(parts.app.screen, Picker):
            parts.app.pop_screen()
        parts.background.run(
            lambda: read(process),
            lambda description: _confirm(parts, description, path, worked) if screen.is_active else None,
        )

    if len(listed) == 1:
        pick(listed[0])
    else:
        parts.app.push_screen(Picker("Which process?", _CHOICES, listed, "Choose", pick))


def ask_to_stop_run(parts: AppParts, session: Session) -> None:
    run, members = session.run, session.members
    assert run

    def done(stopped: Signalled) -> None:
        parts.background.tell(processes.outcome(stopped), trouble=bool(stopped.remaining or stopped.spared))
        parts.changed([session.folder])

    stop = partial(processes.stop_abandoned, parts.context, run, [member.id for member in members])
    effect = ". They are asked to end, then killed after 3 s."
    summary = [[("Left by ", PLAIN), (session.name, STRONG), (effect, PLAIN)]]
    lines = [_process_line(member.id.pid, member.name) for member in members]
    title = f"Stop {words.count(len(members), 'process', 'processes')}?"
    ConfirmDialog(title, lambda: summary, lines, "Stop").ask(
        parts.app, lambda: parts.background.run(stop, done)
    )


def ask_to_stop_suspects(parts: AppParts, suspects: Sequence[Session]) -> None:
    members = [member for suspect in suspects for member in suspect.members]
    lines: list[Line] = []
    for suspect in suspects:
        evidence = f"  {parts.view.short(suspect.folder)}: {'; '.join(suspect.evidence)}"
        lines.append([(suspect.name, STRONG), (evidence, DIM)])
        lines += (_process_line(member.id.pid, member.name) for member in suspect.members)
    summary = [[("They are asked to end (TERM). They are killed only if you say so again.", PLAIN)]]
    stop = partial(processes.stop_together, parts.context, [member.id for member in members])
    title = f"Stop {words.count(len(suspects), 'suspect')}?"
    ConfirmDialog(title, lambda: summary, lines, "Stop").ask(parts.app, partial(_send, parts, stop, ""))


def ask_to_clean_up(parts: AppParts, session: Session) -> None:
    def ask(cleanup: session_cleanup.Cleanup) -> None:
        stays = [
            [("Stays     ", DIM), (parts.view.short(what), PLAIN), (f": {why}", DIM)]
            for what, why in cleanup.stays
        ]
        if not (cleanup.processes or cleanup.plan.items):
            parts.app.push_screen(
                Page("Nothing to clean up", stays or [[("It left no process, scratch or worktree.", PLAIN)]])
            )
            return
        lines = fields(("Stop", str(process)) for process in cleanup.processes)
        for item in cleanup.plan.items:
            fate = (f"way back: {item.way_back}", DIM) if item.way_back else ("gone for good", BAD)
            if item.saving.size and not item.way_back:
                fate = (purge_text.saving([item]), BAD if item.saving.lost else DIM)
            what = f"{parts.view.short(item.path)}, {words.size(item.size)}, "
            lines.append([("Delete    ", DIM), (what, PLAIN), fate])
        lines += fields(("Scratch", name) for name in cleanup.in_scratch[:_MOST_NAMES])
        summary = [[(rows.session_name(session), STRONG)]]
        if cleanup.processes:
            summary.append([("Its processes are asked to end, then killed after 3 s.", PLAIN)])
        if cleanup.plan.items:
            summary.append([(f"This frees {purge_text.estimate(cleanup.plan.estimate)}.", PLAIN)])
        work = partial(session_cleanup.carry_out, parts.context, cleanup)
        ConfirmDialog("Clean up what this session left?", lambda: summary, [*lines, *stays], "Clean up").ask(
            parts.app, lambda: while_waiting(parts, "Cleaning up", work, done, changes=True)
        )

    def done(result: tuple[Signalled, Report]) -> None:
        stopped, report = result
        parts.changed([session.folder, *(result.path for result in report.results)])
        if stopped.done or stopped.remaining:
            parts.background.tell(processes.outcome(stopped), trouble=bool(stopped.remaining))
        if report.results:
            parts.app.push_screen(ReportPage(parts, report))

    while_waiting(parts, "Reading what it left", lambda: session_cleanup.preview(parts.context, session), ask)


def _confirm(
    parts: AppParts, target: processes.SignalPreview, path: str, worked: Callable[[], object]
) -> None:
    facts, (verb, effect) = fields(list(target.facts.items())), _QUESTIONS[target.aim]
    if target.refusal:
        parts.app.push_screen(
            Page(f"{target.family[0]} gets no signal", [[(target.refusal, WARN)], [], *facts])
        )
        return

    def summary() -> Iterator[Line]:
        yield from ([(warning, WARN)] for warning in target.warnings)
        yield [(effect, PLAIN), (" Its children get the same signal." if len(target.family) > 1 else "", DIM)]

    agreed = partial(
        _send, parts, partial(processes.send, parts.context, target.family, target.aim), path, worked
    )
    ConfirmDialog(f"{verb} {target.family[0]}?", summary, facts, verb).ask(parts.app, agreed)


def _send(
    parts: AppParts, send: Callable[[], Signalled], path: str, worked: Callable[[], object] = lambda: None
) -> None:
    screen = parts.app.screen
    parts.view.read_paused = partial(_read_paused, parts)

    def sent(signalled: Signalled) -> None:
        parts.changed([path] if path else [])
        if not signalled.remaining:
            worked()
        if not (signalled.aim is Outcome.STOPPED and signalled.remaining and screen.is_active):
            parts.background.tell(processes.outcome(signalled), trouble=bool(signalled.remaining))
            return
        summary = [[("Still running after TERM. KILL ends it at once, and unsaved work is lost.", WARN)]]
        names = [[(str(process), STRONG)] for process in signalled.remaining]
        kill = partial(
            _send, parts, partial(processes.kill_survivors, parts.context, signalled), path, worked
        )
        count = words.count(len(names), "process", "processes")
        ConfirmDialog(f"Kill {count}?", lambda: summary, names, "Kill").ask(parts.app, kill)

    parts.background.run(send, sent)


def _process_line(pid: int, name: str) -> Line:
    return [(f"{pid:>8}  ", DIM), (name, PLAIN)]


def _read_paused(parts: AppParts) -> list[ListedProcess]:
    return [
        ListedProcess(process.id.pid, process.name, process.id) for process in processes.paused(parts.context)
    ]


def ask_before_quitting(parts: AppParts, paused: Sequence[ListedProcess]) -> None:
    """Offer to resume them. Cancel returns to the dashboard."""

    def answered(resume: bool | None) -> None:
        if resume:
            parts.background.run(lambda: processes.resume_all(parts.context), lambda _: parts.app.exit())
        elif resume is False:
            parts.app.exit()

    summary = [[("Left paused, each waits until someone runs `kill -CONT PID`.", PLAIN)]]
    names = [_process_line(process.pid, process.name) for process in paused]
    title = f"Resume {words.count(len(paused), 'paused process', 'paused processes')} before quitting?"
    question = ConfirmDialog(title, lambda: summary, names, "Resume and quit", instead="Leave paused")
    parts.app.push_screen(question, answered)
