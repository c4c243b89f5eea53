"""Stop what an abandoned run left running."""

from hygiene_tui.core import words
from hygiene_tui.core.facts.sessions import Session
from hygiene_tui.features.runs import jobs
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import ConfirmDialog
from hygiene_tui.tui.widgets.text import DIM, PLAIN, STRONG, Line


def stop_run(parts: AppParts, session: Session) -> None:
    run, members, background = session.run, session.members, parts.background

    def done(counts: tuple[int, int]) -> None:
        stopped, left = counts
        background.tell(
            f"Stopped {words.count(stopped, 'process', 'processes')}"
            + (f"; {left} would not end." if left else "."),
            bool(left),
        )
        parts.changed([session.folder])

    def stop() -> None:
        if run:
            confirmed = [member.id for member in members]
            background.run(lambda: jobs.stop_abandoned(parts.context, run, confirmed), done)

    summary = [
        [
            ("Left by ", PLAIN),
            (session.name, STRONG),
            (". They are asked to end, then killed after 3 s.", PLAIN),
        ]
    ]
    lines: list[Line] = [[(f"{member.id.pid:>8}  ", DIM), (member.name, PLAIN)] for member in members]
    title = f"Stop {words.count(len(members), 'process', 'processes')}?"
    ConfirmDialog(title, lambda: summary, lines, "Stop").ask(parts.app, stop)
