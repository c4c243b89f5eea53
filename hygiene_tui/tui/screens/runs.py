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
        parts.monitor.changed([session.folder])

    def answered(agreed: bool | None) -> None:
        if agreed and run:
            background.run(
                lambda: jobs.stop_abandoned(parts.context, run, [member.id for member in members]), done
            )

    summary = [
        [
            ("Left by ", PLAIN),
            (session.name, STRONG),
            (". They are asked to end, then killed after 3 s.", PLAIN),
        ]
    ]
    lines: list[Line] = [[(f"{member.id.pid:>8}  ", DIM), (member.name, PLAIN)] for member in members]
    parts.app.push_screen(
        ConfirmDialog(
            f"Stop {words.count(len(members), 'process', 'processes')}?", lambda: summary, lines, "Stop"
        ),
        answered,
    )
