"""What a handoff prints, and the two Markdown pages that it can write: the note and the quality table."""

import os
import re
from collections.abc import Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.paths import parent, upwards
from hygiene_tui.harness.handoff import checks
from hygiene_tui.harness.handoff.project import is_ours
from hygiene_tui.harness.handoff.results import (
    CHECKS,
    MARKER,
    WRITTEN_BY_US,
    Check,
    CheckResult,
    Finding,
    Handoff,
    HandoffRecord,
    ModuleGrade,
    Severity,
)
from hygiene_tui.reports.lines import BAD, OK, PLAIN, Line, plain, text_of, tone_of
from hygiene_tui.reports.purge_text import when
from hygiene_tui.store.files import make_folder, write_atomically

_MAX_MARKERS, _RECENT = 5, 10
_HISTORY = ("When", "Commit", "Result", *map(str.capitalize, CHECKS), "Score")


def verdict_line(record: HandoffRecord) -> Line:
    def names(result: CheckResult) -> str:
        return ", ".join(check.name for check in record.checks if check.result is result)

    if record.clean:
        why = (
            "every check that applies passes" if names(CheckResult.NOT_APPLICABLE) else "all five checks pass"
        )
        return [("CLEAN", OK), (f" · {why}", PLAIN)]
    faults = []
    if failed := names(CheckResult.FAIL):
        faults.append(f"{failed} failed")
    if unchecked := names(CheckResult.UNCHECKED):
        faults.append(f"{unchecked} unchecked")
    return [("NOT CLEAN", BAD), (f" · {'; '.join(faults)}", PLAIN)]


def verdict(record: HandoffRecord) -> str:
    return text_of(verdict_line(record))


def lines(handoff: Handoff) -> Iterator[Line]:
    yield from (verdict_line(handoff.record), plain(""))
    for check in handoff.record.checks:
        took = f" ({check.seconds:.1f} s)" if check.seconds >= 0.1 else ""
        yield _labelled(check.result, 9, f"{check.name:<9}  {check.detail}{took}")
        if check.result is CheckResult.FAIL:
            for line in check.output.splitlines()[-12:]:
                yield plain(f"             | {_uncoloured(line)}")
    if context := [*_compared_with(handoff), *_trend(handoff)]:
        yield from map(plain, ("", *context))
    if handoff.drift:
        yield from map(plain, ("", "Drift", *(f"  {line}" for line in handoff.drift)))
    if handoff.findings:
        yield from map(plain, ("", "Findings"))
    markers = [finding for finding in handoff.findings if finding.kind == MARKER]
    others = [finding for finding in handoff.findings if finding.kind != MARKER]
    for finding in (*others, *markers[:_MAX_MARKERS]):
        yield _labelled(finding.severity, 7, f"{finding.location}: {_described(finding)}")
    if len(markers) > _MAX_MARKERS:
        yield plain(f"  and {len(markers) - _MAX_MARKERS:,} more markers; --json lists them")


def _labelled(label: str, width: int, text: str) -> Line:
    return [("  ", PLAIN), (f"{label:<{width}}", tone_of(label, PLAIN)), (f"  {text}", PLAIN)]


def history(records: Sequence[HandoffRecord]) -> list[str]:
    """Return a table of the handoffs, oldest first."""
    if not records:
        return ["This project has had no handoff yet. `hygiene handoff` runs one."]
    clean = sum(record.clean for record in records)
    head = f"{clean} of {words.count(len(records), 'handoff')} ended clean"
    rows = [tuple(map(str.upper, _HISTORY)), *map(_history_row, records)]
    return [head, "", *words.table(rows, "<" * 8 + ">")]


def _history_row(record: HandoffRecord) -> tuple[str, ...]:
    def cell(check: Check) -> str:
        return check.result + (f" {check.seconds:.0f} s" if check.seconds >= 1 else "")

    cells = {check.name: cell(check) for check in record.checks}
    score = str(round(sum(record.scores.values()) / len(record.scores))) if record.scores else ""
    result = "clean" if record.clean else "not clean"
    return when(record.time), record.commit[:8], result, *(cells.get(name, "") for name in CHECKS), score


def _compared_with(handoff: Handoff) -> Iterator[str]:
    since = handoff.since
    if since.started is not None:
        yield f"Judged since the start of the session at {when(since.started)}."
    elif since.commit:
        base = "the last commit" if since.commit == handoff.record.commit else "the merge base"
        yield f"Judged since {base}, {since.commit[:8]}."


def _trend(handoff: Handoff) -> Iterator[str]:
    if handoff.earlier:
        recent = (*handoff.earlier, handoff.record)[-_RECENT:]
        marks = " ".join("✓" if record.clean else "✗" for record in recent)
        yield f"Recent handoffs, oldest first: {marks}  (`hygiene handoff --history` lists them)"


def note(handoff: Handoff) -> str:
    record = handoff.record
    where = f"{handoff.branch or 'detached'} at {record.commit}" if record.commit else "no commit"
    page = ["# Handoff", "", f"**{verdict(record)}**", "", f"{when(record.time)} · {_text(where)}", ""]
    page += _table(
        ("Check", "Result", "Detail"), [(check.name, check.result, check.detail) for check in record.checks]
    )
    for check in record.checks:
        if check.result is CheckResult.FAIL and check.output:
            output = (f"    {words.printable(_uncoloured(line))}" for line in check.output.splitlines())
            page += ["", f"The last output of {check.name}:", "", *output]
    page += _section("Drift", [f"- {line}" for line in handoff.drift])
    for stage, steps in handoff.progress.items():
        page += _section(stage, [f"- {words.printable(step)}" for step in steps] or ["Nothing is listed."])
    residue = [
        (finding.severity, finding.location, _described(finding))
        for finding in handoff.findings
        if finding.kind != MARKER
    ]
    page += _section("Residue", _table(("Severity", "Where", "What"), residue) if residue else ["None."])
    if handoff.earlier:
        rows = [_history_row(recent) for recent in (*handoff.earlier, record)[-_RECENT:]]
        page += _section("Recent handoffs", _table(_HISTORY, rows))
    return "\n".join(page) + "\n"


def quality(handoff: Handoff) -> str:
    rows = [_quality_row(module) for module in handoff.modules]
    page = ["# Quality", "", f"{when(handoff.record.time)} · {verdict(handoff.record)}", ""]
    page += _table(("Module", "Grade", "Score", "Change", "Check", "Findings", "Markers", "Files"), rows)
    page += ["", checks.RULE, *_section("Drift", [f"- {line}" for line in handoff.drift])]
    return "\n".join(page) + "\n"


def _quality_row(module: ModuleGrade) -> list[str]:
    counts = map(str, (module.faults, module.markers, module.files))
    return [module.path, module.grade, str(module.score), _change(module), module.check.value, *counts]


def _section(title: str, body: Sequence[str]) -> list[str]:
    return ["", f"## {title}", "", *body] if body else []


def _change(module: ModuleGrade) -> str:
    if module.before is None:
        return "new"
    return f"{module.score - module.before:+}" if module.score != module.before else "same"


def _described(finding: Finding) -> str:
    if finding.severity is Severity.INFO:
        return finding.detail if finding.kind == MARKER else f"{finding.kind}: {finding.detail}"
    size = f", {words.size(finding.size)}" if finding.size else ""
    return f"{finding.kind}{size}; {finding.detail}"


def _uncoloured(line: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", line).expandtabs(4)[:200]


def _text(text: str) -> str:
    """Escape text for Markdown, so that a file's name cannot become a link, an image or another column."""
    return re.sub(r"([|<\[\]])", r"\\\1", words.printable(text))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(map(_text, row))} |" for row in (header, ["---"] * len(header), *rows)]


def check_writable(path: str) -> None:
    """Raise UsageError if a file is in the way. It changes nothing, so it can come before the slow checks."""
    if not os.path.basename(path):
        raise UsageError(f"{path!r} names no file; write a file's name, such as HANDOFF.md")
    nearest = next(filter(os.path.lexists, upwards(parent(os.path.abspath(path)))))
    if not os.path.isdir(nearest):
        raise UsageError(f"{nearest} is not a folder, so {path} cannot be made; name another file")
    if os.path.lexists(path) and not (os.path.isfile(path) and (is_ours(path) or not os.path.getsize(path))):
        raise UsageError(f"{path} exists, and hygiene did not write it; name another file, or remove it")


def write_page(path: str, text: str) -> None:
    """Write the page, making its folder if need be. Raises HygieneError."""
    check_writable(path)
    try:
        make_folder(parent(os.path.abspath(path)), 0o777)
        write_atomically(os.path.abspath(path), f"{WRITTEN_BY_US}\n{text}", 0o666, durable=True)
    except OSError as error:
        raise HygieneError(f"cannot write {path}: {cause(error)}") from None
