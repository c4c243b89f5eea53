"""The results of a handoff, and how they drift."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

CHECKS = ("build", "tests", "progress", "artifacts", "startup")
WRITTEN_BY_US = "<!-- Written by `hygiene handoff`, and replaced by the next one. -->"
MARKER, DELETION = "marker", "unrecorded deletion"  # the kinds of finding that are treated apart


class CheckResult(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNCHECKED = "unchecked"
    NOT_APPLICABLE = "n/a"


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
    """One thing in a project that a handoff reports, such as a conflict marker or a stray file."""

    severity: Severity
    kind: str
    path: str  # inside the project
    detail: str
    line: int | None = None
    size: int = 0
    identity: str = ""  # tells apart findings of one kind at one path

    @property
    def key(self) -> str:
        """An id that stays the same while this litter is there, though its line or its size may change."""
        return f"{self.kind}:{self.path}:{self.identity}"

    @property
    def location(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


@dataclass(frozen=True, slots=True)
class ModuleGrade:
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
    commit: str = ""

    @property
    def clean(self) -> bool:
        return all(check.result in (CheckResult.PASS, CheckResult.NOT_APPLICABLE) for check in self.checks)


@dataclass(frozen=True, slots=True)
class ComparedWith:
    """What the work was compared with: a recorded session's baseline, else the merge base."""

    commit: str = ""
    session: str = ""
    started: float | None = None


@dataclass(frozen=True, slots=True)
class Handoff:
    folder: str
    record: HandoffRecord
    earlier: tuple[HandoffRecord, ...]  # oldest first
    since: ComparedWith
    findings: tuple[Finding, ...]
    branch: str | None
    progress: Mapping[str, Sequence[str]]
    modules: tuple[ModuleGrade, ...]
    drift: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def drift(checks: Sequence[Check], earlier: Sequence[HandoffRecord]) -> Iterator[str]:
    """Yield a line for each check that fails after passing, or is much slower than it was."""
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
