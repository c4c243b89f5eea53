"""The results of a handoff, and what follows from them: grades and drift."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from hygiene_tui.core.paths import within

CHECKS = ("build", "tests", "progress", "artifacts", "startup")
WRITTEN_BY_US = "<!-- Written by `hygiene handoff`, and replaced by the next one. -->"
STAGES = ("Done", "In progress", "Not started")
_STAGE_WORDS = (
    ("Not started", r"not started|to ?-?do|next|backlog|planned|remaining|pending|not done"),
    ("In progress", r"in[ -]progress|doing|current|wip|ongoing|started|blocked"),
    ("Done", r"done|complete|finished|shipped"),
)
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[(.)\]\s*)?(\S.*)")
_MODULE_HOMES = ("src", "packages", "apps", "crates", "services", "libs", "internal", "cmd")


class CheckResult(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNCHECKED = "unchecked"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    result: CheckResult
    detail: str = ""
    seconds: float = 0
    output: str = ""  # its last lines


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Severity
    kind: str
    path: str  # inside the project
    detail: str
    line: int | None = None
    size: int = 0
    identity: str = ""  # tells apart findings of one kind at one path

    @property
    def key(self) -> str:
        """The same for as long as this litter is there, though its line or its size may change."""
        return f"{self.kind}:{self.path}:{self.identity}"

    @property
    def location(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


@dataclass(frozen=True, slots=True)
class Module:
    path: str
    files: int
    faults: int
    markers: int
    check: CheckResult
    score: int
    before: int | None

    @property
    def grade(self) -> str:
        return next(
            (grade for least, grade in ((90, "A"), (80, "B"), (70, "C"), (60, "D")) if self.score >= least),
            "F",
        )


@dataclass(frozen=True, slots=True)
class HandoffRecord:
    """What is kept of a handoff."""

    time: float
    checks: tuple[Check, ...]
    scores: Mapping[str, int] = field(default_factory=dict)
    started: float = float("inf")

    @property
    def clean(self) -> bool:
        return all(check.result is CheckResult.PASS for check in self.checks)


@dataclass(frozen=True, slots=True)
class Handoff:
    folder: str
    record: HandoffRecord
    findings: tuple[Finding, ...]
    branch: str | None
    commit: str
    progress: Mapping[str, Sequence[str]]
    modules: tuple[Module, ...]
    drift: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def read_progress(text: str) -> dict[str, list[str]]:
    """List entries by their checkbox, else by the heading above them."""
    stages: dict[str, list[str]] = {stage: [] for stage in STAGES}
    heading = ""
    for line in text.splitlines():
        if bullet := _BULLET.match(line):
            box, entry = bullet.groups()
            unticked = "In progress" if heading == "In progress" else "Not started"
            stage = {None: heading, "x": "Done", "X": "Done", " ": unticked}.get(box, "In progress")
            if stage:
                stages[stage].append(entry.strip())
        elif line.startswith(("#", "**")) or line.rstrip().endswith(":"):
            heading = next(
                (stage for stage, words in _STAGE_WORDS if re.search(rf"\b(?:{words})", line.lower())), ""
            )
    return stages


def modules_of(files: Sequence[str]) -> list[str]:
    """The top folders; under `src`, `packages` and the like, the next level."""
    folders = (path.split("/")[:-1] for path in files if not path.startswith("."))
    return sorted(
        {"/".join(names[: 2 if names[0] in _MODULE_HOMES else 1]) if names else "." for names in folders}
    )


def graded(
    checks: Mapping[str, CheckResult],
    files: Sequence[str],
    findings: Sequence[Finding],
    before: Mapping[str, int],
) -> tuple[Module, ...]:
    """Worst first. From 100: a failed check costs 50, an error 15, a warning 8, a marker 1 (20 at most)."""
    deepest_first = sorted(checks, key=len, reverse=True)

    def home(path: str) -> str:
        return next((module for module in deepest_first if within(path, module)), ".")

    homes, modules = [home(path) for path in files], []
    for path, check in checks.items():
        own = [finding for finding in findings if home(finding.path) == path]
        errors, warnings = (
            sum(each.severity is level for each in own) for level in (Severity.ERROR, Severity.WARNING)
        )
        markers = sum(each.kind == "marker" for each in own)
        score = max(0, 100 - 50 * (check is CheckResult.FAIL) - 15 * errors - 8 * warnings - min(markers, 20))
        modules.append(
            Module(path, homes.count(path), errors + warnings, markers, check, score, before.get(path))
        )
    return tuple(sorted(modules, key=lambda module: (module.score, module.path)))


def drift(checks: Sequence[Check], earlier: Sequence[HandoffRecord]) -> Iterator[str]:
    for check in checks:
        past = [each for record in earlier for each in record.checks if each.name == check.name]
        times = sorted(each.seconds for each in past if each.result is CheckResult.PASS)
        if check.result is CheckResult.FAIL and times:
            ago = next(
                count for count, each in enumerate(reversed(past), start=1) if each.result is CheckResult.PASS
            )
            yield f"{check.name} has started failing: it passed " + (
                "last time" if ago == 1 else f"{ago} handoffs ago"
            )
        elif (
            check.result is CheckResult.PASS
            and times
            and check.seconds > 1.5 * (usual := times[len(times) // 2]) + 1
        ):
            yield f"{check.name} is slowing: {check.seconds:.1f} s, against a median of {usual:.1f} s"
