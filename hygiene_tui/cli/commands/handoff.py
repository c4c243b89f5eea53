"""`hygiene handoff`."""

import os
from typing import Any

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core.errors import UsageError
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.features.handoff import checks, handoff_text
from hygiene_tui.features.handoff.results import Handoff


@click.command(
    "handoff",
)
@click.argument("folder", required=False, metavar="[DIR]", shell_complete=options.FOLDERS)
@click.option("--note", metavar="FILE", shell_complete=options.FILES, help="Write the handoff note there.")
@click.option(
    "--quality", metavar="FILE", shell_complete=options.FILES, help="Write a table of module grades there."
)
@options.config_option
@options.json_option
def command(
    folder: str | None, note: str | None, quality: str | None, config: str | None, as_json: bool
) -> int:
    """Check the build, the tests, the progress file, stale artifacts and start-up. Exits 1 unless clean.

    It runs the commands under [handoff] in the project's .hygiene.toml, and deletes nothing.

    \b
    Examples:
      hygiene handoff
      hygiene handoff ~/code/shop --note HANDOFF.md --quality QUALITY.md
    """

    with options.open_context((), config) as context:
        return show_handoff(context, folder, note, quality, as_json)


def show_handoff(
    context: Context, folder: str | None, note: str | None, quality: str | None, as_json: bool
) -> int:
    folder = checks.project_around(existing_folder(".")) if folder is None else existing_folder(folder)
    project = checks.read_project(folder)
    if note and quality and os.path.realpath(note) == os.path.realpath(quality):
        raise UsageError("--note and --quality name the same file; give each its own")
    pages = {
        path: write
        for path, write in ((note, handoff_text.note), (quality, handoff_text.quality))
        if path is not None
    }
    for path in pages:
        checks.check_writable(path)
    with output.stoppable("stopping") as stop, output.progress(at_once=True) as show:
        result = checks.run_handoff(
            context, folder, project, lambda name: show(f"checking {name}"), stop, bool(quality)
        )
    output.warn(result.warnings)
    if as_json:
        output.print_json(_document(result))
    else:
        output.say(*handoff_text.lines(result))
    for path, write in pages.items():
        checks.write_page(path, write(result))
    return int(not result.record.clean)


def _document(handoff: Handoff) -> dict[str, Any]:
    return {
        "clean": handoff.record.clean,
        "path": handoff.folder,
        "branch": handoff.branch,
        "commit": handoff.commit or None,
        "checks": [
            {
                "name": it.name,
                "result": it.result,
                "detail": it.detail,
                "seconds": it.seconds,
                "output": it.output,
            }
            for it in handoff.record.checks
        ],
        "findings": [
            {
                "severity": it.severity,
                "kind": it.kind,
                "path": os.path.normpath(os.path.join(handoff.folder, it.path)),
                "line": it.line,
                "size_bytes": it.size,
                "detail": it.detail,
            }
            for it in handoff.findings
        ],
        "modules": [
            {
                "name": it.path,
                "grade": it.grade,
                "score": it.score,
                "previous_score": it.before,
                "check": it.check,
            }
            for it in handoff.modules
        ],
        "drift": handoff.drift,
    }
