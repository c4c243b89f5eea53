"""A handoff as lines, as a note, and as a table of grades."""

import re
from collections.abc import Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.features.handoff import grades
from hygiene_tui.features.handoff.results import (
    CHECKS,
    MARKER,
    Check,
    CheckResult,
    Finding,
    Handoff,
    HandoffRecord,
    ModuleGrade,
    Severity,
)
from hygiene_tui.features.purge.purge_text import when

_MOST_MARKERS, _RECENT = 5, 10
_HISTORY = ("When", "Commit", "Result", *map(str.capitalize, CHECKS), "Score")


def verdict(record: HandoffRecord) -> str:
    if record.clean:
        off = any(check.result is CheckResult.NOT_APPLICABLE for check in record.checks)
        return f"CLEAN · {'every check that applies passes' if off else 'all five checks pass'}"
    names = {
        result: [check.name for check in record.checks if check.result is result] for result in CheckResult
    }
    faults = (
        f"{', '.join(names[result])} {word}"
        for result, word in ((CheckResult.FAIL, "failed"), (CheckResult.UNCHECKED, "unchecked"))
        if names[result]
    )
    return "NOT CLEAN · " + "; ".join(faults)


def lines(handoff: Handoff) -> Iterator[str]:
    yield from (verdict(handoff.record), "")
    for check in handoff.record.checks:
        took = f" ({check.seconds:.1f} s)" if check.seconds >= 0.1 else ""
        yield f"  {check.result:<9}  {check.name:<9}  {check.detail}{took}"
        if check.result is CheckResult.FAIL:
            yield from (f"             | {_uncoloured(line)}" for line in check.output.splitlines()[-12:])
    if context := [*_compared_with(handoff), *_trend(handoff)]:
        yield from ("", *context)
    if handoff.drift:
        yield from ("", "Drift", *(f"  {line}" for line in handoff.drift))
    markers = [finding for finding in handoff.findings if finding.kind == MARKER]
    shown = [*(finding for finding in handoff.findings if finding.kind != MARKER), *markers[:_MOST_MARKERS]]
    if shown:
        yield from ("", "Findings", *(f"  {it.severity:<7}  {it.location}: {_described(it)}" for it in shown))
    if len(markers) > _MOST_MARKERS:
        yield f"  and {len(markers) - _MOST_MARKERS:,} more markers; --json lists them"


def history(records: Sequence[HandoffRecord]) -> list[str]:
    """Return a table of the handoffs, oldest first."""
    if not records:
        return ["This project has had no handoff yet. `hygiene handoff` runs one."]
    clean = sum(record.clean for record in records)
    head = f"{clean} of {words.count(len(records), 'handoff')} ended clean"
    return [
        head,
        "",
        *words.table([tuple(map(str.upper, _HISTORY)), *map(_history_row, records)], "<" * 8 + ">"),
    ]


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
        marks = " ".join("✓" if it.clean else "✗" for it in (*handoff.earlier, handoff.record)[-_RECENT:])
        yield f"Recent handoffs, oldest first: {marks}  (`hygiene handoff --history` lists them)"


def note(handoff: Handoff) -> str:
    record = handoff.record
    where = f"{handoff.branch or 'detached'} at {record.commit}" if record.commit else "no commit"
    page = ["# Handoff", "", f"**{verdict(record)}**", "", f"{when(record.time)} · {_text(where)}", ""]
    page += _table(("Check", "Result", "Detail"), [(it.name, it.result, it.detail) for it in record.checks])
    for check in record.checks:
        if check.result is CheckResult.FAIL and check.output:
            output = (f"    {words.printable(_uncoloured(line))}" for line in check.output.splitlines())
            page += ["", f"The last output of {check.name}:", "", *output]
    page += _drift(handoff)
    for stage, steps in handoff.progress.items():
        page += [
            "",
            f"## {stage}",
            "",
            *([f"- {words.printable(step)}" for step in steps] or ["Nothing is listed."]),
        ]
    residue = [(it.severity, it.location, _described(it)) for it in handoff.findings if it.kind != MARKER]
    page += [
        "",
        "## Residue",
        "",
        *(_table(("Severity", "Where", "What"), residue) if residue else ["None."]),
    ]
    if handoff.earlier:
        rows = [_history_row(each) for each in (*handoff.earlier, record)[-_RECENT:]]
        page += ["", "## Recent handoffs", "", *_table(_HISTORY, rows)]
    return "\n".join(page) + "\n"


def quality(handoff: Handoff) -> str:
    rows = [
        (
            it.path,
            it.grade,
            str(it.score),
            _change(it),
            it.check,
            str(it.faults),
            str(it.markers),
            str(it.files),
        )
        for it in handoff.modules
    ]
    page = ["# Quality", "", f"{when(handoff.record.time)} · {verdict(handoff.record)}", ""]
    page += _table(("Module", "Grade", "Score", "Change", "Check", "Findings", "Markers", "Files"), rows)
    page += ["", grades.RULE]
    return "\n".join([*page, *_drift(handoff)]) + "\n"


def _drift(handoff: Handoff) -> list[str]:
    return ["", "## Drift", "", *(f"- {line}" for line in handoff.drift)] if handoff.drift else []


def _change(module: ModuleGrade) -> str:
    if module.before is None:
        return "new"
    return f"{module.score - module.before:+}" if module.score != module.before else "same"


def _described(finding: Finding) -> str:
    if finding.severity is Severity.INFO:
        return finding.detail if finding.kind == MARKER else f"{finding.kind}: {finding.detail}"
    return finding.kind + (f", {words.size(finding.size)}" if finding.size else "") + f"; {finding.detail}"


def _uncoloured(line: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", line).expandtabs(4)[:200]


def _text(text: str) -> str:
    """Escape text for Markdown, so that a file's name cannot become a link, an image or another column."""
    return re.sub(r"([|<\[\]])", r"\\\1", words.printable(text))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(map(_text, row))} |" for row in (header, ["---"] * len(header), *rows)]
