"""`hygiene handoff`: check a project, and print the result as text or JSON."""

import os
from typing import Any

import click

from hygiene_tui.cli import options, output
from hygiene_tui.core.errors import UsageError
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import existing_folder
from hygiene_tui.harness.handoff import checks, report
from hygiene_tui.harness.handoff.project import load_project
from hygiene_tui.harness.handoff.results import Handoff, HandoffRecord


@click.command("handoff")
@click.argument("folder", required=False, metavar="[DIR]", shell_complete=options.FOLDERS)
@click.option("--note", metavar="FILE", shell_complete=options.FILES, help="Write the handoff note there.")
@click.option(
    "--quality", metavar="FILE", shell_complete=options.FILES, help="Write a table of module grades there."
)
@click.option("--history", is_flag=True, help="Show the project's past results, and run nothing.")
@options.config_option
@options.json_option
def command(
    folder: str | None,
    note: str | None,
    quality: str | None,
    history: bool,
    config: str | None,
    as_json: bool,
) -> int:
    """Check the build, the tests, the progress file, stale artifacts and start-up. Exits 1 unless clean.

    It runs the commands under [handoff] in the project's .hygiene.toml, and deletes nothing. Stray files
    and lines count since the recorded session began, else since the merge base.

    \b
    Examples:
      hygiene handoff
      hygiene handoff ~/code/shop --note HANDOFF.md --quality QUALITY.md
    """
    if history and (note or quality):
        raise UsageError("--history runs no check, so it writes no page; drop --note and --quality")
    folder = checks.project_around(existing_folder(".")) if folder is None else existing_folder(folder)
    with options.open_context((), config) as context:
        if not history:
            return _check(context, folder, note, quality, as_json)
        records = checks.past_results(context, folder)
    if as_json:
        output.print_json({"path": folder, "history": list(map(_past, records))})
    else:
        output.say(*report.history(records))
    return 0


def _check(context: Context, folder: str, note: str | None, quality: str | None, as_json: bool) -> int:
    project = load_project(folder)
    if note and quality and os.path.realpath(note) == os.path.realpath(quality):
        raise UsageError("--note and --quality name the same file; give each its own")
    pages = ((note, report.note), (quality, report.quality))
    wanted = {path: write for path, write in pages if path is not None}
    for path in wanted:
        report.check_writable(path)
    with output.stoppable("stopping") as stop, output.progress(at_once=True) as show:
        result = checks.run_handoff(
            context, folder, project, lambda name: show(f"checking {name}"), stop, grade=bool(quality)
        )
    output.warn(result.warnings)
    if as_json:
        output.print_json(_document(result))
    else:
        output.say(*report.lines(result))
    for path, write in wanted.items():
        report.write_page(path, write(result))
    return 0 if result.record.clean else 1


def _document(handoff: Handoff) -> dict[str, Any]:
    return {
        "clean": handoff.record.clean,
        "path": handoff.folder,
        "branch": handoff.branch,
        "commit": handoff.record.commit or None,
        "checks": [
            {
                "name": check.name,
                "result": check.result,
                "detail": check.detail,
                "seconds": check.seconds,
                "output": check.output,
            }
            for check in handoff.record.checks
        ],
        "findings": [
            {
                "severity": finding.severity,
                "kind": finding.kind,
                "path": os.path.normpath(os.path.join(handoff.folder, finding.path)),
                "line": finding.line,
                "size_bytes": finding.size,
                "detail": finding.detail,
            }
            for finding in handoff.findings
        ],
        "modules": [
            {
                "name": module.path,
                "grade": module.grade,
                "score": module.score,
                "previous_score": module.before,
                "check": module.check,
            }
            for module in handoff.modules
        ],
        "drift": handoff.drift,
        "since": {"commit": handoff.since.commit or None, "session": handoff.since.session or None},
        "progress": {stage.lower().replace(" ", "_"): entries for stage, entries in handoff.progress.items()},
        "history": list(map(_past, (*handoff.earlier, handoff.record))),
    }


def _past(record: HandoffRecord) -> dict[str, Any]:
    return {
        "time": record.time,
        "commit": record.commit or None,
        "clean": record.clean,
        "checks": [
            {"name": check.name, "result": check.result, "seconds": check.seconds} for check in record.checks
        ],
        "scores": record.scores,
    }
