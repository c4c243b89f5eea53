"""`hygiene audit`."""

from dataclasses import asdict

from hygiene_tui.cli import base
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.features.audit import audit_text
from hygiene_tui.features.audit.checks import FAIL
from hygiene_tui.features.audit.gather import audit


def show_audit(context: Context, folder: str | None, as_json: bool) -> int:
    with base.progress(at_once=True) as show:
        show("scanning the roots")
        result = audit(context, None if folder is None else existing_folder(folder))
    base.warn(result.warnings)
    if as_json:
        roots = [
            {
                "path": it.root.path,
                "size_bytes": it.size,
                "expires_bytes": it.expires,
                "review_bytes": it.needs_person,
                "kept_bytes": it.kept,
                "remains_bytes": it.remains,
                "deleted_by": audit_text.deleted_by(it),
            }
            for it in result.forecasts
        ]
        base.print_json({"roots": roots, "checks": [asdict(question) for question in result.questions]})
    else:
        base.say(*audit_text.lines(result, context.scope.places.home))
    return int(any(question.result == FAIL for question in result.questions))
