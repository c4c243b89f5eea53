"""The audit, as a page."""

from hygiene_tui.features.audit import audit_text, gather
from hygiene_tui.tui.parts import AppParts
from hygiene_tui.tui.screens.dialogs import WaitingPage
from hygiene_tui.tui.widgets import text
from hygiene_tui.tui.widgets.text import STRONG


def show_audit(parts: AppParts) -> None:
    page, context = WaitingPage("Audit"), parts.context
    parts.app.push_screen(page)
    parts.background.run(
        lambda: list(audit_text.lines(gather.audit(context, None, page.stop), context.scope.places.home)),
        lambda lines: page.pager.show([[(lines[0], STRONG)], *map(text.result_line, lines[1:])]),
        page.fail,
    )
