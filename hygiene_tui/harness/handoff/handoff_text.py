"""Report a handoff: as lines, and as the two pages that it can write."""

import os
import re
from collections.abc import Iterator, Sequence

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.paths import parent, upwards
from hygiene_tui.harness.handoff import checks
from hygiene_tui.harness.handoff.changes import is_ours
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
from hygiene_tui.reports.purge_text import when
from hygiene_tui.store.files import make_folder, write_atomically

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
        marks = " ".join("✓" if it.clean else "✗" for it in (*handoff.earlier, handoff.record)[-_RECENT:])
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
        rows = [_history_row(each) for each in (*handoff.earlier, record)[-_RECENT:]]
        page += _section("Recent handoffs", _table(_HISTORY, rows))
    return "\n".join(page) + "\n"


def quality(handoff: Handoff) -> str:
    rows = [
        [
            *map(
                str,
                (
                    module.path,
                    module.grade,
                    module.score,
                    _change(module),
                    module.check,
                    module.faults,
                    module.markers,
                    module.files,
                ),
            )
        ]
        for module in handoff.modules
    ]
    page = ["# Quality", "", f"{when(handoff.record.time)} · {verdict(handoff.record)}", ""]
    page += _table(("Module", "Grade", "Score", "Change", "Check", "Findings", "Markers", "Files"), rows)
    page += ["", checks.RULE, *_section("Drift", [f"- {line}" for line in handoff.drift])]
    return "\n".join(page) + "\n"


def _section(title: str, body: Sequence[str]) -> list[str]:
    return ["", f"## {title}", "", *body] if body else []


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
